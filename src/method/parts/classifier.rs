//! Nearest-anchor classification.

use super::vectors::length;
use crate::engine::{Feed, Tape, Tensor, Var};
use crate::{Error, Result};

/// The best relation for a sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The relation, counted from 0 in the order of learning.
    pub relation: usize,
    /// Its score, of which higher is better. For SIRUS, cos(z, prototype) + cos(z, description), from −2 to 2.
    pub score: f32,
}

impl Prediction {
    pub(crate) fn best_of(scores: &[f32]) -> Self {
        let relation = best(scores);
        Self { relation, score: scores[relation] }
    }
}

/// For each query, the row at which the sum of its cosines with both kinds of anchor is largest.
pub fn nearest(queries: &Tensor, anchors: [Tensor; 2]) -> Result<Vec<Prediction>> {
    let relations = anchors[0].rows();
    let [first, second] = anchors.map(|anchors| cosines(queries, &anchors));
    let scores: Vec<f32> = first?.iter().zip(second?).map(|(first, second)| first + second).collect();
    Ok(scores.chunks(relations).map(Prediction::best_of).collect())
}

/// For each query, the anchor at the least Euclidean distance.
pub fn closest(queries: &Tensor, anchors: &Tensor) -> Result<Vec<Prediction>> {
    let lengths =
        |rows: &Tensor| rows.to_f32().map(|all| all.chunks(rows.cols()).map(length).collect::<Vec<_>>());
    let cosines = cosines(queries, anchors)?;
    let anchors = lengths(anchors)?;
    let predict = |(cosines, own): (&[f32], f32)| {
        let score = |(cosine, other): (&f32, &f32)| {
            -(own * own + other * other - 2.0 * own * other * cosine).max(0.0).sqrt()
        };
        Prediction::best_of(&cosines.iter().zip(&anchors).map(score).collect::<Vec<_>>())
    };
    Ok(cosines.chunks(anchors.len()).zip(lengths(queries)?).map(predict).collect())
}

/// Each query's cosine with each anchor, query by query.
pub fn cosines(queries: &Tensor, anchors: &Tensor) -> Result<Vec<f32>> {
    if queries.rows() == 0 {
        return Ok(Vec::new());
    }
    let tape = Tape::inference(queries.device(), &Feed::new())?;
    let cosines =
        tape.cosine(&Var::constant(queries.clone()), &Var::constant(anchors.clone()))?.value.to_f32()?;
    require_finite(&cosines).map(|()| cosines)
}

/// The place of the highest score, and of equals the first.
pub fn best(scores: &[f32]) -> usize {
    (0..scores.len()).fold(0, |best, next| if scores[next] > scores[best] { next } else { best })
}

/// The places of the scores, the highest first.
pub fn ranked(scores: &[f32]) -> Vec<usize> {
    let mut places: Vec<_> = (0..scores.len()).collect();
    places.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    places
}

pub fn require_relations(count: usize) -> Result<()> {
    if count == 0 { Err(Error::Input("no relation has been learned yet".into())) } else { Ok(()) }
}

pub fn require_finite(scores: &[f32]) -> Result<()> {
    if scores.iter().all(|score| score.is_finite()) {
        return Ok(());
    }
    Err(Error::Model(
        "the model's vectors are not finite numbers; if it was trained, lower learning_rate".into(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Device;

    #[test]
    fn the_closest_anchor_need_not_have_the_highest_cosine() {
        let rows = |values: &[f32]| Tensor::from_f32(&Device::cpu(), values.len() / 2, 2, values).unwrap();
        let found = closest(&rows(&[4.0, 0.0]), &rows(&[9.0, 0.0, 4.0, 3.0])).unwrap()[0];
        assert!(found.relation == 1 && (found.score + 3.0).abs() < 1e-5, "{found:?}");
    }
}
