//! The `config.json` of a decoder, as transformers 4 and 5 write it.

use std::f32::consts::TAU;

use serde::Deserialize;
use serde_json::{Value, json};

use super::MAX_ROTARY_TOKENS;
use crate::Result;
use crate::encoder::config_file::ConfigFile;
use crate::engine::Rotary;
use crate::error::InFile;

#[derive(Clone, Debug, Deserialize)]
pub struct DecoderConfig {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    pub sliding_window: Option<usize>,
    pub is_causal: bool,
    rope_theta: f32,
    #[serde(skip)]
    scaling: Option<Llama3Scaling>,
}

#[derive(Clone, Debug, Deserialize)]
struct Llama3Scaling {
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

impl DecoderConfig {
    /// `defaults` are those that transformers has for one family alone.
    pub fn read(file: &ConfigFile, defaults: &Value) -> Result<Self> {
        file.only("hidden_act", "silu")?;
        ["attention_bias", "mlp_bias"].into_iter().try_for_each(|key| file.only(key, false))?;
        file.only("partial_rotary_factor", Value::Null)?;
        let mut layer_types = file.json["layer_types"].as_array().into_iter().flatten();
        if let Some(kind) = layer_types.find(|&kind| kind != "full_attention") {
            return Err(file.refuse("layer_types", kind, r#""full_attention""#));
        }

        let mut json = json!({
            "vocab_size": 32_000, "hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
            "rms_norm_eps": 1e-6, "rope_theta": 10_000, "is_causal": true,
        });
        // Version 5 keeps all of RoPE's settings in one table; version 4 has one only for the scaling.
        let rope = [&file.json["rope_scaling"], &file.json["rope_parameters"]]
            .into_iter()
            .find(|rope| rope.is_object());
        let rope = rope.unwrap_or(&Value::Null);
        for (key, value) in [defaults, &file.json, rope].into_iter().filter_map(Value::as_object).flatten() {
            json[key] = value.clone();
        }
        let mut config = Self::deserialize(&json).in_file(file.path)?;
        let kind = rope.get("rope_type").or(rope.get("type"));
        match kind.filter(|&kind| kind != "default") {
            None => {}
            Some(kind) if kind == "llama3" => {
                config.scaling = Some(Llama3Scaling::deserialize(rope).in_file(file.path)?)
            }
            Some(kind) => return Err(file.refuse("rope_type", kind, r#""default" and "llama3""#)),
        }
        if let Some(share) = rope.get("partial_rotary_factor").filter(|&share| share != 1.0) {
            return Err(file.refuse("partial_rotary_factor", share, "1"));
        }

        let Self {
            vocab_size,
            hidden_size,
            intermediate_size,
            num_hidden_layers,
            num_attention_heads: heads,
            ..
        } = config;
        file.require_sizes(&[
            vocab_size,
            hidden_size,
            intermediate_size,
            num_hidden_layers,
            heads,
            config.kv_heads(),
        ])?;
        file.require_sizes(&[config.head_size(), config.max_tokens()])?;
        file.require(config.head_size().is_multiple_of(2), "RoPE needs heads of an even size")?;
        file.require(
            heads.is_multiple_of(config.kv_heads()),
            "num_key_value_heads does not divide num_attention_heads",
        )?;
        Ok(config)
    }

    pub fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub fn max_tokens(&self) -> usize {
        self.max_position_embeddings.min(MAX_ROTARY_TOKENS)
    }

    /// Radians a position, for each pair of a head.
    pub fn frequencies(&self) -> Vec<f32> {
        Rotary::frequencies(self.rope_theta, self.head_size())
            .into_iter()
            .map(|frequency| self.scaling.as_ref().map_or(frequency, |scaling| scaling.apply(frequency)))
            .collect()
    }
}

impl Llama3Scaling {
    /// Slows the waves that are long beside the original context, keeps the short ones, and blends between.
    fn apply(&self, frequency: f32) -> f32 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let kept =
            ((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}
