//! A text with a list of triples, as NYT, WebNLG and DuIE are shared.
//!
//! Unless a triple has offsets, an entity is wherever its name stands, and a pair is read where its names are nearest.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::{Fields, Source, kind_of, label};

pub const LISTS: &[&str] =
    &["relations", "triple_list", "triples", "spo_list", "relation_list", "relationMentions"];

pub struct Triple {
    pub head: Value,
    pub relation: String,
    pub tail: Value,
}

impl Triple {
    /// From `[head, relation, tail]`, or from an object.
    pub fn read(value: &Value) -> Found<Self> {
        if let Some([head, relation, tail]) = value.as_array().map(Vec::as_slice) {
            if !relation.is_string() {
                return Err("expected a triple in the order [head, relation, tail]".into());
            }
            return Ok(Self { head: head.clone(), relation: label(relation), tail: tail.clone() });
        }
        let fields = Fields::new(value)?;
        let entity = |names: &[&str], span: &str| -> Found<Value> {
            let given = fields.require(names)?;
            // TPLinker's.
            Ok(fields
                .get(&[span])
                .map_or(given.clone(), |span| json!({"name": given, "start": span[0], "end": span[1]})))
        };
        Ok(Self {
            head: entity(&["head", "subject", "h", "em1Text"], "subj_char_span")?,
            relation: fields.label(&["relation", "predicate", "label", "type"]),
            tail: entity(&["tail", "object", "t", "em2Text"], "obj_char_span")?,
        })
    }
}

pub fn recognises(fields: Fields) -> bool {
    fields.has(LISTS)
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let triples: Vec<_> = fields.list(LISTS)?.iter().map(Triple::read).collect::<Found<_>>()?;
    let mut seen = HashSet::new();
    let mut given: Vec<_> = triples.iter().flat_map(|triple| [&triple.head, &triple.tail]).collect();
    given.retain(|&entity| seen.insert(entity));
    let document = Source::read(fields, |source| {
        let mut draft = Draft::new(source.text());
        let all = source.places_of_all(given.iter().copied())?;
        let mut numbers = HashMap::new();
        for (&entity, places) in given.iter().zip(all) {
            numbers.insert(entity, draft.entity(places, kind_of(entity))?);
        }
        for Triple { head, relation, tail } in &triples {
            draft.relate(numbers[head], relation, numbers[tail]);
        }
        Ok(draft.annotated(true))
    })?;
    Ok(vec![document])
}
