//! Llama and Mistral as encoders. A decoder's own weights are always frozen.

use std::iter::repeat_n;
use std::sync::Arc;

use serde_json::json;

use super::decoder_config::DecoderConfig;
use super::{Architecture, Family, Outline};
use crate::encoder::builder::Builder;
use crate::encoder::config_file::ConfigFile;
use crate::encoder::model::{Embedding, Layer, Model, Token};
use crate::encoder::stack::{Axis, Stack};
use crate::encoder::{Attention, EncoderConfig};
use crate::engine::{Dense, Device, Feed, HeadNorm, Heads, Parameter, Rotary, Tape, Tensor, Var};
use crate::{Error, Result};

pub const FAMILY: Family = Family {
    types: &["llama", "mistral"],
    prefix: "model.",
    parts: &["embed_tokens.", "layers.", "norm."],
    word_head: None,
    read,
};

/// The tokens of a training batch that memory is set aside for: eight long sentences, and the sequences without gradient.
const PLANNED_TOKENS: usize = 1280;

fn read(file: &ConfigFile) -> Result<Arc<dyn Architecture>> {
    let is_mistral = file.json["model_type"] == "mistral";
    let defaults = if is_mistral {
        json!({
            "intermediate_size": 14_336, "num_key_value_heads": 8, "max_position_embeddings": 131_072,
            "sliding_window": 4096,
        })
    } else {
        json!({"intermediate_size": 11_008, "max_position_embeddings": 2048})
    };
    let config = DecoderConfig::read(file, &defaults)?;
    let window = config.sliding_window.filter(|_| is_mistral);
    file.require_sizes(window.as_slice())?;
    Ok(Arc::new(Decoder { config, window, has_qkv_bias: false, has_head_norm: false }))
}

#[derive(Debug)]
pub struct Decoder {
    pub config: DecoderConfig,
    pub window: Option<usize>,
    pub has_qkv_bias: bool,
    pub has_head_norm: bool,
}

impl Architecture for Decoder {
    fn outline(&self) -> Outline {
        Outline {
            width: self.config.hidden_size,
            vocabulary: self.config.vocab_size,
            max_tokens: self.config.max_tokens(),
            norm_epsilon: self.config.rms_norm_eps,
            is_decoder: true,
            is_causal: self.config.is_causal,
            classifies_mean: false,
        }
    }

    fn load(&self, builder: &mut Builder) -> Result<Model> {
        let config = &self.config;
        builder.check_widths(config.hidden_size, config.intermediate_size)?;
        let turned_heads = config.num_attention_heads + config.kv_heads();
        builder.device.head_size_for(config.head_size())?;
        check_memory(config, builder.config, builder.device)?;
        let rotary = builder.rotary(config.frequencies(), config.max_tokens(), turned_heads)?;
        let words = ("embed_tokens.weight".into(), Axis::plain(config.vocab_size));
        let table = builder.frozen(&Stack::matrix([words], Axis::plain(config.hidden_size)))?;
        let layers = (0..config.num_hidden_layers).map(|index| self.load_layer(index, &rotary, builder));
        let mut model = Model::new(DecoderEmbedding { table }, layers)?;
        let gamma = self.load_norm("norm", builder)?;
        let epsilon = config.rms_norm_eps;
        model.final_norm = Some(Box::new(move |tape, x| tape.rms_norm(x, &gamma, epsilon)));
        // A 7B model keeps 4.5 MB for each token of a training batch. Beyond this many, a pass of their own
        // is bound by arithmetic too, so it costs no more.
        model.most_tokens_without_gradient = 256;
        Ok(model)
    }
}

impl Decoder {
    fn load_norm(&self, module: &str, builder: &Builder) -> Result<Tensor> {
        let stack = Stack::vector([(format!("{module}.weight"), Axis::plain(self.config.hidden_size))]);
        Ok(builder.frozen(&stack)?.var.value)
    }

