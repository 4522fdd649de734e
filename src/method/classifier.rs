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
    let (tape, relations) = (Tape::inference(queries.device(), &Feed::new())?, anchors[0].rows());
    let queries = Var::constant(queries);
    let [first, second] =
        anchors.map(|anchors| tape.cosine(&queries, &Var::constant(anchors))?.value.to_f32());
    let scores: Vec<f32> = first?.iter().zip(second?).map(|(first, second)| first + second).collect();
    if !scores.iter().all(|score| score.is_finite()) {
        return Err(Error::Model(
            "the model's vectors are not finite numbers; if it was trained, lower learning_rate".into(),
        ));
    }
    let best = |scores: &[f32]| {
        let candidates = scores.iter().enumerate().map(|(relation, &score)| Prediction { relation, score });
        candidates.reduce(|best, next| if next.score > best.score { next } else { best })
    };
    Ok(scores.chunks(relations).filter_map(best).collect())
}
