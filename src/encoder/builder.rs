//! Puts a checkpoint's weights on a device: to train, or frozen under an adapter.

use std::borrow::Cow;

use half::bf16;

use super::stack::{Axis, Stack};
use super::trained::{SOFT_PROMPTS_NAME, Trained};
use super::weights::{Float, Weights};
use super::{EncoderConfig, SOFT_PROMPTS};
use crate::Result;
use crate::engine::{DType, Dense, Device, Initial, Lora, Norm, Parameter, Parameters, Rotary, Tensor};

pub struct Builder<'a> {
    pub device: &'a Device,
    pub config: &'a EncoderConfig,
    pub weights: Weights,
    pub trained: Trained,
    /// Whether sequences may be pairs of texts, whose tokens have types.
    pub reads_pairs: bool,
}

impl<'a> Builder<'a> {
    pub fn new(weights: Weights, config: &'a EncoderConfig, device: &'a Device) -> Self {
        Self {
            device,
            config,
            weights,
            trained: Trained { parameters: Parameters::new(device), stacks: Vec::new() },
            reads_pairs: false,
        }
    }

    pub fn check_widths(&self, hidden_size: usize, intermediate_size: usize) -> Result<()> {
        self.device.check_width("hidden_size", hidden_size, Norm::MAX_GPU_WIDTH)?;
        self.device.check_width("intermediate_size", intermediate_size, 1 << 16)
    }

    /// Stands for a bias that the model does not have.
    pub fn zeros(&self, width: usize) -> Result<Parameter> {
        Parameter::frozen(Tensor::zeros(self.device, DType::F32, 1, width)?)
    }

    /// RoPE for heads that are padded as [`Axis::rotary_heads`] pads them.
    pub fn rotary(&self, mut frequencies: Vec<f32>, positions: usize, heads: usize) -> Result<Rotary> {
        frequencies.resize(self.device.head_size_for(2 * frequencies.len())? / 2, 0.0);
        Rotary::new(self.device, &frequencies, positions, heads)
    }

    /// A dense layer of a task's head, with its bias. It never has an adapter.
    pub fn head_dense(&mut self, module: &str, outputs: Axis, inputs: usize) -> Result<Dense> {
        let stacks = Stack::weight_and_bias(&[module.into()], outputs, Some(Axis::plain(inputs)));
        let [weight, bias] = self.group(stacks.each_ref())?;
        Ok(Dense { weight, bias: Some(bias), lora: None })
    }

    /// Weights that are updated together, or frozen if an adapter trains in their place.
    pub fn group<const N: usize>(&mut self, stacks: [&Stack; N]) -> Result<[Parameter; N]> {
        if self.config.lora_rank > 0 {
            return all(stacks.map(|stack| self.frozen(stack)));
        }
        self.train(stacks, all(stacks.map(|stack| self.initial(stack)))?)
    }

    /// A matrix goes from the mapped file to the device part by part, in the device's type.
    pub fn frozen(&self, stack: &Stack) -> Result<Parameter> {
        let (rows, cols) = stack.shape();
        if stack.is_vector() {
            return Parameter::frozen(Tensor::from_f32(
                self.device,
                rows,
                cols,
                &self.initial(stack)?.values,
            )?);
        }
        let tensor = Tensor::zeros(self.device, self.device.frozen_type(), rows, cols)?;
        match tensor.dtype() {
            DType::Bf16 => self.fill::<bf16>(&tensor, stack)?,
            _ => self.fill::<f32>(&tensor, stack)?,
        }
        Parameter::frozen(tensor)
    }

    /// A table of `words`, then soft prompts, then `others`. Under an adapter only the prompts train.
    pub fn table(
        &mut self,
        words: (String, Axis),
        others: Vec<(String, Axis)>,
        cols: Axis,
    ) -> Result<Parameter> {
        let prompts = words.1.on_device()..words.1.on_device() + SOFT_PROMPTS;
        let stack = Stack::matrix(
            [words, (SOFT_PROMPTS_NAME.into(), Axis::plain(SOFT_PROMPTS))].into_iter().chain(others),
            cols,
        );
        let rows = if self.config.lora_rank > 0 { prompts } else { 0..stack.shape().0 };
        let table = self.trained.parameters.add_table(&self.initial(&stack)?, rows)?;
        let trained =
            if self.config.lora_rank > 0 { Stack::matrix([stack.parts[1].clone()], cols) } else { stack };
        self.trained.stacks.push((trained, table.clone()));
        Ok(table)
    }

    /// The layer of a stack of projections, with an adapter on each if the config asks for one. It starts as zeros.
    pub fn dense(&mut self, stack: &Stack, weight: Parameter, bias: Option<Parameter>) -> Result<Dense> {
        let &EncoderConfig { lora_rank, lora_alpha, lora_dropout, .. } = self.config;
        if lora_rank == 0 {
            return Ok(Dense { weight, bias, lora: None });
        }
        let rank = Axis::padded(1, lora_rank, lora_rank.next_multiple_of(Lora::RANK_UNIT));
        let named = |name: &str, side: &str| name.replace(".weight", &format!(".lora_{side}.weight"));
        let a = Stack::matrix(stack.parts.iter().map(|(name, _)| (named(name, "A"), rank)), stack.cols());
        let b = Stack::matrix(stack.parts.iter().map(|(name, rows)| (named(name, "B"), *rows)), rank)
            .transposed();
        let zeros =
            [a.shape(), b.shape()].map(|(rows, cols)| Initial { cols, values: vec![0.0; rows * cols] });
        let [a, b] = self.train([&a, &b], zeros)?;
        let splits = (1..stack.parts.len())
            .map(|part| stack.parts[..part].iter().map(|(_, rows)| rows.on_device()).sum());
        let scale = (lora_alpha / lora_rank as f64) as f32;
        let dropout = lora_dropout as f32;
        Ok(Dense { weight, bias, lora: Some(Lora { a, b, splits: splits.collect(), scale, dropout }) })
    }

    fn train<const N: usize>(
        &mut self,
        stacks: [&Stack; N],
        initials: [Initial; N],
    ) -> Result<[Parameter; N]> {
        let parameters = self.trained.parameters.add(initials)?;
        self.trained.stacks.extend(stacks.into_iter().cloned().zip(parameters.clone()));
        Ok(parameters)
    }

    fn initial(&self, stack: &Stack) -> Result<Initial> {
        let values = stack.join(|name, shape| match name {
            SOFT_PROMPTS_NAME => Ok(Cow::Owned(vec![0.0; shape.iter().product()])),
            _ => self.weights.values(name, shape),
        })?;
        Ok(Initial { cols: stack.shape().1, values })
    }

    fn fill<T: Float>(&self, tensor: &Tensor, stack: &Stack) -> Result<()> {
        let mut top = 0;
        stack.padded_parts(|name, shape| self.weights.values::<T>(name, shape)).try_for_each(|part| {
            let part = part?;
            let rows = top..top + part.len() / tensor.cols();
            top = rows.end;
            tensor.slice(rows).upload(&part)
        })
    }
}

fn all<T, const N: usize>(results: [Result<T>; N]) -> Result<[T; N]> {
    let mut values = results.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
    Ok(std::array::from_fn(|_| values.next().expect("there are N")))
}
