//! The small operations that the tape and the weights need.

use crate::Result;
use crate::engine::cpu::{add_scaled, sum};
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor, Var};

impl Tape {
    /// `y = a + b`. All of both must get a gradient.
    pub fn add(&self, a: &Var, b: &Var) -> Result<Var> {
        let op = self.begin("add", [a, b])?;
        let y = self.scratch_like(&a.value)?;
        y.copy_from(&a.value).and_then(|()| add_into(&y, &b.value))?;
        let rows = y.rows();
        let inputs = [a.sink(), b.sink()];
        Ok(self.record(op, y, rows, move |tape, dy| {
            inputs.iter().try_for_each(|input| tape.gradient_for(input)?.copy_from(&dy))
        }))
    }

    /// The same values as f32 or as activations.
    pub fn convert(&self, x: &Var, dtype: DType) -> Result<Var> {
        if x.value.dtype() == dtype {
            return Ok(x.clone());
        }
        let op = self.begin("convert", [x])?;
        let y = self.scratch(dtype, x.value.rows(), x.value.cols())?;
        convert_into(&y, &x.value)?;
        let x = x.sink();
        Ok(self.record(op, y, x.rows, move |tape, dy| convert_into(&tape.gradient_for(&x)?, &dy)))
    }
}

/// One of the two is bf16, on a GPU.
fn convert_into(to: &Tensor, from: &Tensor) -> Result<()> {
    if to.dtype() == DType::Bf16 {
        return round_into(to, from);
    }
    super::expect(to, DType::F32, from.shape());
    super::expect_vector_rows(from, DType::Bf16);
    let gpu = to.device().gpu().expect("only a GPU has bf16 activations");
    let pieces = from.count() / 8;
    gpu.launch(Launch::thread_per_item("widen_to_f32", pieces), &[to, from, &pieces])
}

/// `total += addend`
pub fn add_into(total: &Tensor, addend: &Tensor) -> Result<()> {
    super::expect(addend, total.dtype(), total.shape());
    let Some(gpu) = total.device().gpu() else {
        if total.shares_buffer_with(addend) {
            let addend = addend.to_f32()?;
            add_scaled(&mut total.write(), 1.0, &addend);
        } else {
            add_scaled(&mut total.write(), 1.0, &addend.read());
        }
        return Ok(());
    };
    let kernel = if total.dtype() == DType::Bf16 { "add_bf16" } else { "add_f32" };
    gpu.launch(Launch::thread_per_item(kernel, total.count()), &[total, addend, &total.count()])
}

/// `total += weight · mean(values)`, where `total` is one number.
pub fn add_mean(total: &Tensor, values: &Tensor, weight: f32) -> Result<()> {
    super::expect(total, DType::F32, (1, 1));
    assert_eq!(values.dtype(), DType::F32);
    let scale = weight / values.count() as f32;
    let Some(gpu) = total.device().gpu() else {
        total.write()[0] += scale * sum(&values.read());
        return Ok(());
    };
    gpu.launch(Launch::warp_per_item("add_sum", 1), &[total, values, &scale, &values.count()])
}

/// Refreshes the bf16 copy of weights on a GPU.
pub fn round_into(rounded: &Tensor, values: &Tensor) -> Result<()> {
    super::expect(rounded, DType::Bf16, values.shape());
    super::expect_vector_rows(values, DType::F32);
    let gpu = rounded.device().gpu().expect("only a GPU has bf16");
    let quads = values.count() / 4;
    gpu.launch(Launch::thread_per_item("round_to_bf16", quads), &[rounded, values, &quads])
}
