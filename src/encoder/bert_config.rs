//! BERT's `config.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::error::InFile;
use crate::{Error, Result};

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
    /// Refuses by name whatever would otherwise load and give wrong vectors.
    pub fn read(path: &Path, model: &str) -> Result<Self> {
        let json: Value = super::checkpoint::read_json(path)?;
        let supported: [(&str, Value); 4] = [
            ("model_type", "bert".into()),
            ("hidden_act", "gelu".into()),
            ("position_embedding_type", "absolute".into()),
            ("is_decoder", false.into()),
        ];
        for (key, only) in supported {
            if !json[key].is_null() && json[key] != only {
                return Err(Error::Model(format!(
                    "{model} has {key} {}, which is not supported: relata runs {only}",
                    json[key]
                )));
            }
        }
        let config = Self::deserialize(json).in_file(path)?;
        let Self {
            vocab_size,
            hidden_size,
            num_hidden_layers,
            num_attention_heads,
            intermediate_size,
            type_vocab_size,
            ..
        } = config;
        if [vocab_size, hidden_size, num_hidden_layers, intermediate_size, type_vocab_size].contains(&0)
            || config.max_position_embeddings < 2
        {
            return Err(Error::file(path, "one of the model's sizes is too small to run"));
        }
        if !hidden_size.is_multiple_of(num_attention_heads) {
            return Err(Error::file(
                path,
                format!("hidden_size {hidden_size} does not divide into {num_attention_heads} heads"),
            ));
        }
        Ok(config)
    }

    pub fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}
