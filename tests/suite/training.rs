//! Adam, clustering and whole training steps.

use approx::assert_relative_eq;
use proptest::prelude::*;
use proptest::sample::select;
use rand::{RngExt, SeedableRng};
use relata::engine::{Adam, DType, Device, Feed, Initial, Lookup, Parameters, Tape, Tensor, Var};
use relata::method::{Random, Trainer};

use super::case::{Input, Kind, for_all, random};
use super::fixture::Fixture;
use crate::common::assert_close;

/// AdamW as its paper writes it, in f64, with no row skipped.
fn textbook_adam(start: &[f32], gradients: &[Vec<f32>], rate: f64, decay: f64) -> Vec<f32> {
    let train = |(index, &weight): (usize, &f32)| {
        let mut weight = f64::from(weight);
        let mut m = 0.0;
        let mut v = 0.0;
        for (g, step) in gradients.iter().map(|gradient| f64::from(gradient[index])).zip(1..) {
            m = 0.9 * m + 0.1 * g;
            v = 0.999 * v + 0.001 * g * g;
            weight *= 1.0 - rate * decay;
            weight -=
                rate * (m / (1.0 - 0.9f64.powi(step))) / ((v / (1.0 - 0.999f64.powi(step))).sqrt() + 1e-8);
        }
        weight as f32
    };
    start.iter().enumerate().map(train).collect()
}

/// A dense weight and a table, each of which gets a gradient only in some steps, before and after a reset.
pub fn adam_matches_the_textbook(device: &Device) {
    for_all(
        (1..12usize, select(&[8, 136, 264]), select(&[0.0, 0.5]), random()),
        |(rows, cols, decay, mut random)| {
            let normal =
                |rows, random: &mut Random| Input::normal(Kind::F32, (rows, cols), 1.0, random).values;
            let mut parameters = Parameters::new(device);
            let [dense] = parameters.add([Initial { cols, values: normal(rows, &mut random) }]).unwrap();
            let table =
                parameters.add_table(&Initial { cols, values: normal(rows, &mut random) }, 0..rows).unwrap();
            let adam = Adam::with_decay(&[&parameters], decay as f32).unwrap();
            // A dense weight of one row is a bias.
            let decays = [if rows == 1 { 0.0 } else { decay }, decay];
            for _task in 0..2 {
                let starts = [&dense, &table].map(|weight| weight.var.value.to_f32().unwrap());
                let mut gradients = [(); 2].map(|()| Vec::new());
                for step in 1..=4 {
                    gradients.iter_mut().for_each(|steps| steps.push(vec![0.0; rows * cols]));
                    let mut feed = Feed::new();
                    let row = random.random_range(0..rows);
                    let upstream = normal(1, &mut random);
                    feed.adam_step(step, 0.1);
                    Lookup::WORDS.feed(&mut feed, &[[row as i32, -1]], 1);
                    let tape = Tape::training(device, &feed).unwrap();
                    let which = random.random_range(0..2usize);
                    let used = if which == 0 {
                        tape.slice(&dense.var, row..row + 1).unwrap()
                    } else {
                        tape.embed(&table, Lookup::WORDS).unwrap()
                    };
                    let gradient = Tensor::zeros(device, used.value.dtype(), 1, cols).unwrap();
                    gradient.set_f32(&upstream).unwrap();
                    tape.backward(&used, &gradient).unwrap();
                    adam.step(&tape).unwrap();
                    gradients[which].last_mut().unwrap()[row * cols..][..cols].copy_from_slice(&upstream);
                }
                for (((weight, start), gradients), decay) in
                    [&dense, &table].into_iter().zip(&starts).zip(&gradients).zip(decays)
                {
                    assert_close(
                        "weights",
                        &weight.var.value.to_f32().unwrap(),
                        &textbook_adam(start, gradients, 0.1, decay),
                        2e-6,
                        1.0,
                    );
                }
                adam.reset().unwrap();
            }
            // Products must see the new weights: the first unit vector picks out their first column.
            let tape = Tape::inference(device, &Feed::new()).unwrap();
            let unit = Tensor::zeros(device, device.activation_type(), 1, cols).unwrap();
            unit.set_f32(&(0..cols).map(|col| f32::from(col == 0)).collect::<Vec<_>>()).unwrap();
            let column: Vec<_> = dense.var.value.to_f32().unwrap().into_iter().step_by(cols).collect();
            let product = tape.linear(&Var::constant(unit), &dense, None).unwrap().value.to_f32().unwrap();
            assert_close("rounded weights", &product, &column, 1.0 / 256.0, 0.0);
        },
    );
}

