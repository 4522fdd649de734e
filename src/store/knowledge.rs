//! A store's relations and examples, with their vectors under its encoder.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::check::StoredCheck;
use super::manifest::Contents;
use super::{Known, Overview};
use crate::data::{LabelIndex, Mention, Relation, fill_statement, write_atomically};
use crate::encoder::{NamedTensor, Sequence, Template};
use crate::error::InFile;
use crate::method::parts::labelled::Labelled;
use crate::{Error, Result};

const EXAMPLES_FILE: &str = "examples.jsonl";
const VECTORS_FILE: &str = "vectors.safetensors";
const NO_RELATION: &str = "no_relation";

#[derive(Clone)]
pub struct Knowledge {
    /// How many of the encoder's representations lie end to end in each vector.
    pub representations: usize,
    pub relations: Vec<Class>,
    /// The examples of no relation.
    pub negatives: Vec<StoredExample>,
    /// The mean direction of pairs that nothing relates.
    pub background: Vec<f32>,
}

#[derive(Clone)]
pub struct Class {
    pub relation: Relation,
    /// The description's. A vector is empty until it has been encoded.
    pub vector: Vec<f32>,
    /// The mean direction of the examples with head and tail exchanged.
    pub reversed: Vec<f32>,
    pub examples: Vec<StoredExample>,
    /// Where there are no examples, the vector of its [illustration](Self::illustration) stands in for them.
    pub stand_in: Vec<f32>,
}

#[derive(Clone)]
pub struct StoredExample {
    pub mention: Mention,
    pub vector: Vec<f32>,
}

/// A line of the examples' file: OpenNRE's form, so that `learn` can read it again.
#[derive(Serialize, Deserialize)]
struct Line {
    relation: String,
    text: String,
    h: Entity,
    t: Entity,
}

#[derive(Serialize, Deserialize)]
struct Entity {
    name: String,
    /// In characters.
    pos: [usize; 2],
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
}

impl Class {
    /// Whether its examples have more than one phrasing.
    pub fn is_varied(&self) -> bool {
        self.examples.array_windows().any(|[one, next]| one.mention.phrasing() != next.mention.phrasing())
    }

    pub fn new(relation: Relation) -> Self {
        Self {
            relation,
            vector: Vec::new(),
            reversed: Vec::new(),
            examples: Vec::new(),
            stand_in: Vec::new(),
        }
    }

    /// Its statement, made of two names that could be anything's.
    pub fn illustration(&self) -> Option<Mention> {
        const NAMES: [&str; 2] = ["Arden", "Corvo"];
        let text = fill_statement(&self.relation.statement, NAMES[0], NAMES[1]);
        let [head, tail] = NAMES.map(|name| text.find(name).map(|start| start..start + name.len()));
        Mention::at(text, head?, tail?)
    }

    pub fn description(&self, template: &Template) -> Result<Sequence> {
        template.description(self.relation.meaning())
    }

    /// The examples' places in an order that does not depend on when they were added.
    pub fn sorted_examples(&self) -> Vec<usize> {
        let mut places: Vec<_> = (0..self.examples.len()).collect();
        places.sort_by_key(|&place| sort_key(&self.examples[place].mention));
        places
    }
}

pub fn sort_key(mention: &Mention) -> (&str, Option<[usize; 4]>) {
    (mention.text(), mention.spans().map(|[head, tail]| [head.start, head.end, tail.start, tail.end]))
}

pub fn digest_of(values: impl IntoIterator<Item = Value>) -> String {
    let mut hasher = Sha256::new();
    values.into_iter().for_each(|value| hasher.update(value.to_string()));
    hex::encode(hasher.finalize())
}

impl Knowledge {
    pub fn new(representations: usize) -> Self {
        Self { representations, relations: Vec::new(), negatives: Vec::new(), background: Vec::new() }
    }

    pub fn read(store: &Path, contents: &Contents) -> Result<Self> {
        contents.knowledge.verify(store)?;
        let [examples, vectors] =
            [EXAMPLES_FILE, VECTORS_FILE].map(|file| store.join(&contents.knowledge.folder).join(file));
        let damaged =
            || Error::file(&examples, "the store is damaged: this file does not agree with store.json");
        let lines = Self::stored_lines(store, contents)?;
        let NamedTensor { shape, values, .. } = NamedTensor::read(&vectors, "vectors", None)?;
        let mut vectors = values.chunks(shape.last().map_or(1, |&width| width.max(1))).map(<[f32]>::to_vec);

        let representations = contents.config.for_store()?.representations();
        let background = vectors
            .next()
            .filter(|vector| vector.len().is_multiple_of(representations))
            .ok_or_else(damaged)?;
        let class = |relation: &Relation| {
            Ok(Class {
                relation: relation.clone(),
                vector: vectors.next().ok_or_else(damaged)?,
                reversed: vectors.next().ok_or_else(damaged)?,
                examples: Vec::new(),
                stand_in: Vec::new(),
            })
        };
        let mut knowledge = Self {
            relations: contents.relations.iter().map(class).collect::<Result<_>>()?,
            background,
            ..Self::new(representations)
        };
        let numbers = knowledge.numbers();
        let mut latest = 0;
        for line in lines.lines() {
            let Line { relation, text, h, t } = serde_json::from_str(line).in_file(&examples)?;
            let [head, tail] = [&h, &t].map(|entity| Mention::bytes_of(&text, entity.pos));
            let mention = head.zip(tail).and_then(|(head, tail)| Mention::at(text, head, tail));
            let stored = StoredExample {
                mention: mention.ok_or_else(damaged)?.with_types([h.kind.as_deref(), t.kind.as_deref()]),
                vector: vectors.next().ok_or_else(damaged)?,
            };
            match numbers.get(&relation) {
                // The lines go in the order of the relations, on which their vectors depend.
                Some(number) if number >= std::mem::replace(&mut latest, number) => {
                    knowledge.relations[number].examples.push(stored)
                }
                None if relation == NO_RELATION => knowledge.negatives.push(stored),
                _ => return Err(damaged()),
            }
        }
        for class in knowledge.relations.iter_mut().filter(|class| class.examples.is_empty()) {
            class.stand_in = class.illustration().and(vectors.next()).ok_or_else(damaged)?;
        }
        if vectors.next().is_some() {
            return Err(damaged());
        }
        Ok(knowledge)
    }

