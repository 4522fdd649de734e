//! Sentences to classify, with whatever is known of their vectors.

use crate::Result;
use crate::encoder::{Encoder, LayerCache, REPRESENTATIONS, Sequence};
use crate::engine::Tensor;

/// Sentences to classify. An experiment asks about the same ones after each task, so their vectors are cached.
pub struct Queries<'a> {
    groups: Vec<Group<'a>>,
    may_cache_layers: bool,
}

struct Group<'a> {
    sequences: Vec<&'a Sequence>,
    cache: Option<LayerCache>,
    is_stale: bool,
}

impl<'a> Queries<'a> {
    /// Sentences to ask about once.
    pub fn new(sequences: &[&'a Sequence]) -> Self {
        let mut queries = Self::recurring(false);
        queries.add(sequences.to_vec());
        queries
    }

    /// None yet. With `may_cache_layers`, there is room for the states of all that will be added.
    pub(crate) fn recurring(may_cache_layers: bool) -> Self {
        Self { groups: Vec::new(), may_cache_layers }
    }

    pub(crate) fn add(&mut self, sequences: Vec<&'a Sequence>) {
        self.groups.push(Group { sequences, cache: None, is_stale: false });
    }

    /// To be called after the encoder has trained.
    pub(crate) fn invalidate(&mut self) {
        self.groups.iter_mut().for_each(|group| group.is_stale = true);
    }

    pub(crate) fn sequences(&self) -> Vec<&'a Sequence> {
        self.groups.iter().flat_map(|group| &group.sequences).copied().collect()
    }

    /// One row each.
    pub(crate) fn vectors(&mut self, encoder: &Encoder) -> Result<Tensor> {
        Ok(self.encode(encoder, 1, false)?.remove(0))
    }

    /// Every representation, for a method whose lower layers no longer change once it has been asked.
    pub(crate) fn above_frozen_layers(&mut self, encoder: &Encoder) -> Result<Vec<Tensor>> {
        self.encode(encoder, REPRESENTATIONS, self.may_cache_layers)
    }

    fn encode(&mut self, encoder: &Encoder, count: usize, caches_layers: bool) -> Result<Vec<Tensor>> {
        for Group { sequences, cache, is_stale } in &mut self.groups {
            match cache {
                Some(cache) if *is_stale => encoder.encode_again(sequences, cache)?,
                Some(_) => {}
                None => *cache = Some(encoder.encode_caching(sequences, count, caches_layers)?),
            }
            *is_stale = false;
        }
        let caches = || self.groups.iter().filter_map(|group| group.cache.as_ref());
        let joined = |index: usize| {
            Tensor::concat(&caches().map(|cache| &cache.representations[index]).collect::<Vec<_>>())
        };
        (0..count).map(joined).collect()
    }
}
