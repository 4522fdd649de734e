//! Arguments and printing. Results go to standard output; progress and messages go to standard error.

mod continual;
mod data;
mod doctor;
mod edit;
mod embed;
mod episodic;
mod evaluate;
mod extract;
mod learn;
mod model;
mod predict;
mod report;
mod stderr;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser};
use relata::data::Input;
use relata::engine::{Device, DeviceChoice, Driver};
pub use stderr::say;

/// Few-shot continual relation extraction on hand-written CUDA kernels.
#[derive(Parser)]
#[command(name = "relata", version)]
pub enum Command {
    /// Learn relations from examples, into a new store or an existing one
    Learn(learn::Learn),
    /// Find the facts in running text, as JSON Lines or CSV
    Extract(extract::Extract),
    /// Name the relation of each pair of entities, as JSON Lines
    Predict(predict::Predict),
    /// Score a store on labelled examples, or on its own
    Evaluate(evaluate::Evaluate),
    /// List what a store knows, and which of its relations look alike
    Relations(edit::Relations),
    /// Remove relations from a store, with their examples
    Forget(edit::Forget),
    /// Give a relation of a store another label, or merge it into another
    Rename(edit::Rename),
    /// Take back the last change to a store
    Undo(edit::Undo),
    /// Learn a benchmark's tasks one after another, and measure accuracy after each
    Continual(continual::Arguments),
    /// Merge and compare the results of `continual`, on one HTML page
    Report(report::Arguments),
    /// N-way K-shot classification of unseen relations
    #[command(subcommand)]
    Episodic(episodic::Command),
    /// Turn lines of text into vectors, as JSON Lines
    Embed(embed::Arguments),
    /// Download a public data set, verify it, and print its folder
    Data(data::Arguments),
    /// Show the GPUs, the driver and the kernels, and what is missing
    Doctor,
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Learn(arguments) => arguments.run(),
            Self::Extract(arguments) => arguments.run(),
            Self::Predict(arguments) => arguments.run(),
            Self::Evaluate(arguments) => arguments.run(),
            Self::Relations(arguments) => arguments.run(),
            Self::Forget(arguments) => arguments.run(),
            Self::Rename(arguments) => arguments.run(),
            Self::Undo(arguments) => arguments.run(),
            Self::Continual(arguments) => continual::run(&arguments),
            Self::Report(arguments) => report::run(&arguments),
            Self::Episodic(command) => command.run(),
            Self::Embed(arguments) => embed::run(&arguments),
            Self::Data(arguments) => data::run(&arguments),
            Self::Doctor => doctor::run(),
            Self::Completions { shell } => {
                // The generator panics on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "relata", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
        }
    }
}

#[derive(Args)]
pub struct DeviceArgument {
    /// Where to compute: auto, cpu, cpu:f32, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl DeviceArgument {
    fn open(&self) -> Result<Device> {
        Ok(Device::open(self.device).inspect(|device| say(describe(self.device, device)))?)
    }
}

/// Names the device, and says why if `auto` came to the CPU.
fn describe(choice: DeviceChoice, device: impl Display) -> String {
    let reason = match (choice == DeviceChoice::Auto).then(Driver::find) {
        Some(Ok(Some(driver))) if driver.gpus.is_empty() => ", since the NVIDIA driver shows no GPU",
        Some(Ok(None)) => ", since no NVIDIA driver was found",
        _ => "",
    };
    format!("device: {device}{reason}")
}

/// A file, or for `-` standard input.
fn open_input(path: &Path) -> relata::Result<Input> {
    if path == "-" { Ok(Input::new(io::stdin(), "standard input".as_ref())) } else { Input::open(path) }
}

fn parse_share(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}
