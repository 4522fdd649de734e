//! Arguments and printing. Results go to standard output; progress and messages go to standard error.

mod continual;
mod data;
mod doctor;
mod embed;
mod episodic;
mod model;

use anyhow::Result;
use clap::{Args, Parser};
use indicatif::{ProgressBar, ProgressStyle};
use relata::engine::{Device, DeviceChoice, Driver};

/// Few-shot continual relation extraction on hand-written CUDA kernels.
#[derive(Parser)]
#[command(name = "relata", version)]
pub enum Command {
    /// Learn a benchmark's tasks one after another, and measure accuracy after each
    Continual(continual::Arguments),
    /// N-way K-shot classification of unseen relations
    #[command(subcommand)]
    Episodic(episodic::Command),
    /// Turn lines of text into vectors, as JSON Lines
    Embed(embed::Arguments),
    /// Download a public data set, verify it, and print its folder
    Data(data::Arguments),
    /// Show the GPUs, the driver and the kernels, and what is missing
    Doctor,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Continual(arguments) => continual::run(&arguments),
            Self::Episodic(command) => command.run(),
            Self::Embed(arguments) => embed::run(&arguments),
            Self::Data(arguments) => data::run(&arguments),
            Self::Doctor => doctor::run(),
        }
    }
}

#[derive(Args)]
struct DeviceArgument {
    /// Where to compute: auto, cpu, cpu:f32, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl DeviceArgument {
    fn open(&self) -> Result<Device> {
        Ok(Device::open(self.device).inspect(|device| eprintln!("{}", describe(self.device, device)))?)
    }
}

/// Names the device, and says why if `auto` came to the CPU.
fn describe(choice: DeviceChoice, device: &Device) -> String {
    let reason = match choice {
        DeviceChoice::Auto if device.is_gpu() => "",
        DeviceChoice::Auto if matches!(Driver::find(), Ok(Some(_))) => {
            ", since the NVIDIA driver shows no GPU"
        }
        DeviceChoice::Auto => ", since no NVIDIA driver was found",
        _ => "",
    };
    format!("device: {device}{reason}")
}

/// A bar on standard error, drawn only if that is a terminal.
fn progress_bar(template: &str) -> ProgressBar {
    ProgressBar::no_length().with_style(ProgressStyle::with_template(template).expect("a valid template"))
}
