//! A packed batch: the tokens of all sequences end to end, with no padding between them.

use super::model::{Model, Token};
use super::{REPRESENTATIONS, Sequence};
use crate::Result;
use crate::engine::{Device, Feed, Tape, Tensor, Var};

pub struct Batch {
    /// For each token, where its sequence starts and ends.
    pub spans: Tensor,
    /// The tokens whose final states are pooled.
    read: Tensor,
    /// How many of `read` get a gradient.
    read_with_gradient: usize,
    /// Where each sequence's tokens start in `read`, and where the last one's end.
    pub offsets: Tensor,
    /// Whether the gradient stops on entering the upper layers.
    pub upper_only: bool,
    /// The states that enter them, if those are known already.
    pub known: Option<Var>,
}

impl Batch {
    /// Fillers round the counts up to the device's buckets. Each is a sequence of its own that nothing reads.
    pub fn feed(feed: &mut Feed, device: &Device, model: &Model, sequences: &[&Sequence], learning: usize) {
        let mut tokens = Vec::new();
        let mut spans = Vec::new();
        let mut read = Vec::new();
        let mut offsets = vec![0];
        for Sequence { ids, pooled, second_text, .. } in sequences {
            let start = tokens.len();
            tokens.extend(ids.iter().enumerate().map(|(position, &id)| {
                let kind = second_text.is_some_and(|start| position >= start).into();
                Some(Token { id: id as i32, position: position as i32, kind })
            }));
            spans.resize(tokens.len(), [start as i32, tokens.len() as i32]);
            read.extend(pooled.clone().map(|position| (start + position) as i32));
            offsets.push(read.len() as i32);
        }
        tokens.resize(device.bucket(tokens.len()), None);
        spans.extend((spans.len() as i32..tokens.len() as i32).map(|filler| [filler, filler + 1]));
        read.resize(device.bucket(read.len()), -1);

        model.embedding.feed(feed, &tokens, device.bucket(super::count_tokens(&sequences[..learning])));
        feed.size("read with gradient", device.bucket(offsets[learning] as usize));
        feed.array("spans", spans.into_iter().flatten());
        feed.array("read", read);
        feed.array("offsets", offsets);
    }

    /// Asks for the sequences' parts too: every sequence's first, then every second, and so on.
    pub fn feed_parts(feed: &mut Feed, device: &Device, sequences: &[&Sequence]) {
        let mut tokens = Vec::new();
        let mut offsets = vec![0];
        for part in 0..REPRESENTATIONS - 1 {
            let mut start = 0;
            for sequence in sequences {
                tokens.extend(sequence.parts()[part].clone().map(|position| (start + position) as i32));
                offsets.push(tokens.len() as i32);
                start += sequence.ids.len();
            }
        }
        tokens.resize(device.bucket(tokens.len()), -1);
        feed.array("part tokens", tokens);
        feed.array("part offsets", offsets);
    }

    /// `None` unless they were [asked for](Self::feed_parts).
    pub fn pool_parts(&self, tape: &Tape, states: &Var) -> Result<Option<Var>> {
        let pool = |tokens| tape.pool(&tape.gather(states, &tokens, 0)?, &tape.input("part offsets"));
        tape.optional_input("part tokens").map(pool).transpose()
    }

    pub fn fed(tape: &Tape, upper_only: bool) -> Self {
        Self {
            spans: tape.input("spans"),
            read: tape.input("read"),
            read_with_gradient: tape.size("read with gradient"),
            offsets: tape.input("offsets"),
            upper_only,
            known: None,
        }
    }

    pub fn resumed(self, inner: Var) -> Self {
        Self { known: Some(inner), ..self }
    }

    /// After the last attention, tokens no longer affect each other, so only those that are read go on.
    pub fn keep_read(&self, tape: &Tape, x: &Var) -> Result<Var> {
        tape.gather(x, &self.read, self.read_with_gradient)
    }
}
