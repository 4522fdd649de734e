//! Llama and Mistral as encoders. Their own weights are always frozen.

use super::batch::Batch;
use super::builder::Builder;
use super::decoder_config::DecoderConfig;
use super::stack::{Axis, Stack};
use super::{Attention, EncoderConfig, Model, States};
use crate::engine::{Dense, Device, Feed, Heads, Norm, Parameter, Rotary, Tape, Tensor};
use crate::{Error, Result};

pub struct Decoder {
    table: Parameter,
    layers: Vec<Layer>,
    final_norm: Tensor,
    heads: Heads,
    rotary: Rotary,
    epsilon: f32,
}

struct Layer {
    attention_norm: Tensor,
    qkv: Dense,
    output: Dense,
    mlp_norm: Tensor,
    gate_up: Dense,
    down: Dense,
}

impl Model for Decoder {
    fn feed_tokens(&self, feed: &mut Feed, tokens: &[Option<[usize; 2]>], gradient_tokens: usize) {
        feed.array("ids", tokens.iter().map(|token| token.map_or(-1, |[id, _]| id as i32)));
        feed.size("gradient tokens", gradient_tokens);
    }

    fn states(&self, tape: &Tape, batch: &Batch, _dropout: f32) -> Result<States> {
        let (first, mut x) = batch.start(self.layers.len(), || {
            tape.gather(&self.table.var, &tape.input("ids"), tape.size("gradient tokens"))
        })?;
        let mut inner = x.detach();
        for (index, layer) in self.layers.iter().enumerate().skip(first) {
            batch.enter(index, self.layers.len(), &mut x, &mut inner);
            let qkv =
                tape.dense(&tape.rms_norm(&x, &layer.attention_norm, self.epsilon)?, &layer.qkv, None)?;
            let mut mixed =
                tape.attention(&tape.rope(&qkv, &batch.spans, &self.rotary)?, &batch.spans, self.heads, 0.0)?;
            if index + 1 == self.layers.len() {
                mixed = batch.keep_read(tape, &mixed)?;
                x = batch.keep_read(tape, &x)?;
            }
            x = tape.dense(&mixed, &layer.output, Some(&x))?;
            let gate_up =
                tape.dense(&tape.rms_norm(&x, &layer.mlp_norm, self.epsilon)?, &layer.gate_up, None)?;
            x = tape.dense(&tape.swiglu(&gate_up)?, &layer.down, Some(&x))?;
        }
        Ok(States { last: tape.rms_norm(&x, &self.final_norm, self.epsilon)?, inner })
    }

    /// A 7B model keeps 4.5 MB for each token of a training batch. Beyond this many, a pass of their own
    /// is bound by arithmetic too, so it costs no more.
    fn most_tokens_without_gradient(&self) -> usize {
        256
    }
}

impl Decoder {
    /// The tokens of a training batch that memory is set aside for: eight long sentences, and the sequences without gradient.
    const PLANNED_TOKENS: usize = 1280;

    pub fn load(config: &DecoderConfig, builder: &mut Builder) -> Result<Self> {
        let device = builder.device.clone();
        let width = config.hidden_size;
        device.check_width("hidden_size", width, Norm::MAX_GPU_WIDTH)?;
        device.check_width("intermediate_size", config.intermediate_size, 1 << 16)?;
        let head_size = device.head_size_for(config.head_size())?;
        check_memory(config, builder.config, &device)?;

        // Each half of a head is padded by itself, so that RoPE's pairs stay half a head apart.
        let heads = |count| Axis::padded(2 * count, config.head_size() / 2, head_size / 2);
        let queries = heads(config.num_attention_heads);
        let keys = heads(config.kv_heads());
        let (plain, inner) = (Axis::plain(width), Axis::plain(config.intermediate_size));
        let norm = |builder: &Builder, name: &str| {
            builder.frozen(&Stack::vector([(format!("{name}.weight"), plain)]))
        };
        let layer = |index| {
            let name = |part: &str| format!("layers.{index}.{part}");
            let mut dense = |parts: &[(&str, Axis)], cols| {
                let stack =
                    Stack::matrix(parts.iter().map(|&(part, rows)| (name(part) + ".weight", rows)), cols);
                builder.dense(&stack, builder.frozen(&stack)?, None)
            };
            Ok(Layer {
                qkv: dense(
                    &[("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)],
                    plain,
                )?,
                output: dense(&[("self_attn.o_proj", plain)], queries)?,
                gate_up: dense(&[("mlp.gate_proj", inner), ("mlp.up_proj", inner)], plain)?,
                down: dense(&[("mlp.down_proj", plain)], inner)?,
                attention_norm: norm(builder, &name("input_layernorm"))?.var.value,
                mlp_norm: norm(builder, &name("post_attention_layernorm"))?.var.value,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;

        let mut frequencies = config.frequencies();
        let count = config.num_attention_heads;
        let kv_count = config.kv_heads();
        frequencies.resize(head_size / 2, 0.0);
        // As in transformers, a causal window counts the token itself and a bidirectional one does not.
        let window = config.sliding_window.unwrap_or(Heads::UNLIMITED);
        let reach = if builder.config.attention == Attention::Causal { [window - 1, 0] } else { [window; 2] };
        Ok(Self {
            table: builder.frozen(&Stack::matrix(
                [("embed_tokens.weight".into(), Axis::plain(config.vocab_size))],
                plain,
            ))?,
            layers,
            final_norm: norm(builder, "norm")?.var.value,
            heads: Heads { count, kv_count, reach, scale: (config.head_size() as f32).sqrt().recip() },
            rotary: Rotary::new(&device, &frequencies, config.max_tokens(), count + kv_count)?,
            epsilon: config.rms_norm_eps,
        })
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
        + if training { layers * Decoder::PLANNED_TOKENS as f64 } else { 0.0 };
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
