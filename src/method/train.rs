//! The training loop.

use rand::Rng;

use super::Random;
use crate::engine::{Adam, DType, Device, Feed, Replay, Tape, Tensor, Var};
use crate::{Error, Result};

/// A loss, in two halves, so that the second can replay as a CUDA graph.
pub trait Objective {
    /// On the host: describes the batch, whose items are given by number.
    fn feed(&self, feed: &mut Feed, batch: &[usize], random: &mut Random) -> Result<()>;

    /// On the device: the terms of the loss, each a weight and one loss a row. Rows are averaged.
    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>>;
}

/// Minimises objectives with Adam.
pub struct Trainer<'a> {
    /// Where the weights are.
    pub device: &'a Device,
    /// The optimiser, whose step count begins anew with each call of [`train`](Self::train).
    pub adam: &'a Adam,
    /// A constant learning rate.
    pub learning_rate: f32,
}

impl Trainer<'_> {
    /// Takes one step a batch, calling `on_step` with the count so far. Returns the mean loss.
    pub fn train(
        &self,
        objective: &impl Objective,
        batches: &[Vec<usize>],
        random: &mut Random,
        mut on_step: impl FnMut(usize),
    ) -> Result<f32> {
        // Reading the loss makes the host wait for the GPU. A NaN stays in the total, so a rare look finds it.
        let steps_between_looks = if self.device.is_gpu() { 64 } else { 1 };
        let total = Tensor::zeros(self.device, DType::F32, 1, 1)?;
        let mut replay =
            Replay::training(self.device, |tape| self.adam.minimize(tape, &objective.terms(tape)?, &total));
        let mut loss = 0.0;
        for (batch, step) in batches.iter().zip(1..) {
            let mut feed = Feed::new();
            feed.dropout_seed(random.next_u32());
            feed.adam_step(step, self.learning_rate);
            objective.feed(&mut feed, batch, random)?;
            replay.run(&feed)?;
            if step % steps_between_looks == 0 || step == batches.len() {
                loss = total.to_f32()?[0] / step as f32;
                if !loss.is_finite() {
                    return Err(Error::Diverged { loss, step });
                }
            }
            on_step(step);
        }
        Ok(loss)
    }
}
