//! The checkpoints that are known by one word.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Attention, Pooling};

/// An entry of `weights/presets.toml`, which explains the fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preset {
    pub base: String,
    pub adapters: Vec<String>,
    pub attention: Attention,
    pub pooling: Pooling,
    pub opening: Vec<String>,
    pub closing: Vec<String>,
}

impl Preset {
    pub fn all() -> BTreeMap<String, Self> {
        toml::from_str(include_str!("../../weights/presets.toml")).expect("the table of presets is valid")
    }
}
