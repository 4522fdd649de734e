//! Gathering run folders into experiments that may be compared.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::published::Published;
use crate::data::Family;
use crate::encoder::EncoderConfig;
use crate::error::InFile;
use crate::method::RelataConfig;
use crate::protocol::{ContinualConfig, Method, Results, Run};
use crate::{Error, Result};

/// The results of some run folders. Seeds are averaged only where the data and every other setting agree.
pub struct Comparison {
    pub(super) sections: Vec<Section>,
}

/// The experiments on one set of data.
pub(super) struct Section {
    pub title: String,
    pub experiments: Vec<Labelled>,
    pub published: Option<&'static Published>,
}

pub(super) struct Labelled {
    pub label: String,
    pub results: Results,
}

/// Each seed's run, and the file that it came from.
type Seeds<'a> = BTreeMap<u64, (&'a Path, Run)>;

impl Comparison {
    /// Reads each folder's `results.json` and, as in a sweep, those of the folders directly in it.
    pub fn read(folders: &[impl AsRef<Path>]) -> Result<Self> {
        let files: Vec<_> =
            folders.iter().map(|folder| find_results(folder.as_ref())).collect::<Result<_>>()?;
        Self::of_files(&files.concat())
    }

    /// Reads just these `results.json` files.
    pub fn of_files(files: &[PathBuf]) -> Result<Self> {
        // By data and then by config, each in the order given.
        let mut merged: Vec<Vec<(Results, Seeds)>> = Vec::new();
        for path in files {
            let mut results = Results::read(path)?;
            let runs = std::mem::take(&mut results.runs);
            if runs.is_empty() {
                return Err(Error::file(path, "it has no finished seed"));
            }
            results.config.seeds.clear();
            let section =
                find_or_add(&mut merged, |known| known[0].0.data_sha256 == results.data_sha256, Vec::new);
            let (known, seeds) = find_or_add(
                section,
                |(known, _)| known.config == results.config,
                || (results.clone(), BTreeMap::new()),
            );
            if known.relations.is_empty() {
                known.relations = results.relations;
            }
            for run in runs {
                match seeds.entry(run.seed) {
                    Entry::Vacant(free) => drop(free.insert((path, run))),
                    Entry::Occupied(taken) if taken.get().1.accuracy == run.accuracy => {}
                    Entry::Occupied(taken) => {
                        let (seed, other) = (run.seed, taken.get().0.display());
                        return Err(Error::file(
                            path,
                            format!("seed {seed} is also in {other}, with other results; leave one out"),
                        ));
                    }
                }
            }
        }
        let experiment = |(results, seeds): (Results, Seeds)| {
            results.with_runs(seeds.into_values().map(|(_, run)| run).collect())
        };
        Ok(Self {
            sections: merged
                .into_iter()
                .map(|all| Section::new(all.into_iter().map(experiment).collect()))
                .collect(),
        })
    }

    /// Each experiment, with all of its seeds.
    pub fn experiments(&self) -> impl Iterator<Item = &Results> {
        self.sections.iter().flat_map(|section| &section.experiments).map(|experiment| &experiment.results)
    }
}

impl Section {
    fn new(all: Vec<Results>) -> Self {
        let published = all.iter().find_map(Published::of);
        let (name, digest) = (published.map_or("Data", |known| &known.name), &all[0].data_sha256);
        let model = &all[0].config.encoder.model;
        let has_one_model = all.iter().all(|results| results.config.encoder.model == *model);
        let shared = if has_one_model { format!(", {model}") } else { String::new() };
        let title = format!("{name}, {} split ({digest:.8}){shared}", all[0].config.split);
        // Where one method has several configs, their labels show every key in which they differ.
        let (mut firsts, mut differing) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for config in all.iter().map(|results| json!(results.config)) {
            let method = config["method"].to_string();
            let keys = changed_keys(&config, firsts.entry(method.clone()).or_insert(config.clone()));
            let known = differing.entry(method).or_default();
            known.extend(keys.into_iter().filter(|key| !known.contains(key)).collect::<Vec<_>>());
        }
        let labelled = |results: Results| {
            let config = json!(results.config);
            let (unusual, differing) =
                (unusual_keys(&results.config), &differing[&config["method"].to_string()]);
            let shown = config
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| unusual.contains(key) || differing.contains(key));
            let shown = shown.filter(|(key, _)| !has_one_model || *key != "model");
            let settings: String = shown.map(|(key, value)| format!(", {key}={}", plain(value))).collect();
            Labelled { label: plain(&config["method"]) + &settings, results }
        };
        Self { title, experiments: all.into_iter().map(labelled).collect(), published }
    }

    /// The most tasks that any row has.
    pub fn tasks(&self) -> usize {
        self.experiments.iter().map(|experiment| experiment.results.mean.len()).max().unwrap_or(0)
    }
}

pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The keys that are not at the method's defaults. Those depend on the data and the model, so the nearest set counts.
fn unusual_keys(config: &ContinualConfig) -> Vec<String> {
    let against = |(family, is_decoder)| {
        let defaults = ContinualConfig {
            encoder: EncoderConfig::default(),
            joint: config.method == Method::Joint,
            sirus: config.method.training(family, is_decoder, &config.encoder),
            relata: RelataConfig::default(),
            ..config.clone()
        };
        changed_keys(&json!(config), &json!(defaults))
    };
    let kinds =
        [false, true].into_iter().flat_map(|decoder| [(Family::FewRel, decoder), (Family::Tacred, decoder)]);
    kinds.map(against).min_by_key(Vec::len).expect("there are four")
}

fn changed_keys(config: &Value, other: &Value) -> Vec<String> {
    let changed = config
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| *key != "seeds" && other[key] != **value);
    changed.map(|(key, _)| key.clone()).collect()
}

fn find_or_add<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    match items.iter().position(is_it) {
        Some(place) => &mut items[place],
        None => items.push_mut(new()),
    }
}

fn find_results(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = vec![folder.to_owned()];
    for entry in fs::read_dir(folder).in_file(folder)? {
        folders.push(entry.in_file(folder)?.path());
    }
    folders.sort();
    let files: Vec<_> =
        folders.iter().map(|folder| folder.join(Results::FILE)).filter(|file| file.is_file()).collect();
    if files.is_empty() {
        return Err(Error::file(
            folder,
            "there is no results.json here; give a folder that `relata continual` has written",
        ));
    }
    Ok(files)
}
