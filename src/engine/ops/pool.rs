//! Mean pooling over runs of rows. A run of one row picks a single token.

use crate::Result;
use crate::engine::cpu::add_scaled;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// `y[i] = mean(x[offsets[i]..offsets[i + 1]])`, in f32. The offsets must rise, and lie within `x`.
    pub fn pool(&self, x: &Var, offsets: &Tensor) -> Result<Var> {
        let op = self.begin("pool", [x])?;
        super::expect_activations(&x.value);
        assert_eq!(offsets.dtype(), DType::I32);
        let x = x.clone();
        let offsets = offsets.clone();
        let y = self.scratch(DType::F32, offsets.count() - 1, x.value.cols())?;
        forward(&y, &x.value, &offsets)?;
        Ok(self.record(op, y, offsets.count() - 1, move |tape, dy| {
            backward(&tape.gradient_for(&x)?, &dy, &offsets)
        }))
    }
}

fn forward(y: &Tensor, x: &Tensor, offsets: &Tensor) -> Result<()> {
    let (runs, cols) = y.shape();
    if let Some(gpu) = y.device().gpu() {
        return gpu
            .launch(Launch::thread_per_item("pool_forward", y.count() / 8), &[y, x, offsets, &runs, &cols]);
    }
    let x = x.read();
    for (y, run) in y.write().chunks_mut(cols).zip(offsets.read_as::<u32>().windows(2)) {
        y.fill(0.0);
        for row in run[0]..run[1] {
            add_scaled(y, 1.0 / (run[1] - run[0]) as f32, &x[row as usize * cols..]);
        }
    }
    Ok(())
}

fn backward(dx: &Tensor, dy: &Tensor, offsets: &Tensor) -> Result<()> {
    let (runs, cols) = dy.shape();
    dx.fill(0.0)?;
    if let Some(gpu) = dx.device().gpu() {
        let launch = Launch::thread_per_item("pool_backward", dy.count() / 8);
        return gpu.launch(launch, &[dx, dy, offsets, &runs, &cols, &dx.rows()]);
    }
    let mut dx = dx.write();
    for (dy, run) in dy.read().chunks(cols).zip(offsets.read_as::<u32>().windows(2)) {
        for dx in dx.chunks_mut(cols).take(run[1] as usize).skip(run[0] as usize) {
            add_scaled(dx, 1.0 / (run[1] - run[0]) as f32, dy);
        }
    }
    Ok(())
}
