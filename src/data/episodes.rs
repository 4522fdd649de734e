//! Data for N-way K-shot episodes: examples by relation, and the leaderboard's ready-made episodes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::formats::{Entries, read_pair};
use super::text::{decode, open};
use super::{Glossary, Input, Mention, Place, Relation};
use crate::{Error, Result};

/// Relations and sentences, which episodes refer to by number.
#[derive(Clone, Debug, Default)]
pub struct Corpus {
    /// The file.
    pub path: PathBuf,
    /// In the order of their first appearance.
    pub relations: Vec<Relation>,
    /// Each different one once, with where it first stands.
    pub sentences: Vec<(Place, Mention)>,
    relation_numbers: HashMap<String, usize>,
    sentence_numbers: HashMap<Mention, usize>,
}

/// Episodes of one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Episodes {
    /// Classes an episode.
    pub way: usize,
    /// Support sentences a class.
    pub shot: usize,
    /// For each class of each episode, its relation, if that is known.
    pub relations: Vec<Option<usize>>,
    /// For each of those classes, its support sentences.
    pub support: Vec<usize>,
    /// The queries of each episode in turn, as many for each.
    pub queries: Vec<usize>,
}

impl Corpus {
    /// Reads labelled examples in any format. Also returns each relation's sentences.
    ///
    /// A sentence that stands twice counts once, under its first label, or it could be its own support.
    pub fn read(path: &Path, glossary: &Glossary) -> Result<(Self, Vec<Vec<usize>>)> {
        let mut corpus = Self { path: path.to_owned(), ..Self::default() };
        let mut by_relation = Vec::<Vec<_>>::new();
        Input::open(path)?.for_each(|record| {
            for (label, mention) in record.examples().map_err(|message| record.place.error(path, message))? {
                let Some(label) = label.filter(|label| !Relation::is_none(label)) else { continue };
                let relation = corpus.relation(label, record.description.as_deref(), glossary);
                by_relation.resize(corpus.relations.len(), Vec::new());
                let next = corpus.sentences.len();
                if corpus.sentence(record.place, mention) == next {
                    by_relation[relation].push(next);
                }
            }
            Ok(())
        })?;
        Ok((corpus, by_relation))
    }

    /// Reads the input of FewRel's leaderboard: a list of episodes, each with one query. Runs of one shape come together.
    pub fn read_leaderboard(path: &Path, glossary: &Glossary) -> Result<(Self, Vec<Episodes>)> {
        #[derive(Deserialize)]
        struct Listed {
            meta_train: Vec<Vec<Value>>,
            meta_test: Value,
            relation: Option<Vec<String>>,
        }
        let mut corpus = Self { path: path.to_owned(), ..Self::default() };
        let mut runs = Vec::<Episodes>::new();
        Entries::new(decode(open(path)?), path).for_each_listed(|entry| {
            let place = entry.place;
            let value = entry.value;
            let Listed { meta_train, meta_test, relation } =
                Listed::deserialize(value).map_err(|error| place.error(path, error))?;
            let way = meta_train.len();
            let shot = meta_train.first().map_or(0, Vec::len);
            if shot == 0
                || meta_train.iter().any(|class| class.len() != shot)
                || relation.iter().any(|labels| labels.len() != way)
            {
                return Err(
                    place.error(path, "every class needs as many examples, and one relation if any has")
                );
            }
            if runs.last().is_none_or(|run| (run.way, run.shot) != (way, shot)) {
                runs.push(Episodes { way, shot, ..Episodes::default() });
            }
            let run = runs.last_mut().expect("there is one now");
            run.relations.extend((0..way).map(|class| {
                relation.as_ref().map(|labels| corpus.relation(&labels[class], None, glossary))
            }));
            let mut sentence = |value| {
                let mention = read_pair(&value).map_err(|message| place.error(path, message))?;
                Ok::<_, Error>(corpus.sentence(place, mention))
            };
            run.queries.push(sentence(meta_test)?);
            meta_train
                .into_iter()
                .flatten()
                .try_for_each(|value| sentence(value).map(|number| run.support.push(number)))
        })?;
        Ok((corpus, runs))
    }

    /// A SHA-256 of the relations, the sentences and which belong to which.
    pub fn digest(&self, by_relation: &[Vec<usize>]) -> String {
        let sentences: Vec<_> = (self.sentences.iter())
            .map(|(_, mention)| {
                (
                    mention.text(),
                    mention.spans().map(|spans| spans.clone().map(|span| [span.start, span.end])),
                )
            })
            .collect();
        hex::encode(Sha256::digest(serde_json::json!([self.relations, sentences, by_relation]).to_string()))
    }

    fn relation(&mut self, label: &str, description: Option<&str>, glossary: &Glossary) -> usize {
        *self.relation_numbers.entry(Relation::key(label)).or_insert_with(|| {
            let mut relation = glossary.describe(label);
            if relation.description.is_empty() {
                relation.description = description.unwrap_or_default().into();
            }
            self.relations.push(relation);
            self.relations.len() - 1
        })
    }

    fn sentence(&mut self, place: Place, mention: Mention) -> usize {
        *self.sentence_numbers.entry(mention).or_insert_with_key(|mention| {
            self.sentences.push((place, mention.clone()));
            self.sentences.len() - 1
        })
    }
}

impl Episodes {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.relations.len() / self.way
    }

    /// Runs of at most `count` of them.
    pub fn chunks(&self, count: usize) -> impl Iterator<Item = Self> {
        let way = self.way;
        let shot = self.shot;
        let queries = self.queries.len() / self.count();
        let parts = self
            .relations
            .chunks(count * way)
            .zip(self.support.chunks(count * way * shot))
            .zip(self.queries.chunks(count * queries));
        parts.map(move |((relations, support), queries)| Self {
            way,
            shot,
            relations: relations.into(),
            support: support.into(),
            queries: queries.into(),
        })
    }
}
