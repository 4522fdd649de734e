//! The double triplet margin loss.

use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

/// `kColumnsAThread` in the kernels.
const COLUMNS_A_THREAD: usize = 8;

impl Tape {
    /// One loss a row, which ranks its class above its cluster, and its cluster above all others:
    /// `relu(own − class + margins[0]) + relu(rival − own + margins[1])`.
    ///
    /// Both score matrices have a column a class. With y the row's label, `class` is `to_classes[y]`, `own`
    /// is `to_clusters[y]`, and `rival` is the largest of `to_clusters[j]` where `clusters[j] ≠ clusters[y]`.
    /// With one cluster the second term is 0.
    pub fn triplet_margin(
        &self,
        to_classes: &Var,
        to_clusters: &Var,
        labels: &Tensor,
        clusters: &Tensor,
        margins: [f32; 2],
    ) -> Result<Var> {
        let op = self.begin("triplet", [to_classes, to_clusters])?;
        let (rows, cols) = to_classes.value.shape();
        for scores in [to_classes, to_clusters] {
            super::expect(&scores.value, DType::F32, (scores.gradient_rows(), cols));
            assert_eq!(scores.value.rows(), rows);
        }
        super::expect(labels, DType::I32, (rows, 1));
        super::expect(clusters, DType::I32, (cols, 1));
        // For each row: whether the first hinge is active, and the rival's column if the second is, or -1.
        let losses = self.scratch(DType::F32, rows, 1)?;
        let hinges = self.scratch(DType::I32, rows, 2)?;
        forward(&losses, &hinges, [&to_classes.value, &to_clusters.value], labels, clusters, margins)?;
        let to_classes = to_classes.clone();
        let to_clusters = to_clusters.clone();
        let labels = labels.clone();
        Ok(self.record(op, losses, rows, move |tape, dlosses| {
            backward(
                &tape.gradient_for(&to_classes)?,
                &tape.gradient_for(&to_clusters)?,
                &dlosses,
                &hinges,
                &labels,
            )
        }))
    }
}

fn forward(
    losses: &Tensor,
    hinges: &Tensor,
    scores: [&Tensor; 2],
    labels: &Tensor,
    clusters: &Tensor,
    margins: [f32; 2],
) -> Result<()> {
    let (rows, cols) = scores[0].shape();
    if let Some(gpu) = losses.device().gpu() {
        return gpu.launch(
            Launch::along_rows("triplet_forward", (rows, cols), COLUMNS_A_THREAD),
            &[losses, hinges, scores[0], scores[1], labels, clusters, &margins[0], &margins[1], &cols],
        );
    }
    let mut losses = losses.write();
    let mut hinges = hinges.write_as::<i32>();
    let clusters = clusters.read_as::<i32>();
    let scores = scores.map(Tensor::read);
    // Unlike `max`, this lets a NaN through to where it is reported.
    let relu = |x: f32| if x <= 0.0 { 0.0 } else { x };
    for (row, label) in labels.read_as::<i32>().iter().map(|&label| label as usize).enumerate() {
        let [to_classes, to_clusters] = scores.each_ref().map(|scores| &scores[row * cols..][..cols]);
        let rival = (0..cols)
            .filter(|&column| clusters[column] != clusters[label])
            .reduce(|best, column| if to_clusters[column] > to_clusters[best] { column } else { best });
        let first = relu(to_clusters[label] - to_classes[label] + margins[0]);
        let second = rival.map_or(0.0, |rival| relu(to_clusters[rival] - to_clusters[label] + margins[1]));
        losses[row] = first + second;
        hinges[2 * row] = i32::from(first > 0.0);
        hinges[2 * row + 1] = rival.filter(|_| second > 0.0).map_or(-1, |rival| rival as i32);
    }
    Ok(())
}

fn backward(
    dclasses: &Tensor,
    dclusters: &Tensor,
    dlosses: &Tensor,
    hinges: &Tensor,
    labels: &Tensor,
) -> Result<()> {
    let (rows, cols) = dclasses.shape();
    if let Some(gpu) = dlosses.device().gpu() {
        let launch = Launch::along_rows("triplet_backward", (rows, cols), 1);
        return gpu.launch(launch, &[dclasses, dclusters, dlosses, hinges, labels, &cols]);
    }
    let mut dclasses = dclasses.write();
    let mut dclusters = dclusters.write();
    let hinges = hinges.read_as::<i32>();
    dclasses.fill(0.0);
    dclusters.fill(0.0);
    for (row, (&label, dloss)) in labels.read_as::<i32>().iter().zip(&*dlosses.read()).enumerate() {
        let own = row * cols + label as usize;
        if hinges[2 * row] != 0 {
            dclasses[own] -= dloss;
            dclusters[own] += dloss;
        }
        if let Some(rival) = super::row_within(hinges[2 * row + 1], cols) {
            dclusters[row * cols + rival] += dloss;
            dclusters[own] -= dloss;
        }
    }
    Ok(())
}
