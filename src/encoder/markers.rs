//! Entity markers (Baldini Soares et al., 2019).

use std::cmp::Reverse;

use super::window::{Window, within_reach};
use super::{Encoder, Pooling, Sequence, Tokenizer};
use crate::data::{Mention, Relation};
use crate::{Error, Result};

/// A sequence whose every state is read, and the positions that stand for the whole of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marked {
    /// The tokens.
    pub sequence: Sequence,
    /// Of a mention, one for the head and one for the tail. Of a relation, one.
    pub positions: Vec<usize>,
}

impl Marked {
    /// A mention's sequence, whose head and tail [parts](Sequence::parts) are the positions that stand for them.
    pub fn into_sequence(self) -> Sequence {
        let [head, tail] = [0, 1].map(|entity| self.positions[entity]..self.positions[entity] + 1);
        Sequence { parts: [self.sequence.pooled(), head, tail], ..self.sequence }
    }
}

/// Puts markers around a mention's entities.
///
/// An encoder's are its first four `[unused]` tokens, or else soft prompts, and it is read at the two that open. A
/// decoder's are the texts `<e1>`, `</e1>`, `<e2>` and `</e2>`, and it is read where each entity's close.
#[derive(Clone)]
pub struct Markers {
    tokenizer: Tokenizer,
    /// Opening the head, opening the tail, closing the head and closing the tail.
    markers: Vec<Vec<u32>>,
    max_tokens: usize,
}

impl Markers {
    /// Its sequences fit `max_tokens` and the model.
    pub fn new(encoder: &Encoder, max_tokens: usize) -> Result<Self> {
        let tokenizer = encoder.tokenizer().clone();
        let markers = if tokenizer.mask.is_some() {
            let unused = (0..5).filter_map(|index| tokenizer.id(&format!("[unused{index}]")));
            unused.chain(tokenizer.first_soft_prompt..).take(4).map(|id| vec![id]).collect()
        } else {
            ["<e1>", "<e2>", "</e1>", "</e2>"]
                .into_iter()
                .map(|marker| tokenizer.words(marker))
                .collect::<Result<_>>()?
        };
        Ok(Self { tokenizer, markers, max_tokens: max_tokens.min(encoder.max_tokens()) })
    }

    /// The mention must know its [spans](Mention::spans). If it is too long, it is cut around them.
    pub fn mention(&self, mention: &Mention) -> Result<Marked> {
        let Self { tokenizer, markers, max_tokens } = self;
        let mention = within_reach(mention, *max_tokens)?;
        let spans = mention
            .spans()
            .ok_or_else(|| Error::Input("markers need the entities' places in the text".into()))?;
        let (ids, offsets) = tokenizer.words_with_offsets(mention.text())?;
        let length = ids.len();
        let budget = max_tokens.saturating_sub(tokenizer.frame_length() + markers.concat().len());
        let Window { ids, entities: [head, tail] } =
            Window::new(ids, &offsets, spans).cut(budget).ok_or_else(|| {
                Error::Input(format!("the entities and their markers take more than {max_tokens} tokens"))
            })?;

        // At one place, markers close before others open, and nested ones stay nested.
        let mut places = [
            (head.start, true, head.end),
            (tail.start, true, tail.end),
            (head.end, false, head.start),
            (tail.end, false, tail.start),
        ]
        .into_iter()
        .zip(0..)
        .collect::<Vec<_>>();
        places.sort_by_key(|&((at, opens, other), _)| (at, opens, Reverse(other)));
        let mut words = Vec::new();
        let mut ends = [0; 4];
        let mut copied = 0;
        for ((at, ..), marker) in places {
            words.extend(ids[copied..at].iter().chain(&markers[marker]));
            ends[marker] = tokenizer.opening_length() + words.len().saturating_sub(1);
            copied = at;
        }
        words.extend(&ids[copied..]);
        let positions = if tokenizer.mask.is_some() { &ends[..2] } else { &ends[2..] };
        Ok(Marked { sequence: self.read_whole(&words, ids.len() < length)?, positions: positions.into() })
    }

    /// For an encoder, `[CLS] name [SEP] description`, read at `[CLS]`. For a decoder, `name: description`, read at its end.
    pub fn relation(&self, Relation { name, description, .. }: &Relation) -> Result<Marked> {
        let tokenizer = &self.tokenizer;
        let budget = self.max_tokens.saturating_sub(tokenizer.frame_length());
        if tokenizer.mask.is_none() {
            let words = tokenizer.words(&format!("{name}: {description}"))?;
            let sequence = self.read_whole(&words[..words.len().min(budget)], words.len() > budget)?;
            return Ok(Marked { positions: vec![sequence.ids.len() - 1], sequence });
        }
        let words =
            [tokenizer.words(name)?, tokenizer.separator().into(), tokenizer.words(description)?].concat();
        let mut sequence = self.read_whole(&words[..words.len().min(budget)], words.len() > budget)?;
        sequence.ids.pop();
        sequence.pooled.end -= 1;
        Ok(Marked { sequence, positions: vec![0] })
    }

    fn read_whole(&self, words: &[u32], cut: bool) -> Result<Sequence> {
        let sequence = self.tokenizer.frame(words, Pooling::Mean, cut)?;
        Ok(Sequence { pooled: 0..sequence.ids.len(), ..sequence })
    }
}
