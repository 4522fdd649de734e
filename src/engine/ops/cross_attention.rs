//! Attention among the few, wide rows of an episode.

use rayon::prelude::*;

use super::episode::episode_blocks;
use crate::Result;
use crate::engine::cpu::{add_scaled, dot, softmax, softmax_backward, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// `y = base + softmax(Q · Kᵀ / √cols) · V` within each run of `way` rows, in f32. A row of `kv` holds a key
    /// and then a value.
    pub fn cross_attention(&self, base: &Var, q: &Var, kv: &Var, way: usize) -> Result<Var> {
        let op = self.begin("cross_attention", [base, q, kv])?;
        let (rows, cols) = base.value.shape();
        for (input, cols) in [(base, cols), (q, cols), (kv, 2 * cols)] {
            super::expect(&input.value, DType::F32, (rows, cols));
            assert!(input.gradient_rows() == rows && rows.is_multiple_of(way));
        }
        super::expect_vector_rows(&base.value, DType::F32);
        let y = self.scratch_like(&base.value)?;
        let weights = self.scratch(DType::F32, rows, way)?;
        forward(&y, &weights, &base.value, &q.value, &kv.value)?;
        let base = base.sink();
        let q = q.clone();
        let kv = kv.clone();
        Ok(self.record(op, y, rows, move |tape, dy| {
            let gradients = [tape.gradient_for(&q)?, tape.gradient_for(&kv)?, tape.scratch_like(&weights)?];
            backward(&gradients, &dy, &weights, &q.value, &kv.value)?;
            tape.pass_on(&base, dy)
        }))
    }
}

/// The forward kernel, and the backward ones for queries and for keys and values.
fn launches(rows: usize, way: usize) -> [Launch; 3] {
    // From here on, a fifth of the blocks still fills the largest GPU.
    const MANY_ROWS: usize = 1024;
    let (height, [forward, of_queries, of_keys_and_values]) = if rows < MANY_ROWS {
        (1, ["cross_attention_forward_1", "cross_attention_backward_q_1", "cross_attention_backward_kv_1"])
    } else {
        (5, ["cross_attention_forward_5", "cross_attention_backward_q_5", "cross_attention_backward_kv_5"])
    };
    let blocks = rows / way * way.div_ceil(height);
    [
        episode_blocks(forward, (blocks, 1)),
        episode_blocks(of_queries, (blocks, 1)),
        episode_blocks(of_keys_and_values, (blocks, 2)),
    ]
}

fn forward(y: &Tensor, weights: &Tensor, base: &Tensor, q: &Tensor, kv: &Tensor) -> Result<()> {
    let (rows, way) = weights.shape();
    let cols = y.cols();
    if let Some(gpu) = y.device().gpu() {
        let [forward, ..] = launches(rows, way);
        return gpu.launch(forward, &[y, weights, base, q, kv, &way, &cols]);
    }
    let base = &*base.read();
    let q = &*q.read();
    let kv = &*kv.read();
    y.write().par_chunks_mut(cols).zip(weights.write().par_chunks_mut(way)).enumerate().for_each(
        |(row, (y, weights))| {
            let episode = kv[row / way * way * 2 * cols..].chunks(2 * cols);
            vectorized!({
                for (weight, kv) in weights.iter_mut().zip(episode.clone()) {
                    *weight = dot(&q[row * cols..][..cols], &kv[..cols]);
                }
                softmax(weights, (cols as f32).sqrt().recip());
                y.copy_from_slice(&base[row * cols..][..cols]);
                weights.iter().zip(episode).for_each(|(&weight, kv)| add_scaled(y, weight, &kv[cols..]));
            });
        },
    );
    Ok(())
}

fn backward(
    [dq, dkv, dscores]: &[Tensor; 3],
    dy: &Tensor,
    weights: &Tensor,
    q: &Tensor,
    kv: &Tensor,
) -> Result<()> {
    let (rows, way) = weights.shape();
    let cols = dy.cols();
    if let Some(gpu) = dy.device().gpu() {
        let [_, of_queries, of_keys_and_values] = launches(rows, way);
        gpu.launch(of_queries, &[dq, dscores, dy, weights, kv, &way, &cols])?;
        return gpu.launch(of_keys_and_values, &[dkv, dscores, dy, weights, q, &way, &cols]);
    }
    [dq, dkv].into_iter().try_for_each(|gradient| gradient.fill(0.0))?;
    let dy = &*dy.read();
    let weights = &*weights.read();
    let q = &*q.read();
    let kv = &*kv.read();
    let size = way * cols;
    dq.write().par_chunks_mut(size).zip(dkv.write().par_chunks_mut(2 * size)).enumerate().for_each(
        |(episode, (dq, dkv))| {
            let kv = kv[episode * 2 * size..][..2 * size].chunks(2 * cols);
            for (dq, row) in dq.chunks_mut(cols).zip(episode * way..) {
                let dy = &dy[row * cols..][..cols];
                let q = &q[row * cols..][..cols];
                let weights = &weights[row * way..][..way];
                vectorized!({
                    let mut dscores: Vec<_> = kv.clone().map(|kv| dot(dy, &kv[cols..])).collect();
                    softmax_backward(&mut dscores, weights, (cols as f32).sqrt().recip());
                    for (((kv, dkv), dscore), &weight) in
                        kv.clone().zip(dkv.chunks_mut(2 * cols)).zip(dscores).zip(weights)
                    {
                        add_scaled(dq, dscore, kv);
                        add_scaled(dkv, dscore, q);
                        add_scaled(&mut dkv[cols..], weight, dy);
                    }
                });
            }
        },
    );
    Ok(())
}
