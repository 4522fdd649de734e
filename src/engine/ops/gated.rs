//! The gated activations: SwiGLU of Llama, Mistral and Qwen, and GeGLU of ModernBERT.

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::{exp, normal_cdf_and_density, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::{Tape, Tensor, Var};

impl Tape {
    /// `y = g · sigmoid(g) · u`, where a row of `x` holds all its `g` and then all its `u`.
    pub fn swiglu(&self, x: &Var) -> Result<Var> {
        self.gated::<false>("swiglu", x)
    }

    /// The same with `y = g · Φ(g) · u`.
    pub fn geglu(&self, x: &Var) -> Result<Var> {
        self.gated::<true>("geglu", x)
    }

    fn gated<const IS_GELU: bool>(&self, name: &'static str, x: &Var) -> Result<Var> {
        let op = self.begin(name, [x])?;
        let y = self.scratch(x.value.dtype(), x.value.rows(), x.value.cols() / 2)?;
        super::expect_activations(&y);
        assert_eq!(x.value.cols(), 2 * y.cols());
        forward::<IS_GELU>(&y, &x.value)?;
        let x = x.clone();
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            backward::<IS_GELU>(&tape.gradient_for(&x)?, &dy, &x.value)
        }))
    }
}

/// What a gate is multiplied by, and the derivative of the product.
#[inline(always)]
fn weight_and_slope<const IS_GELU: bool>(g: f32) -> (f32, f32) {
    if IS_GELU {
        let (cdf, density) = normal_cdf_and_density(g);
        return (cdf, cdf + g * density);
    }
    let decay = exp(-g.abs());
    let sigmoid = (if g < 0.0 { decay } else { 1.0 }) / (1.0 + decay);
    (sigmoid, sigmoid * (1.0 + g * (1.0 - sigmoid)))
}

fn forward<const IS_GELU: bool>(y: &Tensor, x: &Tensor) -> Result<()> {
    let (rows, cols) = y.shape();
    if let Some(gpu) = x.device().gpu() {
        let launch = Launch::thread_per_item("gated_forward", y.count() / 8);
        return gpu.launch(launch, &[y, x, &IS_GELU, &rows, &cols]);
    }
    y.write().par_chunks_mut(cols).zip(x.read().par_chunks(2 * cols)).for_each(|(y, x)| {
        vectorized!({
            for ((y, &g), u) in y.iter_mut().zip(x).zip(&x[cols..]) {
                *y = g * weight_and_slope::<IS_GELU>(g).0 * u;
            }
        });
    });
    Ok(())
}

fn backward<const IS_GELU: bool>(dx: &Tensor, dy: &Tensor, x: &Tensor) -> Result<()> {
    let (rows, cols) = dy.shape();
    if let Some(gpu) = x.device().gpu() {
        let launch = Launch::thread_per_item("gated_backward", dy.count() / 8);
        return gpu.launch(launch, &[dx, dy, x, &IS_GELU, &rows, &cols]);
    }
    (dx.write().par_chunks_mut(2 * cols), dy.read().par_chunks(cols), x.read().par_chunks(2 * cols))
        .into_par_iter()
        .for_each(|(dx, dy, x)| {
            let (dg, du) = dx.split_at_mut(cols);
            vectorized!({
                for ((((dg, du), dy), &g), u) in dg.iter_mut().zip(du).zip(dy).zip(x).zip(&x[cols..]) {
                    let (weight, slope) = weight_and_slope::<IS_GELU>(g);
                    *dg = dy * u * slope;
                    *du = dy * g * weight;
                }
            });
        });
    Ok(())
}
