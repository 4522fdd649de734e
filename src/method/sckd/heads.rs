//! SCKD's layers above the encoder: from the entities' markers to features, a hidden vector, and logits.

use crate::Result;
use crate::encoder::{Encoder, Sequence};
use crate::engine::{Device, Feed, Initial, Likeness, Parameter, Parameters, Tape, Var};
use crate::method::parts::heads::Projection;

/// The projection and the classifier.
pub struct Heads {
    /// The weights of both.
    pub parameters: Parameters,
    pub(super) projection: Projection,
    /// A row for each relation, divided by `scale`.
    classifier: Parameter,
    /// Adam's step does not depend on the size of a gradient. So weights that are kept divided by a factor, and whose
    /// logits are multiplied by it, learn at that multiple of the rate.
    pub(super) scale: f32,
}

impl Heads {
    /// From the values of a [`Projection`], and the classifier's rows end to end.
    pub fn new(
        device: &Device,
        projection: [Vec<f32>; 4],
        classifier: &[f32],
        rate_factor: f32,
    ) -> Result<Self> {
        let mut parameters = Parameters::new(device);
        let cols = projection[1].len();
        let projection = Projection::new(&mut parameters, projection, 1e-5)?;
        let values = classifier.iter().map(|weight| weight / rate_factor).collect();
        let [classifier] = parameters.add([Initial { cols, values }])?;
        Ok(Self { parameters, projection, classifier, scale: rate_factor })
    }

    /// How many relations it tells apart.
    pub(super) fn relations(&self) -> usize {
        self.classifier.var.value.rows()
    }

    /// From features to hidden vectors in f32.
    pub(super) fn hidden(&self, tape: &Tape, features: &Var) -> Result<Var> {
        in_f32(tape, &self.projection.apply(tape, features)?)
    }

    /// The logits of the first so many relations, divided by `scale`.
    pub(super) fn logits(&self, tape: &Tape, hidden: &Var, relations: usize) -> Result<Var> {
        tape.episode_scores(
            hidden,
            &tape.slice(&self.classifier.var, 0..relations)?,
            relations,
            Likeness::Dot,
        )
    }

    /// The same with no gradient, for all of its relations.
    pub(super) fn frozen_logits(&self, tape: &Tape, hidden: &Var) -> Result<Var> {
        let rows = self.classifier.var.detach();
        Ok(tape.episode_scores(&hidden.detach(), &rows, self.relations(), Likeness::Dot)?.detach())
    }
}

/// Packs sentences for [`features`]. [`in_f32`] can then take up to `most_rows`.
pub fn feed(
    encoder: &Encoder,
    feed: &mut Feed,
    sentences: &[&Sequence],
    is_learning: bool,
    most_rows: usize,
) -> Result<()> {
    encoder.feed(feed, sentences, if is_learning { sentences.len() } else { 0 })?;
    let mut markers = Vec::new();
    let mut start = 0;
    for sentence in sentences {
        let [_, _, head, tail] = sentence.parts();
        markers.extend([start + head.start, start + tail.start].map(|place| place as i32));
        start += sentence.ids().len();
    }
    feed.array("markers", markers);
    feed.array("counting", 0..=most_rows as i32);
    Ok(())
}

/// Each sentence's states at its two markers, side by side.
pub fn features(encoder: &Encoder, tape: &Tape, dropout: f32) -> Result<Var> {
    let (states, _) = encoder.states(tape, dropout)?;
    let markers = tape.input("markers");
    tape.reshape(&tape.gather(&states, &markers, markers.rows())?, markers.rows() / 2)
}

/// Pooling gives f32, and a pool of one row changes nothing else.
pub fn in_f32(tape: &Tape, activations: &Var) -> Result<Var> {
    tape.pool(activations, &tape.input("counting").slice(0..activations.value.rows() + 1))
}

/// What `of_features` gives for each sentence, end to end, with no dropout.
pub fn infer(
    encoder: &Encoder,
    sentences: &[&Sequence],
    of_features: impl Fn(&Tape, &Var) -> Result<Var>,
) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    for rows in encoder.batches(sentences) {
        let mut inputs = Feed::new();
        feed(encoder, &mut inputs, &sentences[rows.clone()], false, rows.len())?;
        let tape = Tape::inference(encoder.device(), &inputs)?;
        values.extend(of_features(&tape, &features(encoder, &tape, 0.0)?)?.value.to_f32()?);
    }
    Ok(values)
}
