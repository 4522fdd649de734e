//! Encoding the same sequences again and again while only the upper layers train.

use super::batch::Batch;
use super::{Encoder, REPRESENTATIONS, Sequence, count_tokens};
use crate::Result;
use crate::engine::{Tape, Tensor, Var};

/// Some sequences' [representations](Encoder::encode_representations), and what it takes to encode them again from the upper layers.
pub struct LayerCache {
    pub representations: Vec<Tensor>,
    /// For each batch, the states that enter the upper layers.
    states: Vec<Tensor>,
}

impl Encoder {
    /// Whether the states of these would take at most a quarter of the device's memory.
    pub(crate) fn can_cache_layers(&self, sequences: &[&Sequence]) -> Result<bool> {
        let bytes = count_tokens(sequences) * self.width() * self.device.activation_type().size();
        Ok(bytes <= self.device.memory()? / 4)
    }

    /// The first `representations`, and with `caches_states`, the states for [`encode_again`](Self::encode_again).
    pub(crate) fn encode_caching(
        &self,
        sequences: &[&Sequence],
        representations: usize,
        caches_states: bool,
    ) -> Result<LayerCache> {
        if !caches_states {
            return Ok(LayerCache {
                representations: self.encode_first_representations(sequences, representations)?,
                states: Vec::new(),
            });
        }
        assert_eq!(representations, REPRESENTATIONS);
        let mut states = Vec::new();
        let representations = self.collect_representations(sequences, representations, |batch| {
            let tape = Tape::inference(&self.device, &self.inference_feed(batch, true)?)?;
            let (vectors, inner) = self.model.vectors(&tape, &Batch::fed(&tape, false), 0.0)?;
            // A copy of its own size, since the pool's buffers are for reuse.
            let (rows, cols) = inner.value.shape();
            states
                .push_mut(Tensor::zeros(&self.device, inner.value.dtype(), rows, cols)?)
                .copy_from(&inner.value)?;
            Ok(vectors.value)
        })?;
        Ok(LayerCache { representations, states })
    }

    /// Brings the representations of the same sequences up to date. If their states were cached, the lower layers must be as they were.
    pub(crate) fn encode_again(&self, sequences: &[&Sequence], cache: &mut LayerCache) -> Result<()> {
        if cache.states.is_empty() {
            cache.representations =
                self.encode_first_representations(sequences, cache.representations.len())?;
            return Ok(());
        }
        let mut states = cache.states.iter();
        let mut top = self.collect_representations(sequences, 1, |batch| {
            let tape = Tape::inference(&self.device, &self.inference_feed(batch, false)?)?;
            let batch =
                Batch::fed(&tape, false).resumed(Var::constant(states.next().expect("one a batch").clone()));
            Ok(self.model.vectors(&tape, &batch, 0.0)?.0.value)
        })?;
        cache.representations[0] = top.remove(0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::data::Mention;
    use crate::encoder::Checkpoint;
    use crate::engine::Device;
    use crate::method::{Learner, Lesson, Method, Random, Relata, RelataConfig, Task};

    #[test]
    fn cached_states_give_the_bits_of_a_whole_pass() {
        for model in ["tests/fixtures/tiny-bert", "tests/fixtures/tiny-mistral"] {
            let checkpoint = Checkpoint::find(model, |_, _| {}).unwrap();
            let mut encoder =
                Encoder::load_as(&checkpoint, &checkpoint.training_config(None), &Device::cpu()).unwrap();
            encoder.initialize(&mut Random::seed_from_u64(0)).unwrap();
            let config = RelataConfig { first_epochs: 0, ..RelataConfig::default() };
            let template = config.reader(&encoder).unwrap();
            let mut relata = Relata::new(&encoder, config, Random::seed_from_u64(0)).unwrap();
            let lessons = ["ada was born in lima", "ada works for a bank"].map(|text| Lesson {
                description: template.description(text).unwrap(),
                examples: vec![template.mention(&Mention::at(text, 0..3, 16..20).unwrap()).unwrap()],
            });
            // Enough for several batches.
            let sequences: Vec<_> = (0..500).map(|index| &lessons[index % 3 / 2].examples[0]).collect();
            let values = |representations: &[Tensor]| {
                representations
                    .iter()
                    .map(|representation| representation.to_f32().unwrap())
                    .collect::<Vec<_>>()
            };

            let mut cache = encoder.encode_caching(&sequences, REPRESENTATIONS, true).unwrap();
            let before = values(&cache.representations);
            for lesson in &lessons {
                relata.learn(&Task::new([lesson]), &mut |_| {}).unwrap();
            }
            encoder.encode_again(&sequences, &mut cache).unwrap();
            assert!(cache.states.len() > 1 && values(&cache.representations) != before, "{model}");
            assert!(
                values(&cache.representations)
                    == values(&encoder.encode_representations(&sequences).unwrap()),
                "{model}"
            );
        }
    }
}
