//! The scores of the margin-based contrastive loss (Ma et al., 2024).

use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// `y = (offset + t / 2) · t`, with `t = 1 + cosine`. The offset is `margin` where the row's label is the
    /// column's, and otherwise `1 − margin`.
    pub fn margin(
        &self,
        cosines: &Var,
        row_labels: &Tensor,
        column_labels: &Tensor,
        margin: f32,
    ) -> Result<Var> {
        let op = self.begin("margin", [cosines])?;
        let (rows, cols) = cosines.value.shape();
        super::expect(&cosines.value, DType::F32, (cosines.gradient_rows(), cols));
        super::expect(row_labels, DType::I32, (rows, 1));
        super::expect(column_labels, DType::I32, (cols, 1));
        let x = cosines.clone();
        let labels = [row_labels.clone(), column_labels.clone()];
        let y = self.scratch_like(&x.value)?;
        apply(&y, None, &x.value, &labels, margin)?;
        Ok(self.record(op, y, rows, move |tape, dy| {
            apply(&tape.gradient_for(&x)?, Some(dy), &x.value, &labels, margin)
        }))
    }
}

/// Without `dy` it writes y, and with it the gradient of x.
fn apply(out: &Tensor, dy: Option<Tensor>, x: &Tensor, labels: &[Tensor; 2], margin: f32) -> Result<()> {
    let (rows, cols) = x.shape();
    if let Some(gpu) = x.device().gpu() {
        let launch = Launch::thread_per_item("margin_apply", rows * cols);
        return gpu.launch(launch, &[out, &dy, x, &labels[0], &labels[1], &margin, &rows, &cols]);
    }
    let [row_labels, column_labels] = labels.each_ref().map(Tensor::read_as::<i32>);
    let dy = dy.as_ref().map(Tensor::read);
    for (index, (out, x)) in out.write().iter_mut().zip(&*x.read()).enumerate() {
        let offset =
            if row_labels[index / cols] == column_labels[index % cols] { margin } else { 1.0 - margin };
        let t = 1.0 + x;
        *out = dy.as_ref().map_or((offset + 0.5 * t) * t, |dy| dy[index] * (offset + t));
    }
    Ok(())
}
