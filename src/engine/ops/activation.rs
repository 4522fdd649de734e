//! The activations of classifiers' heads.

use crate::Result;
use crate::engine::cuda::Launch;
use crate::engine::{Tape, Tensor, Var};

/// The function of [`Tape::activate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// The hyperbolic tangent.
    Tanh,
    /// `max(x, 0)`
    Relu,
}

impl Tape {
    /// `y = activation(x)`, value by value.
    pub fn activate(&self, x: &Var, activation: Activation) -> Result<Var> {
        let op = self.begin("activation", [x])?;
        super::expect_activations(&x.value);
        let is_tanh = activation == Activation::Tanh;
        let y = self.scratch_like(&x.value)?;
        forward(&y, &x.value, is_tanh)?;
        let x = x.sink();
        Ok(self.record(op, y.clone(), x.rows, move |tape, dy| {
            backward(&tape.gradient_for(&x)?, &dy, &y, is_tanh)
        }))
    }
}

fn forward(y: &Tensor, x: &Tensor, is_tanh: bool) -> Result<()> {
    if let Some(gpu) = x.device().gpu() {
        let pieces = x.count() / 8;
        return gpu.launch(Launch::thread_per_item("activation_forward", pieces), &[y, x, &is_tanh, &pieces]);
    }
    for (y, x) in y.write().iter_mut().zip(&*x.read()) {
        *y = if is_tanh { x.tanh() } else { x.max(0.0) };
    }
    Ok(())
}

fn backward(dx: &Tensor, dy: &Tensor, y: &Tensor, is_tanh: bool) -> Result<()> {
    if let Some(gpu) = y.device().gpu() {
        let pieces = dy.count() / 8;
        let launch = Launch::thread_per_item("activation_backward", pieces);
        return gpu.launch(launch, &[dx, dy, y, &is_tanh, &pieces]);
    }
    for ((dx, dy), &y) in dx.write().iter_mut().zip(&*dy.read()).zip(&*y.read()) {
        *dx = dy * if is_tanh { 1.0 - y * y } else { f32::from(y > 0.0) };
    }
    Ok(())
}
