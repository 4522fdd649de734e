//! BERT (Devlin et al., 2019), without its pooler.

use super::batch::Batch;
use super::bert_config::BertConfig;
use super::builder::Builder;
use super::stack::{Axis, Stack};
use super::weights::Weights;
use super::{Attention, Model, SOFT_PROMPTS, States};
use crate::engine::{Dense, Feed, Heads, Lookup, Norm, Parameter, Tape};
use crate::{Error, Result};

pub struct Bert {
    /// Words, then soft prompts, then positions.
    table: Parameter,
    first_position: usize,
    /// Its bias is the embedding of token type 0, the only type in use.
    embedding_norm: Norm,
    layers: Vec<Layer>,
    heads: Heads,
}

struct Layer {
    qkv: Dense,
    output: Dense,
    attention_norm: Norm,
    up: Dense,
    up_bias: Parameter,
    down: Dense,
    final_norm: Norm,
}

impl Model for Bert {
    fn feed_tokens(&self, feed: &mut Feed, tokens: &[Option<[usize; 2]>], gradient_tokens: usize) {
        let rows = |[id, position]: [usize; 2]| [id as i32, (self.first_position + position) as i32];
        Lookup::feed(
            feed,
            &tokens.iter().map(|token| token.map_or([-1; 2], rows)).collect::<Vec<_>>(),
            gradient_tokens,
        );
    }

    fn states(&self, tape: &Tape, batch: &Batch, dropout: f32) -> Result<States> {
        let (first, mut x) = batch.start(self.layers.len(), || {
            tape.norm(
                &tape.embed(&self.table, Lookup::fed(tape))?,
                None,
                &self.embedding_norm,
                [0.0, dropout],
            )
        })?;
        let mut inner = x.detach();
        for (index, layer) in self.layers.iter().enumerate().skip(first) {
            batch.enter(index, self.layers.len(), &mut x, &mut inner);
            let mut mixed =
                tape.attention(&tape.dense(&x, &layer.qkv, None)?, &batch.spans, self.heads, dropout)?;
            if index + 1 == self.layers.len() {
                mixed = batch.keep_read(tape, &mixed)?;
                x = batch.keep_read(tape, &x)?;
            }
            x = tape.norm(
                &tape.dense(&mixed, &layer.output, None)?,
                Some(&x),
                &layer.attention_norm,
                [dropout, 0.0],
            )?;
            let hidden = tape.bias_gelu(&tape.dense(&x, &layer.up, None)?, &layer.up_bias)?;
            x = tape.norm(
                &tape.dense(&hidden, &layer.down, None)?,
                Some(&x),
                &layer.final_norm,
                [dropout, 0.0],
            )?;
        }
        Ok(States { last: x, inner })
    }
}

impl Bert {
    pub fn load(config: &BertConfig, builder: &mut Builder) -> Result<Self> {
        if builder.config.attention == Attention::Causal {
            return Err(Error::Config("attention must be \"bidirectional\" for BERT".into()));
        }
        let width = Axis::plain(config.hidden_size);
        let count = config.num_attention_heads;
        builder.device.check_width("hidden_size", config.hidden_size, Norm::MAX_GPU_WIDTH)?;
        builder.device.check_width("intermediate_size", config.intermediate_size, 1 << 16)?;
        let heads =
            Axis::padded(count, config.head_size(), builder.device.head_size_for(config.head_size())?);

        let embeddings = |kind, rows| (format!("embeddings.{kind}_embeddings.weight"), Axis::plain(rows));
        let table = builder.table(
            embeddings("word", config.vocab_size),
            embeddings("position", config.max_position_embeddings),
            width,
        )?;
        let [gamma, beta] =
            ["weight", "bias"].map(|kind| Stack::vector([(format!("embeddings.LayerNorm.{kind}"), width)]));
        let first_type = Stack::first_row(embeddings("token_type", config.type_vocab_size), width);
        let [bias, gamma, beta] = builder.group([&first_type, &gamma, &beta])?;
        Ok(Self {
            table,
            first_position: config.vocab_size + SOFT_PROMPTS,
            embedding_norm: Norm { bias, gamma, beta, epsilon: config.layer_norm_eps },
            layers: (0..config.num_hidden_layers)
                .map(|index| Layer::load(index, config, heads, builder))
                .collect::<Result<_>>()?,
            heads: Heads::full(count, (config.head_size() as f32).sqrt().recip()),
        })
    }
}

impl Layer {
    fn load(index: usize, config: &BertConfig, heads: Axis, builder: &mut Builder) -> Result<Self> {
        let width = Axis::plain(config.hidden_size);
        let inner = Axis::plain(config.intermediate_size);
        // A module's weight, which is a vector if it has no columns, and its bias.
        let module = |parts: &[&str], rows: Axis, cols: Option<Axis>| {
            let named = |kind: &'static str| {
                parts.iter().map(move |part| (format!("encoder.layer.{index}.{part}.{kind}"), rows))
            };
            let weight =
                cols.map_or(Stack::vector(named("weight")), |cols| Stack::matrix(named("weight"), cols));
            [weight, Stack::vector(named("bias"))]
        };
        let stacks = [
            module(
                &["attention.self.query", "attention.self.key", "attention.self.value"],
                heads,
                Some(width),
            ),
            module(&["attention.output.dense"], width, Some(heads)),
            module(&["attention.output.LayerNorm"], width, None),
            module(&["intermediate.dense"], inner, Some(width)),
            module(&["output.dense"], width, Some(inner)),
            module(&["output.LayerNorm"], width, None),
        ];
        let [qkv, qkv_bias, output, output_bias, gamma1, beta1, up, up_bias, down, down_bias, gamma2, beta2] =
            builder.group(std::array::from_fn(|index| &stacks.as_flattened()[index]))?;
        let epsilon = config.layer_norm_eps;
        Ok(Self {
            qkv: builder.dense(&stacks[0][0], qkv, Some(qkv_bias))?,
            output: builder.dense(&stacks[1][0], output, None)?,
            attention_norm: Norm { bias: output_bias, gamma: gamma1, beta: beta1, epsilon },
            up: builder.dense(&stacks[3][0], up, None)?,
            up_bias,
            down: builder.dense(&stacks[4][0], down, None)?,
            final_norm: Norm { bias: down_bias, gamma: gamma2, beta: beta2, epsilon },
        })
    }
}

/// The head that predicts masked words.
pub struct WordHeadWeights {
    /// A dense layer's weight and bias, and a norm's scale and shift.
    pub projection: [Vec<f32>; 4],
    pub epsilon: f32,
    /// A row for each word.
    pub words: Vec<f32>,
    pub word_bias: Vec<f32>,
}

impl WordHeadWeights {
    pub(super) fn read(config: &BertConfig, weights: &Weights) -> Result<Option<Self>> {
        if !weights.has("cls.predictions.bias") {
            return Ok(None);
        }
        let width = config.hidden_size;
        let read = |name: &str, shape: &[usize]| weights.values(name, shape).map(Vec::from);
        let projection = [
            read("cls.predictions.transform.dense.weight", &[width, width])?,
            read("cls.predictions.transform.dense.bias", &[width])?,
            read("cls.predictions.transform.LayerNorm.weight", &[width])?,
            read("cls.predictions.transform.LayerNorm.bias", &[width])?,
        ];
        Ok(Some(Self {
            projection,
            epsilon: config.layer_norm_eps,
            words: read("embeddings.word_embeddings.weight", &[config.vocab_size, width])?,
            word_bias: read("cls.predictions.bias", &[config.vocab_size])?,
        }))
    }
}
