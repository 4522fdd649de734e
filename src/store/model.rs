//! What answers for a store, on its device.

use std::collections::HashSet;
use std::path::Path;

use super::check::{Check, Judge, Sources};
use super::manifest::Manifest;
use super::{Training, Watcher};
use crate::data::{Mention, Relation};
use crate::encoder::{Encoder, Sequence, Template};
use crate::engine::Device;
use crate::method::Answer;
use crate::method::parts::open_set::OpenClassifier;
use crate::{Error, Result};

pub struct Model {
    pub encoder: Encoder,
    pub template: Template,
    pub judge: Option<Judge>,
    classifier: OpenClassifier,
    representations: usize,
}

/// What else is known of a store once it has loaded.
pub struct About {
    pub relations: Vec<Relation>,
    pub finder: String,
    pub learned_texts: HashSet<String>,
    pub notes: Vec<String>,
}

impl Model {
    pub fn new(encoder: Encoder, check: Option<Check>, sources: &Sources) -> Result<Self> {
        let Sources { config, knowledge, device, .. } = sources;
        let labelled: Vec<_> =
            (0..knowledge.representations).map(|index| knowledge.representation(index)).collect();
        Ok(Self {
            template: config.template(&encoder)?,
            judge: check.map(|check| check.into_judge(sources)).transpose()?.flatten(),
            classifier: OpenClassifier::new(&labelled, &config.for_store()?.scoring(), device)?,
            representations: labelled.len(),
            encoder,
        })
    }

    pub fn load(store: &Path, device: &Device, watcher: &impl Watcher) -> Result<(Self, About)> {
        Manifest::with_latest(store, |manifest| {
            let contents = manifest.contents(store)?;
            if contents.relations.is_empty() {
                return Err(Error::file(store, "the store has no relations; `relata learn` adds some"));
            }
            let knowledge = contents.knowledge(store)?;
            let encoder = contents.encoder(store, &knowledge, device)?;
            let sources = Sources { store, config: &contents.config, knowledge: &knowledge, device, watcher };
            let (check, note) = match &contents.check {
                Some(stored) => (Some(Check::of_store(stored.clone())), None),
                None => {
                    let (check, note) = Check::following(Some(contents), &sources, Training::Yes)?;
                    let advice = "this store is from an earlier release, so its checker is tuned each time that it \
                        opens; `relata learn STORE` saves the checker in it";
                    let is_tuned = check.as_ref().is_some_and(|check| check.stored.has_trained());
                    (check, note.or(is_tuned.then(|| advice.into())))
                }
            };
            let examples =
                knowledge.relations.iter().flat_map(|class| &class.examples).chain(&knowledge.negatives);
            let about = About {
                relations: contents.relations.clone(),
                finder: contents.config.finder.clone(),
                learned_texts: examples.map(|stored| stored.mention.text().into()).collect(),
                notes: note.into_iter().collect(),
            };
            Ok((Self::new(encoder, check, &sources)?, about))
        })
    }

    /// `sequences` are the mentions in the store's template.
    pub fn answer(&self, mentions: &[Mention], sequences: &[Sequence]) -> Result<Vec<Answer>> {
        let sequences: Vec<_> = sequences.iter().collect();
        let vectors = self.encoder.encode_first_representations(&sequences, self.representations)?;
        let answers = self.classifier.answer(&vectors)?;
        match &self.judge {
            Some(judge) => judge.check(mentions, answers),
            None => Ok(answers),
        }
    }
}
