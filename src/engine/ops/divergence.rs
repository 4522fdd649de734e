//! The Kullback–Leibler divergence between two rows of logits.

use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

const KERNEL: &str = "divergence_apply";

impl Tape {
    /// One loss a row: `KL(softmax(scale · a) ‖ softmax(scale · b))`. Both get a gradient.
    pub fn divergence(&self, a: &Var, b: &Var, scale: f32) -> Result<Var> {
        let op = self.begin("divergence", [a, b])?;
        let (rows, cols) = a.value.shape();
        for logits in [a, b] {
            super::expect(&logits.value, DType::F32, (rows, cols));
            assert_eq!(logits.gradient_rows(), rows);
        }
        let losses = self.scratch(DType::F32, rows, 1)?;
        if let Some(gpu) = self.device().gpu() {
            let none = &None::<Tensor>;
            let launch = Launch::warp_per_item(KERNEL, rows);
            gpu.launch(launch, &[&losses, none, none, none, &a.value, &b.value, &scale, &rows, &cols])?;
        } else {
            let [log_p, log_q] = [a, b].map(|logits| log_softmax(&logits.value, scale));
            losses.set_f32(&divergences(&log_p, &log_q, cols).map(|loss| loss as f32).collect::<Vec<_>>())?;
        }
        let [a, b] = [a, b].map(Var::clone);
        Ok(self.record(op, losses.clone(), rows, move |tape, dlosses| {
            let da = tape.gradient_for(&a)?;
            let db = tape.gradient_for(&b)?;
            if let Some(gpu) = tape.device().gpu() {
                let launch = Launch::warp_per_item(KERNEL, rows);
                return gpu.launch(
                    launch,
                    &[&losses, &da, &db, &dlosses, &a.value, &b.value, &scale, &rows, &cols],
                );
            }
            let [log_p, log_q] = [&a, &b].map(|logits| log_softmax(&logits.value, scale));
            let rows = divergences(&log_p, &log_q, cols).zip(dlosses.to_f32()?);
            let mut gradient_of_a = Vec::new();
            let mut gradient_of_b = Vec::new();
            for (row, (loss, dloss)) in rows.enumerate() {
                let factor = f64::from(scale * dloss);
                for at in row * cols..(row + 1) * cols {
                    gradient_of_a.push((factor * log_p[at].exp() * (log_p[at] - log_q[at] - loss)) as f32);
                    gradient_of_b.push((factor * (log_q[at].exp() - log_p[at].exp())) as f32);
                }
            }
            da.set_f32(&gradient_of_a)?;
            db.set_f32(&gradient_of_b)
        }))
    }
}

fn divergences(log_p: &[f64], log_q: &[f64], cols: usize) -> impl Iterator<Item = f64> {
    let rows = log_p.chunks(cols).zip(log_q.chunks(cols));
    rows.map(|(log_p, log_q)| {
        log_p.iter().zip(log_q).map(|(log_p, log_q)| log_p.exp() * (log_p - log_q)).sum()
    })
}

/// In f64, since a divergence is a small difference between large logarithms.
fn log_softmax(logits: &Tensor, scale: f32) -> Vec<f64> {
    let mut values: Vec<_> = logits.read().iter().map(|&logit| f64::from(scale) * f64::from(logit)).collect();
    for row in values.chunks_mut(logits.cols()) {
        let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let log_total = largest + row.iter().map(|value| (value - largest).exp()).sum::<f64>().ln();
        row.iter_mut().for_each(|value| *value -= log_total);
    }
    values
}
