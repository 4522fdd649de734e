//! SCKD's losses. The equations' numbers are those of `docs/methods.md`.

use super::SckdConfig;
use super::heads::{self, Heads, in_f32};
use crate::Result;
use crate::encoder::{Encoder, Sequence};
use crate::engine::{Contrast, DType, Feed, Likeness, Tape, Tensor, Var};
use crate::method::{Objective, Random};

/// What the model was before this task.
pub struct Teacher<'a> {
    /// Its projection and classifier.
    pub heads: &'a Heads,
    /// Its features of each example of this stage. They never change, so they stand in for a frozen encoder.
    pub features: Tensor,
}

/// The losses of the two stages of distillation, on the features of a batch.
pub struct Distillation<'a> {
    config: &'a SckdConfig,
    heads: &'a Heads,
    teacher: Option<Teacher<'a>>,
    /// Vectors of each relation, from which the triplets are chosen.
    samples: Var,
    sample_labels: Tensor,
    /// Enough for a batch's cosines with itself.
    zeros: Tensor,
}

impl<'a> Distillation<'a> {
    /// `samples` has each relation's vectors, end to end.
    pub fn new(
        config: &'a SckdConfig,
        heads: &'a Heads,
        teacher: Option<Teacher<'a>>,
        samples: &[Vec<f32>],
        batch: usize,
    ) -> Result<Self> {
        let bias = &heads.projection.bias.var.value;
        let device = bias.device();
        let labels =
            (0..).zip(samples).flat_map(|(relation, values)| vec![relation; values.len() / bias.cols()]);
        let labels: Vec<i32> = labels.collect();
        Ok(Self {
            config,
            heads,
            teacher,
            samples: Var::constant(Tensor::from_f32(device, labels.len(), bias.cols(), &samples.concat())?),
            sample_labels: Tensor::from_i32(device, &labels)?,
            zeros: Tensor::zeros(device, DType::F32, batch * batch, 1)?,
        })
    }

    /// Describes a batch: its examples' places among the teacher's features, and their relations.
    pub fn feed(&self, feed: &mut Feed, batch: &[usize], labels: &[i32]) {
        let passes = self.config.passes;
        feed.array("batch", batch.iter().map(|&example| example as i32));
        feed.array("labels", labels.iter().copied());
        feed.array("labels of passes", labels.repeat(passes));
        feed.array("one cluster", vec![0; batch.len()]);
        let rows_of =
            |sentence| (0..passes).map(move |pass| (pass * batch.len() + sentence) as i32).chain([-1]);
        feed.array("rows of each sentence", (0..batch.len()).flat_map(rows_of));
    }

    /// `drop_out(passes)` gives so many copies of the features, one after another, each under a new mask.
    pub fn terms(
        &self,
        tape: &Tape,
        features: &Var,
        mut drop_out: impl FnMut(usize) -> Result<Var>,
    ) -> Result<Vec<(f32, Var)>> {
        let Self { config, heads, .. } = self;
        let anchors = heads.hidden(tape, &drop_out(1)?)?;
        let hidden = heads.hidden(tape, &drop_out(config.passes)?)?;
        let logits = heads.logits(tape, &hidden, heads.relations())?;

        // Eq. 11. The classifier is linear, so the mean vector's logits are the mean logits.
        let mean = tape.prototypes(&hidden, &tape.input("rows of each sentence"), config.passes)?;
        let mean_logits = heads.logits(tape, &repeated(tape, &mean, config.passes)?, heads.relations())?;
        let sentences = features.value.rows();
        let mut terms = vec![
            (1.0, cross_entropy(tape, heads, &logits, "labels of passes")?),
            (sentences as f32, tape.divergence(&logits, &mean_logits, heads.scale)?),
            (1.0, self.triplet(tape, features, &anchors)?),
        ];
        let Some(teacher) = &self.teacher else { return Ok(terms) };

        terms.push((1.0, self.feature_distillation(tape, features, teacher)?));
        // Eq. 14: the old classifier judges the new hidden vectors, under masks of its own.
        let judged = heads.hidden(tape, &drop_out(config.passes)?)?;
        let wanted = teacher.heads.frozen_logits(tape, &judged)?;
        let old_logits = heads.logits(tape, &hidden, teacher.heads.relations())?;
        let sharpness = heads.scale / config.distillation_temperature as f32;
        terms.push((1.0, tape.divergence(&wanted, &old_logits, sharpness)?));
        Ok(terms)
    }

