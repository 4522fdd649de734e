//! Multi-head self-attention over packed sequences.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::{Matrix, dot, exp, sum, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::dropout::Dropout;
use crate::engine::{DType, Tape, Tensor, Var};

/// The head sizes that `kernels/attention.cu` is compiled for.
pub const GPU_HEAD_SIZES: [usize; 3] = [32, 64, 128];

/// For each head size: the forward kernel, and the backward ones for queries and for keys and values.
const KERNELS: [[&str; 3]; 3] = [
    ["attention_forward_32", "attention_backward_q_32", "attention_backward_kv_32"],
    ["attention_forward_64", "attention_backward_q_64", "attention_backward_kv_64"],
    ["attention_forward_128", "attention_backward_q_128", "attention_backward_kv_128"],
];

/// Tokens a block, and rows of each of its tiles in shared memory.
const TILE: usize = 64;

struct Attention {
    qkv: Tensor,
    spans: Tensor,
    y: Tensor,
    /// log₂ of each softmax's denominator, by token and head. Only the GPU keeps it.
    log_sums: Tensor,
    dropout: Dropout,
    shape: Heads,
}

#[derive(Clone, Copy)]
struct Heads {
    count: usize,
    size: usize,
    scale: f32,
}

impl Tape {
    /// `y = dropout(softmax(scale · Q Kᵀ)) V` for each head of each sequence.
    ///
    /// A row of `qkv` holds a token's queries, keys and values, each for all heads. `spans` holds, for each
    /// token, the first row of its sequence and the row after its last; the sequences must cover all rows.
    /// If the rows that get a gradient end inside a sequence, that sequence's gradient must be zero.
    pub fn attention(
        &self,
        qkv: &Var,
        spans: &Tensor,
        heads: usize,
        scale: f32,
        dropout: f32,
    ) -> Result<Var> {
        let op = self.begin("attention", [qkv])?;
        let (tokens, size) = (qkv.value.rows(), qkv.value.cols() / (3 * heads));
        super::expect(&qkv.value, self.device().activation_type(), (tokens, 3 * heads * size));
        super::expect(spans, DType::I32, (2 * tokens, 1));
        let y = self.scratch(qkv.value.dtype(), tokens, heads * size)?;
        let attention = Attention {
            qkv: qkv.value.clone(),
            spans: spans.clone(),
            y: y.clone(),
            log_sums: self.scratch(DType::F32, tokens, heads)?,
            dropout: self.dropout(dropout),
            shape: Heads { count: heads, size, scale },
        };
        attention.forward()?;
        let qkv = qkv.clone();
        Ok(self.record(op, y, qkv.gradient_rows(), move |tape, dy| {
            attention.backward(tape, &tape.gradient_for(&qkv)?, &dy)
        }))
    }
}

impl Attention {
    fn launch(&self, pass: usize, tokens: usize) -> Launch {
        let Heads { count, size, .. } = self.shape;
        let variant =
            GPU_HEAD_SIZES.iter().position(|&known| known == size).expect("a head size that the GPU runs");
        // Tiles of bf16 rows padded by 16 bytes, and for keys and values three words about each query.
        let (tiles, words) = [(3, 0), (4, 0), (4, 3 * TILE)][pass];
        let shared_bytes = tiles * TILE * (2 * size + 16) + 4 * words;
        Launch {
            kernel: KERNELS[variant][pass],
            blocks: (tokens.div_ceil(TILE), count),
            threads: 128,
            shared_bytes,
        }
    }

    fn forward(&self) -> Result<()> {
        let Self { qkv, spans, y, log_sums, dropout, shape } = self;
        if let Some(gpu) = y.device().gpu() {
            return gpu.launch(
                self.launch(0, y.rows()),
                &[y, log_sums, qkv, spans, dropout, &shape.scale, &y.rows()],
            );
        }
        let (qkv, mask, shape, width) = (&*qkv.read(), dropout.mask(), *shape, y.cols());
        sequences(spans, &mut y.write(), width).into_par_iter().for_each(|(rows, y)| {
            let length = rows.len();
            let mut weights = vec![0.0; length * length];
            for head in 0..shape.count {
                let [q, k, v] = shape.operands(qkv, &rows, head);
                shape.softmax(q, k, &mut weights, length);
                for (token, weights) in rows.clone().zip(weights.chunks_mut(length)) {
                    vectorized!({ mask.apply(token * shape.count + head, weights) });
                }
                Matrix::new(&weights, length, length).multiply(v, &mut y[head * shape.size..], width);
            }
        });
        Ok(())
    }

