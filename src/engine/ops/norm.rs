//! Bias, dropout, residual and LayerNorm in one pass.

use rayon::prelude::*;

use super::column_sum::Strips;
use crate::Result;
use crate::engine::cpu::{add_scaled, dot, sum, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::dropout::Dropout;
use crate::engine::{DType, Parameter, Tape, Tensor, Var};

/// The weights of [`Tape::norm`].
#[derive(Clone)]
pub struct Norm {
    /// Added to the input: the bias of the layer before.
    pub bias: Parameter,
    /// LayerNorm's scale.
    pub gamma: Parameter,
    /// LayerNorm's shift.
    pub beta: Parameter,
    /// Added to the variance.
    pub epsilon: f32,
}

impl Norm {
    /// The widest row on a GPU, where a block of 1,024 threads holds it in registers.
    pub const MAX_GPU_WIDTH: usize = 8192;
}

/// What the backward pass needs from the forward one.
struct Pass {
    norm: Norm,
    before: Dropout,
    after: Dropout,
    /// The rows that get a gradient, before gamma and beta.
    normalized: Tensor,
    inverse_std: Tensor,
}

impl Tape {
    /// `y = dropout(LayerNorm(residual + dropout(x + bias)))`, row by row.
    ///
    /// `dropout` holds the probabilities of the inner dropout and of the outer one.
    pub fn norm(&self, x: &Var, residual: Option<&Var>, norm: &Norm, dropout: [f32; 2]) -> Result<Var> {
        let op = self.begin(
            "norm",
            [x, &norm.bias.var, &norm.gamma.var, &norm.beta.var].into_iter().chain(residual),
        )?;
        let (x, residual, (dtype, cols)) = (x.clone(), residual.cloned(), (x.value.dtype(), x.value.cols()));
        super::expect_activations(&x.value);
        for weight in [&norm.bias, &norm.gamma, &norm.beta] {
            super::expect(&weight.var.value, DType::F32, (1, cols));
        }
        if let Some(residual) = &residual {
            super::expect(&residual.value, dtype, x.value.shape());
            assert_eq!(residual.gradient_rows(), x.gradient_rows());
        }
        let saved_rows = if self.is_training() { x.gradient_rows() } else { 0 };
        let pass = Pass {
            norm: norm.clone(),
            before: self.dropout(dropout[0]),
            after: self.dropout(dropout[1]),
            normalized: self.scratch(dtype, saved_rows, cols)?,
            inverse_std: self.scratch(DType::F32, saved_rows, 1)?,
        };
        let y = self.scratch_like(&x.value)?;
        pass.forward(&y, &x.value, residual.as_ref().map(|residual| residual.value.clone()))?;
        Ok(self.record(op, y, saved_rows, move |tape, dy| {
            let strips = Strips::new(tape, &dy, 3, 4)?;
            let dresidual = residual.map(|residual| tape.gradient_for(&residual)).transpose()?;
            pass.backward(&tape.gradient_for(&x)?, dresidual, &strips, &dy)?;
            let Norm { bias, gamma, beta, .. } = &pass.norm;
            strips.finish(tape, &[bias, gamma, beta].map(|weight| weight.var.sink()))
        }))
    }
}

/// A block takes a row at a time, eight columns a thread.
pub(super) fn block_per_row(kernel: &'static str, blocks: usize, cols: usize) -> Launch {
    Launch {
        threads: (cols / 8).next_multiple_of(32),
        ..Launch::blocks(kernel, (blocks, 1)).shared_words(Launch::REDUCER_WORDS)
    }
}

impl Pass {
    fn forward(&self, y: &Tensor, x: &Tensor, residual: Option<Tensor>) -> Result<()> {
        let Self { norm, before, after, normalized, inverse_std } = self;
        let [bias, gamma, beta] = [&norm.bias, &norm.gamma, &norm.beta].map(|weight| &weight.var.value);
        let cols = x.cols();
        let saved_rows = normalized.rows();
        let epsilon = norm.epsilon;
        if let Some(gpu) = x.device().gpu() {
            return gpu.launch(
                block_per_row("norm_forward", x.rows(), cols),
                &[
                    y,
                    normalized,
                    inverse_std,
                    x,
                    &residual,
                    bias,
                    gamma,
                    beta,
                    before,
                    after,
                    &epsilon,
                    &saved_rows,
                    &cols,
                ],
            );
        }
        let residual = residual.as_ref().map(Tensor::read);
        let x = &*x.read();
        let residual = residual.as_deref();
        let bias = &*bias.read();
        let gamma = &*gamma.read();
        let beta = &*beta.read();
        let before = before.mask();
        let after = after.mask();
        let mut normalized = normalized.write();
        let mut inverse_std = inverse_std.write();
        let saved = normalized.par_chunks_mut(cols).zip(&mut *inverse_std).map(Some);
        let saved = saved.chain((saved_rows..y.rows()).into_par_iter().map(|_| None));
        y.write().par_chunks_mut(cols).zip(saved).enumerate().for_each(|(row, (y, saved))| {
            vectorized!({
                y.copy_from_slice(&x[row * cols..][..cols]);
                add_scaled(y, 1.0, bias);
                before.apply(row, y);
                if let Some(residual) = residual {
                    add_scaled(y, 1.0, &residual[row * cols..]);
                }
                let mean = sum(y) / cols as f32;
                y.iter_mut().for_each(|y| *y -= mean);
                let scale = (dot(y, y) / cols as f32 + epsilon).sqrt().recip();
                y.iter_mut().for_each(|y| *y *= scale);
                if let Some((normalized, inverse_std)) = saved {
                    normalized.copy_from_slice(y);
                    *inverse_std = scale;
                }
                y.iter_mut().zip(gamma).zip(beta).for_each(|((y, gamma), beta)| *y = *y * gamma + beta);
                after.apply(row, y);
            });
        });
        Ok(())
    }

    fn backward(&self, dx: &Tensor, dresidual: Option<Tensor>, strips: &Strips, dy: &Tensor) -> Result<()> {
        let Self { norm, before, after, normalized, inverse_std } = self;
        let Strips { height, partials } = strips;
        let gamma = &norm.gamma.var.value;
        let (rows, cols) = dy.shape();
        if let Some(gpu) = dx.device().gpu() {
            let mut launch = block_per_row("norm_backward", partials.rows(), cols);
            // Three stages of two rows, 16 bytes a thread.
            launch.shared_bytes += 3 * 2 * 16 * launch.threads;
            return gpu.launch(
                launch,
                &[
                    dx,
                    &dresidual,
                    partials,
                    dy,
                    normalized,
                    inverse_std,
                    gamma,
                    before,
                    after,
                    &rows,
                    &cols,
                    height,
                ],
            );
        }
        let dy = &*dy.read();
        let normalized = &*normalized.read();
        let inverse_std = &*inverse_std.read();
        let gamma = &*gamma.read();
        let before = before.mask();
        let after = after.mask();
        let height = *height;
        let mut dresidual = dresidual.as_ref().map(Tensor::write);
        let mut residual_strips = dresidual.iter_mut().flat_map(|all| all.chunks_mut(height * cols));
        let residual_strips: Vec<_> = (0..partials.rows()).map(|_| residual_strips.next()).collect();
        let mut dx = dx.write();
        let mut partials = partials.write();
        (dx.par_chunks_mut(height * cols), residual_strips, partials.par_chunks_mut(3 * cols))
            .into_par_iter()
            .enumerate()
            .for_each(|(strip, (dx, mut dresidual, partials))| {
                partials.fill(0.0);
                let (dbias, rest) = partials.split_at_mut(cols);
                let (dgamma, dbeta) = rest.split_at_mut(cols);
                for (index, d) in dx.chunks_mut(cols).enumerate() {
                    let row = strip * height + index;
                    let normalized = &normalized[row * cols..][..cols];
                    vectorized!({
                        d.copy_from_slice(&dy[row * cols..][..cols]);
                        after.apply(row, d);
                        add_scaled(dbeta, 1.0, d);
                        for (((d, dgamma), normalized), gamma) in
                            d.iter_mut().zip(&mut *dgamma).zip(normalized).zip(gamma)
                        {
                            *dgamma += *d * normalized;
                            *d *= gamma;
                        }
                        let mean = sum(d) / cols as f32;
                        let along = dot(d, normalized) / cols as f32;
                        let scale = inverse_std[row];
                        d.iter_mut().zip(normalized).for_each(|(d, n)| *d = (*d - mean - n * along) * scale);
                        if let Some(dresidual) = &mut dresidual {
                            dresidual[index * cols..][..cols].copy_from_slice(d);
                        }
                        before.apply(row, d);
                        add_scaled(dbias, 1.0, d);
                    });
                }
            });
        Ok(())
    }
}
