//! BERT's `config.json`.

use serde::Deserialize;

use super::architecture::ConfigFile;
use crate::Result;
use crate::error::InFile;

/// transformers leaves out nothing that differs from these defaults, which are BERT-base's.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct BertConfig {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub intermediate_size: usize,
    pub max_position_embeddings: usize,
    pub type_vocab_size: usize,
    pub layer_norm_eps: f32,
}

impl Default for BertConfig {
    fn default() -> Self {
        Self {
            vocab_size: 30_522,
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            intermediate_size: 3072,
            max_position_embeddings: 512,
            type_vocab_size: 2,
            layer_norm_eps: 1e-12,
        }
    }
}

impl BertConfig {
    pub fn read(file: &ConfigFile) -> Result<Self> {
        file.only("hidden_act", "gelu")?;
        file.only("position_embedding_type", "absolute")?;
        file.only("is_decoder", false)?;
        let config = Self::deserialize(&file.json).in_file(file.path)?;
        let Self {
            vocab_size,
            hidden_size,
            num_hidden_layers,
            num_attention_heads: heads,
            intermediate_size,
            ..
        } = config;
        file.require_sizes(&[
            vocab_size,
            hidden_size,
            num_hidden_layers,
            intermediate_size,
            config.type_vocab_size,
        ])?;
        file.require_sizes(&[config.max_position_embeddings.saturating_sub(1)])?;
        file.require(
            hidden_size.is_multiple_of(heads),
            format!("hidden_size {hidden_size} does not divide into {heads} heads"),
        )?;
        Ok(config)
    }

    pub fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}
