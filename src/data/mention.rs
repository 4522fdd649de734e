//! A sentence with two entities.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

/// A sentence, and the two entities whose relation is in question. The entities' types play no part in equality.
#[derive(Clone, Debug, Eq)]
pub struct Mention {
    /// Shared, since a sentence may have thousands of pairs.
    text: Arc<str>,
    entities: Entities,
    types: [Option<Arc<str>>; 2],
}

impl PartialEq for Mention {
    fn eq(&self, other: &Self) -> bool {
        self.entities == other.entities && self.text == other.text
    }
}

impl Hash for Mention {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
        self.entities.hash(state);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Entities {
    Named([String; 2]),
    At([Range<usize>; 2]),
}

/// How a mention words its relation.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Phrasing<'a> {
    between: &'a str,
    head_leads: bool,
}

impl Mention {
    /// A mention whose entities are known only by name. A text that is too long for a model loses its end.
    pub fn new(text: impl Into<String>, head: impl Into<String>, tail: impl Into<String>) -> Self {
        let entities = Entities::Named([head.into(), tail.into()]);
        Self { text: text.into().into(), entities, types: [None, None] }
    }

    /// With the types of the head and of the tail, such as `person`. A blank one is no type.
    pub fn with_types(self, types: [Option<&str>; 2]) -> Self {
        let types = types.map(|kind| kind.map(str::trim).filter(|kind| !kind.is_empty()).map(Arc::from));
        Self { types, ..self }
    }

    /// The types of the head and of the tail, where they are known.
    pub fn types(&self) -> [Option<&str>; 2] {
        self.types.each_ref().map(Option::as_deref)
    }

    /// A mention whose entities are these bytes of the text, or `None` if one is blank or is not in it. A text
    /// that is too long for a model is cut around them.
    pub fn at(text: impl Into<String>, head: Range<usize>, tail: Range<usize>) -> Option<Self> {
        let text = text.into();
        let spans = [head, tail];
        spans.iter().all(|span| Self::is_entity(&text, span)).then(|| Self::within(text.into(), spans))
    }

    /// The bytes from one character to another, if they are in the text and there are any.
    pub(crate) fn bytes_of(text: &str, [start, end]: [usize; 2]) -> Option<Range<usize>> {
        let byte = |offset: usize| text.char_indices().map(|(byte, _)| byte).chain([text.len()]).nth(offset);
        Some(byte(start)?..byte(end)?).filter(|bytes| !bytes.is_empty())
    }

    pub(super) fn is_entity(text: &str, span: &Range<usize>) -> bool {
        text.get(span.clone()).is_some_and(|entity| !entity.trim().is_empty())
    }

    pub(crate) fn within(text: Arc<str>, spans: [Range<usize>; 2]) -> Self {
        Self { text, entities: Entities::At(spans), types: [None, None] }
    }

    /// The sentence.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The subject of the relation.
    pub fn head(&self) -> &str {
        self.entity(0)
    }

    /// Its object.
    pub fn tail(&self) -> &str {
        self.entity(1)
    }

    /// The bytes of the head and of the tail, if they are known.
    pub fn spans(&self) -> Option<&[Range<usize>; 2]> {
        match &self.entities {
            Entities::Named(_) => None,
            Entities::At(spans) => Some(spans),
        }
    }

    /// The text between the entities, if their places are known and do not overlap.
    pub(crate) fn between(&self) -> Option<&str> {
        let [head, tail] = self.spans()?;
        self.text.get(head.end.min(tail.end)..head.start.max(tail.start))
    }

    /// Two mentions have one phrasing if they have the same words between their entities, in the same order.
    pub(crate) fn phrasing(&self) -> Phrasing<'_> {
        let head_leads = self.spans().is_some_and(|[head, tail]| head.start < tail.start);
        Phrasing { between: self.between().unwrap_or_default().trim(), head_leads }
    }

    /// Their [spans](Self::spans) in characters, as each start and end.
    pub fn character_spans(&self) -> Option<[[usize; 2]; 2]> {
        let characters =
            |span: &Range<usize>| [span.start, span.end].map(|byte| self.text[..byte].chars().count());
        Some(self.spans()?.each_ref().map(characters))
    }

    /// With head and tail exchanged.
    pub fn reversed(&self) -> Self {
        let mut reversed = self.clone();
        match &mut reversed.entities {
            Entities::Named(names) => names.reverse(),
            Entities::At(spans) => spans.reverse(),
        }
        reversed.types.reverse();
        reversed
    }

    /// Without the text that is more than `reach` bytes from both entities.
    pub(crate) fn narrowed(&self, reach: usize) -> Self {
        let (text, Some(spans)) = (&self.text, self.spans().filter(|_| self.text.len() > reach)) else {
            return self.clone();
        };
        let mut kept = spans.each_ref().map(|span| {
            text.floor_char_boundary(span.start.saturating_sub(reach))
                ..text.ceil_char_boundary(span.end + reach)
        });
        kept.sort_by_key(|kept| kept.start);
        let [first, second] = kept;
        let rest = second.start.max(first.end)..second.end.max(first.end);
        let gap = second.start.saturating_sub(first.end);
        let moved = |span: &Range<usize>| {
            let dropped = first.start + if span.start >= rest.start { gap } else { 0 };
            span.start - dropped..span.end - dropped
        };
        let kept = [&text[first.clone()], &text[rest.clone()]].concat();
        Self { types: self.types.clone(), ..Self::within(kept.into(), spans.each_ref().map(moved)) }
    }

    fn entity(&self, which: usize) -> &str {
        match &self.entities {
            Entities::Named(names) => &names[which],
            Entities::At(spans) => &self.text[spans[which].clone()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Mention;

    #[test]
    fn narrowing_keeps_what_is_near_either_entity() {
        for (head, tail, expected) in
            [(9..10, 2..3, "bcdijk"), (2..4, 4..5, "bcdef"), (0..6, 2..3, "abcdefg")]
        {
            let whole = Mention::at("abcdefghijkl", head, tail).unwrap();
            let narrow = whole.narrowed(1);
            assert_eq!([narrow.text(), narrow.head(), narrow.tail()], [expected, whole.head(), whole.tail()]);
        }
    }
}
