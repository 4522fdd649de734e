//! `relata continual`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use indicatif::{MultiProgress, ProgressBar};
use relata::data::{Benchmark, Split};
use relata::engine::{Device, DeviceChoice};
use relata::protocol::{
    Combination, ContinualConfig, Event, Experiment, Observer, Overrides, Results, Run, RunFolder,
};
use relata::report::{Comparison, accuracy_table, profile_table};

use super::model::{ModelArguments, find_checkpoint};
use super::{describe, progress_bar};

const REPORT: &str = "report.html";

#[derive(Args)]
pub struct Arguments {
    /// A split folder, such as CFRLFewRel/CFRLdata_10_100_10_5
    data: PathBuf,
    /// The folder for results.json and report.html; seeds that it already holds are not run again
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How to learn [default: relata]
    #[arg(long, value_parser = ["relata", "sirus", "cpl", "contrastive", "joint"])]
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
    /// Of a sweep, run only the Ith of every N combinations
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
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

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(own, all)| own.parse().ok().zip(all.parse().ok()));
    numbers.filter(|(own, all)| (1..=*all).contains(own)).ok_or("expected I/N, with I from 1 to N")
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // Every combination is checked before any runs.
    let (mut benchmarks, mut jobs) = (Vec::<(Split, Benchmark)>::new(), Vec::new());
    for combination in Combination::all(&arguments.overrides()?)? {
        let split = combination.overrides.get("split")?.unwrap_or_default();
        let place = benchmarks.iter().position(|(known, _)| *known == split).unwrap_or(benchmarks.len());
        if place == benchmarks.len() {
            benchmarks.push((split, Benchmark::read(&arguments.data, split)?));
        }
        ContinualConfig::check(&benchmarks[place].1, &combination.overrides)?;
        jobs.push((combination, place));
    }
    let (own, shards) = arguments.shard.unwrap_or((1, 1));
    if own > jobs.len() {
        eprintln!(
            "this shard has nothing to do: shards share combinations, not seeds, and there are {}",
            jobs.len()
        );
    }
    let (mut files, mut failed) = (Vec::new(), Vec::new());
    for (index, (Combination { name, overrides }, place)) in
        jobs.iter().enumerate().skip(own - 1).step_by(shards)
    {
        let run = |out: &Path| run_one(arguments, &benchmarks[*place].1, overrides, out);
        if name.is_empty() {
            return Ok(io::stdout().write_all(accuracy_table(&run(&arguments.out)?).as_bytes())?);
        }
        eprintln!("{} of {}: {name}", index + 1, jobs.len());
        // One rate that diverges should not cost the rest of the night.
        match run(&arguments.out.join(name)) {
            Ok(_) => files.push(arguments.out.join(name).join(Results::FILE)),
            Err(error) => {
                eprintln!("{name} failed: {error}");
                failed.push(&name[..]);
            }
        }
    }
    let comparison = Comparison::read(&files)?;
    if shards == 1 && !files.is_empty() {
        comparison.write(&arguments.out.join(REPORT))?;
    }
    io::stdout().write_all(comparison.tables().as_bytes())?;
    if !failed.is_empty() {
        bail!("these combinations failed, for the reasons above: {}", failed.join("; "));
    }
    Ok(())
}

fn run_one(
    arguments: &Arguments,
    benchmark: &Benchmark,
    overrides: &Overrides,
    out: &Path,
) -> Result<Results> {
    let checkpoint = find_checkpoint(overrides)?;
    let config = ContinualConfig::resolve(benchmark, &checkpoint, overrides)?;
    for key in config.idle_keys().iter().filter(|key| overrides.has(key)) {
        eprintln!("warning: {key} has no effect with this method and these losses");
    }
    let mut folder = RunFolder::open(out, &config, benchmark.digest())?;
    for seed in config.seeds.iter().filter(|seed| folder.results().config.seeds.contains(seed)) {
        eprintln!("seed {seed}: already finished");
    }
    let bars = MultiProgress::new();
    Experiment { benchmark, config: &config, checkpoint: &checkpoint }.run(
        &arguments.device,
        &mut folder,
        |choice, device| {
            bars.suspend(|| eprintln!("{}", describe(choice, device)));
            let bar = bars.add(progress_bar("{prefix} {wide_bar} {pos}/{len} steps, {elapsed} {msg}"));
            Progress { bar, device: device.clone(), profile: arguments.profile, tasks: config.tasks, seed: 0 }
        },
    )?;
    Comparison::read(&[out.join(Results::FILE)])?.write(&out.join(REPORT))?;
    Ok(folder.results().clone())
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