    fn backward(&self, tape: &Tape, dqkv: &Tensor, dy: &Tensor) -> Result<()> {
        let Self { qkv, spans, y, log_sums, dropout, shape } = self;
        let (tokens, width) = dy.shape();
        if let Some(gpu) = y.device().gpu() {
            // The first kernel leaves dy · y, by token and head, for the second.
            let deltas = tape.scratch(DType::F32, tokens, shape.count)?;
            gpu.launch(
                self.launch(1, tokens),
                &[dqkv, &deltas, dy, y, log_sums, qkv, spans, dropout, &shape.scale, &tokens],
            )?;
            return gpu.launch(
                self.launch(2, tokens),
                &[dqkv, &deltas, dy, log_sums, qkv, spans, dropout, &shape.scale, &tokens],
            );
        }
        let (qkv, dy, mask, shape) = (&*qkv.read(), &*dy.read(), dropout.mask(), *shape);
        sequences(spans, &mut dqkv.write(), 3 * width).into_par_iter().for_each(|(rows, dqkv)| {
            let length = rows.len();
            let (mut weights, mut dscores) = (vec![0.0; length * length], vec![0.0; length * length]);
            for head in 0..shape.count {
                let ([q, k, v], column) = (shape.operands(qkv, &rows, head), head * shape.size);
                let dy = Matrix::strided(&dy[rows.start * width + column..], length, shape.size, width);
                shape.softmax(q, k, &mut weights, length);
                dy.multiply(v.transposed(), &mut dscores, length);
                for ((token, weights), d) in
                    rows.clone().zip(weights.chunks_mut(length)).zip(dscores.chunks_mut(length))
                {
                    vectorized!({
                        mask.apply(token * shape.count + head, d);
                        let delta = dot(weights, d);
                        d.iter_mut()
                            .zip(&*weights)
                            .for_each(|(d, weight)| *d = shape.scale * weight * (*d - delta));
                        mask.apply(token * shape.count + head, weights);
                    });
                }
                let [weights, dscores] =
                    [&weights, &dscores].map(|values| Matrix::new(values, length, length));
                dscores.multiply(k, &mut dqkv[column..], 3 * width);
                dscores.transposed().multiply(q, &mut dqkv[width + column..], 3 * width);
                weights.transposed().multiply(dy, &mut dqkv[2 * width + column..], 3 * width);
            }
        });
        Ok(())
    }
}

impl Heads {
    /// The queries, keys and values of one head of one sequence.
    fn operands<'a>(self, qkv: &'a [f32], rows: &Range<usize>, head: usize) -> [Matrix<'a>; 3] {
        let width = self.count * self.size;
        [0, 1, 2].map(|part| {
            Matrix::strided(
                &qkv[(3 * rows.start + part) * width + head * self.size..],
                rows.len(),
                self.size,
                3 * width,
            )
        })
    }

    fn softmax(self, q: Matrix, k: Matrix, weights: &mut [f32], length: usize) {
        q.multiply(k.transposed(), weights, length);
        vectorized!({
            for row in weights.chunks_mut(length) {
                let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                row.iter_mut().for_each(|score| *score = exp(self.scale * (*score - largest)));
                let inverse = sum(row).recip();
                row.iter_mut().for_each(|weight| *weight *= inverse);
            }
        });
    }
}

/// Cuts `output`, which has `cols` values a token, into its sequences.
fn sequences<'a>(
    spans: &Tensor,
    mut output: &'a mut [f32],
    cols: usize,
) -> Vec<(Range<usize>, &'a mut [f32])> {
    let (spans, tokens, mut start) = (spans.read_as::<u32>(), output.len() / cols, 0);
    let mut found = Vec::new();
    while start < tokens {
        let end = tokens.min(spans[2 * start + 1] as usize);
        assert!(end > start, "a span must hold its own token");
        found.push((start..end, output.split_off_mut(..(end - start) * cols).expect("within the output")));
        start = end;
    }
    found
}
