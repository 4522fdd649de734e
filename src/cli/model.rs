//! The arguments that choose a model and its settings.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;
use relata::encoder::{Checkpoint, DEFAULT_MODEL};
use relata::protocol::Overrides;

use super::{follow, progress_bar};

#[derive(Args)]
pub struct ModelArguments {
    #[arg(long, value_name = "NAME|HUB_ID|DIR", help = model_help())]
    model: Option<String>,
    /// A PEFT LoRA adapter to merge into the model; repeatable, in order
    #[arg(long, value_name = "HUB_ID|DIR")]
    adapter: Vec<String>,
    /// A TOML file of config keys
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Set one config key, such as attention=bidirectional; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

fn model_help() -> String {
    format!(
        "A BERT, Llama or Mistral checkpoint, or one of {} [default: {DEFAULT_MODEL}]",
        Checkpoint::presets().join(", ")
    )
}

impl ModelArguments {
    pub fn overrides(&self) -> Result<Overrides> {
        let mut overrides = Overrides::default();
        self.config.iter().try_for_each(|path| overrides.read(path))?;
        self.set.iter().try_for_each(|assignment| overrides.parse(assignment))?;
        overrides.set_some("model", self.model.as_deref());
        overrides.set_some("adapters", Some(self.adapter.clone()).filter(|adapters| !adapters.is_empty()));
        Ok(overrides)
    }
}

pub fn find_checkpoint(overrides: &Overrides) -> Result<Checkpoint> {
    Ok(overrides.checkpoint(follow(&download_bar()))?)
}

pub fn download_bar() -> ProgressBar {
    progress_bar("downloading the model {wide_bar} {bytes}/{total_bytes}")
}
