//! SIRUS: few-shot continual relation extraction with clustered relation descriptions.

use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::{
    Clustering, Prediction, Random, Rehearsal, Score, SirusConfig, SirusLoss, Trainer, classifier, memory,
    vectors,
};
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

impl Lesson {
    pub(super) fn check_task(task: &[&Self]) -> Result<()> {
        if task.is_empty() || task.iter().any(|lesson| lesson.examples.is_empty()) {
            return Err(Error::Input("a task needs a relation, and each relation an example".into()));
        }
        Ok(())
    }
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
        let count = |lessons: &[&Lesson], most: usize| -> usize {
            lessons.iter().map(|lesson| lesson.examples.len().min(most)).sum()
        };
        let (old, new) =
            (count(&self.memory.iter().collect::<Vec<_>>(), usize::MAX), count(task, usize::MAX));
        let steps = |examples| self.config.steps_for(examples);
        match self.config.variant.rehearsal {
            Rehearsal::Mixed => steps(old + new),
            Rehearsal::After if old > 0 => steps(new) + steps(old + count(task, self.config.memory_size)),
            Rehearsal::After | Rehearsal::None => steps(new),
        }
    }

    /// Learns new relations while rehearsing the old. Calls `on_step` with the steps taken, and returns the mean loss.
    pub fn learn(&mut self, task: &[&Lesson], mut on_step: impl FnMut(usize)) -> Result<f32> {
        Lesson::check_task(task)?;
        let (rehearsal, old) = (self.config.variant.rehearsal, self.memory.clone());
        let rehearsed = old.iter().filter(|_| rehearsal == Rehearsal::Mixed);
        let (mut taken, all) = (0, self.steps_for(task));
        let loss = self.train(&rehearsed.chain(task.iter().copied()).collect::<Vec<_>>(), |step| {
            taken = step;
            on_step(step);
        })?;
        let vectors = self.example_vectors(task)?;
        task.iter().zip(&vectors).for_each(|(lesson, vectors)| drop(self.remember(lesson, vectors)));
        if taken == all {
            return Ok(loss);
        }
        let memory = self.memory.clone();
        let later_loss = self.train(&memory.iter().collect::<Vec<_>>(), |step| on_step(taken + step))?;
        Ok((loss * taken as f32 + later_loss * (all - taken) as f32) / all as f32)
    }

    /// The best of the learned relations for each sentence.
    pub fn predict(&self, sentences: &[&Sequence]) -> Result<Vec<Prediction>> {
        self.classify(&self.encoder.encode(sentences)?)
    }

    /// The same, from their vectors.
    pub(crate) fn classify(&self, queries: &Tensor) -> Result<Vec<Prediction>> {
        classifier::require_relations(self.memory.len())?;
        if queries.rows() == 0 {
            return Ok(Vec::new());
        }
        let (device, width) = (self.encoder.device(), self.encoder.width());
        let prototypes = Tensor::from_f32(device, self.memory.len(), width, &self.prototypes()?)?;
        if self.config.variant.score == Score::Distance {
            return classifier::closest(queries, &prototypes);
        }
        let descriptions: Vec<_> = self.memory.iter().map(|lesson| &lesson.description).collect();
        classifier::nearest(queries, [prototypes, self.encoder.encode(&descriptions)?])
    }

    /// The mean of each relation's memory, end to end.
    pub(crate) fn prototypes(&self) -> Result<Vec<f32>> {
        let each = self.example_vectors(&self.memory.iter().collect::<Vec<_>>())?;
        Ok(each.iter().flat_map(|examples| vectors::mean(examples, self.encoder.width())).collect())
    }

    /// Trains on these lessons alone, and remembers nothing of them.
    pub(crate) fn train(&mut self, lessons: &[&Lesson], on_step: impl FnMut(usize)) -> Result<f32> {
        self.train_as(&self.config.clone(), lessons, on_step)
    }

    /// The same with other settings.
    pub(super) fn train_as(
        &mut self,
        config: &SirusConfig,
        lessons: &[&Lesson],
        mut on_step: impl FnMut(usize),
    ) -> Result<f32> {
        let Self { encoder, adam, cmi_matrix, random, .. } = self;
        if config.epochs == 0 {
            return Ok(0.0);
        }
        let descriptions: Vec<_> = lessons.iter().map(|lesson| &lesson.description).collect();
        let examples: Vec<_> = lessons
            .iter()
            .zip(0..)
            .flat_map(|(lesson, relation)| lesson.examples.iter().map(move |example| (example, relation)))
            .collect();
        let mut banked: Vec<_> = examples.iter().map(|(example, _)| *example).collect();
        banked.extend(descriptions.iter().filter(|_| config.variant.clustering != Clustering::Agglomerative));
        let bank = encoder.encode(&banked)?;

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

    /// Keeps the most typical examples, given the vectors of all end to end, and returns their places.
    pub(super) fn remember(&mut self, lesson: &Lesson, vectors: &[f32]) -> Vec<usize> {
        let kept = memory::most_typical(vectors, self.encoder.width(), self.config.memory_size);
        let examples = kept.iter().map(|&index| lesson.examples[index].clone()).collect();
        self.memory.push(Lesson { description: lesson.description.clone(), examples });
        kept
    }

    pub(super) fn memory(&self) -> &[Lesson] {
        &self.memory
    }

    /// For each lesson, the vectors of its examples, end to end.
    pub(super) fn example_vectors(&self, lessons: &[&Lesson]) -> Result<Vec<Vec<f32>>> {
        let examples: Vec<_> = lessons.iter().flat_map(|lesson| &lesson.examples).collect();
        let mut values = self.encoder.encode(&examples)?.to_f32()?.into_iter();
        Ok(lessons
            .iter()
            .map(|lesson| values.by_ref().take(lesson.examples.len() * self.encoder.width()).collect())
            .collect())
    }
}
