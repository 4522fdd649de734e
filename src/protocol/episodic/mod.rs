//! The episodic protocol: train on N-way K-shot episodes, and test on episodes of unseen relations.

mod config;
mod folder;
mod resume;
mod sampling;
mod training;

pub use config::EpisodicConfig;
pub use folder::{Summary, TrainedFolder, Validation};
pub use sampling::{Accuracy, Pool, Setting};
pub use training::{EpisodicEvent, EpisodicTraining};
