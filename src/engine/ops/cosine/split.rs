//! Cosines of large matrices on the tensor cores, which multiply only bf16.
//!
//! An f32 is the sum of three bf16 parts, each 256 times smaller than the last. The cosines take the six products
//! of parts that f32 can tell from zero. The gradients take the largest three, which leaves each term a relative
//! error of about 2⁻¹⁸: no more than the tensor cores lose in adding up a thousand terms.

use super::Side;
use crate::Result;
use crate::engine::cuda::{Gpu, Launch, Product};
use crate::engine::{DType, Tape, Tensor};

/// The parts of a and of b to multiply. The small ones come first, where the running sum does not swallow them.
const PRODUCTS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// With fewer rows than this on either side, the extra launches cost what the tensor cores save.
const LEAST_ROWS: usize = 1024;

/// Whether this way is the faster for `a` and `b`, and their rows are whole 16-byte pieces in bf16.
pub fn suits(gpu: &Gpu, a: &Tensor, b: &Tensor) -> bool {
    let is_large = a.rows().min(b.rows()) >= LEAST_ROWS;
    gpu.info.has_fast_tensor_cores() && is_large && b.rows().is_multiple_of(8) && b.cols().is_multiple_of(8)
}

/// With the parts side by side, one product sums all six, and y is written once.
pub fn forward(tape: &Tape, gpu: &Gpu, y: &Tensor, a: &Side, b: &Side) -> Result<()> {
    let unit_parts = |side: &Side, operand: usize| {
        let parts = PRODUCTS.map(|pair| pair[operand]);
        split(tape, gpu, &side.vectors, [Some(&side.inverse_lengths), None], &parts, Layout::SideBySide)
    };
    let a = unit_parts(a, 0)?;
    let b = unit_parts(b, 1)?;
    gpu.multiply(&Product { out: y, a: (&a, false), b: (&b, true), bias: None, onto: None })
}

pub fn backward(
    tape: &Tape,
    gpu: &Gpu,
    gradients: [Option<Tensor>; 2],
    dy: &Tensor,
    a: &Side,
    b: &Side,
) -> Result<()> {
    let two_parts = |x: &Tensor, scales| -> Result<[Tensor; 2]> {
        let both = split(tape, gpu, x, scales, &[0, 1], Layout::Stacked)?;
        Ok([both.top(x.rows()), both.slice(x.rows()..both.rows())])
    };
    let weights = two_parts(dy, [Some(&a.inverse_lengths), Some(&b.inverse_lengths)])?;
    super::for_each_gradient(gradients, a, b, |gradient, other, transposed| {
        let vectors = two_parts(&other.vectors, [None, None])?;
        let mut onto = None;
        for &[of_weights, of_vectors] in &PRODUCTS[3..] {
            let a = (&weights[of_weights], transposed);
            gpu.multiply(&Product { out: gradient, a, b: (&vectors[of_vectors], false), bias: None, onto })?;
            onto = Some(gradient);
        }
        Ok(())
    })
}

#[derive(PartialEq)]
enum Layout {
    SideBySide,
    Stacked,
}

/// These parts of `x`, after multiplying its rows and its columns by their scales.
fn split(
    tape: &Tape,
    gpu: &Gpu,
    x: &Tensor,
    scales: [Option<&Tensor>; 2],
    parts: &[usize],
    layout: Layout,
) -> Result<Tensor> {
    let (rows, cols) = x.shape();
    let out = match layout {
        Layout::SideBySide => tape.scratch(DType::Bf16, rows, parts.len() * cols)?,
        Layout::Stacked => tape.scratch(DType::Bf16, parts.len() * rows, cols)?,
    };
    let digits = parts.iter().rfold(0, |digits, part| 16 * digits + part);
    let [row_scales, col_scales] = scales.map(Option::<&Tensor>::cloned);
    gpu.launch(
        Launch::thread_per_item("cosine_split", x.count() / 8),
        &[
            &out,
            x,
            &row_scales,
            &col_scales,
            &digits,
            &parts.len(),
            &(layout == Layout::SideBySide),
            &rows,
            &cols,
        ],
    )?;
    Ok(out)
}
