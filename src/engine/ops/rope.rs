//! Rotary position embedding.

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::vectorized;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Device, Tape, Tensor, Var};

/// The angles of [`Tape::rope`].
#[derive(Clone)]
pub struct Rotary {
    /// For each position, a cosine for each pair of a head, and then the sines.
    turns: Tensor,
    heads: usize,
}

impl Rotary {
    /// Turns the first `heads` heads of a row. A head has a pair of values for each frequency.
    pub fn new(device: &Device, frequencies: &[f32], positions: usize, heads: usize) -> Result<Self> {
        let turns = (0..positions).flat_map(|position| {
            [f32::cos, f32::sin].into_iter().flat_map(move |wave| {
                frequencies.iter().map(move |frequency| wave(position as f32 * frequency))
            })
        });
        Ok(Self {
            turns: Tensor::from_f32(device, positions, 2 * frequencies.len(), &turns.collect::<Vec<_>>())?,
            heads,
        })
    }

    /// RoPE's usual frequencies, in radians a position.
    pub fn frequencies(theta: f32, head_size: usize) -> Vec<f32> {
        let pairs = head_size / 2;
        (0..pairs).map(|pair| theta.powf(pair as f32 / pairs as f32).recip()).collect()
    }

    fn turn(&self, y: &Tensor, x: &Tensor, spans: &Tensor, direction: f32) -> Result<()> {
        let Self { turns, heads } = self;
        let (rows, cols) = x.shape();
        let size = self.turns.cols();
        if let Some(gpu) = x.device().gpu() {
            assert!(size.is_multiple_of(16));
            let launch = Launch::thread_per_item("rope", x.count() / 16);
            return gpu.launch(launch, &[y, x, turns, spans, &direction, &rows, &cols, &size, heads]);
        }
        let turns = &*turns.read();
        let spans = &*spans.read_as::<u32>();
        let turned = heads * size;
        y.write().par_chunks_mut(cols).zip(x.read().par_chunks(cols)).enumerate().for_each(
            |(row, (y, x))| {
                let (cosines, sines) =
                    turns[(row - spans[2 * row] as usize) * size..][..size].split_at(size / 2);
                y.copy_from_slice(x);
                vectorized!({
                    for (first, second) in
                        y[..turned].chunks_mut(size).map(|head| head.split_at_mut(size / 2))
                    {
                        for (((a, b), cosine), sine) in first.iter_mut().zip(second).zip(cosines).zip(sines) {
                            (*a, *b) =
                                (*a * cosine - direction * *b * sine, *b * cosine + direction * *a * sine);
                        }
                    }
                });
            },
        );
        Ok(())
    }
}

impl Tape {
    /// Turns value `i` of each half of a head, as a point in the plane, by the token's position times frequency `i`.
    ///
    /// `spans` is that of [`attention`](Self::attention). No sequence may have more positions than `rotary`.
    pub fn rope(&self, x: &Var, spans: &Tensor, rotary: &Rotary) -> Result<Var> {
        let op = self.begin("rope", [x])?;
        super::expect_activations(&x.value);
        super::expect(spans, DType::I32, (2 * x.value.rows(), 1));
        assert!(x.value.cols().is_multiple_of(rotary.turns.cols()));
        let y = self.scratch_like(&x.value)?;
        rotary.turn(&y, &x.value, spans, 1.0)?;
        let x = x.sink();
        let spans = spans.clone();
        let rotary = rotary.clone();
        Ok(self
            .record(op, y, x.rows, move |tape, dy| rotary.turn(&tape.gradient_for(&x)?, &dy, &spans, -1.0)))
    }
}
