//! Adding examples to a store.

use super::knowledge::Knowledge;
use super::probe::Probe;
use super::revision::Revision;
use super::{Changes, Examples, Overview, StoreConfig, Training, Watcher, Writer, notes};
use crate::Result;
use crate::config::Overrides;
use crate::engine::Device;

/// Comparing every relation with every other would take time that grows with the square of their number.
const MOST_COMPARED: usize = 200;

/// What one call of [`Writer::learn`] did.
#[derive(Clone, Debug, PartialEq)]
pub struct Learned {
    /// The store as it is now. Look-alikes are given for at most 200 relations, those with new examples first.
    pub overview: Overview,
    /// What became of the examples.
    pub changes: Changes,
    /// The training steps taken.
    pub steps: usize,
    /// What the user should know, such as a label that looks like a slip.
    pub notes: Vec<String>,
}

impl Writer {
    /// Adds examples of new or known relations. `overrides` choose the model of a new store, and may change how an
    /// existing one trains; the store remembers them. After an error the store is as it was. Training that makes it
    /// plainly worse on its own examples is such an error.
    pub fn learn(
        &mut self,
        examples: Examples,
        overrides: &Overrides,
        training: Training,
        device: &Device,
        watcher: impl Watcher,
    ) -> Result<Learned> {
        let (mut revision, changes) = match &self.manifest.contents {
            Some(old) => {
                let mut knowledge = old.knowledge(&self.store)?;
                let config = old.config.changed(overrides)?;
                let changes = knowledge.add(&examples)?;
                (Revision::next(&self.store, old, config, knowledge, training, device, &watcher)?, changes)
            }
            None => {
                StoreConfig::check(overrides)?;
                let checkpoint = overrides.checkpoint(watcher.download())?;
                let config = StoreConfig::resolve(&checkpoint, overrides)?;
                let mut knowledge = Knowledge::new(config.for_store()?.representations());
                let changes = knowledge.add(&examples)?;
                (Revision::first(&checkpoint, config, knowledge, training, device)?, changes)
            }
        };
        revision.require_room(&examples)?;

        // Other settings may be a mistake. With the same ones, only the new examples can lower the old ones' score.
        let has_new_settings =
            self.manifest.contents.as_ref().is_some_and(|old| old.config != revision.config);
        let rival = has_new_settings.then(|| Probe::of_store(&revision.knowledge)).transpose()?;
        revision.revise_check(&self.store, self.manifest.contents.as_ref(), training, &watcher)?;
        let steps = revision.train_and_encode(rival, &watcher)?;
        revision.commit(self, "learn")?;

        let Revision { knowledge, encoder, mut notes, check, .. } = revision;
        notes.extend(notes::near_misses(&knowledge, changes.known_before));
        notes.extend(notes::unused_descriptions(&knowledge, &examples));
        notes.extend(notes::earlier_labels(&knowledge, &examples));
        notes.extend(notes::cut_words(&examples));
        notes.extend(notes::unreadable(&examples, encoder.tokenizer()));
        let mut compared: Vec<_> = (0..knowledge.relations.len()).collect();
        if compared.len() > MOST_COMPARED {
            compared.sort_by_key(|&number| changes.added[number] == 0);
            compared.truncate(MOST_COMPARED);
            notes.push(format!(
                "look-alikes were sought for {MOST_COMPARED} relations; `relata relations` has them all"
            ));
        }
        Ok(Learned {
            overview: knowledge.overview(&compared, check.map(|check| check.stored).as_ref())?,
            changes,
            steps,
            notes,
        })
    }
}
