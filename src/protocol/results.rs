//! What `results.json` holds.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ContinualConfig;
use crate::data::{Relation, read_versioned};
use crate::{Error, Result};

/// One seed's pass through the tasks. Accuracies are percentages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The seed.
    pub seed: u64,
    /// The task numbers, in the order learned.
    pub order: Vec<usize>,
    /// After each task: over the held-out sentences of all relations seen, as the published tables have it.
    pub accuracy: Vec<f64>,
    /// After each task: on each task so far, in the order learned.
    pub task_accuracy: Vec<Vec<f64>>,
    /// After each task: the mean of `task_accuracy`.
    pub task_mean_accuracy: Vec<f64>,
    /// The mean training loss of each task.
    pub loss: Vec<f32>,
    /// Training steps in all.
    pub steps: usize,
    /// Time spent learning, the choice of memory included.
    pub train_seconds: f64,
    /// Time spent measuring accuracy.
    pub eval_seconds: f64,
    /// Where it ran.
    pub device: String,
    /// After the last task: a label, an answer and how often, for each pair that occurred.
    #[serde(default)]
    pub confusion: Vec<[usize; 3]>,
    /// The clusters of relations whose prototypes ended up alike.
    #[serde(default)]
    pub similar: Vec<Vec<usize>>,
}

/// An experiment's finished runs and their summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// The layout of this file.
    pub format_version: u32,
    /// The config, with the seeds that have finished.
    pub config: ContinualConfig,
    /// The [digest](crate::data::Benchmark::digest) of the data.
    pub data_sha256: String,
    /// That of the entities' places, if the method reads them.
    #[serde(default)]
    pub places_sha256: String,
    /// The data's relations. Runs refer to them by number, from 0.
    #[serde(default)]
    pub relations: Vec<Relation>,
    /// The devices of the runs, separated by commas.
    pub device: String,
    /// After each task, the mean of the runs' accuracies.
    pub mean: Vec<f64>,
    /// Their population standard deviation.
    pub std: Vec<f64>,
    /// The runs, by seed.
    pub runs: Vec<Run>,
}

impl Results {
    /// The newest layout that this release reads, and the one that it writes.
    pub const FORMAT_VERSION: u32 = 2;

    /// The file's name in a run folder.
    pub const FILE: &str = "results.json";

    /// Reads a file of this version or an earlier one.
    pub fn read(path: &Path) -> Result<Self> {
        let results: Self = read_versioned(path, Self::FORMAT_VERSION)?;
        match results.runs.iter().find_map(|run| Some((run.seed, results.flaw(run)?))) {
            Some((seed, flaw)) => Err(Error::file(path, format!("this is damaged: seed {seed} {flaw}"))),
            None => Ok(results),
        }
    }

    fn flaw(&self, run: &Run) -> Option<&'static str> {
        let tasks = run.accuracy.len();
        if tasks == 0 || tasks != self.config.tasks || !run.task_accuracy.iter().map(Vec::len).eq(1..=tasks) {
            return Some("lacks some tasks");
        }
        let mut percentages = run.accuracy.iter().chain(run.task_accuracy.iter().flatten());
        if !percentages.all(|value| (0.0..=100.0).contains(value))
            || ![run.train_seconds, run.eval_seconds].iter().all(|value| (0.0..1e12).contains(value))
        {
            return Some("has a figure that is out of range");
        }
        let clustered = run.similar.concat();
        let mut numbers = run.confusion.iter().flat_map(|entry| &entry[..2]).chain(&clustered);
        if !self.relations.is_empty() && numbers.any(|&number| number >= self.relations.len()) {
            return Some("refers to a relation that is not listed");
        }
        (clustered.iter().collect::<HashSet<_>>().len() < clustered.len())
            .then_some("clusters a relation twice")
    }

    /// The same experiment with other runs.
    pub fn with_runs(&self, runs: Vec<Run>) -> Self {
        Self {
            places_sha256: self.places_sha256.clone(),
            relations: self.relations.clone(),
            ..Self::new(&self.config, self.data_sha256.clone(), runs)
        }
    }

    /// Summarises runs, each of which has `config.tasks` accuracies.
    pub fn new(config: &ContinualConfig, data_sha256: String, mut runs: Vec<Run>) -> Self {
        runs.sort_by_key(|run| run.seed);
        let mut devices: Vec<_> = runs.iter().map(|run| run.device.as_str()).collect();
        devices.sort_unstable();
        devices.dedup();
        let average = |of: &dyn Fn(&Run) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
        let tasks = if runs.is_empty() { 0 } else { config.tasks };
        let mean: Vec<_> = (0..tasks).map(|task| average(&|run| run.accuracy[task])).collect();
        let std =
            (0..tasks).map(|task| average(&|run| (run.accuracy[task] - mean[task]).powi(2)).sqrt()).collect();
        let config = ContinualConfig { seeds: runs.iter().map(|run| run.seed).collect(), ..config.clone() };
        Self {
            format_version: Self::FORMAT_VERSION,
            config,
            data_sha256,
            places_sha256: String::new(),
            relations: Vec::new(),
            device: devices.join(", "),
            mean,
            std,
            runs,
        }
    }
}
