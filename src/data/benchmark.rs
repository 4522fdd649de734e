//! The continual benchmark of Qin and Joty (2022): relations, their tasks, and fixed examples.

use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Dealt, Mention, Place, Relation, table};
use crate::error::InFile;
use crate::{Error, Result};

/// Which sentences to measure accuracy on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// `test_0.txt`
    #[default]
    Test,
    /// `dev_0.txt`, for tuning.
    Dev,
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Test { "test" } else { "dev" })
    }
}

/// Which of the papers' benchmarks a folder is. Any other data counts as FewRel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    /// Relations from Wikidata.
    #[default]
    FewRel,
    /// Relations whose identifiers begin with `per:` or `org:`.
    Tacred,
}

impl Family {
    pub(crate) fn of(relations: &[Relation]) -> Self {
        let tacred = |relation: &Relation| {
            relation.id.get(..4).is_some_and(|start| ["per:", "org:"].contains(&&*start.to_ascii_lowercase()))
        };
        if relations.iter().all(tacred) { Self::Tacred } else { Self::FewRel }
    }
}

/// A labelled mention.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Example {
    /// The sentence and its entities.
    pub mention: Mention,
    /// An index into [`Benchmark::relations`].
    pub relation: usize,
    /// Where it stands in its file.
    pub place: Place,
}

/// The examples of one file.
#[derive(Clone, Debug)]
pub struct Examples {
    /// The file.
    pub path: PathBuf,
    /// Its examples, in order.
    pub items: Vec<Example>,
}

/// A split folder, such as `CFRLFewRel/CFRLdata_10_100_10_5`, with the relations from the folder above it; or a
/// file of examples that has been [dealt](Self::deal).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// Every relation.
    pub relations: Vec<Relation>,
    /// The relations of each task, by task number. The last task is learned first.
    pub tasks: Vec<Vec<usize>>,
    /// What is learned.
    pub train: Examples,
    /// What accuracy is measured on.
    pub held_out: Examples,
    /// How it was dealt, if it was.
    pub dealt: Option<Dealt>,
}

impl Benchmark {
    /// Reads and checks the whole benchmark.
    pub fn read(folder: &Path, split: Split) -> Result<Self> {
        if !folder.join("train_0.txt").is_file() {
            let message =
                "there is no train_0.txt here; give a split folder, such as CFRLFewRel/CFRLdata_10_100_10_5";
            return Err(Error::file(folder, message));
        }
        let tasks = read_tasks(&folder.join("../rel_index.npy"), &folder.join("rel_cluster_label_0.npy"))?;
        let count = tasks.iter().map(Vec::len).sum();
        let relations = read_relations(&folder.join("../relation_description.txt"), count)?;
        let train = read_examples(folder.join("train_0.txt"), count)?;
        let held_out = read_examples(folder.join(format!("{split}_0.txt")), count)?;

        let [taught, tested] = [&train, &held_out].map(|examples| {
            let mut present = vec![false; count];
            examples.items.iter().for_each(|example| present[example.relation] = true);
            present
        });
        if let Some(index) = taught.iter().position(|taught| !taught) {
            return Err(Error::file(
                &train.path,
                format!("relation {} ({}) has no example", index + 1, relations[index].name),
            ));
        }
        if let Some(task) = tasks.iter().position(|task| !task.iter().any(|&relation| tested[relation])) {
            return Err(Error::file(&held_out.path, format!("task {task} has no example")));
        }
        Ok(Self { relations, tasks, train, held_out, dealt: None })
    }

    /// Which paper's settings suit it.
    pub fn family(&self) -> Family {
        Family::of(&self.relations)
    }

    /// The SHA-256 of all that a run reads, wherever the files lie and however they were saved.
    pub fn digest(&self) -> String {
        let descriptions: Vec<_> = self.relations.iter().map(|relation| &relation.description).collect();
        let examples = [&self.train, &self.held_out].map(|examples| {
            let fields = examples.items.iter().map(|Example { mention, relation, .. }| {
                (relation, mention.text(), mention.head(), mention.tail())
            });
            fields.collect::<Vec<_>>()
        });
        sha256(&(descriptions, &self.tasks, examples))
    }

    /// The same for the entities' places, which [`digest`](Self::digest) leaves out.
    pub(crate) fn places_digest(&self) -> String {
        let examples = self.train.items.iter().chain(&self.held_out.items);
        sha256(&examples.map(|example| example.mention.spans()).collect::<Vec<_>>())
    }
}

fn sha256(content: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(content).expect("strings and numbers serialise")))
}

fn read_integers(path: &Path) -> Result<Vec<i64>> {
    let file = npyz::NpyFile::new(BufReader::new(File::open(path).in_file(path)?)).in_file(path)?;
    // NumPy's default integer had 32 bits on Windows before NumPy 2.
    match file.try_data::<i32>() {
        Ok(narrow) => narrow.map(|value| value.map(i64::from)).collect::<Result<_, _>>(),
        Err(file) => file.into_vec(),
    }
    .in_file(path)
}

