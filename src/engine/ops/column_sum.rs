//! Sums over rows, such as the gradients of biases, in a fixed order and without atomics.
//!
//! The op that produces the rows sums each strip of them as it goes; `finish` adds up the strips.

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::add_scaled;
use crate::engine::cuda::{Argument, Arguments, Launch};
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

    /// Gives each total to its weight, unless that is frozen.
    pub fn finish(&self, tape: &Tape, weights: &[Sink]) -> Result<()> {
        let cols = self.partials.cols() / weights.len();
        for (index, weight) in weights.iter().enumerate().filter(|(_, weight)| weight.slot.is_some()) {
            let total = tape.gradient_for(weight)?;
            super::expect(&total, DType::F32, (1, cols));
            tape.finish_later(
                weight,
                ColumnSum { total, partials: self.partials.clone(), left: index * cols },
            );
        }
        Ok(())
    }
}

/// A total, and the partial sums that make it, from column `left` on.
pub struct ColumnSum {
    total: Tensor,
    pub partials: Tensor,
    left: usize,
}

impl ColumnSum {
    /// How many one launch finishes: `column_sum::Sums` in the kernel.
    pub const A_LAUNCH: usize = 8;

    pub fn finish_all(sums: &[Self]) -> Result<()> {
        for sums in sums.chunks(Self::A_LAUNCH) {
            let Some(gpu) = sums[0].total.device().gpu() else {
                sums.iter().for_each(Self::finish_on_cpu);
                continue;
            };
            let widest = sums.iter().map(|sum| sum.total.cols()).max().unwrap_or(0);
            let launch = Launch::blocks("column_sum_finish", (widest.div_ceil(8), sums.len()));
            // Repeats fill the places that no block reads.
            let arguments: Vec<_> = sums.iter().cycle().take(Self::A_LAUNCH).map(|sum| sum as _).collect();
            gpu.launch(launch.shared_words(Launch::BLOCK), &arguments)?;
        }
        Ok(())
    }

    fn finish_on_cpu(&self) {
        let mut total = self.total.write();
        total.fill(0.0);
        for strip in self.partials.read().chunks(self.partials.cols()) {
            add_scaled(&mut total, 1.0, &strip[self.left..]);
        }
    }
}

impl Argument for ColumnSum {
    fn push(&self, arguments: &mut Arguments) {
        let (strips, stride) = self.partials.shape();
        self.total.push(arguments);
        arguments.value(self.partials.address() + (self.left * DType::F32.size()) as u64);
        // The last word is the struct's padding.
        [strips, stride, self.total.cols(), 0].iter().for_each(|size| size.push(arguments));
    }
}

/// Gives `weight` the sum of the rows of the activations `x`.
pub fn column_sum(tape: &Tape, weight: Sink, x: &Tensor) -> Result<()> {
    super::expect_activations(x);
    let strips = Strips::new(tape, x, 1, 8)?;
    let (rows, cols) = x.shape();
    if let Some(gpu) = tape.device().gpu() {
        tape.beside(std::slice::from_ref(&weight), &[x], || {
            gpu.launch(
                strips.launch("column_sum_strips"),
                &[&strips.partials, x, &rows, &cols, &strips.height],
            )
        })?;
    } else {
        let mut partials = strips.partials.write();
        let x = x.read();
        partials.par_chunks_mut(cols).zip(x.par_chunks(strips.height * cols)).for_each(|(partial, strip)| {
            partial.fill(0.0);
            strip.chunks(cols).for_each(|row| add_scaled(partial, 1.0, row));
        });
    }
    strips.finish(tape, &[weight])
}
