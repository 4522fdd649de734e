//! `relata learn`, `relations` and `forget`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;
use relata::data::Relation;
use relata::report::{learned_table, relations_table};
use relata::store::{Examples, Overview, StoreConfig, Training, Watcher, Writer};

use super::model::{ModelArguments, download_bar};
use super::{DeviceArgument, follow, open_input, progress_bar};

#[derive(Args)]
pub struct Learn {
    /// A store, or a new folder for one
    store: PathBuf,
    /// Labelled examples, in any format; - for standard input
    #[arg(required_unless_present = "relations")]
    examples: Vec<PathBuf>,
    /// Descriptions of the relations [default: pid2name.json beside the examples, or their names]
    #[arg(long, value_name = "FILE")]
    relations: Option<PathBuf>,
    /// How a new store learns [default: relata]
    #[arg(long, value_parser = ["relata", "sirus"])]
    method: Option<String>,
    /// Add the examples at once, and leave the encoder as it is
    #[arg(long)]
    no_train: bool,
    /// Decides the first weights, the batches and dropout [default: 100]
    #[arg(long)]
    seed: Option<u32>,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    device: DeviceArgument,
}

#[derive(Args)]
pub struct Relations {
    /// A store
    store: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Forget {
    /// A store
    store: PathBuf,
    /// The relations to remove, with their examples
    #[arg(required = true)]
    relations: Vec<String>,
}

struct Bars {
    download: ProgressBar,
    steps: ProgressBar,
}

impl Watcher for Bars {
    fn download(&self) -> Box<dyn Fn(u64, u64) + Send + Sync> {
        Box::new(follow(&self.download))
    }

    fn step(&self, done: usize, all: usize) {
        self.download.finish_and_clear();
        follow(&self.steps)(done as u64, all as u64);
    }
}

impl Learn {
    pub fn run(&self) -> Result<()> {
        let (mut overrides, mut examples) = (self.model.overrides()?, Examples::default());
        overrides.set_some("seed", self.seed);
        overrides.set_some("method", self.method.as_deref());
        StoreConfig::check(&overrides)?;
        for path in &self.examples {
            if self.relations.is_none() && path != "-" {
                examples.describe_by_default(Relation::read_beside(path)?);
            }
            examples.read(open_input(path)?)?;
        }
        if let Some(path) = &self.relations {
            examples.describe_from(path)?;
        }
        let (device, training) =
            (self.device.open()?, if self.no_train { Training::No } else { Training::Yes });
        let bars = Bars {
            download: download_bar(),
            steps: progress_bar("training {wide_bar} {pos}/{len} steps, {eta} left"),
        };
        let learned = Writer::create(&self.store)?.learn(examples, &overrides, training, &device, bars)?;
        Ok(io::stdout().write_all(learned_table(&learned).as_bytes())?)
    }
}

impl Relations {
    pub fn run(&self) -> Result<()> {
        let overview = Overview::open(&self.store)?;
        let text =
            if self.json { serde_json::to_string(&overview)? + "\n" } else { relations_table(&overview) };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

impl Forget {
    pub fn run(&self) -> Result<()> {
        Ok(io::stdout()
            .write_all(relations_table(&Writer::open(&self.store)?.forget(&self.relations)?).as_bytes())?)
    }
}
