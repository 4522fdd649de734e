//! What a store works out about one relation: how to state it, whether it is symmetric, and which types it joins.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::tools::Tools;
use super::types::Side;
use crate::Result;
use crate::data::{Mention, Relation};
use crate::language::{Checker, Claim, is_symmetric_name, joins_as_equals, wordings};
use crate::store::encode::spread;
use crate::store::knowledge::{Class, digest_of, sort_key};

/// How many of a relation's examples the models are asked about.
const MOST_EXAMPLES: usize = 8;
/// In log odds, how much better than the likeliest wording another must do.
const WORDING_LEAD: f32 = 1.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Of all that it was worked out from.
    pub digest: String,
    /// `None` if the relation cannot be checked, and is answered by nearness alone.
    pub statement: Option<String>,
    /// The untuned checker's mean log odds that the examples entail the statement, if there are both.
    pub understanding: Option<f32>,
    pub symmetric: bool,
    pub types: [Side; 2],
}

/// A relation's examples in a fixed order, and the pairs that the store has as no relation.
pub struct Evidence<'a> {
    relation: &'a Relation,
    examples: Vec<&'a Mention>,
    negatives: &'a HashSet<&'a Mention>,
}

impl<'a> Evidence<'a> {
    pub fn new(class: &'a Class, negatives: &'a HashSet<&'a Mention>) -> Self {
        let examples = class.sorted_examples().into_iter().map(|place| &class.examples[place].mention);
        Self { relation: &class.relation, examples: examples.collect(), negatives }
    }

    pub fn digest(&self, models: [&str; 2]) -> String {
        let relation = Relation { id: String::new(), ..self.relation.clone() };
        let examples: Vec<_> =
            self.examples.iter().map(|mention| (sort_key(mention), mention.types())).collect();
        digest_of([json!([models, relation, self.is_symmetric(), examples])])
    }

    pub fn profile(&self, digest: String, tools: &mut Tools) -> Result<Profile> {
        let sample: Vec<_> = spread(&self.examples, MOST_EXAMPLES).copied().collect();
        let symmetric = self.is_symmetric();
        let chosen = match &wordings(self.relation)[..] {
            [] => None,
            wordings => self.choose(wordings, &sample, symmetric, tools.checker()?)?,
        };
        let (statement, understanding) = chosen.unzip();
        let understanding = understanding.filter(|_| !sample.is_empty());
        let sample = if statement.is_some() { sample } else { Vec::new() };
        let found = tools.with_found_types(&sample)?;
        let side = |side: usize| {
            let sides = if symmetric { 0..2 } else { side..side + 1 };
            let types = |mention: &'a Mention| mention.types()[sides.clone()].to_vec();
            let given = self.examples.iter().copied().flat_map(types).flatten().collect();
            let found =
                found.iter().flat_map(|mention| mention.types()[sides.clone()].to_vec()).flatten().collect();
            Side::new([&self.relation.head_types, &self.relation.tail_types][side], given, found)
        };
        Ok(Profile { digest, statement, understanding, symmetric, types: [side(0), side(1)] })
    }

    /// The wording that best tells the examples from their reverses, and its mean log odds, if the checker can read them.
    fn choose(
        &self,
        wordings: &[String],
        sample: &[&Mention],
        symmetric: bool,
        checker: &Checker,
    ) -> Result<Option<(String, f32)>> {
        if !checker.can_read(sample.iter().copied()) {
            return Ok(None);
        }
        let mean = |statement: &str, pair_of: fn(&Mention) -> Mention| {
            let mentions = sample.iter().copied().map(pair_of);
            let log_odds =
                checker.judge(&mentions.map(|mention| Claim { mention, statement }).collect::<Vec<_>>())?;
            Ok::<_, crate::Error>(log_odds.iter().sum::<f32>() / log_odds.len().max(1) as f32)
        };
        let mut best = (f32::NEG_INFINITY, 0.0, &wordings[0]);
        for (place, wording) in wordings.iter().enumerate() {
            let own = mean(wording, Mention::clone)?;
            let reversed = if symmetric { 0.0 } else { mean(wording, Mention::reversed)? };
            let merit = own - 0.5 * reversed + if place == 0 { WORDING_LEAD } else { 0.0 };
            if merit > best.0 {
                best = (merit, own, wording);
            }
        }
        let (_, own, wording) = best;
        Ok(Some((wording.clone(), own)))
    }

    fn is_symmetric(&self) -> bool {
        let own: HashSet<_> = self.examples.iter().copied().collect();
        let often = |holds: &dyn Fn(&Mention) -> bool| {
            let count = self.examples.iter().filter(|mention| holds(mention)).count();
            count > 0 && 5 * count >= 2 * self.examples.len()
        };
        if let Some(given) = self.relation.symmetric {
            return given;
        }
        if often(&|mention| own.contains(&mention.reversed())) {
            return true;
        }
        let seems_so = often(&joins_as_equals) || is_symmetric_name(&self.relation.name);
        seems_so && !often(&|mention| self.negatives.contains(&mention.reversed()))
    }
}
