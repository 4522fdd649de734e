//! How far a whole model in bf16 may be from the exact result.
//!
//! One rounding to bf16 is off by at most u = 2⁻⁸ of the value, and by u / √3 in the root mean square.
//! Independent errors add in their squares, so n roundings leave a relative error of u · √(n / 3) in a vector's
//! norm. Only the norm can be bounded: which way a single value falls differs from card to card.

use approx::assert_relative_eq;
use relata::engine::Device;

use crate::common::assert_close;

/// How many roundings lie between a tiny model's input and its output. Each has two layers.
#[derive(Clone, Copy)]
pub struct Roundings(u32);

/// The embedding and its norm. In each layer: four weights, their products, attention's weights and result,
/// GELU, and two norms.
pub const BERT: Roundings = Roundings(2 + 2 * (4 + 4 + 2 + 1 + 2));
/// A decoder has RoPE as well. Each of a layer's four adapters rounds two matrices and two products.
pub const ADAPTED: Roundings = Roundings(BERT.0 + 2 * (1 + 4 * 4));
/// A method's heads alone: at most three weights, their products, GELU and a norm.
pub const HEADS: Roundings = Roundings(3 + 3 + 1 + 1);
/// An encoder and its head. ModernBERT rounds twice more in a layer, for RoPE and a residual, and has a final norm.
pub const WITH_HEAD: Roundings = Roundings(BERT.0 + 2 * 2 + 1 + HEADS.0);

impl Roundings {
    /// The relative error of a vector that the model gives, and of a loss made from such vectors.
    pub fn forward(self) -> f32 {
        (self.0 as f32 / 3.0).sqrt() / 256.0
    }

    /// That of a weight's gradient, the product of a layer's input and its output's gradient. The first has the
    /// forward pass's roundings. The second has those, in the values that were saved, and as many of its own.
    pub fn backward(self) -> f32 {
        Self(3 * self.0).forward()
    }

    /// The same behind a softmax, whose weights' relative error is its logits' absolute error. A logit moves by
    /// `sensitivity` times the relative error of the vectors.
    pub fn backward_through_softmax(self, sensitivity: f32) -> f32 {
        self.backward().hypot(sensitivity * self.forward())
    }
}

#[derive(Clone, Copy)]
pub enum Tolerance {
    /// In f32: each value's error, relative to the largest value.
    EachValue(f32),
    /// In bf16: the error's norm, relative to the result's.
    Norm(f32),
}

impl Tolerance {
    pub fn on(device: &Device, in_f32: f32, in_bf16: f32) -> Self {
        if device.is_gpu() { Self::Norm(in_bf16) } else { Self::EachValue(in_f32) }
    }

    #[track_caller]
    pub fn check(self, what: &str, actual: &[f32], expected: &[f32]) {
        self.check_relative_to(what, actual, expected, expected);
    }

    /// For a result that cancels to nothing: `scale` stands for its size.
    #[track_caller]
    pub fn check_relative_to(self, what: &str, actual: &[f32], expected: &[f32], scale: &[f32]) {
        match self {
            Self::EachValue(bound) => {
                let largest = scale.iter().fold(0f32, |largest, value| largest.max(value.abs()));
                assert_close(what, actual, expected, bound, largest);
            }
            Self::Norm(bound) => {
                assert_eq!(actual.len(), expected.len(), "{what}: lengths differ");
                let errors: Vec<_> =
                    actual.iter().zip(expected).map(|(actual, expected)| actual - expected).collect();
                let error = norm(&errors) / norm(scale);
                assert!(error <= bound, "{what} has a relative error of {error}, and {bound} is allowed");
            }
        }
    }

    #[track_caller]
    pub fn check_scalar(self, actual: f32, expected: f32) {
        let (Self::EachValue(bound) | Self::Norm(bound)) = self;
        assert_relative_eq!(actual, expected, max_relative = bound);
    }
}

fn norm(values: &[f32]) -> f32 {
    values.iter().map(|value| value * value).sum::<f32>().sqrt()
}
