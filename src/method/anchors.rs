//! Comparing queries with fixed vectors, about a centre, in one view or several.

use super::classifier::cosines;
use super::vectors::{add, dot, length};
use crate::Result;
use crate::engine::{Device, Tensor};

/// The most scores that are held at a time.
const MOST_SCORES: usize = 1 << 22;

/// One view's anchors.
pub struct Anchors {
    /// The centre, and then each anchor.
    rows: Tensor,
    /// Each row's length, and its product with the centre.
    measures: Vec<[f32; 2]>,
    weight: f32,
}

impl Anchors {
    /// The anchors lie end to end. `weight` is this view's share of a score.
    pub fn new(centre: &[f32], anchors: &[f32], weight: f32, device: &Device) -> Result<Self> {
        let rows = [centre, anchors].concat();
        let measures: Vec<_> = rows.chunks(centre.len()).map(|row| [length(row), dot(row, centre)]).collect();
        Ok(Self { rows: Tensor::from_f32(device, measures.len(), centre.len(), &rows)?, measures, weight })
    }

    /// Maps each query's scores, one an anchor. A score is the weighted sum, over the views, of the anchor's product
    /// with the direction from the centre to the unit query.
    pub fn map_scores<T>(
        views: &[Self],
        queries: &[Tensor],
        mut of_query: impl FnMut(&[f32]) -> T,
    ) -> Result<Vec<T>> {
        assert_eq!(views.len(), queries.len());
        let (anchors, count) = (views[0].measures.len() - 1, queries[0].rows());
        let (mut mapped, step) = (Vec::new(), MOST_SCORES.div_ceil(anchors));
        for start in (0..count).step_by(step) {
            let rows = start..count.min(start + step);
            let mut scores = vec![0.0; rows.len() * anchors];
            for (view, queries) in views.iter().zip(queries) {
                let cosines = cosines(&queries.slice(rows.clone()), &view.rows)?;
                for (scores, cosines) in scores.chunks_mut(anchors).zip(cosines.chunks(anchors + 1)) {
                    view.add_scores(scores, cosines);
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
