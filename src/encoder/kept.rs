//! Encoding the same sequences again and again while only the upper layers train.

use super::batch::Batch;
use super::{Encoder, Sequence, VIEWS, count_tokens};
use crate::Result;
use crate::engine::{Tape, Tensor, Var};

/// Some sequences' [views](Encoder::encode_views), and what it takes to encode them again from the upper layers.
pub struct Kept {
    pub views: Vec<Tensor>,
    /// For each batch, the states that enter the upper layers.
    states: Vec<Tensor>,
}

impl Encoder {
    /// Whether the states of these would take at most a quarter of the device's memory.
    pub(crate) fn can_keep(&self, sequences: &[&Sequence]) -> Result<bool> {
        let bytes = count_tokens(sequences) * self.width() * self.device.activation_type().size();
        Ok(bytes <= self.device.memory()? / 4)
    }

    /// The first `views`, and if `keep`, the states for [`encode_again`](Self::encode_again).
    pub(crate) fn encode_keeping(&self, sequences: &[&Sequence], views: usize, keep: bool) -> Result<Kept> {
        if !keep {
            return Ok(Kept { views: self.encode_first_views(sequences, views)?, states: Vec::new() });
        }
        assert_eq!(views, VIEWS);
        let mut states = Vec::new();
        let views = self.collect_views(sequences, views, |batch| {
            let tape = Tape::inference(&self.device, &self.inference_feed(batch, true)?)?;
            let (vectors, inner) = self.model.vectors(&tape, &Batch::fed(&tape, false), 0.0)?;
            // A copy of its own size, since the pool's buffers are for reuse.
            let (rows, cols) = inner.value.shape();
            states
                .push_mut(Tensor::zeros(&self.device, inner.value.dtype(), rows, cols)?)
                .copy_from(&inner.value)?;
            Ok(vectors.value)
        })?;
        Ok(Kept { views, states })
    }

    /// Brings the views of the same sequences up to date. If their states were kept, the lower layers must be as they were.
    pub(crate) fn encode_again(&self, sequences: &[&Sequence], kept: &mut Kept) -> Result<()> {
        if kept.states.is_empty() {
            kept.views = self.encode_first_views(sequences, kept.views.len())?;
            return Ok(());
        }
        let mut states = kept.states.iter();
        let mut top = self.collect_views(sequences, 1, |batch| {
            let tape = Tape::inference(&self.device, &self.inference_feed(batch, false)?)?;
            let batch =
                Batch::fed(&tape, false).resumed(Var::constant(states.next().expect("one a batch").clone()));
            Ok(self.model.vectors(&tape, &batch, 0.0)?.0.value)
        })?;
        kept.views[0] = top.remove(0);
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
    use crate::method::{Lesson, Random, RelataConfig, Sirus};

    #[test]
    fn kept_states_give_the_bits_of_a_whole_pass() {
        for model in ["tests/fixtures/tiny-bert", "tests/fixtures/tiny-mistral"] {
            let checkpoint = Checkpoint::find(model, |_, _| {}).unwrap();
            let mut encoder =
                Encoder::load_as(&checkpoint, &checkpoint.training_config(None), &Device::cpu()).unwrap();
            encoder.initialize(&mut Random::seed_from_u64(0)).unwrap();
            let mut training = RelataConfig::training(false, encoder.config());
            training.variant.upper_only = true;
            let template = training.template(&encoder).unwrap();
            let lessons = ["ada was born in lima", "ada works for a bank"].map(|text| Lesson {
                description: template.description(text).unwrap(),
                examples: vec![template.mention(&Mention::at(text, 0..3, 16..20).unwrap()).unwrap()],
            });
            // Enough for several batches.
            let sequences: Vec<_> = (0..500).map(|index| &lessons[index % 3 / 2].examples[0]).collect();
            let values =
                |views: &[Tensor]| views.iter().map(|view| view.to_f32().unwrap()).collect::<Vec<_>>();

            let mut kept = encoder.encode_keeping(&sequences, VIEWS, true).unwrap();
            let before = values(&kept.views);
            Sirus::resume(&encoder, training, Random::seed_from_u64(0))
                .unwrap()
                .learn(&lessons.each_ref(), |_| {})
                .unwrap();
            encoder.encode_again(&sequences, &mut kept).unwrap();
            assert!(kept.states.len() > 1 && values(&kept.views) != before, "{model}");
            assert!(values(&kept.views) == values(&encoder.encode_views(&sequences).unwrap()), "{model}");
        }
    }
}
