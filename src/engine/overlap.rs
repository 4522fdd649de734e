//! The gradients of weights, computed beside the rest of the backward pass.
//!
//! At a step's size one product leaves much of a GPU idle, and nothing but the optimiser waits for a weight's
//! gradient. So those go on a lane of their own, and the tape keeps what they read until it joins that lane.

use std::cell::{Cell, RefCell};

use super::cuda::Lane;
use super::ops::ColumnSum;
use super::profile::Pass;
use super::var::Sink;
use super::{Tape, Tensor};
use crate::Result;

/// With more than this kept for it, the lane is joined and the memory given back.
const MOST_KEPT_BYTES: usize = 512 << 20;

#[derive(Default)]
pub(super) struct Overlap {
    kept: RefCell<Vec<Tensor>>,
    /// Sums that wait for each other, to share a launch.
    sums: RefCell<Vec<ColumnSum>>,
    /// Whether the next op may touch what the lane uses.
    must_join: Cell<bool>,
}

impl Tape {
    /// Runs `work`, which reads `inputs` and writes the gradients of `weights`, beside the ops that follow.
    pub(super) fn beside(
        &self,
        weights: &[Sink],
        inputs: &[&Tensor],
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.reserve(weights, inputs);
        self.on_gradient_lane(work)
    }

    /// Like [`beside`](Self::beside), for the last stage of a sum over rows.
    pub(super) fn finish_later(&self, weight: &Sink, sum: ColumnSum) {
        self.reserve(std::slice::from_ref(weight), &[&sum.partials]);
        self.overlap.sums.borrow_mut().push(sum);
    }

    /// For an op that hands an input of [`beside`](Self::beside) on, to be overwritten.
    pub(super) fn join_after_this_op(&self) {
        self.overlap.must_join.set(true);
    }

    /// Starts or joins whatever is due after an op's backward pass.
    pub(super) fn tend_gradients(&self) -> Result<()> {
        let kept_bytes: usize = self.overlap.kept.borrow().iter().map(Tensor::bytes).sum();
        if self.overlap.must_join.get() || kept_bytes > MOST_KEPT_BYTES {
            return self.join_gradients();
        }
        if self.overlap.sums.borrow().len() >= ColumnSum::A_LAUNCH {
            self.start_sums()?;
        }
        Ok(())
    }

    /// Queues the sums that wait, so that every gradient so far is on some lane.
    pub(super) fn start_sums(&self) -> Result<()> {
        let sums = self.overlap.sums.take();
        if sums.is_empty() {
            return Ok(());
        }
        self.device().mark("column_sum", Pass::Backward)?;
        self.on_gradient_lane(|| ColumnSum::finish_all(&sums))
    }

    /// Makes what comes next wait for every gradient so far.
    pub(super) fn join_gradients(&self) -> Result<()> {
        let started = self.start_sums();
        self.device().join(Lane::Gradients)?;
        self.overlap.kept.take();
        self.overlap.must_join.set(false);
        started
    }

    fn reserve(&self, weights: &[Sink], inputs: &[&Tensor]) {
        self.overlap.kept.borrow_mut().extend(inputs.iter().copied().cloned());
        let is_shared = |weight: &Sink| weight.slot.as_ref().is_some_and(|slot| slot.readers.get() > 1);
        if weights.iter().any(is_shared) || self.has_addends() || !self.device().is_gpu() {
            self.join_after_this_op();
        }
    }

    /// A profile times each op with its gradients, so there nothing overlaps.
    fn on_gradient_lane(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let device = self.device();
        device.aside(Lane::Gradients, work)?;
        if device.is_profiling() {
            device.join(Lane::Gradients)?;
        }
        Ok(())
    }
}
