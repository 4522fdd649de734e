//! What is allowed in a store's examples, but is more often a mistake than meant.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::Examples;
use super::examples::Example;
use super::knowledge::Knowledge;
use crate::data::{NearMisses, Relation, cuts_a_word, nearest_label};
use crate::encoder::Tokenizer;

/// Of each kind.
const MOST_NOTES: usize = 5;

/// New labels that are nearly an earlier one.
pub fn near_misses(knowledge: &Knowledge, known_before: usize) -> Vec<String> {
    let mut earlier = NearMisses::default();
    let mut notes = Vec::new();
    for (number, class) in knowledge.relations.iter().enumerate() {
        let label = &class.relation.id;
        if let Some(known) = earlier.get(label).filter(|_| number >= known_before) {
            notes.push(format!(
                "the new relation {label:?} is spelt much like {known:?}; if they are one, `relata rename` merges them"
            ));
        }
        earlier.insert(label);
    }
    abridged(notes, "new relations are spelt much like another")
}

/// Rows of a file of descriptions that are for no relation of the store.
pub fn unused_descriptions(knowledge: &Knowledge, examples: &Examples) -> Vec<String> {
    let labels = || knowledge.relations.iter().map(|class| class.relation.id.as_str());
    let keys: HashSet<_> = labels().map(Relation::key).collect();
    let mut near = NearMisses::default();
    labels().for_each(|label| near.insert(label));
    let is_used = |Relation { id, name, .. }: &Relation| {
        Relation::is_none(id) || [id, name].into_iter().any(|label| keys.contains(&Relation::key(label)))
    };
    let mut notes = Vec::new();
    for (path, relations) in &examples.files {
        let mut unused: Vec<_> = relations.iter().filter(|relation| !is_used(relation)).collect();
        unused.sort_by_cached_key(|relation| near.get(&relation.id).is_none());
        for (index, Relation { id, .. }) in unused.into_iter().enumerate() {
            let nearest = (index < MOST_NOTES).then(|| near.get(id).or_else(|| nearest_label(id, labels())));
            let nearest = nearest.flatten().unwrap_or_default();
            notes.push(format!(
                "{}: the description of {id:?} was not used, since the store has no such relation; the nearest is {nearest:?}",
                path.display()
            ));
        }
    }
    abridged(notes, "descriptions were not used")
}

/// Entities that are part of a word. Offsets alone may not say so, but marks or a name may.
pub fn cut_words(examples: &Examples) -> Option<String> {
    let cut_entity = |example: &Example| {
        let text = example.mention.text();
        let span = example.mention.spans()?.iter().find(|span| cuts_a_word(text, span))?;
        Some(example.blame(format!(
            "the entity {:?} is only part of a word, and was learned so",
            &text[span.clone()]
        )))
    };
    let mut found = examples.items.iter().filter_map(cut_entity);
    Some(with_others(found.next()?.to_string(), found.count()))
}

/// Pairs that a document leaves unlabelled, and whose label from an earlier `learn` therefore stays.
pub fn earlier_labels(knowledge: &Knowledge, examples: &Examples) -> Option<String> {
    let mut stored = HashMap::new();
    for class in &knowledge.relations {
        stored.extend(class.examples.iter().map(|example| (&example.mention, &class.relation.id)));
    }
    for example in examples.items.iter().filter(|example| example.label.is_some()) {
        stored.remove(&example.mention);
    }
    let mut found =
        examples.items.iter().filter_map(|example| Some((example, stored.get(&example.mention)?)));
    let (example, label) = found.next()?;
    let note = example.blame(format!(
        "{:?} and {:?} have no label here, and keep their earlier one, {label:?}; to take it back, label them no_relation",
        example.mention.head(),
        example.mention.tail()
    ));
    Some(with_others(note.to_string(), found.count()))
}

pub fn unreadable(examples: &Examples, tokenizer: &Tokenizer) -> Option<String> {
    let found: Vec<_> =
        examples.items.par_iter().filter(|example| tokenizer.is_unreadable(example.mention.text())).collect();
    Some(with_others(found.first()?.blame(Tokenizer::UNREADABLE).to_string(), found.len() - 1))
}

fn with_others(note: String, others: usize) -> String {
    if others == 0 { note } else { format!("{note} (other examples like it: {others})") }
}

fn abridged(mut notes: Vec<String>, what: &str) -> Vec<String> {
    if notes.len() > MOST_NOTES {
        let more = notes.split_off(MOST_NOTES).len();
        notes.push(format!("{more} more {what}"));
    }
    notes
}
