//! A sentence and two entities in it.

use std::ops::Range;

/// A sentence and the two entities in it whose relation is in question.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mention {
    text: String,
    entities: [String; 2],
    spans: Option<[Range<usize>; 2]>,
}

impl Mention {
    /// A mention whose entities are known only by name. A text that is too long for a model loses its end.
    pub fn new(text: impl Into<String>, head: impl Into<String>, tail: impl Into<String>) -> Self {
        Self { text: text.into(), entities: [head.into(), tail.into()], spans: None }
    }

    /// A mention whose entities are these bytes of the text, or `None` if one is blank or is not in it. A text
    /// that is too long for a model is cut around them.
    pub fn at(text: impl Into<String>, head: Range<usize>, tail: Range<usize>) -> Option<Self> {
        let text = text.into();
        let entity = |span: &Range<usize>| {
            text.get(span.clone()).filter(|entity| !entity.trim().is_empty()).map(String::from)
        };
        Some(Self { entities: [entity(&head)?, entity(&tail)?], spans: Some([head, tail]), text })
    }

    /// The sentence.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The subject of the relation.
    pub fn head(&self) -> &str {
        &self.entities[0]
    }

    /// Its object.
    pub fn tail(&self) -> &str {
        &self.entities[1]
    }

    /// The bytes of the head and of the tail, if they are known.
    pub fn spans(&self) -> Option<&[Range<usize>; 2]> {
        self.spans.as_ref()
    }
}
