//! `relata relations`, `forget`, `rename` and `undo`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use relata::report::relations_table;
use relata::store::{Edited, Overview, Writer};

use super::learn::{StoreProgress, TrainingArguments, say_notes};
use super::stderr::say;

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
    #[command(flatten)]
    training: TrainingArguments,
}

#[derive(Args)]
pub struct Rename {
    /// A store
    store: PathBuf,
    /// One of its relations
    old: String,
    /// The new label; if the store has this relation too, the two are merged
    new: String,
    #[command(flatten)]
    training: TrainingArguments,
}

#[derive(Args)]
pub struct Undo {
    /// A store
    store: PathBuf,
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
        let mut writer = Writer::open(&self.store)?;
        let device = self.training.device.open()?;
        print(writer.forget(&self.relations, self.training.choice(), &device, StoreProgress::new())?)
    }
}

impl Rename {
    pub fn run(&self) -> Result<()> {
        let mut writer = Writer::open(&self.store)?;
        let device = self.training.device.open()?;
        print(writer.rename(&self.old, &self.new, self.training.choice(), &device, StoreProgress::new())?)
    }
}

impl Undo {
    pub fn run(&self) -> Result<()> {
        let undone = Writer::open(&self.store)?.undo()?;
        say(format_args!(
            "the last `{}` is undone; another `relata undo` would bring it back",
            undone.command
        ));
        Ok(io::stdout().write_all(relations_table(&undone.overview).as_bytes())?)
    }
}

fn print(Edited { overview, notes }: Edited) -> Result<()> {
    say_notes(&notes);
    Ok(io::stdout().write_all(relations_table(&overview).as_bytes())?)
}
