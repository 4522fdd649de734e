//! Dense layers, on cuBLASLt and the `gemm` crate.

use super::column_sum::column_sum;
use crate::Result;
use crate::engine::cpu::{Bf16Products, Matrix, Start};
use crate::engine::cuda::Product;
use crate::engine::{Parameter, Tape, Var};

impl Tape {
    /// `y = x · weightᵀ + bias`, in the type of `x`. A bias needs `x` to be activations.
    ///
    /// Where a norm or a GELU follows, give the bias to that op, whose backward pass sums its gradient for free.
    pub fn linear(&self, x: &Var, weight: &Parameter, bias: Option<&Parameter>) -> Result<Var> {
        let op = self.begin("linear", [x, &weight.var].into_iter().chain(bias.map(|bias| &bias.var)))?;
        let dtype = x.value.dtype();
        let (w, b) = (weight.operand(dtype), bias.map(|bias| bias.operand(dtype)));
        assert_eq!(x.value.cols(), w.cols());
        b.iter().for_each(|b| super::expect(b, dtype, (1, w.rows())));
        let y = self.scratch(dtype, x.value.rows(), w.rows())?;
        multiply(Product {
            out: &y,
            a: (&x.value, false),
            b: (&w, true),
            bias: b.as_ref(),
            accumulate: false,
        })?;

        let (x, weight, bias) = (x.clone(), weight.var.clone(), bias.map(|bias| bias.var.clone()));
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            let (dx, accumulate) = tape.accumulator(&x)?;
            multiply(Product { out: &dx, a: (&dy, false), b: (&w, false), bias: None, accumulate })?;
            let ((dw, accumulate), x) = (tape.accumulator(&weight)?, x.value.top(dy.rows()));
            multiply(Product { out: &dw, a: (&dy, true), b: (&x, false), bias: None, accumulate })?;
            bias.map_or(Ok(()), |bias| column_sum(tape, tape.gradient_for(&bias)?, &dy))
        }))
    }
}

/// A layer's product, whose operands a CPU may round to bf16.
fn multiply(product: Product) -> Result<()> {
    multiply_with(product.out.device().bf16_products, product)
}

/// A product in the operands' own precision.
pub(super) fn multiply_exactly(product: Product) -> Result<()> {
    multiply_with(None, product)
}

fn multiply_with(bf16: Option<Bf16Products>, product: Product) -> Result<()> {
    if let Some(gpu) = product.out.device().gpu() {
        return gpu.multiply(&product);
    }
    let Product { out, a, b, bias, accumulate } = product;
    let (a_values, b_values, mut out) = (a.0.read(), b.0.read(), out.write());
    let [a, b] = [(&a_values, a), (&b_values, b)].map(|(values, (tensor, transposed))| {
        let matrix = Matrix::new(values, tensor.rows(), tensor.cols());
        if transposed { matrix.transposed() } else { matrix }
    });
    let bias = bias.map(|bias| bias.read());
    let start = bias.as_deref().map_or(if accumulate { Start::Out } else { Start::Zero }, Start::Rows);
    match bf16 {
        Some(bf16) => bf16.multiply(a, b, &mut out, start),
        None => a.multiply_parallel(b, &mut out, start),
    }
    Ok(())
}
