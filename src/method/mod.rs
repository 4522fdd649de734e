//! How relations are learned and predicted: SIRUS and HPCL, on a training loop that any objective can use.

mod classifier;
mod hpcl;
mod hpcl_classify;
mod hpcl_config;
mod hpcl_loss;
mod memory;
mod open_set;
mod sirus;
mod sirus_config;
mod sirus_loss;
mod train;

pub use classifier::Prediction;
pub(crate) use classifier::require_finite;
pub use hpcl::{Hpcl, Texts};
pub use hpcl_config::{HpclConfig, Prototype};
pub use hpcl_loss::HpclLoss;
pub(crate) use memory::most_typical;
pub use open_set::{Answer, Labelled, OpenClassifier, mean_direction};
pub use sirus::{Lesson, Sirus};
pub use sirus_config::SirusConfig;
pub use sirus_loss::SirusLoss;
pub use train::{Objective, Trainer};

/// The generator behind every random choice. Its stream is the same on every platform.
pub type Random = rand::rngs::ChaCha8Rng;
