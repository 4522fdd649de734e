//! Dense layers, on cuBLASLt and the CPU's products.

use half::bf16;

use super::Lora;
use super::column_sum::column_sum;
use super::lora::Adapter;
use crate::Result;
use crate::engine::cpu::{Bf16Products, Element, Matrix, Start};
use crate::engine::cuda::Product;
use crate::engine::{DType, Parameter, Tape, Tensor, Var};

/// The weights of [`Tape::dense`].
#[derive(Clone)]
pub struct Dense {
    /// A row for each output.
    pub weight: Parameter,
    /// Where a norm or a GELU follows, give the bias to that op, whose backward pass sums its gradient for free.
    pub bias: Option<Parameter>,
    /// An adapter, which trains while the weight is frozen.
    pub lora: Option<Lora>,
}

impl Tape {
    /// `y = x · weightᵀ + bias`, in the type of `x`. A bias needs `x` to be activations.
    pub fn linear(&self, x: &Var, weight: &Parameter, bias: Option<&Parameter>) -> Result<Var> {
        self.dense(x, &Dense { weight: weight.clone(), bias: bias.cloned(), lora: None }, None)
    }

    /// [`linear`](Self::linear) with an adapter, added to `residual`. A layer with a bias takes no residual.
    pub fn dense(&self, x: &Var, layer: &Dense, residual: Option<&Var>) -> Result<Var> {
        let Dense { weight, bias, lora } = layer;
        let weights = [weight].into_iter().chain(bias).chain(lora.iter().flat_map(|lora| [&lora.a, &lora.b]));
        let name = if lora.is_some() { "linear + lora" } else { "linear" };
        let op = self.begin(name, weights.map(|weight| &weight.var).chain([x]).chain(residual))?;
        let dtype = x.value.dtype();
        let w = weight.operand(dtype);
        let b = bias.as_ref().map(|bias| bias.operand(dtype));
        assert_eq!(x.value.cols(), w.cols());
        b.iter().for_each(|b| super::expect(b, dtype, (1, w.rows())));
        let y = self.scratch(dtype, x.value.rows(), w.rows())?;
        if let Some(residual) = residual {
            super::expect(&residual.value, dtype, y.shape());
            assert!(b.is_none() && residual.gradient_rows() == x.gradient_rows());
        }

        let mut adapter = lora.as_ref().map(|lora| Adapter::new(self, lora, &x.value, &y)).transpose()?;
        adapter.iter().try_for_each(|adapter| adapter.begin_forward(&x.value))?;
        let onto = residual.map(|residual| &residual.value);
        multiply(Product { out: &y, a: (&x.value, false), b: (&w, true), bias: b.as_ref(), onto })?;
        adapter.iter_mut().try_for_each(|adapter| adapter.end_forward(&y))?;

        let [weight, bias] = [Some(weight), bias.as_ref()].map(|weight| weight?.var.sink().wanted());
        let x = x.clone();
        let residual = residual.map(Var::sink);
        Ok(self.record(op, y, x.gradient_rows(), move |tape, dy| {
            let input = x.value.top(dy.rows());
            // The weights' gradients are queued first, so that they do not wait for the input's.
            if let Some(weight) = weight {
                let (dw, written) = tape.accumulator(&weight)?;
                let onto = written.then_some(&dw);
                let product = Product { out: &dw, a: (&dy, true), b: (&input, false), bias: None, onto };
                tape.beside(&[weight], &[&dy, &input], || multiply(product))?;
            }
            if let Some(bias) = bias {
                column_sum(tape, bias, &dy)?;
            }
            let dh = adapter.as_ref().map(|adapter| adapter.begin_backward(tape, &dy, &input)).transpose()?;

            let (dx, written) = tape.accumulator(&x)?;
            let onto = written.then_some(&dx);
            multiply(Product { out: &dx, a: (&dy, false), b: (&w, false), bias: None, onto })?;
            adapter.iter().zip(&dh).try_for_each(|(adapter, dh)| adapter.end_backward(&dx, dh))?;
            if let Some(residual) = residual {
                tape.join_after_this_op();
                tape.pass_on(&residual, dy)?;
            }
            Ok(())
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

fn multiply_with(rounding: Option<Bf16Products>, product: Product) -> Result<()> {
    match (product.out.device().gpu(), product.b.0.dtype()) {
        (Some(gpu), _) => return gpu.multiply(&product),
        (None, DType::Bf16) => multiply_on_cpu::<bf16>(rounding, product),
        (None, _) => multiply_on_cpu::<f32>(rounding, product),
    }
    Ok(())
}

fn multiply_on_cpu<T: Element>(rounding: Option<Bf16Products>, Product { out, a, b, bias, onto }: Product) {
    fn view<'a, T>(values: &'a [T], (tensor, transposed): (&Tensor, bool)) -> Matrix<'a, T> {
        let matrix = Matrix::new(values, tensor.rows(), tensor.cols());
        if transposed { matrix.transposed() } else { matrix }
    }
    let in_place = onto.is_some_and(|onto| std::ptr::eq(onto, out));
    let a_values = a.0.read();
    let b_values = b.0.read_as::<T>();
    let rows = bias.or(onto).filter(|_| !in_place).map(Tensor::read);
    let start = rows.as_deref().map_or(if in_place { Start::Out } else { Start::Zero }, Start::Rows);
    let a = view(&a_values, a);
    let b = view(&b_values, b);
    match rounding {
        Some(rounding) => rounding.multiply(a, b, &mut out.write(), start),
        None => a.multiply_parallel(b, &mut out.write(), start),
    }
}
