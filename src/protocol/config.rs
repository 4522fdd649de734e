//! Everything that decides the result of a continual experiment.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Overrides, PUBLISHED_SEEDS};
use crate::data::{Benchmark, Family, Split};
use crate::encoder::{Checkpoint, EncoderConfig, VIEWS};
use crate::method::{Rehearsal, RelataConfig, Score, SirusConfig, Variant};
use crate::{Error, Result};

/// How to learn. Each is a set of defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// The paper's method.
    Sirus,
    /// [Our own](crate::method::Relata).
    #[default]
    Relata,
    /// CPL (Ma et al., 2024), without the sentences that it has ChatGPT write.
    Cpl,
    /// Supervised contrastive training that rehearses nothing.
    Contrastive,
    /// SIRUS, trained afresh on every example so far: its upper bound.
    Joint,
}

impl Method {
    /// How many of an encoder's views it reads.
    pub(crate) fn views(self) -> usize {
        if self == Self::Relata { VIEWS } else { 1 }
    }

    pub(crate) fn training(self, family: Family, is_decoder: bool, encoder: &EncoderConfig) -> SirusConfig {
        let paper = SirusConfig::paper(family, is_decoder, encoder);
        let variant = Variant { score: Score::Distance, ..paper.variant };
        match self {
            Self::Sirus => paper,
            Self::Relata => RelataConfig::training(is_decoder, encoder),
            Self::Cpl => SirusConfig {
                wsc_weight: 0.0,
                variant: Variant { mcl_weight: 1.0, rehearsal: Rehearsal::After, ..variant },
                ..paper.contrastive()
            },
            Self::Contrastive => SirusConfig {
                variant: Variant { rehearsal: Rehearsal::None, ..variant },
                ..paper.contrastive()
            },
            Self::Joint => SirusConfig { memory_size: 1_000_000, ..paper },
        }
    }
}

/// A resolved config. Its keys, those of its parts included, form one flat table.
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
    /// Whether each task starts again from the pretrained model, and learns all the tasks so far as one.
    #[serde(default)]
    pub joint: bool,
    /// How the encoder trains, and how every method but relata remembers and predicts.
    #[serde(flatten)]
    pub sirus: SirusConfig,
    /// What only relata uses.
    #[serde(flatten)]
    pub relata: RelataConfig,
}

impl ContinualConfig {
    /// The published protocol on this benchmark with this model and the method's defaults, but for `overrides`.
    pub fn resolve(benchmark: &Benchmark, checkpoint: &Checkpoint, overrides: &Overrides) -> Result<Self> {
        let encoder = overrides.training_config(checkpoint)?;
        let mut config = Self::new(benchmark, checkpoint.is_decoder(), encoder.clone(), overrides)?;
        config.encoder = encoder;
        config.validate(benchmark).map(|()| config)
    }

    /// Finds the mistakes in `overrides` that show before any model is fetched.
    pub fn check(benchmark: &Benchmark, overrides: &Overrides) -> Result<()> {
        Self::new(benchmark, false, EncoderConfig::default(), overrides)?.validate(benchmark)
    }

    fn new(
        benchmark: &Benchmark,
        is_decoder: bool,
        encoder: EncoderConfig,
        overrides: &Overrides,
    ) -> Result<Self> {
        let method: Method = overrides.get("method")?.unwrap_or_default();
        overrides.apply(Self {
            method,
            split: Split::Test,
            seeds: PUBLISHED_SEEDS.into(),
            tasks: benchmark.tasks.len(),
            joint: method == Method::Joint,
            sirus: method.training(benchmark.family(), is_decoder, &encoder),
            relata: RelataConfig::default(),
            encoder,
        })
    }

    /// The keys that, given the others, have no effect.
    pub fn idle_keys(&self) -> Vec<String> {
        let keys = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let mut idle: Vec<_> = match (self.method, json!(self.relata)) {
            (Method::Relata, _) => keys(&["rehearsal", "score"]),
            (_, own) => own.as_object().into_iter().flat_map(|own| own.keys().cloned()).collect(),
        };
        if !self.sirus.uses_clusters() {
            idle.extend(keys(&["clustering", "cluster_threshold", "relations_per_cluster", "dbscan_points"]));
            idle.extend(keys(&["description_margin", "cluster_margin"]));
        }
        idle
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
        self.encoder.validate().and(self.sirus.validate()).and(self.relata.validate())
    }
}
