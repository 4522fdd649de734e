//! relata's own method. After the first task the encoder's lower layers stay as they are, so what is measured there
//! never goes stale, and a linear discriminant can use every example. The top layers go on learning, with rehearsal.

use rayon::prelude::*;

use super::anchors::Anchors;
use super::classifier::{require_finite, require_relations};
use super::discriminant::{Scatter, boost};
use super::vectors::{add, difference, mean, mean_direction, scaled, unit};
use super::{Lesson, Prediction, Random, RelataConfig, Sirus, SirusConfig};
use crate::Result;
use crate::encoder::{Encoder, Sequence, VIEWS};
use crate::engine::Tensor;

/// How much of its memory's movement a prototype follows. Rehearsal moves the memory more than the rest of its relation.
const DRIFT_SHARE: f32 = 0.5;

/// A learner. Of each relation it keeps the memory, the description, a count and five vectors; and for all of them
/// together, a covariance in each inner view.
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
/// let lesson = |description: &str, mention: &Mention| -> relata::Result<Lesson> {
///     Ok(Lesson { description: template.description(description)?, examples: vec![template.mention(mention)?] })
/// };
/// relata.learn(&[&lesson("born in", &born)?], &[&lesson("born in", &born.reversed())?], |_step| {})?;
/// relata.learn(&[&lesson("works for", &works)?], &[], |_step| {})?;
/// assert_eq!(relata.predict(&[&template.mention(&works)?])?[0].relation, 1);
/// # Ok::<(), relata::Error>(())
/// ```
pub struct Relata<'a> {
    encoder: &'a Encoder,
    /// Trains, and holds the memory.
    sirus: Sirus<'a>,
    training: SirusConfig,
    config: RelataConfig,
    /// For each relation, its examples' mean direction less the drift's share of its memory's, as they were when it was learned.
    offsets: Vec<Vec<f32>>,
    inner: Vec<InnerView>,
    /// For each relation, from its number of examples.
    boosts: Vec<f32>,
}

