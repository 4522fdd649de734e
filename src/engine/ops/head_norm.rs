//! RMSNorm of each head of queries and keys, as in Qwen3.

use rayon::prelude::*;

use super::GPU_HEAD_SIZES;
use crate::Result;
use crate::engine::cpu::{dot, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

/// The frozen weights of [`Tape::head_norm`].
#[derive(Clone)]
pub struct HeadNorm {
    /// One row, with a scale for each column that is normalised. Those columns come first.
    pub gamma: Tensor,
    /// The columns of a head.
    pub head_size: usize,
    /// How many of them are not padding.
    pub unpadded_size: usize,
    /// Added to the mean square.
    pub epsilon: f32,
}

impl Tape {
    /// `y = gamma · x / √(mean(x²) + epsilon)` within each head that `gamma` covers. Later columns are copied.
    pub fn head_norm(&self, x: &Var, norm: &HeadNorm) -> Result<Var> {
        let op = self.begin("head_norm", [x])?;
        super::expect_activations(&x.value);
        super::expect(&norm.gamma, DType::F32, (1, norm.gamma.cols().min(x.value.cols())));
        assert!([x.value.cols(), norm.gamma.cols()].iter().all(|cols| cols.is_multiple_of(norm.head_size)));
        assert!(!self.device().is_gpu() || GPU_HEAD_SIZES.contains(&norm.head_size));
        let y = self.scratch_like(&x.value)?;
        norm.forward(&y, &x.value)?;
        let x = x.clone();
        let norm = norm.clone();
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            norm.backward(&tape.gradient_for(&x)?, &dy, &x.value)
        }))
    }
}

impl HeadNorm {
    fn share(&self) -> f32 {
        (self.unpadded_size as f32).recip()
    }

    fn forward(&self, y: &Tensor, x: &Tensor) -> Result<()> {
        let Self { gamma, head_size, epsilon, .. } = self;
        let share = self.share();
        let (rows, cols) = x.shape();
        if let Some(gpu) = x.device().gpu() {
            let launch = Launch::thread_per_item("head_norm_forward", x.count() / 8);
            return gpu
                .launch(launch, &[y, x, gamma, &share, epsilon, head_size, &gamma.cols(), &rows, &cols]);
        }
        let gamma = &*gamma.read();
        y.write().par_chunks_mut(cols).zip(x.read().par_chunks(cols)).for_each(|(y, x)| {
            y.copy_from_slice(x);
            vectorized!({
                for (head, gamma) in y.chunks_mut(*head_size).zip(gamma.chunks(*head_size)) {
                    let scale = (share * dot(head, head) + epsilon).sqrt().recip();
                    head.iter_mut().zip(gamma).for_each(|(value, gamma)| *value *= scale * gamma);
                }
            });
        });
        Ok(())
    }

    fn backward(&self, dx: &Tensor, dy: &Tensor, x: &Tensor) -> Result<()> {
        let Self { gamma, head_size, epsilon, .. } = self;
        let share = self.share();
        let (rows, cols) = dy.shape();
        if let Some(gpu) = x.device().gpu() {
            let launch = Launch::thread_per_item("head_norm_backward", dy.count() / 8);
            let normed_cols = gamma.cols();
            return gpu
                .launch(launch, &[dx, dy, x, gamma, &share, epsilon, head_size, &normed_cols, &rows, &cols]);
        }
        let gamma = &*gamma.read();
        (dx.write().par_chunks_mut(cols), dy.read().par_chunks(cols), x.read().par_chunks(cols))
            .into_par_iter()
            .for_each(|(dx, dy, x)| {
                dx.copy_from_slice(dy);
                vectorized!({
                    let heads = dx.chunks_mut(*head_size).zip(x.chunks(*head_size));
                    for ((d, x), gamma) in heads.zip(gamma.chunks(*head_size)) {
                        d.iter_mut().zip(gamma).for_each(|(d, gamma)| *d *= gamma);
                        let scale = (share * dot(x, x) + epsilon).sqrt().recip();
                        let along = scale.powi(3) * share * dot(d, x);
                        d.iter_mut().zip(x).for_each(|(d, x)| *d = scale * *d - along * x);
                    }
                });
            });
        Ok(())
    }
}
