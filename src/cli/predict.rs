//! `relata predict`, and what `evaluate` shares with it

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use relata::data::{Input, Place};
use relata::encoder::Tokenizer;
use relata::method::Answer;
use relata::store::{Predicted, Predictor};
use serde::Serialize;
use serde_json::Value;

use super::learn::{StoreProgress, say_notes};
use super::stderr::{Progress, Unit, say};
use super::{DeviceArgument, open_input, parse_share};

#[derive(Args)]
pub struct Predict {
    /// A store
    store: PathBuf,
    /// Sentences with entities, in any format; - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    /// Also list the K likeliest relations
    #[arg(long, value_name = "K")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Common {
    /// Always answer with a relation, and never with none
    #[arg(long)]
    closed: bool,
    /// Answer with a relation only if it has at least this confidence [default: 0.5]
    #[arg(long, value_name = "P", value_parser = parse_share, conflicts_with = "closed")]
    min_confidence: Option<f32>,
    #[command(flatten)]
    pub device: DeviceArgument,
}

impl Common {
    pub fn open(&self, store: &Path) -> Result<Predictor> {
        let predictor = Predictor::open_watched(store, self.device.device, StoreProgress::new())?;
        say(super::describe(self.device.device, predictor.device()));
        say_notes(predictor.notes());
        Ok(predictor)
    }

    pub fn by_rule(&self, answer: Answer) -> Answer {
        match self.min_confidence {
            _ if self.closed => answer.closed(),
            Some(least) => answer.at_least(least),
            None => answer,
        }
    }

    /// Gives `visit` each batch of answers, and how many there have been.
    pub fn answer(
        &self,
        predictor: &Predictor,
        input: Input,
        mut visit: impl FnMut(Vec<Predicted>, usize) -> Result<()>,
    ) -> Result<()> {
        let path = input.path().to_owned();
        let mut has_warned = false;
        let mut done = 0;
        predictor.stream(input, |batch| {
            if let Some(first) = batch.iter().find(|predicted| predicted.is_unreadable && !has_warned) {
                say(format_args!("note: {}", first.record.place.error(&path, Tokenizer::UNREADABLE)));
                has_warned = true;
            }
            let batch: Vec<_> = batch
                .into_iter()
                .map(|usual| Predicted { answer: self.by_rule(usual.answer), ..usual })
                .collect();
            done += batch.len();
            visit(batch, done)
        })
    }
}

#[derive(Serialize)]
struct Output<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    head: &'a str,
    tail: &'a str,
    #[serde(flatten)]
    choice: Choice<'a>,
    #[serde(flatten)]
    place: Place,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<usize>,
    offsets: Option<[[usize; 2]; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top: Option<Vec<Choice<'a>>>,
}

#[derive(Serialize)]
struct Choice<'a> {
    relation: Option<&'a str>,
    confidence: f32,
}

impl Predict {
    pub fn run(&self) -> Result<()> {
        let input = open_input(&self.input)?;
        let predictor = self.common.open(&self.store)?;
        let progress = Progress::new("predicting", Unit::Named("pairs"));
        self.common.answer(&predictor, input, |batch, done| {
            let mut lines = Vec::new();
            for Predicted { record, mention, answer, .. } in batch {
                let choice = |relation: Option<usize>| Choice {
                    relation: relation.map(|relation| &predictor.relations()[relation].id[..]),
                    confidence: answer.confidence(relation),
                };
                let top = self.top.map(|count| {
                    answer.ranked().into_iter().take(count.get()).map(Some).map(choice).collect()
                });
                let id = record.id.as_ref();
                let head = mention.head();
                let tail = mention.tail();
                serde_json::to_writer(
                    &mut lines,
                    &Output {
                        id,
                        head,
                        tail,
                        place: record.place,
                        part: record.part,
                        offsets: mention.character_spans(),
                        choice: choice(answer.relation()),
                        top,
                    },
                )?;
                lines.push(b'\n');
            }
            progress.count_printed(done);
            Ok(io::stdout().write_all(&lines)?)
        })
    }
}
