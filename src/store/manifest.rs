//! `store.json`: the one file that says which others make up the store.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Component, Path};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::StoreConfig;
use super::knowledge::Knowledge;
use crate::data::{Relation, read_versioned, write_json};
use crate::encoder::{Checkpoint, Encoder};
use crate::engine::{Device, map_file};
use crate::error::InFile;

use crate::{Error, Result};

pub const FILE: &str = "store.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    format_version: u32,
    /// Counts the changes. New folders have it in their names.
    pub generation: u64,
    /// `None` until the first `learn` has finished.
    #[serde(deserialize_with = "Option::deserialize")]
    pub contents: Option<Contents>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub config: StoreConfig,

    pub relations: Vec<Relation>,

    /// The examples and their vectors.
    pub knowledge: Part,
    /// A whole model, or an adapter.
    pub model: Part,
    /// For an adapter, the model under it.
    pub base: Option<Part>,
}

/// A folder of the store, which never changes once it is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub folder: String,
    /// The CRC-32 of each file in it.
    crc32: BTreeMap<String, u32>,
}

impl Manifest {
    const FORMAT_VERSION: u32 = 2;

    pub fn new(generation: u64, contents: Option<Contents>) -> Self {
        Self { format_version: Self::FORMAT_VERSION, generation, contents }
    }

    pub fn read(store: &Path) -> Result<Self> {
        if !store.join(FILE).is_file() {
            let reason =
                if store.exists() { format!("it has no {FILE}") } else { "there is no such folder".into() };
            return Err(Error::file(
                store,
                format!("this is not a store: {reason}; `relata learn` makes one"),
            ));
        }
        read_versioned(&store.join(FILE), Self::FORMAT_VERSION)
    }

    pub fn write(&self, store: &Path) -> Result<()> {
        write_json(&store.join(FILE), self)
    }

    /// Runs `read` on the store as it is now. If a writer takes its files away meanwhile, it runs again on the new one.
    pub fn with_latest<T>(store: &Path, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        loop {
            let manifest = Self::read(store)?;
            let outcome = read(&manifest);
            if outcome.is_ok() || Self::read(store)?.generation == manifest.generation {
                return outcome;
            }
        }
    }

    pub fn contents(&self, store: &Path) -> Result<&Contents> {
        self.contents
            .as_ref()
            .ok_or_else(|| Error::file(store, "the store is empty, since its first `learn` has not finished"))
    }
}

impl Contents {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        [&self.knowledge, &self.model].into_iter().chain(&self.base)
    }

    /// What the store knows, and its encoder.
    pub fn load(&self, store: &Path, device: &Device) -> Result<(Knowledge, Encoder)> {
        let damaged =
            |reason: &dyn Display| Error::file(&store.join(FILE), format!("the store is damaged: {reason}"));
        self.config.validate().map_err(|error| damaged(&error))?;
        let (knowledge, encoder) = (Knowledge::read(store, self)?, self.encoder(store, device)?);
        if knowledge.background.len() != knowledge.views * encoder.width() {
            return Err(damaged(&"its vectors are not those of its method and model"));
        }
        Ok((knowledge, encoder))
    }

    fn encoder(&self, store: &Path, device: &Device) -> Result<Encoder> {
        self.base.iter().chain([&self.model]).try_for_each(|part| part.verify(store))?;
        let checkpoint =
            Checkpoint::from_copy(&store.join(&self.base.as_ref().unwrap_or(&self.model).folder))?;
        let mut encoder = Encoder::load_as(&checkpoint, &self.config.encoder, device)?;
        encoder.restore(&store.join(&self.model.folder)).map(|()| encoder)
    }
}

impl Part {
    /// Records the files that a folder has now.
    pub fn of(store: &Path, folder: String) -> Result<Self> {
        let (path, mut crc32) = (store.join(&folder), BTreeMap::new());
        for entry in fs::read_dir(&path).in_file(&path)? {
            let entry = entry.in_file(&path)?;
            crc32.insert(entry.file_name().to_string_lossy().into_owned(), checksum(&entry.path())?);
        }
        Ok(Self { folder, crc32 })
    }

    pub fn verify(&self, store: &Path) -> Result<()> {
        let is_plain = |name: &String| {
            matches!(Path::new(name).components().collect::<Vec<_>>()[..], [Component::Normal(_)])
        };
        if !self.crc32.keys().chain([&self.folder]).all(is_plain) {
            return Err(Error::file(
                &store.join(FILE),
                "the store is damaged: it names a file outside itself",
            ));
        }
        for (file, &expected) in &self.crc32 {
            let path = store.join(&self.folder).join(file);
            if !path.is_file() || checksum(&path)? != expected {
                let state = if path.is_file() { "is not as it was written" } else { "is missing" };
                return Err(Error::file(&path, format!("the store is damaged: this file {state}")));
            }
        }
        Ok(())
    }
}

fn checksum(path: &Path) -> Result<u32> {
    let contents = map_file(path)?;
    let pieces = contents.par_chunks(1 << 24).map(|piece| {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(piece);
        hasher
    });
    let whole = pieces.reduce(crc32fast::Hasher::new, |mut before, after| {
        before.combine(&after);
        before
    });
    Ok(whole.finalize())
}
