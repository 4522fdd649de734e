//! An episode's prototypes, and the scores of its queries against them.

use rayon::prelude::*;

use super::row_within;
use crate::Result;
use crate::engine::cpu::{add_scaled, dot, vectorized};
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

/// How [`Tape::episode_scores`] compares two rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// Their dot product.
    Dot,
    /// Minus their squared distance.
    Distance,
}

/// Twelve warps: one for each class of a 10-way episode, and four columns a thread of BERT-base's 1,536.
pub(super) fn episode_blocks(kernel: &'static str, blocks: (usize, usize)) -> Launch {
    Launch { threads: 384, ..Launch::blocks(kernel, blocks) }
}

impl Tape {
    /// For each `shot + 1` indices: the mean of the f32 rows of `x` at the first `shot`, plus the row at the last
    /// unless that is negative. In training, the indices must all differ.
    pub fn prototypes(&self, x: &Var, indices: &Tensor, shot: usize) -> Result<Var> {
        let op = self.begin("prototypes", [x])?;
        let rows = indices.count() / (shot + 1);
        let cols = x.value.cols();
        super::expect_vector_rows(&x.value, DType::F32);
        super::expect(indices, DType::I32, (rows * (shot + 1), 1));
        let y = self.scratch(DType::F32, rows, cols)?;
        let share = move |place| if place < shot { (shot as f32).recip() } else { 1.0 };
        let launch = move |kernel| Launch::thread_per_item(kernel, rows * cols / 4);
        if let Some(gpu) = self.device().gpu() {
            gpu.launch(
                launch("prototypes_forward"),
                &[&y, &x.value, indices, &rows, &cols, &shot, &x.value.rows()],
            )?;
        } else {
            let x = &*x.value.read();
            y.write().par_chunks_mut(cols).zip(indices.read_as::<i32>().par_chunks(shot + 1)).for_each(
                |(y, indices)| {
                    y.fill(0.0);
                    for (place, &index) in indices.iter().enumerate() {
                        row_within(index, x.len() / cols)
                            .inspect(|row| vectorized!({ add_scaled(y, share(place), &x[row * cols..]) }));
                    }
                },
            );
        }
        let x = x.sink();
        let indices = indices.clone();
        Ok(self.record(op, y, rows, move |tape, dy| {
            let dx = tape.zeroed_accumulator(&x)?;
            if let Some(gpu) = tape.device().gpu() {
                return gpu.launch(
                    launch("prototypes_backward"),
                    &[&dx, &dy, &indices, &rows, &cols, &shot, &x.rows],
                );
            }
            let mut dx = dx.write();
            let dy = dy.read();
            for (at, &index) in indices.read_as::<i32>().iter().enumerate() {
                let dy = &dy[at / (shot + 1) * cols..][..cols];
                row_within(index, x.rows)
                    .inspect(|row| add_scaled(&mut dx[row * cols..], share(at % (shot + 1)), dy));
            }
            Ok(())
        }))
    }

    /// Each f32 row of `a` against the `way` rows of `b` in its episode. Episodes divide the rows of `a` equally.
    pub fn episode_scores(&self, a: &Var, b: &Var, way: usize, likeness: Likeness) -> Result<Var> {
        let op = self.begin("episode_scores", [a, b])?;
        let (rows, cols) = a.value.shape();
        let episodes = b.value.rows() / way;
        let distance = likeness == Likeness::Distance;
        let queries = rows / episodes;
        super::expect_vector_rows(&a.value, DType::F32);
        super::expect(&b.value, DType::F32, (episodes * way, cols));
        assert_eq!((a.gradient_rows(), b.gradient_rows()), (episodes * queries, episodes * way));
        let scores = self.scratch(DType::F32, rows, way)?;
        if let Some(gpu) = self.device().gpu() {
            let launch = episode_blocks("episode_scores_forward", (rows, 1));
            gpu.launch(launch, &[&scores, &a.value, &b.value, &queries, &way, &cols, &distance])?;
        } else {
            let b = &*b.value.read();
            scores.write().par_chunks_mut(way).zip(a.value.read().par_chunks(cols)).enumerate().for_each(
                |(row, (scores, a))| {
                    for (score, b) in scores.iter_mut().zip(b[row / queries * way * cols..].chunks(cols)) {
                        let squared =
                            || a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>() as f32;
                        *score = if distance { -squared() } else { vectorized!({ dot(a, b) }) };
                    }
                },
            );
        }
        let a = a.clone();
        let b = b.clone();
        Ok(self.record(op, scores, rows, move |tape, dscores| {
            let da = tape.gradient_for(&a)?;
            let db = tape.gradient_for(&b)?;
            if let Some(gpu) = tape.device().gpu() {
                let launch = episode_blocks("episode_scores_backward", (rows + episodes * way, 1));
                return gpu.launch(
                    launch,
                    &[&da, &db, &dscores, &a.value, &b.value, &rows, &queries, &way, &cols, &distance],
                );
            }
            [&da, &db].into_iter().try_for_each(|gradient| gradient.fill(0.0))?;
            let mut da = da.write();
            let mut db = db.write();
            let a = a.value.read();
            let b = b.value.read();
            for (at, &dscore) in dscores.read().iter().enumerate() {
                let i = at / way * cols;
                let j = (at / way / queries * way + at % way) * cols;
                let a = &a[i..][..cols];
                let b = &b[j..][..cols];
                for (gradient, own, other) in [(&mut da[i..], a, b), (&mut db[j..], b, a)] {
                    add_scaled(gradient, if distance { 2.0 * dscore } else { dscore }, other);
                    add_scaled(gradient, if distance { -2.0 * dscore } else { 0.0 }, own);
                }
            }
            Ok(())
        }))
    }
}