/// Average linkage by its definition: merge the two clusters whose members are closest on average.
fn textbook_clusters(cosines: &[f32], items: usize, threshold: f32) -> Vec<Vec<usize>> {
    let mut clusters: Vec<_> = (0..items).map(|item| vec![item]).collect();
    loop {
        let distance = |a: &[usize], b: &[usize]| {
            let total: f64 =
                a.iter().flat_map(|i| b.iter().map(move |j| 1.0 - f64::from(cosines[i * items + j]))).sum();
            total / (a.len() * b.len()) as f64
        };
        let pairs = (0..clusters.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        match pairs
            .map(|(a, b)| (distance(&clusters[a], &clusters[b]), a, b))
            .min_by(|x, y| x.0.total_cmp(&y.0))
        {
            Some((closest, a, b)) if closest <= threshold.into() => {
                let merged = clusters.remove(b);
                clusters[a].extend(merged);
            }
            _ => return clusters,
        }
    }
}

/// The thresholds run from all singletons to one cluster. Some items are repeated, as two of TACRED's are.
pub fn clusters_match_the_textbook(device: &Device) {
    // The last do not fit a block's shared memory.
    let items = prop_oneof![5 => 1..4usize, 8 => 4..50usize, 1 => 155..170usize];
    for_all((items, select(&[-1.0, 0.1, 0.4, 0.9, 2.5]), random()), |(items, threshold, mut random)| {
        let mut values = Input::normal(Kind::F32, (items, 4), 1.0, &mut random).values;
        values.copy_within(..4, 4 * (items / 2));
        let tape = Tape::inference(device, &Feed::new()).unwrap();
        let vectors = Tensor::from_f32(device, items, 4, &values).unwrap();
        let similarity =
            tape.cosine(&Var::constant(vectors.clone()), &Var::constant(vectors.clone())).unwrap().value;
        let clusters = tape.cluster(&similarity, threshold).unwrap();
        let cosines = similarity.to_f32().unwrap();

        let mut labels = vec![0.0; items];
        let mut means = vec![0.0; 4 * items];
        let mut weights = vec![1.0; items * items];
        for members in textbook_clusters(&cosines, items, threshold) {
            for (&i, &j) in members.iter().flat_map(|i| members.iter().map(move |j| (i, j))) {
                labels[i] = members[0] as f32;
                (0..4).for_each(|col| means[4 * i + col] += values[4 * j + col] / members.len() as f32);
                weights[i * items + j] += if i == j { 0.0 } else { 0.25 * cosines[i * items + j] };
            }
        }
        assert_eq!(clusters.to_f32().unwrap(), labels);
        assert_close(
            "means",
            &tape.cluster_means(&vectors, &clusters).unwrap().to_f32().unwrap(),
            &means,
            1e-6,
            1.0,
        );
        assert_close(
            "weights",
            &tape.cluster_weights(&similarity, &clusters, 0.25).unwrap().to_f32().unwrap(),
            &weights,
            1e-6,
            1.0,
        );
    });
}

/// A diverged model must reach the check on its loss, and not crash on the way.
pub fn clustering_survives_nan(device: &Device) {
    let cosines = Tensor::zeros(device, DType::F32, 5, 5).unwrap();
    cosines.fill(f32::NAN).unwrap();
    let clusters = Tape::inference(device, &Feed::new()).unwrap().cluster(&cosines, 0.1).unwrap();
    assert_eq!(clusters.to_f32().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0]);
}

/// Twelve steps with dropout, on batches of two shapes, so that a GPU runs each eagerly, captures it and
/// replays it. Returns the mean loss and how far the training moved the examples' vectors.
pub fn train(device: &Device, mut on_step: impl FnMut(usize)) -> (f32, Vec<f32>) {
    let mut fixture = Fixture::load(device);
    // Dropout blurs the descriptions' distances, so bf16 could flip any merge near a threshold.
    fixture.config.training.dropout = 0.1;
    fixture.config.cluster_threshold = 2.0;
    let batches: Vec<Vec<_>> = (0..12)
        .map(|step| (0..if step % 3 == 2 { 2 } else { 7 }).map(|item| (item + step) % 7).collect())
        .collect();
    let before = fixture.mention_vectors();
    let adam = Adam::new(&[fixture.encoder.parameters()]).unwrap();
    let trainer = Trainer { device, adam: &adam, learning_rate: &|_| 1e-3, steps_taken: 0 };
    let loss = fixture
        .with_objective(|objective| {
            trainer.train(objective, batches.into_iter(), &mut Random::seed_from_u64(3), |step| {
                on_step(step);
                Ok(())
            })
        })
        .unwrap();
    (loss, fixture.mention_vectors().iter().zip(before).map(|(after, before)| after - before).collect())
}

pub fn training_matches_the_cpu_and_repeats(device: &Device) {
    let expected = train(&Device::cpu(), |_| {});
    let actual = train(device, |_| {});
    assert!(
        expected.1.iter().any(|change| change.abs() > 0.5),
        "the steps should move the vectors well past bf16's noise"
    );
    assert_relative_eq!(actual.0, expected.0, max_relative = 0.005);
    assert_close("change", &actual.1, &expected.1, 0.05, 0.0);
    assert!(actual == train(device, |_| {}), "a second run gave other bits");
}
