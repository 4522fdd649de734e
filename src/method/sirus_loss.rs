//! One step of SIRUS: encode, cluster the descriptions, and compute the three losses.

use rand::seq::index;

use super::clustering::cluster_on_host;
use super::{Clustering, Objective, Random, SirusConfig};
use crate::Result;
use crate::encoder::{Encoder, Sequence};
use crate::engine::{Contrast, Feed, Parameter, Tape, Tensor, Var};

/// SIRUS's objective for one task.
pub struct SirusLoss<'a> {
    /// The model that learns.
    pub encoder: &'a Encoder,
    /// The hyper-parameters.
    pub config: &'a SirusConfig,
    /// The descriptions of all relations seen, the task's own included.
    pub descriptions: &'a [&'a Sequence],
    /// The task's examples and the memory, each with the index of its description.
    pub examples: &'a [(&'a Sequence, usize)],
    /// The latest vector of each example, without gradient. Each step overwrites its batch's rows. For clustering on
    /// the host, those of the descriptions follow.
    pub bank: &'a Tensor,
    /// W of the CMI loss, if it is learned.
    pub cmi_matrix: Option<&'a Parameter>,
}

impl Objective for SirusLoss<'_> {
    /// Places in `examples`.
    type Batch = [usize];

    /// One packed batch holds the sentences, their descriptions, and then, with no gradient, the other
    /// descriptions; each only if a loss needs it. Within a step, a relation's label is the place of its description in that order.
    fn feed(&self, feed: &mut Feed, batch: &[usize], random: &mut Random) -> Result<()> {
        let mut counts = vec![0; self.descriptions.len()];
        batch.iter().for_each(|&example| counts[self.examples[example].1] += 1);
        let (present, absent): (Vec<_>, Vec<_>) =
            (0..counts.len()).partition(|&relation| counts[relation] > 0);
        let order = || present.iter().chain(&absent).copied();
        let mut labels = vec![0; counts.len()];
        order().zip(0..).for_each(|(relation, label)| labels[relation] = label);

        let drawn =
            index::sample(random, self.examples.len(), self.config.bank_sample.min(self.examples.len()))
                .into_vec();
        for (rows_name, labels_name, examples) in
            [("batch", "labels", batch), ("drawn", "drawn labels", &drawn)]
        {
            feed.array(rows_name, examples.iter().map(|&example| example as i32));
            feed.array(labels_name, examples.iter().map(|&example| labels[self.examples[example].1]));
        }
        let described: Vec<_> = match (self.config.uses_clusters(), self.config.cmi_weight > 0.0) {
            (true, _) => order().collect(),
            (false, true) => present.clone(),
            (false, false) => Vec::new(),
        };
        feed.array("description labels", 0..described.len() as i32);
        feed.array("description counts", described.iter().map(|&relation| counts[relation]));
        if self.config.uses_clusters() && self.config.variant.clustering != Clustering::Agglomerative {
            // The vectors are a step old, since the host cannot wait in the middle of a graph.
            let values = self.bank.slice(self.examples.len()..self.bank.rows()).to_f32()?;
            let clusters =
                cluster_on_host(&values.chunks(self.bank.cols()).collect::<Vec<_>>(), self.config)?;
            feed.array("clusters", order().map(|relation| clusters[relation] as i32));
            feed.array("description rows", order().map(|relation| (self.examples.len() + relation) as i32));
        }
        let sentences = batch.iter().map(|&example| self.examples[example].0);
        let sequences: Vec<_> =
            sentences.chain(described.iter().map(|&relation| self.descriptions[relation])).collect();
        self.encoder.feed(feed, &sequences, batch.len() + present.len().min(described.len()))
    }

    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>> {
        let (config, labels) = (self.config, tape.input("labels"));
        let vectors =
            self.encoder.forward_training(tape, config.dropout as f32, config.variant.upper_only)?;
        if vectors.value.rows() == labels.rows() {
            return self.against_bank(tape, &vectors, None);
        }
        let z = tape.slice(&vectors, 0..labels.rows())?;
        let d = tape.slice(&vectors, labels.rows()..vectors.value.rows())?;
        let (clusters, weights) = config.uses_clusters().then(|| self.cluster(tape, &d)).transpose()?.unzip();
        let mut terms = self.against_bank(tape, &z, weights.clone())?;

        // Eq. 6: sentences against descriptions, each a negative once for every example of it in the batch.
        let to_descriptions = tape.cosine(&z, &d)?;
        let cmi_scores = match self.cmi_matrix {
            Some(matrix) => tape.cosine(&tape.linear(&z, matrix, None)?, &d)?,
            None => to_descriptions.clone(),
        };
        let contrast = Contrast {
            row_labels: labels.clone(),
            column_labels: tape.input("description labels"),
            column_counts: Some(tape.input("description counts")),
            class_weights: weights,
            temperature: config.cmi_temperature as f32,
        };
        terms.push((config.cmi_weight as f32, tape.info_nce(&cmi_scores, contrast)?));

        let Some(clusters) = clusters else { return Ok(terms) };
        // Eq. 7: the description above its cluster's centroid, and that above the nearest other.
        let to_centroids = tape.cosine(&z, &Var::constant(tape.cluster_means(&d.value, &clusters)?))?;
        let margins = [config.description_margin as f32, config.cluster_margin as f32];
        let triplet = tape.triplet_margin(&to_descriptions, &to_centroids, &labels, &clusters, margins)?;
        terms.push((config.triplet_weight as f32, triplet));
        Ok(terms)
    }
}

impl SirusLoss<'_> {
    /// Each description's cluster, and the weights of negatives.
    fn cluster(&self, tape: &Tape, d: &Var) -> Result<(Tensor, Tensor)> {
        let similarity = tape.cosine(&d.detach(), &d.detach())?.value;
        let clusters = match tape.optional_input("clusters") {
            Some(clusters) => {
                self.bank.scatter(&tape.input("description rows"), &d.value).map(|()| clusters)?
            }
            None => tape.cluster(&similarity, self.config.cluster_threshold as f32)?,
        };
        tape.cluster_weights(&similarity, &clusters, self.config.alpha as f32)
            .map(|weights| (clusters, weights))
    }

    /// Eq. 3, and CPL's loss if it has a weight.
    fn against_bank(&self, tape: &Tape, z: &Var, class_weights: Option<Tensor>) -> Result<Vec<(f32, Var)>> {
        let (config, variant) = (self.config, &self.config.variant);
        let contrast = Contrast {
            row_labels: tape.input("labels"),
            column_labels: tape.input("drawn labels"),
            column_counts: None,
            class_weights,
            temperature: config.wsc_temperature as f32,
        };
        let drawn = tape.gather(&Var::constant(self.bank.clone()), &tape.input("drawn"), 0)?;
        let cosines = tape.cosine(z, &drawn)?;
        let mut terms = vec![(config.wsc_weight as f32, tape.info_nce(&cosines, contrast.clone())?)];
        if variant.mcl_weight > 0.0 {
            let scores = tape.margin(
                &cosines,
                &contrast.row_labels,
                &contrast.column_labels,
                variant.mcl_margin as f32,
            )?;
            terms.push((variant.mcl_weight as f32, tape.info_nce(&scores, contrast)?));
        }
        self.bank.scatter(&tape.input("batch"), &z.value).map(|()| terms)
    }
}
