//! What a store says of one pair of entities.

use super::classifier::{best, ranked};

const TEMPERATURE: f32 = 0.08;

/// How well each relation, and none, fits a pair.
#[derive(Clone, Debug)]
pub struct Answer {
    /// How near the pair is to each relation's examples.
    scores: Vec<f32>,
    /// The score that a relation usually needs.
    threshold: f32,
    /// The one that it needs here, where the pair may be nearer to reversed pairs or to examples of no relation.
    none: f32,
    /// The sum of exp(score / temperature) over the relations.
    total: f64,
    /// If the store checks its answers: the relations that were in question, the likeliest first, each with the
    /// probability that the text states it.
    checked: Option<Vec<(usize, f32)>>,
    rule: Rule,
}

/// When a relation is the answer.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    LikelierThanNone,
    AtLeast(f32),
    Always,
}

impl Answer {
    pub(super) fn new(scores: Vec<f32>, threshold: f32, none: f32) -> Self {
        let total = scores.iter().copied().map(odds).sum();
        Self { total, scores, threshold, none, checked: None, rule: Rule::LikelierThanNone }
    }

    /// The likeliest relation, unless none is likelier.
    pub fn relation(&self) -> Option<usize> {
        let likeliest = self.checked.iter().flatten().next().map(|&(relation, _)| relation);
        Some(likeliest.unwrap_or_else(|| best(&self.scores))).filter(|&relation| self.holds(relation))
    }

    /// Every relation that holds, the likeliest first. Only a store that checks its answers finds more than one.
    pub fn relations(&self) -> Vec<usize> {
        match &self.checked {
            Some(checked) if self.rule != Rule::Always => checked
                .iter()
                .map(|&(relation, _)| relation)
                .filter(|&relation| self.holds(relation))
                .collect(),
            _ => self.relation().into_iter().collect(),
        }
    }

    /// The same answer, where one of the relations is known to hold.
    pub fn closed(self) -> Self {
        Self { rule: Rule::Always, ..self }
    }

    /// The same answer, where a relation holds if it has at least this [confidence](Self::confidence).
    pub fn at_least(self, confidence: f32) -> Self {
        Self { rule: Rule::AtLeast(confidence), ..self }
    }

    /// From 0 to 1. In a store that checks its answers, each relation has a probability of its own, and none has what
    /// the likeliest leaves. Otherwise those of the relations and of none add up to 1.
    pub fn confidence(&self, relation: Option<usize>) -> f32 {
        let is_closed = self.rule == Rule::Always;
        let Some(checked) = self.checked.as_ref().filter(|checked| !is_closed || !checked.is_empty()) else {
            let none = if is_closed { 0.0 } else { odds(self.none) };
            return (relation.map_or(none, |relation| odds(self.scores[relation])) / (self.total + none))
                as f32;
        };
        let probability = checked.iter().find(|(other, _)| Some(*other) == relation).map_or(0.0, |own| own.1);
        match relation {
            _ if is_closed => {
                probability / checked.iter().map(|own| own.1).sum::<f32>().max(f32::MIN_POSITIVE)
            }
            Some(_) => probability,
            None => 1.0 - checked.first().map_or(0.0, |likeliest| likeliest.1),
        }
    }

    /// The relations, the likeliest first.
    pub fn ranked(&self) -> Vec<usize> {
        let checked: Vec<_> = self.checked.iter().flatten().map(|&(relation, _)| relation).collect();
        let others = self.nearest().into_iter().filter(|relation| !checked.contains(relation));
        checked.iter().copied().chain(others).collect()
    }

    /// The relations in the order of the pair's nearness to their examples.
    pub(crate) fn nearest(&self) -> Vec<usize> {
        ranked(&self.scores)
    }

    /// By how much a relation's score passes the usual threshold.
    pub(crate) fn margin(&self, relation: usize) -> f32 {
        self.scores[relation] - self.threshold
    }

    /// How much more a relation needs here than usual.
    pub(crate) fn objection(&self) -> f32 {
        self.none - self.threshold
    }

    /// The log odds of a relation by nearness alone, against none or the nearest other relation.
    pub(crate) fn log_odds(&self, relation: usize) -> f32 {
        let others = self.scores.iter().enumerate().filter(|(other, _)| *other != relation);
        let nearer = others.map(|(_, &score)| score).filter(|&score| score > self.scores[relation]);
        (self.scores[relation] - nearer.fold(self.none, f32::max)) / TEMPERATURE
    }

    pub(crate) fn checked(self, mut probabilities: Vec<(usize, f32)>) -> Self {
        probabilities.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { checked: Some(probabilities), ..self }
    }

    fn holds(&self, relation: usize) -> bool {
        match self.rule {
            Rule::Always => true,
            // What is ruled out has a confidence of 0.
            Rule::AtLeast(least) => self.confidence(Some(relation)) >= least.max(f32::MIN_POSITIVE),
            Rule::LikelierThanNone if self.checked.is_some() => self.confidence(Some(relation)) >= 0.5,
            Rule::LikelierThanNone => self.scores[relation] >= self.none,
        }
    }
}

/// Rounding can throw a score far out of range where a query lies on the centre.
fn odds(score: f32) -> f64 {
    f64::from(score.clamp(-3.0, 3.0) / TEMPERATURE).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checked_pair_has_every_relation_that_is_likely_enough() {
        let near = || Answer::new(vec![0.9, 0.5, 0.4, 0.6], 0.2, 0.2);
        let answer = near().checked(vec![(0, 0.25), (1, 0.625), (2, 0.875)]);
        assert_eq!((answer.relation(), answer.relations()), (Some(2), vec![2, 1]));
        assert_eq!(answer.ranked(), [2, 1, 0, 3]);
        assert_eq!([Some(1), Some(3), None].map(|relation| answer.confidence(relation)), [0.625, 0.0, 0.125]);
        assert_eq!(answer.clone().at_least(0.25).relations(), [2, 1, 0]);
        assert_eq!(answer.clone().at_least(0.9).relation(), None);
        assert_eq!(answer.closed().confidence(Some(2)), 0.5);

        let excluded = near().checked(Vec::new());
        assert_eq!((excluded.relation(), excluded.confidence(None)), (None, 1.0));
        assert_eq!(excluded.closed().relations(), [0]);
    }
}
