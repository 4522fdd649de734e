//! A tiny model of each family against what transformers computed with it (`tests/fixtures/make_tiny_families.py`).

use std::collections::HashMap;

use relata::encoder::{Checkpoint, Classifier, Encoder, EncoderConfig, Head, NamedTensor, Pooling, Sequence};
use relata::engine::{Device, Feed, Tape, Tensor, Var};
use serde::Deserialize;

use super::rounding::{ADAPTED, Roundings, Tolerance, WITH_HEAD};
use crate::common::{project, tensors_by_name};

/// With weights of 0.2 in a width of 16, attention's logits are about 0.8². Each has the errors of two vectors.
const ATTENTION_SENSITIVITY: f32 = 0.8 * 0.8 * std::f32::consts::SQRT_2;

#[derive(Deserialize)]
struct Inputs {
    texts: Vec<String>,
    second_text: String,
}

struct Family {
    name: &'static str,
    checkpoint: Checkpoint,
    inputs: Inputs,
    expected: HashMap<String, Vec<f32>>,
    forward: Tolerance,
    backward: Tolerance,
}

impl Family {
    fn read(name: &'static str, roundings: Roundings, device: &Device) -> Self {
        let folder = project("tests/fixtures/families");
        Self {
            name,
            checkpoint: Checkpoint::find(folder.join(name).to_str().unwrap(), |_, _| {}).unwrap(),
            inputs: serde_json::from_slice(&std::fs::read(folder.join("inputs.json")).unwrap()).unwrap(),
            expected: tensors_by_name(&folder.join(name).join("expected.safetensors")),
            forward: Tolerance::on(device, 1e-5, roundings.forward()),
            backward: Tolerance::on(device, 1e-4, roundings.backward_through_softmax(ATTENTION_SENSITIVITY)),
        }
    }

    /// Returns the texts' sequences.
    fn check_vectors(&self, encoder: &Encoder) -> Vec<Sequence> {
        let tokenize = |text: &String| encoder.tokenizer().text(text, Pooling::Mean, 128).unwrap();
        let texts: Vec<_> = self.inputs.texts.iter().map(tokenize).collect();
        let ids: Vec<_> = texts.iter().flat_map(Sequence::ids).map(|&id| id as f32).collect();
        assert_eq!(ids, self.expected["ids"], "{}", self.name);
        let vectors = encoder.encode(&texts.iter().collect::<Vec<_>>()).unwrap();
        self.forward.check(self.name, &vectors.to_f32().unwrap(), &self.expected["mean"]);
        texts
    }

    /// The output has `cols` columns that count.
    fn check_gradients(
        &self,
        encoder: &Encoder,
        sequences: &[&Sequence],
        cols: usize,
        run: impl Fn(&Tape) -> Var,
    ) {
        let mut feed = Feed::new();
        encoder.feed(&mut feed, sequences, sequences.len()).unwrap();
        let tape = Tape::training(encoder.device(), &feed).unwrap();
        let output = run(&tape);
        let padded_cols = output.value.cols();
        let mut upstream = vec![0.0; output.value.count()];
        for index in 0..self.expected["output"].len() {
            upstream[index / cols * padded_cols + index % cols] = (index as f32).sin();
        }
        let upstream =
            Tensor::from_f32(encoder.device(), output.value.rows(), padded_cols, &upstream).unwrap();
        tape.backward(&output, &upstream).unwrap();

        let mut gradients = encoder.gradients().unwrap();
        gradients.retain(|gradient| gradient.name != "soft_prompts");
        assert_eq!(
            gradients.len(),
            self.expected.keys().filter(|name| name.starts_with("gradient ")).count()
        );
        let expected = |name: &str| &self.expected[&format!("gradient {name}")];
        for NamedTensor { name, values, .. } in gradients {
            // A softmax's gradients add up to nothing, so those of queries and keys are differences of terms as large
            // as the values' gradient, and have those terms' errors. For a bias on the keys, nothing else is left.
            let names = [
                ("query", "value"),
                ("key", "value"),
                ("q_lin", "v_lin"),
                ("k_lin", "v_lin"),
                ("q_proj", "v_proj"),
                ("k_proj", "v_proj"),
            ];
            let cancels = encoder.device().is_gpu() || name.ends_with("bias");
            let of_values = names.iter().fold(name.clone(), |name, (own, values)| name.replace(own, values));
            let scale = expected(if cancels { &of_values } else { &name });
            let what = format!("{}: {name}", self.name);
            self.backward.check_relative_to(&what, &values, &expected(&name)[..values.len()], scale);
        }
    }
}

pub fn encoders_and_their_heads_match_transformers(device: &Device) {
    for (name, head) in [
        ("bert-sequences", Head::Sequences),
        ("bert-tokens", Head::Tokens),
        ("roberta", Head::Sequences),
        ("xlm-roberta", Head::Tokens),
        ("distilbert", Head::Sequences),
        ("modernbert-sequences", Head::Sequences),
        ("modernbert-tokens", Head::Tokens),
    ] {
        let family = Family::read(name, WITH_HEAD, device);
        let mut sequences = family.check_vectors(&Encoder::load(&family.checkpoint, device).unwrap());
        let classifier = Classifier::load(&family.checkpoint, head, device).unwrap();
        if head == Head::Sequences {
            let Inputs { texts, second_text } = &family.inputs;
            sequences = texts.iter().map(|text| classifier.pair(text, second_text).unwrap()).collect();
        }
        let sequences: Vec<_> = sequences.iter().collect();
        family.forward.check(
            name,
            &classifier.logits(&sequences).unwrap().concat(),
            &family.expected["output"],
        );
        let labels = classifier.labels().len();
        family.check_gradients(classifier.encoder(), &sequences, labels, |tape| {
            classifier.forward(tape, 0.0).unwrap()
        });
    }
}

pub fn qwen_matches_peft(device: &Device) {
    for name in ["qwen2", "qwen3"] {
        let family = Family::read(name, ADAPTED, device);
        let config = EncoderConfig { lora_rank: 8, lora_dropout: 0.0, ..family.checkpoint.config() };
        let mut encoder = Encoder::load_as(&family.checkpoint, &config, device).unwrap();
        encoder.restore(&project(&format!("tests/fixtures/families/{name}/adapter"))).unwrap();
        let sequences = family.check_vectors(&encoder);
        let sequences: Vec<_> = sequences.iter().collect();
        family.check_gradients(&encoder, &sequences, encoder.width(), |tape| {
            encoder.forward(tape, 0.0).unwrap()
        });
    }
}
