//! The cases of the ops that decoders, ModernBERT, task heads and adapters add.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use relata::engine::{Activation, DType, Dense, HeadNorm, Lora, Norm, Parameter, Rotary, Tensor};

use super::case::Kind::{Activations, F32, Weight};
use super::case::{Case, Input, random};
use super::ops::{dropout, rows, spans, width};

pub fn gated() -> impl Strategy<Value = Case> {
    (rows(100), width(), select(&[1.0, 8.0, 100.0]), any::<bool>(), random()).prop_map(
        |((rows, learning), cols, spread, is_gelu, mut random)| {
            let x = Input::normal(Activations, (rows, 2 * cols), spread, &mut random).gradient_rows(learning);
            Case::new((rows, learning, cols, spread, is_gelu), vec![x], move |tape, x| {
                if is_gelu { tape.geglu(&x.vars[0]) } else { tape.swiglu(&x.vars[0]) }
            })
        },
    )
}

pub fn head_norm() -> impl Strategy<Value = Case> {
    (rows(40), select(&[32, 64, 128]), 1..5usize, 0..3usize, 0..16usize, random()).prop_map(
        |((rows, learning), head_size, normed, copied, padding, mut random)| {
            let x = Input::normal(Activations, (rows, (normed + copied) * head_size), 2.0, &mut random);
            let gamma = Input::normal(F32, (1, normed * head_size), 1.0, &mut random).values;
            let name = (rows, learning, head_size, normed, copied, padding);
            Case::new(name, vec![x.gradient_rows(learning)], move |tape, x| {
                let gamma = Tensor::from_f32(tape.device(), 1, gamma.len(), &gamma)?;
                let norm = HeadNorm { gamma, head_size, unpadded_size: head_size - padding, epsilon: 0.1 };
                tape.head_norm(&x.vars[0], &norm)
            })
        },
    )
}

/// Through f32 and back, as a classifier's head goes. No value is near ReLU's corner.
pub fn activation() -> impl Strategy<Value = Case> {
    (rows(40), width(), select(&[Activation::Tanh, Activation::Relu]), random()).prop_map(
        |((rows, learning), cols, activation, mut random)| {
            let mut x = Input::normal(Activations, (rows, cols), 1.5, &mut random).gradient_rows(learning);
            x.values.iter_mut().filter(|value| value.abs() < 0.01).for_each(|value| *value = 0.5);
            Case::new((rows, learning, cols, activation), vec![x], move |tape, x| {
                let wide = tape.convert(&x.vars[0], DType::F32)?;
                tape.activate(&tape.convert(&wide, tape.device().activation_type())?, activation)
            })
        },
    )
}

/// With `skip`, the input also goes round the norm, as in a decoder's layer, so that its gradient accumulates.
pub fn rms_norm() -> impl Strategy<Value = Case> {
    let shape = prop_oneof![8 => (rows(40), width(), any::<bool>()), 1 => (rows(3), Just(Norm::MAX_GPU_WIDTH), Just(false))];
    (shape, any::<bool>(), random()).prop_map(|(((rows, learning), cols, skip), zeros, mut random)| {
        let mut x = Input::normal(Activations, (rows, cols), 2.0, &mut random).gradient_rows(learning);
        x.values.iter_mut().take(if zeros { cols } else { 0 }).for_each(|value| *value = 0.0);
        let gamma = Input::normal(F32, (1, cols), 1.0, &mut random).values;
        let mut inputs = vec![x];
        inputs.extend(skip.then(|| Input::normal(Weight, (cols, cols), 0.05, &mut random)));
        Case::new((rows, learning, cols, skip, zeros), inputs, move |tape, x| {
            let y = tape.rms_norm(&x.vars[0], &Tensor::from_f32(tape.device(), 1, cols, &gamma)?, 0.1)?;
            let Some(weight) = x.weights.first().cloned() else { return Ok(y) };
            tape.dense(&y, &Dense { weight, bias: None, lora: None }, Some(&x.vars[0]))
        })
    })
}

pub fn rope() -> impl Strategy<Value = Case> {
    (vec(1..40usize, 1..5), select(&[32, 64, 128]), 1..4usize, 0..3usize, 0.0..1.0, random()).prop_map(
        |(lengths, size, turned, copied, learning_share, mut random)| {
            let spans = spans(&lengths);
            let learning = 1 + (learning_share * spans.len() as f64) as usize;
            let x = Input::normal(Activations, (spans.len(), (turned + copied) * size), 1.0, &mut random);
            let frequencies: Vec<_> = (0..size / 2).map(|pair| 0.9f32.powi(pair as i32)).collect();
            Case::new(
                (&lengths, size, turned, copied, learning),
                vec![x.gradient_rows(learning)],
                move |tape, x| {
                    tape.rope(
                        &x.vars[0],
                        &tape.input("spans"),
                        &Rotary::new(tape.device(), &frequencies, 40, turned)?,
                    )
                },
            )
            .feeding("spans", spans.into_iter().flatten())
        },
    )
}

/// The frozen weight is small, so that it cannot hide an error of the adapter's.
pub fn lora() -> impl Strategy<Value = Case> {
    let columns = || prop_oneof![6 => (1..20usize).prop_map(|eights| 8 * eights), 1 => Just(1096)];
    let shape = prop_oneof![
        6 => (rows(40), columns(), vec(columns(), 1..4), select(&[8, 8, 16, 24, 64])),
        1 => (Just((300, 270)), Just(72), vec(Just(40), 1..4), Just(16)),
    ];
    (shape, dropout(), any::<bool>(), random()).prop_map(
        |(((rows, learning), inputs, parts, rank), dropout, skip, mut random)| {
            let outputs: usize = parts.iter().sum();
            let mut tensors = vec![
                Input::normal(Activations, (rows, inputs), 1.0, &mut random).gradient_rows(learning),
                Input::normal(Weight, (parts.len() * rank, inputs), 0.2, &mut random),
                Input::normal(Weight, (rank, outputs), 0.2, &mut random),
            ];
            tensors.extend(skip.then(|| {
                Input::normal(Activations, (rows, outputs), 0.1, &mut random).gradient_rows(learning)
            }));
            let frozen = Input::normal(F32, (outputs, inputs), 0.02, &mut random).values;
            let splits: Vec<_> = (1..parts.len()).map(|part| parts[..part].iter().sum()).collect();
            Case::new((rows, learning, inputs, &parts, rank, dropout, skip), tensors, move |tape, x| {
                let weight = Parameter::frozen(Tensor::from_f32(tape.device(), outputs, inputs, &frozen)?)?;
                let lora = Lora {
                    a: x.weights[0].clone(),
                    b: x.weights[1].clone(),
                    splits: splits.clone(),
                    scale: 1.5,
                    dropout,
                };
                tape.dense(&x.vars[0], &Dense { weight, bias: None, lora: Some(lora) }, x.vars.get(3))
            })
        },
    )
}
