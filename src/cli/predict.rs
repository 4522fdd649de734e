//! `relata predict` and `evaluate`

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use relata::data::{Place, Relation};
use relata::method::Answer;
use relata::report::Tally;
use relata::store::{Predicted, Predictor};
use serde::Serialize;
use serde_json::Value;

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
    fn restrict(&self, answer: Answer) -> Answer {
        if self.closed { answer.closed() } else { answer }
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
        let (input, predictor) =
            (open_input(&self.input)?, Predictor::open(&self.store, &self.common.device.open()?)?);
        predictor.stream(input, |batch| {
            let mut lines = Vec::new();
            for Predicted { record, mention, answer } in batch {
                let answer = self.common.restrict(answer);
                let choice = |relation: Option<usize>| Choice {
                    relation: relation.map(|relation| &predictor.relations()[relation].id[..]),
                    confidence: answer.confidence(relation),
                };
                let top = self.top.map(|count| {
                    answer.ranked().into_iter().take(count.get()).map(Some).map(choice).collect()
                });
                let (id, head, tail) = (record.id.as_ref(), mention.head(), mention.tail());
                serde_json::to_writer(
                    &mut lines,
                    &Output {
                        id,
                        head,
                        tail,
                        place: record.place,
                        offsets: mention.character_spans(),
                        choice: choice(answer.relation()),
                        top,
                    },
                )?;
                lines.push(b'\n');
            }
            Ok(io::stdout().write_all(&lines)?)
        })
    }
}

impl Evaluate {
    pub fn run(&self) -> Result<()> {
        let (input, predictor) =
            (open_input(&self.examples)?, Predictor::open(&self.store, &self.common.device.open()?)?);
        let numbers: HashMap<_, _> =
            predictor.relations().iter().map(|relation| Relation::key(&relation.id)).zip(0..).collect();
        let (path, mut tally, mut unknown) = (input.path().to_owned(), Tally::default(), BTreeSet::new());
        predictor.stream(input, |batch| {
            batch.into_iter().try_for_each(|Predicted { record, answer, .. }| {
                let (label, _) = record.example().map_err(|message| record.place.error(&path, message))?;
                let expected = numbers.get(&Relation::key(label)).copied();
                if expected.is_none() && !Relation::is_none(label) {
                    unknown.insert(label.to_owned());
                }
                tally.add(expected, self.common.restrict(answer).relation());
                anyhow::Ok(())
            })
        })?;
        let evaluation = tally.evaluate(predictor.relations());
        ensure!(evaluation.count > 0, "{}: there is no example in it", path.display());
        if let Some(first) = unknown.first() {
            eprintln!(
                "labels that the store does not know, and whose right answer is none: {}, such as {first:?}",
                unknown.len()
            );
        }
        let text = if self.json { serde_json::to_string(&evaluation)? + "\n" } else { evaluation.tables() };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}
