//! `relata learn`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use relata::data::Relation;
use relata::report::learned_table;
use relata::store::{Examples, StoreConfig, Training, Watcher, Writer};

use super::model::ModelArguments;
use super::stderr::{Progress, Unit, say};
use super::{DeviceArgument, open_input};

#[derive(Args)]
pub struct Learn {
    /// A store, or a new folder for one
    store: PathBuf,
    /// Labelled examples, in any format; - for standard input
    examples: Vec<PathBuf>,
    /// Statements and descriptions of the relations [default: pid2name.json beside the examples, or their names]
    #[arg(long, value_name = "FILE")]
    relations: Option<PathBuf>,
    /// How a new store learns [default: relata]
    #[arg(long, value_parser = StoreConfig::methods())]
    method: Option<String>,
    /// Decides the first weights, the batches and dropout [default: 100]
    #[arg(long)]
    seed: Option<u32>,
    /// The entailment model that checks the answers, or none [default: cross-encoder/nli-MiniLM2-L6-H768]
    #[arg(long, value_name = "HUB_ID|DIR")]
    checker: Option<String>,
    /// The model that finds entities and their types, or none [default: dslim/bert-base-NER]
    #[arg(long, value_name = "HUB_ID|DIR")]
    finder: Option<String>,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    training: TrainingArguments,
}

#[derive(Args)]
pub struct TrainingArguments {
    /// Make the change at once, and leave the encoder as it is
    #[arg(long)]
    no_train: bool,
    #[command(flatten)]
    pub device: DeviceArgument,
}

impl TrainingArguments {
    pub fn choice(&self) -> Training {
        if self.no_train { Training::No } else { Training::Yes }
    }
}

#[derive(Clone)]
pub struct StoreProgress {
    profiling: Progress,
    tuning: Progress,
    training: Progress,
    encoding: Progress,
}

impl StoreProgress {
    pub fn new() -> Self {
        Self {
            profiling: Progress::new("wording", Unit::Named("relations")),
            tuning: Progress::new("tuning the checker", Unit::Named("steps")),
            training: Progress::new("training", Unit::Named("steps")),
            encoding: Progress::new("encoding", Unit::Named("texts")),
        }
    }
}

impl Watcher for StoreProgress {
    fn download(&self) -> Box<dyn Fn(u64, u64) + Send + Sync> {
        Box::new(Progress::of_download().follower())
    }

    fn step(&self, done: usize, all: usize) {
        self.training.count(done, all);
    }

    fn profiled(&self, done: usize, all: usize) {
        self.profiling.count(done, all);
    }

    fn checker_step(&self, done: usize, all: usize) {
        self.tuning.count(done, all);
    }

    fn encoded(&self, done: usize, all: usize) {
        self.encoding.count(done, all);
    }
}

pub fn say_notes(notes: &[String]) {
    for note in notes {
        say(format_args!("note: {note}"));
    }
}

impl Learn {
    pub fn run(&self) -> Result<()> {
        let mut overrides = self.model.overrides()?;
        let mut examples = Examples::default();
        overrides.set_some("seed", self.seed);
        overrides.set_some("method", self.method.as_deref());
        overrides.set_some("checker", self.checker.as_deref());
        overrides.set_some("finder", self.finder.as_deref());
        if !self.store.join("store.json").exists() {
            let has_input = !self.examples.is_empty() || self.relations.is_some();
            ensure!(has_input, "a new store needs a file of examples, or --relations with statements");
            StoreConfig::check(&overrides)?;
        }
        for path in &self.examples {
            if self.relations.is_none() && path != "-" {
                examples.describe_by_default(Relation::read_beside(path)?);
            }
            examples.read(open_input(path)?)?;
        }
        if let Some(path) = &self.relations {
            examples.describe_from(path)?;
        }
        let device = self.training.device.open()?;
        let mut writer = Writer::create(&self.store)?;
        let learned =
            writer.learn(examples, &overrides, self.training.choice(), &device, StoreProgress::new())?;
        say_notes(&learned.notes);
        Ok(io::stdout().write_all(learned_table(&learned).as_bytes())?)
    }
}
