//! `cargo bench`: every kernel, the training step and encoding, on the device at hand.

mod baseline_kernels;
mod bench;
mod decoder_kernels;
mod episodic;
mod kernels;
mod model;
mod table;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use relata::encoder::Checkpoint;
use relata::engine::{Device, DeviceChoice};

use table::Table;
use workload::{Shape, Workload};

#[derive(Parser)]
struct Arguments {
    /// Run only the rows whose names contain one of these; `kernel` and `model` select a whole part
    filters: Vec<String>,
    /// auto, cpu, cpu:f32, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// A checkpoint [default: random weights]
    #[arg(long, value_name = "HUB_ID|DIR", requires = "data")]
    model: Option<String>,
    /// The shape of the random weights
    #[arg(long, value_enum, default_value = "bert", conflicts_with = "model")]
    shape: Shape,
    /// A continual split folder [default: random words, in FewRel's numbers and lengths]
    #[arg(long, value_name = "DIR", requires = "model")]
    data: Option<PathBuf>,
    /// Keep the random model and data in this folder, for other programs to be timed on
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    workload: Option<PathBuf>,
    /// Also write the table to this file as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Print where each step's time goes, by op; on a GPU this slows the step rows
    #[arg(long)]
    profile: bool,
    /// Cargo passes this when it benchmarks, and not when it only tests
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if !arguments.bench {
        eprintln!("nothing is timed without --bench");
        return Ok(());
    }
    let device = Device::open(arguments.device)?;
    let mut table = Table::new(device.to_string(), arguments.filters, arguments.json);
    kernels::run(&device, &mut table)?;
    let wanted =
        [&model::ROWS[..], &episodic::ROWS].map(|rows| rows.iter().any(|name| table.wants("model", name)));
    if wanted.contains(&true) {
        let scratch = tempfile::tempdir()?;
        let workload = match arguments.model.zip(arguments.data) {
            Some((model, data)) => Workload { checkpoint: Checkpoint::find(&model, |_, _| {})?, data },
            None => {
                Workload::random(arguments.shape, arguments.workload.as_deref().unwrap_or(scratch.path()))?
            }
        };
        if wanted[0] {
            model::run(&device, &workload, arguments.profile, &mut table)?;
        }
        // Four episodes of a 7B model's activations would not fit a 24 GB card.
        if wanted[1] && !workload.checkpoint.is_decoder() {
            episodic::run(&device, &workload, arguments.profile, &mut table)?;
        }
    }
    Ok(())
}
