//! The cases of each differentiable op: odd shapes, and the edges that its maths has.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use relata::engine::{Contrast, Device, Feed, Heads, Lookup, Norm, Tape, Tensor, Var};
use relata::method::Random;

use super::case::Kind::{Activations, F32, Table, Weight};
use super::case::{Case, Input, random};
use crate::common::assert_close;

/// Rows, and how many of them get a gradient.
pub fn rows(most: usize) -> impl Strategy<Value = (usize, usize)> {
    prop_oneof![1 => Just(1), 4 => 1..=most]
        .prop_flat_map(|rows| (Just(rows), prop_oneof![Just(rows), 1..=rows]))
}

pub fn width() -> impl Strategy<Value = usize> {
    select(&[8, 24, 64, 136, 264, 312, 768])
}

pub fn dropout() -> impl Strategy<Value = f32> {
    select(&[0.0, 0.1, 0.5])
}

/// For each token of sequences with these lengths, where its own starts and ends.
pub fn spans(lengths: &[usize]) -> Vec<[usize; 2]> {
    let mut spans = Vec::new();
    for length in lengths {
        spans.resize(spans.len() + length, [spans.len(), spans.len() + length]);
    }
    spans
}

pub fn linear() -> impl Strategy<Value = Case> {
    (
        rows(70),
        1..12usize,
        1..12usize,
        select(&[(Activations, true), (Activations, false), (F32, false)]),
        random(),
    )
        .prop_map(|((rows, learning), inputs, outputs, (kind, biased), mut random)| {
            let inputs = 8 * inputs;
            let outputs = 8 * outputs;
            let mut tensors = vec![
                Input::normal(kind, (rows, inputs), 1.0, &mut random).gradient_rows(learning),
                Input::normal(Weight, (outputs, inputs), 0.2, &mut random),
            ];
            tensors.extend(biased.then(|| Input::normal(Weight, (1, outputs), 1.0, &mut random)));
            Case::new((rows, learning, inputs, outputs, kind, biased), tensors, |tape, x| {
                tape.linear(&x.vars[0], &x.weights[0], x.weights.get(1))
            })
        })
}

pub fn gelu() -> impl Strategy<Value = Case> {
    (rows(200), width(), select(&[1.0, 8.0]), random()).prop_map(
        |((rows, learning), cols, spread, mut random)| {
            let x = Input::normal(Activations, (rows, cols), spread, &mut random).gradient_rows(learning);
            let bias = Input::normal(Weight, (1, cols), 1.0, &mut random);
            Case::new((rows, learning, cols, spread), vec![x, bias], |tape, x| {
                tape.bias_gelu(&x.vars[0], &x.weights[0])
            })
        },
    )
}

pub fn norm() -> impl Strategy<Value = Case> {
    let shape = prop_oneof![8 => (rows(70), width()), 1 => (rows(3), Just(Norm::MAX_GPU_WIDTH)), 1 => (Just((4200, 4150)), Just(8))];
    (shape, any::<bool>(), [dropout(), dropout()], random()).prop_map(
        |(((rows, learning), cols), residual, dropout, mut random)| {
            let mut inputs: Vec<_> =
                (0..3).map(|_| Input::normal(Weight, (1, cols), 1.0, &mut random)).collect();
            for _ in 0..=usize::from(residual) {
                inputs
                    .push(Input::normal(Activations, (rows, cols), 2.0, &mut random).gradient_rows(learning));
            }
            Case::new((rows, learning, cols, residual, dropout), inputs, move |tape, x| {
                let [bias, gamma, beta] = [0, 1, 2].map(|index| x.weights[index].clone());
                tape.norm(&x.vars[3], x.vars.get(4), &Norm { bias, gamma, beta, epsilon: 0.01 }, dropout)
            })
        },
    )
}