    /// Eq. 12. The old projection, if there is one, chooses the samples.
    fn triplet(&self, tape: &Tape, features: &Var, anchors: &Var) -> Result<Var> {
        let nearness = |vectors: &Var| {
            tape.episode_scores(vectors, &self.samples, self.sample_labels.rows(), Likeness::Distance)
        };
        let scores = nearness(anchors)?;
        let ranks = match &self.teacher {
            Some(teacher) => nearness(&teacher.heads.hidden(tape, &features.detach())?)?.value,
            None => scores.value.clone(),
        };
        let labels = [&tape.input("labels"), &self.sample_labels];
        tape.hard_triplet(&scores, &ranks, labels, self.config.triplet_margin as f32)
    }

    /// Eq. 13. With one cluster whose scores are 0 and a margin of 1, the double triplet is 1 − the row's own cosine.
    fn feature_distillation(&self, tape: &Tape, features: &Var, teacher: &Teacher) -> Result<Var> {
        let rows = features.value.rows();
        let old = tape.gather(&Var::constant(teacher.features.clone()), &tape.input("batch"), 0)?;
        let cosines = tape.cosine(&in_f32(tape, features)?, &old.detach())?;
        let zeros = tape.reshape(&Var::constant(self.zeros.slice(0..rows * rows)), rows)?;
        let own_columns = tape.input("counting").slice(0..rows);
        tape.triplet_margin(&cosines, &zeros, &own_columns, &tape.input("one cluster"), [1.0, 0.0])
    }
}

fn cross_entropy(tape: &Tape, heads: &Heads, logits: &Var, labels: &str) -> Result<Var> {
    let contrast = Contrast {
        row_labels: tape.input(labels),
        column_labels: tape.input("counting").slice(0..heads.relations()),
        column_counts: None,
        class_weights: None,
        temperature: heads.scale.recip(),
    };
    tape.info_nce(logits, contrast)
}

/// So many copies of all the rows, one after another.
fn repeated(tape: &Tape, x: &Var, copies: usize) -> Result<Var> {
    (1..copies).try_fold(x.clone(), |all, _| tape.append(&all, x))
}

/// One stage of training. Without `distillation` it is the warm-up, which has only the cross-entropy.
pub(super) struct Stage<'a> {
    pub encoder: &'a Encoder,
    pub config: &'a SckdConfig,
    pub heads: &'a Heads,
    pub examples: &'a [(&'a Sequence, usize)],
    pub distillation: Option<Distillation<'a>>,
}

impl Objective for Stage<'_> {
    type Batch = [usize];

    fn feed(&self, feed: &mut Feed, batch: &[usize], _: &mut Random) -> Result<()> {
        let sentences: Vec<_> = batch.iter().map(|&example| self.examples[example].0).collect();
        let labels: Vec<_> = batch.iter().map(|&example| self.examples[example].1 as i32).collect();
        match &self.distillation {
            Some(distillation) => distillation.feed(feed, batch, &labels),
            None => feed.array("labels", labels),
        }
        let most_rows = self.heads.relations().max(self.config.passes * batch.len());
        heads::feed(self.encoder, feed, &sentences, true, most_rows)
    }

    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>> {
        let Self { encoder, config, heads, .. } = self;
        let features = heads::features(encoder, tape, config.training.dropout as f32)?;
        let drop_out =
            |passes| tape.drop_out(&repeated(tape, &features, passes)?, config.feature_dropout as f32);
        if let Some(distillation) = &self.distillation {
            return distillation.terms(tape, &features, drop_out);
        }
        let logits = heads.logits(tape, &heads.hidden(tape, &drop_out(1)?)?, heads.relations())?;
        Ok(vec![(1.0, cross_entropy(tape, heads, &logits, "labels")?)])
    }
}
