//! The ops that only CPL_MI and SCKD use.

use relata::Result;
use relata::engine::DType;

use crate::bench::Bench;
use crate::table::Work::Bytes;

impl Bench<'_> {
    pub fn baselines(&mut self, rows: usize, classes: usize) -> Result<()> {
        let features = self.activations(rows, 1536)?;
        let bytes = features.value.count() * features.value.dtype().size();
        let work = [Bytes(2 * bytes), Bytes(4 * bytes)];
        self.op("dropout", &format!("{rows} x 1536"), work, &[&features], |tape| {
            tape.drop_out(&features, 0.5)
        })?;

        let [a, b] = [self.leaf(DType::F32, rows, classes)?, self.leaf(DType::F32, rows, classes)?];
        let size = format!("{rows} x {classes}");
        let bytes = 4 * rows * classes;
        self.op("divergence", &size, [Bytes(2 * bytes), Bytes(6 * bytes)], &[&a, &b], |tape| {
            tape.divergence(&a, &b, 1.0)
        })?;

        let labels = self.integers((0..rows).map(|row| row % 10))?;
        let column_labels = self.integers((0..classes).map(|column| column % 10))?;
        self.op("hard_triplet", &size, [Bytes(bytes), Bytes(2 * bytes)], &[&a], |tape| {
            tape.hard_triplet(&a, &b.value, [&labels, &column_labels], 1.0)
        })?;

        let scores = self.leaf(DType::F32, rows, rows)?;
        let bytes = 4 * rows * rows;
        self.op(
            "own_share",
            &format!("{rows} x {rows}"),
            [Bytes(bytes), Bytes(3 * bytes)],
            &[&scores],
            |tape| tape.own_share(&scores, &labels, 1e-9),
        )
    }
}
