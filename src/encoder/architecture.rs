//! What `config.json` says a model is.

use std::path::Path;

use serde_json::Value;

use super::bert_config::BertConfig;
use super::decoder_config::DecoderConfig;
use crate::data::read_json;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Architecture {
    Bert(BertConfig),
    Decoder(DecoderConfig),
}

/// A `config.json`, and the model that messages name.
pub struct ConfigFile<'a> {
    pub json: Value,
    pub path: &'a Path,
    pub model: &'a str,
}

impl Architecture {
    /// Refuses by name whatever would otherwise load and give wrong vectors.
    pub fn read(path: &Path, model: &str) -> Result<Self> {
        let file = ConfigFile { json: read_json(path)?, path, model };
        file.only("quantization_config", Value::Null)?;
        // The first BERT checkpoints name no type.
        match file.json["model_type"].as_str().unwrap_or("bert") {
            "bert" => BertConfig::read(&file).map(Self::Bert),
            "llama" | "mistral" => DecoderConfig::read(&file).map(Self::Decoder),
            _ => Err(file.refuse("model_type", &file.json["model_type"], r#""bert", "llama" and "mistral""#)),
        }
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Bert(config) => config.hidden_size,
            Self::Decoder(config) => config.hidden_size,
        }
    }

    pub fn vocabulary(&self) -> usize {
        match self {
            Self::Bert(config) => config.vocab_size,
            Self::Decoder(config) => config.vocab_size,
        }
    }

    pub fn max_tokens(&self) -> usize {
        match self {
            Self::Bert(config) => config.max_position_embeddings,
            Self::Decoder(config) => config.max_tokens(),
        }
    }
}

impl ConfigFile<'_> {
    /// The key must be absent, or have this value.
    pub fn only(&self, key: &str, supported: impl Into<Value>) -> Result<()> {
        let value = &self.json[key];
        let supported = supported.into();
        if value.is_null() || *value == supported {
            return Ok(());
        }
        Err(self.refuse(
            key,
            value,
            &if supported.is_null() { "models without it".into() } else { supported.to_string() },
        ))
    }

    pub fn refuse(&self, key: &str, value: &Value, supported: &str) -> Error {
        Error::Model(format!(
            "{} has {key} {value}, which is not supported: relata runs {supported}",
            self.model
        ))
    }

    pub fn require(&self, holds: bool, message: impl ToString) -> Result<()> {
        if holds { Ok(()) } else { Err(Error::file(self.path, message)) }
    }

    /// Every size must be above 0, and small enough that products of them cannot overflow.
    pub fn require_sizes(&self, sizes: &[usize]) -> Result<()> {
        self.require(
            sizes.iter().all(|size| (1..1 << 24).contains(size)),
            "one of the model's sizes is 0, or absurdly large",
        )
    }
}
