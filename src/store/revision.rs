//! What every change to a store's examples goes through: choose the encoder, train it, encode, and commit.

use std::collections::HashSet;
use std::path::Path;

use rand::SeedableRng;
use rayon::prelude::*;

use super::check::{Check, Sources, StoredCheck};
use super::knowledge::{Knowledge, StoredExample};
use super::manifest::{Contents, checkpoint_in, require_width};
use super::probe::Probe;
use super::{Examples, StoreConfig, Writer, train};
use crate::Result;
use crate::encoder::{Checkpoint, Encoder, Template};
use crate::engine::Device;
use crate::method::Random;
use crate::method::parts::memory::most_typical;

/// Whether a change to a store reaches its encoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Training {
    /// The encoder trains anew, on every example in the store.
    Yes,
    /// It stays as it is, and only encodes what is new.
    No,
}

/// Is told how far a change has come.
pub trait Watcher {
    /// A callback for the bytes of the model that have been downloaded, and how many there are.
    fn download(&self) -> Box<dyn Fn(u64, u64) + Send + Sync> {
        Box::new(|_, _| {})
    }
    /// This many steps of all are done.
    fn step(&self, _done: usize, _all: usize) {}
    /// This many texts of all are encoded.
    fn encoded(&self, _done: usize, _all: usize) {}
    /// This many relations of all have had their statements and types worked out.
    fn profiled(&self, _done: usize, _all: usize) {}
    /// This many of the checker's steps are done.
    fn checker_step(&self, _done: usize, _all: usize) {}
}

impl Watcher for () {}

/// A store's next state.
pub(super) struct Revision {
    pub config: StoreConfig,
    pub knowledge: Knowledge,
    pub encoder: Encoder,
    pub template: Template,
    pub notes: Vec<String>,
    pub check: Option<Check>,
    origin: Origin,
    trained_on: Option<String>,
}

/// Where a revision's encoder is from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// It is the store's own, which stays.
    StoredModel,
    StoredBase,
    /// It is a model that the store has no base for yet.
    NewBase {
        has_trained: bool,
    },
}

impl Revision {
    /// The first state of a store.
    pub fn first(
        checkpoint: &Checkpoint,
        config: StoreConfig,
        knowledge: Knowledge,
        training: Training,
        device: &Device,
    ) -> Result<Self> {
        let trained_on = train::digest(&config, &knowledge).filter(|_| training == Training::Yes);
        let encoder = untrained(checkpoint, &config, device)?;
        Self::new(config, knowledge, encoder, Origin::NewBase { has_trained: false }, trained_on)
    }

    /// A later one. Training that would give the weights that the store has is left out.
    pub fn next(
        store: &Path,
        old: &Contents,
        config: StoreConfig,
        knowledge: Knowledge,
        training: Training,
        device: &Device,
        watcher: &impl Watcher,
    ) -> Result<Self> {
        let trained_on = match training {
            Training::Yes => train::digest(&config, &knowledge),
            Training::No => old.trained_on.clone(),
        };
        if trained_on == old.trained_on {
            let encoder = old.encoder(store, &knowledge, device)?;
            return Self::new(config, knowledge, encoder, Origin::StoredModel, trained_on);
        }
        // Stores of versions 1 and 2 kept no base under a whole model.
        let lacks_original = old.base_has_trained || old.base.is_none() && old.trained_on.is_some();
        let original = lacks_original
            .then(|| {
                Checkpoint::find_adapted(&config.encoder.model, &config.encoder.adapters, watcher.download())
            })
            .map(|found| found.and_then(|checkpoint| untrained(&checkpoint, &config, device)));
        let mut notes = Vec::new();
        match original {
            Some(Ok(encoder)) => {
                return Self::new(config, knowledge, encoder, Origin::NewBase { has_trained: false }, trained_on);
            }
            Some(Err(error)) => notes.push(format!(
                "this store is from an earlier release, and starts from the weights that it had then, since the model \
                 that it was made from cannot be loaded: {error}"
            )),
            None => {}
        }
        let (part, origin) = match &old.base {
            Some(base) => (base, Origin::StoredBase),
            None => (&old.model, Origin::NewBase { has_trained: lacks_original }),
        };
        let encoder = untrained(&checkpoint_in(store, part)?, &config, device)?;
        require_width(store, &knowledge, &encoder)?;
        Ok(Self { notes, ..Self::new(config, knowledge, encoder, origin, trained_on)? })
    }

    fn new(
        config: StoreConfig,
        knowledge: Knowledge,
        encoder: Encoder,
        origin: Origin,
        trained_on: Option<String>,
    ) -> Result<Self> {
        let template = config.template(&encoder)?;
        Ok(Self { config, knowledge, encoder, template, notes: Vec::new(), check: None, origin, trained_on })
    }

