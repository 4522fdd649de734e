//! Forgetting relations, renaming them, and taking a change back.

use std::collections::HashSet;

use super::knowledge::{Class, Knowledge};
use super::revision::Revision;
use super::{Overview, Training, Watcher, Writer};
use crate::data::{LabelIndex, Relation, nearest_label};
use crate::engine::Device;
use crate::{Error, Result};

/// What [`Writer::forget`] or [`Writer::rename`] did.
#[derive(Clone, Debug, PartialEq)]
pub struct Edited {
    /// The store as it is now.
    pub overview: Overview,
    /// What the user should know.
    pub notes: Vec<String>,
}

/// What [`Writer::undo`] did.
#[derive(Clone, Debug, PartialEq)]
pub struct Undone {
    /// The store as it is now.
    pub overview: Overview,
    /// The change that was taken back: `learn`, `forget`, `rename` or `undo`.
    pub command: String,
}

impl Writer {
    /// Removes relations and their examples, or none of them if one is unknown. `no_relation` removes those examples.
    ///
    /// With [`Training::Yes`], a store that has trained does so anew, and its weights keep nothing of them.
    pub fn forget(
        &mut self,
        labels: &[impl AsRef<str>],
        training: Training,
        device: &Device,
        watcher: impl Watcher,
    ) -> Result<Edited> {
        let mut knowledge = self.manifest.contents(&self.store)?.knowledge(&self.store)?;
        let numbers = knowledge.numbers();
        let mut forgotten = HashSet::new();
        for label in labels.iter().map(AsRef::as_ref) {
            if numbers.get(label).is_none() && Relation::is_none(label) {
                knowledge.negatives.clear();
            } else {
                forgotten.insert(self.number_of(label, &numbers, &knowledge)?);
            }
        }
        let mut number = 0..;
        knowledge.relations.retain(|_| number.next().is_some_and(|number| !forgotten.contains(&number)));
        self.finish_edit("forget", knowledge, training, device, &watcher)
    }

    /// Gives a relation another label. If the store has that one too, the two become one relation. If it is
    /// `no_relation`, the examples become examples of none.
    pub fn rename(
        &mut self,
        old: &str,
        new: &str,
        training: Training,
        device: &Device,
        watcher: impl Watcher,
    ) -> Result<Edited> {
        let new = new.trim();
        if Relation::is_missing(new) {
            return Err(Error::Input(format!("{new:?} cannot be a relation's label")));
        }
        let mut knowledge = self.manifest.contents(&self.store)?.knowledge(&self.store)?;
        let numbers = knowledge.numbers();
        let from = self.number_of(old, &numbers, &knowledge)?;
        match numbers.get(new).filter(|&into| into != from) {
            Some(into) => {
                let merged = knowledge.relations.remove(from);
                knowledge.relations[into - usize::from(into > from)].absorb(merged);
            }
            None if Relation::is_none(new) => knowledge.make_negative(from),
            None => knowledge.relations[from].relabel(new),
        }
        self.finish_edit("rename", knowledge, training, device, &watcher)
    }

    /// Brings back the store as it was before its last change. That is a change too, so a second call takes it back.
    pub fn undo(&mut self) -> Result<Undone> {
        let store = self.store.clone();
        let previous = self.manifest.previous.clone().ok_or_else(|| {
            Error::file(&store, "there is nothing to undo, since the store has no earlier state")
        })?;
        self.commit("undo", |_| Self::restore(&store, &previous.contents).map(|()| previous.contents))?;
        Ok(Undone { overview: Overview::open(&store)?, command: previous.command })
    }

    fn number_of(&self, label: &str, numbers: &LabelIndex, knowledge: &Knowledge) -> Result<usize> {
        numbers.get(label).ok_or_else(|| {
            let nearest =
                nearest_label(label, knowledge.relations.iter().map(|class| class.relation.id.as_str()));
            let advice = nearest.map_or(String::new(), |nearest| format!("; the nearest is {nearest:?}"));
            Error::file(&self.store, format!("it has no relation {label:?}{advice}"))
        })
    }

    fn finish_edit(
        &mut self,
        command: &str,
        knowledge: Knowledge,
        training: Training,
        device: &Device,
        watcher: &impl Watcher,
    ) -> Result<Edited> {
        let old = self.manifest.contents(&self.store)?;
        let training = if old.has_trained() { training } else { Training::No };
        let mut revision =
            Revision::next(&self.store, old, old.config.clone(), knowledge, training, device, watcher)?;
        revision.revise_check(&self.store, Some(old), training, watcher)?;
        revision.train_and_encode(None, watcher)?;
        revision.commit(self, command)?;
        Ok(Edited {
            overview: revision.knowledge.whole_overview(revision.stored_check())?,
            notes: revision.notes,
        })
    }
}

impl Class {
    /// A name that came from the old label follows it.
    fn relabel(&mut self, label: &str) {
        let Relation { id, name, .. } = &mut self.relation;
        if *name == Relation::labelled(id).name {
            *name = Relation::labelled(label).name;
            self.vector.clear();
        }
        *id = label.into();
    }

    fn absorb(&mut self, other: Self) {
        let own: HashSet<_> = self.examples.iter().map(|stored| stored.mention.clone()).collect();
        self.examples.extend(other.examples.into_iter().filter(|stored| !own.contains(&stored.mention)));
        self.reversed.clear();
        if self.relation.statement.is_empty() {
            self.relation.statement = other.relation.statement;
        }
        if self.relation.description.is_empty() {
            self.relation.description = other.relation.description;
            self.vector.clear();
        }
    }
}

impl Knowledge {
    /// A pair that has another relation too keeps that one.
    fn make_negative(&mut self, number: usize) {
        let examples = self.relations.remove(number).examples;
        let labelled: HashSet<_> =
            self.relations.iter().flat_map(|class| &class.examples).map(|stored| &stored.mention).collect();
        self.negatives.extend(examples.into_iter().filter(|stored| !labelled.contains(&stored.mention)));
    }
}
