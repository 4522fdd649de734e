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

        match Self::FIXED.into_iter().find(|&key| overrides.has(key) && old[key] != written[key]) {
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
        let training = SirusConfig { memory_size: 1, ..self.sirus.clone() };
        // A mirror has no description.
        if self.has_mirrors() { training.contrastive() } else { training }
    }

    pub(super) fn has_mirrors(&self) -> bool {
        self.method == Method::Relata && self.relata.mirrors
    }

    fn new(is_decoder: bool, encoder: EncoderConfig, overrides: &Overrides) -> Result<Self> {
        let method: Method = overrides.get("method")?.unwrap_or_default();
        // Soft prompts start as noise, which a few examples are too few to train away.
        let sirus = SirusConfig {
            memory_size: 0,
            prompt_length: 0,
            ..method.training(Family::FewRel, is_decoder, &encoder)
        };
        let relata = RelataConfig {
            // A symmetric relation is its own mirror, and nothing tells which of a user's are.
            mirrors: false,
            // The top view is never stale here, and it is the best at telling a known relation from none.
            inner_weight: 0.0,
            between_weight: 0.4,
            entity_weight: 0.2,
            ..RelataConfig::default()
        };
        Self { method, encoder, sirus, relata, seed: 100 }.apply(overrides)
    }

    fn apply(self, overrides: &Overrides) -> Result<Self> {
        let config = overrides.apply(self)?;
        config.validate().map(|()| config)
    }

    pub(super) fn validate(&self) -> Result<()> {
        if ![Method::Relata, Method::Sirus].contains(&self.method) {
            return Err(Error::Config("a store's method must be \"relata\" or \"sirus\"".into()));
        }
        self.encoder
            .validate()
            .and(SirusConfig { memory_size: 1, ..self.sirus.clone() }.validate())
            .and(self.relata.validate())
    }
}
