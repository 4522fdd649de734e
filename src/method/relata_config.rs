//! The hyper-parameters of relata's own method.

use serde::{Deserialize, Serialize};

use super::{SirusConfig, Variant};
use crate::data::Family;
use crate::encoder::{EncoderConfig, VIEWS};
use crate::{Error, Result};

/// What the method adds to the settings of [its training](Self::training). One set serves all data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RelataConfig {
    /// Passes over the first task, which has many examples.
    pub first_epochs: usize,

    /// Whether that training also has each relation's mirror, with head and tail exchanged, as a relation of its own.
    pub mirrors: bool,
    /// The later tasks, which move fewer layers, learn at this multiple of the rate.
    pub later_rate_factor: f64,
    /// The weight of the inner view of the sentence, where its vector has 1.
    pub inner_weight: f64,
    /// That of the words between the entities.
    pub between_weight: f64,
    /// That of each entity.
    pub entity_weight: f64,
    /// How many times its mean variance is added to a covariance. The larger, the less it counts.
    pub shrinkage: f64,
}

impl Default for RelataConfig {
    fn default() -> Self {
        Self {
            first_epochs: 1,

            mirrors: true,
            later_rate_factor: 2.0,
            inner_weight: 1.0,
            between_weight: 0.7,
            entity_weight: 0.35,
            shrinkage: 1.0,
        }
    }
}

impl RelataConfig {
    /// How the method trains a kind of model: with two of SIRUS's losses, and neither clusters nor soft prompts.
    pub fn training(is_decoder: bool, encoder: &EncoderConfig) -> SirusConfig {
        let paper = SirusConfig::paper(Family::FewRel, is_decoder, encoder);
        SirusConfig {
            epochs: 5,
            learning_rate: 2.0 * paper.learning_rate,
            prompt_length: 0,
            cmi_weight: 1.0,
            cmi_temperature: 0.05,
            ..paper.contrastive()
        }
    }

    pub(super) fn first_training(&self, training: &SirusConfig) -> SirusConfig {
        SirusConfig { epochs: self.first_epochs, ..training.clone().contrastive() }
    }

    pub(super) fn later_training(&self, training: &SirusConfig) -> SirusConfig {
        SirusConfig {
            learning_rate: self.later_rate_factor * training.learning_rate,
            variant: Variant { upper_only: true, ..training.variant },
            ..training.clone()
        }
    }

    /// Each view's share of a score.
    pub(super) fn shares(&self) -> [f32; VIEWS] {
        let weights = [1.0, self.inner_weight, self.between_weight, self.entity_weight, self.entity_weight];
        weights.map(|weight| (weight / weights.iter().sum::<f64>()) as f32)
    }

    /// Names the first value that is out of range.
    pub fn validate(&self) -> Result<()> {
        Error::require(
            "from 0.001 to 1000000",
            |x| (1e-3..=1e6).contains(&x),
            &[("shrinkage", self.shrinkage)],
        )?;

        let weights = [
            ("between_weight", self.between_weight),
            ("entity_weight", self.entity_weight),
            ("inner_weight", self.inner_weight),
            ("later_rate_factor", self.later_rate_factor),
            ("first_epochs", self.first_epochs as f64),
        ];
        Error::require("from 0 to 1000", |x| (0.0..=1e3).contains(&x), &weights)
    }
}