    fn load_layer(&self, index: usize, rotary: &Rotary, builder: &mut Builder) -> Result<DecoderLayer> {
        let config = &self.config;
        let count = config.num_attention_heads;
        let kv_count = config.kv_heads();
        let head_size = builder.device.head_size_for(config.head_size())?;
        let heads = |count| Axis::rotary_heads(count, config.head_size(), head_size);
        let width = Axis::plain(config.hidden_size);
        let inner = Axis::plain(config.intermediate_size);
        let named = |parts: &[(&str, Axis)], kind: &str| -> Vec<_> {
            parts.iter().map(|&(part, rows)| (format!("layers.{index}.{part}.{kind}"), rows)).collect()
        };
        let qkv = [
            ("self_attn.q_proj", heads(count)),
            ("self_attn.k_proj", heads(kv_count)),
            ("self_attn.v_proj", heads(kv_count)),
        ];
        let qkv_bias =
            self.has_qkv_bias.then(|| builder.frozen(&Stack::vector(named(&qkv, "bias")))).transpose()?;
        let mut head_norm = None;
        if self.has_head_norm {
            let queries = repeat_n(("self_attn.q_norm", heads(1)), count);
            let scales: Vec<_> = queries.chain(repeat_n(("self_attn.k_norm", heads(1)), kv_count)).collect();
            let gamma = builder.frozen(&Stack::vector(named(&scales, "weight")))?.var.value;
            let unpadded_size = config.head_size();
            head_norm = Some(HeadNorm { gamma, head_size, unpadded_size, epsilon: config.rms_norm_eps });
        }
        // As in transformers, a causal window counts the token itself and a bidirectional one does not.
        let window = self.window.unwrap_or(Heads::UNLIMITED);
        let reach = if builder.config.attention == Attention::Causal { [window - 1, 0] } else { [window; 2] };
        let attention_norm = self.load_norm(&format!("layers.{index}.input_layernorm"), builder)?;
        let mlp_norm = self.load_norm(&format!("layers.{index}.post_attention_layernorm"), builder)?;
        let mut dense = |parts: &[(&str, Axis)], cols, bias| {
            let stack = Stack::matrix(named(parts, "weight"), cols);
            builder.dense(&stack, builder.frozen(&stack)?, bias)
        };
        Ok(DecoderLayer {
            attention_norm,
            qkv: dense(&qkv, width, qkv_bias)?,
            head_norm,
            rotary: rotary.clone(),
            heads: Heads { count, kv_count, reach, scale: (config.head_size() as f32).sqrt().recip() },
            output: dense(&[("self_attn.o_proj", width)], heads(count), None)?,
            mlp_norm,
            gate_up: dense(&[("mlp.gate_proj", inner), ("mlp.up_proj", inner)], width, None)?,
            down: dense(&[("mlp.down_proj", width)], inner, None)?,
            epsilon: config.rms_norm_eps,
        })
    }
}

struct DecoderEmbedding {
    table: Parameter,
}

impl Embedding for DecoderEmbedding {
    fn feed(&self, feed: &mut Feed, tokens: &[Option<Token>], gradient_tokens: usize) {
        feed.array("ids", tokens.iter().map(|token| token.map_or(-1, |token| token.id)));
        feed.size("gradient tokens", gradient_tokens);
    }

    fn embed(&self, tape: &Tape, _dropout: f32) -> Result<Var> {
        tape.gather(&self.table.var, &tape.input("ids"), tape.size("gradient tokens"))
    }
}

struct DecoderLayer {
    attention_norm: Tensor,
    qkv: Dense,
    head_norm: Option<HeadNorm>,
    rotary: Rotary,
    heads: Heads,
    output: Dense,
    mlp_norm: Tensor,
    gate_up: Dense,
    down: Dense,
    epsilon: f32,
}

impl Layer for DecoderLayer {
    fn attend(&self, tape: &Tape, x: &Var, spans: &Tensor, _dropout: f32) -> Result<Var> {
        let mut qkv = tape.dense(&tape.rms_norm(x, &self.attention_norm, self.epsilon)?, &self.qkv, None)?;
        if let Some(norm) = &self.head_norm {
            qkv = tape.head_norm(&qkv, norm)?;
        }
        tape.attention(&tape.rope(&qkv, spans, &self.rotary)?, spans, self.heads, 0.0)
    }

    fn transform(&self, tape: &Tape, x: &Var, attended: &Var, _dropout: f32) -> Result<Var> {
        let x = tape.dense(attended, &self.output, Some(x))?;
        let gate_up = tape.dense(&tape.rms_norm(&x, &self.mlp_norm, self.epsilon)?, &self.gate_up, None)?;
        tape.dense(&tape.swiglu(&gate_up)?, &self.down, Some(&x))
    }
}

/// Refuses a model that the device cannot hold, before any of it is read.
fn check_memory(config: &DecoderConfig, encoder: &EncoderConfig, device: &Device) -> Result<()> {
    let [width, inner, layers, vocabulary, queries, keys] = [
        config.hidden_size,
        config.intermediate_size,
        config.num_hidden_layers,
        config.vocab_size,
        config.num_attention_heads * config.head_size(),
        config.kv_heads() * config.head_size(),
    ]
    .map(|size| size as f64);
    let weights = width * (vocabulary + layers * (2.0 * queries + 2.0 * keys + 3.0 * inner));
    // The inputs and outputs of a layer's products, which is also what it keeps for a backward pass.
    let per_token = 4.0 * width + 2.0 * queries + 2.0 * keys + 3.0 * inner;
    let training = encoder.lora_rank > 0;
    let tokens = device.inference_rows(config.hidden_size) as f64
        + if training { layers * PLANNED_TOKENS as f64 } else { 0.0 };
    // An adapter's weight has a gradient, two moments, a bf16 copy and a snapshot.
    let adapter = 22.0 * encoder.lora_rank as f64 * layers * (per_token + 3.0 * width);
    let needed = weights * device.frozen_type().size() as f64
        + tokens * per_token * device.activation_type().size() as f64
        + adapter;
    let available = device.memory()? as f64;
    if needed <= available {
        return Ok(());
    }
    let [needed, available] = [needed, available].map(|bytes| bytes / f64::from(1 << 30));
    let model = &encoder.model;
    let purpose = if training { "train" } else { "encode" };
    Err(Error::Model(format!(
        "{model} needs {needed:.1} GiB to {purpose}, but {device} has {available:.1} GiB; choose another --device or a smaller model"
    )))
}
