//! One call of one op, and the two ways to check it.

use std::fmt::{self, Debug};

use half::bf16;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use relata::Result;
use relata::engine::{DType, Device, Feed, Initial, Parameter, Parameters, Tape, Tensor, Var};
use relata::method::Random;

use crate::common::assert_close;

/// bf16 keeps 8 bits, so one rounding is off by up to 2⁻⁸ of the value. This allows three.
const BF16_TOLERANCE: f32 = 3.0 / 256.0;
/// For f32 sums taken in another order, and logits of up to 100.
const F32_TOLERANCE: f32 = 2e-5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Activations,
    F32,
    Weight,
    Table,
}

/// A differentiable input. Its values are exact in bf16, so that both devices start from the same numbers.
#[derive(Clone)]
pub struct Input {
    kind: Kind,
    cols: usize,
    gradient_rows: usize,
    pub values: Vec<f32>,
}

impl Input {
    pub fn normal(kind: Kind, (rows, cols): (usize, usize), deviation: f32, random: &mut Random) -> Self {
        let values = (0..rows * cols)
            .map(|_| bf16::from_f32(deviation * random.sample::<f32, _>(StandardNormal)).to_f32());
        Self { kind, cols, gradient_rows: rows, values: values.collect() }
    }

    pub fn gradient_rows(self, gradient_rows: usize) -> Self {
        Self { gradient_rows, ..self }
    }
}

/// The inputs on a device. `weights` holds those of `vars` that are parameters.
pub struct Loaded {
    pub vars: Vec<Var>,
    pub weights: Vec<Parameter>,
}

#[derive(PartialEq)]
struct Outcome {
    output: Vec<f32>,
    /// The gradient given to the output.
    upstream: Vec<f32>,
    gradients: Vec<Vec<f32>>,
}

type Op = Box<dyn Fn(&Tape, &Loaded) -> Result<Var>>;

pub struct Case {
    pub name: String,
    pub inputs: Vec<Input>,
    pub feed: Feed,
    /// The output's rows from this one on get a gradient of zero.
    pub live_rows: usize,
    /// The magnitude below which errors count as absolute, for results that cancel to nothing.
    pub floor: f32,
    /// Whether the op has derivatives here: a zero vector's cosine has none.
    pub smooth: bool,
    op: Op,
}

impl Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Case {
    pub fn new(
        name: impl Debug,
        inputs: Vec<Input>,
        op: impl Fn(&Tape, &Loaded) -> Result<Var> + 'static,
    ) -> Self {
        let mut feed = Feed::new();
        feed.dropout_seed(inputs[0].values[0].to_bits());
        Self {
            name: format!("{name:?}"),
            inputs,
            feed,
            live_rows: usize::MAX,
            floor: 1e-3,
            smooth: true,
            op: Box::new(op),
        }
    }

    pub fn feeding(mut self, name: &'static str, values: impl IntoIterator<Item = usize>) -> Self {
        self.feed.array(name, values.into_iter().map(|value| value as i32));
        self
    }

    fn run(&self, device: &Device, inputs: &[Input]) -> Result<Outcome> {
        // Fresh memory is poisoned on the emulator; reused memory might hold the right answer.
        device.release_scratch();
        let tensor = |dtype, cols, values: &[f32]| {
            let tensor = Tensor::zeros(device, dtype, values.len() / cols, cols)?;
            tensor.set_f32(values).map(|()| tensor)
        };
        let mut parameters = Parameters::new(device);
        let mut loaded = Loaded { vars: Vec::new(), weights: Vec::new() };
        for Input { kind, cols, gradient_rows, values } in inputs {
            let initial = Initial { cols: *cols, values: values.clone() };
            match kind {
                Kind::Weight => loaded.weights.extend(parameters.add([initial])?),
                Kind::Table => loaded.weights.push(parameters.add_table(&initial, 0..values.len() / cols)?),
                _ => {}
            }
            loaded.vars.push(match kind {
                Kind::Activations => {
                    Var::leaf_with_rows(tensor(device.activation_type(), *cols, values)?, *gradient_rows)
                }
                Kind::F32 => Var::leaf_with_rows(tensor(DType::F32, *cols, values)?, *gradient_rows),
                Kind::Weight | Kind::Table => loaded.weights.last().unwrap().var.clone(),
            });
        }
        let tape = Tape::training(device, &self.feed)?;
        let output = (self.op)(&tape, &loaded)?;
        let values = output.value.to_f32()?;
        let cols = output.value.cols();
        let mut upstream =
            Input::normal(Kind::F32, (output.gradient_rows(), cols), 1.0, &mut Random::seed_from_u64(0))
                .values;
        upstream.iter_mut().skip(self.live_rows.saturating_mul(cols)).for_each(|value| *value = 0.0);
        tape.backward(&output, &tensor(output.value.dtype(), cols, &upstream)?)?;
        let gradients = loaded.vars.iter().map(|var| var.gradient().expect("every input is used").to_f32());
        Ok(Outcome { output: values, upstream, gradients: gradients.collect::<Result<_>>()? })
    }

