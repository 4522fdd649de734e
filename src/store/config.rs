//! A store's config keys.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::data::Family;
use crate::encoder::{Checkpoint, EncoderConfig};
use crate::method::{RelataConfig, SirusConfig};
use crate::protocol::{Method, Overrides};
use crate::{Error, Result};

/// How a store encodes and learns. Its keys, those of its parts included, form one flat table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoreConfig {
    /// relata or SIRUS. Version 1 had only the latter.
    #[serde(default = "sirus")]
    pub method: Method,
    /// The model that the store began from, and how it is used.
    #[serde(flatten)]
    pub encoder: EncoderConfig,
    /// How it trains. A `memory_size` of 0 keeps every example.
    #[serde(flatten)]
    pub sirus: SirusConfig,
    /// What only relata uses.
    #[serde(flatten)]
    pub relata: RelataConfig,
    /// Decides the first weights, the batches and dropout.
    pub seed: u64,
}

fn sirus() -> Method {
    Method::Sirus
}

impl StoreConfig {
    /// The keys on which the stored weights and vectors depend.
    const FIXED: [&str; 9] = [
        "method",
        "model",
        "adapters",
        "attention",
        "pooling",
        "lora_rank",
        "lora_alpha",
        "prompt_length",
        "max_tokens",
    ];

    /// The config of a new store.
    pub(super) fn resolve(checkpoint: &Checkpoint, overrides: &Overrides) -> Result<Self> {
        let encoder = overrides.training_config(checkpoint)?;
        Ok(Self { encoder: encoder.clone(), ..Self::new(checkpoint.is_decoder(), encoder, overrides)? })
    }

    /// Finds the mistakes in `overrides` that show before any model is fetched.
    pub fn check(overrides: &Overrides) -> Result<()> {
        Self::new(false, EncoderConfig::default(), overrides).map(drop)
    }

    /// The config of an existing store, after `overrides`.
    pub(super) fn changed(&self, overrides: &Overrides) -> Result<Self> {
        let mut new = self.clone().apply(overrides)?;
        for name in new.encoder.adapters.iter_mut().chain([&mut new.encoder.model]) {
            if let Ok(folder) = Path::new(name).canonicalize() {
                *name = folder.to_string_lossy().into_owned();
            }
        }
        let [old, written] = [self, &new].map(|config| json!(config));
        let is_given = |key: &str| overrides.get::<toml::Value>(key).is_ok_and(|value| value.is_some());
        match Self::FIXED.into_iter().find(|&key| is_given(key) && old[key] != written[key]) {
            Some(key) => Err(Error::Config(format!(
                "this store has {key} = {}, which only a new store can change",
                old[key]
            ))),
            None => Ok(Self {
                encoder: EncoderConfig { lora_dropout: new.encoder.lora_dropout, ..self.encoder.clone() },
                ..new
            }),
        }
    }

    /// The store limits its memory itself, after training on all that it has.
    pub(super) fn for_training(&self) -> SirusConfig {
        SirusConfig { memory_size: 1, ..self.sirus.clone() }
    }

    fn new(is_decoder: bool, encoder: EncoderConfig, overrides: &Overrides) -> Result<Self> {
        let method: Method = overrides.get("method")?.unwrap_or_default();
        let training = match (method, method.training(Family::FewRel, is_decoder, &encoder)) {
            // A store has far fewer examples than a benchmark's first task.
            (Method::Relata, training) => SirusConfig { epochs: 5, wsc_temperature: 0.1, ..training },
            // Soft prompts start as noise, which a few examples are too few to train away.
            (Method::Sirus, training) => SirusConfig { prompt_length: 0, ..training },
            _ => return Err(Error::Config("a store's method must be \"relata\" or \"sirus\"".into())),
        };
        let sirus = SirusConfig { memory_size: 0, ..training };
        // A symmetric relation is its own mirror, and nothing tells which of a user's are.
        let relata = RelataConfig { mirrors: false, ..RelataConfig::default() };
        Self { method, encoder, sirus, relata, seed: 100 }.apply(overrides)
    }

    fn apply(self, overrides: &Overrides) -> Result<Self> {
        let config = overrides.apply(self)?;
        config
            .encoder
            .validate()
            .and(config.for_training().validate())
            .and(config.relata.validate())
            .map(|()| config)
    }
}
