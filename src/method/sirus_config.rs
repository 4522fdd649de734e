//! SIRUS's hyper-parameters.

use serde::{Deserialize, Serialize};

use super::Variant;
use crate::data::Family;
use crate::encoder::{Encoder, EncoderConfig, Template};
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
    /// The probability of dropout, on BERT's states and attention.
    pub dropout: f64,
    /// The longest sequence; the model's own limit also applies.
    pub max_tokens: usize,
    /// Soft prompts in each of the four gaps of BERT's template.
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
    /// Departures from the paper.
    #[serde(flatten)]
    pub variant: Variant,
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
            variant: Variant::default(),
        }
    }
}

impl SirusConfig {
    /// The paper's values for a benchmark and a kind of model. An adapter learns at ten times the rate of a whole BERT.
    pub fn paper(family: Family, is_decoder: bool, encoder: &EncoderConfig) -> Self {
        let base = Self { learning_rate: if encoder.lora_rank > 0 { 1e-4 } else { 1e-5 }, ..Self::default() };
        let tacred = Self { cluster_threshold: 0.3, cmi_weight: 2.0, cmi_temperature: 0.05, ..base };
        let decoder =
            Self { batch_size: 8, dropout: 0.0, prompt_length: 0, alpha: 0.2, triplet_weight: 0.5, ..tacred };
        match (family, is_decoder) {
            (Family::FewRel, false) => base,
            (Family::Tacred, false) => tacred,
            (Family::FewRel, true) => decoder,
            (Family::Tacred, true) => Self { cluster_threshold: 0.5, ..decoder },
        }
    }

    /// The same with only the plain supervised contrastive loss, which needs no description.
    pub fn contrastive(self) -> Self {
        Self { alpha: 0.0, cmi_weight: 0.0, triplet_weight: 0.0, ..self }
    }

    /// The steps of training on so many examples.
    pub(crate) fn steps_for(&self, examples: usize) -> usize {
        self.epochs * examples.div_ceil(self.batch_size)
    }

    pub(crate) fn uses_clusters(&self) -> bool {
        self.alpha > 0.0 || self.triplet_weight > 0.0
    }

    /// The template that these settings describe.
    pub fn template(&self, encoder: &Encoder) -> Result<Template> {
        Template::new(encoder, self.prompt_length, self.max_tokens)
    }

    /// Names the first value that is out of range.
    pub fn validate(&self) -> Result<()> {
        let require = Error::require;
        self.variant.validate()?;
        require("at most 10000", |x| x <= 1e4, &[("epochs", self.epochs as f64)])?;
        Error::require_probability("dropout", self.dropout)?;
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
