//! Counter-based dropout: a mask is a hash of where it applies, so it is never stored and is the same
//! on both devices. `kernels/dropout.cuh` is the twin of this file.

use std::ops::Range;

use super::cuda::{Argument, Arguments};
use super::{Feed, Tape, Tensor};

const SEED: &str = "dropout seed";
const GOLDEN: u32 = 0x9e37_79b9;

impl Feed {
    /// Switches dropout on for a training tape. Give each step a new seed.
    pub fn dropout_seed(&mut self, seed: u32) {
        self.array(SEED, [seed.cast_signed()]);
    }
}

/// One use of dropout in a step.
#[derive(Clone)]
pub(super) struct Dropout {
    seed: Option<Tensor>,
    site: u32,
    threshold: u32,
}

impl Tape {
    pub(super) fn dropout(&self, probability: f32) -> Dropout {
        assert!((0.0..1.0).contains(&probability));
        let seed = self.optional_input(SEED).filter(|_| self.is_training());
        let threshold = if seed.is_some() { (f64::from(probability) * 2f64.powi(32)) as u32 } else { 0 };
        Dropout { seed, site: self.next_site(), threshold }
    }
}

impl Dropout {
    /// What makes up for [`Mask::zero_by_pairs`], whose probability has 16 bits.
    pub fn pair_scale(&self) -> f32 {
        65_536.0 / (65_536 - (self.threshold >> 16)) as f32
    }

    pub fn mask(&self) -> Mask {
        let seed = self.seed.as_ref().map_or(0, |seed| seed.read_as::<u32>()[0]);
        let range = 2f32.powi(32);
        let scale = range / (range - self.threshold as f32);
        Mask { key: mix(seed ^ mix(self.site)), threshold: self.threshold, scale }
    }
}

impl Argument for Dropout {
    fn push(&self, arguments: &mut Arguments) {
        self.seed.push(arguments);
        arguments.value(self.site);
        arguments.value(self.threshold);
    }
}

/// A mask evaluated on the CPU.
#[derive(Clone, Copy)]
pub(super) struct Mask {
    key: u32,
    threshold: u32,
    scale: f32,
}

impl Mask {
    /// Zeroes the dropped values of a row and scales up the others.
    #[inline(always)]
    pub fn apply(self, row: usize, values: &mut [f32]) {
        if self.keeps_all() {
            return;
        }
        let key = self.row_key(row);
        for (column, value) in values.iter_mut().enumerate() {
            let keep = mix(key ^ (column as u32).wrapping_mul(GOLDEN)) >= self.threshold;
            *value *= if keep { self.scale } else { 0.0 };
        }
    }

    /// Only zeroes, and at half the cost: one hash decides two neighbours, by its two halves.
    #[inline(always)]
    pub fn zero_by_pairs(self, row: usize, values: &mut [f32]) {
        if self.keeps_all() {
            return;
        }
        let key = self.row_key(row);
        let least = self.threshold & 0xffff_0000;
        for (value, column) in values.iter_mut().zip(0u32..) {
            let hash = mix(key ^ (column / 2).wrapping_mul(GOLDEN));
            *value = if hash << (16 - 16 * (column % 2)) >= least { *value } else { 0.0 };
        }
    }

    /// What [`apply_by_product`](Self::apply_by_product) needs to know of these columns.
    pub fn column_keys(self, columns: Range<usize>) -> Vec<u32> {
        columns.map(|column| self.row_key(!column)).collect()
    }

    /// Like [`apply`](Self::apply), with one multiplication a value: of its row's hash and its column's.
    #[inline(always)]
    pub fn apply_by_product(self, row: usize, column_keys: &[u32], values: &mut [f32]) {
        if self.keeps_all() {
            return;
        }
        let key = self.row_key(row) | 1;
        for (value, column_key) in values.iter_mut().zip(column_keys) {
            *value *= if key.wrapping_mul(*column_key) >= self.threshold { self.scale } else { 0.0 };
        }
    }

    pub fn keeps_all(self) -> bool {
        self.threshold == 0
    }

    #[inline(always)]
    fn row_key(self, row: usize) -> u32 {
        mix(self.key.wrapping_add((row as u32).wrapping_mul(GOLDEN)))
    }
}

/// Chris Wellons's `lowbias32` integer hash.
#[inline(always)]
fn mix(mut x: u32) -> u32 {
    x = (x ^ (x >> 16)).wrapping_mul(0x7feb_352d);
    x = (x ^ (x >> 15)).wrapping_mul(0x846c_a68b);
    x ^ (x >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Device;

    const COLS: usize = 768;

    type Apply = fn(&Dropout, usize, &mut [f32]);

    fn by_value(dropout: &Dropout, row: usize, values: &mut [f32]) {
        dropout.mask().apply(row, values);
    }

    fn by_pairs(dropout: &Dropout, row: usize, values: &mut [f32]) {
        values.fill(dropout.pair_scale());
        dropout.mask().zero_by_pairs(row, values);
    }

    fn by_product(dropout: &Dropout, row: usize, values: &mut [f32]) {
        let mask = dropout.mask();
        mask.apply_by_product(row, &mask.column_keys(0..COLS), values);
    }

    /// The masks of a step's first two sites.
    fn masks(seed: u32, apply: Apply) -> [Vec<f32>; 2] {
        let mut feed = Feed::new();
        feed.dropout_seed(seed);
        let tape = Tape::training(&Device::cpu(), &feed).unwrap();
        [(); 2].map(|()| {
            let dropout = tape.dropout(0.1);
            let mut values = vec![1.0; 256 * COLS];
            values.chunks_mut(COLS).enumerate().for_each(|(row, values)| apply(&dropout, row, values));
            values
        })
    }

    #[test]
    fn masks_keep_the_mean_and_are_independent() {
        for apply in [by_value, by_pairs, by_product] {
            let [first, other_site] = masks(1, apply);
            let [other_seed, _] = masks(2, apply);
            let mean = first.iter().map(|&x| f64::from(x)).sum::<f64>() / first.len() as f64;
            assert!((mean - 1.0).abs() < 0.003, "{mean}");
            for other in [&other_site[..], &other_seed[..], &first[1..], &first[COLS..]] {
                let both_dropped = first.iter().zip(other).filter(|(a, b)| **a + **b == 0.0).count();
                let share = both_dropped as f64 / other.len() as f64;
                assert!((share - 0.01).abs() < 0.001, "{share}");
            }
        }
    }

    /// A product's weakness would be that three corners of a rectangle tell the fourth.
    #[test]
    fn the_corners_of_a_rectangle_are_independent() {
        let [mask, _] = masks(1, by_product);
        let rectangles = mask.windows(COLS + 2).filter(|run| run[0] + run[1] + run[COLS] == 0.0);
        let fourths: Vec<_> = rectangles.map(|run| run[COLS + 1] == 0.0).collect();
        let share = fourths.iter().filter(|&&dropped| dropped).count() as f64 / fourths.len() as f64;
        // Three standard deviations, for the 200 or so rectangles.
        assert!((share - 0.1).abs() < 0.065, "{share} of {}", fourths.len());
    }
}
