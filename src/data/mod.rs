//! Examples, relations and the files that hold them. Nothing here knows about tensors.

mod benchmark;
mod download;
mod files;
mod table;
mod text;

pub use benchmark::{Benchmark, Example, Examples, Family, Split};
pub use download::{Dataset, RemoteFile};
pub(crate) use files::{read_json, write_atomically, write_json};
pub use text::{Lines, MAX_LINE_BYTES};

/// A sentence and the two entities in it whose relation is in question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    /// The sentence.
    pub text: String,
    /// The subject of the relation.
    pub head: String,
    /// Its object.
    pub tail: String,
}

impl Mention {
    /// A mention of `head` and `tail` in `text`.
    pub fn new(text: impl Into<String>, head: impl Into<String>, tail: impl Into<String>) -> Self {
        Self { text: text.into(), head: head.into(), tail: tail.into() }
    }
}

/// A kind of link between two entities.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    /// Its identifier in the data set.
    pub id: String,
    /// A few words.
    pub name: String,
    /// A phrase or sentence that says what it means.
    pub description: String,
}
