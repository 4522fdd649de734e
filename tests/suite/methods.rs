//! relata's own method and CPL, against what PyTorch computed (`tests/fixtures/make_tiny_methods.py`).

use std::collections::HashMap;

use rand::SeedableRng;
use relata::data::Mention;
use relata::encoder::{Checkpoint, Encoder, Template, VIEWS};
use relata::engine::Device;
use relata::method::{Lesson, Random, Relata, RelataConfig, Sirus, SirusConfig, Variant};

use super::fixture::Inputs;
use super::rounding::{BERT, Tolerance};
use crate::common::{tensors_by_name, tiny_bert};

struct Setting {
    encoder: Encoder,
    lessons: Vec<Lesson>,
    /// Each example's relation, and its place among that one's examples.
    places: Vec<(usize, usize)>,
    expected: HashMap<String, Vec<f32>>,
}

fn load(device: &Device) -> Setting {
    let checkpoint = Checkpoint::find(tiny_bert().to_str().unwrap(), |_, _| {}).unwrap();
    let (encoder, inputs) = (Encoder::load(&checkpoint, device).unwrap(), Inputs::read());
    let template = Template::new(&encoder, 0, 128).unwrap();
    let lesson =
        |text: &String| Lesson { description: template.description(text).unwrap(), examples: Vec::new() };
    let (mut lessons, mut places): (Vec<_>, _) =
        (inputs.descriptions.iter().map(lesson).collect(), Vec::new());
    for (text, head, tail, relation) in &inputs.examples {
        let [head, tail] =
            [head, tail].map(|entity| text.find(entity).map(|start| start..start + entity.len()).unwrap());
        places.push((*relation, lessons[*relation].examples.len()));
        lessons[*relation].examples.push(template.mention(&Mention::at(text, head, tail).unwrap()).unwrap());
    }
    Setting { encoder, lessons, places, expected: tensors_by_name(&tiny_bert().join("methods.safetensors")) }
}

/// However the relations are split into tasks, the result is that of learning them all at once.
pub fn relata_matches_pytorch(device: &Device) {
    let Setting { encoder, lessons, places, expected } = load(device);
    let tolerance = Tolerance::on(device, 1e-4, BERT.forward());
    let sentences: Vec<_> =
        places.iter().map(|&(relation, place)| &lessons[relation].examples[place]).collect();
    let views = |sentences: &[_]| -> Vec<_> {
        encoder.encode_views(sentences).unwrap().iter().map(|view| view.to_f32().unwrap()).collect()
    };
    // A GPU encodes a short input by a graph.
    let singly: Vec<_> = sentences.chunks(1).map(views).collect();
    let singly: Vec<_> =
        (0..VIEWS).flat_map(|view| singly.iter().flat_map(move |views| views[view].clone())).collect();
    tolerance.check("views", &views(&sentences).concat(), &expected["views"]);
    tolerance.check("single views", &singly, &expected["views"]);

    for size in [1, 2, 5] {
        let untrained = SirusConfig { epochs: 0, ..RelataConfig::training(false, encoder.config()) };
        let mut relata = Relata::new(
            &encoder,
            untrained,
            RelataConfig { first_epochs: 0, ..RelataConfig::default() },
            Random::seed_from_u64(0),
        )
        .unwrap();
        assert!(relata.predict(&sentences).is_err());
        for task in lessons.iter().collect::<Vec<_>>().chunks(size) {
            relata.learn(task, &[], |_| {}).unwrap();
            assert_eq!(relata.predict(&[]).unwrap(), []);
        }
        let (answers, scores): (Vec<_>, Vec<_>) =
            relata.predict(&sentences).unwrap().iter().map(|best| (best.relation as f32, best.score)).unzip();
        assert_eq!(answers, expected["answers"]);
        tolerance.check("scores", &scores, &expected["scores"]);
    }
}

pub fn later_tasks_move_the_top_view_and_no_other(device: &Device) {
    let Setting { encoder, lessons, .. } = load(device);
    let training =
        SirusConfig { epochs: 3, learning_rate: 1e-3, ..RelataConfig::training(false, encoder.config()) };
    let mut relata =
        Relata::new(&encoder, training, RelataConfig::default(), Random::seed_from_u64(0)).unwrap();
    let views = || -> Vec<_> {
        encoder
            .encode_views(&[&lessons[0].examples[0]])
            .unwrap()
            .iter()
            .map(|view| view.to_f32().unwrap())
            .collect()
    };
    let moved = lessons
        .iter()
        .collect::<Vec<_>>()
        .chunks(3)
        .map(|task| {
            let before = views();
            relata.learn(task, &[], |_| {}).unwrap();
            views().iter().zip(&before).map(|(after, before)| after != before).collect::<Vec<_>>()
        })
        .collect::<Vec<_>>();
    assert_eq!(moved, [[true; VIEWS], [true, false, false, false, false]]);
}

pub fn cpl_matches_pytorch(device: &Device) {
    let Setting { encoder, lessons, expected, .. } = load(device);
    let variant = Variant { mcl_weight: 1.0, ..Variant::default() };
    let config = SirusConfig {
        epochs: 1,
        dropout: 0.0,
        wsc_weight: 0.0,
        variant,
        ..SirusConfig::default().contrastive()
    };
    let mut learner = Sirus::resume(&encoder, config, Random::seed_from_u64(0)).unwrap();
    let loss = learner.learn(&lessons.iter().collect::<Vec<_>>(), |_| {}).unwrap();
    Tolerance::on(device, 1e-4, BERT.forward()).check_scalar(loss, expected["cpl loss"][0]);
}
