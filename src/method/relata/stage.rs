//! What the method trains on at each stage, and with which losses.

use super::RelataConfig;
use crate::Result;
use crate::encoder::Encoder;
use crate::engine::{Feed, Tape, Var};
use crate::method::learner::count_examples;
use crate::method::parts::bank::{Bank, Described, Encoded};
use crate::method::parts::losses::{description_contrast, supervised_contrast};
use crate::method::parts::training::Optimizer;
use crate::method::{Lesson, Objective, Random, Task, TrainingConfig};

pub struct Stage<'a> {
    config: &'a RelataConfig,
    training: TrainingConfig,
    lessons: Vec<&'a Lesson>,
    /// Reversed pairs have no description, so a stage with them has only the contrastive loss.
    has_descriptions: bool,
    /// Whether only the top third of the layers trains.
    upper_only: bool,
}

impl<'a> Stage<'a> {
    /// Every layer, with the contrastive loss alone.
    pub fn first(config: &'a RelataConfig, task: &Task<'a>) -> Self {
        let training = TrainingConfig { epochs: config.first_epochs, ..config.training };
        Self { training, has_descriptions: false, ..Self::of_store(config, task) }
    }

    /// The top layers, on the memory and the task together.
    pub fn later(config: &'a RelataConfig, lessons: Vec<&'a Lesson>) -> Self {
        let learning_rate = config.later_rate_factor * config.training.learning_rate;
        let training = TrainingConfig { learning_rate, ..config.training };
        Self { config, training, lessons, has_descriptions: true, upper_only: true }
    }

    /// Every layer, on all of a store's examples.
    pub fn of_store(config: &'a RelataConfig, task: &Task<'a>) -> Self {
        let mut lessons = task.lessons.clone();
        if config.reversed_pairs {
            lessons.extend(&task.reversed);
        }
        Self {
            config,
            training: config.training,
            lessons,
            has_descriptions: !config.reversed_pairs,
            upper_only: false,
        }
    }

    pub fn steps(&self) -> usize {
        self.training.steps_for(count_examples(&self.lessons))
    }

    /// Returns the mean loss.
    pub fn run(
        &self,
        encoder: &Encoder,
        optimizer: &mut Optimizer,
        on_step: &mut dyn FnMut(usize),
    ) -> Result<f32> {
        if self.steps() == 0 {
            return Ok(0.0);
        }
        let bank = &Bank::fill(encoder, &self.lessons, self.config.bank_sample)?;
        optimizer.train(&Loss { stage: self, bank }, bank.examples.len(), &self.training, on_step)
    }
}

struct Loss<'a> {
    stage: &'a Stage<'a>,
    bank: &'a Bank<'a>,
}

impl Objective for Loss<'_> {
    type Batch = [usize];

    fn feed(&self, feed: &mut Feed, batch: &[usize], random: &mut Random) -> Result<()> {
        let has_descriptions = self.stage.has_descriptions && self.stage.config.cmi_weight > 0.0;
        let described = if has_descriptions { Described::Batch } else { Described::None };
        self.bank.feed(feed, batch, described, random).map(drop)
    }

    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>> {
        let Stage { config, training, upper_only, .. } = self.stage;
        let Encoded { sentences, descriptions } = self.bank.encode(tape, training.dropout, *upper_only)?;
        let to_bank = self.bank.compare(tape, &sentences)?;
        let mut terms = vec![(
            config.wsc_weight as f32,
            supervised_contrast(tape, &to_bank, None, config.wsc_temperature)?,
        )];
        if let Some(descriptions) = descriptions {
            let to_descriptions = tape.cosine(&sentences, &descriptions)?;
            let contrast = description_contrast(tape, &to_descriptions, None, config.cmi_temperature)?;
            terms.push((config.cmi_weight as f32, contrast));
        }
        Ok(terms)
    }
}
