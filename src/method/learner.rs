//! What the protocol and the store ask of a method. They know nothing else about it.

use super::parts::open_set::Scoring;
use super::{Prediction, Queries, Random, Reader, TrainingConfig};
use crate::data::Family;
use crate::encoder::{Encoder, EncoderConfig, Sequence};
use crate::{Error, Result};

/// What a method's defaults may depend on. The default is a whole BERT on FewRel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The benchmark.
    pub family: Family,
    /// Whether the model is a Llama or a Mistral.
    pub is_decoder: bool,
    /// Whether an adapter trains in the place of the model.
    pub is_adapted: bool,
    /// Whether the settings are a store's, which keeps all of its examples.
    pub is_store: bool,
}

impl Setting {
    /// For training this model on this benchmark.
    pub fn new(family: Family, is_decoder: bool, encoder: &EncoderConfig) -> Self {
        Self { family, is_decoder, is_adapted: encoder.lora_rank > 0, is_store: false }
    }
}

/// A continual method. Its config implements this.
pub trait Method {
    /// The paper's settings.
    fn defaults(setting: &Setting) -> Self
    where
        Self: Sized;

    /// The settings that every method has.
    fn training(&self) -> &TrainingConfig;

    /// Names the first value that is out of range.
    fn validate(&self) -> Result<()>;

    /// How it puts a mention and a description to the model.
    fn reader(&self, encoder: &Encoder) -> Result<Reader>;

    /// A learner that knows no relation. It will change the weights of the encoder, which must be
    /// [initialized](Encoder::initialize).
    fn learner(&self, encoder: &Encoder, random: Random) -> Result<Box<dyn Learner>>;

    /// Whether its reader looks at where in a sentence the entities stand, and not only at their names.
    fn reads_places(&self) -> bool {
        false
    }

    /// Whether it trains on [reversed pairs](Task::reversed).
    fn needs_reversed_pairs(&self) -> bool {
        false
    }

    /// Whether, by default, it starts again at each task and learns all the tasks so far as one.
    fn is_joint(&self) -> bool {
        false
    }

    /// The same method as a store uses it, if a store can.
    fn for_store(&self) -> Option<&dyn StoreMethod> {
        None
    }
}

/// An encoder in training, and what a method remembers of each relation. Relations are numbered from 0, in the order
/// of learning.
pub trait Learner {
    /// How many steps [`learn`](Self::learn) would take on this task.
    fn steps_for(&self, task: &Task) -> usize;

    /// Learns new relations. Calls `on_step` with the steps taken, and returns the mean loss.
    fn learn(&mut self, task: &Task, on_step: &mut dyn FnMut(usize)) -> Result<f32>;

    /// The best of the learned relations for each query.
    fn classify(&self, queries: &mut Queries) -> Result<Vec<Prediction>>;

    /// One vector for each relation, by which like relations can be found.
    fn prototypes(&self) -> Result<Vec<Vec<f32>>>;
}

/// A method on a store, which has all of its examples at hand.
pub trait StoreMethod {
    /// How many of the encoder's [representations](crate::encoder::REPRESENTATIONS) of a sentence it reads.
    fn representations(&self) -> usize;

    /// How those make a score.
    #[doc(hidden)]
    fn scoring(&self) -> Scoring;

    /// The method's keys that do nothing in a store with these settings, each with the reason.
    fn unused_keys(&self) -> Vec<(&'static str, &'static str)>;

    /// Trains on all the relations as one task. Calls `on_step` with the steps taken, and the steps in all.
    fn train(
        &self,
        encoder: &Encoder,
        task: &Task,
        random: Random,
        on_step: &mut dyn FnMut(usize, usize),
    ) -> Result<usize>;
}

/// A relation to learn. A method's [`Reader`] makes its sequences.
#[derive(Clone, Debug)]
pub struct Lesson {
    /// What the relation means.
    pub description: Sequence,
    /// At least one mention of it.
    pub examples: Vec<Sequence>,
}

/// Relations to learn at one time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Task<'a> {
    /// The relations.
    pub lessons: Vec<&'a Lesson>,
    /// The same with head and tail exchanged, if the method [needs them](Method::needs_reversed_pairs).
    pub reversed: Vec<&'a Lesson>,
}

impl<'a> Task<'a> {
    /// A task with no reversed pairs.
    pub fn new(lessons: impl IntoIterator<Item = &'a Lesson>) -> Self {
        Self { lessons: lessons.into_iter().collect(), reversed: Vec::new() }
    }

    /// The same task with these.
    pub fn with_reversed(self, reversed: impl IntoIterator<Item = &'a Lesson>) -> Self {
        Self { reversed: reversed.into_iter().collect(), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.lessons.is_empty() || self.lessons.iter().any(|lesson| lesson.examples.is_empty()) {
            return Err(Error::Input("a task needs a relation, and each relation an example".into()));
        }
        Ok(())
    }
}

pub(super) fn count_examples<'a>(lessons: impl IntoIterator<Item = &'a &'a Lesson>) -> usize {
    lessons.into_iter().map(|lesson| lesson.examples.len()).sum()
}
