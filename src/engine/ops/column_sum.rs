//! Sums over rows, such as the gradients of biases, in a fixed order and without atomics.
//!
//! The op that produces the rows sums each strip of them as it goes; `finish` adds up the strips.

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::add_scaled;
use crate::engine::cuda::Launch;
use crate::engine::var::Sink;
use crate::engine::{DType, Tape, Tensor};

/// For each strip of rows, one or more rows of partial sums.
pub struct Strips {
    pub height: usize,
    pub partials: Tensor,
}

impl Strips {
    /// Room for `sums` different sums over the rows of `x`. On a GPU, strips are at least `gpu_height` rows.
    pub fn new(tape: &Tape, x: &Tensor, sums: usize, gpu_height: usize) -> Result<Self> {
        let height = if tape.device().is_gpu() { x.rows().div_ceil(1024).max(gpu_height) } else { 32 };
        Ok(Self { height, partials: tape.scratch(DType::F32, x.rows().div_ceil(height), sums * x.cols())? })
    }

    /// A launch in which each thread takes eight columns of one strip.
    pub fn launch(&self, kernel: &'static str) -> Launch {
        Launch::thread_per_item(kernel, self.partials.count() / 8)
    }

    /// Gives each total to its weight, of which there are at most three, unless all are frozen.
    pub fn finish(&self, tape: &Tape, weights: &[Sink]) -> Result<()> {
        if weights.iter().all(|weight| weight.slot.is_none()) {
            return Ok(());
        }
        let totals: Vec<_> = weights.iter().map(|weight| tape.gradient_for(weight)).collect::<Result<_>>()?;
        let (strips, cols) = (self.partials.rows(), self.partials.cols() / totals.len());
        totals.iter().for_each(|total| super::expect(total, DType::F32, (1, cols)));
        if let Some(gpu) = self.partials.device().gpu() {
            let [first, second, third] = [0, 1, 2].map(|index| totals.get(index).cloned());
            let launch = Launch::blocks("column_sum_finish", (cols.div_ceil(8), totals.len()));
            return gpu.launch(
                launch.shared_words(Launch::BLOCK),
                &[&first, &second, &third, &self.partials, &strips, &cols],
            );
        }
        for (index, total) in totals.iter().enumerate() {
            let mut total = total.write();
            total.fill(0.0);
            for strip in self.partials.read().chunks(self.partials.cols()) {
                add_scaled(&mut total, 1.0, &strip[index * cols..]);
            }
        }
        Ok(())
    }
}

/// Gives `weight` the sum of the rows of the activations `x`.
pub fn column_sum(tape: &Tape, weight: Sink, x: &Tensor) -> Result<()> {
    super::expect_activations(x);
    let (strips, (rows, cols)) = (Strips::new(tape, x, 1, 8)?, x.shape());
    if let Some(gpu) = tape.device().gpu() {
        gpu.launch(strips.launch("column_sum_strips"), &[&strips.partials, x, &rows, &cols, &strips.height])?;
    } else {
        let (mut partials, x) = (strips.partials.write(), x.read());
        partials.par_chunks_mut(cols).zip(x.par_chunks(strips.height * cols)).for_each(|(partial, strip)| {
            partial.fill(0.0);
            strip.chunks(cols).for_each(|row| add_scaled(partial, 1.0, row));
        });
    }
    strips.finish(tape, &[weight])
}
