//! Adding examples to a store.

use std::collections::HashSet;

use rand::SeedableRng;
use rayon::prelude::*;

use super::knowledge::{Class, Kept, Knowledge};
use super::manifest::Contents;
use super::{Examples, Overview, StoreConfig, Writer};
use crate::data::Relation;
use crate::encoder::{Encoder, Template};
use crate::engine::Device;
use crate::method::{Lesson, Random, Sirus, most_typical};
use crate::protocol::Overrides;
use crate::{Error, Result};

/// Whether learning changes the encoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Training {
    /// It trains on every example in the store, old and new.
    Yes,
    /// It only encodes the new ones.
    No,
}

/// Is told how far learning has come.
pub trait Watcher {
    /// A callback for the bytes of the model that have been downloaded, and how many there are.
    fn download(&self) -> Box<dyn Fn(u64, u64) + Send + Sync> {
        Box::new(|_, _| {})
    }
    /// This many steps of all are done.
    fn step(&self, _done: usize, _all: usize) {}
}

impl Watcher for () {}

/// What one call of [`Writer::learn`] did.
#[derive(Clone, Debug, PartialEq)]
pub struct Learned {
    /// The store as it is now.
    pub overview: Overview,
    /// How many of its relations it knew before. They come first.
    pub known_before: usize,
    /// For each relation, how many examples were added.
    pub added: Vec<usize>,
    /// How many examples it had already.
    pub repeated: usize,
    /// The training steps taken.
    pub steps: usize,
}

impl Writer {
    /// Adds examples of new or known relations. `overrides` choose the model of a new store, and may change how an
    /// existing one trains; the store remembers them. After an error the store is as it was.
    pub fn learn(
        &mut self,
        examples: Examples,
        overrides: &Overrides,
        training: Training,
        device: &Device,
        watcher: impl Watcher,
    ) -> Result<Learned> {
        let old = self.manifest.contents.clone();
        let (config, mut knowledge, encoder) = match &old {
            Some(old) => {
                let config = old.config.changed(overrides)?;
                let encoder =
                    Contents { config: config.clone(), ..old.clone() }.encoder(&self.store, device)?;
                (config, Knowledge::read(&self.store, old)?, encoder)
            }
            None => {
                StoreConfig::check(overrides)?;
                let checkpoint = overrides.checkpoint(watcher.download())?;
                let config = StoreConfig::resolve(&checkpoint, overrides)?;
                let mut encoder = Encoder::load_as(&checkpoint, &config.encoder, device)?;
                encoder.initialize(&mut Random::seed_from_u64(config.seed))?;
                (config, Knowledge::default(), encoder)
            }
        };
        let (template, known_before) = (config.sirus.template(&encoder)?, knowledge.relations.len());
        let (added, repeated) = add(&mut knowledge, &examples, &template)?;
        let steps = match training {
            // A lone relation has nothing to be told apart from.
            Training::Yes if knowledge.relations.len() > 1 => {
                train(&encoder, &config, &knowledge, &template, self.manifest.generation, &watcher)?
            }
            _ => 0,
        };
        knowledge.encode(&encoder, &template, steps > 0)?;
        if config.sirus.memory_size > 0 {
            knowledge
                .relations
                .iter_mut()
                .for_each(|class| keep_typical(&mut class.examples, config.sirus.memory_size));
        }

        self.commit(|writer| {
            let copy_base = || writer.add_part("base", |folder| encoder.checkpoint().copy_to(folder));
            let (model, base) = match old {
                Some(old) => (Some(old.model).filter(|_| steps == 0), old.base),
                None => (None, (config.encoder.lora_rank > 0).then(copy_base).transpose()?),
            };
            Ok(Contents {
                relations: knowledge.relations.iter().map(|class| class.relation.clone()).collect(),

                knowledge: writer.add_part("knowledge", |folder| knowledge.write(folder))?,
                model: model.map_or_else(|| writer.add_part("model", |folder| encoder.save(folder)), Ok)?,
                base,
                config,
            })
        })?;
        Ok(Learned { overview: knowledge.overview()?, known_before, added, repeated, steps })
    }
}

