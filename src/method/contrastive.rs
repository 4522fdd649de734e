//! The lower bound: supervised contrastive training on each task alone. The memory only makes the prototypes.

use serde::{Deserialize, Serialize};

use super::learner::count_examples;
use super::parts::bank::{self, Bank, Described};
use super::parts::losses::supervised_contrast;
use super::parts::memory::Memory;
use super::parts::reader::default_prompt_length;
use super::parts::training::Optimizer;
use super::{Learner, Method, Objective, Prediction, Queries, Random, Reader, Setting, Task, TrainingConfig};
use crate::encoder::Encoder;
use crate::engine::{Feed, Tape, Var};
use crate::{Error, Result};

/// The settings of contrastive training without rehearsal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContrastiveConfig {
    /// Those that every method has.
    #[serde(flatten)]
    pub training: TrainingConfig,
    /// Soft prompts in each of the four gaps of BERT's template.
    pub prompt_length: usize,
    /// The most vectors drawn from the bank for one step.
    pub bank_sample: usize,
    /// λ of the loss.
    pub wsc_weight: f64,
    /// Its τ.
    pub wsc_temperature: f64,
}

impl Method for ContrastiveConfig {
    fn defaults(setting: &Setting) -> Self {
        Self {
            training: TrainingConfig::defaults(setting),
            prompt_length: default_prompt_length(setting),
            bank_sample: bank::DEFAULT_SAMPLE,
            wsc_weight: 1.0,
            wsc_temperature: 0.1,
        }
    }

    fn training(&self) -> &TrainingConfig {
        &self.training
    }

    fn validate(&self) -> Result<()> {
        self.training.validate()?;
        Error::require_positive(&[
            ("bank_sample", self.bank_sample as f64),
            ("wsc_temperature", self.wsc_temperature),
        ])?;
        Error::require_not_negative(&[("wsc_weight", self.wsc_weight)])
    }

    fn reader(&self, encoder: &Encoder) -> Result<Reader> {
        Reader::by_names(encoder, self.prompt_length, self.training.max_tokens)
    }

    fn learner(&self, encoder: &Encoder, random: Random) -> Result<Box<dyn Learner>> {
        self.validate()?;
        Ok(Box::new(Contrastive {
            encoder: encoder.clone(),
            config: self.clone(),
            optimizer: Optimizer::new(encoder, &[], random)?,
            memory: Memory::new(encoder, &self.training)?,
        }))
    }
}

struct Contrastive {
    encoder: Encoder,
    config: ContrastiveConfig,
    optimizer: Optimizer,
    memory: Memory,
}

impl Learner for Contrastive {
    fn steps_for(&self, task: &Task) -> usize {
        self.config.training.steps_for(count_examples(&task.lessons))
    }

    fn learn(&mut self, task: &Task, on_step: &mut dyn FnMut(usize)) -> Result<f32> {
        task.check()?;
        let config = &self.config;
        let bank = &Bank::fill(&self.encoder, &task.lessons, config.bank_sample)?;
        let loss =
            self.optimizer.train(&Loss { config, bank }, bank.examples.len(), &config.training, on_step)?;
        self.memory.remember(task)?;
        Ok(loss)
    }

    fn classify(&self, queries: &mut Queries) -> Result<Vec<Prediction>> {
        self.memory.closest(queries)
    }

    fn prototypes(&self) -> Result<Vec<Vec<f32>>> {
        self.memory.prototypes()
    }
}

struct Loss<'a> {
    config: &'a ContrastiveConfig,
    bank: &'a Bank<'a>,
}

impl Objective for Loss<'_> {
    type Batch = [usize];

    fn feed(&self, feed: &mut Feed, batch: &[usize], random: &mut Random) -> Result<()> {
        self.bank.feed(feed, batch, Described::None, random).map(drop)
    }

    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>> {
        let Self { config, bank } = self;
        let sentences = bank.encode(tape, config.training.dropout, false)?.sentences;
        let contrast =
            supervised_contrast(tape, &bank.compare(tape, &sentences)?, None, config.wsc_temperature)?;
        Ok(vec![(config.wsc_weight as f32, contrast)])
    }
}
