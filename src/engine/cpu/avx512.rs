//! A matrix product on `vdpbf16ps`, which multiplies pairs of neighbours along the depth.
//!
//! The left operand is rounded once, into rows of pairs. Each task rounds 64 columns of the right one just
//! before it uses them, so weights cross memory once and are then read from the core's own cache. A tile of
//! the result stays in 24 registers.

use std::arch::x86_64::*;
use std::cell::Cell;
use std::mem::transmute;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice};
use rayon::prelude::*;

use super::{Element, Matrix, Start};

const TILE_ROWS: usize = 6;
/// Vectors across a tile.
const VECTORS: usize = 4;
const TILE_COLS: usize = 16 * VECTORS;
/// The most vectors of 16 pairs in one pass over the depth: the right panel then takes 256 KiB.
const PASS: usize = 64;

thread_local! {
    static LEFT: Cell<Vec<__m512i>> = const { Cell::new(Vec::new()) };
    static RIGHT: Cell<Vec<__m512i>> = const { Cell::new(Vec::new()) };
}

/// Where a matrix of the result's shape starts, and the distance between its rows.
#[derive(Clone, Copy)]
struct Strided(*mut f32, usize);

// SAFETY: tasks write tiles that do not overlap, and read only their own tiles or memory that none writes.
unsafe impl Sync for Strided {}

impl Strided {
    fn at(&self, row: usize, col: usize) -> Self {
        Self(self.0.wrapping_add(row * self.1 + col), self.1)
    }
}

#[target_feature(enable = "avx512bw,avx512bf16")]
pub fn multiply<T: Element>(a: Matrix, b: Matrix<T>, out: &mut [f32], start: Start) {
    let rows = a.rows;
    let cols = b.cols;
    let depth = a.cols.div_ceil(32);
    let b = b.transposed();
    assert_eq!((a.cols, out.len()), (b.cols, rows * cols));
    let out = Strided(out.as_mut_ptr(), cols);
    let start = match start {
        Start::Zero => None,
        Start::Out => Some(out),
        Start::Rows(values) => {
            assert!(values.len() == cols || values.len() == rows * cols);
            Some(Strided(values.as_ptr().cast_mut(), if values.len() == cols { 0 } else { cols }))
        }
    };

    // An odd stride spreads a tile's rows over the cache's sets.
    let mut buffer = LEFT.take();
    let stride = depth | 1;
    let left = grown(&mut buffer, (rows + TILE_ROWS).next_multiple_of(16) * stride);
    left.par_chunks_mut(16 * stride).enumerate().for_each(|(group, left)| {
        for step in 0..depth {
            let block = block::<_, true>(a, 16 * group, step);
            (0..16).for_each(|row| left[row * stride + step] = block[row]);
        }
    });

    let left = &*left;
    let panels = cols.div_ceil(TILE_COLS);
    let pass = depth.div_ceil(depth.div_ceil(PASS));
    let band = rows.div_ceil((2 * rayon::current_num_threads()).div_ceil(panels)).next_multiple_of(TILE_ROWS);
    (0..panels * rows.div_ceil(band)).into_par_iter().with_max_len(1).for_each(|task| {
        let col = task % panels * TILE_COLS;
        let top = task / panels * band;
        let mut buffer = RIGHT.take();
        for first in (0..depth).step_by(pass) {
            let right = panel(b, col, first..depth.min(first + pass), &mut buffer);
            let start = if first == 0 { &start } else { &Some(out.at(0, 0)) };
            for row in (top..rows.min(top + band)).step_by(TILE_ROWS) {
                let left = std::array::from_fn(|i| cast_slice(&left[(row + i) * stride + first..]));
                let shape = (TILE_ROWS.min(rows - row), TILE_COLS.min(cols - col));
                // SAFETY: the tile lies inside the result, whose size and the start's were asserted above.
                unsafe { tile(left, right, start.map(|start| start.at(row, col)), out.at(row, col), shape) };
            }
        }
        RIGHT.set(buffer);
    });
    LEFT.set(buffer);
}

fn grown(buffer: &mut Vec<__m512i>, length: usize) -> &mut [__m512i] {
    buffer.resize(length.max(buffer.len()), __m512i::zeroed());
    &mut buffer[..length]
}

/// For each pair in these steps of the depth, its values in the 64 rows of `matrix` from `top`.
#[target_feature(enable = "avx512bw,avx512bf16")]
fn panel<'a, T: Element>(
    matrix: Matrix<T>,
    top: usize,
    steps: Range<usize>,
    buffer: &'a mut Vec<__m512i>,
) -> &'a [[__m512i; VECTORS]] {
    let panel = grown(buffer, 16 * VECTORS * steps.len()).as_chunks_mut().0;
    let count = steps.len();
    for index in 0..VECTORS * count {
        // In the order of the source's memory.
        let (vector, step) = if matrix.col_stride == 1 {
            (index / count, index % count)
        } else {
            (index % VECTORS, index / VECTORS)
        };
        let block = block::<_, false>(matrix, top + 16 * vector, steps.start + step);
        (0..16).for_each(|pair| panel[16 * step + pair][vector] = block[pair]);
    }
    panel
}

