//! Settings from config files and the command line, laid over a config's defaults.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::data::Lines;
use crate::encoder::{Checkpoint, DEFAULT_MODEL, EncoderConfig};
use crate::method::{MethodConfig, Setting};
use crate::{Error, Result};

/// Keys and their values. A later one wins over an earlier.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Where each came from, as the start of a message; its key; its value.
    entries: Vec<(String, String, Value)>,
}

impl Overrides {
    /// Adds the keys of a TOML file.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let mut text = String::new();
        let mut lines = 0;
        for line in Lines::open(path)? {
            let (number, line) = line?;
            // Blank lines go back in, so that errors name the right line.
            text += &"\n".repeat(number - lines - 1);
            text += &(line + "\n");
            lines = number;
        }
        let line_at = |byte: usize| text[..byte].matches('\n').count() + 1;
        let table: BTreeMap<toml::Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
            Error::line(path, line_at(error.span().map_or(0, |span| span.start)), error.message())
        })?;
        for (key, value) in table {
            let line = line_at(key.span().start);
            self.entries.push((format!("{}:{line}: ", path.display()), key.into_inner(), value));
        }
        Ok(())
    }

    /// Adds one key.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.entries.push((String::new(), key.to_owned(), value.into()));
    }

    /// Adds one key, if there is a value for it.
    pub fn set_some(&mut self, key: &str, value: Option<impl Into<Value>>) {
        value.into_iter().for_each(|value| self.set(key, value));
    }

    /// Adds `key=value`. The value is TOML or, failing that, a string.
    pub fn parse(&mut self, assignment: &str) -> Result<()> {
        let (key, value) = assignment
            .split_once('=')
            .ok_or_else(|| Error::Config(format!("expected key=value, not {assignment:?}")))?;
        let value = value.trim();
        let parsed = value.parse::<Value>().or_else(|_| value.parse::<f64>().map(Value::from));
        self.set(key.trim(), parsed.unwrap_or_else(|_| value.into()));
        Ok(())
    }

    /// The value of one key, for when the defaults of the others depend on it.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let last = self.entries.iter().rfind(|(_, known, _)| known == key);
        last.map(|(origin, key, value)| {
            value.clone().try_into().map_err(|error| invalid(origin, key, &error))
        })
        .transpose()
    }

    /// Whether a key has been given.
    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|(_, known, _)| known == key)
    }

    /// For each key, where its winning value came from, and that value.
    pub(crate) fn latest(&self) -> BTreeMap<&str, (&str, &Value)> {
        self.entries.iter().map(|(origin, key, value)| (&key[..], (&origin[..], value))).collect()
    }

    /// These, with this as the key's only value.
    pub(crate) fn with(&self, origin: &str, key: &str, value: &Value) -> Self {
        let mut changed = self.without(key);
        changed.entries.push((origin.into(), key.into(), value.clone()));
        changed
    }

    /// These, with no value for the key.
    pub(crate) fn without(&self, key: &str) -> Self {
        Self { entries: self.entries.iter().filter(|(_, known, _)| known != key).cloned().collect() }
    }

    /// These, with none of the keys that a config has.
    pub(crate) fn without_keys_of(&self, config: &impl Serialize) -> Self {
        let table = serde_json::json!(config);
        Self {
            entries: self.entries.iter().filter(|(_, key, _)| table.get(key).is_none()).cloned().collect(),
        }
    }

    /// The defaults of the method that these name.
    pub(crate) fn method(&self, setting: &Setting) -> Result<MethodConfig> {
        let name: Option<String> = self.get("method")?;
        MethodConfig::new(name.as_deref().unwrap_or(MethodConfig::NAMES[0]), setting)
    }

    /// Refuses a key that only other methods have.
    pub(crate) fn require_keys_of(&self, method: &str) -> Result<()> {
        for (origin, key, _) in &self.entries {
            let owners = MethodConfig::having(key);
            if !owners.is_empty() && !owners.contains(&method) {
                return Err(Error::Config(format!(
                    "{origin}the method {method} has no key `{key}`; it belongs to {}",
                    owners.join(", ")
                )));
            }
        }
        Ok(())
    }

    /// The model and the adapters that these name.
    pub fn checkpoint(&self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Result<Checkpoint> {
        let model = self.get("model")?.unwrap_or(DEFAULT_MODEL.to_owned());
        Checkpoint::find_adapted(&model, &self.get::<Vec<_>>("adapters")?.unwrap_or_default(), progress)
    }

    /// The checkpoint's config for training, with those of these keys that are an encoder's.
    pub fn training_config(&self, checkpoint: &Checkpoint) -> Result<EncoderConfig> {
        let defaults = checkpoint.training_config(self.get("attention")?);
        let keys = Table::try_from(&defaults).map_err(|error| Error::Config(error.to_string()))?;
        let own = self.entries.iter().filter(|(_, key, _)| keys.contains_key(key)).cloned().collect();
        // The checkpoint has the full names of folders.
        Ok(EncoderConfig {
            model: defaults.model.clone(),
            adapters: defaults.adapters.clone(),
            ..Self { entries: own }.apply(defaults)?
        })
    }

    /// `defaults` with these keys changed. An unknown key is an error that names the nearest known one.
    pub fn apply<T: Serialize + DeserializeOwned>(&self, defaults: T) -> Result<T> {
        self.entries.iter().try_fold(defaults, |config, (origin, key, value)| {
            let mut table = Table::try_from(config).map_err(|error| Error::Config(error.to_string()))?;
            let Some(slot) = table.get_mut(key) else {
                let likeness = |known: &&String| {
                    strsim::sorensen_dice(known, &key.to_lowercase())
                        + strsim::jaro_winkler(known, &key.to_lowercase())
                };
                let nearest = table
                    .keys()
                    .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
                    .expect("a config has keys");
                return Err(Error::Config(format!(
                    "{origin}there is no config key `{key}`; did you mean `{nearest}`?"
                )));
            };
            *slot = value.clone();
            table.try_into().map_err(|error| invalid(origin, key, &error))
        })
    }
}

fn invalid(origin: &str, key: &str, error: &toml::de::Error) -> Error {
    Error::Config(format!("{origin}{key}: {}", error.message()))
}
