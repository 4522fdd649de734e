//! Choosing what to label next.

use std::collections::HashSet;

use super::{Fact, Predictor};

/// Keeps the facts whose confidence is nearest to a half: one for each sentence that the store has not learned.
pub struct Uncertain {
    count: usize,
    facts: Vec<Fact>,
}

impl Uncertain {
    /// The least confidence to extract with, so that it sees the near misses too.
    pub const MIN_CONFIDENCE: f32 = 0.02;

    /// It will give at most this many.
    pub fn new(count: usize) -> Self {
        Self { count, facts: Vec::new() }
    }

    /// Considers more facts.
    pub fn add(&mut self, facts: Vec<Fact>, store: &Predictor) {
        self.facts.extend(facts.into_iter().filter(|fact| !store.has_learned(fact.mention.text())));
        if self.facts.len() / 2 > self.count {
            self.trim();
        }
    }

    /// The most uncertain first.
    pub fn into_facts(mut self) -> Vec<Fact> {
        self.trim();
        self.facts
    }

    fn trim(&mut self) {
        let certainty = |fact: &Fact| (fact.confidence - 0.5).abs();
        self.facts.sort_by(|a, b| certainty(a).total_cmp(&certainty(b)));
        let mut sentences = HashSet::new();
        self.facts.retain(|fact| sentences.insert(fact.mention.text().to_owned()));
        self.facts.truncate(self.count);
    }
}
