//! Timing one op, and making its inputs.

use rand::{RngExt, SeedableRng};
use relata::Result;
use relata::engine::{DType, Device, Feed, Initial, Parameter, Parameters, Replay, Tape, Tensor, Var};
use relata::method::Random;

use crate::table::{Table, Work, median_seconds};

pub struct Bench<'a> {
    pub device: &'a Device,
    pub table: &'a mut Table,
    pub feed: Feed,
}

/// Values from −1 to 1. Tensor cores run faster on zeros, so they must not be constant.
pub fn noise(count: usize) -> Vec<f32> {
    let mut random = Random::seed_from_u64(count as u64);
    let period: Vec<_> = (0..count.min(1_000_003)).map(|_| random.random_range(-1.0..1.0)).collect();
    period.into_iter().cycle().take(count).collect()
}

impl Bench<'_> {
    /// Two rows for an op. `leaves` are the inputs whose gradients it writes.
    pub fn op(
        &mut self,
        name: &str,
        size: &str,
        work: [Work; 2],
        leaves: &[&Var],
        op: impl Fn(&Tape) -> Result<Var>,
    ) -> Result<()> {
        if !self.table.wants("kernel", name) {
            return Ok(());
        }
        let output = op(&Tape::inference(self.device, &self.feed)?)?.value;
        let upstream = self.leaf(output.dtype(), output.rows(), output.cols())?.value;
        let forward = self.time(|tape| op(tape).map(drop))?;
        self.table.add(name, size, forward, work[0])?;
        let both = self.time(|tape| {
            tape.backward(&op(tape)?, &upstream)?;
            leaves.iter().for_each(|leaf| drop(leaf.take_gradient()));
            Ok(())
        })?;
        self.table.add_passes(&format!("{name} + backward"), size, both, work[1], 2)
    }

    /// On a GPU, a graph holds several calls, so that the cost of launching it is spread thin.
    pub fn time(&self, call: impl Fn(&Tape) -> Result<()>) -> Result<f64> {
        let calls = if self.device.is_gpu() { 20 } else { 1 };
        let mut replay = Replay::training(self.device, |tape| {
            (0..calls).try_for_each(|_| call(tape).map(|()| tape.clear()))
        });
        Ok(median_seconds(self.device, || replay.run(&self.feed))? / f64::from(calls))
    }

    pub fn leaf(&self, dtype: DType, rows: usize, cols: usize) -> Result<Var> {
        let tensor = Tensor::zeros(self.device, dtype, rows, cols)?;
        tensor.set_f32(&noise(rows * cols)).map(|()| Var::leaf(tensor))
    }

    pub fn activations(&self, rows: usize, cols: usize) -> Result<Var> {
        self.leaf(self.device.activation_type(), rows, cols)
    }

    pub fn weight(&self, rows: usize, cols: usize) -> Result<Parameter> {
        Parameters::new(self.device)
            .add([Initial { cols, values: noise(rows * cols) }])
            .map(|[weight]| weight)
    }

    pub fn integers(&self, values: impl Iterator<Item = usize>) -> Result<Tensor> {
        Tensor::from_i32(self.device, &values.map(|value| value as i32).collect::<Vec<_>>())
    }

    /// The spans of sequences of one length.
    pub fn spans(&self, tokens: usize, length: usize) -> Result<Tensor> {
        self.integers((0..tokens).flat_map(|token| [0, 1].map(|end| (token / length + end) * length)))
    }
}
