//! relata's own method and CPL, against what PyTorch computed (`tests/fixtures/make_tiny_methods.py`).

use std::collections::HashMap;

use rand::SeedableRng;
use relata::data::Mention;
use relata::encoder::{Checkpoint, Encoder, REPRESENTATIONS, Sequence, Template};
use relata::engine::Device;
use relata::method::{CplConfig, Learner, Lesson, Method, Random, Relata, RelataConfig, Task};

use super::fixture::Inputs;
use super::rounding::{BERT, Tolerance};
use crate::common::{tensors_by_name, tiny_bert};

struct Lessons {
    encoder: Encoder,
    lessons: Vec<Lesson>,
    /// Each example's relation, and its place among that one's examples.
    places: Vec<(usize, usize)>,
    expected: HashMap<String, Vec<f32>>,
}

fn load(device: &Device) -> Lessons {
    let checkpoint = Checkpoint::find(tiny_bert().to_str().unwrap(), |_, _| {}).unwrap();
    let encoder = Encoder::load(&checkpoint, device).unwrap();
    let inputs = Inputs::read();
    let template = Template::new(&encoder, 0, 128).unwrap();
    let lesson =
        |text: &String| Lesson { description: template.description(text).unwrap(), examples: Vec::new() };
    let mut lessons: Vec<_> = inputs.descriptions.iter().map(lesson).collect();
    let mut places = Vec::new();
    for (text, head, tail, relation) in &inputs.examples {
        let [head, tail] =
            [head, tail].map(|entity| text.find(entity).map(|start| start..start + entity.len()).unwrap());
        places.push((*relation, lessons[*relation].examples.len()));
        lessons[*relation].examples.push(template.mention(&Mention::at(text, head, tail).unwrap()).unwrap());
    }
    Lessons { encoder, lessons, places, expected: tensors_by_name(&tiny_bert().join("methods.safetensors")) }
}

fn representations(encoder: &Encoder, sequences: &[&Sequence]) -> Vec<Vec<f32>> {
    encoder.encode_representations(sequences).unwrap().iter().map(|rows| rows.to_f32().unwrap()).collect()
}

fn learner(encoder: &Encoder, epochs: usize) -> Relata {
    let mut config = RelataConfig::default();
    config.first_epochs = epochs;
    config.training.epochs = epochs;
    config.training.learning_rate = 1e-3;
    Relata::new(encoder, config, Random::seed_from_u64(0)).unwrap()
}

/// However the relations are split into tasks, the result is that of learning them all at once.
pub fn relata_matches_pytorch(device: &Device) {
    let Lessons { encoder, lessons, places, expected } = load(device);
    let tolerance = Tolerance::on(device, 1e-4, BERT.forward());
    let sentences: Vec<_> =
        places.iter().map(|&(relation, place)| &lessons[relation].examples[place]).collect();
    let encode = |sentences: &[_]| representations(&encoder, sentences);
    // A GPU encodes a short input by a graph.
    let singly: Vec<_> = sentences.chunks(1).map(encode).collect();
    let singly: Vec<_> = (0..REPRESENTATIONS)
        .flat_map(|index| singly.iter().flat_map(move |one| one[index].clone()))
        .collect();
    tolerance.check("together", &encode(&sentences).concat(), &expected["representations"]);
    tolerance.check("singly", &singly, &expected["representations"]);

    for size in [1, 2, 5] {
        let mut relata = learner(&encoder, 0);
        assert!(relata.predict(&sentences).is_err());
        for task in lessons.chunks(size) {
            relata.learn(&Task::new(task), &mut |_| {}).unwrap();
            assert_eq!(relata.predict(&[]).unwrap(), []);
        }
        let (answers, scores): (Vec<_>, Vec<_>) =
            relata.predict(&sentences).unwrap().iter().map(|best| (best.relation as f32, best.score)).unzip();
        assert_eq!(answers, expected["answers"]);
        tolerance.check("scores", &scores, &expected["scores"]);
    }
}

pub fn later_tasks_move_the_top_representation_and_no_other(device: &Device) {
    let Lessons { encoder, lessons, .. } = load(device);
    let mut relata = learner(&encoder, 3);
    let encode = || representations(&encoder, &[&lessons[0].examples[0]]);
    let mut moved = Vec::new();
    for task in lessons.chunks(3) {
        let before = encode();
        relata.learn(&Task::new(task), &mut |_| {}).unwrap();
        moved.push(encode().iter().zip(&before).map(|(after, before)| after != before).collect::<Vec<_>>());
    }
    assert_eq!(moved, [[true; REPRESENTATIONS], [true, false, false, false, false]]);
}

/// Eq. 8 of `docs/methods.md`. The relation has one example, which is therefore its memory.
pub fn a_prototype_follows_half_of_its_memorys_drift(device: &Device) {
    let Lessons { encoder, lessons, .. } = load(device);
    let mut relata = learner(&encoder, 5);
    let [before, after] = [&lessons[2..4], &lessons[..2]].map(|task| {
        relata.learn(&Task::new(task), &mut |_| {}).unwrap();
        let vector = encoder.encode(&[&lessons[2].examples[0]]).unwrap().to_f32().unwrap();
        let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
        vector.iter().map(|value| value / length).collect::<Vec<_>>()
    });
    let drift: Vec<_> = after.iter().zip(&before).map(|(after, before)| after - before).collect();
    assert!(drift.iter().any(|change| change.abs() > 0.05), "the drift should be well past bf16's noise");
    let halfway: Vec<_> = before.iter().zip(drift).map(|(before, drift)| before + drift / 2.0).collect();
    Tolerance::on(device, 1e-4, BERT.forward()).check(
        "prototype",
        &relata.prototypes().unwrap()[0],
        &halfway,
    );
}

pub fn cpl_matches_pytorch(device: &Device) {
    let Lessons { encoder, lessons, expected, .. } = load(device);
    let mut config = CplConfig::defaults(&Default::default());
    config.training.epochs = 1;
    config.training.dropout = 0.0;
    let mut learner = config.learner(&encoder, Random::seed_from_u64(0)).unwrap();
    let loss = learner.learn(&Task::new(&lessons), &mut |_| {}).unwrap();
    Tolerance::on(device, 1e-4, BERT.forward()).check_scalar(loss, expected["cpl loss"][0]);
}
