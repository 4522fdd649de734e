//! relata's own method. It trains the encoder on the first task alone, so nothing that it has measured goes stale, and
//! from then on only adds to a linear discriminant in each of four views.

use rand::SeedableRng;
use rayon::prelude::*;

use super::anchors::Anchors;
use super::classifier::{require_finite, require_relations};
use super::vectors::{difference, mean, mean_direction, scaled};
use super::whitening::Scatter;
use super::{Lesson, Prediction, Random, RelataConfig, Sirus, SirusConfig};
use crate::Result;
use crate::encoder::{Encoder, Sequence, VIEWS};
use crate::engine::Tensor;

/// A learner that keeps no sentence: only a mean for each relation and view, and a covariance for each view.
///
/// ```
/// # use rand::SeedableRng;
/// # use relata::data::Mention;
/// # use relata::encoder::{Checkpoint, Encoder};
/// # use relata::engine::Device;
/// use relata::method::{Lesson, Random, Relata, RelataConfig};
///
/// # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tiny-bert");
/// let mut encoder = Encoder::load(&Checkpoint::find(model, |_, _| {})?, &Device::cpu())?;
/// let (training, mut random) = (RelataConfig::training(false, encoder.config()), Random::seed_from_u64(100));
/// encoder.initialize(&mut random)?;
/// let template = training.template(&encoder)?;
/// let mut relata = Relata::new(&encoder, training, RelataConfig::default(), random)?;
///
/// let born = Mention::at("ada was born in lima .", 0..3, 16..20).unwrap();
/// let works = Mention::at("omar works for the bank .", 0..4, 15..23).unwrap();
/// let lesson = |mention: &Mention| {
///     Ok::<_, relata::Error>(Lesson { description: template.description("")?, examples: vec![template.mention(mention)?] })
/// };
/// relata.learn(&[&lesson(&born)?], &[&lesson(&born.reversed())?], |_step| {})?;
/// relata.learn(&[&lesson(&works)?], &[], |_step| {})?;
/// assert_eq!(relata.predict(&[&template.mention(&works)?])?[0].relation, 1);
/// # Ok::<(), relata::Error>(())
/// ```
pub struct Relata<'a> {
    encoder: &'a Encoder,
    training: SirusConfig,
    config: RelataConfig,
    random: Random,
    views: Vec<View>,
    /// How many examples each relation had.
    counts: Vec<usize>,
}

struct View {
    /// Each relation's mean direction, end to end.
    means: Vec<f32>,
    scatter: Scatter,
}

impl<'a> Relata<'a> {
    /// A learner that knows no relation, on an encoder that has been [initialized](Encoder::initialize).
    pub fn new(
        encoder: &'a Encoder,
        training: SirusConfig,
        config: RelataConfig,
        random: Random,
    ) -> Result<Self> {
        training.validate().and_then(|()| config.validate())?;
        let views =
            (0..VIEWS).map(|_| View { means: Vec::new(), scatter: Scatter::new(encoder.width()) }).collect();
        Ok(Self { encoder, training, config, random, views, counts: Vec::new() })
    }

    /// How many steps [`learn`](Self::learn) would take.
    pub fn steps_for(&self, task: &[&Lesson], mirrors: &[&Lesson]) -> usize {
        self.training
            .steps_for(self.trained_on(task, mirrors).iter().map(|lesson| lesson.examples.len()).sum())
    }

    /// Learns new relations. `mirrors` are the same with head and tail exchanged, and only the first task needs them.
    /// Calls `on_step` with the steps taken, and returns the mean loss, or 0 if there was no step.
    pub fn learn(
        &mut self,
        task: &[&Lesson],
        mirrors: &[&Lesson],
        on_step: impl FnMut(usize),
    ) -> Result<f32> {
        Lesson::check_task(task)?;
        let loss = match self.steps_for(task, mirrors) {
            0 => 0.0,
            _ => Sirus::resume(self.encoder, self.training.clone(), Random::from_rng(&mut self.random))?
                .train(&self.trained_on(task, mirrors), on_step)?,
        };
        let (width, examples): (_, Vec<_>) =
            (self.encoder.width(), task.iter().flat_map(|lesson| &lesson.examples).collect());
        let vectors: Vec<_> =
            self.encoder.encode_views(&examples)?.iter().map(Tensor::to_f32).collect::<Result<_>>()?;
        vectors.iter().try_for_each(|vectors| require_finite(vectors))?;
        self.views.par_iter_mut().zip(&vectors).for_each(|(view, vectors)| {
            let mut rows = vectors.chunks(width);
            let relations: Vec<Vec<_>> =
                task.iter().map(|lesson| rows.by_ref().take(lesson.examples.len()).collect()).collect();
            view.means.extend(relations.iter().flat_map(|examples| mean_direction(examples)));
            view.scatter.add(&relations);
        });
        self.counts.extend(task.iter().map(|lesson| lesson.examples.len()));
        Ok(loss)
    }

    /// The best of the learned relations for each sentence.
    pub fn predict(&self, sentences: &[&Sequence]) -> Result<Vec<Prediction>> {
        self.classify(&self.encoder.encode_views(sentences)?)
    }

    /// The same, from their views.
    pub(crate) fn classify(&self, queries: &[Tensor]) -> Result<Vec<Prediction>> {
        require_relations(self.counts.len())?;
        let (Self { config, counts, .. }, width) = (self, self.encoder.width());
        let solve = |view: &View| {
            let centre = mean(&view.means, width);
            let centred: Vec<_> =
                view.means.chunks(width).flat_map(|mean| difference(mean, &centre)).collect();
            let anchors = view.scatter.anchors(&centred, config.shrinkage as f32)?;
            let boosted = anchors
                .chunks(width)
                .zip(counts)
                .flat_map(|(anchor, &count)| scaled(anchor, config.boost(count)));
            Ok((centre, boosted.collect()))
        };
        let solved: Vec<(_, Vec<_>)> = self.views.par_iter().map(solve).collect::<Result<_>>()?;
        let views = solved.iter().zip(config.shares());
        let views: Vec<_> = views
            .map(|((centre, anchors), share)| Anchors::new(centre, anchors, share, self.encoder.device()))
            .collect::<Result<_>>()?;
        Anchors::map_scores(&views, queries, Prediction::best_of)
    }

    /// Each relation's mean in the first view, end to end.
    pub(crate) fn prototypes(&self) -> &[f32] {
        &self.views[0].means
    }

    fn trained_on<'b>(&self, task: &[&'b Lesson], mirrors: &[&'b Lesson]) -> Vec<&'b Lesson> {
        match (self.counts.is_empty(), self.config.mirrors) {
            (true, true) => [task, mirrors].concat(),
            (true, false) => task.to_vec(),
            (false, _) => Vec::new(),
        }
    }
}
