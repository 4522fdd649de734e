//! A packed batch: the tokens of all sequences end to end, with no padding between them.

use super::Sequence;
use crate::engine::{Device, Feed, Lookup, Tape, Tensor};

pub struct Batch {
    pub lookup: Lookup,
    /// For each token, where its sequence starts and ends.
    pub spans: Tensor,
    /// The tokens whose final states are pooled.
    pub read: Tensor,
    /// How many of `read` get a gradient.
    pub read_with_gradient: usize,
    /// Where each sequence's tokens start in `read`, and where the last one's end.
    pub offsets: Tensor,
}

impl Batch {
    /// Fillers round the counts up to the device's buckets. Each is a sequence of its own that nothing reads.
    pub fn feed(
        feed: &mut Feed,
        device: &Device,
        sequences: &[&Sequence],
        learning: usize,
        first_position: usize,
    ) {
        let (mut rows, mut spans, mut read, mut offsets) = (Vec::new(), Vec::new(), Vec::new(), vec![0]);
        for Sequence { ids, pooled, .. } in sequences {
            let start = rows.len();
            rows.extend(ids.iter().zip(first_position..).map(|(&id, position)| [id as i32, position as i32]));
            spans.resize(rows.len(), [start as i32, rows.len() as i32]);
            read.extend(pooled.clone().map(|position| (start + position) as i32));
            offsets.push(read.len() as i32);
        }
        let tokens = device.bucket(rows.len());
        spans.extend((rows.len() as i32..tokens as i32).map(|filler| [filler, filler + 1]));
        rows.resize(tokens, [-1; 2]);
        read.resize(device.bucket(read.len()), -1);

        let learning_tokens = sequences[..learning].iter().map(|sequence| sequence.ids.len()).sum();
        Lookup::feed(feed, &rows, device.bucket(learning_tokens));
        feed.size("read with gradient", device.bucket(offsets[learning] as usize));
        feed.array("spans", spans.into_iter().flatten());
        feed.array("read", read);
        feed.array("offsets", offsets);
    }

    pub fn fed(tape: &Tape) -> Self {
        Self {
            lookup: Lookup::fed(tape),
            spans: tape.input("spans"),
            read: tape.input("read"),
            read_with_gradient: tape.size("read with gradient"),
            offsets: tape.input("offsets"),
        }
    }
}
