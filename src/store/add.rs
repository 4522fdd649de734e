//! Taking examples and descriptions in among those that a store has.

use std::collections::{HashMap, HashSet};

use super::Examples;
use super::examples::Example;
use super::knowledge::{Class, Knowledge, StoredExample};
use crate::data::{Glossary, LabelIndex, Mention, Relation, parse_statement};
use crate::language::wordings;
use crate::{Error, Result};

/// What became of the examples that a store was given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// How many of its relations it knew before. They come first.
    pub known_before: usize,
    /// For each relation, how many examples were added.
    pub added: Vec<usize>,
    /// How many it had already.
    pub repeated: usize,
    /// How many changed a pair's label to no relation, or from it.
    pub corrected: usize,
    /// How many gave a pair a further relation.
    pub ambiguous: usize,
}

/// A relation's number, or none.
type Label = Option<usize>;

impl Knowledge {
    /// A pair may have several relations. It cannot also have none, so there the later label wins, unless a document
    /// only left the pair unlabelled.
    pub fn add(&mut self, examples: &Examples) -> Result<Changes> {
        examples.items.iter().try_for_each(Example::check)?;
        let mut changes = Changes { known_before: self.relations.len(), ..Changes::default() };
        let mut numbers = self.numbers();
        let mut labels = HashMap::<Mention, Vec<Label>>::new();
        for (label, list) in self.lists() {
            list.iter().for_each(|stored| labels.entry(stored.mention.clone()).or_default().push(label));
        }
        let mut retyped = HashSet::new();
        for example in &examples.items {
            let label = example.label.as_deref().and_then(|label| self.number_of(label, &mut numbers));
            let earlier = labels.entry(example.mention.clone()).or_default();
            if example.label.is_none() && earlier.iter().any(Option::is_some) {
                continue;
            }
            if earlier.contains(&label) {
                if example.mention.types() != [None; 2] {
                    retyped.replace(&example.mention);
                }
                changes.repeated += 1;
                continue;
            }
            if earlier.first().is_some_and(|earlier| earlier.is_none() || label.is_none()) {
                for number in earlier.drain(..).flatten() {
                    self.relations[number].reversed.clear();
                }
                changes.corrected += 1;
            }
            changes.ambiguous += usize::from(!earlier.is_empty());
            earlier.push(label);
            label.inspect(|&number| self.relations[number].reversed.clear());
            let list = label.map_or(&mut self.negatives, |number| &mut self.relations[number].examples);
            list.push(StoredExample { mention: example.mention.clone(), vector: Vec::new() });
        }
        for (label, list) in self.lists() {
            // Each label is used up by the first example that has it.
            list.retain(|stored| {
                labels
                    .get_mut(&stored.mention)
                    .is_some_and(|labels| labels.extract_if(.., |&mut other| other == label).count() > 0)
            });
            for stored in list {
                retyped.get(&stored.mention).inspect(|&&typed| stored.mention = typed.clone());
            }
        }
        self.add_stated(examples, &mut numbers)?;

        if self.relations.is_empty() {
            return Err(Error::Input(
                "there is no example of any relation, so there is nothing to learn".into(),
            ));
        }
        self.describe(examples)?;
        if let Some(Class { relation: Relation { id, .. }, .. }) = self
            .relations
            .iter()
            .find(|class| class.examples.is_empty() && class.relation.statement.is_empty())
        {
            return Err(Error::Input(format!(
                "no example of {id:?} would be left; `relata forget` removes a relation"
            )));
        }
        changes.added = self
            .relations
            .iter()
            .map(|class| class.examples.iter().filter(|stored| stored.vector.is_empty()).count())
            .collect();
        Ok(changes)
    }

    /// A statement is enough to make a relation. If there would be no relation at all, so is a name.
    fn add_stated(&mut self, examples: &Examples, numbers: &mut LabelIndex) -> Result<()> {
        let takes_names = self.relations.is_empty() && examples.items.is_empty();
        for relation in &examples.described {
            let is_known = [&relation.id, &relation.name].iter().any(|label| numbers.get(label).is_some());
            if is_known || Relation::is_none(&relation.id) || relation.statement.is_empty() && !takes_names {
                continue;
            }
            let statement = wordings(relation).into_iter().next().ok_or_else(|| {
                let id = &relation.id;
                Error::Input(format!(
                    "{id:?} needs examples, or a statement such as \"{{head}} works for {{tail}}\""
                ))
            })?;
            numbers.insert(&relation.id, self.relations.len());
            self.relations.push(Class::new(Relation { statement, ..relation.clone() }));
        }
        Ok(())
    }

    /// A label's relation, which is added if it is new.
    fn number_of(&mut self, label: &str, numbers: &mut LabelIndex) -> Label {
        if let Some(number) = numbers.get(label) {
            return Some(number);
        }
        if Relation::is_none(label) {
            return None;
        }
        numbers.insert(label, self.relations.len());
        self.relations.push(Class::new(Relation::labelled(label)));
        Some(self.relations.len() - 1)
    }

    fn lists(&mut self) -> impl Iterator<Item = (Label, &mut Vec<StoredExample>)> {
        (0..)
            .map(Some)
            .zip(self.relations.iter_mut().map(|class| &mut class.examples))
            .chain([(None, &mut self.negatives)])
    }

    fn describe(&mut self, examples: &Examples) -> Result<()> {
        let labels: Vec<_> = self.relations.iter().map(|class| &class.relation.id).collect();
        for (path, listed) in &examples.files {
            Relation::require_some_described(path, listed, &labels)?;
        }
        for (relations, replaces) in [(&examples.described, true), (&examples.fallbacks, false)] {
            let glossary: Glossary = merged(relations)?.into_iter().collect();
            for class in &mut self.relations {
                let given = glossary.get(&class.relation.id);
                if let Some(given) = given.filter(|_| replaces || class.relation.description.is_empty()) {
                    class.relation.update(given);
                    class.vector.clear();
                    if class.examples.is_empty() {
                        class.stand_in.clear();
                        class.reversed.clear();
                    }
                }
            }
        }
        Ok(())
    }
}

/// One for each label, with all that is said of it. What is said later wins.
fn merged(relations: &[Relation]) -> Result<Vec<Relation>> {
    let mut all = Vec::<Relation>::new();
    let mut numbers = HashMap::new();
    for relation in relations.iter().filter(|relation| relation.is_described()) {
        let number = *numbers.entry(Relation::key(&relation.id)).or_insert(all.len());
        if number == all.len() {
            all.push(relation.clone());
        }
        all[number].update(relation);
        if !relation.statement.is_empty() {
            all[number].statement = parse_statement(&relation.statement).map_err(Error::Input)?;
        }
    }
    Ok(all)
}
