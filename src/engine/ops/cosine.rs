//! Pairwise cosine similarity.
//!
//! At the papers' sizes launches cost more than arithmetic, so a GPU runs one fused kernel each way. Large
//! matrices, and all on the CPU, are a library's f32 product with a cheap pass on either side.

use super::linear::multiply_exactly;
use crate::Result;
use crate::engine::cpu::{add_scaled, dot};
use crate::engine::cuda::{Launch, Product};
use crate::engine::{DType, Tape, Tensor, Var};

/// The most cosines that the fused kernels take.
const FUSED_LIMIT: usize = 1 << 16;

/// One operand, with the inverse lengths of its rows.
struct Side {
    var: Var,
    inverse_lengths: Tensor,
}

impl Tape {
    /// `y[i][j] = cos(a[i], b[j])`, in f32. A zero vector has cosine 0 with everything, and no gradient.
    pub fn cosine(&self, a: &Var, b: &Var) -> Result<Var> {
        let op = self.begin("cosine", [a, b])?;
        assert_eq!(a.value.cols(), b.value.cols());
        let [a, b] = [a, b].map(|var| -> Result<Side> {
            super::expect_vector_rows(&var.value, DType::F32);
            assert_eq!(var.gradient_rows(), var.value.rows());
            Ok(Side { var: var.clone(), inverse_lengths: self.scratch(DType::F32, var.value.rows(), 1)? })
        });
        let (a, b) = (a?, b?);
        let y = self.scratch(DType::F32, a.var.value.rows(), b.var.value.rows())?;
        let fused = self.device().gpu().filter(|_| y.count() <= FUSED_LIMIT).cloned();
        let ((n, m), width) = (y.shape(), a.var.value.cols());
        if let Some(gpu) = &fused {
            gpu.launch(
                Launch::warp_per_item("cosine_forward", n.div_ceil(4) * m.div_ceil(4)),
                &[&y, &a.inverse_lengths, &b.inverse_lengths, &a.var.value, &b.var.value, &n, &m, &width],
            )?;
        } else {
            a.measure().and(b.measure())?;
            let dots = self.scratch_like(&y)?;
            product(&dots, (&a.var.value, false), (&b.var.value, true))?;
            scale(&y, &dots, &a, &b)?;
        }

        Ok(self.record(op, y.clone(), n, move |tape, dy| {
            let sides =
                [(&a, &b, false), (&b, &a, true)].into_iter().filter(|(own, ..)| own.var.slot.is_some());
            let mut sides =
                sides.map(|(own, other, transposed)| (tape.gradient_for(&own.var), own, other, transposed));
            if let Some(gpu) = fused {
                return sides.try_for_each(|(down, own, other, transposed)| {
                    let (rows, others, strides) = if transposed { (m, n, [1, m]) } else { (n, m, [m, 1]) };
                    let (
                        Side { var: own, inverse_lengths: own_inverse },
                        Side { var: other, inverse_lengths: other_inverse },
                    ) = (own, other);
                    gpu.launch(
                        Launch::blocks("cosine_backward", (rows, width.div_ceil(128)))
                            .shared_words(5 * Launch::BLOCK),
                        &[
                            &down?,
                            &dy,
                            &y,
                            &own.value,
                            own_inverse,
                            &other.value,
                            other_inverse,
                            &others,
                            &width,
                            &strides[0],
                            &strides[1],
                        ],
                    )
                });
            }
            let weights = tape.scratch_like(&dy)?;
            scale(&weights, &dy, &a, &b)?;
            sides.try_for_each(|(down, own, other, transposed)| {
                let down = down?;
                product(&down, (&weights, transposed), (&other.var.value, false))?;
                own.project(&down)
            })
        }))
    }
}

fn product(out: &Tensor, a: (&Tensor, bool), b: (&Tensor, bool)) -> Result<()> {
    multiply_exactly(Product { out, a, b, bias: None, onto: None })
}

/// `out[i][j] = x[i][j] / (|a[i]| · |b[j]|)`
fn scale(out: &Tensor, x: &Tensor, a: &Side, b: &Side) -> Result<()> {
    let ((n, m), a, b) = (x.shape(), &a.inverse_lengths, &b.inverse_lengths);
    if let Some(gpu) = x.device().gpu() {
        return gpu.launch(Launch::warp_per_item("cosine_scale", n), &[out, x, a, b, &n, &m]);
    }
    for ((out, x), a) in out.write().chunks_mut(m).zip(x.read().chunks(m)).zip(&*a.read()) {
        out.iter_mut().zip(x).zip(&*b.read()).for_each(|((out, x), b)| *out = x * (a * b));
    }
    Ok(())
}

impl Side {
    /// Fills in the inverse lengths.
    fn measure(&self) -> Result<()> {
        let (vectors, (rows, width)) = (&self.var.value, self.var.value.shape());
        if let Some(gpu) = vectors.device().gpu() {
            return gpu.launch(
                Launch::warp_per_item("cosine_measure", rows),
                &[&self.inverse_lengths, vectors, &rows, &width],
            );
        }
        for (inverse, row) in self.inverse_lengths.write().iter_mut().zip(vectors.read().chunks(width)) {
            let square = dot(row, row);
            *inverse = if square < 1e-24 { 0.0 } else { square.sqrt().recip() };
        }
        Ok(())
    }

    /// Removes from each row of a gradient its part along the vector, whose length changes no cosine.
    fn project(&self, gradient: &Tensor) -> Result<()> {
        let (vectors, inverses, (rows, width)) = (&self.var.value, &self.inverse_lengths, gradient.shape());
        if let Some(gpu) = vectors.device().gpu() {
            return gpu.launch(
                Launch::warp_per_item("cosine_project", rows),
                &[gradient, vectors, inverses, &rows, &width],
            );
        }
        for ((gradient, vector), inverse) in
            gradient.write().chunks_mut(width).zip(vectors.read().chunks(width)).zip(&*inverses.read())
        {
            add_scaled(gradient, -dot(gradient, vector) * inverse * inverse, vector);
        }
        Ok(())
    }
}
