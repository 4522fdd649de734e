//! Gathering run folders into experiments that may be compared.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};

use super::section::Section;
use crate::error::InFile;
use crate::protocol::{Results, Run};
use crate::{Error, Result};

/// The results of some run folders. Seeds are averaged only where the data and every other setting agree.
pub struct Comparison {
    pub(super) sections: Vec<Section>,
}

/// Each seed's run, and the file that it came from.
type Seeds<'a> = BTreeMap<u64, (&'a Path, Run)>;

impl Comparison {
    /// Reads each folder's `results.json` and, as in a sweep, those of the folders directly in it. A file is read as it is.
    pub fn read(folders: &[impl AsRef<Path>]) -> Result<Self> {
        let files: Vec<_> =
            folders.iter().map(|folder| find_results(folder.as_ref())).collect::<Result<_>>()?;
        Self::of_files(&files.concat())
    }

    fn of_files(files: &[PathBuf]) -> Result<Self> {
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
                |(known, _)| known.config == results.config && known.places_sha256 == results.places_sha256,
                || (results.clone(), BTreeMap::new()),
            );
            if known.relations.is_empty() {
                known.relations = results.relations;
            }
            for run in runs {
                match seeds.entry(run.seed) {
                    Entry::Vacant(free) => drop(free.insert((path, run))),
                    // A run of version 1 has no confusions, so its twin may add them.
                    Entry::Occupied(mut taken) if taken.get().1.accuracy == run.accuracy => {
                        if taken.get().1.confusion.is_empty() {
                            taken.insert((path, run));
                        }
                    }
                    Entry::Occupied(taken) => {
                        let seed = run.seed;
                        let other = taken.get().0.display();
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

fn find_or_add<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    match items.iter().position(is_it) {
        Some(place) => &mut items[place],
        None => items.push_mut(new()),
    }
}

fn find_results(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.is_file() {
        return Ok(vec![folder.to_owned()]);
    }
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
