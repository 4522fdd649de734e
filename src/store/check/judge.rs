//! Weighing nearness, types and entailment into the probability that a text states a fact.

use std::collections::HashSet;

use super::known_types;
use super::profile::Profile;
use super::types::{KnownTypes, TypeKeys, WORST_FIT, keys_of};
use super::weights::Weights;
use crate::Result;
use crate::data::Mention;
use crate::language::{Checker, Claim, probability};
use crate::method::Answer;
use crate::store::knowledge::Knowledge;

/// A pair is checked for this many of its nearest relations.
const SHORTLIST: usize = 3;
/// Nearness says little of relations that have no examples, so more of those are checked.
const SHORTLIST_WITHOUT_EXAMPLES: usize = 12;
/// A claim whose log odds cannot come above this is not put to the checker.
const HOPELESS: f32 = -3.0;
/// The checker's log odds count up to this size.
const MOST_LOG_ODDS: f32 = 6.0;
/// Below these log odds a claim is plainly false, and its reverse is not asked about.
const PLAINLY_FALSE: f32 = -3.0;

/// Which relations a pair's types allow.
#[derive(Clone)]
pub struct TypeFilter {
    profiles: Vec<Profile>,
    known_types: KnownTypes,
}

impl TypeFilter {
    pub fn allows_any(&self, mention: &Mention) -> bool {
        let keys = keys_of(mention);
        (0..self.profiles.len()).any(|relation| self.fit(relation, &keys) > WORST_FIT)
    }

    pub fn is_symmetric(&self, relation: usize) -> bool {
        self.profiles[relation].symmetric
    }

    fn fit(&self, relation: usize, keys: &TypeKeys) -> f32 {
        self.known_types.fit(&self.profiles[relation].types, keys)
    }
}

pub struct Judge {
    checker: Checker,
    pub filter: TypeFilter,
    has_examples: Vec<bool>,
    weights_with_examples: Weights,
    negatives: HashSet<Mention>,
}

/// A relation that a pair may have.
struct Candidate<'a> {
    /// The pair's number.
    pair: usize,
    relation: usize,
    /// `None` if nearness alone decides.
    claim: Option<Claim<'a>>,
    log_odds: f32,
    /// The checker's own.
    entailment: f32,
}

impl Judge {
    pub(super) fn new(checker: Checker, profiles: Vec<Profile>, knowledge: &Knowledge) -> Self {
        let each: Vec<_> =
            profiles.iter().filter_map(|profile| profile.understanding).map(f64::from).collect();
        let understanding = each.iter().sum::<f64>() / each.len().max(1) as f64;
        Self {
            checker,
            weights_with_examples: Weights::with_examples(understanding as f32),
            filter: TypeFilter { known_types: known_types(&profiles, knowledge), profiles },
            has_examples: knowledge.relations.iter().map(|class| !class.examples.is_empty()).collect(),
            negatives: knowledge.negatives.iter().map(|stored| stored.mention.clone()).collect(),
        }
    }

    /// Checks the answers that nearness has given.
    pub fn check(&self, mentions: &[Mention], answers: Vec<Answer>) -> Result<Vec<Answer>> {
        let shortlists = mentions.iter().zip(&answers).enumerate();
        let mut candidates: Vec<_> =
            shortlists.flat_map(|(pair, (mention, answer))| self.shortlist(pair, mention, answer)).collect();
        self.weigh_entailment(&mut candidates)?;
        self.weigh_reverses(&mut candidates)?;

        let mut probabilities = vec![Vec::new(); mentions.len()];
        for Candidate { pair, relation, log_odds, .. } in candidates {
            let is_denied = self.negatives.contains(&mentions[pair]);
            probabilities[pair].push((relation, if is_denied { 0.0 } else { probability(log_odds) }));
        }
        Ok(answers.into_iter().zip(probabilities).map(|(answer, own)| answer.checked(own)).collect())
    }