    /// The vectors are the background, each relation's description and reversed pairs, the examples' in the order
    /// of their lines, and the stand-in of each relation that has none.
    pub fn write(&self, folder: &Path) -> Result<()> {
        write_atomically(&folder.join(EXAMPLES_FILE), self.lines().as_bytes())?;
        let mut vectors = vec![&self.background[..]];
        vectors.extend(self.relations.iter().flat_map(|class| [&class.vector[..], &class.reversed]));
        vectors.extend(self.labelled().map(|(_, stored)| &stored.vector[..]));
        let without_examples = self.relations.iter().filter(|class| class.examples.is_empty());
        vectors.extend(without_examples.map(|class| &class.stand_in[..]));
        let shape = vec![vectors.len(), self.background.len()];
        NamedTensor::write(
            &folder.join(VECTORS_FILE),
            "",
            &[NamedTensor { name: "vectors".into(), shape, values: vectors.concat() }],
        )
    }

    /// The examples' file.
    pub fn lines(&self) -> String {
        let line = |(label, StoredExample { mention, .. }): (&str, &StoredExample)| {
            let [head, tail] = mention.character_spans().expect("a store takes only mentions with spans");
            let [head_type, tail_type] = mention.types().map(|kind| kind.map(String::from));
            let line = Line {
                relation: label.into(),
                text: mention.text().into(),
                h: Entity { name: mention.head().into(), pos: head, kind: head_type },
                t: Entity { name: mention.tail().into(), pos: tail, kind: tail_type },
            };
            serde_json::to_string(&line).expect("strings and numbers serialise") + "\n"
        };
        self.labelled().map(line).collect()
    }

    /// The same as a store has it.
    pub fn stored_lines(store: &Path, contents: &Contents) -> Result<String> {
        let path = store.join(&contents.knowledge.folder).join(EXAMPLES_FILE);
        fs::read_to_string(&path).in_file(&path)
    }

    fn labelled(&self) -> impl Iterator<Item = (&str, &StoredExample)> {
        let lists = self.relations.iter().map(|class| (&class.relation.id[..], &class.examples));
        let lists = lists.chain([(NO_RELATION, &self.negatives)]);
        lists.flat_map(|(label, examples)| examples.iter().map(move |stored| (label, stored)))
    }

    pub fn numbers(&self) -> LabelIndex {
        self.relations.iter().map(|class| &class.relation).collect()
    }

    /// The numbers of the relations that have examples, in an order that depends neither on their labels nor on when
    /// they were added.
    pub fn sorted_relations(&self) -> Vec<usize> {
        let mut numbers: Vec<_> = (0..self.relations.len()).collect();
        numbers.retain(|&number| !self.relations[number].examples.is_empty());
        numbers.sort_by_cached_key(|&number| {
            let class = &self.relations[number];
            (class.examples.iter().map(|stored| sort_key(&stored.mention)).min(), class.relation.meaning())
        });
        numbers
    }

    pub fn representation<'a>(&'a self, representation: usize) -> Labelled<'a> {
        let width = self.background.len() / self.representations;
        let part = |vector: &'a [f32]| &vector[representation * width..][..width];
        let of = |examples: &'a [StoredExample]| examples.iter().map(|stored| part(&stored.vector)).collect();
        let of_class = |class: &'a Class| match &class.examples[..] {
            [] => vec![part(&class.stand_in)],
            examples => of(examples),
        };
        let phrasings =
            |class: &'a Class| class.examples.iter().map(|stored| stored.mention.phrasing()).collect();
        Labelled {
            phrasings: self.relations.iter().map(phrasings).collect(),
            background: part(&self.background),
            descriptions: self.relations.iter().map(|class| part(&class.vector)).collect(),
            reversed: self.relations.iter().map(|class| part(&class.reversed)).collect(),
            examples: self.relations.iter().map(of_class).collect(),
            negatives: of(&self.negatives),
        }
    }

    /// Look-alikes are sought only for the relations in `compared`.
    pub fn overview(&self, compared: &[usize], check: Option<&StoredCheck>) -> Result<Overview> {
        let known = |(number, class): (usize, &Class)| Known {
            relation: class.relation.clone(),
            examples: class.examples.len(),
            looks_like: Vec::new(),
            checked: check.and_then(|check| check.of_relation(number)),
        };
        let mut relations: Vec<_> = self.relations.iter().enumerate().map(known).collect();
        for (&number, alike) in compared.iter().zip(self.representation(0).look_alikes(compared)?) {
            relations[number].looks_like =
                alike.into_iter().map(|other| self.relations[other].relation.id.clone()).collect();
        }
        Ok(Overview { relations, negatives: self.negatives.len() })
    }

    pub fn whole_overview(&self, check: Option<&StoredCheck>) -> Result<Overview> {
        self.overview(&(0..self.relations.len()).collect::<Vec<_>>(), check)
    }
}
