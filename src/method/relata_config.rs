//! The hyper-parameters of relata's own method.

use serde::{Deserialize, Serialize};

use super::SirusConfig;
use crate::data::Family;
use crate::encoder::{EncoderConfig, VIEWS};
use crate::{Error, Result};

/// What the method adds to the settings of [its training](Self::training). One set serves all data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RelataConfig {
    /// Whether training also has each relation's mirror, with head and tail exchanged, as a relation of its own.
    pub mirrors: bool,
    /// The weight of the words between the entities, where the sentence's vector has 1.
    pub between_weight: f64,
    /// That of each entity.
    pub entity_weight: f64,
    /// How many times its mean variance is added to the covariance. The larger, the less it counts.
    pub shrinkage: f64,
    /// The more this is, the more a relation with few examples is favoured.
    pub scarcity: f64,
}

impl Default for RelataConfig {
    fn default() -> Self {
        Self { mirrors: true, between_weight: 0.4, entity_weight: 0.2, shrinkage: 1.0, scarcity: 1.0 }
    }
}

impl RelataConfig {
    /// How the method trains a kind of model: briefly, with no soft prompts and one loss.
    pub fn training(is_decoder: bool, encoder: &EncoderConfig) -> SirusConfig {
        let paper = SirusConfig::paper(Family::FewRel, is_decoder, encoder).contrastive();
        SirusConfig {
            epochs: 1,
            learning_rate: 2.0 * paper.learning_rate,
            wsc_temperature: 0.04,
            prompt_length: 0,
            ..paper
        }
    }

    /// Each view's share of a score.
    pub(super) fn shares(&self) -> [f32; VIEWS] {
        let weights = [1.0, self.between_weight, self.entity_weight, self.entity_weight];
        weights.map(|weight| (weight / weights.iter().sum::<f64>()) as f32)
    }

    /// A mean of few examples is noisy, which lowers its cosine with every query. This factor makes that up.
    pub(super) fn boost(&self, examples: usize) -> f32 {
        (1.0 + self.scarcity / examples as f64).sqrt() as f32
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
            ("scarcity", self.scarcity),
        ];
        Error::require("from 0 to 1000", |x| (0.0..=1e3).contains(&x), &weights)
    }
}
