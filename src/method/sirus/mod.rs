//! SIRUS (Le et al., 2025): few-shot continual relation extraction with clustered relation descriptions.

#[cfg(feature = "clustering")]
mod clustering;
mod config;
mod loss;

use rand::SeedableRng;

pub use config::{Clustering, SirusConfig};
pub use loss::SirusLoss;

use super::learner::count_examples;
use super::parts::bank::Bank;
use super::parts::classifier;
use super::parts::memory::Memory;
use super::parts::training::Optimizer;
use super::{Learner, Lesson, Method, Prediction, Queries, Random, Task};
use crate::Result;
use crate::encoder::{Encoder, Sequence};
use crate::engine::{Initial, Parameter, Parameters};

/// SIRUS's learner. It trains on each task together with its memory.
pub struct Sirus {
    training: Training,
    memory: Memory,
}

impl Sirus {
    /// A learner that knows no relation. It [initializes](Encoder::initialize) the encoder, and will change its weights.
    pub fn new(encoder: &mut Encoder, config: SirusConfig, seed: u64) -> Result<Self> {
        let mut random = Random::seed_from_u64(seed);
        encoder.initialize(&mut random)?;
        Self::resume(encoder, config, random)
    }

    /// The same, on an encoder that has been initialized, or has trained before.
    pub fn resume(encoder: &Encoder, config: SirusConfig, random: Random) -> Result<Self> {
        Ok(Self {
            memory: Memory::new(encoder, &config.training)?,
            training: Training::new(encoder, config, random)?,
        })
    }

    /// Learns new relations while rehearsing the old. Calls `on_step` with the steps taken, and returns the mean loss.
    pub fn learn(&mut self, task: &[&Lesson], mut on_step: impl FnMut(usize)) -> Result<f32> {
        Learner::learn(self, &Task::new(task.iter().copied()), &mut on_step)
    }

    /// The best of the learned relations for each sentence.
    pub fn predict(&self, sentences: &[&Sequence]) -> Result<Vec<Prediction>> {
        self.classify(&mut Queries::new(sentences))
    }
}

impl Learner for Sirus {
    fn steps_for(&self, task: &Task) -> usize {
        self.training.config.training.steps_for(count_examples(&self.memory.with(task)))
    }

    fn learn(&mut self, task: &Task, on_step: &mut dyn FnMut(usize)) -> Result<f32> {
        task.check()?;
        let loss = self.training.run(&self.memory.with(task), on_step)?;
        self.memory.remember(task)?;
        Ok(loss)
    }

    /// The highest sum of the cosines with a relation's prototype and with its description.
    fn classify(&self, queries: &mut Queries) -> Result<Vec<Prediction>> {
        let anchors = [self.memory.prototype_rows()?, self.memory.descriptions()?];
        classifier::nearest(&queries.vectors(&self.training.encoder)?, anchors)
    }

    fn prototypes(&self) -> Result<Vec<Vec<f32>>> {
        self.memory.prototypes()
    }
}

/// The weights that SIRUS trains, and their optimiser.
struct Training {
    encoder: Encoder,
    config: SirusConfig,
    cmi_matrix: Option<Parameter>,
    optimizer: Optimizer,
}

impl Training {
    fn new(encoder: &Encoder, config: SirusConfig, random: Random) -> Result<Self> {
        config.validate()?;
        let mut own = Parameters::new(encoder.device());
        let mut cmi_matrix = None;
        if config.cmi_matrix {
            let width = encoder.width();
            let identity = (0..width * width).map(|index| f32::from(index % (width + 1) == 0)).collect();
            let [matrix] = own.add([Initial { cols: width, values: identity }])?;
            cmi_matrix = Some(matrix);
        }
        Ok(Self {
            optimizer: Optimizer::new(encoder, &[&own], random)?,
            encoder: encoder.clone(),
            config,
            cmi_matrix,
        })
    }

    fn run(&mut self, lessons: &[&Lesson], on_step: &mut dyn FnMut(usize)) -> Result<f32> {
        let Self { encoder, config, cmi_matrix, optimizer } = self;
        let mut banked_descriptions = Vec::new();
        if config.clustering != Clustering::Agglomerative {
            banked_descriptions.extend(lessons.iter().map(|lesson| &lesson.description));
        }
        let bank = &Bank::fill_with(encoder, lessons, config.bank_sample, &banked_descriptions)?;
        let loss = SirusLoss { config, bank, cmi_matrix: cmi_matrix.as_ref() };
        optimizer.train(&loss, bank.examples.len(), &config.training, on_step)
    }
}
