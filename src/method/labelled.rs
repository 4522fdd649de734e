//! A store's vectors in one view, and what they say about its relations.
//!
//! All of an encoder's vectors share a large common part. With that taken away, a cosine of 0 means "unrelated" for
//! any encoder.

use super::anchors::Anchors;
use super::classifier::ranked;
use super::vectors::{add, difference, dot, mean_direction, scaled, unit};
use crate::Result;
use crate::engine::{Device, Tensor};

/// In the centre, the background counts as this many relations. It matters where there are only one or two.
const BACKGROUND_WEIGHT: f32 = 2.0;
const DESCRIPTION_WEIGHT: f32 = 0.3;
/// Prototypes with a higher cosine than this look alike.
const ALIKE: f32 = 0.45;

/// The vectors of some relations, all from one encoder.
pub struct Labelled<'a> {
    /// The [mean direction](mean_direction) of pairs that nothing relates.
    pub background: &'a [f32],
    /// One for each relation.
    pub descriptions: Vec<&'a [f32]>,
    /// For each relation, the mean direction of its examples with head and tail exchanged.
    pub mirrors: Vec<&'a [f32]>,
    /// At least one for each relation.
    pub examples: Vec<Vec<&'a [f32]>>,
    /// The examples of no relation.
    pub negatives: Vec<&'a [f32]>,
}

impl Labelled<'_> {
    /// For each relation, up to three that it may be mistaken for, the likeliest first.
    pub fn look_alikes(&self) -> Result<Vec<Vec<usize>>> {
        let (centre, count) = (self.centre(), self.examples.len());
        if count == 0 {
            return Ok(Vec::new());
        }
        let prototypes: Vec<_> =
            self.examples.iter().flat_map(|examples| prototype(examples, &centre)).collect();
        let (cpu, mut relations) = (Device::cpu(), 0..);
        let queries = Tensor::from_f32(&cpu, count, centre.len(), &prototypes)?;
        Anchors::map_scores(
            &[Anchors::new(&vec![0.0; centre.len()], &prototypes, 1.0, &cpu)?],
            &[queries],
            |cosines| {
                let own = relations.next();
                ranked(cosines)
                    .into_iter()
                    .filter(|&other| Some(other) != own && cosines[other] > ALIKE)
                    .take(3)
                    .collect()
            },
        )
    }

    /// For each relation, its prototype with a share of its description.
    pub(super) fn directions(&self, centre: &[f32]) -> Vec<f32> {
        let usual_description = mean_direction(&self.descriptions);
        let direction = |(examples, description): (&Vec<&[f32]>, &&[f32])| {
            let mut sum = prototype(examples, centre);
            add(&mut sum, &centred(description, &usual_description), DESCRIPTION_WEIGHT);
            unit(&sum)
        };
        self.examples.iter().zip(&self.descriptions).flat_map(direction).collect()
    }

    /// For each relation, its mirror less its prototype; and if there are negatives, each of them and then each example.
    pub(super) fn objections(&self, centre: &[f32]) -> Vec<f32> {
        let to_mirror = |(examples, mirror): (&Vec<&[f32]>, &&[f32])| {
            difference(&unit(&difference(mirror, centre)), &prototype(examples, centre))
        };
        let examples = self.examples.iter().flatten().filter(|_| !self.negatives.is_empty());
        let singles = self.negatives.iter().chain(examples).flat_map(|vector| centred(vector, centre));
        self.examples.iter().zip(&self.mirrors).flat_map(to_mirror).chain(singles).collect()
    }

    pub(super) fn centre(&self) -> Vec<f32> {
        let mut sum = scaled(self.background, BACKGROUND_WEIGHT);
        self.examples.iter().for_each(|examples| add(&mut sum, &mean_direction(examples), 1.0));
        scaled(&sum, (self.examples.len() as f32 + BACKGROUND_WEIGHT).recip())
    }

    /// The mean cosine of an example with the prototype of its relation's other examples, if any has others.
    pub(super) fn cohesion(&self, centre: &[f32]) -> Option<f32> {
        let of_relation = |examples: &Vec<&[f32]>| {
            let (sum, count) = (centred_sum(examples, centre), examples.len() as f32);
            let with_others = |example: &&[f32]| {
                let own = centred(example, centre);
                dot(&own, &unit(&difference(&sum, &own)))
            };
            examples.iter().map(with_others).sum::<f32>() / count
        };
        let each: Vec<_> =
            self.examples.iter().filter(|examples| examples.len() > 1).map(of_relation).collect();
        (!each.is_empty()).then(|| each.iter().sum::<f32>() / each.len() as f32)
    }
}

fn prototype(examples: &[&[f32]], centre: &[f32]) -> Vec<f32> {
    unit(&centred_sum(examples, centre))
}

fn centred_sum(vectors: &[&[f32]], centre: &[f32]) -> Vec<f32> {
    let mut sum = vec![0.0; centre.len()];
    vectors.iter().for_each(|vector| add(&mut sum, &centred(vector, centre), 1.0));
    sum
}

fn centred(vector: &[f32], centre: &[f32]) -> Vec<f32> {
    unit(&difference(&unit(vector), centre))
}
