//! Classification that may answer "none of these".
//!
//! One rule for the threshold serves stores of every size. The constants were chosen on development splits of FewRel,
//! TACRED, PubMed and SemEval.

use rayon::prelude::*;

use super::anchors::Anchors;
use super::classifier::{best, ranked};
use super::discriminant::{Scatter, boost};
use super::vectors::scaled;
use super::{Labelled, RelataConfig};
use crate::Result;
use crate::engine::{Device, Tensor};

/// The threshold is a floor and this share of the cohesion.
const COHESION_SHARE: f32 = 0.48;
const ONE_VIEW: Calibration = Calibration { floor: 0.08, usual_cohesion: 0.38 };
/// Scores are lower here, since the other views and the discriminant are less sure.
const ALL_VIEWS: Calibration = Calibration { floor: 0.06, usual_cohesion: 0.28 };
/// An example of no relation must be this many times nearer than any other example.
const NEGATIVE_HANDICAP: f32 = 1.5;
/// How much nearer a pair may be to a relation's mirror than to the relation. A symmetric one is its own mirror.
const MIRROR_MARGIN: f32 = 0.05;
const TEMPERATURE: f32 = 0.08;

struct Calibration {
    floor: f32,
    /// Assumed where no relation has two examples.
    usual_cohesion: f32,
}

/// Answers with one of some relations, or with none.
pub struct OpenClassifier {
    /// One for each relation, and then the [objections](Labelled::objections).
    views: Vec<Anchors>,
    /// Which of the encoder's views those are: the ones that have a weight.
    used: Vec<usize>,
    relations: usize,
    negatives: usize,
    threshold: f32,
}

impl OpenClassifier {
    /// Scores by cosines in one view. It calibrates itself on the examples, of which there must be one.
    pub fn new(labelled: &Labelled, device: &Device) -> Result<Self> {
        Self::build(std::slice::from_ref(labelled), &[1.0], &ONE_VIEW, |_, directions| Ok(directions), device)
    }

    /// The same with relata's linear discriminant, in each of an encoder's [views](crate::encoder::VIEWS).
    pub fn with_views(views: &[Labelled], config: &RelataConfig, device: &Device) -> Result<Self> {
        let boosts: Vec<_> = views[0].examples.iter().map(|examples| boost(examples.len())).collect();
        // Only their ratios count, so that the threshold holds for any number of examples.
        let usual = boosts.iter().sum::<f32>() / boosts.len() as f32;
        let boosts = scaled(&boosts, usual.recip());
        let discriminate = |view: &Labelled, directions: Vec<f32>| {
            let mut scatter = Scatter::new(view.background.len());
            scatter.add(&view.examples);
            scatter.anchors(&directions, &boosts, config.shrinkage as f32)
        };
        Self::build(views, &config.shares(), &ALL_VIEWS, discriminate, device)
    }

    fn build(
        views: &[Labelled],
        shares: &[f32],
        calibration: &Calibration,
        anchors: impl Fn(&Labelled, Vec<f32>) -> Result<Vec<f32>> + Sync,
        device: &Device,
    ) -> Result<Self> {
        assert_eq!(views.len(), shares.len());
        let (used, shares): (Vec<_>, Vec<_>) = (0..).zip(shares).filter(|(_, share)| **share > 0.0).unzip();
        let prepare = |&view: &usize| {
            let view = &views[view];
            let centre = view.centre();
            let rows = [anchors(view, view.directions(&centre))?, view.objections(&centre)].concat();
            Ok((view.cohesion(&centre).unwrap_or(calibration.usual_cohesion), centre, rows))
        };
        let prepared: Vec<_> = used.par_iter().map(prepare).collect::<Result<_>>()?;
        let cohesion: f32 =
            prepared.iter().zip(&shares).map(|((cohesion, ..), &share)| share * cohesion).sum();
        let relations = views[0].examples.len();
        // The more relations there are, the nearer the best of them comes by chance.
        let chance = relations as f32 / (relations as f32 + 0.5);
        Ok(Self {
            used,
            relations,
            negatives: views[0].negatives.len(),
            threshold: chance * (calibration.floor + COHESION_SHARE * cohesion),
            views: prepared
                .iter()
                .zip(shares)
                .map(|((_, centre, rows), &share)| Anchors::new(centre, rows, share, device))
                .collect::<Result<_>>()?,
        })
    }

    /// An answer for each row, from a classifier of one view.
    pub fn answer(&self, queries: &Tensor) -> Result<Vec<Answer>> {
        self.answer_views(std::slice::from_ref(queries))
    }

