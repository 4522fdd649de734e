//! Weighted InfoNCE: weights, softmax and the mean over positives in one pass.

use crate::Result;
use crate::engine::cuda::{Argument, Launch};
use crate::engine::{DType, Tape, Tensor, Var};

/// `kColumnsAThread` in the kernels.
const COLUMNS_A_THREAD: usize = 4;

/// Which columns of a score matrix [`Tape::info_nce`] pulls towards each row, and how hard it pushes the rest.
#[derive(Clone)]
pub struct Contrast {
    /// The class of each row.
    pub row_labels: Tensor,
    /// The class of each column. A column is a positive for the rows of its class.
    pub column_labels: Tensor,
    /// How many times each column counts as a negative; once if `None`.
    pub column_counts: Option<Tensor>,
    /// A square table by (row's class, column's class) of non-negative weights on negatives; 1 if `None`.
    pub class_weights: Option<Tensor>,
    /// What the scores are divided by.
    pub temperature: f32,
}

impl Tape {
    /// One loss a row: `log Σⱼ wⱼ · exp(sⱼ / τ) − mean over positives of sⱼ / τ`.
    ///
    /// `w` is 1 for a positive, and count × class weight for a negative. A row with no positive has loss 0.
    pub fn info_nce(&self, scores: &Var, contrast: Contrast) -> Result<Var> {
        let op = self.begin("info_nce", [scores])?;
        let (rows, cols) = scores.value.shape();
        super::expect(&scores.value, DType::F32, (scores.gradient_rows(), cols));
        super::expect(&contrast.row_labels, DType::I32, (rows, 1));
        for column in contrast.column_counts.iter().chain([&contrast.column_labels]) {
            super::expect(column, DType::I32, (cols, 1));
        }
        contrast
            .class_weights
            .iter()
            .for_each(|table| super::expect(table, DType::F32, (table.cols(), table.cols())));
        // For each row: the largest logit, the sum of the terms relative to it, and the number of positives.
        let losses = self.scratch(DType::F32, rows, 1)?;
        let sums = self.scratch(DType::F32, rows, 3)?;
        contrast.forward(&losses, &sums, &scores.value)?;
        let scores = scores.clone();
        Ok(self.record(op, losses, rows, move |tape, dlosses| {
            contrast.backward(&tape.gradient_for(&scores)?, &dlosses, &sums, &scores.value)
        }))
    }
}

impl Contrast {
    /// `None` on the CPU. Both kernels take a block a row, and the same arguments after `tensors`.
    fn launch(&self, kernel: &'static str, tensors: &[&Tensor], scores: &Tensor) -> Option<Result<()>> {
        let gpu = scores.device().gpu()?;
        let (rows, cols) = scores.shape();
        let classes = self.class_weights.as_ref().map_or(0, Tensor::cols);
        let sharpness = self.temperature.recip();
        let mut arguments: Vec<_> = tensors.iter().map(|&tensor| tensor as _).collect();
        arguments.extend::<[&dyn Argument; 8]>([
            scores,
            &self.row_labels,
            &self.column_labels,
            &self.column_counts,
            &self.class_weights,
            &classes,
            &cols,
            &sharpness,
        ]);
        Some(gpu.launch(Launch::along_rows(kernel, (rows, cols), COLUMNS_A_THREAD), &arguments))
    }

    /// (logit, weight, whether positive) for each column of a row.
    fn terms(&self, scores: &Tensor, row: usize) -> Vec<(f32, f32, bool)> {
        let label = self.row_labels.read_as::<i32>()[row];
        let labels = self.column_labels.read_as::<i32>();
        let counts = self.column_counts.as_ref().map(Tensor::read_as::<i32>);
        let weights =
            self.class_weights.as_ref().map(|table| table.slice(label as usize..label as usize + 1));
        let weights = weights.as_ref().map(Tensor::read);
        let scores = scores.slice(row..row + 1);
        let term = |(column, (score, &other)): (usize, (&f32, &i32))| {
            let count = counts.as_ref().map_or(1.0, |counts| counts[column] as f32);
            let weight = count * weights.as_ref().map_or(1.0, |weights| weights[other as usize]);
            (score * self.temperature.recip(), if other == label { 1.0 } else { weight }, other == label)
        };
        scores.read().iter().zip(&*labels).enumerate().map(term).collect()
    }

    fn forward(&self, losses: &Tensor, sums: &Tensor, scores: &Tensor) -> Result<()> {
        if let Some(launched) = self.launch("info_nce_forward", &[losses, sums], scores) {
            return launched;
        }
        for (row, (loss, sums)) in losses.write().iter_mut().zip(sums.write().chunks_mut(3)).enumerate() {
            let terms = self.terms(scores, row);
            let counted = terms.iter().filter(|term| term.1 != 0.0);
            let positives = terms.iter().filter(|term| term.2);
            let largest = counted.clone().fold(f32::NEG_INFINITY, |largest, term| largest.max(term.0));
            let total: f32 = counted.map(|(logit, weight, _)| weight * (logit - largest).exp()).sum();
            let count = positives.clone().count() as f32;
            let gap = positives.map(|term| largest - term.0).sum::<f32>();
            *loss = if count == 0.0 { 0.0 } else { total.ln() + gap / count };
            sums.copy_from_slice(&[largest, total, count]);
        }
        Ok(())
    }

    fn backward(&self, dscores: &Tensor, dlosses: &Tensor, sums: &Tensor, scores: &Tensor) -> Result<()> {
        if let Some(launched) = self.launch("info_nce_backward", &[dscores, dlosses, sums], scores) {
            return launched;
        }
        for (row, dscores) in dscores.write().chunks_mut(scores.cols()).enumerate() {
            let [largest, total, count] = sums.read().as_chunks().0[row];
            let dloss = dlosses.read()[row];
            for (dscore, (logit, weight, positive)) in dscores.iter_mut().zip(self.terms(scores, row)) {
                let share =
                    weight * (logit - largest).exp() / total - if positive { count.recip() } else { 0.0 };
                *dscore = if count == 0.0 || weight == 0.0 { 0.0 } else { dloss * share / self.temperature };
            }
        }
        Ok(())
    }
}
