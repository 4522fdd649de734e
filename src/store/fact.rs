//! A fact that was found in running text, and its row in a table.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::data::{Mention, Passage, Place};

/// Fields that `learn` would take for part of an example.
const READ_BY_LEARN: [&str; 9] =
    ["text", "label", "description", "statement", "token", "tokens", "entities", "relations", "other_fields"];

/// A relation that a passage states between two entities.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fact {
    /// Where it was found.
    pub passage: Arc<Passage>,
    /// The passage's bytes that state it: a sentence, and those before it back to a name that it only refers to.
    pub sentence: Range<usize>,
    /// That text, with the head and the tail in it.
    pub mention: Mention,
    /// The relation's label.
    pub relation: String,
    /// The probability that the text states it.
    pub confidence: f32,
}

impl Fact {
    /// The fields that every [row](Self::row) has, in order.
    pub const COLUMNS: [&str; 14] = [
        "id",
        "head",
        "relation",
        "tail",
        "confidence",
        "sentence",
        "head_type",
        "tail_type",
        "head_start",
        "head_end",
        "tail_start",
        "tail_end",
        "sentence_start",
        "line",
    ];

    /// Its own fields, and then its passage's. `learn` reads such a row as an example.
    pub fn row(&self) -> Map<String, Value> {
        let Self { passage, mention, .. } = self;
        let [head_type, tail_type] = mention.types();
        let [[head_start, head_end], [tail_start, tail_end]] =
            mention.character_spans().expect("a fact has spans");
        let before = &passage.text[..self.sentence.start];
        let sentence_start = passage.characters_before.unwrap_or(0) + before.chars().count();
        let (Place::Line(mut line) | Place::Entry(mut line)) = passage.place;
        if passage.characters_before.is_some() {
            line += before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        }
        let confidence = (f64::from(self.confidence) * 1e3).round() / 1e3;
        let values: [Value; 14] = [
            passage.id.clone(),
            mention.head().into(),
            self.relation.as_str().into(),
            mention.tail().into(),
            confidence.into(),
            mention.text().into(),
            head_type.into(),
            tail_type.into(),
            head_start.into(),
            head_end.into(),
            tail_start.into(),
            tail_end.into(),
            sentence_start.into(),
            line.into(),
        ];
        let mut row: Map<_, _> = Self::COLUMNS.map(String::from).into_iter().zip(values).collect();
        for (name, value) in &passage.other_fields {
            let mut name = name.clone();
            while row.contains_key(&name) || is_taken(&name) {
                name.insert_str(0, "input_");
            }
            row.insert(name, value.clone());
        }
        row
    }
}

fn is_taken(name: &str) -> bool {
    let key = name.trim().to_lowercase().replace([' ', '-'], "_");
    Fact::COLUMNS.iter().chain(&READ_BY_LEARN).any(|own| *own == key)
}
