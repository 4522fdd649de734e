//! Formats that list a text's entities and relations together. Each has a file, which says what its offsets mean.

pub mod brat;
mod doccano;
mod docred;
mod dygie;
mod label_studio;
mod prodigy;
mod spert;
mod triples;

use std::collections::HashMap;

pub use prodigy::is_rejected;

use super::Found;
use super::json::Fields;
use super::spans::{Characters, Unit};
use crate::data::Document;

/// Reads one JSON record, which may hold several texts or none.
type Reader = fn(Fields) -> Found<Vec<Document>>;

/// The reader of the first format that recognises this record.
pub fn reader_for(fields: Fields) -> Option<Reader> {
    type Recogniser = fn(Fields) -> bool;
    let formats: [(Recogniser, Reader); 7] = [
        (label_studio::recognises, label_studio::read),
        (docred::recognises, docred::read),
        (dygie::recognises, dygie::read),
        (doccano::recognises, doccano::read),
        (spert::recognises, spert::read),
        (prodigy::recognises, prodigy::read),
        (triples::recognises, triples::read),
    ];
    formats.into_iter().find(|(recognises, _)| recognises(fields)).map(|(_, read)| read)
}

/// Whether this is a record of a format that has neither `text` nor `tokens`.
pub fn has_text_elsewhere(fields: Fields) -> bool {
    label_studio::recognises(fields) || docred::recognises(fields) || dygie::recognises(fields)
}

/// Runs `read` with offsets in the `usual` unit and, if they do not fit the text, in the other. Tools that run in a
/// browser have counted in both.
fn in_either_unit(text: &str, usual: Unit, read: impl Fn(&Characters) -> Found<Document>) -> Found<Document> {
    let other = if usual == Unit::Utf16 { Unit::Characters } else { Unit::Utf16 };
    read(&Characters::new(text, usual))
        .or_else(|error| read(&Characters::new(text, other)).map_err(|_| error))
}

/// The entities' numbers, by the ids that relations call them.
#[derive(Default)]
struct Ids(HashMap<String, usize>);

impl Ids {
    fn insert(&mut self, id: &str, entity: usize) -> Found<()> {
        match self.0.insert(id.into(), entity) {
            Some(other) if other != entity && !id.is_empty() => Err(format!("two entities have the id {id}")),
            _ => Ok(()),
        }
    }

    fn get(&self, id: &str) -> Found<usize> {
        let entity = self.0.get(id).filter(|_| !id.is_empty());
        entity.copied().ok_or_else(|| format!("a relation refers to {id:?}, and no entity has that id"))
    }
}
