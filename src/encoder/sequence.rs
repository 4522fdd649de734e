//! A tokenised text.

use std::ops::Range;

/// How many vectors [`Encoder::encode_representations`](super::Encoder::encode_representations) gives for a sequence.
pub const REPRESENTATIONS: usize = 5;

/// Tokens ready for an [`Encoder`](super::Encoder), and which of their states make the vector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub(super) ids: Vec<u32>,
    pub(super) pooled: Range<usize>,
    /// What lies between the entities, the head and the tail. In a plain text, each is all of it.
    pub(super) parts: [Range<usize>; 3],
    /// Where the tokens of the second type start, in a pair of texts.
    pub(super) second_text: Option<usize>,
    pub(super) cut: bool,
}

impl Sequence {
    /// The token ids. Those from the vocabulary's size upward are soft prompts.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The positions whose states are averaged.
    pub fn pooled(&self) -> Range<usize> {
        self.pooled.clone()
    }

    /// The positions that are [pooled](Self::pooled), and those of the words between a mention's entities, of its head
    /// and of its tail.
    pub fn parts(&self) -> [Range<usize>; REPRESENTATIONS - 1] {
        let [between, head, tail] = self.parts.clone();
        [self.pooled(), between, head, tail]
    }

    /// Whether the text lost a part in order to fit.
    pub fn was_cut(&self) -> bool {
        self.cut
    }
}

pub fn count_tokens(sequences: &[&Sequence]) -> usize {
    sequences.iter().map(|sequence| sequence.ids.len()).sum()
}
