//! The losses that several methods have. Each gives one loss for each sentence of a [fed](super::bank::Bank::feed) batch.
//! The equations' numbers are those of `docs/methods.md`.

use crate::Result;
use crate::engine::{Contrast, Tape, Tensor, Var};

/// Eq. 1, from the [cosines with the bank](super::bank::Bank::compare). `weights` has one for each pair of relations.
pub fn supervised_contrast(
    tape: &Tape,
    cosines: &Var,
    weights: Option<Tensor>,
    temperature: f64,
) -> Result<Var> {
    let contrast = Contrast {
        row_labels: tape.input("labels"),
        column_labels: tape.input("drawn labels"),
        column_counts: None,
        class_weights: weights,
        temperature: temperature as f32,
    };
    tape.info_nce(cosines, contrast)
}

/// Eq. 2, from the cosines with the descriptions. Each is a negative once for every example of it in the batch.
pub fn description_contrast(
    tape: &Tape,
    cosines: &Var,
    weights: Option<Tensor>,
    temperature: f64,
) -> Result<Var> {
    let contrast = Contrast {
        row_labels: tape.input("labels"),
        column_labels: tape.input("description labels"),
        column_counts: Some(tape.input("description counts")),
        class_weights: weights,
        temperature: temperature as f32,
    };
    tape.info_nce(cosines, contrast)
}

/// Eq. 1 on the scores of Eq. 9, from the cosines with the bank.
pub fn margin_contrast(tape: &Tape, cosines: &Var, margin: f64, temperature: f64) -> Result<Var> {
    let scores = tape.margin(cosines, &tape.input("labels"), &tape.input("drawn labels"), margin as f32)?;
    supervised_contrast(tape, &scores, None, temperature)
}
