//! `relata extract`

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use relata::report::FactTable;
use relata::store::{Extractor, ExtractorConfig, Fact, Names, Uncertain};

use super::learn::{StoreProgress, say_notes};
use super::stderr::{Progress, Unit, say};
use super::{DeviceArgument, open_input, parse_share};

#[derive(Args)]
pub struct Extract {
    /// A store
    store: PathBuf,
    /// Text files, or records with `text`; - for standard input
    #[arg(default_value = "-")]
    inputs: Vec<PathBuf>,
    /// How to write the facts
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    format: Format,
    /// Give the facts that have at least this confidence [default: 0.5]
    #[arg(long, value_name = "P", value_parser = parse_share)]
    min_confidence: Option<f32>,
    /// Give instead the N cases that are most worth labelling
    #[arg(long, value_name = "N", conflicts_with = "min_confidence")]
    uncertain: Option<NonZeroUsize>,
    /// The model that finds entities [default: the store's, unless there are --names]
    #[arg(long, value_name = "HUB_ID|DIR")]
    finder: Option<String>,
    /// The names of the entities to look for, one a line, each perhaps with a tab and its type
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgument,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

impl Extract {
    pub fn run(&self) -> Result<()> {
        // A mistyped name is found before any model loads.
        for path in self.inputs.iter().filter(|path| *path != "-" && !path.exists()) {
            open_input(path)?;
        }
        let mut config = ExtractorConfig::default();
        config.finder.clone_from(&self.finder);
        config.names = self.names.as_deref().map(Names::read).transpose()?;
        config.min_confidence = self.uncertain.map(|_| Uncertain::MIN_CONFIDENCE).or(self.min_confidence);
        let extractor = Extractor::open(&self.store, self.device.device, config, StoreProgress::new())?;
        say(super::describe(self.device.device, extractor.predictor().device()));
        say_notes(extractor.predictor().notes());

        let mut table = (self.format == Format::Csv).then(|| FactTable::new(io::stdout()));
        let mut write = |facts: &[Fact]| match &mut table {
            Some(table) => table.add(facts),
            None => write_json_lines(facts),
        };
        let mut uncertain = self.uncertain.map(|count| Uncertain::new(count.get()));
        let progress = Progress::new("extracting", Unit::Named("passages"));
        let mut done = 0;
        let inputs = self.inputs.clone().into_iter().map(|path| open_input(&path));
        extractor.stream(inputs, |facts, passages| {
            done += passages;
            progress.count_printed(done);
            match &mut uncertain {
                Some(uncertain) => uncertain.add(facts, extractor.predictor()),
                None => write(&facts)?,
            }
            anyhow::Ok(())
        })?;
        write(&uncertain.map(Uncertain::into_facts).unwrap_or_default())?;
        Ok(table.map_or(Ok(()), FactTable::finish)?)
    }
}

fn write_json_lines(facts: &[Fact]) -> io::Result<()> {
    let mut lines = Vec::new();
    for fact in facts {
        serde_json::to_writer(&mut lines, &fact.row())?;
        lines.push(b'\n');
    }
    io::stdout().write_all(&lines)
}
