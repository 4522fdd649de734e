//! Scoring queries against relations, in one representation or several. Stores and the method relata both use it.
//!
//! All of an encoder's vectors share a large common part. With that centre taken away, a cosine of 0 means
//! "unrelated" for any encoder. The equations' numbers are those of `docs/methods.md`.

use super::classifier::cosines;
use super::vectors::{add, difference, dot, length, mean_direction, unit};
use crate::Result;
use crate::engine::{Device, Tensor};

/// In the centre, the background counts as this many relations. It matters where there are only one or two.
const BACKGROUND_WEIGHT: usize = 2;
/// The most scores that are held at a time.
const MOST_SCORES: usize = 1 << 22;

/// Eq. 4: the mean of the relations' means, and of the background if there is one.
pub fn centre(means: &[Vec<f32>], background: Option<&[f32]>) -> Vec<f32> {
    let background = background.into_iter().flat_map(|background| [background; BACKGROUND_WEIGHT]);
    let all: Vec<_> = means.iter().map(Vec::as_slice).chain(background).collect();
    super::vectors::mean(&all.concat(), all[0].len())
}

/// The direction from a centre to a vector's own direction.
pub fn centred(vector: &[f32], centre: &[f32]) -> Vec<f32> {
    unit(&difference(&unit(vector), centre))
}

/// Eq. 5: each centred unit prototype with a share of its description, which is centred among the descriptions.
/// The results lie end to end.
pub fn described(prototypes: Vec<Vec<f32>>, descriptions: &[&[f32]], weight: f32) -> Vec<f32> {
    let usual_description = mean_direction(descriptions);
    let direction = |(mut prototype, description): (Vec<f32>, &&[f32])| {
        add(&mut prototype, &centred(description, &usual_description), weight);
        unit(&prototype)
    };
    prototypes.into_iter().zip(descriptions).flat_map(direction).collect()
}

/// The vectors that queries are scored against in one representation.
pub struct Anchors {
    /// The centre, and then each anchor.
    rows: Tensor,
    /// Each row's length, and its product with the centre.
    measures: Vec<[f32; 2]>,
    weight: f32,
}

impl Anchors {
    /// The anchors lie end to end. `weight` is this representation's share of a score.
    pub fn new(centre: &[f32], anchors: &[f32], weight: f32, device: &Device) -> Result<Self> {
        let rows = [centre, anchors].concat();
        let measures: Vec<_> = rows.chunks(centre.len()).map(|row| [length(row), dot(row, centre)]).collect();
        Ok(Self { rows: Tensor::from_f32(device, measures.len(), centre.len(), &rows)?, measures, weight })
    }

    /// Eq. 7. Maps each query's scores, one an anchor. A score is the weighted sum, over the representations, of the anchor's product
    /// with the direction from the centre to the unit query.
    pub fn map_scores<T>(
        representations: &[Self],
        queries: &[Tensor],
        mut of_query: impl FnMut(&[f32]) -> T,
    ) -> Result<Vec<T>> {
        assert_eq!(representations.len(), queries.len());
        let anchors = representations[0].measures.len() - 1;
        let count = queries[0].rows();
        let mut mapped = Vec::new();
        let step = MOST_SCORES.div_ceil(anchors);
        for start in (0..count).step_by(step) {
            let rows = start..count.min(start + step);
            let mut scores = vec![0.0; rows.len() * anchors];
            for (representation, queries) in representations.iter().zip(queries) {
                let cosines = cosines(&queries.slice(rows.clone()), &representation.rows)?;
                for (scores, cosines) in scores.chunks_mut(anchors).zip(cosines.chunks(anchors + 1)) {
                    representation.add_scores(scores, cosines);
                }
            }
            mapped.extend(scores.chunks(anchors).map(&mut of_query));
        }
        Ok(mapped)
    }

    /// With u the unit query and c the centre, (u − c)·a = u·a − c·a: so the queries stay on the device.
    fn add_scores(&self, scores: &mut [f32], cosines: &[f32]) {
        let products: Vec<_> = cosines
            .iter()
            .zip(&self.measures)
            .map(|(cosine, [length, offset])| cosine * length - offset)
            .collect();
        let distance = (1.0 - 2.0 * products[0] - self.measures[0][1]).max(1e-12).sqrt();
        add(scores, &products[1..], self.weight / distance);
    }
}
