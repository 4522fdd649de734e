//! Reading running text: its sentences, the entities in them, and whether it states something. Nothing here knows
//! about stores.

mod anaphora;
mod checker;
mod entity_type;
mod finder;
mod names;
mod sentences;
mod whole_name;
mod wording;

use std::ops::Range;

pub use anaphora::{Clause, resolve};
pub use checker::{Checker, Claim, probability};
pub use entity_type::{is_standard_type, type_key};
pub use finder::Finder;
pub use names::Names;
pub use sentences::sentences;
pub use wording::{is_symmetric_name, joins_as_equals, wordings};

/// One place where a text names an entity.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub bytes: Range<usize>,
    pub kind: Option<String>,
}

impl Named {
    /// The same entity, where its text begins at `to` and no longer at `from`.
    pub fn moved(&self, from: usize, to: usize) -> Self {
        Self { bytes: self.bytes.start + to - from..self.bytes.end + to - from, kind: self.kind.clone() }
    }

    pub fn overlaps(&self, bytes: &Range<usize>) -> bool {
        self.bytes.start < bytes.end && bytes.start < self.bytes.end
    }
}
