//! Which types of entity a relation joins, and how well a pair fits them.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::data::Mention;
use crate::language::{is_standard_type, type_key};

/// A pair that fits worse than this is not considered.
pub const WORST_FIT: f32 = -4.0;

/// How often each type was seen, by its key.
type Tally = BTreeMap<String, usize>;

/// The types of a relation's heads, or of its tails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Side {
    /// Those that the examples give, or the user lists.
    given: Tally,
    /// Whether the user lists them, so that there are no others.
    is_listed: bool,
    /// Those that the finder gives the examples.
    found: Tally,
}

impl Side {
    pub fn new<'a>(listed: &'a [String], given: Vec<&'a str>, found: Vec<&str>) -> Self {
        let is_listed = !listed.is_empty();
        let given = if is_listed { listed.iter().map(String::as_str).collect() } else { given };
        Self { given: tally(given), is_listed, found: tally(found) }
    }

    /// For people to read.
    pub fn names(&self) -> Vec<String> {
        let tally = if self.given.is_empty() { &self.found } else { &self.given };
        tally.keys().cloned().collect()
    }
}

fn tally(types: Vec<&str>) -> Tally {
    let mut tally = Tally::new();
    for kind in types {
        *tally.entry(type_key(kind)).or_default() += 1;
    }
    tally
}

/// The types that a store has met. Any other may be another name for one of them, and says nothing.
#[derive(Clone, Default)]
pub struct KnownTypes {
    given: HashSet<String>,
    found: HashSet<String>,
}

/// The keys of a pair's types.
pub type TypeKeys = [Option<String>; 2];

pub fn keys_of(mention: &Mention) -> TypeKeys {
    mention.types().map(|kind| kind.map(type_key))
}

impl KnownTypes {
    pub fn new<'a>(
        sides: impl Iterator<Item = &'a Side>,
        negatives: impl Iterator<Item = &'a Mention>,
    ) -> Self {
        let mut known = Self::default();
        for side in sides {
            known.given.extend(side.given.keys().cloned());
            known.found.extend(side.found.keys().cloned());
        }
        known.given.extend(negatives.flat_map(keys_of).flatten());
        known
    }

    /// The logarithm of how much rarer a relation is between these types than between its usual ones.
    pub fn fit(&self, sides: &[Side; 2], keys: &TypeKeys) -> f32 {
        sides.iter().zip(keys).filter_map(|(side, key)| self.side_fit(side, key.as_deref()?)).sum()
    }

    fn side_fit(&self, side: &Side, key: &str) -> Option<f32> {
        let is_standard =
            |tally: &Tally| is_standard_type(key) && tally.keys().all(|own| is_standard_type(own));
        let speaks_of = |tally: &Tally, known: &HashSet<_>| {
            !tally.is_empty() && (known.contains(key) || is_standard(tally))
        };
        // A start-up is an organisation, which only the finder's tally can tell.
        let prefers_found = !is_standard(&side.given) && is_standard(&side.found) && !side.found.is_empty();
        if side.is_listed && side.given.contains_key(key) {
            Some(0.0)
        } else if speaks_of(&side.given, &self.given) && !prefers_found {
            Some(if side.is_listed { 2.0 * WORST_FIT } else { log_share(&side.given, key) })
        } else {
            speaks_of(&side.found, &self.found).then(|| log_share(&side.found, key))
        }
    }
}

/// The more the examples differ, the likelier a type is that none of them has.
fn log_share(tally: &Tally, key: &str) -> f32 {
    let unseen = 0.05 + 0.5 * (tally.len() - 1) as f32;
    let commonest = tally.values().copied().max().unwrap_or_default();
    let count = tally.get(key).copied().unwrap_or_default();
    ((count as f32 + unseen) / (commonest as f32 + unseen)).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(side: Side, kind: &str) -> f32 {
        let sides = [side, Side::default()];
        KnownTypes::new(sides.iter(), [].iter()).fit(&sides, &[Some(type_key(kind)), None])
    }

    #[test]
    fn only_examples_that_agree_rule_a_type_out() {
        let given = |types: &[&'static str]| Side::new(&[], types.into(), Vec::new());
        assert_eq!(fit(given(&["Peop"; 5]), "PER"), 0.0);
        assert!(fit(given(&["Peop"; 5]), "ORG") < WORST_FIT);
        assert!((WORST_FIT..0.0).contains(&fit(given(&["Peop", "Peop", "Peop", "Loc", "Loc"]), "ORG")));
        assert!(fit(Side::new(&["person".into()], vec!["ORG"], Vec::new()), "ORG") < WORST_FIT);
    }

    #[test]
    fn types_of_another_scheme_are_compared_through_the_finder_or_not_at_all() {
        let start_ups = |found| Side::new(&[], vec!["start-up"; 5], vec!["ORG"; found]);
        assert_eq!([fit(start_ups(0), "PER"), fit(start_ups(5), "ORG"), fit(start_ups(5), "drug")], [0.0; 3]);
        assert!(fit(start_ups(5), "PER") < WORST_FIT);
    }
}
