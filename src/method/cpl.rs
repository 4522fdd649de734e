//! CPL (Ma et al., 2024), without the sentences that it has ChatGPT write: a margin-based contrastive loss, first on
//! the task and then on the memory.

use serde::{Deserialize, Serialize};

use super::parts::bank::{self, Bank, Described};
use super::parts::losses::margin_contrast;
use super::parts::memory::Memory;
use super::parts::reader::default_prompt_length;
use super::parts::training::Optimizer;
use super::{Learner, Method, Objective, Prediction, Queries, Random, Reader, Setting, Task, TrainingConfig};
use crate::encoder::Encoder;
use crate::engine::{Feed, Tape, Var};
use crate::{Error, Result};

/// CPL's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CplConfig {
    /// Those that every method has.
    #[serde(flatten)]
    pub training: TrainingConfig,
    /// Soft prompts in each of the four gaps of BERT's template.
    pub prompt_length: usize,
    /// The most vectors drawn from the bank for one step.
    pub bank_sample: usize,
    /// τ of the margin-based contrastive loss. It has the name of SIRUS's, so that one sweep can set both.
    pub wsc_temperature: f64,
    /// λ of that loss.
    pub mcl_weight: f64,
    /// Its margin.
    pub mcl_margin: f64,
}

impl Method for CplConfig {
    fn defaults(setting: &Setting) -> Self {
        Self {
            training: TrainingConfig::defaults(setting),
            prompt_length: default_prompt_length(setting),
            bank_sample: bank::DEFAULT_SAMPLE,
            wsc_temperature: 0.1,
            mcl_weight: 1.0,
            mcl_margin: 0.3,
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
        Error::require_not_negative(&[("mcl_weight", self.mcl_weight)])?;
        Error::require_share("mcl_margin", self.mcl_margin)
    }

    fn reader(&self, encoder: &Encoder) -> Result<Reader> {
        Reader::by_names(encoder, self.prompt_length, self.training.max_tokens)
    }

    fn learner(&self, encoder: &Encoder, random: Random) -> Result<Box<dyn Learner>> {
        self.validate()?;
        Ok(Box::new(Cpl {
            encoder: encoder.clone(),
            config: self.clone(),
            optimizer: Optimizer::new(encoder, &[], random)?,
            memory: Memory::new(encoder, &self.training)?,
        }))
    }
}

struct Cpl {
    encoder: Encoder,
    config: CplConfig,
    optimizer: Optimizer,
    memory: Memory,
}

impl Learner for Cpl {
    fn steps_for(&self, task: &Task) -> usize {
        self.memory.steps_with_rehearsal(task, &self.config.training)
    }

    fn learn(&mut self, task: &Task, on_step: &mut dyn FnMut(usize)) -> Result<f32> {
        let Self { encoder, config, optimizer, memory } = self;
        memory.learn_then_rehearse(task, on_step, |lessons, on_step| {
            let bank = &Bank::fill(encoder, lessons, config.bank_sample)?;
            optimizer.train(&Loss { config, bank }, bank.examples.len(), &config.training, on_step)
        })
    }

    fn classify(&self, queries: &mut Queries) -> Result<Vec<Prediction>> {
        self.memory.closest(queries)
    }

    fn prototypes(&self) -> Result<Vec<Vec<f32>>> {
        self.memory.prototypes()
    }
}

struct Loss<'a> {
    config: &'a CplConfig,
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
        let cosines = bank.compare(tape, &sentences)?;
        let contrast = margin_contrast(tape, &cosines, config.mcl_margin, config.wsc_temperature)?;
        Ok(vec![(config.mcl_weight as f32, contrast)])
    }
}
