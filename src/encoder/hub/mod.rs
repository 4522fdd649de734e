//! One model's files on the Hugging Face Hub.

mod cache;
mod download;
mod integrity;
mod server;
mod settings;

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use ureq::http::StatusCode;

use crate::data::write_atomically;
use crate::{Error, Result};
use cache::Cache;
use download::Download;
use server::{Failure, Server};
use settings::Settings;

/// Is told the bytes done and in all.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Gives a file's path from its name, or `None` if the model has no such file.
pub type Locate<'a> = &'a dyn Fn(&str) -> Result<Option<PathBuf>>;

/// Every other file is required, or has an equivalent. A model loads without this one, and may then split text wrongly.
const OPTIONAL_FILE: &str = "tokenizer_config.json";

pub struct Hub {
    id: String,
    settings: Settings,
    cache: Cache,
    progress: Progress,
}

impl Hub {
    pub fn new(id: &str, progress: Progress) -> Result<Self> {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !id.splitn(2, '/').all(is_name) {
            return Err(Error::Model(format!("{id} is neither a folder nor a Hub id")));
        }
        let settings = Settings::from_environment();
        Ok(Self { id: id.to_owned(), cache: Cache::new(&settings.cache, id), settings, progress })
    }

    /// Runs `gather` on the cached files and, if those are not enough, on the Hub's.
    pub fn with_files<T>(&self, gather: impl Fn(Locate) -> Result<T>) -> Result<T> {
        let commit = self.cache.commit();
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

    fn online<T>(&self, gather: impl Fn(Locate) -> Result<T>) -> Result<T> {
        let server = Server::new(&self.settings);
        let commit = OnceCell::new();
        let found = gather(&|name| self.fetch(&server, &commit, name))?;
        // Only now, so that an interrupted download leaves an older snapshot in use.
        if let Some(commit) = commit.get() {
            self.cache.set_commit(commit)?;
        }
        Ok(found)
    }

    /// `commit` is that of the first file, which the others must share.
    fn fetch(&self, server: &Server, commit: &OnceCell<String>, name: &str) -> Result<Option<PathBuf>> {
        let wanted = match (server.ask(&self.id, name), commit.get()) {
            (Ok(wanted), _) => wanted,
            (Err(Failure::Status(StatusCode::NOT_FOUND)), Some(commit)) => {
                write_atomically(&self.cache.absence_marker(commit, name), &[])?;
                return Ok(None);
            }
            (Err(failure), _) => return Err(self.explain(name, failure)),
        };
        if *commit.get_or_init(|| wanted.commit.clone()) != wanted.commit {
            return Err(Error::Download(format!("{} changed while it was fetched; try again", self.id)));
        }
        if let Ok(Some(path)) = self.cached(&wanted.commit, name) {
            return Ok(Some(path));
        }
        let lock = self.cache.lock_file(&wanted.etag)?;
        let download =
            Download { server, cache: &self.cache, name, wanted: &wanted, progress: &self.progress };
        download.run(&lock).map_err(|failure| self.explain(name, failure))?;
        let path = self.cache.snapshot_file(&wanted.commit, name);
        self.cache.link(&wanted.etag, &path)?;
        Ok(Some(path))
    }

    fn explain(&self, name: &str, failure: Failure) -> Error {
        let id = &self.id;
        match failure {
            Failure::Status(StatusCode::NOT_FOUND | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                Error::Download(format!(
                    "{id} is not a folder, and the Hub will not serve its {name}; check the name, and if it is gated, \
                     accept its licence at https://huggingface.co/{id} and set HF_TOKEN"
                ))
            }
            Failure::Disk(error) => Error::file(self.cache.folder(), error),
            failure => Error::Download(format!("could not fetch {name} of {id}: {failure}")),
        }
    }
}
