//! SIRUS's hyper-parameters.

use serde::{Deserialize, Serialize};

use crate::data::Family;
use crate::encoder::{Encoder, Template};
use crate::{Error, Result};

/// Every hyper-parameter. The default is the paper's for BERT on FewRel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SirusConfig {
    /// Passes over a task's examples and the memory.
    pub epochs: usize,
    /// Sentences a step.
    pub batch_size: usize,
    /// Adam's learning rate.
    pub learning_rate: f64,
    /// The probability of dropout, on states and on attention.
    pub dropout: f64,
    /// The longest sequence; the model's own limit also applies.
    pub max_tokens: usize,
    /// Soft prompts in each of the template's four gaps.
    pub prompt_length: usize,
    /// Examples remembered for each relation.
    pub memory_size: usize,
    /// The most vectors drawn from the bank for one step's WSC loss.
    pub bank_sample: usize,
    /// α: how much more a negative from the same cluster weighs.
    pub alpha: f64,
    /// θ: the largest cosine distance at which clusters merge.
    pub cluster_threshold: f64,
    /// λ of the weighted supervised contrastive loss.
    pub wsc_weight: f64,
    /// τ of that loss.
    pub wsc_temperature: f64,
    /// λ of the cluster-based mutual information loss.
    pub cmi_weight: f64,
    /// τ of that loss.
    pub cmi_temperature: f64,
    /// Whether that loss learns the paper's matrix W, starting from the identity.
    pub cmi_matrix: bool,
    /// λ of the double triplet loss.
    pub triplet_weight: f64,
    /// By how much a sentence should be nearer its description than its cluster's centroid.
    pub description_margin: f64,
    /// By how much it should be nearer that centroid than any other.
    pub cluster_margin: f64,
}

impl Default for SirusConfig {
    fn default() -> Self {
        Self {
            epochs: 10,
            batch_size: 16,
            learning_rate: 1e-5,
            dropout: 0.1,
            max_tokens: 256,
            prompt_length: 3,
            memory_size: 1,
            bank_sample: 500,
            alpha: 0.25,
            cluster_threshold: 0.1,
            wsc_weight: 1.0,
            wsc_temperature: 0.1,
            cmi_weight: 1.0,
            cmi_temperature: 0.01,
            cmi_matrix: false,
            triplet_weight: 0.25,
            description_margin: 1.0,
            cluster_margin: 1.0,
        }
    }
}

impl SirusConfig {
    /// The paper's values for BERT on a benchmark.
    pub fn paper(family: Family) -> Self {
        match family {
            Family::FewRel => Self::default(),
            Family::Tacred => {
                Self { cluster_threshold: 0.3, cmi_weight: 2.0, cmi_temperature: 0.05, ..Self::default() }
            }
        }
    }

    /// The template that these settings describe.
    pub fn template(&self, encoder: &Encoder) -> Result<Template> {
        Template::new(encoder, self.prompt_length, self.max_tokens)
    }

    /// Names the first value that is out of range.
    pub fn validate(&self) -> Result<()> {
        let require = |rule: &str, holds: fn(f64) -> bool, values: &[(&str, f64)]| match values
            .iter()
            .find(|(_, value)| !value.is_finite() || !holds(*value))
        {
            Some((key, value)) => Err(Error::Config(format!("{key} must be {rule}, not {value}"))),
            None => Ok(()),
        };
        require("at most 10000", |x| x <= 1e4, &[("epochs", self.epochs as f64)])?;
        require(
            "at least 0 and below 1",
            |x| (0.0..1.0).contains(&(x as f32)),
            &[("dropout", self.dropout)],
        )?;
        require("from 0 to 1", |x| (0.0..=1.0).contains(&x), &[("alpha", self.alpha)])?;
        require(
            "above 0",
            |x| x > 0.0,
            &[
                ("batch_size", self.batch_size as f64),
                ("max_tokens", self.max_tokens as f64),
                ("memory_size", self.memory_size as f64),
                ("bank_sample", self.bank_sample as f64),
                ("wsc_temperature", self.wsc_temperature),
                ("cmi_temperature", self.cmi_temperature),
            ],
        )?;
        require(
            "at least 0",
            |x| x >= 0.0,
            &[
                ("learning_rate", self.learning_rate),
                ("cluster_threshold", self.cluster_threshold),
                ("wsc_weight", self.wsc_weight),
                ("cmi_weight", self.cmi_weight),
                ("triplet_weight", self.triplet_weight),
                ("description_margin", self.description_margin),
                ("cluster_margin", self.cluster_margin),
            ],
        )
    }
}