    pub fn check(&self, device: &Device) {
        if device.is_gpu() {
            self.matches_the_cpu(device);
        } else if self.smooth {
            self.matches_finite_differences();
        }
    }

    /// Forward and backward agree with the CPU, and give the same bits twice.
    fn matches_the_cpu(&self, device: &Device) {
        let expected = self.run(&Device::cpu(), &self.inputs).unwrap();
        let actual = self.run(device, &self.inputs).unwrap();
        let rounded = self.inputs.iter().any(|input| matches!(input.kind, Kind::Activations | Kind::Table));
        let tolerance = if rounded { BF16_TOLERANCE } else { F32_TOLERANCE };
        assert_close("output", &actual.output, &expected.output, tolerance, self.floor);
        for (index, (actual, expected)) in actual.gradients.iter().zip(&expected.gradients).enumerate() {
            assert_close(&format!("gradient {index}"), actual, expected, tolerance, self.floor);
        }
        assert!(actual == self.run(device, &self.inputs).unwrap(), "a second run gave other bits");
    }

    /// On the CPU, each input's gradient predicts the change in the output along a random direction.
    fn matches_finite_differences(&self) {
        const STEP: f32 = 1.0 / 1024.0;
        let cpu = Device::cpu();
        let mut random = Random::seed_from_u64(1);
        let dot =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
        let Outcome { output, upstream, gradients } = self.run(&cpu, &self.inputs).unwrap();
        for (index, gradient) in gradients.iter().enumerate() {
            let direction: Vec<f32> = gradient.iter().map(|_| random.random_range(-1.0..1.0)).collect();
            let loss_at = |distance: f32| {
                let mut inputs = self.inputs.clone();
                inputs[index]
                    .values
                    .iter_mut()
                    .zip(&direction)
                    .for_each(|(value, direction)| *value += distance * direction);
                dot(&self.run(&cpu, &inputs).unwrap().output, &upstream)
            };
            // The five-point rule, whose error falls with the step's fourth power.
            let measured = (8.0 * (loss_at(STEP) - loss_at(-STEP))
                - (loss_at(2.0 * STEP) - loss_at(-2.0 * STEP)))
                / f64::from(12.0 * STEP);
            let rounding =
                4.0 * f64::from(f32::EPSILON / STEP) * dot(&output, &output).sqrt().max(self.floor.into());
            let predicted = dot(gradient, &direction);
            let allowed = 1e-3 * dot(gradient, gradient).sqrt() + rounding;
            assert!(
                (measured - predicted).abs() <= allowed,
                "input {index}: measured {measured}, predicted {predicted} ± {allowed}"
            );
        }
    }
}

/// A generator for a case's values, which proptest has no need to shrink.
pub fn random() -> impl Strategy<Value = Random> {
    any::<u64>().no_shrink().prop_map(Random::seed_from_u64)
}

/// Checks 32 seeded cases, or as many as `PROPTEST_CASES` says.
#[track_caller]
pub fn for_all<S: Strategy>(cases: S, check: impl Fn(S::Value)) {
    let count = std::env::var("PROPTEST_CASES").map_or(32, |count| count.parse().unwrap());
    let config = Config {
        cases: count,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |case| {
        check(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
