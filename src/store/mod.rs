//! A learned model on disk: relations of your own, their examples, and the encoder that tells them apart.
//!
//! ```
//! use relata::data::Mention;
//! use relata::engine::{Device, DeviceChoice};
//! use relata::Overrides;
//! use relata::store::{Examples, Predictor, Training, Writer};
//!
//! # let scratch = tempfile::tempdir().unwrap();
//! # let folder = &scratch.path().join("people");
//! let (device, mut settings) = (Device::open(DeviceChoice::Auto)?, Overrides::default());
//! # settings.set("model", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tiny-bert"));
//! let born = Mention::at("Ada was born in Lima.", 0..3, 16..20).unwrap();
//! let mut examples = Examples::default();
//! examples.add("born in", born.clone());
//! examples.add("works for", Mention::at("Omar works for the bank.", 0..4, 15..23).unwrap());
//! Writer::create(folder)?.learn(examples, &settings, Training::Yes, &device, ())?;
//!
//! let predictor = Predictor::open(folder, &device)?;
//! let answer = &predictor.predict(&[born])?[0];
//! assert_eq!(answer.relation().map(|relation| &predictor.relations()[relation].id[..]), Some("born in"));
//! # Ok::<(), relata::Error>(())
//! ```
//!
//! Training always starts from the model that the store was made with, so its answers follow from its examples and
//! settings alone. Nothing in a store changes in place, and the last change can be [undone](Writer::undo).

mod add;
mod background;
mod config;
mod edit;
mod encode;
mod examples;
mod knowledge;
mod learn;
mod manifest;
mod notes;
mod part;
mod predictor;
mod probe;
mod revision;
mod train;
mod writer;

pub use add::Changes;
pub use config::StoreConfig;
pub use edit::{Edited, Undone};
pub use examples::Examples;
pub use learn::Learned;
pub use predictor::{Predicted, Predictor};
pub use revision::{Training, Watcher};
pub use writer::Writer;

use std::path::Path;

use crate::Result;
use crate::data::Relation;
use knowledge::Knowledge;
use manifest::Manifest;

/// What a store knows, without its encoder.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Overview {
    /// Its relations, in the order of learning.
    pub relations: Vec<Known>,
    /// How many examples of no relation it has.
    pub negatives: usize,
}

/// One relation of a store.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Known {
    /// Its label and description.
    #[serde(flatten)]
    pub relation: Relation,
    /// How many examples of it are kept.
    pub examples: usize,
    /// The labels of the relations that it may be mistaken for, the likeliest first.
    pub looks_like: Vec<String>,
}

impl Overview {
    /// Reads a store.
    pub fn open(folder: &Path) -> Result<Self> {
        Manifest::with_latest(folder, |manifest| {
            Knowledge::read(folder, manifest.contents(folder)?)?.whole_overview()
        })
    }
}
