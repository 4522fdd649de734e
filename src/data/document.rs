//! A text with typed entities and the relations between them. Every input format is read into this.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::Mention;

/// The most entities that a sentence may list: every ordered pair of them is scored.
pub const MAX_ENTITIES: usize = 64;
/// The same for an annotated document.
const MAX_ANNOTATED_ENTITIES: usize = 512;
/// The most places at which a document's entities may stand, all together.
const MAX_PLACES: usize = 2048;

/// A text, its entities and, if it is annotated, the facts that it states about them.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    text: Arc<str>,
    entities: Vec<Entity>,
    pairing: Pairing,
    facts: Option<Vec<Fact>>,
    /// The facts' numbers, by the places of their head and tail.
    facts_at: HashMap<[Range<usize>; 2], Vec<usize>>,
}

/// Something that a text names.
#[derive(Clone, Debug, PartialEq)]
pub struct Entity {
    /// The bytes at which the text names it, once or more.
    pub places: Vec<Range<usize>>,
    /// Its type, such as `person`, if the input gives one.
    pub kind: Option<String>,
}

/// A relation that holds between two of a document's entities.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// The subject's number among the entities.
    pub head: usize,
    /// The object's.
    pub tail: usize,
    /// The relation's label.
    pub relation: String,
}

/// Which pairs of a document are in question.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Pairing {
    HeadAndTail,
    /// Each place of each entity, with each place of each other entity.
    EveryPlace,
    /// Each ordered pair of entities once, where they stand nearest to each other.
    NearestPlaces,
}

impl Document {
    pub(super) fn pair(text: &str, head: Range<usize>, tail: Range<usize>) -> Result<Self, String> {
        let entities = vec![Entity::new(text, vec![head], None)?, Entity::new(text, vec![tail], None)?];
        Ok(Self::new(text, entities, Pairing::HeadAndTail))
    }

    fn new(text: &str, entities: Vec<Entity>, pairing: Pairing) -> Self {
        Self { text: text.into(), entities, pairing, facts: None, facts_at: HashMap::new() }
    }

    /// The text, without any marks. Tokens are joined by spaces.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The entities. Of a single pair, the head is first.
    pub fn entities(&self) -> &[Entity] {
        &self.entities
    }

    /// If the document is annotated, all that holds between its entities.
    pub fn facts(&self) -> Option<&[Fact]> {
        self.facts.as_deref()
    }

    /// Every pair that is in question.
    pub fn mentions(&self) -> impl Iterator<Item = Mention> {
        let count = self.entities.len();
        let related_to_itself: BTreeSet<_> =
            self.facts.iter().flatten().filter(|fact| fact.head == fact.tail).map(|fact| fact.head).collect();
        let pairs = (0..count).flat_map(move |head| (0..count).map(move |tail| (head, tail)));
        let pairs = pairs.filter(move |(head, tail)| match self.pairing {
            Pairing::HeadAndTail => head < tail,
            _ => head != tail || related_to_itself.contains(head),
        });
        pairs.flat_map(move |(head, tail)| {
            let places = match self.pairing {
                Pairing::NearestPlaces => vec![self.nearest_places(head, tail)],
                _ => self.all_places(head, tail).collect(),
            };
            let types = [head, tail].map(|entity| self.entities[entity].kind.as_deref());
            places.into_iter().map(move |places| Mention::within(self.text.clone(), places).with_types(types))
        })
    }

    /// Gives a single pair its head's and its tail's type.
    pub(super) fn with_types(mut self, types: [Option<&str>; 2]) -> Self {
        if self.is_one_pair() {
            for (entity, kind) in self.entities.iter_mut().zip(types) {
                entity.kind = kind.map(String::from);
            }
        }
        self
    }

    pub(super) fn is_one_pair(&self) -> bool {
        self.pairing == Pairing::HeadAndTail
    }

    /// The labels of the facts about one of its [mentions](Self::mentions).
    pub(super) fn labels_of(&self, mention: &Mention) -> Vec<&str> {
        let facts = self.facts().unwrap_or_default();
        let numbers = mention.spans().and_then(|places| self.facts_at.get(places));
        numbers.into_iter().flatten().map(|&number| facts[number].relation.as_str()).collect()
    }

