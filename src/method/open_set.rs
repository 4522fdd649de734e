//! Classification that may answer "none of these".
//!
//! All of an encoder's vectors share a large common part. With that taken away, a cosine of 0 means "unrelated" for
//! any encoder, and one rule for the threshold serves stores of every size. The constants were chosen on
//! development splits of FewRel, TACRED, PubMed and SemEval.

use super::classifier::{best, cosines};
use super::memory;
use crate::Result;
use crate::engine::{Device, Tensor};

/// In the centre, the background counts as this many relations. It matters where there are only one or two.
const BACKGROUND_WEIGHT: f32 = 2.0;
const DESCRIPTION_WEIGHT: f32 = 0.3;
/// The cohesion that is assumed where no relation has two examples.
const USUAL_COHESION: f32 = 0.38;
/// An example of no relation must be this many times nearer than any other example.
const NEGATIVE_HANDICAP: f32 = 1.5;
/// How much nearer a pair may be to a relation's mirror than to the relation. A symmetric one is its own mirror.
const MIRROR_MARGIN: f32 = 0.05;
const TEMPERATURE: f32 = 0.08;
/// Prototypes with a higher cosine than this look alike.
const ALIKE: f32 = 0.45;
/// The most cosines that are held at a time.
const MOST_COSINES: usize = 1 << 24;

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
        let prototypes = Tensor::from_f32(&Device::cpu(), count, centre.len(), &prototypes)?;
        let mut relations = 0..;
        map_cosines(&prototypes, &prototypes, |cosines| {
            let own = relations.next();
            ranked(cosines)
                .into_iter()
                .filter(|&other| Some(other) != own && cosines[other] > ALIKE)
                .take(3)
                .collect()
        })
    }

    fn centre(&self) -> Vec<f32> {
        let mut sum = scaled(self.background, BACKGROUND_WEIGHT);
        self.examples.iter().for_each(|examples| add(&mut sum, &mean_direction(examples), 1.0));
        scaled(&sum, (self.examples.len() as f32 + BACKGROUND_WEIGHT).recip())
    }

    /// The mean cosine of an example with the prototype of its relation's other examples.
    fn cohesion(&self, centre: &[f32]) -> f32 {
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
        if each.is_empty() { USUAL_COHESION } else { each.iter().sum::<f32>() / each.len() as f32 }
    }
}

/// Answers with one of some relations, or with none.
pub struct OpenClassifier {
    /// The centre; a row for each relation; for each, its mirror less its prototype; and if there are negatives, a row
    /// for each of them and then for each example.
    anchors: Tensor,
    /// Each anchor's length, and its product with the centre.
    measures: Vec<[f32; 2]>,
    relations: usize,
    negatives: usize,
    threshold: f32,
}

impl OpenClassifier {
    /// Calibrates itself on the examples, of which there must be one.
    pub fn new(labelled: &Labelled, device: &Device) -> Result<Self> {
        let Labelled { descriptions, mirrors, examples, negatives, .. } = labelled;
        let (centre, usual_description) = (labelled.centre(), mean_direction(descriptions));
        let (mut anchors, mut to_mirrors) = (centre.clone(), Vec::new());
        for ((examples, description), mirror) in examples.iter().zip(descriptions).zip(mirrors) {
            let mut anchor = prototype(examples, &centre);
            to_mirrors.extend(difference(&unit(&difference(mirror, &centre)), &anchor));
            add(&mut anchor, &centred(description, &usual_description), DESCRIPTION_WEIGHT);
            anchors.extend(unit(&anchor));
        }
        anchors.extend(to_mirrors);
        if !negatives.is_empty() {
            anchors.extend(
                negatives.iter().chain(examples.iter().flatten()).flat_map(|vector| centred(vector, &centre)),
            );
        }
        // The more relations there are, the nearer the best of them comes by chance.
        let chance = examples.len() as f32 / (examples.len() as f32 + 0.5);
        Ok(Self {
            measures: anchors
                .chunks(centre.len())
                .map(|anchor| [dot(anchor, anchor).sqrt(), dot(anchor, &centre)])
                .collect(),
            anchors: Tensor::from_f32(device, anchors.len() / centre.len(), centre.len(), &anchors)?,
            relations: examples.len(),
            negatives: negatives.len(),
            threshold: chance * (0.08 + 0.48 * labelled.cohesion(&centre)),
        })
    }

    /// An answer for each row.
    pub fn answer(&self, queries: &Tensor) -> Result<Vec<Answer>> {
        map_cosines(queries, &self.anchors, |cosines| {
            // With u the unit query and c the centre, (u − c)·a = u·a − c·a: the queries stay on the device.
            let mut products =
                cosines.iter().zip(&self.measures).map(|(cosine, [length, offset])| cosine * length - offset);
            let distance = (1.0 - 2.0 * products.next().expect("the centre is first") - self.measures[0][1])
                .max(1e-12)
                .sqrt();
            let mut take =
                |count| products.by_ref().take(count).map(|product| product / distance).collect::<Vec<_>>();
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

/// The mean of some vectors, each scaled to length 1.
pub fn mean_direction(vectors: &[&[f32]]) -> Vec<f32> {
    memory::mean(&vectors.iter().flat_map(|vector| unit(vector)).collect::<Vec<_>>(), vectors[0].len())
}

fn map_cosines<T>(queries: &Tensor, anchors: &Tensor, mut of_row: impl FnMut(&[f32]) -> T) -> Result<Vec<T>> {
    let (mut mapped, step) = (Vec::new(), MOST_COSINES.div_ceil(anchors.rows()));
    for start in (0..queries.rows()).step_by(step) {
        let queries = queries.slice(start..queries.rows().min(start + step));
        mapped.extend(cosines(&queries, anchors)?.chunks(anchors.rows()).map(&mut of_row));
    }
    Ok(mapped)
}

fn ranked(scores: &[f32]) -> Vec<usize> {
    let mut places: Vec<_> = (0..scores.len()).collect();
    places.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    places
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

fn difference(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// What is too short to have a direction stays nearly zero.
fn unit(vector: &[f32]) -> Vec<f32> {
    scaled(vector, dot(vector, vector).sqrt().max(1e-5).recip())
}

fn scaled(vector: &[f32], factor: f32) -> Vec<f32> {
    vector.iter().map(|value| value * factor).collect()
}

fn add(sum: &mut [f32], vector: &[f32], factor: f32) {
    sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += factor * value);
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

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
