//! The settings that every method has, and training by them.

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::trainer::{Objective, Trainer};
use crate::encoder::Encoder;
use crate::engine::{Adam, Device, Parameters};
use crate::method::{Random, Setting};
use crate::{Error, Result};

/// The settings that every continual method has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TrainingConfig {
    /// Passes over a task's examples.
    pub epochs: usize,
    /// Sentences a step.
    pub batch_size: usize,
    /// Adam's learning rate.
    pub learning_rate: f64,
    /// The probability of dropout, on BERT's states and attention.
    pub dropout: f64,
    /// The longest sequence; the model's own limit also applies.
    pub max_tokens: usize,
    /// Examples remembered for each relation. In a store, 0 keeps them all.
    pub memory_size: usize,
}

impl TrainingConfig {
    /// The SIRUS paper's, which its comparisons share. An adapter learns at ten times the rate of a whole BERT.
    pub(crate) fn defaults(setting: &Setting) -> Self {
        Self {
            epochs: 10,
            batch_size: if setting.is_decoder { 8 } else { 16 },
            learning_rate: if setting.is_adapted { 1e-4 } else { 1e-5 },
            dropout: if setting.is_decoder { 0.0 } else { 0.1 },
            max_tokens: 256,
            memory_size: if setting.is_store { 0 } else { 1 },
        }
    }

    /// The steps of training on so many examples.
    pub(crate) fn steps_for(&self, examples: usize) -> usize {
        self.epochs * examples.div_ceil(self.batch_size)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require_epochs("epochs", self.epochs)?;
        Error::require_probability("dropout", self.dropout)?;
        Error::require_positive(&[
            ("batch_size", self.batch_size as f64),
            ("max_tokens", self.max_tokens as f64),
        ])?;
        Error::require_not_negative(&[("learning_rate", self.learning_rate)])
    }

    /// Only a store may keep no memory of a fixed size.
    pub(crate) fn require_memory(&self) -> Result<()> {
        Error::require_positive(&[("memory_size", self.memory_size as f64)])
    }
}

pub fn require_epochs(key: &str, epochs: usize) -> Result<()> {
    Error::require("at most 10000", |x| x <= 1e4, &[(key, epochs as f64)])
}

/// Adam on an encoder and a method's own weights, and the generator of the method's random choices.
pub struct Optimizer {
    device: Device,
    adam: Adam,
    pub random: Random,
}

impl Optimizer {
    pub fn new(encoder: &Encoder, own: &[&Parameters], random: Random) -> Result<Self> {
        let adam = Adam::new(&[&[encoder.parameters()], own].concat())?;
        Ok(Self { device: encoder.device().clone(), adam, random })
    }

    /// Shuffled epochs over so many examples, with a fresh Adam at a constant rate. Returns the mean loss.
    pub fn train(
        &mut self,
        objective: &impl Objective<Batch = [usize]>,
        examples: usize,
        config: &TrainingConfig,
        on_step: &mut dyn FnMut(usize),
    ) -> Result<f32> {
        let mut order: Vec<_> = (0..examples).collect();
        let mut batches = Vec::new();
        for _ in 0..config.epochs {
            order.shuffle(&mut self.random);
            batches.extend(order.chunks(config.batch_size).map(<[usize]>::to_vec));
        }
        self.adam.reset()?;
        let learning_rate = &|_| config.learning_rate as f32;
        let trainer = Trainer { device: &self.device, adam: &self.adam, learning_rate, steps_taken: 0 };
        trainer.train(objective, batches.into_iter(), &mut self.random, |step| {
            on_step(step);
            Ok(())
        })
    }
}

/// Counts the steps, and averages the loss, over the stages of one task.
pub struct Stages<'a> {
    on_step: &'a mut dyn FnMut(usize),
    /// Each stage's steps and mean loss.
    done: Vec<(usize, f32)>,
}

impl<'a> Stages<'a> {
    pub fn new(on_step: &'a mut dyn FnMut(usize)) -> Self {
        Self { on_step, done: Vec::new() }
    }

    pub fn run(&mut self, stage: impl FnOnce(&mut dyn FnMut(usize)) -> Result<f32>) -> Result<()> {
        let before = self.steps();
        let mut steps = 0;
        let loss = stage(&mut |step| {
            steps = step;
            (self.on_step)(before + step);
        })?;
        self.done.push((steps, loss));
        Ok(())
    }

    pub fn mean_loss(&self) -> f32 {
        match self.done[..] {
            [(_, only)] => only,
            _ => {
                self.done.iter().map(|&(steps, loss)| loss * steps as f32).sum::<f32>()
                    / self.steps().max(1) as f32
            }
        }
    }

    fn steps(&self) -> usize {
        self.done.iter().map(|(steps, _)| steps).sum()
    }
}
