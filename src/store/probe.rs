//! Catching a training that has made a store plainly worse on its own examples.
//!
//! An example is recognised if it is nearer to its relation's other examples than to any other relation.

use super::encode::spread;
use super::knowledge::{Knowledge, StoredExample};
use crate::encoder::{Encoder, Template};
use crate::method::parts::labelled::{Recognised, recognised};
use crate::{Error, Result};

const MOST_RELATIONS: usize = 64;
/// For each relation.
const MOST_EXAMPLES: usize = 8;

/// Some of a store's examples, and how many of them were recognised before training.
pub struct Probe {
    /// A relation's number, and its examples' places.
    sample: Vec<(usize, Vec<usize>)>,
    before: Recognised,
    /// What recognised them.
    rival: &'static str,
}

impl Probe {
    /// Measures the encoder that training starts from.
    pub fn of_encoder(knowledge: &Knowledge, encoder: &Encoder, template: &Template) -> Result<Self> {
        let sample = sample(knowledge, |_| true);
        let examples = sample.iter().flat_map(|(number, places)| {
            places
                .iter()
                .map(|&place| template.mention(&knowledge.relations[*number].examples[place].mention))
        });
        let sequences: Vec<_> = examples.collect::<Result<_>>()?;
        let values = encoder.encode(&sequences.iter().collect::<Vec<_>>())?.to_f32()?;
        let mut rows = values.chunks(encoder.width());
        let vectors: Vec<_> =
            sample.iter().map(|(_, places)| rows.by_ref().take(places.len()).collect()).collect();
        Ok(Self { before: recognised(&vectors)?, sample, rival: "the untrained model" })
    }

    /// Measures the store as it is, on the examples that it had already.
    pub fn of_store(knowledge: &Knowledge) -> Result<Self> {
        let sample = sample(knowledge, |stored| !stored.vector.is_empty());
        Ok(Self { before: measure(knowledge, &sample)?, sample, rival: "the store as it is" })
    }

    /// Fails if the vectors that `knowledge` has now do much worse.
    pub fn require_no_worse(&self, knowledge: &Knowledge) -> Result<()> {
        let Recognised { right: before, all } = self.before;
        let after = measure(knowledge, &self.sample)?.right;
        // A fifth of the examples, and three standard deviations of a count of coin tosses.
        let plain_loss = f64::max(0.2 * all as f64, 1.5 * (all as f64).sqrt());
        if before <= after || ((before - after) as f64) < plain_loss {
            return Ok(());
        }
        Err(Error::Config(format!(
            "after this training the store recognised {after} of {all} of its own examples, where {} recognises \
             {before}, so nothing was changed; check learning_rate and epochs, or use --no-train",
            self.rival
        )))
    }
}

fn sample(knowledge: &Knowledge, is_eligible: impl Fn(&StoredExample) -> bool) -> Vec<(usize, Vec<usize>)> {
    let mut relations = Vec::new();
    for number in knowledge.sorted_relations() {
        let class = &knowledge.relations[number];
        let mut places = class.sorted_examples();
        places.retain(|&place| is_eligible(&class.examples[place]));
        if !places.is_empty() {
            relations.push((number, spread(&places, MOST_EXAMPLES).copied().collect()));
        }
    }
    spread(&relations, MOST_RELATIONS).cloned().collect()
}

/// In the first representation, which is the one that training changes most.
fn measure(knowledge: &Knowledge, sample: &[(usize, Vec<usize>)]) -> Result<Recognised> {
    let width = knowledge.background.len() / knowledge.representations;
    let vectors = sample.iter().map(|(number, places)| {
        places.iter().map(|&place| &knowledge.relations[*number].examples[place].vector[..width]).collect()
    });
    recognised(&vectors.collect::<Vec<_>>())
}
