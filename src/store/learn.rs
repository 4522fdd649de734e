//! Adding examples to a store.

use std::collections::HashSet;

use rand::SeedableRng;
use rayon::prelude::*;

use super::knowledge::{Class, Kept, Knowledge};
use super::manifest::Contents;
use super::{Changes, Examples, Overview, StoreConfig, Writer};

use crate::Result;
use crate::encoder::{Encoder, Template};
use crate::engine::Device;
use crate::method::{Lesson, Random, Sirus, most_typical};
use crate::protocol::Overrides;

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
    /// What became of the examples.
    pub changes: Changes,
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
                let (knowledge, encoder) =
                    Contents { config: config.clone(), ..old.clone() }.load(&self.store, device)?;
                (config, knowledge, encoder)
            }
            None => {
                StoreConfig::check(overrides)?;
                let checkpoint = overrides.checkpoint(watcher.download())?;
                let config = StoreConfig::resolve(&checkpoint, overrides)?;
                let mut encoder = Encoder::load_as(&checkpoint, &config.encoder, device)?;
                encoder.initialize(&mut Random::seed_from_u64(config.seed))?;
                let knowledge = Knowledge::new(config.method.views());
                (config, knowledge, encoder)
            }
        };
        let template = config.sirus.template(&encoder)?;
        let changes = knowledge.add(&examples, &template)?;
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
        Ok(Learned { overview: knowledge.overview()?, changes, steps })
    }
}

/// Every example kept is rehearsed beside the new ones, so they are all one task. Returns the steps taken.
fn train(
    encoder: &Encoder,
    config: &StoreConfig,
    knowledge: &Knowledge,
    template: &Template,
    generation: u64,
    watcher: &impl Watcher,
) -> Result<usize> {
    let lesson = |class: &Class, mirrored: bool| {
        let sequence = |Kept { mention, .. }: &Kept| {
            template.mention(&if mirrored { mention.reversed() } else { mention.clone() })
        };
        let examples = class.examples.par_iter().map(sequence).collect::<Result<_>>()?;
        Ok(Lesson { description: class.description(template)?, examples })
    };
    let sides = &[false, true][..1 + usize::from(config.has_mirrors())];
    let lessons = sides
        .iter()
        .flat_map(|&mirrored| knowledge.relations.iter().map(move |class| lesson(class, mirrored)));
    let lessons: Vec<_> = lessons.collect::<Result<_>>()?;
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
