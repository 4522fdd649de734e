//! Pooling that weighs each row by its likeness to the whole run: HPCL's local feature.

use rayon::prelude::*;

use crate::Result;
use crate::engine::cpu::{add_scaled, dot, softmax, softmax_backward, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

struct Pass {
    x: Tensor,
    offsets: Tensor,
    /// Each run's `t` and each row's weight. Only the GPU keeps them.
    totals: Tensor,
    weights: Tensor,
}

impl Tape {
    /// `y = Σₘ softmax(x · t)ₘ · xₘ` over each run of `L` rows, with `t = Σⱼ xⱼ / (L · √cols)`, in f32.
    ///
    /// `offsets` is that of [`pool`](Self::pool).
    pub fn local_pool(&self, x: &Var, offsets: &Tensor) -> Result<Var> {
        let op = self.begin("local_pool", [x])?;
        super::expect_activations(&x.value);
        assert_eq!(offsets.dtype(), DType::I32);
        let y = self.scratch(DType::F32, offsets.count() - 1, x.value.cols())?;
        let totals = self.scratch_like(&y)?;
        let weights = self.scratch(DType::F32, x.value.rows(), 1)?;
        let pass = Pass { x: x.value.clone(), offsets: offsets.clone(), totals, weights };
        let x = x.sink();
        pass.forward(&y)?;
        Ok(self.record(op, y, offsets.count() - 1, move |tape, dy| {
            pass.backward(tape, &tape.gradient_for(&x)?, &dy)
        }))
    }
}

impl Pass {
    fn forward(&self, y: &Tensor) -> Result<()> {
        let Self { x, offsets, totals, weights } = self;
        let (runs, cols) = y.shape();
        if let Some(gpu) = y.device().gpu() {
            let launch = Launch::blocks("local_pool_forward", (runs, 1)).shared_words(Launch::REDUCER_WORDS);
            return gpu.launch(launch, &[y, totals, weights, x, offsets, &cols]);
        }
        let x = &*x.read();
        y.write().par_chunks_mut(cols).zip(offsets.read_as::<u32>().par_windows(2)).for_each(|(y, run)| {
            vectorized!({
                let run = Run::new(x, run, cols);
                y.copy_from_slice(&run.mix(&run.weights));
            });
        });
        Ok(())
    }

    fn backward(&self, tape: &Tape, dx: &Tensor, dy: &Tensor) -> Result<()> {
        let Self { x, offsets, totals, weights } = self;
        let (runs, cols) = dy.shape();
        dx.fill(0.0)?;
        if let Some(gpu) = dx.device().gpu() {
            let launch = Launch::blocks("local_pool_backward", (runs, 1));
            let shifts = tape.scratch_like(weights)?;
            return gpu.launch(
                launch.shared_words(Launch::REDUCER_WORDS),
                &[dx, &shifts, dy, totals, weights, x, offsets, &cols, &dx.rows()],
            );
        }
        let x = x.read();
        let mut dx = dx.write();
        for (dy, bounds) in dy.read().chunks(cols).zip(offsets.read_as::<u32>().windows(2)) {
            vectorized!({
                let run = Run::new(&x, bounds, cols);
                let mut shifts = run.dots(dy);
                softmax_backward(&mut shifts, &run.weights, 1.0);
                let common = run.mix(&shifts);
                let rows = dx.chunks_mut(cols).skip(bounds[0] as usize);
                for ((dx, &weight), shift) in rows.zip(&run.weights).zip(shifts) {
                    add_scaled(dx, run.scale, &common);
                    add_scaled(dx, weight, dy);
                    add_scaled(dx, shift * run.scale, &run.total);
                }
            });
        }
        Ok(())
    }
}

struct Run<'a> {
    rows: std::slice::Chunks<'a, f32>,
    scale: f32,
    total: Vec<f32>,
    weights: Vec<f32>,
}

impl<'a> Run<'a> {
    #[inline(always)]
    fn new(x: &'a [f32], bounds: &[u32], cols: usize) -> Self {
        let rows = x[bounds[0] as usize * cols..bounds[1] as usize * cols].chunks(cols);
        let scale = (rows.len().max(1) as f32 * (cols as f32).sqrt()).recip();
        let weights = vec![1.0; rows.len()];
        let mut run = Self { rows, scale, total: vec![0.0; cols], weights };
        run.total = run.mix(&run.weights);
        run.weights = run.dots(&run.total);
        softmax(&mut run.weights, scale);
        run
    }

    #[inline(always)]
    fn dots(&self, vector: &[f32]) -> Vec<f32> {
        self.rows.clone().map(|row| dot(row, vector)).collect()
    }

    #[inline(always)]
    fn mix(&self, weights: &[f32]) -> Vec<f32> {
        let mut sum = vec![0.0; self.total.len()];
        self.rows.clone().zip(weights).for_each(|(row, &weight)| add_scaled(&mut sum, weight, row));
        sum
    }
}
