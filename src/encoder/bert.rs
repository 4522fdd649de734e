//! BERT (Devlin et al., 2019), without its pooler.

use super::batch::Batch;
use super::bert_config::BertConfig;
use super::weights::Weights;
use super::{Checkpoint, SOFT_PROMPTS};
use crate::Result;
use crate::engine::{Device, Initial, Norm, Parameter, Parameters, Tape, Tensor, Var};

pub struct Bert {
    pub config: BertConfig,
    pub parameters: Parameters,
    /// Words, then soft prompts, then positions.
    table: Parameter,
    /// Its bias is the embedding of token type 0, the only type in use.
    embedding_norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    qkv: Parameter,
    qkv_bias: Parameter,
    output: Parameter,
    attention_norm: Norm,
    up: Parameter,
    up_bias: Parameter,
    down: Parameter,
    final_norm: Norm,
}

impl Bert {
    pub fn forward(&self, tape: &Tape, batch: Batch, dropout: f32) -> Result<Var> {
        let (heads, scale) =
            (self.config.num_attention_heads, (self.config.head_size() as f32).sqrt().recip());
        let mut x =
            tape.norm(&tape.embed(&self.table, batch.lookup)?, None, &self.embedding_norm, [0.0, dropout])?;
        for (index, layer) in self.layers.iter().enumerate() {
            let qkv = tape.linear(&x, &layer.qkv, Some(&layer.qkv_bias))?;
            let mut mixed = tape.attention(&qkv, &batch.spans, heads, scale, dropout)?;
            if index + 1 == self.layers.len() {
                // Tokens no longer affect each other, so only those that are read go on.
                mixed = tape.gather(&mixed, &batch.read, batch.read_with_gradient)?;
                x = tape.gather(&x, &batch.read, batch.read_with_gradient)?;
            }
            x = tape.norm(
                &tape.linear(&mixed, &layer.output, None)?,
                Some(&x),
                &layer.attention_norm,
                [dropout, 0.0],
            )?;
            let hidden = tape.bias_gelu(&tape.linear(&x, &layer.up, None)?, &layer.up_bias)?;
            x = tape.norm(
                &tape.linear(&hidden, &layer.down, None)?,
                Some(&x),
                &layer.final_norm,
                [dropout, 0.0],
            )?;
        }
        tape.pool(&x, &batch.offsets)
    }

    /// The table row of position 0.
    pub fn first_position(&self) -> usize {
        self.config.vocab_size + SOFT_PROMPTS
    }

    pub fn soft_prompts(&self) -> Tensor {
        self.table.var.value.slice(self.config.vocab_size..self.first_position())
    }

    pub fn load(checkpoint: &Checkpoint, device: &Device) -> Result<Self> {
        let config = checkpoint.config.clone();
        let (width, epsilon) = (config.hidden_size, config.layer_norm_eps);
        device.check_width("hidden_size", width, Norm::MAX_GPU_WIDTH)?;
        device.check_width("intermediate_size", config.intermediate_size, 1 << 16)?;
        let head_size = device.head_size_for(config.head_size())?;
        let (weights, mut parameters) = (Weights::open(checkpoint)?, Parameters::new(device));

        let mut table = weights.matrix("embeddings.word_embeddings.weight", config.vocab_size, width)?;
        table.values.resize((config.vocab_size + SOFT_PROMPTS) * width, 0.0);
        table.values.extend(
            weights
                .matrix("embeddings.position_embeddings.weight", config.max_position_embeddings, width)?
                .values,
        );
        let table = parameters.add_table(&table)?;
        let mut token_type =
            weights.matrix("embeddings.token_type_embeddings.weight", config.type_vocab_size, width)?;
        token_type.values.truncate(width);
        let [bias, gamma, beta] = parameters.add([
            token_type,
            weights.vector("embeddings.LayerNorm.weight", width)?,
            weights.vector("embeddings.LayerNorm.bias", width)?,
        ])?;
        let layers = (0..config.num_hidden_layers)
            .map(|index| Layer::load(&weights, index, &config, head_size, &mut parameters))
            .collect::<Result<_>>()?;
        Ok(Self { config, parameters, table, embedding_norm: Norm { bias, gamma, beta, epsilon }, layers })
    }
}

impl Layer {
    /// Heads are widened with zeros to `head_size`. Those weights get no gradient, so they stay zero.
    fn load(
        weights: &Weights,
        index: usize,
        config: &BertConfig,
        head_size: usize,
        parameters: &mut Parameters,
    ) -> Result<Self> {
        let (width, inner, epsilon) = (config.hidden_size, config.intermediate_size, config.layer_norm_eps);
        let matrix = |name: &str, rows, cols| {
            weights.matrix(&format!("encoder.layer.{index}.{name}.weight"), rows, cols)
        };
        let vector = |name: &str, length| weights.vector(&format!("encoder.layer.{index}.{name}"), length);
        let widen = |values: Vec<f32>, unit: usize| {
            if head_size == config.head_size() {
                return values;
            }
            let padding = vec![0.0; (head_size - config.head_size()) * unit];
            values
                .chunks(config.head_size() * unit)
                .flat_map(|head| [head, &padding])
                .flatten()
                .copied()
                .collect()
        };

        let (mut qkv, mut qkv_bias) = (Vec::new(), Vec::new());
        for part in ["query", "key", "value"] {
            qkv.extend(widen(matrix(&format!("attention.self.{part}"), width, width)?.values, width));
            qkv_bias.extend(widen(vector(&format!("attention.self.{part}.bias"), width)?.values, 1));
        }
        let mixed = config.num_attention_heads * head_size;
        let [qkv, qkv_bias, output, output_bias, gamma1, beta1, up, up_bias, down, down_bias, gamma2, beta2] =
            parameters.add([
                Initial { cols: width, values: qkv },
                Initial { cols: 3 * mixed, values: qkv_bias },
                Initial {
                    cols: mixed,
                    values: widen(matrix("attention.output.dense", width, width)?.values, 1),
                },
                vector("attention.output.dense.bias", width)?,
                vector("attention.output.LayerNorm.weight", width)?,
                vector("attention.output.LayerNorm.bias", width)?,
                matrix("intermediate.dense", inner, width)?,
                vector("intermediate.dense.bias", inner)?,
                matrix("output.dense", width, inner)?,
                vector("output.dense.bias", width)?,
                vector("output.LayerNorm.weight", width)?,
                vector("output.LayerNorm.bias", width)?,
            ])?;
        let attention_norm = Norm { bias: output_bias, gamma: gamma1, beta: beta1, epsilon };
        let final_norm = Norm { bias: down_bias, gamma: gamma2, beta: beta2, epsilon };
        Ok(Self { qkv, qkv_bias, output, attention_norm, up, up_bias, down, final_norm })
    }
}