fn read_tasks(index_path: &Path, labels_path: &Path) -> Result<Vec<Vec<usize>>> {
    let numbers = read_integers(index_path)?;
    let labels = read_integers(labels_path)?;
    let mut sorted = numbers.clone();
    sorted.sort_unstable();
    if sorted.is_empty() || !sorted.into_iter().eq(1..=numbers.len() as i64) {
        return Err(Error::file(
            index_path,
            format!("expected each relation number from 1 to {} once", numbers.len()),
        ));
    }
    if labels.len() != numbers.len() {
        return Err(Error::file(
            labels_path,
            format!("{} task numbers for {} relations", labels.len(), numbers.len()),
        ));
    }
    let mut pairs: Vec<_> = labels.into_iter().zip(numbers).collect();
    pairs.sort_unstable();
    (0..)
        .zip(pairs.chunk_by(|a, b| a.0 == b.0))
        .map(|(expected, task)| {
            if task[0].0 != expected {
                return Err(Error::file(
                    labels_path,
                    format!("tasks are numbered from 0 with no gaps, but there is task {}", task[0].0),
                ));
            }
            Ok(task.iter().map(|&(_, number)| number as usize - 1).collect())
        })
        .collect()
}

fn read_relations(path: &Path, count: usize) -> Result<Vec<Relation>> {
    let mut rows = table::read(path, 3, usize::MAX)?.1;
    // Rows are matched to relations by position, so only a plain title or header can be skipped safely.
    let is_heading = |(_, fields): &&table::Row| {
        fields.get(2).is_none_or(|third| third.eq_ignore_ascii_case("description"))
    };
    let headings = rows.iter().take(rows.len().saturating_sub(count)).take_while(is_heading).count();
    rows.drain(..headings);
    let numbered: Option<Vec<_>> =
        rows.iter().map(|(line, fields)| Some((*line, fields[0].parse::<usize>().ok()?))).collect();
    if let Some([_, (line, _)]) = numbered.unwrap_or_default().array_windows().find(|[a, b]| a.1 >= b.1) {
        return Err(Error::line(
            path,
            *line,
            "the ids are out of order; rows must be in the order of the relation numbers",
        ));
    }
    if rows.len() != count {
        let found = rows.len();
        return Err(Error::file(
            path,
            format!(
                "{found} rows, but rel_index.npy lists {count} relations; give one row each: id, name, description"
            ),
        ));
    }
    rows.into_iter()
        .map(|(line, fields)| match <[String; 3]>::try_from(fields) {
            Ok([id, name, description]) => Ok(Relation { id, name, description, ..Relation::default() }),
            Err(fields) => {
                let found = fields.len();
                Err(Error::line(
                    path,
                    line,
                    format!("expected 3 tab-separated fields (id, name, description), found {found}"),
                ))
            }
        })
        .collect()
}

fn read_examples(path: PathBuf, relations: usize) -> Result<Examples> {
    // A title or a header has no number where an example has its relation or its token indices.
    let is_heading = |(_, fields): &table::Row| {
        !fields[0].starts_with(|first: char| first.is_ascii_digit())
            && !fields.iter().any(|field| is_numbers(field))
    };
    let items = table::read(&path, 7, usize::MAX)?
        .1
        .into_iter()
        .skip_while(is_heading)
        .map(|(line, fields)| {
            parse_example(&fields, line, relations).map_err(|message| Error::line(&path, line, message))
        })
        .collect::<Result<_>>()?;
    Ok(Examples { path, items })
}

fn is_numbers(field: &str) -> bool {
    !field.is_empty() && field.split_whitespace().all(|word| word.parse::<usize>().is_ok())
}

fn parse_example(fields: &[String], line: usize, relations: usize) -> Result<Example, String> {
    let ([number, _candidates, text, head, head_indices, tail, tail_indices, ..], 7..=9) =
        (fields, fields.len())
    else {
        return Err(format!(
            "expected 9 tab-separated fields (the last two may be empty), found {}",
            fields.len()
        ));
    };
    let Some(number) = number.parse::<usize>().ok().filter(|number| (1..=relations).contains(number)) else {
        return Err(format!(
            "the first field must be a relation number from 1 to {relations}, not \"{number:.40}\""
        ));
    };
    for (name, field) in [("sentence", text), ("head", head), ("tail", tail)] {
        if field.is_empty() {
            return Err(format!("the {name} is empty"));
        }
    }
    // The indices also show that no field has slipped into its neighbour's place.
    for (name, field) in [("head", head_indices), ("tail", tail_indices)] {
        if !is_numbers(field) {
            return Err(format!("expected the {name}'s token indices, found \"{field:.40}\""));
        }
    }
    let spans = locate(text, head, head_indices).zip(locate(text, tail, tail_indices));
    let mention = spans.and_then(|(head, tail)| Mention::at(text, head, tail));
    Ok(Example {
        mention: mention.unwrap_or_else(|| Mention::new(text, head, tail)),
        relation: number - 1,
        place: Place::Line(line),
    })
}

/// The bytes of an entity: of the places where the text has it, the nearest to its first token index.
fn locate(text: &str, entity: &str, indices: &str) -> Option<Range<usize>> {
    let first = indices.split_whitespace().next()?.parse().ok()?;
    let expected: usize = text.split(' ').take(first).map(|token| token.len() + 1).sum();
    let start =
        text.match_indices(entity).map(|(start, _)| start).min_by_key(|start| start.abs_diff(expected))?;
    Some(start..start + entity.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_entity_is_where_its_indices_say_or_nearest_to_that() {
        let locate = |entity, indices| super::locate("his son met his wife", entity, indices);
        assert_eq!(
            [locate("his", "0"), locate("his", "3"), locate("his", "4")],
            [Some(0..3), Some(12..15), Some(12..15)]
        );
        assert_eq!([locate("his wife", "99 100"), locate("her", "0")], [Some(12..20), None]);
    }
}
