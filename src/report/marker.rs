//! Comparing a store's answers with the labels of its input.

use std::collections::BTreeSet;

use super::semeval::SemEval;
use super::{Evaluation, Tally};
use crate::data::{LabelIndex, Relation};

/// Marks answers, a pair at a time.
pub struct Marker<'a> {
    relations: &'a [Relation],
    numbers: LabelIndex,
    tally: Tally,
    semeval: SemEval,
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

    /// The labels that are not among the relations. For those the right answer is none.
    pub fn unknown_labels(&self) -> &BTreeSet<String> {
        &self.unknown
    }

    /// The scores so far.
    pub fn evaluate(&self) -> Evaluation {
        Evaluation { semeval_f1: self.semeval.f1(), ..self.tally.evaluate(self.relations) }
    }
}
