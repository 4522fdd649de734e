//! Testing a store on its own examples, each by a store that has learned the others.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::check::Sources;
use super::knowledge::{Knowledge, StoredExample, sort_key};
use super::manifest::{Contents, Manifest};
use super::model::Model;
use super::revision::Revision;
use super::{Training, Watcher};
use crate::data::{Mention, Relation};
use crate::engine::Device;
use crate::method::Answer;
use crate::{Error, Result};

const FOLDS: usize = 5;
/// An example looks mislabelled if another answer has this much confidence.
const SURE: f32 = 0.75;
/// Many facts are missed where they are put in an unusual way, so it takes more to doubt one for no relation at all.
const SURE_OF_NONE: f32 = 0.95;

/// The answers to a store's own examples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrossValidation {
    /// The relations that labels and answers refer to by number.
    pub relations: Vec<Relation>,
    /// Each pair, but for those without which a relation would have had no example.
    pub pairs: Vec<HeldOut>,
}

/// One of a store's pairs, answered by a store that has not seen its sentence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeldOut {
    /// The pair.
    pub mention: Mention,
    /// The relations that the store has it under.
    pub labels: Vec<usize>,
    /// What was answered.
    pub answer: Answer,
}

impl HeldOut {
    /// Whether the answer is sure of something other than the labels.
    pub fn looks_mislabelled(&self) -> bool {
        let answered = self.answer.relation();
        let holding = self.answer.relations();
        let agrees = self.labels.iter().any(|label| holding.contains(label))
            || answered.is_none() && self.labels.is_empty();
        !agrees && self.answer.confidence(answered) >= if answered.is_some() { SURE } else { SURE_OF_NONE }
    }
}

impl CrossValidation {
    /// Deals the store's sentences into five folds, and trains in memory without each in turn. `on_fold` is told how
    /// many of them all are done.
    pub fn run(
        store: &Path,
        device: &Device,
        watcher: impl Watcher,
        on_fold: impl Fn(usize, usize),
    ) -> Result<Self> {
        Manifest::with_latest(store, |manifest| {
            let contents = manifest.contents(store)?;
            let knowledge = contents.knowledge(store)?;
            let folds = deal(&knowledge);
            let mut pairs = Vec::new();
            for fold in 0..FOLDS {
                on_fold(fold, FOLDS);
                let is_held_out = |stored: &StoredExample| folds.get(stored.mention.text()) == Some(&fold);
                pairs.extend(test_fold(store, contents, knowledge.clone(), is_held_out, device, &watcher)?);
            }
            on_fold(FOLDS, FOLDS);
            if pairs.iter().all(|pair| pair.labels.is_empty()) {
                return Err(Error::file(
                    store,
                    "no relation has two sentences, so none can be held out; give a file of examples",
                ));
            }
            Ok(Self { relations: contents.relations.clone(), pairs })
        })
    }
}

/// Each text's fold. Every relation has a text outside each fold.
fn deal(knowledge: &Knowledge) -> HashMap<&str, usize> {
    let mut folds = HashMap::new();
    let mut always_learned = Vec::new();
    let mut take = |mut texts: Vec<_>| {
        texts.sort_unstable();
        let own_folds = texts.iter().map(|&text| {
            let next = folds.len() % FOLDS;
            *folds.entry(text).or_insert(next)
        });
        let own_folds: Vec<_> = own_folds.collect();
        texts.first().copied().filter(|_| own_folds.iter().all(|&fold| fold == own_folds[0]))
    };
    for number in knowledge.sorted_relations() {
        always_learned.extend(take(texts_of(&knowledge.relations[number].examples)));
    }
    take(texts_of(&knowledge.negatives));
    for text in always_learned {
        folds.remove(text);
    }
    folds
}

fn texts_of(examples: &[StoredExample]) -> Vec<&str> {
    examples.iter().map(|stored| stored.mention.text()).collect()
}

fn test_fold(
    store: &Path,
    contents: &Contents,
    mut knowledge: Knowledge,
    is_held_out: impl Fn(&StoredExample) -> bool,
    device: &Device,
    watcher: &impl Watcher,
) -> Result<Vec<HeldOut>> {
    let mut held_out = Vec::new();
    for (number, class) in knowledge.relations.iter_mut().enumerate() {
        class.reversed.clear();
        held_out.extend(
            class.examples.extract_if(.., |stored| is_held_out(stored)).map(|stored| (stored, Some(number))),
        );
    }
    held_out.extend(
        knowledge.negatives.extract_if(.., |stored| is_held_out(stored)).map(|stored| (stored, None)),
    );
    let mut by_pair = BTreeMap::new();
    for (StoredExample { mention, .. }, label) in &held_out {
        by_pair.entry(sort_key(mention)).or_insert_with(|| (mention.clone(), Vec::new())).1.extend(*label);
    }
    let (mentions, labels): (Vec<_>, Vec<_>) = by_pair.into_values().unzip();
    if mentions.is_empty() {
        return Ok(Vec::new());
    }

    let training = if contents.has_trained() { Training::Yes } else { Training::No };
    let mut revision =
        Revision::next(store, contents, contents.config.clone(), knowledge, training, device, watcher)?;
    revision.revise_check(store, Some(contents), training, watcher)?;
    revision.train_and_encode(None, watcher)?;
    let Revision { config, knowledge, encoder, template, check, .. } = revision;
    let model = Model::new(
        encoder,
        check,
        &Sources { store, config: &config, knowledge: &knowledge, device, watcher },
    )?;
    let sequences: Vec<_> =
        mentions.iter().map(|mention| template.mention(mention)).collect::<Result<_>>()?;
    let answers = model.answer(&mentions, &sequences)?;
    let pairs = mentions.into_iter().zip(labels).zip(answers);
    Ok(pairs.map(|((mention, labels), answer)| HeldOut { mention, labels, answer }).collect())
}
