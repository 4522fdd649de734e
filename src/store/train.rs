//! Training a store's encoder on all of its examples.

use rand::SeedableRng;
use rayon::prelude::*;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::knowledge::{Class, Knowledge, sort_key};
use super::{StoreConfig, Watcher};
use crate::Result;
use crate::encoder::{Encoder, Template};
use crate::method::{Lesson, Random, Sirus};

/// A digest of all that decides the outcome of training, or `None` if there would be no training.
pub fn digest(config: &StoreConfig, knowledge: &Knowledge) -> Option<String> {
    // A lone relation has nothing to be told apart from.
    if knowledge.relations.len() < 2 || config.sirus.epochs == 0 {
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
        hasher.update(json!([class.meaning(), examples]).to_string());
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
    let mut lessons = lessons_of(false)?;
    if config.has_mirrors() {
        lessons.extend(lessons_of(true)?);
    }
    let lessons: Vec<_> = lessons.iter().collect();
    let mut random = Random::seed_from_u64(config.seed);
    // The first stream drew the first weights.
    random.set_stream(1);
    let mut sirus = Sirus::resume(encoder, config.for_training(), random)?;
    let steps = sirus.steps_for(&lessons);
    sirus.train(&lessons, |done| watcher.step(done, steps))?;
    Ok(steps)
}

fn lesson(class: &Class, is_reversed: bool, template: &Template) -> Result<Lesson> {
    let sequence = |place: usize| {
        let mention = &class.examples[place].mention;
        if is_reversed { template.mention(&mention.reversed()) } else { template.mention(mention) }
    };
    let examples = class.sorted_examples().into_par_iter().map(sequence).collect::<Result<_>>()?;
    Ok(Lesson { description: class.description(template)?, examples })
}
