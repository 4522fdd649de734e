//! Dropout by itself. A layer's is part of its norm.

use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::dropout::Dropout;
use crate::engine::{Tape, Tensor, Var};

impl Tape {
    /// `y = dropout(x)`, for activations.
    pub fn drop_out(&self, x: &Var, probability: f32) -> Result<Var> {
        let op = self.begin("dropout", [x])?;
        super::expect_activations(&x.value);
        let dropout = self.dropout(probability);
        let y = self.scratch_like(&x.value)?;
        apply(&y, &x.value, &dropout)?;
        let input = x.sink();
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            apply(&tape.gradient_for(&input)?, &dy, &dropout)
        }))
    }
}

/// The mask is its own gradient.
fn apply(y: &Tensor, x: &Tensor, dropout: &Dropout) -> Result<()> {
    let (rows, cols) = x.shape();
    if let Some(gpu) = x.device().gpu() {
        return gpu
            .launch(Launch::thread_per_item("dropout_apply", x.count() / 8), &[y, x, dropout, &rows, &cols]);
    }
    y.copy_from(x)?;
    let mask = dropout.mask();
    for (row, values) in y.write().chunks_mut(cols).enumerate() {
        mask.apply(row, values);
    }
    Ok(())
}
