//! DocRED and Re-DocRED. An entity has several mentions, and a relation may span sentences.
//!
//! `pos` counts the tokens of the sentence `sent_id`, and leaves the end out.

use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::{Fields, Source};
use crate::data::formats::spans::Tokens;

pub fn recognises(fields: Fields) -> bool {
    fields.has(&["vertexSet"])
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let sentences: Vec<Vec<&str>> = fields.parse(&["sents"])?;
    let mut first_tokens = vec![0];
    for sentence in &sentences {
        first_tokens.push(first_tokens[first_tokens.len() - 1] + sentence.len());
    }
    let source = Source::Tokens(Tokens::join(sentences.concat()));
    let mut draft = Draft::new(source.text());
    let mut entities = Vec::new();
    for mentions in fields.list(&["vertexSet"])? {
        let mut places = Vec::new();
        for mention in mentions.as_array().ok_or("each entry of `vertexSet` must be a list")? {
            let mention = Fields::new(mention)?;
            let sentence: usize = mention.parse(&["sent_id"])?;
            let [start, end]: [usize; 2] = mention.parse(&["pos"])?;
            if sentences.get(sentence).is_none_or(|tokens| start.max(end) > tokens.len()) {
                return Err(format!("there are no tokens {start} to {end} in sentence {sentence}"));
            }
            let first = first_tokens[sentence];
            places.push(source.with_title(first + start, first + end, mention.text(&["name"]))?);
        }
        entities.push(draft.entity(places, mentions[0]["type"].as_str())?);
    }
    for label in fields.objects(&["labels"])? {
        let entity = |name| {
            let number: usize = label.parse(&[name])?;
            entities.get(number).copied().ok_or_else(|| format!("`vertexSet` has no entity {number}"))
        };
        draft.relate(entity("h")?, &label.label(&["r"]), entity("t")?);
    }
    Ok(vec![draft.annotated(fields.has(&["labels"]))])
}
