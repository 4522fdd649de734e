//! The two kinds of learner behind the continual methods.

use super::{ContinualConfig, Method};
use crate::Result;
use crate::encoder::{Encoder, Kept};
use crate::engine::Tensor;
use crate::method::{Lesson, Prediction, Random, Relata, Sirus};

/// Relations to learn at one time.
pub struct Task<'a> {
    pub lessons: Vec<&'a Lesson>,
    /// The same with head and tail exchanged, if the method trains on those.
    pub mirrors: Vec<&'a Lesson>,
}

#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Learner<'a> {
    Relata(Relata<'a>),
    /// SIRUS, or one of its variants.
    Rehearsing(Sirus<'a>),
}

impl<'a> Learner<'a> {
    pub fn new(encoder: &'a Encoder, config: &ContinualConfig, random: Random) -> Result<Self> {
        let training = config.sirus.clone();
        match config.method {
            Method::Relata => Relata::new(encoder, training, config.relata, random).map(Self::Relata),
            _ => Sirus::resume(encoder, training, random).map(Self::Rehearsing),
        }
    }

    pub fn steps_for(&self, task: &Task) -> usize {
        match self {
            Self::Relata(relata) => relata.steps_for(&task.lessons, &task.mirrors),
            Self::Rehearsing(sirus) => sirus.steps_for(&task.lessons),
        }
    }

    pub fn learn(&mut self, task: &Task, on_step: impl FnMut(usize)) -> Result<f32> {
        match self {
            Self::Relata(relata) => relata.learn(&task.lessons, &task.mirrors, on_step),
            Self::Rehearsing(sirus) => sirus.learn(&task.lessons, on_step),
        }
    }

    /// Answers for the rows of each batch of views, one batch after another.
    pub fn classify(&self, batches: &[Kept]) -> Result<Vec<Prediction>> {
        let join =
            |view: usize| Tensor::concat(&batches.iter().map(|batch| &batch.views[view]).collect::<Vec<_>>());
        let views: Vec<_> = (0..batches[0].views.len()).map(join).collect::<Result<_>>()?;
        match self {
            Self::Relata(relata) => relata.classify(&views),
            Self::Rehearsing(sirus) => sirus.classify(&views[0]),
        }
    }

    /// One vector for each relation, end to end.
    pub fn prototypes(&self) -> Result<Vec<f32>> {
        match self {
            Self::Relata(relata) => relata.prototypes(),
            Self::Rehearsing(sirus) => sirus.prototypes(),
        }
    }
}
