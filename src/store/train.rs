//! Training a store's encoder on all of its examples.

use rand::SeedableRng;
use rayon::prelude::*;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::knowledge::{Class, Knowledge, sort_key};
use super::{StoreConfig, Watcher};
use crate::Result;
use crate::encoder::{Encoder, Template};
use crate::method::{Lesson, Random, Task};

/// A digest of all that decides the outcome of training, or `None` if there would be no training.
pub fn digest(config: &StoreConfig, knowledge: &Knowledge) -> Option<String> {
    // A lone relation has nothing to be told apart from.
    if knowledge.relations.len() < 2 || config.method.training().epochs == 0 {
        return None;
    }
    let mut hasher = Sha256::new_with_prefix(json!(config).to_string());
    for number in knowledge.sorted_relations() {
        let class = &knowledge.relations[number];
        let examples: Vec<_> = class
            .sorted_examples()
            .into_iter()
            .map(|place| sort_key(&class.examples[place].mention))
            .collect();
        hasher.update(json!([class.relation.meaning(), examples]).to_string());
    }
    Some(hex::encode(hasher.finalize()))
}

/// The examples are all one task. Returns the steps taken.
pub fn train(
    encoder: &Encoder,
    config: &StoreConfig,
    knowledge: &Knowledge,
    template: &Template,
    watcher: &impl Watcher,
) -> Result<usize> {
    let order = knowledge.sorted_relations();
    let lessons_of = |is_reversed: bool| -> Result<Vec<_>> {
        order.iter().map(|&number| lesson(&knowledge.relations[number], is_reversed, template)).collect()
    };
    let lessons = lessons_of(false)?;
    let reversed = if config.method.needs_reversed_pairs() { lessons_of(true)? } else { Vec::new() };
    let task = Task::new(&lessons).with_reversed(&reversed);
    let mut random = Random::seed_from_u64(config.seed);
    // The first stream drew the first weights.
    random.set_stream(1);
    config.for_store()?.train(encoder, &task, random, &mut |done, steps| watcher.step(done, steps))
}

fn lesson(class: &Class, is_reversed: bool, template: &Template) -> Result<Lesson> {
    let sequence = |place: usize| {
        let mention = &class.examples[place].mention;
        if is_reversed { template.mention(&mention.reversed()) } else { template.mention(mention) }
    };
    let examples = class.sorted_examples().into_par_iter().map(sequence).collect::<Result<_>>()?;
    Ok(Lesson { description: class.description(template)?, examples })
}
