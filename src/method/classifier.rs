//! Nearest-anchor classification.

use crate::engine::{Feed, Tape, Tensor, Var};
use crate::{Error, Result};

/// The best relation for a sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The relation, counted from 0 in the order of learning.
    pub relation: usize,
    /// cos(z, prototype) + cos(z, description), from −2 to 2.
    pub score: f32,
}

/// For each query, the row at which the sum of its cosines with both kinds of anchor is largest.
pub fn nearest(queries: Tensor, anchors: [Tensor; 2]) -> Result<Vec<Prediction>> {
    let relations = anchors[0].rows();
    let [first, second] = anchors.map(|anchors| cosines(&queries, &anchors));
    let scores: Vec<f32> = first?.iter().zip(second?).map(|(first, second)| first + second).collect();
    Ok(scores
        .chunks(relations)
        .map(|scores| Prediction { relation: best(scores), score: scores[best(scores)] })
        .collect())
}

/// Each query's cosine with each anchor, query by query.
pub fn cosines(queries: &Tensor, anchors: &Tensor) -> Result<Vec<f32>> {
    let tape = Tape::inference(queries.device(), &Feed::new())?;
    let cosines =
        tape.cosine(&Var::constant(queries.clone()), &Var::constant(anchors.clone()))?.value.to_f32()?;
    require_finite(&cosines).map(|()| cosines)
}

/// The place of the highest score, and of equals the first.
pub fn best(scores: &[f32]) -> usize {
    (0..scores.len()).fold(0, |best, next| if scores[next] > scores[best] { next } else { best })
}

pub fn require_finite(scores: &[f32]) -> Result<()> {
    if scores.iter().all(|score| score.is_finite()) {
        return Ok(());
    }
    Err(Error::Model(
        "the model's vectors are not finite numbers; if it was trained, lower learning_rate".into(),
    ))
}