pub fn embedding() -> impl Strategy<Value = Case> {
    // The second has enough tokens for a GPU to sum them in chunks.
    let shape = prop_oneof![5 => (rows(90), 1..40i32, width()), 1 => ((Just(2200), 2100..2200usize), 1..150i32, Just(16))];
    (shape, random()).prop_map(|(((tokens, learning), table_rows, cols), mut random)| {
        let table = Input::normal(Table, (table_rows as usize, cols), 1.0, &mut random);
        let rows: Vec<_> =
            (0..tokens).map(|_| [(); 2].map(|()| random.random_range(-1..table_rows))).collect();
        let mut case = Case::new((tokens, learning, table_rows, cols), vec![table], |tape, x| {
            tape.embed(&x.weights[0], Lookup::WORDS)
        });
        Lookup::WORDS.feed(&mut case.feed, &rows, learning);
        case
    })
}

pub fn attention() -> impl Strategy<Value = Case> {
    let length =
        prop_oneof![2 => Just(1usize), 4 => 2..20usize, 3 => 20..80usize, 1 => select(&[16, 64, 65, 128])];
    let shape = prop_oneof![12 => (vec(length, 1..6), 1..4usize), 1 => (Just(vec![3, 512]), Just(1)), 1 => (Just(vec![1; 70]), Just(2))];
    // Everything with dropout; or causal, or a window, without.
    let all = Heads::UNLIMITED;
    let sight = prop_oneof![
        (Just([all; 2]), dropout()),
        (prop_oneof![Just([all, 0]), [0..80usize, 0..1], [0..80usize, 0..20]], Just(0.0))
    ];
    let heads = (select(&[1, 1, 2, 3]), select(&[32, 64, 128]));
    (shape, heads, sight, select(&[0.5, 1.5]), prop_oneof![Just(1.0), 0.0..1.0], random()).prop_map(
        |((lengths, kv_count), (group, size), (reach, dropout), spread, learning_share, mut random)| {
            let spans = spans(&lengths);
            let heads =
                Heads { count: group * kv_count, kv_count, reach, scale: (size as f32).sqrt().recip() };
            // The gradient may stop inside a sequence, as it does at the end of a bucket.
            let learning = ((spans.len() as f64 * learning_share) as usize).max(lengths[0]);
            let qkv =
                Input::normal(Activations, (spans.len(), (group + 2) * kv_count * size), spread, &mut random)
                    .gradient_rows(learning);
            let mut case =
                Case::new((&lengths, learning, heads, size, dropout, spread), vec![qkv], move |tape, x| {
                    tape.attention(&x.vars[0], &tape.input("spans"), heads, dropout)
                });
            case.live_rows = spans.get(learning).map_or(learning, |span| span[0]);
            case.feeding("spans", spans.into_iter().flatten())
        },
    )
}

pub fn gather() -> impl Strategy<Value = Case> {
    (rows(40), rows(40), width(), select(&[Activations, F32]), random()).prop_map(
        |((rows, learning), (picked, picked_learning), cols, kind, mut random)| {
            let x = Input::normal(kind, (rows, cols), 1.0, &mut random).gradient_rows(learning);
            // Beyond the matrix's rows, indices are fillers.
            let mut indices: Vec<_> = (0..rows).chain([usize::MAX; 40]).take(rows.max(picked) + 2).collect();
            indices.shuffle(&mut random);
            indices.truncate(picked);
            let name = (rows, learning, &indices, picked_learning, cols, kind);
            Case::new(name, vec![x], move |tape, x| {
                tape.gather(&x.vars[0], &tape.input("indices"), picked_learning)
            })
            .feeding("indices", indices)
        },
    )
}

pub fn pool() -> impl Strategy<Value = Case> {
    (rows(90), 1..12usize, width(), random()).prop_map(|((rows, learning), runs, cols, mut random)| {
        let x = Input::normal(Activations, (rows, cols), 1.0, &mut random).gradient_rows(learning);
        let mut offsets: Vec<_> = (0..=runs).map(|_| random.random_range(0..=rows)).collect();
        offsets.sort_unstable();
        Case::new((rows, learning, &offsets, cols), vec![x], |tape, x| {
            tape.pool(&x.vars[0], &tape.input("offsets"))
        })
        .feeding("offsets", offsets)
    })
}