    /// An answer for each row, given as many views as the classifier has.
    pub fn answer_views(&self, queries: &[Tensor]) -> Result<Vec<Answer>> {
        let queries: Vec<_> = self.used.iter().map(|&view| queries[view].clone()).collect();
        Anchors::map_scores(&self.views, &queries, |products| {
            let mut products = products.iter().copied();
            let mut take = |count| products.by_ref().take(count).collect::<Vec<_>>();
            let [scores, mirror_leads, negatives, examples] =
                [self.relations, self.relations, self.negatives, usize::MAX].map(&mut take);

            let winner = best(&scores);
            let mut lead = mirror_leads[winner] - MIRROR_MARGIN;
            if !negatives.is_empty() {
                let [to_negative, to_example] =
                    [negatives, examples].map(|cosines| 1.0 - cosines[best(&cosines)]);
                lead = lead.max(to_example - NEGATIVE_HANDICAP * to_negative);
            }
            // A lead counts only once it is one; short of that, it would drain the confidence of every answer.
            let none = if lead > 0.0 { self.threshold.max(scores[winner] + lead) } else { self.threshold };
            Answer::new(scores, none)
        })
    }
}

/// How well each relation, and none, fits a pair.
#[derive(Clone, Debug)]
pub struct Answer {
    scores: Vec<f32>,
    none: f32,
    /// The sum of exp(score / temperature) over the relations.
    total: f64,
}

impl Answer {
    fn new(scores: Vec<f32>, none: f32) -> Self {
        Self { total: scores.iter().copied().map(odds).sum(), scores, none }
    }

    /// The likeliest relation, unless none is likelier.
    pub fn relation(&self) -> Option<usize> {
        Some(best(&self.scores)).filter(|&relation| self.scores[relation] >= self.none)
    }

    /// The same, where one of the relations is known to hold.
    pub fn closed(self) -> Self {
        Self { none: f32::NEG_INFINITY, ..self }
    }

    /// From 0 to 1. Those of the relations and of none add up to 1.
    pub fn confidence(&self, relation: Option<usize>) -> f32 {
        (odds(relation.map_or(self.none, |relation| self.scores[relation])) / (self.total + odds(self.none)))
            as f32
    }

    /// The relations, the likeliest first.
    pub fn ranked(&self) -> Vec<usize> {
        ranked(&self.scores)
    }
}

/// Rounding can throw a score far out of range where a query lies on the centre.
fn odds(score: f32) -> f64 {
    if score == f32::NEG_INFINITY { 0.0 } else { f64::from(score.clamp(-3.0, 3.0) / TEMPERATURE).exp() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::method::mean_direction;

    /// A large common part, a direction of its own, and a little of another.
    fn vector(own: usize, noise: usize) -> Vec<f32> {
        let mut vector = vec![0.0; 16];
        (vector[15], vector[own], vector[noise]) = (10.0, 3.0, 1.0);
        vector
    }

    fn with_relations<T>(
        directions: &[usize],
        shots: usize,
        negatives: &[Vec<f32>],
        work: impl Fn(&Labelled) -> T,
    ) -> T {
        let examples: Vec<Vec<_>> =
            directions.iter().map(|&own| (8..8 + shots).map(|noise| vector(own, noise)).collect()).collect();
        let mirrors: Vec<_> = directions.iter().map(|&own| mean_direction(&[&vector(own, 11)])).collect();
        work(&Labelled {
            mirrors: mirrors.iter().map(Vec::as_slice).collect(),
            background: &mean_direction(&[&vector(6, 12), &vector(7, 13)]),
            descriptions: vec![&[1.0; 16]; directions.len()],
            examples: examples.iter().map(|examples| examples.iter().map(Vec::as_slice).collect()).collect(),
            negatives: negatives.iter().map(Vec::as_slice).collect(),
        })
    }

    fn answer(labelled: &Labelled, query: &[f32]) -> Answer {
        let query = Tensor::from_f32(&Device::cpu(), 1, 16, query).unwrap();
        OpenClassifier::new(labelled, query.device()).unwrap().answer(&query).unwrap().remove(0)
    }

    #[test]
    fn a_stranger_is_turned_away_however_few_the_relations_and_examples() {
        for (relations, shots) in [(1, 1), (1, 3), (2, 1), (2, 3), (4, 3)] {
            with_relations(&[0, 1, 2, 3][..relations], shots, &[], |labelled| {
                let [known, stranger] = [relations - 1, 5].map(|own| answer(labelled, &vector(own, 14)));
                assert_eq!([known.relation(), stranger.relation()], [Some(relations - 1), None]);
                let all = (0..relations).map(Some).chain([None]);
                assert!((all.map(|relation| known.confidence(relation)).sum::<f32>() - 1.0).abs() < 1e-5);
                assert!(stranger.closed().relation().is_some());
            });
        }
    }

    #[test]
    fn a_negative_turns_away_only_what_is_nearer_to_it() {
        with_relations(&[0, 1], 3, &[vector(0, 4)], |labelled| {
            assert_eq!(
                [4, 8, 14].map(|noise| answer(labelled, &vector(0, noise)).relation()),
                [None, Some(0), Some(0)]
            );
        });
    }

    #[test]
    fn a_pair_the_wrong_way_round_is_turned_away() {
        with_relations(&[0, 1], 3, &[], |labelled| {
            assert_eq!(answer(labelled, &vector(0, 11)).relation(), None)
        });
    }

    #[test]
    fn relations_with_like_examples_look_alike() {
        assert_eq!(
            with_relations(&[0, 1, 0, 2], 3, &[], |labelled| labelled.look_alikes().unwrap()),
            [vec![2], vec![], vec![0], vec![]]
        );
    }
}
