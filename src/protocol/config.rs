//! Everything that decides the result of a continual experiment.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::PUBLISHED_SEEDS;
use crate::data::{Benchmark, Split};
use crate::encoder::DEFAULT_MODEL;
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
    /// A Hub id or a folder.
    pub model: String,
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
    /// The published experiment on this benchmark.
    pub fn paper(benchmark: &Benchmark) -> Self {
        Self {
            method: Method::Sirus,
            model: DEFAULT_MODEL.into(),
            split: Split::Test,
            seeds: PUBLISHED_SEEDS.into(),
            tasks: benchmark.tasks.len(),
            sirus: SirusConfig::paper(benchmark.family()),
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
        self.sirus.validate()
    }
}
