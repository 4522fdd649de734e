//! The folder of one experiment, which keeps its finished seeds across interruptions.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::{ContinualConfig, Results, Run};
use crate::data::{Relation, lock_folder, write_json};
use crate::{Error, Result};

/// An output folder, locked against other writers for as long as this lives.
pub struct RunFolder {
    path: PathBuf,
    results: Results,
    _lock: File,
}

impl RunFolder {
    /// Creates the folder, or takes up its finished runs. Refuses one made with other settings or data.
    pub fn open(folder: &Path, config: &ContinualConfig, data_sha256: String) -> Result<Self> {
        let (lock, path) = (lock_folder(folder)?, folder.join(Results::FILE));
        let mut results = Results::new(config, data_sha256, Vec::new());
        if path.exists() {
            let earlier = Results::read(&path)?;
            // More seeds may be added.
            require_same(
                &path,
                (&earlier.config, &earlier.data_sha256),
                (config, &results.data_sha256),
                "seeds",
            )?;
            results = earlier.with_runs(earlier.runs.clone());
        }
        Ok(Self { path, results, _lock: lock })
    }

    /// Has the next write list these relations.
    pub(super) fn describe(&mut self, relations: &[Relation]) {
        self.results.relations = relations.to_vec();
    }

    /// The runs finished so far.
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// Adds the run of a new seed, and rewrites `results.json` whole.
    pub fn add(&mut self, run: Run) -> Result<()> {
        self.results = self.results.with_runs([&self.results.runs[..], &[run]].concat());
        write_json(&self.path, &self.results)
    }

    /// The folder for the adapter that a seed trains.
    pub fn adapter(&self, seed: u64) -> PathBuf {
        self.path.with_file_name(format!("adapter-{seed}"))
    }
}

/// Refuses to go on with the work in `path` under another config or with other data. One key may differ.
pub(super) fn require_same<T: Serialize>(
    path: &Path,
    earlier: (&T, &str),
    now: (&T, &str),
    free_key: &str,
) -> Result<()> {
    let (old, new) = (json!(earlier.0), json!(now.0));
    let changed =
        old.as_object().into_iter().flatten().filter(|(key, value)| *key != free_key && new[key] != **value);
    let mut changes: Vec<_> =
        changed.map(|(key, value)| format!("{key} = {value}, not {}", new[key])).collect();
    // Another method has other defaults, which would bury the cause.
    if changes.first().is_some_and(|first| first.starts_with("method ")) {
        changes.truncate(1);
    }
    if changes.is_empty() && earlier.1 != now.1 {
        changes.push("other data".into());
    }
    if changes.is_empty() {
        return Ok(());
    }
    Err(Error::file(
        path,
        format!("these results were made with {}; choose another --out", changes.join(", and ")),
    ))
}
