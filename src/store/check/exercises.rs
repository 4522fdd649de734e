//! The true and the false claims that a checker is tuned on, made from a store's examples and the lessons.

use std::collections::{BTreeMap, HashSet};

use rand::distr::weighted::WeightedIndex;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::lessons::lessons;
use super::profile::Profile;
use super::tools::Tools;
use super::types::{KnownTypes, WORST_FIT, keys_of};
use crate::Result;
use crate::data::Mention;
use crate::language::{Checker, Claim, Named, probability};
use crate::method::Random;
use crate::store::knowledge::{Knowledge, sort_key};

/// In each step: so many facts, claims about other pairs, and wrong claims about the facts' own pairs.
const FACTS: usize = 3;
const NEIGHBOURS: usize = 4;
const CONTRASTS: usize = 1;
/// And so many lessons, or twice as many in a step with nothing else.
const LESSONS: usize = 1;
/// Each fact is seen about this often, within the limits on steps.
const EPOCHS: usize = 5;
const FEWEST_STEPS: usize = 40;
const MOST_STEPS: usize = 400;
/// A false claim is drawn in proportion to this plus the probability that the checker gives it.
const LEAST_WEIGHT: f32 = 0.25;
/// A pair is claimed to have at most this many relations besides those of its sentence.
const MOST_OTHER_RELATIONS: usize = 6;
/// Of the other entities in an example's sentence, this many are paired with its own.
const MOST_OTHER_ENTITIES: usize = 6;

