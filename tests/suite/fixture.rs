//! A tiny BERT against what transformers computed with it (`tests/fixtures/make_tiny_bert.py`).

use std::collections::HashMap;

use rand::SeedableRng;
use relata::data::Mention;
use relata::encoder::{Checkpoint, Encoder, Pooling, Sequence};
use relata::engine::{DType, Device, Feed, Tape, Tensor};
use relata::method::{Objective, Random, SirusConfig, SirusLoss};
use relata::protocol::Overrides;
use serde::Deserialize;

use crate::common::{assert_close, read_tensors, tiny_bert};

#[derive(Deserialize)]
struct Inputs {
    texts: Vec<String>,
    descriptions: Vec<String>,
    examples: Vec<(String, String, String, usize)>,
    batch: Vec<usize>,
    settings: HashMap<String, f64>,
}

pub struct Fixture {
    pub encoder: Encoder,
    pub config: SirusConfig,
    descriptions: Vec<Sequence>,
    examples: Vec<(Sequence, usize)>,
    bank: Tensor,
    inputs: Inputs,
    expected: HashMap<String, Vec<f32>>,
}

impl Fixture {
    pub fn load(device: &Device) -> Self {
        let folder = tiny_bert();
        let inputs: Inputs =
            serde_json::from_slice(&std::fs::read(folder.join("inputs.json")).unwrap()).unwrap();
        let expected: HashMap<_, _> = read_tensors(&folder.join("expected.safetensors"))
            .into_iter()
            .map(|(name, _, values)| (name, values))
            .collect();
        let mut encoder =
            Encoder::load(&Checkpoint::find(folder.to_str().unwrap(), |_, _| {}).unwrap(), device).unwrap();
        encoder.set_soft_prompts(&expected["prompts"]).unwrap();

        let mut settings = Overrides::default();
        inputs.settings.iter().for_each(|(key, &value)| settings.set(key, value));
        let config = settings.apply(SirusConfig { dropout: 0.0, ..SirusConfig::default() }).unwrap();
        let template = config.template(&encoder).unwrap();
        let descriptions =
            inputs.descriptions.iter().map(|text| template.description(text).unwrap()).collect();
        let mention = |text, head, tail| template.mention(&Mention::new(text, head, tail)).unwrap();
        let examples: Vec<_> = inputs
            .examples
            .iter()
            .map(|(text, head, tail, relation)| (mention(text, head, tail), *relation))
            .collect();
        let bank = Tensor::from_f32(device, examples.len(), encoder.width(), &expected["bank"]).unwrap();
        Self { encoder, config, descriptions, examples, bank, inputs, expected }
    }

    pub fn with_objective<T>(&self, work: impl FnOnce(&SirusLoss) -> T) -> T {
        let Self { encoder, config, bank, .. } = self;
        let descriptions = &self.descriptions.iter().collect::<Vec<_>>();
        let examples =
            &self.examples.iter().map(|(sequence, relation)| (sequence, *relation)).collect::<Vec<_>>();
        work(&SirusLoss { encoder, config, descriptions, examples, bank, cmi_matrix: None })
    }

    pub fn mention_vectors(&self) -> Vec<f32> {
        self.encoder
            .encode(&self.examples.iter().map(|(sequence, _)| sequence).collect::<Vec<_>>())
            .unwrap()
            .to_f32()
            .unwrap()
    }
}

pub fn vectors_match_transformers(device: &Device) {
    let (fixture, tolerance) = (Fixture::load(device), if device.is_gpu() { 0.02 } else { 1e-5 });
    let Fixture { encoder, inputs, expected, .. } = &fixture;
    for (name, pooling) in [("mean", Pooling::Mean), ("cls", Pooling::Cls), ("last", Pooling::Last)] {
        let texts: Vec<_> =
            inputs.texts.iter().map(|text| encoder.tokenizer().text(text, pooling, 128).unwrap()).collect();
        let together = encoder.encode(&texts.iter().collect::<Vec<_>>()).unwrap().to_f32().unwrap();
        let singly: Vec<_> =
            texts.iter().flat_map(|text| encoder.encode(&[text]).unwrap().to_f32().unwrap()).collect();
        assert_close(name, &together, &expected[name], tolerance, 0.0);
        assert_close(name, &singly, &expected[name], tolerance, 0.0);
    }
    assert_close("mentions", &fixture.mention_vectors(), &expected["mentions"], tolerance, 0.0);
}

pub fn loss_and_gradients_match_pytorch(device: &Device) {
    let (fixture, tolerance) = (Fixture::load(device), if device.is_gpu() { 0.05 } else { 1e-4 });
    let total = Tensor::zeros(device, DType::F32, 1, 1).unwrap();
    fixture.with_objective(|objective| {
        let mut feed = Feed::new();
        objective.feed(&mut feed, &fixture.inputs.batch, &mut Random::seed_from_u64(0)).unwrap();
        let tape = Tape::training(device, &feed).unwrap();
        tape.backward_means(&objective.terms(&tape).unwrap(), &total).unwrap();
    });
    assert_close("loss", &total.to_f32().unwrap(), &fixture.expected["loss"], tolerance / 10.0, 0.0);

    let parameters: Vec<_> = fixture.encoder.parameters().iter().collect();
    assert_eq!(
        parameters.len(),
        fixture.expected.keys().filter(|name| name.starts_with("gradient.")).count()
    );
    for (index, parameter) in parameters.into_iter().enumerate() {
        let (name, gradient) = (format!("gradient.{index}"), parameter.var.gradient().unwrap());
        let (mut actual, expected) = (gradient.to_f32().unwrap(), &fixture.expected[&name]);
        if actual.len() != expected.len() {
            // A GPU widens these heads from 16 to 32, along the rows of the QKV matrix and the columns of the others.
            let head = if gradient.rows() > gradient.cols() { 16 * gradient.cols() } else { 16 };
            assert!(
                actual.chunks(head).skip(1).step_by(2).flatten().all(|&padding| padding == 0.0),
                "{name}"
            );
            actual = actual.chunks(head).step_by(2).flatten().copied().collect();
        }
        assert_close(&name, &actual, expected, tolerance, 0.0);
    }

    let (bank, before, vectors) =
        (fixture.bank.to_f32().unwrap(), &fixture.expected["bank"], &fixture.expected["mentions"]);
    for (example, row) in bank.chunks(32).enumerate() {
        let expected = if fixture.inputs.batch.contains(&example) { vectors } else { before };
        assert_close("bank", row, &expected[32 * example..][..32], tolerance, 0.0);
    }
}
