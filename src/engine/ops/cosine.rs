//! Pairwise cosine similarity.

use crate::Result;
use crate::engine::cpu::{Matrix, add_scaled, dot};
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

/// One operand, with the inverse lengths of its rows.
struct Side {
    var: Var,
    inverse_lengths: Tensor,
}

impl Tape {
    /// `y[i][j] = cos(a[i], b[j])`, in f32. A zero vector has cosine 0 with everything, and no gradient.
    pub fn cosine(&self, a: &Var, b: &Var) -> Result<Var> {
        assert_eq!(a.value.cols(), b.value.cols());
        let [a, b] = [a, b].map(|var| -> Result<Side> {
            super::expect_vector_rows(&var.value, DType::F32);
            assert_eq!(var.gradient_rows(), var.value.rows());
            Ok(Side { var: var.clone(), inverse_lengths: self.scratch(DType::F32, var.value.rows(), 1)? })
        });
        let (a, b) = (a?, b?);
        let y = self.scratch(DType::F32, a.var.value.rows(), b.var.value.rows())?;
        forward(&y, &a, &b)?;
        Ok(self.record(y.clone(), y.rows(), move |tape, dy| {
            for (own, other, strides) in [(&a, &b, (y.cols(), 1)), (&b, &a, (1, y.cols()))] {
                if own.var.slot.is_some() {
                    backward(&tape.gradient_for(&own.var)?, &dy, &y, own, other, strides)?;
                }
            }
            Ok(())
        }))
    }
}

fn forward(y: &Tensor, a: &Side, b: &Side) -> Result<()> {
    let ((n, m), width) = (y.shape(), a.var.value.cols());
    if let Some(gpu) = y.device().gpu() {
        return gpu.launch(
            Launch::warp_per_item("cosine_forward", n.div_ceil(4) * m.div_ceil(4)),
            &[y, &a.inverse_lengths, &b.inverse_lengths, &a.var.value, &b.var.value, &n, &m, &width],
        );
    }
    for Side { var, inverse_lengths } in [a, b] {
        for (inverse, row) in inverse_lengths.write().iter_mut().zip(var.value.read().chunks(width)) {
            let square = dot(row, row);
            *inverse = if square < 1e-24 { 0.0 } else { square.sqrt().recip() };
        }
    }
    let (mut y, a_values, b_values) = (y.write(), a.var.value.read(), b.var.value.read());
    Matrix::new(&a_values, n, width).multiply_parallel(
        Matrix::new(&b_values, m, width).transposed(),
        &mut y,
        false,
    );
    for (row, a_inverse) in y.chunks_mut(m).zip(&*a.inverse_lengths.read()) {
        row.iter_mut().zip(&*b.inverse_lengths.read()).for_each(|(y, b_inverse)| *y *= a_inverse * b_inverse);
    }
    Ok(())
}

/// With û for a unit vector: `d own[i] = Σⱼ dy[i][j] · (ôther[j] − y[i][j] · ôwn[i]) / |own[i]|`.
/// `strides` are those of `i` and `j` in `y`.
fn backward(
    down: &Tensor,
    dy: &Tensor,
    y: &Tensor,
    own: &Side,
    other: &Side,
    strides: (usize, usize),
) -> Result<()> {
    let ((n, width), m) = (down.shape(), other.var.value.rows());
    let [(own, own_inverse), (other, other_inverse)] =
        [own, other].map(|side| (&side.var.value, &side.inverse_lengths));
    if let Some(gpu) = y.device().gpu() {
        return gpu.launch(
            Launch::blocks("cosine_backward", (n, width.div_ceil(128))).shared_words(5 * Launch::BLOCK),
            &[down, dy, y, own, own_inverse, other, other_inverse, &m, &width, &strides.0, &strides.1],
        );
    }
    let (mut down, dy, y, own_inverse, other_inverse) =
        (down.write(), dy.read(), y.read(), own_inverse.read(), other_inverse.read());
    let at = |i, j| i * strides.0 + j * strides.1;
    let weights: Vec<_> = (0..n * m)
        .map(|k| (k / m, k % m))
        .map(|(i, j)| dy[at(i, j)] * own_inverse[i] * other_inverse[j])
        .collect();
    Matrix::new(&weights, n, m).multiply_parallel(Matrix::new(&other.read(), m, width), &mut down, false);
    for (i, (down, own)) in down.chunks_mut(width).zip(own.read().chunks(width)).enumerate() {
        let along: f32 = (0..m).map(|j| dy[at(i, j)] * y[at(i, j)]).sum();
        add_scaled(down, -along * own_inverse[i] * own_inverse[i], own);
    }
    Ok(())
}
