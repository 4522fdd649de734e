//! InfoNCE on scores that stand in the place of its exponentials (Tran et al., 2024).

use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// One loss for each row of a square matrix: `log Σⱼ sᵢⱼ − log sᵢᵢ`, where `j` is `i` or has another label.
    /// A score below `least` counts as that, and gets no gradient.
    pub fn own_share(&self, scores: &Var, labels: &Tensor, least: f32) -> Result<Var> {
        let op = self.begin("own_share", [scores])?;
        let rows = scores.gradient_rows();
        super::expect(&scores.value, DType::F32, (rows, rows));
        super::expect(labels, DType::I32, (rows, 1));
        let losses = self.scratch(DType::F32, rows, 1)?;
        apply(&losses, None, &scores.value, labels, least)?;
        let scores = scores.clone();
        let labels = labels.clone();
        Ok(self.record(op, losses, rows, move |tape, dlosses| {
            apply(&tape.gradient_for(&scores)?, Some(dlosses), &scores.value, &labels, least)
        }))
    }
}

/// Without `dlosses` it writes the losses, and with it the gradient of the scores.
fn apply(out: &Tensor, dlosses: Option<Tensor>, scores: &Tensor, labels: &Tensor, least: f32) -> Result<()> {
    let rows = scores.rows();
    if let Some(gpu) = scores.device().gpu() {
        let launch = Launch::warp_per_item("own_share_apply", rows);
        return gpu.launch(launch, &[out, &dlosses, scores, labels, &least, &rows]);
    }
    let labels = labels.read_as::<i32>();
    let mut out = out.write();
    for (row, scores) in scores.read().chunks(rows).enumerate() {
        let counts = |col: usize| col == row || labels[col] != labels[row];
        // Unlike `max`, this lets a NaN through to where it is reported.
        let raised = |col: usize| if scores[col] < least { least } else { scores[col] };
        let total: f32 = (0..rows).filter(|&col| counts(col)).map(raised).sum();
        let Some(dlosses) = &dlosses else {
            out[row] = total.ln() - raised(row).ln();
            continue;
        };
        for col in 0..rows {
            let slope = total.recip() - if col == row { raised(row).recip() } else { 0.0 };
            out[row * rows + col] =
                if counts(col) && scores[col] > least { dlosses.read()[row] * slope } else { 0.0 };
        }
    }
    Ok(())
}
