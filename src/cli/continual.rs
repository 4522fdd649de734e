//! `relata continual`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::{MultiProgress, ProgressBar};
use relata::data::Benchmark;
use relata::engine::{Device, DeviceChoice};
use relata::protocol::{ContinualConfig, Event, Experiment, Observer, Overrides, Run, RunFolder};
use relata::report::{accuracy_table, profile_table};

use super::model::{ModelArguments, find_checkpoint};
use super::{describe, progress_bar};

#[derive(Args)]
pub struct Arguments {
    /// A split folder, such as CFRLFewRel/CFRLdata_10_100_10_5
    data: PathBuf,
    /// The folder for results.json; seeds that it already holds are not run again
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How to learn [default: sirus]
    #[arg(long, value_parser = ["sirus"])]
    method: Option<String>,
    /// One run each [default: 100,200,300,400,500,600]
    #[arg(long, visible_alias = "seed", value_delimiter = ',')]
    seeds: Option<Vec<u32>>,
    /// Stop after this many tasks [default: all]
    #[arg(long, value_name = "N")]
    tasks: Option<u32>,
    /// Measure on test_0.txt or on dev_0.txt [default: test]
    #[arg(long, value_parser = ["test", "dev"])]
    split: Option<String>,
    #[command(flatten)]
    model: ModelArguments,
    /// Where to compute: auto, cpu, cpu:f32, cuda or cuda:N. A list runs that many seeds at once
    #[arg(long, default_value = "auto", value_delimiter = ',')]
    device: Vec<DeviceChoice>,
    /// After each seed, print where a step's time went, by op
    #[arg(long)]
    profile: bool,
}

impl Arguments {
    fn overrides(&self) -> Result<Overrides> {
        let mut overrides = self.model.overrides()?;
        overrides.set_some("method", self.method.as_deref());
        overrides.set_some("split", self.split.as_deref());
        overrides.set_some("seeds", self.seeds.clone());
        overrides.set_some("tasks", self.tasks);
        Ok(overrides)
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let overrides = arguments.overrides()?;
    let benchmark = Benchmark::read(&arguments.data, overrides.get("split")?.unwrap_or_default())?;
    ContinualConfig::check(&benchmark, &overrides)?;
    let checkpoint = find_checkpoint(&overrides)?;
    let config = ContinualConfig::resolve(&benchmark, &checkpoint, &overrides)?;

    let mut folder = RunFolder::open(&arguments.out, &config, benchmark.digest())?;
    for seed in config.seeds.iter().filter(|seed| folder.results().config.seeds.contains(seed)) {
        eprintln!("seed {seed}: already finished");
    }
    let bars = MultiProgress::new();
    Experiment { benchmark: &benchmark, config: &config, checkpoint: &checkpoint }.run(
        &arguments.device,
        &mut folder,
        |choice, device| {
            bars.suspend(|| eprintln!("{}", describe(choice, device)));
            let bar = bars.add(progress_bar("{prefix} {wide_bar} {pos}/{len} steps, {elapsed} {msg}"));
            Progress { bar, device: device.clone(), profile: arguments.profile, tasks: config.tasks, seed: 0 }
        },
    )?;
    Ok(io::stdout().write_all(accuracy_table(folder.results()).as_bytes())?)
}

/// One worker's bar, and the lines that stay above it.
struct Progress {
    bar: ProgressBar,
    device: Device,
    profile: bool,
    tasks: usize,
    seed: u64,
}

impl Observer for Progress {
    fn started(&mut self, seed: u64) {
        self.seed = seed;
        if self.profile {
            self.device.start_profile();
        }
    }

    fn event(&mut self, event: Event) {
        let Self { bar, seed, tasks, .. } = &*self;
        match event {
            Event::Learning { task, steps } => {
                bar.reset();
                bar.set_length(steps as u64);
                bar.set_prefix(format!("seed {seed}, task {task}/{tasks}"));
                bar.set_message("");
            }
            Event::Step(done) => bar.set_position(done as u64),
            Event::Evaluating => bar.set_message("(evaluating)"),
            Event::Evaluated { task, accuracy } => {
                bar.suspend(|| eprintln!("seed {seed}, task {task}/{tasks}: {accuracy:.2}%"))
            }
            _ => {}
        }
    }

    fn finished(&mut self, Run { seed, steps, train_seconds, eval_seconds, .. }: &Run) {
        let profile = self.device.take_profile().map_or(String::new(), |profile| profile_table(&profile));
        self.bar.suspend(|| eprint!("seed {seed}: {steps} steps in {train_seconds:.1} s, evaluated in {eval_seconds:.1} s\n{profile}"));
    }
}
