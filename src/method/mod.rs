//! How relations are learned and predicted: relata's own method, SIRUS and HPCL, on one training loop.

mod anchors;
mod classifier;
mod clustering;
mod discriminant;
mod hpcl;
mod hpcl_classify;
mod hpcl_config;
mod hpcl_loss;
mod labelled;
mod memory;
mod open_set;
mod relata;
mod relata_config;
mod sirus;
mod sirus_config;
mod sirus_loss;
mod train;
mod variant;
mod vectors;

pub use classifier::Prediction;
pub(crate) use classifier::require_finite;
pub use clustering::Clustering;
pub(crate) use clustering::similar_groups;
pub use hpcl::{Hpcl, Texts};
pub use hpcl_config::{HpclConfig, Prototype};
pub use hpcl_loss::HpclLoss;
pub use labelled::Labelled;
pub(crate) use labelled::{Recognised, recognised};
pub(crate) use memory::most_typical;
pub use open_set::{Answer, OpenClassifier};
pub use relata::Relata;
pub use relata_config::RelataConfig;
pub use sirus::{Lesson, Sirus};
pub use sirus_config::SirusConfig;
pub use sirus_loss::SirusLoss;
pub use train::{Objective, Trainer};
pub use variant::{Rehearsal, Score, Variant};
pub use vectors::mean_direction;

/// The generator behind every random choice. Its stream is the same on every platform.
pub type Random = rand::rngs::ChaCha8Rng;
