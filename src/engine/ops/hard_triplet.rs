//! The triplet loss in Euclidean distance, with the hardest positive and negative.

use super::row_within;
use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// One loss a row: `relu(d[p] − d[n] + margin)`, where `scores` is `−d²`. Of the columns with the row's label, `p`
    /// has the lowest of `ranks`. Of the others, `n` has the highest. A row that lacks either has loss 0.
    ///
    /// `labels` holds those of the rows, and those of the columns.
    pub fn hard_triplet(
        &self,
        scores: &Var,
        ranks: &Tensor,
        labels: [&Tensor; 2],
        margin: f32,
    ) -> Result<Var> {
        let op = self.begin("hard_triplet", [scores])?;
        let (rows, cols) = scores.value.shape();
        super::expect(&scores.value, DType::F32, (scores.gradient_rows(), cols));
        super::expect(ranks, DType::F32, (rows, cols));
        super::expect(labels[0], DType::I32, (rows, 1));
        super::expect(labels[1], DType::I32, (cols, 1));
        let losses = self.scratch(DType::F32, rows, 1)?;
        // For each row, p and n, or -1 twice where the loss is 0.
        let chosen = self.scratch(DType::I32, rows, 2)?;
        forward(&losses, &chosen, &scores.value, ranks, labels, margin)?;
        let scores = scores.clone();
        Ok(self.record(op, losses, rows, move |tape, dlosses| {
            backward(&tape.gradient_for(&scores)?, &dlosses, &chosen, &scores.value)
        }))
    }
}

/// The floor keeps the root's slope finite.
fn distance(score: f32) -> f32 {
    (1e-12 - score).sqrt()
}

fn forward(
    losses: &Tensor,
    chosen: &Tensor,
    scores: &Tensor,
    ranks: &Tensor,
    labels: [&Tensor; 2],
    margin: f32,
) -> Result<()> {
    let (rows, cols) = scores.shape();
    if let Some(gpu) = scores.device().gpu() {
        let launch = Launch::warp_per_item("hard_triplet_forward", rows);
        return gpu
            .launch(launch, &[losses, chosen, scores, ranks, labels[0], labels[1], &margin, &rows, &cols]);
    }
    let [row_labels, column_labels] = labels.map(Tensor::read_as::<i32>);
    let mut chosen = chosen.write_as::<i32>();
    let mut losses = losses.write();
    for (row, (scores, ranks)) in scores.read().chunks(cols).zip(ranks.read().chunks(cols)).enumerate() {
        let hardest = |is_positive: bool| {
            let sign = if is_positive { -1.0 } else { 1.0 };
            let columns = (0..cols).filter(|&col| (column_labels[col] == row_labels[row]) == is_positive);
            columns.reduce(|best, col| if sign * ranks[col] > sign * ranks[best] { col } else { best })
        };
        let pair = hardest(true).zip(hardest(false));
        let loss = pair.map_or(0.0, |(positive, negative)| {
            distance(scores[positive]) - distance(scores[negative]) + margin
        });
        losses[row] = if loss <= 0.0 { 0.0 } else { loss };
        let active =
            pair.filter(|_| loss > 0.0).map(|(positive, negative)| [positive as i32, negative as i32]);
        chosen[2 * row..][..2].copy_from_slice(&active.unwrap_or([-1; 2]));
    }
    Ok(())
}

fn backward(dscores: &Tensor, dlosses: &Tensor, chosen: &Tensor, scores: &Tensor) -> Result<()> {
    let (rows, cols) = scores.shape();
    if let Some(gpu) = scores.device().gpu() {
        let launch = Launch::thread_per_item("hard_triplet_backward", rows * cols);
        return gpu.launch(launch, &[dscores, dlosses, chosen, scores, &rows, &cols]);
    }
    let mut dscores = dscores.write();
    dscores.fill(0.0);
    for (row, pair) in chosen.read_as::<i32>().chunks(2).enumerate() {
        for (&col, sign) in pair.iter().zip([-1.0, 1.0]) {
            if let Some(at) = row_within(col, cols).map(|col| row * cols + col) {
                dscores[at] = 0.5 * sign * dlosses.read()[row] / distance(scores.read()[at]);
            }
        }
    }
    Ok(())
}
