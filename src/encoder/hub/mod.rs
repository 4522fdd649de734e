//! One model's files on the Hugging Face Hub.
// Without downloads, the cache is only read.
#![cfg_attr(not(feature = "download"), allow(dead_code))]

mod cache;
#[cfg(feature = "download")]
mod download;
mod integrity;
#[cfg(feature = "download")]
mod online;
#[cfg(feature = "download")]
mod server;
mod settings;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Error, Result};
use cache::Cache;
use settings::Settings;

/// Is told the bytes done and in all.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Gives a file's path from its name, or `None` if the model has no such file.
pub type Locate<'a> = &'a dyn Fn(&str) -> Result<Option<PathBuf>>;

/// Every other file is required, or has an equivalent. A model loads without this one, and may then split text wrongly.
const OPTIONAL_FILE: &str = "tokenizer_config.json";

pub struct Hub {
    id: String,
    /// A branch, a tag or a commit.
    revision: String,
    settings: Settings,
    cache: Cache,
    progress: Progress,
}

impl Hub {
    pub fn new(source: &str, progress: Progress) -> Result<Self> {
        let (id, revision) = source.split_once('@').unwrap_or((source, "main"));
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !id.splitn(2, '/').chain(revision.split('/')).all(is_name) {
            return Err(Error::Model(format!("{source} is neither a folder nor a Hub id")));
        }
        let settings = Settings::from_environment();
        Ok(Self {
            id: id.into(),
            revision: revision.into(),
            cache: Cache::new(&settings.cache, id),
            settings,
            progress,
        })
    }

    /// Runs `gather` on the cached files and, if those are not enough, on the Hub's.
    pub fn with_files<T>(&self, gather: impl Fn(Locate) -> Result<T>) -> Result<T> {
        let commit = self.cache.commit(&self.revision);
        let wanting = RefCell::new(Vec::new());
        let cached = gather(&|name| {
            let found = commit.as_ref().map_or(Ok(None), |commit| self.cached(commit, name));
            let is_absent = |commit: &String| self.cache.absence_marker(commit, name).exists();
            if !matches!(found, Ok(Some(_))) && !commit.as_ref().is_some_and(is_absent) {
                wanting.borrow_mut().push(name.to_owned());
            }
            found
        });
        let wanting = wanting.into_inner();
        match cached {
            _ if wanting.is_empty() => cached,
            Ok(found) if self.settings.is_offline || !wanting.iter().any(|name| name == OPTIONAL_FILE) => {
                Ok(found)
            }
            Ok(found) => Ok(self.online(gather).unwrap_or(found)),
            Err(error) if self.settings.is_offline => Err(Error::Download(format!(
                "HF_HUB_OFFLINE is set, and the cache in {} is not enough: {error}",
                self.cache.folder().display()
            ))),
            Err(_) => self.online(gather),
        }
    }

    fn cached(&self, commit: &str, name: &str) -> Result<Option<PathBuf>> {
        let path = self.cache.snapshot_file(commit, name);
        if !path.exists() {
            return Ok(None);
        }
        if !integrity::is_sound(&path, name) {
            return Err(Error::file(&path, "this file is damaged; a run with the network fetches it again"));
        }
        Ok(Some(path))
    }

    #[cfg(not(feature = "download"))]
    fn online<T>(&self, _gather: impl Fn(Locate) -> Result<T>) -> Result<T> {
        Err(Error::Download(format!(
            "{} is neither a folder nor in the cache, and this build lacks the feature `download`",
            self.id
        )))
    }
}
