//! The cases of the ops that only CPL_MI and SCKD use.

use proptest::prelude::*;
use proptest::sample::select;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::case::Kind::{Activations, F32};
use super::case::{Case, Input, random};
use super::ops::{dropout, rows, width};

pub fn drop_out() -> impl Strategy<Value = Case> {
    (rows(40), width(), dropout(), random()).prop_map(|((rows, learning), cols, probability, mut random)| {
        let x = Input::normal(Activations, (rows, cols), 1.0, &mut random).gradient_rows(learning);
        Case::new((rows, learning, cols, probability), vec![x], move |tape, x| {
            tape.drop_out(&x.vars[0], probability)
        })
    })
}

pub fn divergence() -> impl Strategy<Value = Case> {
    (1..20usize, 1..200usize, select(&[0.5, 1.0, 20.0]), random()).prop_map(
        |(rows, cols, scale, mut random)| {
            let inputs = [(); 2].map(|()| Input::normal(F32, (rows, cols), 1.0, &mut random));
            let mut case = Case::new((rows, cols, scale), inputs.into(), move |tape, x| {
                tape.divergence(&x.vars[0], &x.vars[1], scale)
            });
            case.floor = scale;
            case
        },
    )
}

pub fn own_share() -> impl Strategy<Value = Case> {
    (1..70usize, 1..9usize, random()).prop_map(|(rows, classes, mut random)| {
        // Some scores are below the least, and none is near it.
        let mut scores = Input::normal(F32, (rows, rows), 1.0, &mut random);
        scores.values.iter_mut().for_each(|score| *score += score.signum());
        let mut case = Case::new((rows, classes), vec![scores], |tape, x| {
            tape.own_share(&x.vars[0], &tape.input("labels"), 0.25)
        });
        case.floor = 1.0;
        case.feeding("labels", (0..rows).map(|_| random.random_range(0..classes)))
    })
}

pub fn hard_triplet() -> impl Strategy<Value = Case> {
    // One class leaves no negative; many classes and few columns leave rows with no positive.
    let cols = prop_oneof![1..8usize, 8..300usize];
    (1..20usize, cols, select(&[1, 2, 9]), any::<bool>(), random()).prop_map(
        |(rows, cols, classes, ties, mut random)| {
            // Distances on a grid, with the margin between its points, keep finite differences off the corners.
            let mut scores = Input::normal(F32, (rows, cols), 1.0, &mut random);
            for row in scores.values.chunks_mut(cols) {
                for (step, score) in row.iter_mut().enumerate() {
                    let distance = 1.0 + if ties { step % 3 } else { step } as f32 / 32.0;
                    *score = -distance * distance;
                }
                row.shuffle(&mut random);
            }
            let mut case = Case::new((rows, cols, classes, ties), vec![scores], |tape, x| {
                tape.hard_triplet(
                    &x.vars[0],
                    &x.vars[0].value,
                    [&tape.input("rows"), &tape.input("columns")],
                    1.0 / 64.0,
                )
            });
            case.smooth = !ties;
            case.floor = 1.0;
            let mut draw = |count| (0..count).map(|_| random.random_range(0..classes)).collect::<Vec<_>>();
            case.feeding("rows", draw(rows)).feeding("columns", draw(cols))
        },
    )
}
