//! The weights that train, under the names that checkpoints give them.

use std::borrow::Cow;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::stack::{NamedTensor, Stack};
use super::weights::Weights;
use crate::engine::{Parameter, Parameters, Tensor};
use crate::{Error, Result};

pub const SOFT_PROMPTS_NAME: &str = "soft_prompts";

pub struct Trained {
    pub parameters: Parameters,
    pub stacks: Vec<(Stack, Parameter)>,
}

impl Trained {
    /// What `of` gives for each parameter, such as its values or its gradient.
    pub fn tensors(&self, of: impl Fn(&Parameter) -> Option<Tensor>) -> Result<Vec<NamedTensor>> {
        let mut tensors = Vec::new();
        for (stack, parameter) in &self.stacks {
            tensors.extend(
                of(parameter)
                    .map(|tensor| tensor.to_f32())
                    .transpose()?
                    .into_iter()
                    .flat_map(|values| stack.split(values)),
            );
        }
        Ok(tensors)
    }

    /// The rows of a table that hold the soft prompts.
    pub fn soft_prompts(&self) -> Option<Tensor> {
        self.stacks.iter().find_map(|(stack, table)| {
            let part = stack.parts.iter().position(|(name, _)| name == SOFT_PROMPTS_NAME)?;
            let top: usize = stack.parts[..part].iter().map(|(_, rows)| rows.on_device()).sum();
            Some(table.var.value.slice(top..top + super::SOFT_PROMPTS))
        })
    }

    /// Draws soft prompts from N(0, 1), and each adapter as peft does: A within ±1/√inputs, and B zero.
    pub fn initialize(&self, random: &mut impl Rng) -> Result<()> {
        if let Some(prompts) = self.soft_prompts() {
            prompts
                .set_f32(&(0..prompts.count()).map(|_| random.sample(StandardNormal)).collect::<Vec<_>>())?;
        }
        self.set_adapters(|name, shape| {
            let bound = if name.contains(".lora_A.") { (shape[1] as f32).sqrt().recip() } else { 0.0 };
            Ok((0..shape[0] * shape[1]).map(|_| bound * random.random_range(-1.0..1.0f32)).collect())
        })
    }

    /// Takes the soft prompts and the adapters from saved weights.
    pub fn restore(&self, saved: &Weights) -> Result<()> {
        if let Some(prompts) = self.soft_prompts() {
            prompts.set_f32(&saved.values(SOFT_PROMPTS_NAME, &[prompts.rows(), prompts.cols()])?)?;
        }
        self.set_adapters(|name, shape| saved.values(name, shape))
    }

    fn set_adapters<'a>(
        &self,
        mut source: impl FnMut(&str, &[usize]) -> Result<Cow<'a, [f32]>, Error>,
    ) -> Result<()> {
        let mut adapters = self.stacks.iter().filter(|(stack, _)| stack.parts[0].0.contains(".lora_"));
        adapters.try_for_each(|(stack, parameter)| parameter.set(&stack.join(&mut source)?))
    }
}
