//! Answering from a store.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;

use super::manifest::Manifest;
use crate::data::{Input, Mention, Record, Relation};
use crate::encoder::{Encoder, Sequence, Template, Tokenizer};
use crate::engine::{Confined, Device, DeviceChoice};
use crate::method::Answer;
use crate::method::parts::open_set::OpenClassifier;
use crate::{Error, Result};

/// A store, loaded. Later changes to the store do not reach it.
///
/// It is `Send` and `Sync`. Calls from several threads take turns on the device.
pub struct Predictor {
    model: Confined<Model>,
    template: Template,
    tokenizer: Tokenizer,
    batch_tokens: usize,
    device: String,
    relations: Vec<Relation>,
}

/// The part that stays on the device's thread.
struct Model {
    encoder: Encoder,
    template: Template,
    classifier: OpenClassifier,
    representations: usize,
    relations: Vec<Relation>,
}

impl Model {
    fn load(store: &Path, device: &Device) -> Result<Self> {
        Manifest::with_latest(store, |manifest| {
            let contents = manifest.contents(store)?;
            if contents.relations.is_empty() {
                return Err(Error::file(store, "the store has no relations; `relata learn` adds some"));
            }
            let knowledge = contents.knowledge(store)?;
            let encoder = contents.encoder(store, &knowledge, device)?;
            let labelled: Vec<_> =
                (0..knowledge.representations).map(|index| knowledge.representation(index)).collect();
            Ok(Self {
                template: contents.config.template(&encoder)?,
                classifier: OpenClassifier::new(&labelled, &contents.config.for_store()?.scoring(), device)?,
                representations: labelled.len(),
                relations: contents.relations.clone(),
                encoder,
            })
        })
    }

    fn answer(&self, sequences: &[Sequence]) -> Result<Vec<Answer>> {
        let sequences: Vec<_> = sequences.iter().collect();
        self.classifier.answer(&self.encoder.encode_first_representations(&sequences, self.representations)?)
    }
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
    pub fn open(store: &Path, device: impl Into<DeviceChoice>) -> Result<Self> {
        let store = store.to_owned();
        let device = device.into();
        let model = Confined::new(move || Model::load(&store, &Device::open(device)?))?;
        Ok(Self {
            template: model.run(|model| model.template.clone()),
            tokenizer: model.run(|model| model.encoder.tokenizer().clone()),
            batch_tokens: model.run(|model| model.encoder.batch_tokens()),
            device: model.run(|model| model.encoder.device().to_string()),
            relations: model.run(|model| model.relations.clone()),
            model,
        })
    }

    /// The name of the device that it computes on.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// The relations that answers refer to by number.
    pub fn relations(&self) -> &[Relation] {
        &self.relations
    }

    /// An answer for each mention.
    pub fn predict(&self, mentions: &[Mention]) -> Result<Vec<Answer>> {
        let template = &self.template;
        self.answer(mentions.par_iter().map(|mention| template.mention(mention)).collect::<Result<_>>()?)
    }

    /// Answers every pair of an input, in order and in constant memory, a batch at a time. What comes before a bad
    /// record is still answered. A slow stream is answered whenever it pauses.
    pub fn stream<E: From<Error>>(
        &self,
        input: Input,
        mut visit: impl FnMut(Vec<Predicted>) -> Result<(), E>,
    ) -> Result<(), E> {
        let path = input.path().to_owned();
        let template = self.template.clone();
        let most = self.batch_tokens / 4;
        let tokenizer = self.tokenizer.clone();
        let (pairs, read) = sync_channel(256);
        let (batches, tokenized) = sync_channel(1);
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
            let mut good = Vec::new();
            let outcome = batch.into_iter().try_for_each(|item| item.map(|item| good.push(item)));
            let (pairs, sequences): (Vec<_>, Vec<_>) = good.into_iter().unzip();
            let answers = pairs.into_iter().zip(self.answer(sequences)?);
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

    fn answer(&self, sequences: Vec<Sequence>) -> Result<Vec<Answer>> {
        self.model.run(move |model| model.answer(&sequences))
    }
}

/// Waits for one pair, and takes more for as long as they keep coming and the batch has room.
fn next_batch(pairs: &Receiver<Result<Pair>>, most: usize) -> Option<Vec<Result<Pair>>> {
    const MOST_BYTES: usize = 16 << 20;
    let mut batch = vec![pairs.recv().ok()?];
    let mut bytes = 0;
    while batch.len() < most
        && bytes < MOST_BYTES
        && let Ok(pair) = pairs.recv_timeout(Duration::from_millis(20))
    {
        bytes += pair.as_ref().map_or(0, |(_, mention)| mention.text().len());
        batch.push(pair);
    }
    Some(batch)
}
