//! Products with bf16 operands and f32 sums, on AVX-512 BF16.
//!
//! `vdpbf16ps` multiplies pairs of neighbours along the depth, so both operands are packed as panels of
//! such pairs. One tile of the result stays in 24 registers over the whole depth.

use bytemuck::Pod;
use half::bf16;
use rayon::prelude::*;

use super::{Matrix, add_scaled, vectorized};

const TILE_ROWS: usize = 6;
const TILE_COLS: usize = 64;
/// Rows that share each panel of the right operand while it is in the cache.
const BAND_ROWS: usize = 16 * TILE_ROWS;

type Tile = [[f32; TILE_COLS]; TILE_ROWS];
type Kernel = fn(&[[u32; TILE_ROWS]], &[[u32; TILE_COLS]]) -> Tile;

/// Proof that this processor multiplies faster in bf16 than in f32.
#[derive(Clone, Copy)]
pub struct Bf16Products(Kernel);

impl Bf16Products {
    /// AMD's Zen 4 and later. Intel's have the instruction too, but run it slower than f32; SSE4a is AMD's alone.
    pub fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("sse4a") {
            return avx512::kernel().map(Self);
        }
        None
    }

    /// `out = a · b`, or `+=`, on all threads.
    pub fn multiply(self, a: Matrix, b: Matrix, out: &mut [f32], accumulate: bool) {
        let (cols, pairs) = (b.cols, a.cols.div_ceil(2));
        assert_eq!((a.cols, out.len()), (b.rows, a.rows * cols));
        let (left, right) = (pack::<TILE_ROWS>(a), pack::<TILE_COLS>(b.transposed()));
        let band = a.rows.div_ceil(rayon::current_num_threads()).next_multiple_of(TILE_ROWS).min(BAND_ROWS);
        out.par_chunks_mut(band * cols).zip(left.par_chunks(band / TILE_ROWS * pairs)).for_each(
            |(out, left)| {
                if !accumulate {
                    out.fill(0.0);
                }
                for (right, start) in right.chunks(pairs).zip((0..).step_by(TILE_COLS)) {
                    for (out, left) in out.chunks_mut(TILE_ROWS * cols).zip(left.chunks(pairs)) {
                        let tile = self.0(left, right);
                        vectorized!({
                            out.chunks_mut(cols)
                                .zip(&tile)
                                .for_each(|(out, sums)| add_scaled(&mut out[start..], 1.0, sums));
                        });
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn pair(low: f32, high: f32) -> u32 {
    u32::from(bf16::from_f32(low).to_bits()) | u32::from(bf16::from_f32(high).to_bits()) << 16
}

/// Panels of `N` rows, each a list of pairs of columns, with zeros past the matrix's edges.
fn pack<const N: usize>(matrix: Matrix) -> Vec<[u32; N]> {
    /// Pairs transposed at a time, few enough for their part of the panel to stay in the first cache.
    const RUN: usize = 32;
    let Matrix { values, rows, cols, row_stride, col_stride } = matrix;
    let (pairs, whole) = (cols.div_ceil(2), cols / 2);
    let mut panels = vec![[0; N]; rows.div_ceil(N) * pairs];
    panels.par_chunks_mut(pairs).enumerate().for_each(|(index, panel)| {
        let (values, rows) = (&values[index * N * row_stride..], N.min(rows - index * N));
        vectorized!({
            if col_stride == 1 {
                for (run, start) in panel[..whole].chunks_mut(RUN).zip((0..).step_by(2 * RUN)) {
                    for row in 0..rows {
                        let (mut rounded, source) =
                            ([0; RUN], &values[row * row_stride + start..][..2 * run.len()]);
                        rounded
                            .iter_mut()
                            .zip(source.as_chunks().0)
                            .for_each(|(to, &[low, high])| *to = pair(low, high));
                        run.iter_mut().zip(rounded).for_each(|(to, rounded)| to[row] = rounded);
                    }
                }
            } else {
                assert_eq!(row_stride, 1);
                for (to, column) in panel[..whole].iter_mut().zip((0..).step_by(2)) {
                    let (low, high) = (
                        &values[column * col_stride..][..rows],
                        &values[(column + 1) * col_stride..][..rows],
                    );
                    to.iter_mut().zip(low).zip(high).for_each(|((to, &low), &high)| *to = pair(low, high));
                }
            }
        });
        if whole < pairs {
            (0..rows).for_each(|row| {
                panel[whole][row] = pair(values[row * row_stride + (cols - 1) * col_stride], 0.0)
            });
        }
    });
    panels
}

/// One tile, given the instruction: `dot(sums, a, b)` adds the product of the pair `a` with each of 16 pairs.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
#[inline(always)]
fn tile<V: Pod>(left: &[[u32; TILE_ROWS]], right: &[[u32; TILE_COLS]], dot: impl Fn(V, u32, V) -> V) -> Tile {
    let mut sums = [[V::zeroed(); TILE_COLS / 16]; TILE_ROWS];
    for (left, right) in left.iter().zip(right) {
        let right: [V; TILE_COLS / 16] = bytemuck::cast(*right);
        for row in 0..TILE_ROWS {
            for vector in 0..right.len() {
                sums[row][vector] = dot(sums[row][vector], left[row], right[vector]);
            }
        }
    }
    bytemuck::cast(sums)
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::{__m512, __m512bh, __m512i, _mm512_dpbf16_ps, _mm512_set1_epi32};
    use std::mem::transmute;

    use super::{Kernel, TILE_COLS, TILE_ROWS, Tile};

    pub fn kernel() -> Option<Kernel> {
        let present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bf16");
        // SAFETY: the function is handed out only on a processor that has its features.
        present.then_some(|left, right| unsafe { tile(left, right) })
    }

    #[target_feature(enable = "avx512f,avx512bf16")]
    fn tile(left: &[[u32; TILE_ROWS]], right: &[[u32; TILE_COLS]]) -> Tile {
        super::tile(left, right, |sums: __m512, a, b: __m512| {
            let a = _mm512_set1_epi32(a.cast_signed());
            // SAFETY: these vector types have the same size, and any bits are valid in each.
            let (a, b) = unsafe { (transmute::<__m512i, __m512bh>(a), transmute::<__m512, __m512bh>(b)) };
            _mm512_dpbf16_ps(sums, a, b)
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// `vdpbf16ps`, as Intel's manual defines it.
    const PORTABLE: Kernel = |left, right| {
        let [low, high] =
            [|pair: u32| f32::from_bits(pair << 16), |pair: u32| f32::from_bits(pair & 0xffff_0000)];
        tile(left, right, |sums: [f32; 16], a, b: [f32; 16]| {
            std::array::from_fn(|lane| {
                sums[lane] + high(a) * high(b[lane].to_bits()) + low(a) * low(b[lane].to_bits())
            })
        })
    };

    /// Runs on the portable twin everywhere, and on the instruction itself where the processor has it.
    #[test]
    fn products_match_f32_on_rounded_operands() {
        #[cfg(target_arch = "x86_64")]
        let hardware = avx512::kernel();
        #[cfg(not(target_arch = "x86_64"))]
        let hardware = None;
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for case in 0..200 {
            let [m, k, n] =
                [(); 3].map(|()| if random.random_bool(0.2) { 1 } else { random.random_range(2..210) });
            let [a, b, start] = [m * k, k * n, m * n]
                .map(|count| (0..count).map(|_| random.random_range(-1.0..1.0)).collect::<Vec<f32>>());
            let rounded = [&a, &b]
                .map(|values| values.iter().map(|&value| bf16::from_f32(value).to_f32()).collect::<Vec<_>>());
            let view = |values, rows, cols, flipped| {
                if flipped {
                    Matrix::new(values, cols, rows).transposed()
                } else {
                    Matrix::new(values, rows, cols)
                }
            };
            let [flip_a, flip_b, accumulate] = [1, 2, 4].map(|bit| case & bit != 0);
            let mut expected = start.clone();
            view(&rounded[0], m, k, flip_a).multiply_parallel(
                view(&rounded[1], k, n, flip_b),
                &mut expected,
                accumulate,
            );
            for kernel in [PORTABLE].into_iter().chain(hardware) {
                let mut actual = start.clone();
                Bf16Products(kernel).multiply(
                    view(&a, m, k, flip_a),
                    view(&b, k, n, flip_b),
                    &mut actual,
                    accumulate,
                );
                assert!(
                    actual.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() < 1e-4),
                    "case {case}: {m} x {k} x {n}"
                );
            }
        }
    }
}