pub struct Exercises<'a> {
    profiles: &'a [Profile],
    known_types: &'a KnownTypes,
    /// The relations that are checked and have several phrasings. From only one, a checker would learn to refuse any other.
    relations: Vec<usize>,
    /// Every labelled pair and its relation.
    labelled: HashSet<(&'a Mention, usize)>,
    /// The relations of each text.
    by_text: BTreeMap<&'a str, Vec<usize>>,
    facts: Vec<(&'a Mention, usize)>,
    negatives: Vec<&'a Mention>,
    random: Random,
}

impl<'a> Exercises<'a> {
    pub fn new(
        knowledge: &'a Knowledge,
        profiles: &'a [Profile],
        known_types: &'a KnownTypes,
        seed: u64,
    ) -> Self {
        let mut relations = knowledge.sorted_relations();
        relations.retain(|&number| {
            profiles[number].statement.is_some() && knowledge.relations[number].is_varied()
        });
        let mut facts = Vec::new();
        let mut by_text = BTreeMap::<_, Vec<_>>::new();
        for &number in &relations {
            let class = &knowledge.relations[number];
            for place in class.sorted_examples() {
                let mention = &class.examples[place].mention;
                facts.push((mention, number));
                let own = by_text.entry(mention.text()).or_default();
                own.extend(Some(number).filter(|number| own.last() != Some(number)));
            }
        }
        let mut negatives: Vec<_> = knowledge.negatives.iter().map(|stored| &stored.mention).collect();
        negatives.sort_by_key(|mention| sort_key(mention));
        let mut random = Random::seed_from_u64(seed);
        // The first two streams are the encoder's.
        random.set_stream(2);
        let labelled = facts.iter().copied().collect();
        Self { profiles, known_types, relations, labelled, by_text, facts, negatives, random }
    }

    /// A batch for each step. The checker must not have been tuned yet.
    pub fn batches(mut self, tools: &mut Tools) -> Result<Vec<Vec<(Claim<'a>, bool)>>> {
        let mut lessons = lessons().cycle();
        if self.facts.is_empty() {
            let batch = |_| lessons.by_ref().take(2 * LESSONS).flatten().collect();
            return Ok((0..FEWEST_STEPS).map(batch).collect());
        }
        let steps = (EPOCHS * self.facts.len()).div_ceil(FACTS).clamp(FEWEST_STEPS, MOST_STEPS);
        let facts = self.facts_for(FACTS * steps);
        let pairs = self.other_pairs(&facts, tools)?;
        let mut neighbours: Vec<_> = pairs.iter().flat_map(|pair| self.claims_about(pair)).collect();
        let mut contrasts: Vec<_> =
            facts.iter().flat_map(|&(mention, number)| self.contrasts(mention, number)).collect();
        if neighbours.is_empty() {
            neighbours = contrasts.clone();
        }
        contrasts.shuffle(&mut self.random);
        let neighbours = self.hardest(neighbours, NEIGHBOURS * steps, tools.checker()?)?;

        let mut neighbours = neighbours.into_iter();
        let mut contrasts = contrasts.into_iter().cycle();
        let batch = |facts: &[(&Mention, usize)]| {
            let facts = facts.iter().map(|&(mention, number)| (self.claim(mention.clone(), number), true));
            let others = neighbours.by_ref().take(NEIGHBOURS).chain(contrasts.by_ref().take(CONTRASTS));
            let lessons = lessons.by_ref().take(LESSONS).flatten();
            facts.chain(others.map(|claim| (claim, false))).chain(lessons).collect()
        };
        Ok(facts.chunks(FACTS).map(batch).collect())
    }

    /// So many facts, in shuffled passes over them all.
    fn facts_for(&mut self, count: usize) -> Vec<(&'a Mention, usize)> {
        let mut drawn = Vec::new();
        while drawn.len() < count {
            self.facts.shuffle(&mut self.random);
            drawn.extend(&self.facts);
        }
        drawn.truncate(count);
        drawn
    }

    /// The examples of no relation. Where a fact's sentence has none, its other entities stand in.
    fn other_pairs(
        &mut self,
        facts: &[(&Mention, usize)],
        tools: &mut Tools,
    ) -> Result<Vec<(Mention, &'a str)>> {
        let most = 2 * NEIGHBOURS * facts.len() / FACTS;
        let mut pairs: Vec<_> = self
            .negatives
            .sample(&mut self.random, most)
            .map(|&mention| (mention.clone(), mention.text()))
            .collect();
        let annotated: HashSet<_> = self.negatives.iter().map(|mention| mention.text()).collect();
        let mut marked = self.facts.iter().map(|&(mention, _)| mention).collect::<Vec<_>>();
        marked.retain(|mention| {
            !annotated.contains(mention.text()) && mention.text().len() <= 2 * Checker::CONTEXT_BYTES
        });
        marked.truncate(facts.len());
        let entities = tools.entities(&marked.iter().map(|mention| mention.text()).collect::<Vec<_>>())?;
        for (mention, entities) in marked.into_iter().zip(entities) {
            pairs.extend(pairs_around(mention, &entities).into_iter().map(|pair| (pair, mention.text())));
        }
        Ok(pairs)
    }

    /// False claims that the pair's types allow.
    fn claims_about(&mut self, (pair, text): &(Mention, &str)) -> Vec<Claim<'a>> {
        let mut numbers = self.by_text.get(text).cloned().unwrap_or_default();
        let others: Vec<_> = self.relations.sample(&mut self.random, MOST_OTHER_RELATIONS).copied().collect();
        numbers.extend(others.into_iter().filter(|other| !numbers.contains(other)).collect::<Vec<_>>());
        numbers.into_iter().filter_map(|number| self.false_claim(pair.clone(), number, true)).collect()
    }

    /// A fact the wrong way round, and its pair with another relation.
    fn contrasts(&mut self, mention: &Mention, number: usize) -> Vec<Claim<'a>> {
        let other = *self.relations.choose(&mut self.random).expect("the fact has a relation");
        let claims = [
            self.false_claim(mention.reversed(), number, false),
            self.false_claim(mention.clone(), other, false),
        ];
        claims.into_iter().flatten().collect()
    }

    fn false_claim(&self, pair: Mention, number: usize, must_fit: bool) -> Option<Claim<'a>> {
        let profile = &self.profiles[number];
        let is_true = self.labelled.contains(&(&pair, number))
            || profile.symmetric && self.labelled.contains(&(&pair.reversed(), number));
        let fits = !must_fit || self.known_types.fit(&profile.types, &keys_of(&pair)) > WORST_FIT;
        (fits && !is_true && pair.head() != pair.tail()).then(|| self.claim(pair, number))
    }

    fn claim(&self, mention: Mention, number: usize) -> Claim<'a> {
        Claim {
            mention,
            statement: self.profiles[number].statement.as_deref().expect("the relation is checked"),
        }
    }

    /// Draws claims, and more often those that the checker believes.
    fn hardest(
        &mut self,
        mut claims: Vec<Claim<'a>>,
        count: usize,
        checker: &Checker,
    ) -> Result<Vec<Claim<'a>>> {
        claims.shuffle(&mut self.random);
        claims.truncate(2 * count);
        let weights =
            checker.judge(&claims)?.into_iter().map(|log_odds| probability(log_odds) + LEAST_WEIGHT);
        let Ok(weights) = WeightedIndex::new(weights) else { return Ok(Vec::new()) };
        Ok((0..count).map(|_| claims[self.random.sample(&weights)].clone()).collect())
    }
}

/// Each of a marked pair's entities with each other entity of its sentence, either way round.
fn pairs_around(mention: &Mention, entities: &[Named]) -> Vec<Mention> {
    let spans = mention.spans().expect("a store's mentions have spans");
    let is_other = |named: &&Named| {
        let name = &mention.text()[named.bytes.clone()];
        let is_same = |own: &str| own.contains(name) || name.contains(own);
        !spans.iter().any(|span| named.overlaps(span)) && !is_same(mention.head()) && !is_same(mention.tail())
    };
    let mut pairs = Vec::new();
    for other in entities.iter().filter(is_other).take(MOST_OTHER_ENTITIES) {
        for (span, given) in spans.iter().zip(mention.types()) {
            let found =
                entities.iter().rfind(|named| named.overlaps(span)).and_then(|named| named.kind.as_deref());
            let pair = Mention::within(mention.text().into(), [span.clone(), other.bytes.clone()]);
            let pair = pair.with_types([given.or(found), other.kind.as_deref()]);
            pairs.extend([pair.reversed(), pair]);
        }
    }
    pairs
}
