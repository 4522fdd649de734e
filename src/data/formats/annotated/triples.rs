//! A text with a list of triples, as NYT, WebNLG and DuIE are shared.
//!
//! There are no offsets. An entity is wherever its name stands, and a pair is read where its names are nearest.

use std::collections::HashMap;

use serde_json::Value;

use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::{Fields, Source, kind_of, label};

pub const LISTS: &[&str] =
    &["relations", "triple_list", "triples", "spo_list", "relation_list", "relationMentions"];

pub struct Triple<'a> {
    pub head: &'a Value,
    pub relation: String,
    pub tail: &'a Value,
}

impl<'a> Triple<'a> {
    /// From `[head, relation, tail]`, or from an object.
    pub fn read(value: &'a Value) -> Found<Self> {
        if let Some([head, relation, tail]) = value.as_array().map(Vec::as_slice) {
            if !relation.is_string() {
                return Err("expected a triple in the order [head, relation, tail]".into());
            }
            return Ok(Self { head, relation: label(relation), tail });
        }
        let fields = Fields::new(value)?;
        Ok(Self {
            head: fields.require(&["head", "subject", "h", "em1Text"])?,
            relation: fields.label(&["relation", "predicate", "label", "type"]),
            tail: fields.require(&["tail", "object", "t", "em2Text"])?,
        })
    }
}

pub fn recognises(fields: Fields) -> bool {
    fields.has(LISTS)
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let document = Source::read(fields, |source| {
        let mut draft = Draft::new(source.text());
        let mut known = HashMap::new();
        let mut entity = |draft: &mut Draft, given: &Value| -> Found<usize> {
            let key = given.to_string();
            if !known.contains_key(&key) {
                known.insert(key.clone(), draft.entity(source.places(given)?, kind_of(given))?);
            }
            Ok(known[&key])
        };
        for triple in fields.list(LISTS)? {
            let triple = Triple::read(triple)?;
            let head = entity(&mut draft, triple.head)?;
            let tail = entity(&mut draft, triple.tail)?;
            draft.relate(head, &triple.relation, tail);
        }
        Ok(draft.annotated(true))
    })?;
    Ok(vec![document])
}
