//! The folder of one experiment, which keeps its finished seeds across interruptions.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::{ContinualConfig, Method, Results, Run};
use crate::data::{Benchmark, lock_folder, write_json};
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

    /// Takes in what the data's digest does not cover. Like [`open`](Self::open), it refuses other data.
    pub(super) fn describe(&mut self, benchmark: &Benchmark) -> Result<()> {
        let Results { config, places_sha256, relations, runs, .. } = &mut self.results;
        let places = if config.method == Method::Relata { benchmark.places_digest() } else { String::new() };
        if !runs.is_empty() {
            require_same(&self.path, (&(), places_sha256), (&(), &places), "")?;
        }
        (*places_sha256, *relations) = (places, benchmark.relations.clone());
        Ok(())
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
    let refuse = |cause: &str, remedy: &str| {
        Err(Error::file(path, format!("these results were made with {cause}; {remedy}choose another --out")))
    };
    let change = |key: &str| format!("{key} = {}, not {}", old[key], new[key]);
    // Another method has other defaults, which would bury the cause.
    if let Some(method) = old["method"].as_str().filter(|_| old["method"] != new["method"]) {
        return refuse(&change("method"), &format!("give --method {method}, or "));
    }
    let changes: Vec<_> = changed_keys(&old, &new).filter(|key| *key != free_key).map(change).collect();
    match (changes.is_empty(), earlier.1 == now.1) {
        (true, true) => Ok(()),
        (true, false) => refuse("other data", ""),
        (false, _) => refuse(&changes.join(", and "), ""),
    }
}

/// The keys of one config that another has other values for.
pub(crate) fn changed_keys<'a>(config: &'a Value, other: &Value) -> impl Iterator<Item = &'a str> {
    config
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| other[key] != **value)
        .map(|(key, _)| &key[..])
}
