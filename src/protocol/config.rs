//! Everything that decides the result of a continual experiment.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Overrides, PUBLISHED_SEEDS};
use crate::data::{Benchmark, Split};
use crate::encoder::{Checkpoint, EncoderConfig};
use crate::method::SirusConfig;
use crate::{Error, Result};

/// How to learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// The paper's method.
    Sirus,
}

/// A resolved config. Its keys, those of [`SirusConfig`] included, form one flat table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContinualConfig {
    /// How to learn.
    pub method: Method,
    /// The model, and how it is used.
    #[serde(flatten)]
    pub encoder: EncoderConfig,
    /// What accuracy is measured on.
    pub split: Split,
    /// One run each.
    pub seeds: Vec<u64>,
    /// How many tasks to learn.
    pub tasks: usize,
    /// The method's hyper-parameters.
    #[serde(flatten)]
    pub sirus: SirusConfig,
}

impl ContinualConfig {
    /// The published experiment on this benchmark with this model, but for `overrides`.
    pub fn resolve(benchmark: &Benchmark, checkpoint: &Checkpoint, overrides: &Overrides) -> Result<Self> {
        let encoder = overrides.training_config(checkpoint)?;
        let mut config = overrides.apply(Self::paper(benchmark, checkpoint.is_decoder(), encoder.clone()))?;
        config.encoder = encoder;
        config.validate(benchmark).map(|()| config)
    }

    /// Finds the mistakes in `overrides` that show before any model is fetched.
    pub fn check(benchmark: &Benchmark, overrides: &Overrides) -> Result<()> {
        overrides.apply(Self::paper(benchmark, false, EncoderConfig::default()))?.validate(benchmark)
    }

    fn paper(benchmark: &Benchmark, is_decoder: bool, encoder: EncoderConfig) -> Self {
        Self {
            method: Method::Sirus,
            split: Split::Test,
            seeds: PUBLISHED_SEEDS.into(),
            tasks: benchmark.tasks.len(),
            sirus: SirusConfig::paper(benchmark.family(), is_decoder, &encoder),
            encoder,
        }
    }

    /// Names the first value that is out of range for this benchmark.
    pub fn validate(&self, benchmark: &Benchmark) -> Result<()> {
        let (tasks, most) = (self.tasks, benchmark.tasks.len());
        if !(1..=most).contains(&tasks) {
            return Err(Error::Config(format!("tasks must be from 1 to {most} for this data, not {tasks}")));
        }
        if self.seeds.is_empty() || self.seeds.iter().collect::<HashSet<_>>().len() < self.seeds.len() {
            return Err(Error::Config("seeds must list at least one seed, and none twice".into()));
        }
        self.encoder.validate().and_then(|()| self.sirus.validate())
    }
}
