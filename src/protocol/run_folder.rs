//! The folder of one experiment, which keeps its finished seeds across interruptions.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ContinualConfig, Results, Run};
use crate::data::write_json;
use crate::error::InFile;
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
        fs::create_dir_all(folder).in_file(folder)?;
        let lock = File::options().create(true).append(true).open(folder.join(".lock")).in_file(folder)?;
        // Some cluster file systems have no locks at all, which is no reason to refuse the run.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::file(
                folder,
                "another relata is writing here; wait for it, or choose another --out",
            ));
        }
        let path = folder.join("results.json");
        let runs = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            bytes => {
                let earlier = parse(&path, &bytes.in_file(&path)?)?;
                if let Some(difference) = difference(&earlier, config, &data_sha256) {
                    return Err(Error::file(
                        &path,
                        format!("these results were made with {difference}; choose another --out"),
                    ));
                }
                earlier.runs
            }
        };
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

fn parse(path: &Path, bytes: &[u8]) -> Result<Results> {
    let damaged = |reason: &dyn ToString| {
        Error::file(
            path,
            format!(
                "this is not a whole results file of relata's ({}); choose another --out",
                reason.to_string()
            ),
        )
    };
    let json: Value = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
    if let Some(version) =
        json["format_version"].as_u64().filter(|&version| version > Results::FORMAT_VERSION.into())
    {
        return Err(Error::file(
            path,
            format!("format version {version} is newer than this relata; upgrade it"),
        ));
    }
    let results = Results::deserialize(json).map_err(|error| damaged(&error))?;
    match results.runs.iter().find(|run| run.accuracy.len() != results.config.tasks) {
        Some(run) => Err(damaged(&format!("seed {} lacks some tasks", run.seed))),
        None => Ok(results),
    }
}

/// What sets earlier results apart from the run at hand. Seeds do not: more may be added.
fn difference(earlier: &Results, config: &ContinualConfig, data_sha256: &str) -> Option<String> {
    let (old, new) = (json!(earlier.config), json!(config));
    let changed = old.as_object()?.iter().filter(|(key, value)| *key != "seeds" && new[key] != **value);
    let changed: Vec<_> = changed.map(|(key, value)| format!("{key} = {value}, not {}", new[key])).collect();
    if changed.is_empty() {
        return (earlier.data_sha256 != data_sha256).then(|| "other data".into());
    }
    Some(changed.join(", and "))
}
