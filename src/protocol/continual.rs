//! The continual protocol: learn a task, test on everything seen, and go on to the next.

use std::collections::BTreeMap;
use std::time::Instant;

use rand::SeedableRng;
use rayon::prelude::*;

use super::learner::{Learner, Task};
use super::{ContinualConfig, Method, Run, task_order};
use crate::data::{Benchmark, Examples, Mention};
use crate::encoder::{Encoder, Sequence};
use crate::engine::Snapshot;
use crate::method::{Lesson, Random, similar_groups};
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
    /// By relation, as are the next two.
    lessons: Vec<Lesson>,
    /// Empty unless the method trains on them.
    mirrors: Vec<Lesson>,
    held_out: Vec<Vec<Sequence>>,
}

impl Continual {
    /// Prepares the experiment.
    pub fn new(benchmark: &Benchmark, config: &ContinualConfig, encoder: Encoder) -> Result<Self> {
        config.validate(benchmark)?;
        let (template, relations) = (config.sirus.template(&encoder)?, &benchmark.relations);
        let sequence = |mention: &Mention| {
            // The papers cut a long sentence at its end. So does relata, where the entities leave no room to cut around.
            let by_name = || template.mention(&Mention::new(mention.text(), mention.head(), mention.tail()));
            if config.method == Method::Relata {
                template.mention(mention).or_else(|_| by_name())
            } else {
                by_name()
            }
        };
        let lessons = |sequence: &(dyn Fn(&Mention) -> Result<Sequence> + Sync)| {
            let each = relations.iter().zip(tokenize(&benchmark.train, relations.len(), sequence)?);
            each.map(|(relation, examples)| {
                Ok(Lesson { description: template.description(&relation.description)?, examples })
            })
            .collect::<Result<Vec<_>>>()
        };
        let mirrors = match config.method == Method::Relata && config.relata.mirrors {
            true => lessons(&|mention| sequence(&mention.reversed()))?,
            false => Vec::new(),
        };
        let lessons = lessons(&sequence)?;
        let held_out = tokenize(&benchmark.held_out, relations.len(), &sequence)?;
        let pretrained = Snapshot::take(&[encoder.parameters()])?;
        Ok(Self {
            config: config.clone(),
            encoder,
            pretrained,
            tasks: benchmark.tasks.clone(),
            lessons,
            mirrors,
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
        let tasks: Vec<_> = order.iter().map(|&task| self.tasks[task].clone()).collect();
        if !self.config.joint {
            return self.live(&tasks, 0, &mut run, &mut observe).map(|()| run);
        }
        for last in 0..tasks.len() {
            self.live(&tasks[..=last], last, &mut run, &mut observe)?;
        }
        Ok(run)
    }

    /// One learner's life, from the pretrained weights. It takes the tasks up to `first` as one, and the rest in turn.
    fn live(
        &mut self,
        tasks: &[Vec<usize>],
        first: usize,
        run: &mut Run,
        observe: &mut impl FnMut(Event),
    ) -> Result<()> {
        let mut random = Random::seed_from_u64(run.seed);
        self.pretrained.restore()?;
        self.encoder.initialize(&mut random)?;
        let mut learner = Learner::new(&self.encoder, &self.config, random)?;
        // The learner numbers relations in this order.
        let relations = tasks.concat();
        let (mut encoded, mut known) = (Vec::new(), 0);
        let held_out =
            |task: &[usize]| task.iter().flat_map(|&relation| &self.held_out[relation]).collect::<Vec<_>>();
        // After its first task, relata changes only the upper layers.
        let keep = self.config.method == Method::Relata
            && first + 1 < tasks.len()
            && self.encoder.can_keep(&held_out(&relations))?;

        for last in first..tasks.len() {
            let (started, seen) = (Instant::now(), &tasks[..=last]);
            let new = &relations[known..seen.iter().map(Vec::len).sum()];
            let [lessons, mirrors] = [&self.lessons, &self.mirrors]
                .map(|all| new.iter().filter_map(|&relation| all.get(relation)).collect());
            let task = Task { lessons, mirrors };
            let steps = learner.steps_for(&task);
            observe(Event::Learning { task: seen.len(), steps });
            run.loss.push(learner.learn(&task, |step| observe(Event::Step(step)))?);
            known += new.len();
            run.steps += steps;
            run.train_seconds += started.elapsed().as_secs_f64();

            let started = Instant::now();
            observe(Event::Evaluating);
            for (task, kept) in seen.iter().zip(&mut encoded).filter(|_| steps > 0) {
                self.encoder.encode_again(&held_out(task), kept)?;
            }
            for task in &seen[encoded.len()..] {
                encoded.push(self.encoder.encode_keeping(
                    &held_out(task),
                    self.config.method.views(),
                    keep,
                )?);
            }
            let mut answers =
                learner.classify(&encoded)?.into_iter().map(|answer| relations[answer.relation]);
            let pairs = |task: &Vec<usize>| {
                let labels =
                    task.iter().flat_map(|&relation| self.held_out[relation].iter().map(move |_| relation));
                labels.zip(answers.by_ref()).collect()
            };
            let accuracy = record(run, &seen.iter().map(pairs).collect::<Vec<_>>());
            run.eval_seconds += started.elapsed().as_secs_f64();
            observe(Event::Evaluated { task: seen.len(), accuracy });
        }
        let prototypes = learner.prototypes()?;
        run.similar = similar_groups(&prototypes.chunks(self.encoder.width()).collect::<Vec<_>>());
        run.similar.iter_mut().flatten().for_each(|member| *member = relations[*member]);
        Ok(())
    }
}

/// Adds an evaluation, given as each task's (label, answer) pairs, and returns the pooled accuracy.
fn record(run: &mut Run, tasks: &[Vec<(usize, usize)>]) -> f64 {
    let percent = |pairs: &Vec<(usize, usize)>| {
        100.0 * pairs.iter().filter(|(label, answer)| label == answer).count() as f64 / pairs.len() as f64
    };
    let (pooled, by_task): (_, Vec<_>) = (percent(&tasks.concat()), tasks.iter().map(percent).collect());
    run.accuracy.push(pooled);
    run.task_mean_accuracy.push(by_task.iter().sum::<f64>() / by_task.len() as f64);
    run.task_accuracy.push(by_task);
    let mut counts = BTreeMap::new();
    tasks.iter().flatten().for_each(|pair| *counts.entry(pair).or_default() += 1);
    run.confusion = counts.into_iter().map(|(&(label, answer), count)| [label, answer, count]).collect();
    pooled
}

/// The sequences of each relation's examples.
fn tokenize(
    examples: &Examples,
    relations: usize,
    sequence: &(dyn Fn(&Mention) -> Result<Sequence> + Sync),
) -> Result<Vec<Vec<Sequence>>> {
    let sequences: Vec<_> = examples.items.par_iter().map(|example| sequence(&example.mention)).collect();
    let mut by_relation = vec![Vec::new(); relations];
    for (example, sequence) in examples.items.iter().zip(sequences) {
        by_relation[example.relation]
            .push(sequence.map_err(|error| Error::line(&examples.path, example.line, error))?);
    }
    Ok(by_relation)
}