/// Returns how many examples each relation gained, and how many were there already.
fn add(knowledge: &mut Knowledge, examples: &Examples, template: &Template) -> Result<(Vec<usize>, usize)> {
    let check =
        |example: &super::examples::Example| match example.mention.spans() {
            Some(_) if !Relation::key(&example.label).is_empty() => {
                template.mention(&example.mention).err().map(|error| example.blame(error))
            }
            _ => Some(example.blame(Error::Input(
                "an example needs a relation, and its entities' places in the text".into(),
            ))),
        };
    examples.items.par_iter().find_map_first(check).map_or(Ok(()), Err)?;

    let (mut numbers, mut added, mut repeated) = (knowledge.numbers(), vec![0; knowledge.relations.len()], 0);
    let lists = knowledge
        .relations
        .iter()
        .map(|class| &class.examples)
        .zip((0..).map(Some))
        .chain([(&knowledge.negatives, None)]);
    let mut seen: HashSet<_> = lists
        .flat_map(|(list, number)| list.iter().map(move |kept| (number, kept.mention.clone())))
        .collect();
    for example in &examples.items {
        let number = (!Relation::is_none(&example.label)).then(|| {
            *numbers.entry(Relation::key(&example.label)).or_insert_with(|| {
                knowledge.relations.push(Class {
                    relation: Relation::labelled(&example.label),
                    vector: Vec::new(),
                    mirror: Vec::new(),
                    examples: Vec::new(),
                });
                added.push(0);
                added.len() - 1
            })
        });
        if !seen.insert((number, example.mention.clone())) {
            repeated += 1;
            continue;
        }
        number.inspect(|&number| added[number] += 1);
        let list =
            number.map_or(&mut knowledge.negatives, |number| &mut knowledge.relations[number].examples);
        list.push(Kept { mention: example.mention.clone(), vector: Vec::new() });
    }
    let glossary = examples.glossary();
    for class in knowledge.relations.iter_mut().filter(|class| glossary.get(&class.relation.id).is_some()) {
        (class.relation, class.vector) = (glossary.describe(&class.relation.id), Vec::new());
    }
    if knowledge.relations.is_empty() {
        return Err(Error::Input("every example is of no relation, so there is nothing to learn".into()));
    }
    Ok((added, repeated))
}

/// Every example kept is rehearsed beside the new ones, so SIRUS sees them all as one task. Returns the steps taken.
fn train(
    encoder: &Encoder,
    config: &StoreConfig,
    knowledge: &Knowledge,
    template: &Template,
    generation: u64,
    watcher: &impl Watcher,
) -> Result<usize> {
    let lesson = |class: &Class| {
        let examples =
            class.examples.par_iter().map(|kept| template.mention(&kept.mention)).collect::<Result<_>>()?;
        Ok(Lesson { description: class.description(template)?, examples })
    };
    let lessons: Vec<_> = knowledge.relations.iter().map(lesson).collect::<Result<_>>()?;
    let (lessons, mut random): (Vec<_>, _) = (lessons.iter().collect(), Random::seed_from_u64(config.seed));
    random.set_stream(1 + generation);
    let mut sirus = Sirus::resume(encoder, config.for_training(), random)?;
    let steps = sirus.steps_for(&lessons);
    sirus.train(&lessons, |done| watcher.step(done, steps)).map(|_| steps)
}

fn keep_typical(examples: &mut Vec<Kept>, count: usize) {
    let vectors: Vec<_> = examples.iter().flat_map(|kept| &kept.vector).copied().collect();
    let (kept, mut places): (HashSet<_>, _) =
        (most_typical(&vectors, examples[0].vector.len(), count).into_iter().collect(), 0..);
    examples.retain(|_| places.next().is_some_and(|place| kept.contains(&place)));
}
