//! The continual protocol: learn a task, test on everything seen, and go on to the next.

use std::time::Instant;

use rayon::prelude::*;

use super::{ContinualConfig, Run, task_order};
use crate::data::{Benchmark, Examples};
use crate::encoder::{Encoder, Sequence, Template};
use crate::engine::Snapshot;
use crate::method::{Lesson, Sirus};
use crate::{Error, Result};

/// How far a run has come. Tasks are counted from 1, in the order learned.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A task begins.
    Learning {
        /// The task.
        task: usize,
        /// The steps that it will take.
        steps: usize,
    },
    /// This many of its steps are done.
    Step(usize),
    /// It is learned, and accuracy is being measured.
    Evaluating,
    /// It is finished.
    Evaluated {
        /// The task.
        task: usize,
        /// Percent correct over all relations seen.
        accuracy: f64,
    },
}

/// A benchmark, tokenised once, and an encoder that starts each run from its pretrained weights.
pub struct Continual {
    config: ContinualConfig,
    encoder: Encoder,
    pretrained: Snapshot,
    tasks: Vec<Vec<usize>>,
    /// By relation, as is `held_out`.
    lessons: Vec<Lesson>,
    held_out: Vec<Vec<Sequence>>,
}

impl Continual {
    /// Prepares the experiment.
    pub fn new(benchmark: &Benchmark, config: &ContinualConfig, encoder: Encoder) -> Result<Self> {
        config.validate(benchmark)?;
        let (template, relations) = (config.sirus.template(&encoder)?, &benchmark.relations);
        let lessons = relations
            .iter()
            .zip(tokenize(&template, &benchmark.train, relations.len())?)
            .map(|(relation, examples)| {
                Ok(Lesson { description: template.description(&relation.description)?, examples })
            })
            .collect::<Result<_>>()?;
        let held_out = tokenize(&template, &benchmark.held_out, relations.len())?;
        let pretrained = Snapshot::take(&[encoder.parameters()])?;
        Ok(Self {
            config: config.clone(),
            encoder,
            pretrained,
            tasks: benchmark.tasks.clone(),
            lessons,
            held_out,
        })
    }

    /// The encoder, as the latest run left it.
    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// Runs one seed. The result does not depend on what ran before.
    pub fn run(&mut self, seed: u64, mut observe: impl FnMut(Event)) -> Result<Run> {
        let order = task_order(seed, self.tasks.len())[..self.config.tasks].to_vec();
        let mut run =
            Run { seed, order: order.clone(), device: self.encoder.device().to_string(), ..Run::default() };
        self.pretrained.restore()?;
        let mut learner = Sirus::new(&mut self.encoder, self.config.sirus.clone(), seed)?;
        // Each held-out sentence seen so far, with the learner's number for its relation and its task's place in the order.
        let (mut sentences, mut answers, mut known) = (Vec::new(), Vec::new(), 0);

        for (place, relations) in order.iter().map(|&task| &self.tasks[task]).enumerate() {
            let (started, task) = (Instant::now(), place + 1);
            let lessons: Vec<_> = relations.iter().map(|&relation| &self.lessons[relation]).collect();
            let steps = learner.steps_for(&lessons);
            observe(Event::Learning { task, steps });
            run.loss.push(learner.learn(&lessons, |step| observe(Event::Step(step)))?);
            run.steps += steps;
            run.train_seconds += started.elapsed().as_secs_f64();

            let started = Instant::now();
            observe(Event::Evaluating);
            for &relation in relations {
                sentences.extend(&self.held_out[relation]);
                answers.resize(sentences.len(), (known, place));
                known += 1;
            }
            let mut tallies = vec![(0, 0); task];
            for (prediction, &(relation, place)) in learner.predict(&sentences)?.iter().zip(&answers) {
                tallies[place].0 += usize::from(prediction.relation == relation);
                tallies[place].1 += 1;
            }
            let accuracy = record(&mut run, &tallies);
            run.eval_seconds += started.elapsed().as_secs_f64();
            observe(Event::Evaluated { task, accuracy });
        }
        Ok(run)
    }
}

/// Adds an evaluation, given as (correct, all) for each task so far, and returns the pooled accuracy.
fn record(run: &mut Run, tallies: &[(usize, usize)]) -> f64 {
    let percent = |(correct, all): (usize, usize)| 100.0 * correct as f64 / all as f64;
    let pooled = percent(tallies.iter().fold((0, 0), |sum, tally| (sum.0 + tally.0, sum.1 + tally.1)));
    let by_task: Vec<_> = tallies.iter().copied().map(percent).collect();
    run.accuracy.push(pooled);
    run.task_mean_accuracy.push(by_task.iter().sum::<f64>() / by_task.len() as f64);
    run.task_accuracy.push(by_task);
    pooled
}

/// The sequences of each relation's examples.
fn tokenize(template: &Template, examples: &Examples, relations: usize) -> Result<Vec<Vec<Sequence>>> {
    let sequences: Vec<_> =
        examples.items.par_iter().map(|example| template.mention(&example.mention)).collect();
    let mut by_relation = vec![Vec::new(); relations];
    for (example, sequence) in examples.items.iter().zip(sequences) {
        by_relation[example.relation]
            .push(sequence.map_err(|error| Error::line(&examples.path, example.line, error))?);
    }
    Ok(by_relation)
}
