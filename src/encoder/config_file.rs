//! Reading a `config.json`, and refusing by name what would otherwise load and give wrong vectors.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::InFile;
use crate::{Error, Result};

/// A `config.json`, and the model that messages name.
pub struct ConfigFile<'a> {
    pub json: Value,
    pub path: &'a Path,
    pub model: &'a str,
}

impl ConfigFile<'_> {
    /// The file's values, over the defaults that transformers has for the keys that it leaves out.
    pub fn over_defaults<T: DeserializeOwned>(&self, mut defaults: Value) -> Result<T> {
        for (key, value) in self.json.as_object().into_iter().flatten() {
            defaults[key] = value.clone();
        }
        serde_json::from_value(defaults).in_file(self.path)
    }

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
