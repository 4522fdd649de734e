//! Layers that a method puts on top of the encoder.

use rand::RngExt;

use crate::encoder::Encoder;
use crate::engine::{Initial, Norm, Parameter, Parameters, Tape, Tensor, Var};
use crate::method::Random;
use crate::{Error, Result};

/// Draws a dense layer's weights or bias as PyTorch does: within ±1 / √inputs.
pub fn uniform(count: usize, inputs: usize, random: &mut Random) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-1.0..1.0f32) / (inputs as f32).sqrt()).collect()
}

/// A dense layer, GELU and a norm.
pub struct Projection {
    pub weight: Parameter,
    pub bias: Parameter,
    pub norm: Norm,
}

impl Projection {
    /// From the values of the weight, its bias, and the norm's scale and shift.
    pub fn new(parameters: &mut Parameters, values: [Vec<f32>; 4], epsilon: f32) -> Result<Self> {
        let outputs = values[1].len();
        let inputs = values[0].len() / outputs;
        let [weight, bias, gamma, beta] = values;
        let row = |values| Initial { cols: outputs, values };
        let [weight, bias, gamma, beta] =
            parameters.add([Initial { cols: inputs, values: weight }, row(bias), row(gamma), row(beta)])?;
        let zeros = Tensor::from_f32(weight.var.value.device(), 1, outputs, &vec![0.0; outputs])?;
        Ok(Self { weight, bias, norm: Norm { bias: Parameter::frozen(zeros)?, gamma, beta, epsilon } })
    }

    /// The values that [`new`](Self::new) takes.
    pub fn values(&self) -> Result<[Vec<f32>; 4]> {
        let [weight, bias, gamma, beta] = [&self.weight, &self.bias, &self.norm.gamma, &self.norm.beta]
            .map(|weight| weight.var.value.to_f32());
        Ok([weight?, bias?, gamma?, beta?])
    }

    /// From activations to activations.
    pub fn apply(&self, tape: &Tape, x: &Var) -> Result<Var> {
        let hidden = tape.bias_gelu(&tape.linear(x, &self.weight, None)?, &self.bias)?;
        tape.norm(&hidden, None, &self.norm, [0.0; 2])
    }
}

/// BERT's head for masked words. It trains with a copy of the word embeddings of its own.
pub struct WordHead {
    projection: Projection,
    words: Parameter,
    bias: Parameter,
}

impl WordHead {
    pub fn load(encoder: &Encoder, parameters: &mut Parameters) -> Result<Self> {
        let checkpoint = encoder.checkpoint();
        let lacking = || {
            Error::Model(format!(
                "{} has no head for masked words, which this method needs",
                checkpoint.name()
            ))
        };
        let head = checkpoint.word_head()?.ok_or_else(lacking)?;
        let mut words = head.words;
        let mut word_bias = head.word_bias;
        // A GPU needs rows of whole 16-byte pieces. The added words score 0.
        let count = word_bias.len().next_multiple_of(8);
        words.resize(count * encoder.width(), 0.0);
        word_bias.resize(count, 0.0);
        let projection = Projection::new(parameters, head.projection, head.epsilon)?;
        let [words, bias] = parameters.add([
            Initial { cols: encoder.width(), values: words },
            Initial { cols: count, values: word_bias },
        ])?;
        Ok(Self { projection, words, bias })
    }

    /// How many logits it gives.
    pub fn width(&self) -> usize {
        self.bias.var.value.cols()
    }

    /// From states to each word's logit, as activations.
    pub fn logits(&self, tape: &Tape, states: &Var) -> Result<Var> {
        tape.linear(&self.projection.apply(tape, states)?, &self.words, Some(&self.bias))
    }
}
