//! Changing a store so that a kill or a full disk leaves the old one or the new one, whole.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::Overview;
use super::knowledge::Knowledge;
use super::manifest::{self, Contents, Manifest, Part};
use crate::data::{Relation, claim_folder};
use crate::error::InFile;
use crate::{Error, Result};

/// What the names of a store's folders begin with. Each ends in the generation that wrote it.
const KINDS: [&str; 3] = ["knowledge", "model", "base"];

/// The right to change a store, which only one process has at a time.
pub struct Writer {
    pub(super) store: PathBuf,
    pub(super) manifest: Manifest,
    _lock: File,
}

impl Writer {
    /// Opens a store, or prepares one in a folder that is new or empty.
    pub fn create(store: &Path) -> Result<Self> {
        let read = || {
            if store.join(manifest::FILE).exists() {
                Manifest::read(store)
            } else {
                Ok(Manifest::new(0, None))
            }
        };
        // Once before the lock, so that a folder with someone else's store.json gets no lock file.
        read()?;
        let lock = claim_folder(store, manifest::FILE)?;
        Ok(Self { store: store.to_owned(), manifest: read()?, _lock: lock })
    }

    /// Opens a store that exists.
    pub fn open(store: &Path) -> Result<Self> {
        Manifest::read(store).and_then(|_| Self::create(store))
    }

    /// Removes relations and their examples, or none of them if one is unknown. `no_relation` removes those examples.
    ///
    /// The encoder's weights stay as they are.
    pub fn forget(&mut self, labels: &[impl AsRef<str>]) -> Result<Overview> {
        let contents = self.manifest.contents(&self.store)?.clone();
        let mut knowledge = Knowledge::read(&self.store, &contents)?;
        let (known, keys): (_, Vec<_>) =
            (knowledge.numbers(), labels.iter().map(|label| Relation::key(label.as_ref())).collect());
        for (label, key) in labels.iter().map(AsRef::as_ref).zip(&keys) {
            if Relation::is_none(label) {
                knowledge.negatives.clear();
            } else if !known.contains_key(key) {
                return Err(Error::file(
                    &self.store,
                    format!("it has no relation {label:?}; `relata relations` lists those it has"),
                ));
            }
        }
        knowledge.relations.retain(|class| !keys.contains(&Relation::key(&class.relation.id)));

        self.commit(|writer| {
            let relations = knowledge.relations.iter().map(|class| class.relation.clone()).collect();
            Ok(Contents {
                knowledge: writer.add_part("knowledge", |folder| knowledge.write(folder))?,
                relations,

                ..contents
            })
        })?;
        knowledge.overview()
    }

    /// Makes the store what `build` returns, which may [add parts](Self::add_part).
    pub(super) fn commit(&mut self, build: impl FnOnce(&Self) -> Result<Contents>) -> Result<()> {
        if self.manifest.generation == 0 {
            // From here on, whatever a kill leaves in the folder is known to be ours.
            self.manifest.write(&self.store)?;
        }
        self.sweep()?;
        let outcome = build(self).and_then(|contents| {
            Manifest::new(self.manifest.generation + 1, Some(contents)).write(&self.store)
        });
        // Whichever store the disk now has, the other's folders go.
        self.manifest = Manifest::read(&self.store)?;
        // A folder that a reader holds open may not go yet; the next writer sweeps again.
        let _ = self.sweep();
        outcome
    }

    pub(super) fn add_part(&self, kind: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<Part> {
        assert!(KINDS.contains(&kind));
        let name = format!("{kind}-{}", self.manifest.generation + 1);
        let folder = self.store.join(&name);
        fs::create_dir(&folder).in_file(&folder)?;
        write(&folder).and_then(|()| crate::data::sync_folder(&self.store))?;
        Part::of(&self.store, name)
    }

    /// Removes the folders of other generations.
    fn sweep(&self) -> Result<()> {
        let live: Vec<_> =
            self.manifest.contents.iter().flat_map(Contents::parts).map(|part| &part.folder).collect();
        for entry in fs::read_dir(&self.store).in_file(&self.store)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let generation = name
                .split_once('-')
                .filter(|(kind, _)| KINDS.contains(kind))
                .and_then(|(_, number)| number.parse::<u64>().ok());
            if generation.is_some_and(|generation| generation <= self.manifest.generation + 1)
                && !live.contains(&&name)
            {
                fs::remove_dir_all(entry.path()).in_file(&entry.path())?;
            }
        }
        Ok(())
    }
}