struct InnerView {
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
        config.validate()?;
        let sirus = Sirus::resume(encoder, training.clone(), random)?;
        let inner = (1..VIEWS)
            .map(|_| InnerView { means: Vec::new(), scatter: Scatter::new(encoder.width()) })
            .collect();
        Ok(Self { encoder, sirus, training, config, offsets: Vec::new(), inner, boosts: Vec::new() })
    }

    /// How many steps [`learn`](Self::learn) would take.
    pub fn steps_for(&self, task: &[&Lesson], mirrors: &[&Lesson]) -> usize {
        let (training, lessons) = self.plan(self.sirus.memory(), task, mirrors);
        training.steps_for(lessons.iter().map(|lesson| lesson.examples.len()).sum())
    }

    /// Learns new relations. `mirrors` are the same with head and tail exchanged, and only the first task needs them.
    /// Calls `on_step` with the steps taken, and returns the mean loss.
    pub fn learn(
        &mut self,
        task: &[&Lesson],
        mirrors: &[&Lesson],
        on_step: impl FnMut(usize),
    ) -> Result<f32> {
        Lesson::check_task(task)?;
        let memory = self.sirus.memory().to_vec();
        let (training, lessons) = self.plan(&memory, task, mirrors);
        let loss = self.sirus.train_as(&training, &lessons, on_step)?;

        let (width, examples): (_, Vec<_>) =
            (self.encoder.width(), task.iter().flat_map(|lesson| &lesson.examples).collect());
        let views: Vec<_> =
            self.encoder.encode_views(&examples)?.iter().map(Tensor::to_f32).collect::<Result<_>>()?;
        views.iter().try_for_each(|vectors| require_finite(vectors))?;
        let by_relation = |view: usize| -> Vec<Vec<_>> {
            let mut rows = views[view].chunks(width);
            task.iter().map(|lesson| rows.by_ref().take(lesson.examples.len()).collect()).collect()
        };
        for (lesson, vectors) in task.iter().zip(by_relation(0)) {
            let kept: Vec<_> = self
                .sirus
                .remember(lesson, &vectors.concat())
                .into_iter()
                .map(|place| vectors[place])
                .collect();
            self.offsets
                .push(difference(&mean_direction(&vectors), &scaled(&mean_direction(&kept), DRIFT_SHARE)));
            self.boosts.push(boost(vectors.len()));
        }
        self.inner.par_iter_mut().zip(1..VIEWS).for_each(|(inner, view)| {
            let relations = by_relation(view);
            inner.means.extend(relations.iter().flat_map(|vectors| mean_direction(vectors)));
            inner.scatter.add(&relations);
        });
        Ok(loss)
    }

    /// The best of the learned relations for each sentence.
    pub fn predict(&self, sentences: &[&Sequence]) -> Result<Vec<Prediction>> {
        self.classify(&self.encoder.encode_views(sentences)?)
    }

    /// The same, from their views.
    pub(crate) fn classify(&self, queries: &[Tensor]) -> Result<Vec<Prediction>> {
        require_relations(self.boosts.len())?;
        let (boosts, shrinkage) = (&self.boosts, self.config.shrinkage as f32);
        let inner: Vec<_> =
            self.inner.par_iter().map(|view| view.anchors(boosts, shrinkage)).collect::<Result<_>>()?;
        let views = [self.top_anchors()?].into_iter().chain(inner).zip(self.config.shares());
        let views: Vec<_> = views
            .map(|((centre, anchors), share)| Anchors::new(&centre, &anchors, share, self.encoder.device()))
            .collect::<Result<_>>()?;
        Anchors::map_scores(&views, queries, Prediction::best_of)
    }

    /// Where each relation's mean should be under the encoder as it is now, end to end.
    pub(crate) fn prototypes(&self) -> Result<Vec<f32>> {
        let memory = self.sirus.example_vectors(&self.sirus.memory().iter().collect::<Vec<_>>())?;
        let prototype = |(mut offset, kept): (Vec<f32>, Vec<f32>)| {
            add(
                &mut offset,
                &mean_direction(&kept.chunks(self.encoder.width()).collect::<Vec<_>>()),
                DRIFT_SHARE,
            );
            offset
        };
        Ok(self.offsets.iter().cloned().zip(memory).flat_map(prototype).collect())
    }

    /// The centre, and for each relation the direction halfway between its centred prototype and description.
    fn top_anchors(&self) -> Result<(Vec<f32>, Vec<f32>)> {
        let (width, prototypes) = (self.encoder.width(), self.prototypes()?);
        let descriptions: Vec<_> = self.sirus.memory().iter().map(|lesson| &lesson.description).collect();
        let descriptions: Vec<_> =
            self.encoder.encode(&descriptions)?.to_f32()?.chunks(width).flat_map(unit).collect();
        let (centre, usual_description) = (mean(&prototypes, width), mean(&descriptions, width));
        let anchor = |(prototype, description): (&[f32], &[f32])| {
            let mut sum = unit(&difference(prototype, &centre));
            add(&mut sum, &unit(&difference(description, &usual_description)), 1.0);
            unit(&sum)
        };
        let anchors = prototypes.chunks(width).zip(descriptions.chunks(width)).flat_map(anchor).collect();
        Ok((centre, anchors))
    }

    /// How the next task trains, and on what.
    fn plan<'b>(
        &self,
        memory: &'b [Lesson],
        task: &[&'b Lesson],
        mirrors: &[&'b Lesson],
    ) -> (SirusConfig, Vec<&'b Lesson>) {
        if memory.is_empty() {
            let mirrors = if self.config.mirrors { mirrors } else { &[] };
            return (self.config.first_training(&self.training), [task, mirrors].concat());
        }
        (self.config.later_training(&self.training), memory.iter().chain(task.iter().copied()).collect())
    }
}

impl InnerView {
    /// The centre, and each relation's discriminant.
    fn anchors(&self, boosts: &[f32], shrinkage: f32) -> Result<(Vec<f32>, Vec<f32>)> {
        let width = self.means.len() / boosts.len();
        let centre = mean(&self.means, width);
        let centred: Vec<_> = self.means.chunks(width).flat_map(|mean| difference(mean, &centre)).collect();
        Ok((centre, self.scatter.anchors(&centred, boosts, shrinkage)?))
    }
}
