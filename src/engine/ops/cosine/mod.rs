//! Pairwise cosine similarity.
//!
//! At the papers' sizes launches cost more than arithmetic, so a GPU runs one [`fused`] kernel each way. Large
//! matrices, and all on the CPU, are a library's product with a cheap pass on either side: in f32, or [`split`] into
//! bf16 parts where that is faster.

mod fused;
mod split;

use std::rc::Rc;

use super::linear::multiply_exactly;
use crate::Result;
use crate::engine::cpu::{add_scaled, dot};
use crate::engine::cuda::{Gpu, Launch, Product};
use crate::engine::{DType, Tape, Tensor, Var};

/// The most cosines that the fused kernels take.
const FUSED_LIMIT: usize = 1 << 16;

/// One operand, with the inverse lengths of its rows.
struct Side {
    vectors: Tensor,
    inverse_lengths: Tensor,
}

enum Way {
    Fused(Rc<Gpu>),
    Split(Rc<Gpu>),
    Plain,
}

impl Tape {
    /// `y[i][j] = cos(a[i], b[j])`, in f32. A zero vector has cosine 0 with everything, and no gradient.
    pub fn cosine(&self, a: &Var, b: &Var) -> Result<Var> {
        let op = self.begin("cosine", [a, b])?;
        assert_eq!(a.value.cols(), b.value.cols());
        let sinks = [a, b].map(|var| var.sink().wanted());
        let a = Side::new(self, a)?;
        let b = Side::new(self, b)?;
        let y = self.scratch(DType::F32, a.vectors.rows(), b.vectors.rows())?;
        let way = match self.device().gpu().cloned() {
            Some(gpu) if y.count() <= FUSED_LIMIT => Way::Fused(gpu),
            Some(gpu) if split::suits(&gpu, &a.vectors, &b.vectors) => Way::Split(gpu),
            _ => Way::Plain,
        };
        if !matches!(way, Way::Fused(_)) {
            a.measure()?;
            b.measure()?;
        }
        match &way {
            Way::Fused(gpu) => fused::forward(gpu, &y, &a, &b)?,
            Way::Split(gpu) => split::forward(self, gpu, &y, &a, &b)?,
            Way::Plain => {
                let dots = self.scratch_like(&y)?;
                product(&dots, (&a.vectors, false), (&b.vectors, true))?;
                scale(&y, &dots, &a, &b)?;
            }
        }

        Ok(self.record(op, y.clone(), y.rows(), move |tape, dy| {
            let [da, db] = sinks.map(|sink| sink.map(|sink| tape.gradient_for(sink)).transpose());
            let gradients = [da?, db?];
            match &way {
                Way::Fused(gpu) => fused::backward(gpu, gradients, &dy, &y, &a, &b),
                Way::Split(gpu) => split::backward(tape, gpu, gradients, &dy, &a, &b),
                Way::Plain => {
                    let weights = tape.scratch_like(&dy)?;
                    scale(&weights, &dy, &a, &b)?;
                    for_each_gradient(gradients, &a, &b, |gradient, other, transposed| {
                        product(gradient, (&weights, transposed), (&other.vectors, false))
                    })
                }
            }
        }))
    }
}

/// For each gradient that is wanted, `mix` writes the other side's vectors times dy scaled by both inverse
/// lengths, or times the transpose of that. What lies along the side's own vectors is then removed.
fn for_each_gradient(
    [da, db]: [Option<Tensor>; 2],
    a: &Side,
    b: &Side,
    mix: impl Fn(&Tensor, &Side, bool) -> Result<()>,
) -> Result<()> {
    for (gradient, own, other, transposed) in [(da, a, b, false), (db, b, a, true)] {
        if let Some(gradient) = gradient {
            mix(&gradient, other, transposed)?;
            own.project(&gradient)?;
        }
    }
    Ok(())
}

fn product(out: &Tensor, a: (&Tensor, bool), b: (&Tensor, bool)) -> Result<()> {
    multiply_exactly(Product { out, a, b, bias: None, onto: None })
}

/// `out[i][j] = x[i][j] / (|a[i]| · |b[j]|)`
fn scale(out: &Tensor, x: &Tensor, a: &Side, b: &Side) -> Result<()> {
    let (n, m) = x.shape();
    let a = &a.inverse_lengths;
    let b = &b.inverse_lengths;
    if let Some(gpu) = x.device().gpu() {
        return gpu.launch(Launch::warp_per_item("cosine_scale", n), &[out, x, a, b, &n, &m]);
    }
    for ((out, x), a) in out.write().chunks_mut(m).zip(x.read().chunks(m)).zip(&*a.read()) {
        out.iter_mut().zip(x).zip(&*b.read()).for_each(|((out, x), b)| *out = x * (a * b));
    }
    Ok(())
}

impl Side {
    fn new(tape: &Tape, var: &Var) -> Result<Self> {
        super::expect_vector_rows(&var.value, DType::F32);
        assert_eq!(var.gradient_rows(), var.value.rows());
        let inverse_lengths = tape.scratch(DType::F32, var.value.rows(), 1)?;
        Ok(Self { vectors: var.value.clone(), inverse_lengths })
    }

    /// Fills in the inverse lengths.
    fn measure(&self) -> Result<()> {
        let vectors = &self.vectors;
        let (rows, width) = self.vectors.shape();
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
        let vectors = &self.vectors;
        let inverses = &self.inverse_lengths;
        let (rows, width) = gradient.shape();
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
