//! A tiny Mistral, and adapters on it and on BERT, against transformers and peft
//! (`tests/fixtures/make_tiny_mistral.py`).

use std::collections::HashMap;
use std::path::Path;

use approx::assert_relative_eq;
use rand::SeedableRng;
use relata::data::Mention;
use relata::encoder::{Attention, Checkpoint, Encoder, EncoderConfig, Pooling, Template};
use relata::engine::{Device, Feed, Tape, Tensor};
use relata::method::{Lesson, Random, Sirus, SirusConfig};

use super::fixture::Inputs;
use super::rounding::{ADAPTED, Tolerance};
use crate::common::{assert_close, project, tensors_by_name, tiny_bert};

fn load(
    checkpoint: &Checkpoint,
    adapter: &Path,
    attention: Attention,
    lora_dropout: f64,
    device: &Device,
) -> Encoder {
    let config =
        EncoderConfig { attention, lora_rank: 4, lora_alpha: 8.0, lora_dropout, ..checkpoint.config() };
    let mut encoder = Encoder::load_as(checkpoint, &config, device).unwrap();
    encoder.restore(adapter).unwrap();
    encoder
}

fn mistral(attention: Attention, lora_dropout: f64, device: &Device) -> Encoder {
    let folder = project("tests/fixtures/tiny-mistral");
    let adapters = ["first", "second"].map(|name| folder.join(name).display().to_string());
    let checkpoint = Checkpoint::find_adapted(folder.to_str().unwrap(), &adapters, |_, _| {}).unwrap();
    load(&checkpoint, &folder.join("trained"), attention, lora_dropout, device)
}

/// Sequences that get no gradient follow the texts: a few, which share their pass, and then too many for that.
fn check(encoder: &Encoder, name: &str, expected: &HashMap<String, Vec<f32>>) {
    let device = encoder.device();
    let forward = Tolerance::on(device, 1e-5, ADAPTED.forward());
    let backward = Tolerance::on(device, 1e-4, ADAPTED.backward());
    let sequences = |pooling| {
        Inputs::read()
            .texts
            .iter()
            .map(|text| encoder.tokenizer().text(text, pooling, 128).unwrap())
            .collect::<Vec<_>>()
    };
    let last =
        encoder.encode(&sequences(Pooling::Last).iter().collect::<Vec<_>>()).unwrap().to_f32().unwrap();
    forward.check("last", &last, &expected[&format!("{name} last")]);

    let texts = sequences(Pooling::Mean);
    let means = &expected[&format!("{name} mean")];
    for copies in [2, 9] {
        let mut feed = Feed::new();
        let all: Vec<_> = texts.iter().cycle().take(copies * texts.len()).collect();
        encoder.feed(&mut feed, &all, texts.len()).unwrap();
        let tape = Tape::training(device, &feed).unwrap();
        let vectors = encoder.forward(&tape, 0.0).unwrap();
        forward.check("mean", &vectors.value.to_f32().unwrap(), &means.repeat(copies));

        let mut upstream: Vec<_> = (0..means.len()).map(|index| (index as f32).sin()).collect();
        upstream.resize(vectors.value.count(), 0.0);
        tape.backward(&vectors, &Tensor::from_f32(device, all.len(), encoder.width(), &upstream).unwrap())
            .unwrap();
        let mut gradients = encoder.gradients().unwrap();
        gradients.retain(|gradient| gradient.name != "soft_prompts");
        assert_eq!(
            gradients.len(),
            expected.keys().filter(|key| key.starts_with(name) && key.contains("lora")).count()
        );
        for gradient in gradients {
            backward.check(&gradient.name, &gradient.values, &expected[&format!("{name} {}", gradient.name)]);
        }
        encoder.parameters().iter().for_each(|parameter| drop(parameter.var.take_gradient()));
    }
}

pub fn mistral_with_adapters_matches_peft(device: &Device) {
    let expected = tensors_by_name(&project("tests/fixtures/tiny-mistral/expected.safetensors"));
    check(&mistral(Attention::Causal, 0.0, device), "causal", &expected);
    let encoder = mistral(Attention::Bidirectional, 0.0, device);
    check(&encoder, "bidirectional", &expected);

    let template = Template::new(&encoder, 0, 256).unwrap();
    let mention = |(text, head, tail, _): &(String, _, _, _)| {
        template.mention(&Mention::new(text, head, tail)).unwrap()
    };
    let mentions: Vec<_> = Inputs::read().examples.iter().map(mention).collect();
    let vectors = encoder.encode(&mentions.iter().collect::<Vec<_>>()).unwrap().to_f32().unwrap();
    Tolerance::on(device, 1e-5, ADAPTED.forward()).check("mentions", &vectors, &expected["mentions"]);
}

pub fn bert_with_an_adapter_matches_peft(device: &Device) {
    let checkpoint = Checkpoint::find(tiny_bert().to_str().unwrap(), |_, _| {}).unwrap();
    let adapter = tiny_bert().join("adapter");
    let encoder = load(&checkpoint, &adapter, Attention::Bidirectional, 0.0, device);
    check(&encoder, "bidirectional", &tensors_by_name(&adapter.join("expected.safetensors")));
    // Two matrices for each of four layers' groups, twice over, and the soft prompts: nothing else has a state.
    let trained: Vec<_> = encoder.parameters().iter().map(|parameter| parameter.var.value.count()).collect();
    assert_eq!((trained.len(), trained[0]), (17, 64 * 32));
}

/// Whole steps of SIRUS, eager and as graphs, with the adapter's kernels on the side stream.
pub fn an_adapter_trains_as_on_the_cpu_and_repeats(device: &Device) {
    let train = |device: &Device, lora_dropout| {
        let mut encoder = mistral(Attention::Causal, lora_dropout, device);
        let inputs = Inputs::read();
        let mut config = SirusConfig::default();
        config.training.epochs = 6;
        config.training.learning_rate = 3e-3;
        config.cmi_temperature = 0.1;
        config.cluster_threshold = 2.0;
        let template = config.template(&encoder).unwrap();
        let lesson = |relation: usize| Lesson {
            description: template.description(&inputs.descriptions[relation]).unwrap(),
            examples: (inputs.examples.iter().filter(|example| example.3 == relation))
                .map(|(text, head, tail, _)| template.mention(&Mention::new(text, head, tail)).unwrap())
                .collect(),
        };
        let lessons = [lesson(0), lesson(1)];
        let loss = Sirus::new(&mut encoder, config.clone(), 1)
            .unwrap()
            .learn(&[&lessons[0], &lessons[1]], |_| {})
            .unwrap();
        let vectors =
            |encoder: &Encoder| encoder.encode(&[&lessons[0].examples[0]]).unwrap().to_f32().unwrap();
        let after = vectors(&encoder);
        encoder.initialize(&mut Random::seed_from_u64(0)).unwrap();
        (loss, after.iter().zip(vectors(&encoder)).map(|(after, before)| after - before).collect::<Vec<_>>())
    };
    // A GPU pads these heads, which moves the columns that a mask is drawn for.
    let expected = train(&Device::cpu(), 0.0);
    let actual = train(device, 0.0);
    assert!(
        expected.1.iter().any(|change| change.abs() > 0.2),
        "the steps should move the vectors well past bf16's noise"
    );
    assert_relative_eq!(actual.0, expected.0, max_relative = ADAPTED.forward());
    assert_close("change", &actual.1, &expected.1, 0.1, 0.0);
    let dropped = train(device, 0.3);
    assert!(dropped != actual && dropped == train(device, 0.3));
}
