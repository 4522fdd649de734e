//! Picking rows out of a matrix and putting them back.

use std::ops::Range;

use super::{add_into, row_within};
use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// `y[i] = x[indices[i]]`, or zeros where the index is out of range.
    ///
    /// The first `gradient_rows` rows of `y` get a gradient, and unless `x` is a constant their indices must all
    /// differ. On the CPU, frozen bf16 rows come out as f32.
    pub fn gather(&self, x: &Var, indices: &Tensor, gradient_rows: usize) -> Result<Var> {
        let op = self.begin("rows", [x])?;
        let dtype = if self.device().is_gpu() { x.value.dtype() } else { DType::F32 };
        let y = self.scratch(dtype, indices.count(), x.value.cols())?;
        move_rows(Direction::Gather, &y, &x.value, indices)?;
        let x = x.sink().wanted();
        let indices = indices.top(gradient_rows);
        Ok(self.record(op, y, gradient_rows, move |tape, dy| {
            let Some(x) = x else { return Ok(()) };
            let dx = tape.gradient_for(&x)?;
            dx.fill(0.0)?;
            dx.scatter(&indices, &dy)
        }))
    }

    /// The rows of `x` and then those of `more`. All of both must get a gradient, or be constant.
    pub fn append(&self, x: &Var, more: &Var) -> Result<Var> {
        let op = self.begin("rows", [x, more])?;
        let rows = x.value.rows();
        let all = x.value.rows() + more.value.rows();
        assert_eq!(x.gradient_rows() + more.gradient_rows(), all);
        let y = self.scratch(x.value.dtype(), all, x.value.cols())?;
        y.top(rows).copy_from(&x.value)?;
        y.slice(rows..all).copy_from(&more.value)?;
        let x = x.sink();
        let more = more.sink();
        Ok(self.record(op, y, all, move |tape, dy| {
            tape.pass_on(&x, dy.top(rows)).and_then(|()| tape.pass_on(&more, dy.slice(rows..all)))
        }))
    }

    /// The same values in this many rows, without copying. All of `x` must get a gradient.
    pub fn reshape(&self, x: &Var, rows: usize) -> Result<Var> {
        let op = self.begin("rows", [x])?;
        let y = x.value.view(0, rows, x.value.count() / rows);
        let x = x.sink();
        assert_eq!(x.rows * x.cols, y.count());
        Ok(self.record(op, y, rows, move |tape, dy| tape.pass_on(&x, dy.view(0, x.rows, x.cols))))
    }

    /// These rows of `x`, without copying. All of `x` must get a gradient.
    pub fn slice(&self, x: &Var, rows: Range<usize>) -> Result<Var> {
        let op = self.begin("rows", [x])?;
        assert_eq!(x.gradient_rows(), x.value.rows());
        let x = x.clone();
        Ok(self.record(op, x.value.slice(rows.clone()), rows.len(), move |tape, dy| {
            add_into(&tape.zeroed_accumulator(&x)?.slice(rows), &dy)
        }))
    }
}

impl Tensor {
    /// `self[indices[i]] = rows[i]`, skipping indices out of range. The others must all differ.
    pub fn scatter(&self, indices: &Tensor, rows: &Tensor) -> Result<()> {
        move_rows(Direction::Scatter, rows, self, indices)
    }
}

#[derive(PartialEq)]
enum Direction {
    Gather,
    Scatter,
}

/// Copies between row `i` of `picked` and row `indices[i]` of `whole`.
fn move_rows(direction: Direction, picked: &Tensor, whole: &Tensor, indices: &Tensor) -> Result<()> {
    let (rows, cols) = picked.shape();
    super::expect(indices, DType::I32, (rows, 1));
    assert_eq!(whole.cols(), cols);
    if let Some(gpu) = picked.device().gpu() {
        super::expect_vector_rows(picked, whole.dtype());
        let kernel = if direction == Direction::Gather { "rows_gather" } else { "rows_scatter" };
        let pieces = cols * picked.dtype().size() / 16;
        return gpu.launch(
            Launch::thread_per_item(kernel, rows * pieces),
            &[picked, whole, indices, &rows, &pieces, &whole.rows()],
        );
    }
    for (row, &index) in indices.read_as::<i32>().iter().enumerate() {
        let near = picked.slice(row..row + 1);
        match (&direction, row_within(index, whole.rows()).map(|row| whole.slice(row..row + 1))) {
            (Direction::Gather, Some(far)) if far.dtype() == DType::Bf16 => near.set_f32(&far.to_f32()?)?,
            (Direction::Gather, Some(far)) => near.copy_from(&far)?,
            (Direction::Gather, None) => near.fill(0.0)?,
            (Direction::Scatter, Some(far)) => far.copy_from(&near)?,
            (Direction::Scatter, None) => {}
        }
    }
    Ok(())
}