/// One input and one weight, each used several times, so that every way of adding gradients runs.
pub fn shared_input() -> impl Strategy<Value = Case> {
    (2..20usize, 1..6usize, random()).prop_map(|(rows, cols, mut random)| {
        let mut inputs = vec![Input::normal(Activations, (rows, 8 * cols), 1.0, &mut random)];
        inputs.push(Input::normal(Weight, (8 * cols, 8 * cols), 0.2, &mut random));
        inputs.push(Input::normal(Weight, (1, 8 * cols), 0.5, &mut random));
        Case::new((rows, cols), inputs, move |tape, x| {
            let [first, second] =
                [0, 1].map(|start| tape.slice(&x.vars[0], start..start + rows - 1).unwrap());
            let weight = &x.weights[0];
            let bias = &x.weights[1];
            let activated = tape.bias_gelu(&first, bias)?;
            let projected = tape.linear(&first, weight, None)?;
            let norm = Norm { bias: bias.clone(), gamma: bias.clone(), beta: bias.clone(), epsilon: 1.0 };
            let joined = tape.norm(&projected, Some(&activated), &norm, [0.0; 2])?;
            tape.norm(&tape.linear(&second, weight, Some(bias))?, Some(&joined), &norm, [0.0; 2])
        })
    })
}

/// A weight that is also its own layer's input, so that two streams of a GPU add to one gradient.
pub fn weight_as_input() -> impl Strategy<Value = Case> {
    (1..8usize, 1..6usize, random()).prop_map(|(rows, eights, mut random)| {
        let weight = Input::normal(Weight, (8 * eights, 8 * eights), 0.2, &mut random);
        Case::new((rows, eights), vec![weight], move |tape, x| {
            tape.linear(&tape.slice(&x.vars[0], 0..rows)?, &x.weights[0], None)
        })
    })
}

pub fn cosine() -> impl Strategy<Value = Case> {
    // The fused kernels, with one chunk of rows and with several; a product in f32; and one of bf16 parts.
    let width = || select(&[4, 12, 132, 768]);
    let shape = prop_oneof![
        4 => (1..20usize, 1..10usize, width()),
        4 => (1..20usize, 10..90usize, width()),
        2 => (1..6usize, 500..1100usize, select(&[4, 36])),
        1 => (513..600usize, 1..6usize, Just(12)),
        1 => (257..270usize, 257..270usize, width()),
        1 => (1024..1030usize, Just(1032), Just(8)),
    ];
    (shape, prop::bool::weighted(0.3), random()).prop_map(|((n, m, width), zeros, mut random)| {
        let mut inputs = [n, m].map(|rows| Input::normal(F32, (rows, width), 1.0, &mut random));
        for input in &mut inputs {
            // Values that are exact in bf16 would leave their smaller parts untested.
            input.values.iter_mut().for_each(|value| *value /= 3.0);
            if zeros {
                input.values[..width].fill(0.0);
            }
        }
        let mut case =
            Case::new((n, m, width, zeros), inputs.into(), |tape, x| tape.cosine(&x.vars[0], &x.vars[1]));
        case.smooth = !zeros;
        case.floor = 0.1;
        case
    })
}

/// Without any one of the six products of parts, the largest error would be several times the bound.
pub fn large_cosines_have_the_accuracy_of_f32(device: &Device) {
    const ROWS: usize = 1024;
    const WIDTH: usize = 16;
    let mut random = Random::seed_from_u64(0);
    let values: Vec<f32> = (0..ROWS * WIDTH).map(|_| random.random_range(-1.0..1.0)).collect();
    let vectors = Var::constant(Tensor::from_f32(device, ROWS, WIDTH, &values).unwrap());
    let cosines = Tape::inference(device, &Feed::new()).unwrap().cosine(&vectors, &vectors).unwrap();

    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    let cosine = |a, b| (dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()) as f32;
    let exact: Vec<_> =
        values.chunks(WIDTH).flat_map(|a| values.chunks(WIDTH).map(move |b| cosine(a, b))).collect();
    // Each inverse length may be off by three units in the last place, and the sum by two.
    assert_close("cosines", &cosines.value.to_f32().unwrap(), &exact, 8.0 * f32::EPSILON, 0.0);
}

