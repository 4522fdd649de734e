//! A JSON record's text, and the forms in which it may give an entity.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::Fields;
use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::spans::{
    Characters, Tokens, Unit, by_name, every_place, is_spelt, outside_longer_names,
};

pub const TEXT: &[&str] = &["text", "sentence", "sentText"];
pub const TOKENS: &[&str] = &["token", "tokens"];

/// A text, and what its offsets count.
pub enum Source<'a> {
    Tokens(Tokens),
    Characters(Characters<'a>),
}

impl<'a> Source<'a> {
    /// Runs `read` on the record's tokens or on its text. Where it has both, the offsets must fit only one of them,
    /// or mean the same in each.
    pub fn read(fields: Fields<'a>, read: impl Fn(&Source) -> Found<Document>) -> Found<Document> {
        let tokens = fields.get(TOKENS).map(Vec::<&str>::deserialize).transpose();
        let tokens = tokens.map_err(|_| "the tokens must be a list of strings")?;
        let as_tokens = tokens.map(|tokens| read(&Self::Tokens(Tokens::join(tokens))));
        let as_text =
            fields.text(TEXT).map(|text| read(&Self::Characters(Characters::new(text, Unit::Characters))));
        match (as_tokens, as_text) {
            (Some(Ok(in_tokens)), Some(Ok(in_text))) => {
                for (first, second) in in_tokens.entities().iter().zip(in_text.entities()) {
                    let [first, second] = [in_tokens.name_of(first), in_text.name_of(second)];
                    if !is_spelt(first, second) {
                        return Err(format!(
                            "an entity is {first:?} if its offsets count tokens, and {second:?} if they count \
                             characters; give only `tokens` or only `text`"
                        ));
                    }
                }
                Ok(in_tokens)
            }
            (Some(Err(_)), Some(Ok(in_text))) => Ok(in_text),
            (Some(outcome), _) | (None, Some(outcome)) => outcome,
            (None, None) => Err(format!(
                "the format is not recognised: expected `text` or `tokens` with entities, but found {}",
                fields.names()
            )),
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Tokens(tokens) => &tokens.text,
            Self::Characters(characters) => characters.text,
        }
    }

    pub fn at(&self, start: usize, end: Option<usize>, name: Option<&str>) -> Found<Range<usize>> {
        match self {
            Self::Tokens(tokens) => tokens.span(start..end.ok_or("an entity has a start, but no end")?, name),
            Self::Characters(characters) => characters.span(start, end, name),
        }
    }

    /// The one place of an entity.
    pub fn entity(&self, value: &Value) -> Found<Range<usize>> {
        match self.by_offsets(value)? {
            Some(place) => Ok(place),
            None => by_name(self.text(), name_of(value)?),
        }
    }

    /// Every place of an entity that is given only by its name, and otherwise its one place.
    pub fn places(&self, value: &Value) -> Found<Vec<Range<usize>>> {
        match self.by_offsets(value)? {
            Some(place) => Ok(vec![place]),
            None => every_place(self.text(), name_of(value)?),
        }
    }

    /// The [places](Self::places) of each entity, less those inside another's longer name.
    pub fn places_of_all<'v>(
        &self,
        entities: impl ExactSizeIterator<Item = &'v Value>,
    ) -> Found<Vec<Vec<Range<usize>>>> {
        Draft::require_room(entities.len(), 0)?;
        let all: Vec<_> = entities.map(|entity| self.places(entity)).collect::<Found<_>>()?;
        Draft::require_room(0, all.iter().map(Vec::len).sum())?;
        Ok(all.iter().map(|places| outside_longer_names(places, &all)).collect())
    }

    fn by_offsets(&self, value: &Value) -> Found<Option<Range<usize>>> {
        if let Ok([start, end]) = <[usize; 2]>::deserialize(value) {
            return self.at(start, Some(end), None).map(Some);
        }
        // FewRel's: a name, an id, and the tokens of each mention.
        if let (Ok(mentions), Self::Tokens(tokens)) = (Vec::<Vec<usize>>::deserialize(&value[2]), self) {
            let indices = mentions.first().map_or(&[][..], Vec::as_slice);
            let (Some(&first), Some(&last)) = (indices.iter().min(), indices.iter().max()) else {
                return tokens.covering(indices).map(Some);
            };
            return self.with_title(first, last.saturating_add(1), value[0].as_str()).map(Some);
        }
        let Ok(fields) = Fields::new(value) else { return Ok(None) };
        let name = name_of(value).ok();
        if fields.has(&["pos"]) {
            let [start, end] = fields.parse(&["pos"])?;
            return self.with_title(start, end, name).map(Some);
        }
        fields.offset("start")?.map(|start| self.at(start, fields.offset("end")?, name)).transpose()
    }

    /// In OpenNRE, FewRel and DocRED a name may be a knowledge base's title. One that the text has must be where it is said to be.
    pub fn with_title(&self, start: usize, end: usize, title: Option<&str>) -> Found<Range<usize>> {
        self.at(start, Some(end), title).or_else(|disagreement| match title {
            Some(title) if every_place(self.text(), title).is_err() => self.at(start, Some(end), None),
            _ => Err(disagreement),
        })
    }
}

fn name_of(entity: &Value) -> Found<&str> {
    let in_object = || Fields::new(entity).ok()?.text(&["name", "text", "word"]);
    entity.as_str().or_else(in_object).ok_or_else(|| {
        "an entity must be a string, [start, end], or an object with `pos`, `start` and `end`, or `name`"
            .into()
    })
}

/// An entity's type, if it is an object that has one.
pub fn kind_of(entity: &Value) -> Option<&str> {
    Fields::new(entity).ok()?.text(&["type", "label", "entity_group"])
}
