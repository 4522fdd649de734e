//! Prodigy's `rel.manual` export. A task that was rejected or ignored is left out.
//!
//! `start` and `end` count characters and leave the end out. `token_start` and `token_end` include it.

use serde_json::Value;

use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::Fields;
use crate::data::formats::spans::{Characters, Unit};

pub fn recognises(fields: Fields) -> bool {
    let has_token_objects = fields.get(&["tokens"]).is_some_and(|tokens| tokens[0].is_object());
    !fields.has(&["entities"]) && (fields.has(&["spans", "_task_hash"]) || has_token_objects)
}

/// This holds of a task in any form, such as a marked sentence that was only to be accepted.
pub fn is_rejected(fields: Fields) -> bool {
    matches!(fields.text(&["answer"]), Some("reject" | "ignore"))
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let characters = Characters::new(fields.parse(&["text"])?, Unit::Characters);
    let tokens = fields.list(&["tokens"])?;
    let entity = |draft: &mut Draft, span: &Value| {
        let span = Fields::new(span)?;
        let name = span.text(&["text"]).map(String::from).or_else(|| spelling(span, tokens));
        let place = characters.span(span.parse(&["start"])?, span.offset("end")?, name.as_deref())?;
        draft.entity(vec![place], span.text(&["label"]))
    };
    let mut draft = Draft::new(characters.text);
    for span in fields.list(&["spans"])? {
        entity(&mut draft, span)?;
    }
    for relation in fields.objects(&["relations"])? {
        let head = entity(&mut draft, relation.require(&["head_span"])?)?;
        let tail = entity(&mut draft, relation.require(&["child_span"])?)?;
        draft.relate(head, &relation.label(&["label"]), tail);
    }
    Ok(vec![draft.annotated(fields.has(&["relations"]))])
}

/// The text of a span's tokens, to check its characters by.
fn spelling(span: Fields, tokens: &[Value]) -> Option<String> {
    let first = span.offset("token_start").ok()??;
    let last = span.offset("token_end").ok()??;
    tokens.get(first..=last)?.iter().map(|token| token["text"].as_str()).collect()
}
