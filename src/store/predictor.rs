//! Answering from a store.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;

use super::manifest::Manifest;
use crate::data::{Input, Mention, Record, Relation};
use crate::encoder::{Encoder, Sequence, Template};
use crate::engine::Device;
use crate::method::{Answer, OpenClassifier};
use crate::protocol::Method;
use crate::{Error, Result};

/// A store, loaded. Later changes to the store do not reach it.
pub struct Predictor {
    encoder: Encoder,
    template: Template,
    classifier: OpenClassifier,
    views: usize,
    relations: Vec<Relation>,
}

/// The answer for one pair of entities of an input.
#[derive(Clone, Debug)]
pub struct Predicted {
    /// The sentence, as it was read.
    pub record: Arc<Record>,
    /// The pair.
    pub mention: Mention,
    /// What relates them.
    pub answer: Answer,
    /// Whether the model has no tokens for most of the sentence, so that the answer means little.
    pub is_unreadable: bool,
}

type Pair = (Arc<Record>, Mention);

impl Predictor {
    /// Loads a store, and checks every file of it.
    pub fn open(store: &Path, device: &Device) -> Result<Self> {
        Manifest::with_latest(store, |manifest| {
            let contents = manifest.contents(store)?;
            if contents.relations.is_empty() {
                return Err(Error::file(store, "the store has no relations; `relata learn` adds some"));
            }
            let knowledge = contents.knowledge(store)?;
            let encoder = contents.encoder(store, &knowledge, device)?;
            let views: Vec<_> = (0..knowledge.views).map(|view| knowledge.view(view)).collect();
            Ok(Self {
                template: contents.config.sirus.template(&encoder)?,
                classifier: match contents.config.method {
                    Method::Relata => OpenClassifier::with_views(&views, &contents.config.relata, device)?,
                    _ => OpenClassifier::new(&views[0], device)?,
                },
                views: views.len(),
                relations: contents.relations.clone(),
                encoder,
            })
        })
    }

    /// The relations that answers refer to by number.
    pub fn relations(&self) -> &[Relation] {
        &self.relations
    }

    /// An answer for each mention.
    pub fn predict(&self, mentions: &[Mention]) -> Result<Vec<Answer>> {
        let template = &self.template;
        self.answer(
            &mentions.par_iter().map(|mention| template.mention(mention)).collect::<Result<Vec<_>>>()?,
        )
    }

    /// Answers every pair of an input, in order and in constant memory, a batch at a time. What comes before a bad
    /// record is still answered. A slow stream is answered whenever it pauses.
    pub fn stream<E: From<Error>>(
        &self,
        input: Input,
        mut visit: impl FnMut(Vec<Predicted>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (path, template, most) =
            (input.path().to_owned(), self.template.clone(), self.encoder.batch_tokens() / 4);
        let tokenizer = self.encoder.tokenizer().clone();
        let ((pairs, read), (batches, tokenized)) = (sync_channel(256), sync_channel(1));
        // The threads are not joined: after an error here, the reader may be waiting on a terminal. Each ends when
        // the stage after it has gone.
        thread::spawn(move || {
            let outcome = input.for_each(|record| {
                let record = Arc::new(record);
                let sent = record
                    .mentions()
                    .try_for_each(|mention| pairs.send(Ok((record.clone(), mention))).map_err(drop));
                sent.map_err(|()| Error::Input("no one is listening".into()))
            });
            outcome.map_err(|error| pairs.send(Err(error)).is_ok())
        });
        thread::spawn(move || {
            std::iter::from_fn(|| next_batch(&read, most)).try_for_each(|batch| {
                let tokenize = |pair: Result<Pair>| {
                    let (record, mention) = pair?;
                    let sequence =
                        template.mention(&mention).map_err(|error| record.place.error(&path, error))?;
                    let is_unreadable = tokenizer.is_unreadable(mention.text());
                    Ok::<_, Error>(((record, mention, is_unreadable), sequence))
                };
                batches.send(batch.into_par_iter().map(tokenize).collect::<Vec<_>>()).map_err(drop)
            })
        });
        for batch in tokenized {
            let mut good: (Vec<_>, Vec<_>) = Default::default();
            let outcome = batch.into_iter().try_for_each(|item| item.map(|item| good.extend([item])));
            let answers = good.0.into_iter().zip(self.answer(&good.1)?);
            let predicted = |((record, mention, is_unreadable), answer)| Predicted {
                record,
                mention,
                answer,
                is_unreadable,
            };
            visit(answers.map(predicted).collect())?;
            outcome?;
        }
        Ok(())
    }

    fn answer(&self, sequences: &[Sequence]) -> Result<Vec<Answer>> {
        self.classifier.answer_views(
            &self.encoder.encode_first_views(&sequences.iter().collect::<Vec<_>>(), self.views)?,
        )
    }
}

/// Waits for one pair, and takes more for as long as they keep coming and the batch has room.
fn next_batch(pairs: &Receiver<Result<Pair>>, most: usize) -> Option<Vec<Result<Pair>>> {
    const MOST_BYTES: usize = 16 << 20;
    let (mut batch, mut bytes) = (vec![pairs.recv().ok()?], 0);
    while batch.len() < most
        && bytes < MOST_BYTES
        && let Ok(pair) = pairs.recv_timeout(Duration::from_millis(20))
    {
        bytes += pair.as_ref().map_or(0, |(_, mention)| mention.text().len());
        batch.push(pair);
    }
    Some(batch)
}
