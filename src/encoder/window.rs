//! Cutting a sentence around its two entities.

use std::ops::Range;

use tokenizers::Offsets;

use crate::data::Mention;
use crate::{Error, Result};

/// The part of a mention that `max_tokens` could cover, so that a long text costs no more to tokenise than a short one.
pub fn within_reach(mention: &Mention, max_tokens: usize) -> Result<Mention> {
    const MOST_BYTES_A_TOKEN: usize = 16;
    let reach = MOST_BYTES_A_TOKEN * max_tokens;
    let entities = mention.head().len() + mention.tail().len();
    if entities > 2 * reach {
        return Err(Error::Input(format!(
            "the entities have {entities} bytes, far too many for {max_tokens} tokens"
        )));
    }
    Ok(mention.narrowed(reach))
}

/// A sentence's tokens, and which of them are its head and its tail.
#[derive(Debug, PartialEq, Eq)]
pub struct Window {
    pub ids: Vec<u32>,
    pub entities: [Range<usize>; 2],
}

impl Window {
    /// An entity has every token that overlaps its bytes.
    pub fn new(ids: Vec<u32>, offsets: &[Offsets], spans: &[Range<usize>; 2]) -> Self {
        let tokens = |span: &Range<usize>| {
            let start = offsets.partition_point(|token| token.1 <= span.start);
            start..offsets.partition_point(|token| token.0 < span.end).max(start)
        };
        Self { ids, entities: spans.each_ref().map(tokens) }
    }

    /// Keeps the `budget` tokens that are nearest to an entity, or `None` if the entities alone take more.
    pub fn cut(self, budget: usize) -> Option<Self> {
        if self.ids.len() <= budget {
            return Some(self);
        }
        let distance = |at: usize| {
            let from = |entity: &Range<usize>| {
                entity.start.saturating_sub(at).max((at + 1).saturating_sub(entity.end))
            };
            from(&self.entities[0]).min(from(&self.entities[1]))
        };
        let mut kept: Vec<_> = (0..self.ids.len()).collect();
        if distance(*kept.select_nth_unstable_by_key(budget, |&at| (distance(at), at)).1) == 0 {
            return None;
        }
        kept.truncate(budget);
        kept.sort_unstable();
        let place = |at: usize| kept.partition_point(|&other| other < at);
        let entities = self.entities.map(|entity| place(entity.start)..place(entity.end));
        Some(Self { ids: kept.iter().map(|&at| self.ids[at]).collect(), entities })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tokens_nearest_the_entities_stay() {
        let window = || Window { ids: (0..100).collect(), entities: [90..92, 10..11] };
        assert_eq!(
            window().cut(7),
            Some(Window { ids: vec![9, 10, 11, 89, 90, 91, 92], entities: [4..6, 1..2] })
        );
        assert_eq!(window().cut(3).unwrap().ids, [10, 90, 91]);
        assert_eq!((window().cut(2), window().cut(100)), (None, Some(window())));
    }
}
