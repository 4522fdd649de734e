//! A tiny BERT against what transformers computed with it (`tests/fixtures/make_tiny_bert.py`).

use std::collections::HashMap;

use rand::SeedableRng;
use relata::data::Mention;
use relata::encoder::{Checkpoint, Encoder, NamedTensor, Pooling, Sequence};
use relata::engine::{DType, Device, Feed, Tape, Tensor};
use relata::method::parts::bank::Bank;
use relata::method::{Objective, Random, SirusConfig, SirusLoss};
use relata::protocol::Overrides;
use serde::Deserialize;

use super::rounding::{BERT, Tolerance};
use crate::common::{tensors_by_name, tiny_bert};

#[derive(Deserialize)]
pub struct Inputs {
    pub texts: Vec<String>,
    pub descriptions: Vec<String>,
    pub examples: Vec<(String, String, String, usize)>,
    batch: Vec<usize>,
    settings: HashMap<String, f64>,
}

impl Inputs {
    pub fn read() -> Self {
        serde_json::from_slice(&std::fs::read(tiny_bert().join("inputs.json")).unwrap()).unwrap()
    }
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
        let inputs = Inputs::read();
        let expected = tensors_by_name(&folder.join("expected.safetensors"));
        let mut encoder =
            Encoder::load(&Checkpoint::find(folder.to_str().unwrap(), |_, _| {}).unwrap(), device).unwrap();
        encoder.restore(&folder).unwrap();

        let mut settings = Overrides::default();
        inputs.settings.iter().for_each(|(key, &value)| settings.set(key, value));
        settings.set("dropout", 0.0);
        let config = settings.apply(SirusConfig::default()).unwrap();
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
        let bank = &Bank {
            encoder,
            descriptions: self.descriptions.iter().collect(),
            examples: self.examples.iter().map(|(sequence, relation)| (sequence, *relation)).collect(),
            vectors: bank.clone(),
            sample: config.bank_sample,
        };
        work(&SirusLoss { config, bank, cmi_matrix: None })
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
    let fixture = Fixture::load(device);
    let tolerance = Tolerance::on(device, 1e-5, BERT.forward());
    let Fixture { encoder, inputs, expected, .. } = &fixture;
    for (name, pooling) in [("mean", Pooling::Mean), ("cls", Pooling::Cls), ("last", Pooling::Last)] {
        let texts: Vec<_> =
            inputs.texts.iter().map(|text| encoder.tokenizer().text(text, pooling, 128).unwrap()).collect();
        let together = encoder.encode(&texts.iter().collect::<Vec<_>>()).unwrap().to_f32().unwrap();
        let singly: Vec<_> =
            texts.iter().flat_map(|text| encoder.encode(&[text]).unwrap().to_f32().unwrap()).collect();
        tolerance.check(name, &together, &expected[name]);
        tolerance.check(name, &singly, &expected[name]);
    }
    tolerance.check("mentions", &fixture.mention_vectors(), &expected["mentions"]);
}

pub fn loss_and_gradients_match_pytorch(device: &Device) {
    let fixture = Fixture::load(device);
    let total = Tensor::zeros(device, DType::F32, 1, 1).unwrap();
    fixture.with_objective(|objective| {
        let mut feed = Feed::new();
        objective.feed(&mut feed, &fixture.inputs.batch, &mut Random::seed_from_u64(0)).unwrap();
        let tape = Tape::training(device, &feed).unwrap();
        tape.backward_means(&objective.terms(&tape).unwrap(), &total).unwrap();
    });
    Tolerance::on(device, 1e-5, BERT.forward())
        .check_scalar(total.to_f32().unwrap()[0], fixture.expected["loss"][0]);

    // Of each of a cosine's two errors, one part in √width lies along the other vector.
    let sensitivity = (2.0 / fixture.encoder.width() as f32).sqrt() / fixture.config.cmi_temperature as f32;
    let tolerance = Tolerance::on(device, 1e-4, BERT.backward_through_softmax(sensitivity));
    let gradients = fixture.encoder.gradients().unwrap();
    assert_eq!(gradients.len(), fixture.expected.keys().filter(|name| name.starts_with("gradient ")).count());
    let expected = |name: &str| &fixture.expected[&format!("gradient {name}")];
    for NamedTensor { name, values, .. } in gradients {
        // A bias on the keys moves all of a query's scores alike, so its gradient is only rounding.
        let scale = expected(&name.replace("key.bias", "query.bias"));
        // Of the token types, only the first is used.
        tolerance.check_relative_to(&name, &values, &expected(&name)[..values.len()], scale);
    }

    let tolerance = Tolerance::on(device, 1e-4, BERT.forward());
    let (bank, before, vectors) =
        (fixture.bank.to_f32().unwrap(), &fixture.expected["bank"], &fixture.expected["mentions"]);
    for (example, row) in bank.chunks(32).enumerate() {
        let expected = if fixture.inputs.batch.contains(&example) { vectors } else { before };
        tolerance.check("bank", row, &expected[32 * example..][..32]);
    }
}
