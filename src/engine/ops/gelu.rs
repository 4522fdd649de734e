//! Bias and GELU in one pass.

use rayon::prelude::*;

use super::column_sum::Strips;
use crate::Result;
use crate::engine::cpu::{normal_cdf_and_density, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::{DType, Parameter, Tape, Tensor, Var};

impl Tape {
    /// `y = u · Φ(u)` with `u = x + bias`: the erf form of GELU, which BERT uses.
    pub fn bias_gelu(&self, x: &Var, bias: &Parameter) -> Result<Var> {
        let op = self.begin("gelu", [x, &bias.var])?;
        let x = x.clone();
        let bias = bias.var.clone();
        super::expect_activations(&x.value);
        super::expect(&bias.value, DType::F32, (1, x.value.cols()));
        let y = self.scratch_like(&x.value)?;
        forward(&y, &x.value, &bias.value)?;
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            let strips = Strips::new(tape, &dy, 1, 4)?;
            backward(&tape.gradient_for(&x)?, &strips, &dy, &x.value, &bias.value)?;
            strips.finish(tape, &[bias.sink()])
        }))
    }
}

fn forward(y: &Tensor, x: &Tensor, bias: &Tensor) -> Result<()> {
    let (rows, cols) = x.shape();
    if let Some(gpu) = x.device().gpu() {
        return gpu
            .launch(Launch::thread_per_item("gelu_forward", x.count() / 8), &[y, x, bias, &rows, &cols]);
    }
    let bias = &*bias.read();
    y.write().par_chunks_mut(cols).zip(x.read().par_chunks(cols)).for_each(|(y, x)| {
        vectorized!({
            for ((y, x), bias) in y.iter_mut().zip(x).zip(bias) {
                *y = (x + bias) * normal_cdf_and_density(x + bias).0;
            }
        });
    });
    Ok(())
}

fn backward(dx: &Tensor, strips: &Strips, dy: &Tensor, x: &Tensor, bias: &Tensor) -> Result<()> {
    let (rows, cols) = dy.shape();
    let Strips { height, partials } = strips;
    if let Some(gpu) = x.device().gpu() {
        return gpu
            .launch(strips.launch("gelu_backward"), &[dx, partials, dy, x, bias, &rows, &cols, height]);
    }
    let mut dx = dx.write();
    let mut partials = partials.write();
    let dy = dy.read();
    let x = x.read();
    let bias = &*bias.read();
    let strip = height * cols;
    (dx.par_chunks_mut(strip), partials.par_chunks_mut(cols), dy.par_chunks(strip), x.par_chunks(strip))
        .into_par_iter()
        .for_each(|(dx, dbias, dy, x)| {
            dbias.fill(0.0);
            for ((dx, dy), x) in dx.chunks_mut(cols).zip(dy.chunks(cols)).zip(x.chunks(cols)) {
                vectorized!({
                    for ((((dx, dbias), dy), x), bias) in
                        dx.iter_mut().zip(&mut *dbias).zip(dy).zip(x).zip(bias)
                    {
                        let (cdf, density) = normal_cdf_and_density(x + bias);
                        *dx = dy * (cdf + (x + bias) * density);
                        *dbias += *dx;
                    }
                });
            }
        });
    Ok(())
}
