//! What an encoder needs of BERT or of a decoder.

use super::batch::Batch;
use crate::Result;
use crate::engine::{Feed, Tape, Var};

/// What differs between architectures.
pub trait Model {
    /// Feeds each token's id and position, or `None` for a filler.
    fn feed_tokens(&self, feed: &mut Feed, tokens: &[Option<[usize; 2]>], gradient_tokens: usize);

    fn states(&self, tape: &Tape, batch: &Batch, dropout: f32) -> Result<States>;

    /// How many tokens without a gradient may share a training batch's pass.
    fn most_tokens_without_gradient(&self) -> usize {
        usize::MAX
    }

    /// The vectors, those of any parts after them; and the inner states.
    fn vectors(&self, tape: &Tape, batch: &Batch, dropout: f32) -> Result<(Var, Var)> {
        let States { last, inner } = self.states(tape, batch, dropout)?;
        let vectors = tape.pool(&last, &batch.offsets)?;
        let all = batch
            .pool_parts(tape, &inner)?
            .map_or(Ok(vectors.clone()), |parts| tape.append(&vectors, &parts))?;
        Ok((all, inner))
    }
}

pub struct States {
    /// Of the tokens that the batch reads.
    pub last: Var,
    /// Of every token, on [entering](Batch::enter) the upper layers.
    pub inner: Var,
}
