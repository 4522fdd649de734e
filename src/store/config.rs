//! A store's config keys.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::check::NO_MODEL;
use crate::config::Overrides;
use crate::data::Family;
use crate::encoder::{Checkpoint, Encoder, EncoderConfig, Template};
use crate::language::{Checker, Finder};
use crate::method::{MethodConfig, Setting, StoreMethod};
use crate::{Error, Result};

/// How a store encodes and learns. Its keys, those of its parts included, form one flat table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoreConfig {
    /// How it trains and scores.
    #[serde(flatten)]
    pub method: MethodConfig,
    /// The model that the store began from, and how it is used.
    #[serde(flatten)]
    pub encoder: EncoderConfig,
    /// Decides the first weights, the batches and dropout.
    pub seed: u64,
    /// The entailment model that checks the answers, or `none`.
    #[serde(default = "default_checker")]
    pub checker: String,
    /// The model that finds entities and their types, or `none`.
    #[serde(default = "default_finder")]
    pub finder: String,
    /// What an earlier release trained it with, and its method no longer has.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    retired_settings: Map<String, Value>,
}

impl StoreConfig {
    /// The keys on which the stored weights and vectors depend.
    const FIXED: [&str; 8] = [
        "model",
        "adapters",
        "attention",
        "pooling",
        "lora_rank",
        "lora_alpha",
        "prompt_length",
        "max_tokens",
    ];

    /// The names of the methods that a store can have.
    pub fn methods() -> Vec<&'static str> {
        let suits = |name: &&str| {
            MethodConfig::new(name, &Setting::default()).is_ok_and(|method| method.for_store().is_some())
        };
        MethodConfig::NAMES.iter().copied().filter(suits).collect()
    }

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
        let name = self.method.name();
        if overrides.get::<String>("method")?.is_some_and(|wanted| wanted != name) {
            return Err(fixed("method", &name.into()));
        }
        let mut new = self.clone().apply(overrides)?;
        new.encoder.adapters.iter_mut().chain([&mut new.encoder.model]).for_each(make_absolute);
        let [old, written] = [self, &new].map(|config| json!(config));

        match Self::FIXED.into_iter().find(|&key| overrides.has(key) && old[key] != written[key]) {
            Some(key) => Err(fixed(key, &old[key])),
            None => Ok(Self {
                encoder: EncoderConfig { lora_dropout: new.encoder.lora_dropout, ..self.encoder.clone() },
                ..new
            }),
        }
    }

    pub(super) fn for_store(&self) -> Result<&dyn StoreMethod> {
        let refusal = || Error::Config(format!("a store's method must be {}", Self::methods().join(" or ")));
        self.method.for_store().ok_or_else(refusal)
    }

    /// Whatever the method, a store cuts a long sentence around its entities.
    pub(super) fn template(&self, encoder: &Encoder) -> Result<Template> {
        Ok(self.method.reader(encoder)?.template().clone())
    }

    pub(super) fn note_on_retired_settings(&self) -> Option<String> {
        let settings: Vec<_> =
            self.retired_settings.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        let method = self.method.name();
        (!settings.is_empty()).then(|| {
            format!(
                "the store trained without {}, which the method {method} no longer has",
                settings.join(", ")
            )
        })
    }

    fn new(is_decoder: bool, encoder: EncoderConfig, overrides: &Overrides) -> Result<Self> {
        let mut setting = Setting::new(Family::default(), is_decoder, &encoder);
        setting.is_store = true;
        let defaults = Self {
            method: overrides.method(&setting)?,
            encoder,
            seed: 100,
            checker: default_checker(),
            finder: default_finder(),
            retired_settings: Map::new(),
        };
        defaults.apply(overrides)
    }

    fn apply(self, overrides: &Overrides) -> Result<Self> {
        overrides.require_keys_of(self.method.name())?;
        let mut config = overrides.without("method").apply(self)?;
        for (key, name) in [("checker", &mut config.checker), ("finder", &mut config.finder)] {
            if overrides.has(key) && name != NO_MODEL {
                make_absolute(name);
            }
        }
        config.validate()?;
        if let Some((key, reason)) =
            config.for_store()?.unused_keys().into_iter().find(|(key, _)| overrides.has(key))
        {
            return Err(Error::Config(format!("`{key}` would have no effect, since {reason}")));
        }
        Ok(config)
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.for_store()?;
        self.encoder.validate()?;
        self.method.validate()
    }
}

fn default_checker() -> String {
    Checker::DEFAULT.into()
}

fn default_finder() -> String {
    Finder::DEFAULT.into()
}

/// If a model's name is a folder's.
fn make_absolute(name: &mut String) {
    if let Ok(folder) = Path::new(name).canonicalize() {
        *name = folder.to_string_lossy().into_owned();
    }
}

fn fixed(key: &str, value: &Value) -> Error {
    Error::Config(format!("this store has {key} = {value}, which only a new store can change"))
}
