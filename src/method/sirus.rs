//! SIRUS: few-shot continual relation extraction with clustered relation descriptions.

use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::{Prediction, Random, SirusConfig, SirusLoss, Trainer, classifier, memory};
use crate::encoder::{Encoder, Sequence};
use crate::engine::{Adam, Initial, Parameter, Parameters, Tensor};
use crate::{Error, Result};

/// A relation to learn. Make its sequences with [`SirusConfig::template`].
#[derive(Clone, Debug)]
pub struct Lesson {
    /// What the relation means.
    pub description: Sequence,
    /// At least one mention of it.
    pub examples: Vec<Sequence>,
}

/// A learner: an encoder in training, and what it remembers of each relation.
pub struct Sirus<'a> {
    encoder: &'a Encoder,
    config: SirusConfig,
    adam: Adam,
    cmi_matrix: Option<Parameter>,
    random: Random,
    /// Each relation learned, with only the examples that are remembered.
    memory: Vec<Lesson>,
}

impl<'a> Sirus<'a> {
    /// A learner that knows no relation. It [initializes](Encoder::initialize) the encoder, and will change its weights.
    pub fn new(encoder: &'a mut Encoder, config: SirusConfig, seed: u64) -> Result<Self> {
        let mut random = Random::seed_from_u64(seed);
        encoder.initialize(&mut random)?;
        Self::resume(encoder, config, random)
    }

    /// The same, on an encoder that has been initialized, or has trained before.
    pub fn resume(encoder: &'a Encoder, config: SirusConfig, random: Random) -> Result<Self> {
        config.validate()?;
        let width = encoder.width();
        let (mut own, mut cmi_matrix) = (Parameters::new(encoder.device()), None);
        if config.cmi_matrix {
            let identity = (0..width * width).map(|index| f32::from(index % (width + 1) == 0)).collect();
            [cmi_matrix] = own.add([Initial { cols: width, values: identity }])?.map(Some);
        }
        let adam = Adam::new(&[encoder.parameters(), &own])?;
        Ok(Self { encoder, config, adam, cmi_matrix, random, memory: Vec::new() })
    }

    /// How many steps [`learn`](Self::learn) would take on this task.
    pub fn steps_for(&self, task: &[&Lesson]) -> usize {
        let examples: usize =
            self.memory.iter().chain(task.iter().copied()).map(|lesson| lesson.examples.len()).sum();
        self.config.epochs * examples.div_ceil(self.config.batch_size)
    }

    /// Learns new relations while rehearsing the old. Calls `on_step` with the steps taken, and returns the mean loss.
    pub fn learn(&mut self, task: &[&Lesson], on_step: impl FnMut(usize)) -> Result<f32> {
        if task.is_empty() || task.iter().any(|lesson| lesson.examples.is_empty()) {
            return Err(Error::Input("a task needs a relation, and each relation an example".into()));
        }
        let loss = self.train(task, on_step)?;
        self.remember(task)?;
        Ok(loss)
    }

    /// The best of the learned relations for each sentence.
    pub fn predict(&self, sentences: &[&Sequence]) -> Result<Vec<Prediction>> {
        if self.memory.is_empty() {
            return Err(Error::Input("no relation has been learned yet".into()));
        }
        if sentences.is_empty() {
            return Ok(Vec::new());
        }
        let (width, known): (_, Vec<_>) = (self.encoder.width(), self.memory.iter().collect());
        let prototypes: Vec<_> =
            self.example_vectors(&known)?.iter().flat_map(|vectors| memory::mean(vectors, width)).collect();
        let prototypes = Tensor::from_f32(self.encoder.device(), known.len(), width, &prototypes)?;
        let descriptions =
            self.encoder.encode(&known.iter().map(|lesson| &lesson.description).collect::<Vec<_>>())?;
        classifier::nearest(self.encoder.encode(sentences)?, [prototypes, descriptions])
    }

    /// [`learn`](Self::learn), without remembering the task.
    pub(crate) fn train(&mut self, task: &[&Lesson], mut on_step: impl FnMut(usize)) -> Result<f32> {
        let Self { encoder, config, adam, cmi_matrix, random, memory } = self;
        let lessons = || memory.iter().chain(task.iter().copied());
        let descriptions: Vec<_> = lessons().map(|lesson| &lesson.description).collect();
        let examples: Vec<_> = lessons()
            .zip(0..)
            .flat_map(|(lesson, relation)| lesson.examples.iter().map(move |example| (example, relation)))
            .collect();
        let bank = encoder.encode(&examples.iter().map(|(example, _)| *example).collect::<Vec<_>>())?;

        let (mut order, mut batches): (Vec<_>, Vec<_>) = ((0..examples.len()).collect(), Vec::new());
        for _ in 0..config.epochs {
            order.shuffle(random);
            batches.extend(order.chunks(config.batch_size).map(<[usize]>::to_vec));
        }
        let loss = SirusLoss {
            encoder,
            config,
            descriptions: &descriptions,
            examples: &examples,
            bank: &bank,
            cmi_matrix: cmi_matrix.as_ref(),
        };
        adam.reset()?;
        Trainer {
            device: encoder.device(),
            adam,
            learning_rate: &|_| config.learning_rate as f32,
            steps_taken: 0,
        }
        .train(&loss, batches.into_iter(), random, |step| {
            on_step(step);
            Ok(())
        })
    }

    fn remember(&mut self, task: &[&Lesson]) -> Result<()> {
        for (lesson, vectors) in task.iter().zip(self.example_vectors(task)?) {
            let kept = memory::most_typical(&vectors, self.encoder.width(), self.config.memory_size);
            let examples = kept.into_iter().map(|index| lesson.examples[index].clone()).collect();
            self.memory.push(Lesson { description: lesson.description.clone(), examples });
        }
        Ok(())
    }

    /// For each lesson, the vectors of its examples, end to end.
    fn example_vectors(&self, lessons: &[&Lesson]) -> Result<Vec<Vec<f32>>> {
        let examples: Vec<_> = lessons.iter().flat_map(|lesson| &lesson.examples).collect();
        let mut values = self.encoder.encode(&examples)?.to_f32()?.into_iter();
        Ok(lessons
            .iter()
            .map(|lesson| values.by_ref().take(lesson.examples.len() * self.encoder.width()).collect())
            .collect())
    }
}