pub fn info_nce() -> impl Strategy<Value = Case> {
    // One class leaves no negatives; many classes and few columns leave rows with no positive.
    let cols = prop_oneof![3 => 1..8usize, 3 => 8..600usize, 1 => 1020..2200usize];
    (1..18usize, cols, select(&[1, 2, 9]), select(&[0.01, 0.1, 1.0]), any::<[bool; 2]>(), random()).prop_map(
        |(rows, cols, classes, temperature, [counted, weighted], mut random)| {
            let mut scores = Input::normal(F32, (rows, cols), 0.6, &mut random);
            scores.values.iter_mut().for_each(|score| *score = score.clamp(-1.0, 1.0));
            let weights: Vec<f32> =
                (0..classes * classes).map(|_| random.random_range(-0.2..2.0f32).max(0.0)).collect();
            let mut case = Case::new(
                (rows, cols, classes, temperature, counted, weighted),
                vec![scores],
                move |tape, x| {
                    let contrast = Contrast {
                        row_labels: tape.input("rows"),
                        column_labels: tape.input("columns"),
                        column_counts: counted.then(|| tape.input("counts")),
                        class_weights: weighted
                            .then(|| Tensor::from_f32(tape.device(), classes, classes, &weights))
                            .transpose()?,
                        temperature,
                    };
                    tape.info_nce(&x.vars[0], contrast)
                },
            );
            case.floor = 1.0 / temperature;
            let mut draw =
                |count, below| (0..count).map(|_| random.random_range(0..below)).collect::<Vec<_>>();
            case.feeding("rows", draw(rows, classes))
                .feeding("columns", draw(cols, classes))
                .feeding("counts", draw(cols, 3))
        },
    )
}

pub fn margin() -> impl Strategy<Value = Case> {
    (1..18usize, 1..600usize, select(&[0.0, 0.3, 1.0]), random()).prop_map(
        |(rows, cols, margin, mut random)| {
            let scores = Input::normal(F32, (rows, cols), 0.6, &mut random);
            let case = Case::new((rows, cols, margin), vec![scores], move |tape, x| {
                tape.margin(&x.vars[0], &tape.input("rows"), &tape.input("columns"), margin)
            });
            let mut draw = |count| (0..count).map(|_| random.random_range(0..3)).collect::<Vec<_>>();
            case.feeding("rows", draw(rows)).feeding("columns", draw(cols))
        },
    )
}

pub fn triplet() -> impl Strategy<Value = Case> {
    // One cluster, a few, or all singletons.
    let cols = prop_oneof![6 => 1..90usize, 1 => 250..2200usize];
    (1..20usize, cols, select(&[1, 3, usize::MAX]), any::<bool>(), random()).prop_map(
        |(rows, cols, clusters, ties, mut random)| {
            // Scores on a grid, with margins between its points, keep finite differences off the hinges' corners.
            let inputs = [(); 2].map(|()| {
                let mut scores = Input::normal(F32, (rows, cols), 1.0, &mut random);
                for row in scores.values.chunks_mut(cols) {
                    row.iter_mut().zip(0..).for_each(|(score, step)| {
                        *score = if ties { step % 3 } else { step - 45 } as f32 / 32.0
                    });
                    row.shuffle(&mut random);
                }
                scores
            });
            let mut case = Case::new((rows, cols, clusters, ties), inputs.into(), |tape, x| {
                tape.triplet_margin(
                    &x.vars[0],
                    &x.vars[1],
                    &tape.input("labels"),
                    &tape.input("clusters"),
                    [1.0 / 64.0, -33.0 / 64.0],
                )
            });
            case.smooth = !ties;
            case.feeding("labels", (0..rows).map(|_| random.random_range(0..cols)))
                .feeding("clusters", (0..cols).map(|column| column % clusters))
        },
    )
}
