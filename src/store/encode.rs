//! Keeping a store's vectors up to date.

use rayon::prelude::*;

use super::Watcher;
use super::background::background_pair;
use super::knowledge::{Class, Knowledge, sort_key};
use crate::Result;
use crate::data::Mention;
use crate::encoder::{Encoder, Sequence, Template};
use crate::method::parts::classifier::require_finite;
use crate::method::parts::vectors::mean_direction;

const MOST_BACKGROUND_PAIRS: usize = 64;
/// For each relation.
const MOST_REVERSED_PAIRS: usize = 8;

impl Knowledge {
    /// Encodes all that is new, or everything if the encoder has changed.
    pub fn encode(
        &mut self,
        encoder: &Encoder,
        template: &Template,
        everything: bool,
        watcher: &impl Watcher,
    ) -> Result<()> {
        let is_due = |vector: &[f32]| everything || vector.is_empty();
        let reverse = |mention: &Mention| template.mention(&mention.reversed());
        let without_examples = self.relations.iter().filter(|class| class.examples.is_empty());
        let illustrations: Vec<_> = without_examples.filter_map(Class::illustration).collect();
        let stored = self.relations.iter().flat_map(|class| &class.examples);
        let mut mentions: Vec<_> = stored.map(|stored| &stored.mention).chain(&illustrations).collect();
        mentions.sort_by_key(|mention| sort_key(mention));
        let unrelated = |mention: &&Mention| {
            background_pair(mention)
                .and_then(|pair| template.mention(&pair).ok())
                .map_or_else(|| reverse(mention), Ok)
        };

        // In each representation, a vector is the mean direction of some sequences.
        let mut due =
            vec![(spread(&mentions, MOST_BACKGROUND_PAIRS).map(unrelated).collect(), &mut self.background)];
        let mut examples: Vec<_> = self.negatives.iter_mut().collect();
        for class in &mut self.relations {
            let description =
                is_due(&class.vector).then(|| class.description(template).map(|sequence| vec![sequence]));
            let sorted = class.sorted_examples();
            let illustration = class.examples.is_empty().then(|| class.illustration()).flatten();
            let Class { vector, reversed, examples: own, stand_in, .. } = class;
            due.extend(description.map(|description| (description, vector)));
            if is_due(reversed) {
                let sample = spread(&sorted, MOST_REVERSED_PAIRS).map(|&place| &own[place].mention);
                due.push((sample.chain(&illustration).map(reverse).collect(), reversed));
            }
            if let Some(illustration) = illustration.filter(|_| is_due(stand_in)) {
                due.push((template.mention(&illustration).map(|sequence| vec![sequence]), stand_in));
            }
            examples.extend(own);
        }
        examples.retain(|stored| is_due(&stored.vector));
        due.par_extend(examples.into_par_iter().map(|stored| {
            (template.mention(&stored.mention).map(|sequence| vec![sequence]), &mut stored.vector)
        }));

        let (groups, mut vectors): (Vec<_>, Vec<_>) = due.into_iter().unzip();
        let groups: Vec<Vec<Sequence>> = groups.into_iter().collect::<Result<_>>()?;
        let all = groups.iter().map(Vec::len).sum();
        let mut done = 0;
        // Several batches at a time.
        let step = encoder.batch_tokens() / 8;
        for (groups, vectors) in groups.chunks(step).zip(vectors.chunks_mut(step)) {
            encode_groups(encoder, self.representations, groups, vectors)?;
            done += groups.iter().map(Vec::len).sum::<usize>();
            watcher.encoded(done, all);
        }
        Ok(())
    }
}

/// Sets each vector to its group's mean direction in each representation. That of an empty group is zero.
fn encode_groups(
    encoder: &Encoder,
    representations: usize,
    groups: &[Vec<Sequence>],
    vectors: &mut [&mut Vec<f32>],
) -> Result<()> {
    vectors.iter_mut().for_each(|vector| vector.clear());
    for representation in
        encoder.encode_first_representations(&groups.iter().flatten().collect::<Vec<_>>(), representations)?
    {
        let values = representation.to_f32()?;
        require_finite(&values)?;
        let mut rows = values.chunks(encoder.width());
        for (group, vector) in groups.iter().zip(&mut *vectors) {
            let own: Vec<_> = rows.by_ref().take(group.len()).collect();
            vector.extend(if own.is_empty() { vec![0.0; encoder.width()] } else { mean_direction(&own) });
        }
    }
    Ok(())
}

/// At most `most` of the items, evenly spaced.
pub fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}
