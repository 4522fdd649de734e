//! Comparing a store's answers with the labels of its input.

use std::collections::BTreeSet;

use super::calibration::Calibration;
use super::semeval::SemEval;
use super::{Doubt, Evaluation, Tally};
use crate::data::{LabelIndex, Relation};
use crate::method::Answer;
use crate::store::{CrossValidation, HeldOut};

/// Marks answers, a pair at a time.
pub struct Marker<'a> {
    relations: &'a [Relation],
    numbers: LabelIndex,
    tally: Tally,
    semeval: SemEval,
    calibration: Calibration,
    unknown: BTreeSet<String>,
}

impl<'a> Marker<'a> {
    /// `relations` are those that answers refer to by number.
    pub fn new(relations: &'a [Relation]) -> Self {
        Self {
            relations,
            numbers: relations.iter().collect(),
            tally: Tally::default(),
            semeval: SemEval::default(),
            calibration: Calibration::default(),
            unknown: BTreeSet::new(),
        }
    }

    /// Counts one pair. Any of its labels is a right answer, and each of the others is a fact that was missed.
    pub fn add(&mut self, labels: &[&str], answer: Option<usize>) {
        let mut expected = BTreeSet::new();
        for &label in labels {
            match self.numbers.get(label) {
                Some(number) => drop(expected.insert(number)),
                None if Relation::is_none(label) => {}
                None => drop(self.unknown.insert(label.into())),
            }
        }
        let nearest = answer.and_then(|answer| expected.take(&answer)).or_else(|| expected.pop_first());
        self.tally.add(nearest, answer);
        for missed in expected {
            self.tally.add_missed(missed);
        }
        let answered = answer.map(|answer| self.relations[answer].id.as_str());
        self.semeval.add(labels.first().unwrap_or(&"Other"), answered);
    }

    /// The same, and counts the answer's confidence too.
    pub fn add_answer(&mut self, labels: &[&str], answer: &Answer) {
        let relation = answer.relation();
        self.add(labels, relation);
        if relation.is_some() {
            let is_right = labels.iter().any(|label| self.numbers.get(label) == relation);
            self.calibration.add(answer.confidence(relation), is_right);
        }
    }

    /// The labels that are not among the relations. For those the right answer is none.
    pub fn unknown_labels(&self) -> &BTreeSet<String> {
        &self.unknown
    }

    /// The scores so far.
    pub fn evaluate(&self) -> Evaluation {
        Evaluation {
            semeval_f1: self.semeval.f1(),
            calibration_error: self.calibration.error(),
            ..self.tally.evaluate(self.relations)
        }
    }
}

impl CrossValidation {
    /// The scores, with the examples that look mislabelled.
    pub fn evaluate(&self) -> Evaluation {
        let label = |&relation: &usize| self.relations[relation].id.as_str();
        let mut marker = Marker::new(&self.relations);
        for HeldOut { labels, answer, .. } in &self.pairs {
            marker.add_answer(&labels.iter().map(label).collect::<Vec<_>>(), answer);
        }
        let doubt = |HeldOut { mention, labels, answer }: &HeldOut| Doubt {
            text: mention.text().into(),
            head: mention.head().into(),
            tail: mention.tail().into(),
            expected: labels.first().map(label).map(String::from),
            answered: answer.relation().as_ref().map(label).map(String::from),
            confidence: answer.confidence(answer.relation()),
        };
        let mut doubts: Vec<_> =
            self.pairs.iter().filter(|pair| pair.looks_mislabelled()).map(doubt).collect();
        doubts.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        Evaluation { doubts: Some(doubts), ..marker.evaluate() }
    }
}
