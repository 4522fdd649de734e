//! The losses of CPL_MI and SCKD, against what PyTorch computed (`tests/fixtures/make_tiny_baselines.py`).

use std::collections::HashMap;

use relata::encoder::{Checkpoint, Encoder};
use relata::engine::{DType, Device, Feed, Parameters, Tape, Tensor, Var};
use relata::method::{Distillation, Method, MutualInformation, SckdConfig, SckdHeads, Setting, Teacher};

use super::rounding::{HEADS, Tolerance};
use crate::common::{tensors_by_name, tiny_bert};

const WIDTH: usize = 32;

struct Expected(HashMap<String, Vec<f32>>);

impl Expected {
    fn read() -> Self {
        Self(tensors_by_name(&tiny_bert().join("baselines.safetensors")))
    }

    fn labels(&self) -> Vec<i32> {
        self.0["labels"].iter().map(|&label| label as i32).collect()
    }

    fn activations(&self, name: &str, cols: usize, device: &Device) -> Var {
        let values = &self.0[name];
        let tensor = Tensor::zeros(device, device.activation_type(), values.len() / cols, cols).unwrap();
        tensor.set_f32(values).unwrap();
        Var::leaf(tensor)
    }
}

fn gradient(var: &Var) -> Vec<f32> {
    var.gradient().unwrap().to_f32().unwrap()
}

fn gradients(parameters: &Parameters) -> Vec<Vec<f32>> {
    parameters.iter().map(|parameter| gradient(&parameter.var)).collect()
}

pub fn mutual_information_matches_pytorch(device: &Device) {
    let expected = Expected::read();
    let checkpoint = Checkpoint::find(tiny_bert().to_str().unwrap(), |_, _| {}).unwrap();
    let encoder = Encoder::load(&checkpoint, device).unwrap();
    let mut names = ["critic", "critic bias"].into_iter();
    let information =
        MutualInformation::new(&encoder, |_, _| expected.0[names.next().unwrap()].clone()).unwrap();

    let labels = Tensor::from_i32(device, &expected.labels()).unwrap();
    let offsets = Tensor::from_i32(device, &(0..=labels.rows() as i32).collect::<Vec<_>>()).unwrap();
    let states = expected.activations("states", WIDTH, device);
    let tape = Tape::training(device, &Feed::new()).unwrap();
    let sentences = tape.pool(&states, &offsets).unwrap();
    let losses = information.loss(&tape, &states, &offsets, &sentences, &labels).unwrap();
    let total = Tensor::zeros(device, DType::F32, 1, 1).unwrap();
    tape.backward_means(&[(1.0, losses)], &total).unwrap();

    Tolerance::on(device, 1e-5, HEADS.forward())
        .check_scalar(total.to_f32().unwrap()[0], expected.0["mi loss"][0]);
    let tolerance = Tolerance::on(device, 1e-4, HEADS.backward());
    tolerance.check("states", &gradient(&states), &expected.0["states gradient"]);
    tolerance.check("critic", &gradients(&information.parameters)[6], &expected.0["critic gradient"]);
}

pub fn distillation_matches_pytorch(device: &Device) {
    // A power of two, so that it adds no rounding.
    const RATE_FACTOR: f32 = 64.0;
    let expected = Expected::read();
    let [student, teacher] = ["student", "teacher"].map(|name| {
        let [weight, bias, gamma, beta, classifier] =
            [0, 1, 2, 3, 4].map(|index| expected.0[&format!("{name} {index}")].clone());
        SckdHeads::new(device, [weight, bias, gamma, beta], &classifier, RATE_FACTOR).unwrap()
    });
    let labels = expected.labels();
    let old_features =
        Tensor::from_f32(device, labels.len(), 2 * WIDTH, &expected.0["old features"]).unwrap();
    let teacher = Teacher { heads: &teacher, features: old_features };
    let samples: Vec<_> = expected.0["samples"].chunks(3 * WIDTH).map(<[f32]>::to_vec).collect();
    let mut config = SckdConfig::defaults(&Setting::default());
    config.passes = 3;
    let distillation = Distillation::new(&config, &student, Some(teacher), &samples, labels.len()).unwrap();

    let mut feed = Feed::new();
    distillation.feed(&mut feed, &(0..labels.len()).collect::<Vec<_>>(), &labels);
    feed.array("counting", 0..100);
    let tape = Tape::training(device, &feed).unwrap();
    let features = expected.activations("features", 2 * WIDTH, device);
    let mut dropped = (0..).map(|index| expected.activations(&format!("dropped {index}"), 2 * WIDTH, device));
    let terms = distillation.terms(&tape, &features, |_| Ok(dropped.next().unwrap())).unwrap();
    let mean = |(weight, losses): &(f32, Var)| {
        weight * losses.value.to_f32().unwrap().iter().sum::<f32>() / losses.value.rows() as f32
    };
    let means: Vec<_> = terms.iter().map(mean).collect();
    Tolerance::on(device, 1e-5, HEADS.forward()).check("terms", &means, &expected.0["sckd terms"]);

    tape.backward_means(&terms, &Tensor::zeros(device, DType::F32, 1, 1).unwrap()).unwrap();
    let tolerance = Tolerance::on(device, 1e-4, HEADS.backward());
    tolerance.check("features", &gradient(&features), &expected.0["features gradient"]);
    let mut gradients = gradients(&student.parameters);
    gradients[4].iter_mut().for_each(|value| *value /= RATE_FACTOR);
    for (index, gradient) in gradients.iter().enumerate() {
        tolerance.check(
            &format!("weight {index}"),
            gradient,
            &expected.0[&format!("student gradient {index}")],
        );
    }
}
