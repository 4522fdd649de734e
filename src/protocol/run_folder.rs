//! The folder of one experiment, which keeps its finished seeds across interruptions.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::{ContinualConfig, Results, Run};
use crate::data::{lock_folder, read_versioned, write_json};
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
        let (lock, path, mut runs) = (lock_folder(folder)?, folder.join("results.json"), Vec::new());
        if path.exists() {
            let earlier: Results = read_versioned(&path, Results::FORMAT_VERSION)?;
            if let Some(run) = earlier.runs.iter().find(|run| run.accuracy.len() != earlier.config.tasks) {
                return Err(Error::file(
                    &path,
                    format!("this is damaged: seed {} lacks some tasks", run.seed),
                ));
            }
            // More seeds may be added.
            require_same(&path, (&earlier.config, &earlier.data_sha256), (config, &data_sha256), "seeds")?;
            runs = earlier.runs;
        }
        Ok(Self { path, results: Results::new(config, data_sha256, runs), _lock: lock })
    }

    /// The runs finished so far.
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// Adds the run of a new seed, and rewrites `results.json` whole.
    pub fn add(&mut self, run: Run) -> Result<()> {
        let Results { config, data_sha256, runs, .. } = &self.results;
        self.results = Results::new(config, data_sha256.clone(), runs.iter().cloned().chain([run]).collect());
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
