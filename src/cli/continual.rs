//! `relata continual`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use relata::data::Benchmark;
use relata::encoder::Encoder;
use relata::protocol::{Continual, ContinualConfig, Event, Overrides, Run, RunFolder};
use relata::report::accuracy_table;

use super::{DeviceArgument, find_checkpoint, progress_bar};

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
    /// A BERT checkpoint [default: google-bert/bert-base-uncased]
    #[arg(long, value_name = "HUB_ID|DIR")]
    model: Option<String>,
    /// A TOML file of config keys
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Set one config key, such as epochs=2; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    device: DeviceArgument,
}

impl Arguments {
    fn overrides(&self) -> Result<Overrides> {
        let mut overrides = Overrides::default();
        self.config.iter().try_for_each(|path| overrides.read(path))?;
        self.set.iter().try_for_each(|assignment| overrides.parse(assignment))?;
        for (key, value) in [("method", &self.method), ("split", &self.split), ("model", &self.model)] {
            value.iter().for_each(|value| overrides.set(key, value.as_str()));
        }
        self.seeds.iter().for_each(|seeds| overrides.set("seeds", seeds.clone()));
        self.tasks.iter().for_each(|&tasks| overrides.set("tasks", tasks));
        Ok(overrides)
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let overrides = arguments.overrides()?;
    let benchmark = Benchmark::read(&arguments.data, overrides.get("split")?.unwrap_or_default())?;
    let mut config = overrides.apply(ContinualConfig::paper(&benchmark))?;
    config.validate(&benchmark)?;
    let checkpoint = find_checkpoint(&config.model)?;
    config.model = checkpoint.name().to_owned();

    let mut folder = RunFolder::open(&arguments.out, &config, benchmark.digest())?;
    let (finished, pending): (Vec<u64>, Vec<u64>) =
        config.seeds.iter().partition(|seed| folder.results().config.seeds.contains(seed));
    finished.iter().for_each(|seed| eprintln!("seed {seed}: already finished"));
    if !pending.is_empty() {
        let mut experiment =
            Continual::new(&benchmark, &config, Encoder::load(&checkpoint, &arguments.device.open()?)?)?;
        for seed in pending {
            folder.add(
                run_with_progress(&mut experiment, seed, config.tasks)
                    .with_context(|| format!("seed {seed}"))?,
            )?;
        }
    }
    Ok(io::stdout().write_all(accuracy_table(folder.results()).as_bytes())?)
}

fn run_with_progress(experiment: &mut Continual, seed: u64, tasks: usize) -> relata::Result<Run> {
    let bar = progress_bar("{prefix} {wide_bar} {pos}/{len} steps, {elapsed} {msg}");
    let run = experiment.run(seed, |event| match event {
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
    });
    bar.finish_and_clear();
    run.inspect(|Run { steps, train_seconds, eval_seconds, .. }| {
        eprintln!("seed {seed}: {steps} steps in {train_seconds:.1} s, evaluated in {eval_seconds:.1} s");
    })
}
