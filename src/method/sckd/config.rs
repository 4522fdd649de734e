//! SCKD's hyper-parameters.

use serde::{Deserialize, Serialize};

use super::Sckd;
use crate::encoder::Encoder;
use crate::method::parts::training::require_epochs;
use crate::method::{Learner, Method, Random, Reader, Setting, TrainingConfig};
use crate::{Error, Result};

/// SCKD's settings. The defaults are those of the released code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SckdConfig {
    /// Those that every method has. `epochs` are those of distillation on the task.
    #[serde(flatten)]
    pub training: TrainingConfig,
    /// Passes over the task before that, with cross-entropy alone.
    pub warm_up_epochs: usize,
    /// Passes over the memory after it.
    pub memory_epochs: usize,
    /// The classifier learns at this multiple of the rate.
    pub classifier_rate_factor: f64,
    /// The probability of dropout on the entities' features.
    pub feature_dropout: f64,
    /// How many times each sentence goes through that dropout.
    pub passes: usize,
    /// The temperature of the distilled predictions.
    pub distillation_temperature: f64,
    /// The samples drawn around each relation's prototype, for the triplet loss.
    pub pseudo_samples: usize,
    /// That loss's margin.
    pub triplet_margin: f64,
}

impl Method for SckdConfig {
    fn defaults(setting: &Setting) -> Self {
        Self {
            training: TrainingConfig { epochs: 15, ..TrainingConfig::defaults(setting) },
            warm_up_epochs: 5,
            memory_epochs: 20,
            classifier_rate_factor: if setting.is_adapted { 10.0 } else { 100.0 },
            feature_dropout: 0.5,
            passes: 10,
            distillation_temperature: 2.0,
            pseudo_samples: 10,
            triplet_margin: 1.0,
        }
    }

    fn training(&self) -> &TrainingConfig {
        &self.training
    }

    fn validate(&self) -> Result<()> {
        self.training.validate()?;
        require_epochs("warm_up_epochs", self.warm_up_epochs)?;
        require_epochs("memory_epochs", self.memory_epochs)?;
        Error::require_probability("feature_dropout", self.feature_dropout)?;
        let counts = [("passes", self.passes as f64), ("pseudo_samples", self.pseudo_samples as f64)];
        Error::require("from 1 to 100", |x| (1.0..=100.0).contains(&x), &counts)?;
        Error::require_positive(&[
            ("classifier_rate_factor", self.classifier_rate_factor),
            ("distillation_temperature", self.distillation_temperature),
        ])?;
        Error::require_not_negative(&[("triplet_margin", self.triplet_margin)])
    }

    fn reader(&self, encoder: &Encoder) -> Result<Reader> {
        Reader::marked(encoder, self.training.max_tokens)
    }

    fn reads_places(&self) -> bool {
        true
    }

    fn learner(&self, encoder: &Encoder, random: Random) -> Result<Box<dyn Learner>> {
        self.validate()?;
        Ok(Box::new(Sckd::new(encoder, self.clone(), random)?))
    }
}
