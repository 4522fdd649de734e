//! Continual learning in memory, behind a handle that any thread can use.

use rand::SeedableRng;
use rayon::prelude::*;

use crate::Result;
use crate::config::Overrides;
use crate::data::{Family, Mention, Relation};
use crate::encoder::{Encoder, Sequence};
use crate::engine::{Confined, Device, DeviceChoice};
use crate::method::{Learner, Lesson, MethodConfig, Prediction, Queries, Random, Reader, Setting, Task};

/// A model that learns relations task by task, by any of the continual methods. Unlike a [store](crate::store), it
/// keeps only what its method remembers, and nothing on disk.
///
/// ```
/// use relata::{ContinualLearner, DeviceChoice, Mention, Overrides, Relation};
///
/// let mut settings = Overrides::default();
/// settings.set("method", "sirus");
/// # settings.set("model", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tiny-bert"));
/// let learner = ContinualLearner::new(&settings, 100, DeviceChoice::Auto)?;
///
/// let born = Mention::at("ada was born in lima .", 0..3, 16..20).unwrap();
/// let works = Mention::at("omar works for the bank .", 0..4, 15..23).unwrap();
/// learner.learn(&[(Relation::labelled("born in"), vec![born])])?;
/// learner.learn(&[(Relation::labelled("works for"), vec![works.clone()])])?;
///
/// let answers = std::thread::spawn(move || learner.predict(&[works])).join().unwrap()?;
/// assert_eq!(answers[0].relation, 1);
/// # Ok::<(), relata::Error>(())
/// ```
pub struct ContinualLearner {
    state: Confined<State>,
    reader: Reader,
    needs_reversed_pairs: bool,
}

struct State {
    learner: Box<dyn Learner>,
    reader: Reader,
}

impl ContinualLearner {
    /// Loads a model. `settings` may have the keys of the method and of the model.
    pub fn new(settings: &Overrides, seed: u64, device: DeviceChoice) -> Result<Self> {
        let checkpoint = settings.checkpoint(|_, _| {})?;
        let encoder_config = settings.training_config(&checkpoint)?;
        let defaults =
            settings.method(&Setting::new(Family::default(), checkpoint.is_decoder(), &encoder_config))?;
        settings.require_keys_of(defaults.name())?;
        let method: MethodConfig =
            settings.without("method").without_keys_of(&encoder_config).apply(defaults)?;
        let needs_reversed_pairs = method.needs_reversed_pairs();
        let state = Confined::new(move || {
            let mut encoder = Encoder::load_as(&checkpoint, &encoder_config, &Device::open(device)?)?;
            let mut random = Random::seed_from_u64(seed);
            encoder.initialize(&mut random)?;
            Ok(State { reader: method.reader(&encoder)?, learner: method.learner(&encoder, random)? })
        })?;
        Ok(Self { reader: state.run(|state| state.reader.clone()), state, needs_reversed_pairs })
    }

    /// Learns one task: new relations, each with at least one example. Returns the mean loss.
    pub fn learn(&self, task: &[(Relation, Vec<Mention>)]) -> Result<f32> {
        let lessons = self.lessons(task, Mention::clone)?;
        let reversed =
            if self.needs_reversed_pairs { self.lessons(task, Mention::reversed)? } else { Vec::new() };
        self.state
            .run(move |state| state.learner.learn(&Task::new(&lessons).with_reversed(&reversed), &mut |_| {}))
    }

    /// The best relation for each mention. Relations are numbered from 0, in the order of learning.
    pub fn predict(&self, mentions: &[Mention]) -> Result<Vec<Prediction>> {
        let sequences = self.sequences(mentions, Mention::clone)?;
        self.state.run(move |state| {
            state.learner.classify(&mut Queries::new(&sequences.iter().collect::<Vec<_>>()))
        })
    }

    fn lessons(
        &self,
        task: &[(Relation, Vec<Mention>)],
        turn: fn(&Mention) -> Mention,
    ) -> Result<Vec<Lesson>> {
        let lesson = |(relation, mentions): &(Relation, Vec<Mention>)| {
            Ok(Lesson {
                description: self.reader.description(relation.meaning())?,
                examples: self.sequences(mentions, turn)?,
            })
        };
        task.iter().map(lesson).collect()
    }

    fn sequences(&self, mentions: &[Mention], turn: fn(&Mention) -> Mention) -> Result<Vec<Sequence>> {
        mentions.par_iter().map(|mention| self.reader.mention(&turn(mention))).collect()
    }
}