/// 16 rows from `top` and 16 pairs of columns from `32 · step`, rounded, with zeros past the matrix's edges.
/// Each vector is a row if `BY_ROW`, and otherwise one pair of every row.
#[target_feature(enable = "avx512bw,avx512bf16")]
#[inline]
fn block<T: Element, const BY_ROW: bool>(matrix: Matrix<T>, top: usize, step: usize) -> [__m512i; 16] {
    let Matrix { values, rows, cols, row_stride, col_stride } = matrix;
    let left = 32 * step;
    let mut vectors = [_mm512_setzero_si512(); 16];
    let height = rows.saturating_sub(top).min(16);
    let width = (cols - left).min(32);
    if col_stride == 1 {
        for (row, vector) in (top..top + height).zip(&mut vectors) {
            *vector = round(&values[row * row_stride + left..][..width], 1024);
        }
    } else if height > 0 {
        assert_eq!(row_stride, 1);
        let interleave: [u16; 32] = std::array::from_fn(|i| (i / 2 + i % 2 * 32) as u16);
        for (pair, vector) in (0..width).step_by(2).zip(&mut vectors) {
            let [low, high] = [pair, pair + 1].map(|col| {
                let run =
                    if col < width { &values[(left + col) * col_stride + top..][..height] } else { &[] };
                round(run, 32 * col_stride * size_of::<T>())
            });
            *vector = _mm512_permutex2var_epi16(low, bytemuck::cast(interleave), high);
        }
    }
    if (col_stride == 1) == BY_ROW { vectors } else { transpose(vectors) }
}

/// Up to 32 values as bf16, followed by zeros. It also asks for the memory `ahead` bytes further on.
#[target_feature(enable = "avx512bw,avx512bf16")]
#[inline]
fn round<T: Element>(values: &[T], ahead: usize) -> __m512i {
    let present = ((1u64 << values.len().min(32)) - 1) as u32;
    let at = values.as_ptr();
    _mm_prefetch::<_MM_HINT_T1>(at.wrapping_byte_add(ahead).cast());
    // SAFETY: an element is a bf16 or an f32, and the masks leave out all memory past the slice. The
    // vector types have the same size, and any bits are valid in each.
    unsafe {
        if size_of::<T>() == 2 {
            return _mm512_maskz_loadu_epi16(present, at.cast());
        }
        _mm_prefetch::<_MM_HINT_T1>(at.wrapping_byte_add(ahead + 64).cast());
        let low = _mm512_maskz_loadu_ps(present as u16, at.cast());
        let high = _mm512_maskz_loadu_ps((present >> 16) as u16, at.wrapping_add(16).cast());
        transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high, low))
    }
}

/// Four perfect shuffles transpose 16 × 16 words.
#[target_feature(enable = "avx512f")]
#[inline]
fn transpose(mut vectors: [__m512i; 16]) -> [__m512i; 16] {
    let halves = [0, 8].map(|first| std::array::from_fn::<_, 16, _>(|i| (first + i / 2 + i % 2 * 16) as u32));
    for _ in 0..4 {
        let before = vectors;
        for (i, vector) in vectors.iter_mut().enumerate() {
            *vector =
                _mm512_permutex2var_epi32(before[i / 2], bytemuck::cast(halves[i % 2]), before[8 + i / 2]);
        }
    }
    vectors
}

/// # Safety
///
/// `start` must be readable and `out` writable over `shape`, with no other thread writing there.
#[target_feature(enable = "avx512f,avx512bf16")]
unsafe fn tile(
    left: [&[i32]; TILE_ROWS],
    right: &[[__m512i; VECTORS]],
    start: Option<Strided>,
    out: Strided,
    (rows, cols): (usize, usize),
) {
    for line in 0..rows * VECTORS {
        _mm_prefetch::<_MM_HINT_T1>(start.unwrap_or(out).at(line / VECTORS, line % VECTORS * 16).0.cast());
    }
    // SAFETY: these vector types have the same size, and any bits are valid in each.
    let pairs = |vector| unsafe { transmute::<__m512i, __m512bh>(vector) };
    let mut sums = [[_mm512_setzero_ps(); VECTORS]; TILE_ROWS];
    let left = left.map(|row| &row[..right.len()]);
    for (pair, right) in right.iter().enumerate() {
        for row in 0..TILE_ROWS {
            let a = pairs(_mm512_set1_epi32(left[row][pair]));
            for vector in 0..VECTORS {
                sums[row][vector] = _mm512_dpbf16_ps(sums[row][vector], a, pairs(right[vector]));
            }
        }
    }
    let present = u64::MAX >> (TILE_COLS - cols);
    for (row, sums) in sums.into_iter().enumerate() {
        for (col, sum) in (0..).step_by(16).zip(sums) {
            let mask = if row < rows { (present >> col) as u16 } else { 0 };
            // SAFETY: the mask leaves out all that is beyond `shape`.
            unsafe {
                let before = start
                    .map_or(_mm512_setzero_ps(), |start| _mm512_maskz_loadu_ps(mask, start.at(row, col).0));
                _mm512_mask_storeu_ps(out.at(row, col).0, mask, _mm512_add_ps(before, sum));
            }
        }
    }
}