    /// Fails on an example whose entities are too long for the model. A pair that a document only left unlabelled
    /// is dropped instead.
    pub fn require_room(&mut self, examples: &Examples) -> Result<()> {
        let template = &self.template;
        let too_long: Vec<_> = (examples.items.par_iter())
            .filter_map(|example| Some((example, template.mention(&example.mention).err()?)))
            .collect();
        if let Some((example, error)) = too_long.iter().find(|(example, _)| example.label.is_some()) {
            return Err(example.blame(error));
        }
        if !too_long.is_empty() {
            let dropped: HashSet<_> = too_long.iter().map(|(example, _)| &example.mention).collect();
            self.knowledge.negatives.retain(|stored| !dropped.contains(&stored.mention));
            self.notes.push(format!(
                "unlabelled pairs that are too long for the model were left out: {}",
                dropped.len()
            ));
        }
        Ok(())
    }

    /// Brings the check up to date, from the one that the store has.
    pub fn revise_check(
        &mut self,
        store: &Path,
        old: Option<&Contents>,
        training: Training,
        watcher: &impl Watcher,
    ) -> Result<()> {
        let Self { config, knowledge, encoder, .. } = &*self;
        let sources = Sources { store, config, knowledge, device: encoder.device(), watcher };
        let (check, note) = Check::following(old, &sources, training)?;
        self.check = check;
        self.notes.extend(note);
        Ok(())
    }

    pub fn stored_check(&self) -> Option<&StoredCheck> {
        self.check.as_ref().map(|check| &check.stored)
    }

    /// Trains if that is due, and brings the vectors up to date. Returns the steps taken.
    ///
    /// Training must not do plainly worse than no training, nor than `rival`.
    pub fn train_and_encode(&mut self, rival: Option<Probe>, watcher: &impl Watcher) -> Result<usize> {
        let Self { config, knowledge, encoder, template, notes, .. } = self;
        let is_new_encoder = self.origin != Origin::StoredModel;
        let mut probes = Vec::from_iter(rival.filter(|_| is_new_encoder));
        let mut steps = 0;
        if is_new_encoder && self.trained_on.is_some() {
            probes.push(Probe::of_encoder(knowledge, encoder, template)?);
            steps = train::train(encoder, config, knowledge, template, watcher)?;
            notes.extend(config.note_on_retired_settings());
        }
        knowledge.encode(encoder, template, is_new_encoder, watcher)?;
        probes.iter().try_for_each(|probe| probe.require_no_worse(knowledge))?;
        let memory_size = config.method.training().memory_size;
        if memory_size > 0 {
            for class in knowledge.relations.iter_mut().filter(|class| !class.examples.is_empty()) {
                keep_typical(&mut class.examples, memory_size);
            }
        }
        Ok(steps)
    }

    /// Makes it the store's state. If nothing has changed, the change before stays the one to undo.
    pub fn commit(&self, writer: &mut Writer, command: &str) -> Result<()> {
        let Self { config, knowledge, encoder, origin, trained_on, .. } = self;
        let relations: Vec<_> = knowledge.relations.iter().map(|class| class.relation.clone()).collect();
        let old = writer.manifest.contents.clone();
        if let Some(old) = old.as_ref().filter(|_| *origin == Origin::StoredModel)
            && old.config == *config
            && old.relations == relations
            && old.check.as_ref() == self.stored_check()
            && Knowledge::stored_lines(&writer.store, old)? == knowledge.lines()
        {
            return Ok(());
        }
        writer.commit(command, |staging| {
            let model = match &old {
                Some(old) if *origin == Origin::StoredModel => old.model.clone(),
                _ => staging.add_part("model", |folder| encoder.save(folder))?,
            };
            let earlier_commit = old.as_ref().and_then(|old| old.model_commit.clone());
            let model_commit = encoder.checkpoint().commit().map(String::from).or(earlier_commit);
            let is_own_base = trained_on.is_none() && config.encoder.lora_rank == 0;
            let (base, base_has_trained) = match (*origin, old) {
                (Origin::NewBase { has_trained: false }, _) if is_own_base => (None, false),
                (Origin::NewBase { has_trained }, _) => (
                    Some(staging.add_part("base", |folder| encoder.checkpoint().copy_to(folder))?),
                    has_trained,
                ),
                (_, old) => old.map_or((None, false), |old| (old.base, old.base_has_trained)),
            };
            Ok(Contents {
                config: config.clone(),
                relations,
                knowledge: staging.add_part("knowledge", |folder| knowledge.write(folder))?,
                model,
                base,
                trained_on: trained_on.clone(),
                base_has_trained,
                model_commit,
                check: self.check.as_ref().map(|check| check.stage(staging)).transpose()?,
            })
        })
    }
}

fn untrained(checkpoint: &Checkpoint, config: &StoreConfig, device: &Device) -> Result<Encoder> {
    let mut encoder = Encoder::load_as(checkpoint, &config.encoder, device)?;
    encoder.initialize(&mut Random::seed_from_u64(config.seed))?;
    Ok(encoder)
}

fn keep_typical(examples: &mut Vec<StoredExample>, count: usize) {
    let vectors: Vec<_> = examples.iter().flat_map(|stored| &stored.vector).copied().collect();
    let typical: HashSet<_> = most_typical(&vectors, examples[0].vector.len(), count).into_iter().collect();
    let mut places = 0..;
    examples.retain(|_| places.next().is_some_and(|place| typical.contains(&place)));
}
