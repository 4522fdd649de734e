//! The examples of one training, and a bank of their latest vectors for a batch to be contrasted with.

use rand::seq::index;

use crate::Result;
use crate::encoder::{Encoder, Sequence};
use crate::engine::{Feed, Tape, Tensor, Var};
use crate::method::{Lesson, Random};

/// The most vectors that the papers draw from the bank for one step.
pub const DEFAULT_SAMPLE: usize = 500;

pub struct Bank<'a> {
    pub encoder: &'a Encoder,
    /// One for each relation.
    pub descriptions: Vec<&'a Sequence>,
    /// Each with the number of its relation.
    pub examples: Vec<(&'a Sequence, usize)>,
    /// The latest vector of each example, without gradient. Each step overwrites its batch's rows.
    pub vectors: Tensor,
    /// The most of them that a step draws.
    pub sample: usize,
}

/// Which descriptions a step encodes.
#[derive(Clone, Copy, PartialEq)]
pub enum Described {
    None,
    /// Those of the batch's relations.
    Batch,
    /// Those, and then without gradient all the others.
    All,
}

/// The vectors of one step.
pub struct Encoded {
    pub sentences: Var,
    pub descriptions: Option<Var>,
}

impl<'a> Bank<'a> {
    pub fn fill(encoder: &'a Encoder, lessons: &[&'a Lesson], sample: usize) -> Result<Self> {
        Self::fill_with(encoder, lessons, sample, &[])
    }

    /// The vectors of `more` follow the examples' in the bank.
    pub fn fill_with(
        encoder: &'a Encoder,
        lessons: &[&'a Lesson],
        sample: usize,
        more: &[&Sequence],
    ) -> Result<Self> {
        let examples = numbered_examples(lessons);
        let sequences: Vec<_> =
            examples.iter().map(|(example, _)| *example).chain(more.iter().copied()).collect();
        let descriptions = lessons.iter().map(|lesson| &lesson.description).collect();
        Ok(Self { encoder, descriptions, vectors: encoder.encode(&sequences)?, examples, sample })
    }

    /// Packs a batch of examples and the descriptions into one pass, and draws from the bank.
    ///
    /// Returns the relations, the batch's first. Within the step, a relation's label is its place in that order.
    pub fn feed(
        &self,
        feed: &mut Feed,
        batch: &[usize],
        described: Described,
        random: &mut Random,
    ) -> Result<Vec<usize>> {
        let mut counts = vec![0; self.descriptions.len()];
        for &example in batch {
            counts[self.examples[example].1] += 1;
        }
        let (present, absent): (Vec<_>, Vec<_>) =
            (0..counts.len()).partition(|&relation| counts[relation] > 0);
        let order = [&present[..], &absent].concat();
        let mut labels = vec![0; order.len()];
        for (label, &relation) in order.iter().enumerate() {
            labels[relation] = label as i32;
        }

        let drawn =
            index::sample(random, self.examples.len(), self.sample.min(self.examples.len())).into_vec();
        for (rows_name, labels_name, examples) in
            [("batch", "labels", batch), ("drawn", "drawn labels", &drawn)]
        {
            feed.array(rows_name, examples.iter().map(|&example| example as i32));
            feed.array(labels_name, examples.iter().map(|&example| labels[self.examples[example].1]));
        }
        let described = match described {
            Described::None => &[][..],
            Described::Batch => &present,
            Described::All => &order,
        };
        feed.array("description labels", 0..described.len() as i32);
        feed.array("description counts", described.iter().map(|&relation| counts[relation]));
        let sentences = batch.iter().map(|&example| self.examples[example].0);
        let sequences: Vec<_> =
            sentences.chain(described.iter().map(|&relation| self.descriptions[relation])).collect();
        self.encoder.feed(feed, &sequences, batch.len() + present.len().min(described.len()))?;
        Ok(order)
    }

    /// With `upper_only`, the gradient stops below the top third of the layers.
    pub fn encode(&self, tape: &Tape, dropout: f64, upper_only: bool) -> Result<Encoded> {
        let vectors = self.encoder.forward_training(tape, dropout as f32, upper_only)?;
        let sentences = tape.input("labels").rows();
        let all = vectors.value.rows();
        if all == sentences {
            return Ok(Encoded { sentences: vectors, descriptions: None });
        }
        Ok(Encoded {
            sentences: tape.slice(&vectors, 0..sentences)?,
            descriptions: Some(tape.slice(&vectors, sentences..all)?),
        })
    }

    /// The cosines of the batch's vectors with those that were drawn. The batch's then go into the bank.
    pub fn compare(&self, tape: &Tape, sentences: &Var) -> Result<Var> {
        let drawn = tape.gather(&Var::constant(self.vectors.clone()), &tape.input("drawn"), 0)?;
        let cosines = tape.cosine(sentences, &drawn)?;
        self.vectors.scatter(&tape.input("batch"), &sentences.value)?;
        Ok(cosines)
    }
}

/// Each example, with the number of its lesson.
pub fn numbered_examples<'a>(lessons: &[&'a Lesson]) -> Vec<(&'a Sequence, usize)> {
    let numbered = lessons.iter().enumerate();
    numbered
        .flat_map(|(relation, lesson)| lesson.examples.iter().map(move |example| (example, relation)))
        .collect()
}
