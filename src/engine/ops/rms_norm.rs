//! RMSNorm with a frozen scale.

use rayon::prelude::*;

use super::norm::block_per_row;
use crate::Result;
use crate::engine::cpu::{dot, vectorized};
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// `y = gamma · x / √(mean(x²) + epsilon)`, row by row. `gamma` gets no gradient.
    pub fn rms_norm(&self, x: &Var, gamma: &Tensor, epsilon: f32) -> Result<Var> {
        let op = self.begin("rms_norm", [x])?;
        super::expect_activations(&x.value);
        super::expect(gamma, DType::F32, (1, x.value.cols()));
        let (x, gamma, y) = (x.clone(), gamma.clone(), self.scratch_like(&x.value)?);
        forward(&y, &x.value, &gamma, epsilon)?;
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            let (dx, accumulate) = tape.accumulator(&x)?;
            backward(&dx, &dy, &x.value, &gamma, epsilon, accumulate)
        }))
    }
}

#[inline(always)]
fn inverse_root(x: &[f32], epsilon: f32) -> f32 {
    (dot(x, x) / x.len() as f32 + epsilon).sqrt().recip()
}

fn forward(y: &Tensor, x: &Tensor, gamma: &Tensor, epsilon: f32) -> Result<()> {
    let (rows, cols) = x.shape();
    if let Some(gpu) = x.device().gpu() {
        return gpu.launch(block_per_row("rms_norm_forward", rows, cols), &[y, x, gamma, &epsilon, &cols]);
    }
    let gamma = &*gamma.read();
    y.write().par_chunks_mut(cols).zip(x.read().par_chunks(cols)).for_each(|(y, x)| {
        vectorized!({
            let scale = inverse_root(x, epsilon);
            y.iter_mut().zip(x).zip(gamma).for_each(|((y, x), gamma)| *y = x * scale * gamma);
        });
    });
    Ok(())
}

fn backward(
    dx: &Tensor,
    dy: &Tensor,
    x: &Tensor,
    gamma: &Tensor,
    epsilon: f32,
    accumulate: bool,
) -> Result<()> {
    let (rows, cols) = dy.shape();
    if let Some(gpu) = x.device().gpu() {
        let launch = block_per_row("rms_norm_backward", rows, cols);
        return gpu.launch(launch, &[dx, dy, x, gamma, &epsilon, &cols, &accumulate]);
    }
    let gamma = &*gamma.read();
    (dx.write().par_chunks_mut(cols), dy.read().par_chunks(cols), x.read().par_chunks(cols))
        .into_par_iter()
        .for_each_init(Vec::new, |d, (dx, dy, x)| {
            vectorized!({
                d.clear();
                d.extend(dy.iter().zip(gamma).map(|(dy, gamma)| dy * gamma));
                let scale = inverse_root(x, epsilon);
                let along = scale.powi(3) * dot(d, x) / cols as f32;
                for ((dx, d), x) in dx.iter_mut().zip(&*d).zip(x) {
                    *dx = if accumulate { *dx } else { 0.0 } + scale * d - along * x;
                }
            });
        });
    Ok(())
}