    /// What an entity is first called.
    pub(super) fn name_of(&self, entity: &Entity) -> &str {
        &self.text[entity.places[0].clone()]
    }

    fn all_places(&self, head: usize, tail: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
        let tails = &self.entities[tail].places;
        let heads = self.entities[head].places.iter();
        heads.flat_map(move |head| tails.iter().map(move |tail| [head.clone(), tail.clone()]))
    }

    /// Places that overlap are the last choice, since one name may be part of the other.
    fn nearest_places(&self, head: usize, tail: usize) -> [Range<usize>; 2] {
        let nearest = self.all_places(head, tail).min_by_key(|places| gap(places).unwrap_or(usize::MAX));
        nearest.expect("an entity has a place")
    }
}

/// The bytes between two places, or `None` if they overlap.
pub(super) fn gap([head, tail]: &[Range<usize>; 2]) -> Option<usize> {
    head.start.max(tail.start).checked_sub(head.end.min(tail.end))
}

impl Entity {
    fn new(text: &str, places: Vec<Range<usize>>, kind: Option<&str>) -> Result<Self, String> {
        if places.is_empty() || !places.iter().all(|place| Mention::is_entity(text, place)) {
            return Err("an entity is empty".into());
        }
        Ok(Self { places, kind: kind.map(String::from) })
    }
}

/// A document that is being read.
pub(super) struct Draft<'a> {
    text: &'a str,
    entities: Vec<Entity>,
    numbers: HashMap<Vec<Range<usize>>, usize>,
    places: usize,
    facts: Vec<Fact>,
}

impl<'a> Draft<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, entities: Vec::new(), numbers: HashMap::new(), places: 0, facts: Vec::new() }
    }

    pub fn require_room(entities: usize, places: usize) -> Result<(), String> {
        if entities > MAX_ANNOTATED_ENTITIES || places > MAX_PLACES {
            return Err(format!(
                "a document may have {MAX_ANNOTATED_ENTITIES} entities, at {MAX_PLACES} places; split this one"
            ));
        }
        Ok(())
    }

    /// The number of the entity at these places, which is added if it is new.
    pub fn entity(&mut self, places: Vec<Range<usize>>, kind: Option<&str>) -> Result<usize, String> {
        if let Some(&number) = self.numbers.get(&places) {
            return Ok(number);
        }
        self.places += places.len();
        Self::require_room(self.entities.len() + 1, self.places)?;
        self.numbers.insert(places.clone(), self.entities.len());
        self.entities.push(Entity::new(self.text, places, kind)?);
        Ok(self.entities.len() - 1)
    }

    pub fn relate(&mut self, head: usize, relation: &str, tail: usize) {
        self.facts.push(Fact { head, tail, relation: relation.trim().into() });
    }

    /// A sentence that only lists its entities.
    pub fn listed(self) -> Result<Document, String> {
        if self.places > MAX_ENTITIES {
            let count = self.places;
            return Err(format!(
                "the sentence's entities stand at {count} places, and the limit is {MAX_ENTITIES}"
            ));
        }
        Ok(Document::new(self.text, self.entities, Pairing::EveryPlace))
    }

    /// Without `has_relations`, the input says nothing about relations, which differs from saying that none holds.
    pub fn annotated(self, has_relations: bool) -> Document {
        let mut document = Document::new(self.text, self.entities, Pairing::NearestPlaces);
        let mut by_pair = HashMap::<_, Vec<_>>::new();
        for (number, fact) in self.facts.iter().enumerate() {
            by_pair.entry((fact.head, fact.tail)).or_default().push(number);
        }
        for ((head, tail), numbers) in by_pair {
            let places = document.nearest_places(head, tail);
            let at_places = document.facts_at.entry(places).or_default();
            at_places.extend(numbers);
            at_places.sort_unstable();
        }
        document.facts = has_relations.then_some(self.facts);
        document
    }
}
