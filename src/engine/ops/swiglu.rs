//! The gated activation of Llama and Mistral.

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::{exp, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::{Tape, Tensor, Var};

impl Tape {
    /// `y = g · sigmoid(g) · u`, where a row of `x` holds all its `g` and then all its `u`.
    pub fn swiglu(&self, x: &Var) -> Result<Var> {
        let op = self.begin("swiglu", [x])?;
        let y = self.scratch(x.value.dtype(), x.value.rows(), x.value.cols() / 2)?;
        super::expect_activations(&y);
        assert_eq!(x.value.cols(), 2 * y.cols());
        forward(&y, &x.value)?;
        let x = x.clone();
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            backward(&tape.gradient_for(&x)?, &dy, &x.value)
        }))
    }
}

#[inline(always)]
fn sigmoid(g: f32) -> f32 {
    let decay = exp(-g.abs());
    (if g < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
}

fn forward(y: &Tensor, x: &Tensor) -> Result<()> {
    let (rows, cols) = y.shape();
    if let Some(gpu) = x.device().gpu() {
        return gpu.launch(Launch::thread_per_item("swiglu_forward", y.count() / 8), &[y, x, &rows, &cols]);
    }
    y.write().par_chunks_mut(cols).zip(x.read().par_chunks(2 * cols)).for_each(|(y, x)| {
        vectorized!({
            for ((y, &g), u) in y.iter_mut().zip(x).zip(&x[cols..]) {
                *y = g * sigmoid(g) * u;
            }
        });
    });
    Ok(())
}

fn backward(dx: &Tensor, dy: &Tensor, x: &Tensor) -> Result<()> {
    let (rows, cols) = dy.shape();
    if let Some(gpu) = x.device().gpu() {
        return gpu
            .launch(Launch::thread_per_item("swiglu_backward", dy.count() / 8), &[dx, dy, x, &rows, &cols]);
    }
    (dx.write().par_chunks_mut(2 * cols), dy.read().par_chunks(cols), x.read().par_chunks(2 * cols))
        .into_par_iter()
        .for_each(|(dx, dy, x)| {
            let (dg, du) = dx.split_at_mut(cols);
            vectorized!({
                for ((((dg, du), dy), &g), u) in dg.iter_mut().zip(du).zip(dy).zip(x).zip(&x[cols..]) {
                    let s = sigmoid(g);
                    *dg = dy * u * s * (1.0 + g * (1.0 - s));
                    *du = dy * g * s;
                }
            });
        });
    Ok(())
}
