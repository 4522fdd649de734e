//! HPCL and its ablations against PyTorch (`tests/fixtures/make_tiny_hpcl.py`).

use std::collections::HashMap;

use rand::SeedableRng;
use relata::data::{Corpus, Episodes, Glossary};
use relata::encoder::{Checkpoint, Encoder};
use relata::engine::{DType, Device, Feed, Tape, Tensor};
use relata::method::{Hpcl, HpclConfig, HpclLoss, Objective, Random};

use crate::common::{assert_close, tensors_by_name, tiny_bert};

pub fn hpcl_matches_pytorch(device: &Device) {
    let (folder, tolerance) = (tiny_bert().join("hpcl"), if device.is_gpu() { 0.1 } else { 1e-4 });
    let expected = tensors_by_name(&folder.join("expected.safetensors"));
    let (corpus, _) = Corpus::read(&folder.join("sentences.jsonl"), &Glossary::default()).unwrap();
    let lists: HashMap<String, Vec<usize>> =
        serde_json::from_slice(&std::fs::read(folder.join("episodes.json")).unwrap()).unwrap();
    let (relations, support, queries) = (
        lists["relations"].iter().copied().map(Some).collect(),
        lists["support"].clone(),
        lists["queries"].clone(),
    );
    let episodes = Episodes { way: 3, shot: 2, relations, support, queries };

    for variant in ["hybrid", "global", "local", "concatenated", "proto-bert"] {
        let prototype = serde_json::from_value(variant.into()).unwrap();
        let config = HpclConfig {
            prototype,
            rpcl_weight: 0.5,
            qpcl_weight: 2.0,
            temperature: 4.0,
            dropout: 0.0,
            max_tokens: 128,
        };
        let encoder =
            Encoder::load(&Checkpoint::find(tiny_bert().to_str().unwrap(), |_, _| {}).unwrap(), device)
                .unwrap();
        let model = Hpcl::load(encoder, config, &folder).unwrap();
        let (texts, mut feed) = (model.tokenize(&corpus).unwrap(), Feed::new());
        let (objective, total) =
            (HpclLoss { model: &model, texts: &texts }, Tensor::zeros(device, DType::F32, 1, 1).unwrap());
        objective.feed(&mut feed, &episodes, &mut Random::seed_from_u64(0)).unwrap();
        let tape = Tape::training(device, &feed).unwrap();
        tape.backward_means(&objective.terms(&tape).unwrap(), &total).unwrap();

        let expected = |name: &str| &expected[&format!("{variant} {name}")];
        assert_close(variant, &total.to_f32().unwrap(), expected("loss"), tolerance / 5.0, 0.0);
        let prompts = model
            .encoder()
            .gradients()
            .unwrap()
            .into_iter()
            .find(|gradient| gradient.name == "soft_prompts")
            .unwrap();
        let maps =
            model.maps().iter().map(|(&name, map)| (name, map.var.gradient().unwrap().to_f32().unwrap()));
        for (name, gradient) in maps.chain([("soft_prompts", prompts.values)]) {
            assert_close(
                &format!("{variant} {name}"),
                &gradient[..expected(name).len()],
                expected(name),
                tolerance,
                0.0,
            );
        }

        // Evaluation encodes each sentence once, and must pick what PyTorch scores highest, but for rounding.
        let answers = model.classify(&texts, std::slice::from_ref(&episodes), |_, _| {}).unwrap().concat();
        let (picked, highest): (Vec<_>, Vec<_>) = (expected("scores").chunks(3).zip(answers))
            .map(|(scores, answer)| (scores[answer], scores.iter().copied().fold(f32::MIN, f32::max)))
            .unzip();
        assert_close(variant, &picked, &highest, tolerance / 10.0, 0.0);
    }
}
