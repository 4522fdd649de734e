//! The cases of the ops on episodes.

use proptest::prelude::*;
use proptest::sample::select;
use rand::RngExt;
use rand::seq::SliceRandom;
use relata::engine::Likeness;

use super::case::Kind::{Activations, F32};
use super::case::{Case, Input, random};
use super::ops::{rows, width};

fn wide() -> impl Strategy<Value = usize> {
    select(&[4, 12, 132, 1536, 1600])
}

/// Empty runs, runs of one row, runs longer than a block, and rows wider than one.
pub fn local_pool() -> impl Strategy<Value = Case> {
    let shape = prop_oneof![8 => (rows(90), 1..9usize, width()), 1 => (Just((600, 590)), Just(1), Just(16)), 1 => (rows(9), Just(2), Just(2056))];
    (shape, select(&[0.3, 1.5]), random()).prop_map(|(((rows, learning), runs, cols), spread, mut random)| {
        let x = Input::normal(Activations, (rows, cols), spread, &mut random).gradient_rows(learning);
        let mut offsets: Vec<_> = (0..runs)
            .map(|run| if run == 0 && rows > 99 { 3 } else { random.random_range(0..=rows) })
            .collect();
        offsets.push(rows);
        offsets.sort_unstable();
        Case::new((rows, learning, &offsets, cols, spread), vec![x], |tape, x| {
            tape.local_pool(&x.vars[0], &tape.input("offsets"))
        })
        .feeding("offsets", offsets)
    })
}

pub fn cross_attention() -> impl Strategy<Value = Case> {
    // The last have enough rows for a block to take several.
    let many = select(&[3, 10, 13]).prop_map(|way| (1030 / way + 1, way, 12));
    let shape =
        prop_oneof![8 => (1..4usize, 1..15usize, wide()), 1 => (Just(1), Just(40), Just(8)), 1 => many];
    (shape, select(&[0.5, 2.0]), random()).prop_map(|((episodes, way, cols), spread, mut random)| {
        let inputs = [cols, cols, 2 * cols]
            .map(|cols| Input::normal(F32, (episodes * way, cols), spread, &mut random));
        Case::new((episodes, way, cols, spread), inputs.into(), move |tape, x| {
            tape.cross_attention(&x.vars[0], &x.vars[1], &x.vars[2], way)
        })
    })
}

pub fn prototypes() -> impl Strategy<Value = Case> {
    (1..12usize, 0..6usize, wide(), random()).prop_map(|(classes, shot, cols, mut random)| {
        let x = Input::normal(F32, (classes * (shot + 1) + 2, cols), 1.0, &mut random);
        let mut indices: Vec<_> = (0..classes * (shot + 1) + 2).chain([usize::MAX]).collect();
        indices.shuffle(&mut random);
        indices.truncate(classes * (shot + 1));
        Case::new((&indices, shot, cols), vec![x], move |tape, x| {
            tape.prototypes(&x.vars[0], &tape.input("indices"), shot)
        })
        .feeding("indices", indices)
    })
}

pub fn episode_scores() -> impl Strategy<Value = Case> {
    (1..4usize, 1..15usize, 1..15usize, wide(), select(&[Likeness::Dot, Likeness::Distance]), random())
        .prop_map(|(episodes, queries, way, cols, likeness, mut random)| {
            let inputs =
                [queries, way].map(|rows| Input::normal(F32, (episodes * rows, cols), 1.0, &mut random));
            let mut case =
                Case::new((episodes, queries, way, cols, likeness), inputs.into(), move |tape, x| {
                    tape.episode_scores(&x.vars[0], &x.vars[1], way, likeness)
                });
            case.floor = 1.0;
            case
        })
}

/// The ops that only move values, each on an input that is used twice.
pub fn rearranging() -> impl Strategy<Value = Case> {
    (1..9usize, 1..9usize, random()).prop_map(|(rows, cols, mut random)| {
        let inputs = [2 * rows, rows]
            .map(|height| Input::normal(F32, (height, 4 * cols * 2 * rows / height), 1.0, &mut random));
        Case::new((rows, cols), inputs.into(), move |tape, x| {
            let wide = tape.reshape(&x.vars[0], rows)?;
            tape.append(&tape.add(&wide, &x.vars[1])?, &wide)
        })
    })
}
