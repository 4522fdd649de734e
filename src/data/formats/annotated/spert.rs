//! SpERT's form of CoNLL04, SciERC and ADE, and any record with both `entities` and `relations`.
//!
//! Offsets count `tokens`, or else the characters of `text`, and leave the end out. A relation calls an entity by
//! its `id` or its name or, where no id is a number, by its position in the list.

use serde_json::Value;

use super::Ids;
use super::triples::{LISTS, Triple};
use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::{Fields, Source, kind_of, label};

pub fn recognises(fields: Fields) -> bool {
    fields.has(&["entities"]) && fields.has(LISTS)
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let listed = fields.list(&["entities"])?;
    let has_numbered_ids = listed.iter().any(|entity| label(&entity["id"]).parse::<f64>().is_ok());
    let document = Source::read(fields, |source| {
        let mut draft = Draft::new(source.text());
        let mut ids = Ids::default();
        let mut names = Vec::new();
        let mut in_order = Vec::new();
        for (entity, places) in listed.iter().zip(source.places_of_all(listed.iter())?) {
            let name = &source.text()[places[0].clone()];
            let number = draft.entity(places, kind_of(entity))?;
            names.push((name, number));
            ids.insert(&label(&entity["id"]), number)?;
            in_order.push(number);
        }
        names.sort_unstable();
        names.dedup();
        let entity = |draft: &mut Draft, reference: &Value| {
            if let Some(position) = reference.as_u64().filter(|_| !has_numbered_ids) {
                let entity = in_order.get(position as usize).copied();
                return entity.ok_or_else(|| {
                    format!(
                        "a relation refers to entity {position}, and only {} are listed, from 0",
                        listed.len()
                    )
                });
            }
            if reference.is_number() {
                return ids.get(&label(reference));
            }
            let name = reference.as_str().unwrap_or_default();
            let mut named = names.iter().filter(|(known, _)| *known == name);
            match (named.next(), named.next()) {
                (Some(&(_, number)), None) => Ok(number),
                (Some(_), Some(_)) => {
                    Err(format!("several entities are called {name:?}; refer to one by its position"))
                }
                _ => ids.get(name).or_else(|_| draft.entity(source.places(reference)?, kind_of(reference))),
            }
        };
        for relation in fields.list(LISTS)? {
            let triple = Triple::read(relation)?;
            let head = entity(&mut draft, &triple.head)?;
            let tail = entity(&mut draft, &triple.tail)?;
            draft.relate(head, &triple.relation, tail);
        }
        Ok(draft.annotated(true))
    })?;
    Ok(vec![document])
}