    fn shortlist(&self, pair: usize, mention: &Mention, answer: &Answer) -> Vec<Candidate<'_>> {
        let keys = keys_of(mention);
        let is_readable = self.checker.can_read([mention]);
        let mut room = [SHORTLIST_WITHOUT_EXAMPLES, SHORTLIST];
        let mut best_margin = None;
        let mut candidates = Vec::new();
        for relation in answer.nearest() {
            let has_examples = self.has_examples[relation];
            let room = &mut room[usize::from(has_examples)];
            if *room == 0 {
                continue;
            }
            let statement = self.filter.profiles[relation].statement.as_deref();
            let claim = statement.filter(|_| is_readable || !has_examples);
            let type_fit = self.filter.fit(relation, &keys);
            if type_fit <= WORST_FIT {
                continue;
            }
            *room -= 1;
            let margin = answer.margin(relation);
            let lag = if has_examples { *best_margin.get_or_insert(margin) - margin } else { 0.0 };
            let weights = self.weights(relation);
            // A symmetric relation is its own reverse.
            let objection = if self.filter.is_symmetric(relation) { 0.0 } else { answer.objection() };
            let weighed = [
                weights.bias,
                weights.surplus * margin.max(0.0),
                weights.shortfall * (-margin).max(0.0),
                weights.lag * lag,
                weights.objection * objection,
                weights.type_fit * type_fit,
                weights.distance * distance(mention),
            ];
            let log_odds = if claim.is_some() { weighed.iter().sum() } else { answer.log_odds(relation) };
            let claim = claim.map(|statement| Claim { mention: mention.clone(), statement });
            candidates.push(Candidate { pair, relation, claim, log_odds, entailment: -MOST_LOG_ODDS });
        }
        candidates
    }

    fn weigh_entailment(&self, candidates: &mut [Candidate]) -> Result<()> {
        let has_hope = |candidate: &Candidate| {
            candidate.log_odds + self.weights(candidate.relation).entailment * MOST_LOG_ODDS > HOPELESS
        };
        for (candidate, entailment) in self.ask(candidates, has_hope, Mention::clone)? {
            candidate.entailment = entailment;
        }
        for candidate in candidates.iter_mut().filter(|candidate| candidate.claim.is_some()) {
            candidate.log_odds += self.weights(candidate.relation).entailment * candidate.entailment;
        }
        Ok(())
    }

    /// A claim is doubted if its reverse is likelier. Of a symmetric relation, the likelier of the two counts.
    fn weigh_reverses(&self, candidates: &mut [Candidate]) -> Result<()> {
        let is_open = |&Candidate { relation, log_odds, entailment, .. }: &Candidate| {
            if self.filter.is_symmetric(relation) {
                log_odds + self.weights(relation).entailment * (MOST_LOG_ODDS - entailment) > HOPELESS
            } else {
                log_odds > HOPELESS && entailment > PLAINLY_FALSE
            }
        };
        for (candidate, reversed) in self.ask(candidates, is_open, Mention::reversed)? {
            let weights = self.weights(candidate.relation);
            let is_symmetric = self.filter.is_symmetric(candidate.relation);
            let weight = if is_symmetric { weights.entailment } else { weights.reversal };
            candidate.log_odds += weight * (reversed - candidate.entailment).max(0.0);
        }
        Ok(())
    }

    /// The chosen candidates, each with the checker's log odds of its statement about `pair_of` its pair.
    fn ask<'c, 'a>(
        &self,
        candidates: &'c mut [Candidate<'a>],
        is_chosen: impl Fn(&Candidate) -> bool,
        pair_of: fn(&Mention) -> Mention,
    ) -> Result<Vec<(&'c mut Candidate<'a>, f32)>> {
        let chosen: Vec<_> = candidates
            .iter_mut()
            .filter(|candidate| candidate.claim.is_some() && is_chosen(candidate))
            .collect();
        let own_claims = chosen.iter().filter_map(|candidate| candidate.claim.as_ref());
        let claims: Vec<_> =
            own_claims.map(|claim| Claim { mention: pair_of(&claim.mention), ..*claim }).collect();
        let log_odds = self.checker.judge(&claims)?.into_iter();
        Ok(chosen.into_iter().zip(log_odds.map(|value| value.clamp(-MOST_LOG_ODDS, MOST_LOG_ODDS))).collect())
    }

    fn weights(&self, relation: usize) -> &Weights {
        if self.has_examples[relation] { &self.weights_with_examples } else { &Weights::WITHOUT_EXAMPLES }
    }
}

fn distance(mention: &Mention) -> f32 {
    const MOST_WORDS: usize = 40;
    let words = mention.between().unwrap_or_default().split_whitespace();
    (words.filter(|word| word.contains(char::is_alphanumeric)).take(MOST_WORDS).count() as f32).ln_1p()
}
