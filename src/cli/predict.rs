//! `relata predict` and `evaluate`

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use relata::data::{Input, Place};
use relata::encoder::Tokenizer;
use relata::report::Marker;
use relata::store::{Predicted, Predictor};
use serde::Serialize;
use serde_json::Value;

use super::stderr::{Progress, Unit, say};
use super::{DeviceArgument, open_input};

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
pub struct Evaluate {
    /// A store
    store: PathBuf,
    /// Labelled examples, in any format; - for standard input
    examples: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// Always answer with a relation, and never with none
    #[arg(long)]
    closed: bool,
    #[command(flatten)]
    device: DeviceArgument,
}

impl Common {
    fn open(&self, store: &Path) -> Result<Predictor> {
        let predictor = Predictor::open(store, self.device.device)?;
        say(super::describe(self.device.device, predictor.device()));
        Ok(predictor)
    }

    /// Gives `visit` each batch of answers, and how many there have been.
    fn answer(
        &self,
        predictor: &Predictor,
        input: Input,
        mut visit: impl FnMut(Vec<Predicted>, usize) -> Result<()>,
    ) -> Result<()> {
        let path = input.path().to_owned();
        let mut has_warned = false;
        let mut done = 0;
        predictor.stream(input, |mut batch| {
            if let Some(first) = batch.iter().find(|predicted| predicted.is_unreadable && !has_warned) {
                say(format_args!("note: {}", first.record.place.error(&path, Tokenizer::UNREADABLE)));
                has_warned = true;
            }
            if self.closed {
                batch = batch
                    .into_iter()
                    .map(|open| Predicted { answer: open.answer.closed(), ..open })
                    .collect();
            }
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

impl Evaluate {
    pub fn run(&self) -> Result<()> {
        let input = open_input(&self.examples)?;
        let path = input.path().to_owned();
        let predictor = self.common.open(&self.store)?;
        let mut marker = Marker::new(predictor.relations());
        let progress = Progress::new("evaluating", Unit::Named("pairs"));
        self.common.answer(&predictor, input, |batch, done| {
            for Predicted { record, mention, answer, .. } in batch {
                let labels =
                    record.labels_of(&mention).map_err(|message| record.place.error(&path, message))?;
                marker.add(&labels, answer.relation());
            }
            progress.show(done as u64, None);
            Ok(())
        })?;
        drop(progress);
        let evaluation = marker.evaluate();
        ensure!(evaluation.count > 0, "{}: there is no example in it", path.display());
        if let Some(first) = marker.unknown_labels().first() {
            let count = marker.unknown_labels().len();
            say(format_args!(
                "labels that the store does not know, and whose right answer is none: {count}, such as {first:?}"
            ));
        }
        let text = if self.json { serde_json::to_string(&evaluation)? + "\n" } else { evaluation.tables() };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}
