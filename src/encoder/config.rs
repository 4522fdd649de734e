//! Which model to use, and how.

use serde::{Deserialize, Serialize};

use super::DEFAULT_MODEL;
use crate::engine::Lora;
use crate::{Error, Result};

/// Which tokens a token sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attention {
    /// Itself and those before it. Only for decoders.
    Causal,
    /// All of its sequence.
    Bidirectional,
}

/// Which states make a text's vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pooling {
    /// The mean over the tokens.
    Mean,
    /// The first token's.
    Cls,
    /// The last token's.
    Last,
}

/// An encoder's config keys. [`Checkpoint::config`](super::Checkpoint::config) gives a model's defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EncoderConfig {
    /// A preset, a folder, or a Hub id with or without `@REVISION`.
    pub model: String,
    /// PEFT adapters that are merged into it, in order.
    pub adapters: Vec<String>,
    /// Which tokens a token sees.
    pub attention: Attention,
    /// How a text becomes a vector. An encoder reads a mention at `[MASK]` instead.
    pub pooling: Pooling,
    /// The rank of the adapter that trains while all else is frozen. With 0, an encoder trains whole and a decoder cannot.
    pub lora_rank: usize,
    /// The adapter's output is scaled by this over the rank.
    pub lora_alpha: f64,
    /// The probability of dropout on the adapter's input.
    pub lora_dropout: f64,
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self {
            model: DEFAULT_MODEL.into(),
            adapters: Vec::new(),
            attention: Attention::Bidirectional,
            pooling: Pooling::Mean,
            lora_rank: 0,
            lora_alpha: 16.0,
            lora_dropout: 0.05,
        }
    }
}

impl EncoderConfig {
    /// Names the first value that is out of range.
    pub fn validate(&self) -> Result<()> {
        Error::require(
            "at most 64",
            |x| x <= Lora::MAX_RANK as f64,
            &[("lora_rank", self.lora_rank as f64)],
        )?;
        Error::require("above 0", |x| x > 0.0, &[("lora_alpha", self.lora_alpha)])?;
        Error::require_probability("lora_dropout", self.lora_dropout)
    }
}
