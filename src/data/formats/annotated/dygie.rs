//! DyGIE++ and PURE, in which each sentence is one document, and CrossRE, whose records are single sentences.
//!
//! Offsets count tokens from the start of the record, not of the sentence, and include the end.

use serde::Deserialize;
use serde_json::Value;

use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::{Fields, label};
use crate::data::formats::spans::Tokens;

pub fn recognises(fields: Fields) -> bool {
    let has_sentences = fields.get(&["sentences"]).is_some_and(|sentences| sentences[0].is_array());
    let has_sentence = fields.get(&["sentence"]).is_some_and(Value::is_array);
    (has_sentences || has_sentence) && fields.has(&["ner", "predicted_ner", "relations"])
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let has_relations = fields.has(&["relations"]);
    let entities = fields.list(&["ner", "predicted_ner"])?;
    let relations = fields.list(&["relations"])?;
    if !fields.has(&["sentences"]) {
        let tokens = Tokens::join(fields.parse::<Vec<&str>>(&["sentence"])?);
        return Ok(vec![sentence(&tokens, 0, entities, relations)?.annotated(has_relations)]);
    }
    let sentences: Vec<Vec<&str>> = fields.parse(&["sentences"])?;
    let for_each_sentence = |lists: &[Value]| match lists.len() {
        0 => Ok(vec![Vec::new(); sentences.len()]),
        count if count == sentences.len() && lists.iter().all(Value::is_array) => {
            Ok(lists.iter().filter_map(Value::as_array).cloned().collect())
        }
        _ => Err("`ner` and `relations` must each have one list for each sentence"),
    };
    let entities = for_each_sentence(entities)?;
    let relations = for_each_sentence(relations)?;
    let mut documents = Vec::new();
    let mut first_token = 0;
    for (number, words) in sentences.iter().enumerate() {
        let tokens = Tokens::join(words.iter().copied());
        let draft = sentence(&tokens, first_token, &entities[number], &relations[number])?;
        documents.push(draft.annotated(has_relations));
        first_token += words.len();
    }
    Ok(documents)
}

/// An entity is `[start, end, type]`, and a relation `[start, end, start, end, label]`. More may follow in each.
fn sentence<'a>(
    tokens: &'a Tokens,
    first_token: usize,
    entities: &[Value],
    relations: &[Value],
) -> Found<Draft<'a>> {
    let places = |start: &Value, end: &Value| {
        let own = |offset| usize::deserialize(offset).ok()?.checked_sub(first_token);
        let place = own(start)
            .zip(own(end))
            .and_then(|(start, end)| tokens.span(start..end.saturating_add(1), None).ok());
        place.map(|place| vec![place]).ok_or_else(|| {
            format!("tokens {start} to {end} are not in their sentence; offsets count from the start of the document")
        })
    };
    let mut draft = Draft::new(&tokens.text);
    for entity in entities {
        draft.entity(places(&entity[0], &entity[1])?, entity[2].as_str())?;
    }
    for relation in relations {
        let head = draft.entity(places(&relation[0], &relation[1])?, None)?;
        let tail = draft.entity(places(&relation[2], &relation[3])?, None)?;
        draft.relate(head, &label(&relation[4]), tail);
    }
    Ok(draft)
}
