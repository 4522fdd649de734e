//! One step of SIRUS: encode, cluster the descriptions, and compute the three losses.

use super::SirusConfig;
use crate::Result;
use crate::engine::{Feed, Parameter, Tape, Tensor, Var};
use crate::method::parts::bank::{Bank, Described, Encoded};
use crate::method::parts::losses::{description_contrast, supervised_contrast};
use crate::method::{Objective, Random};

/// SIRUS's objective for one task.
pub struct SirusLoss<'a> {
    /// The hyper-parameters.
    pub config: &'a SirusConfig,
    /// The task's examples and the memory. For clustering on the host, it also has the descriptions' vectors.
    pub bank: &'a Bank<'a>,
    /// W of the CMI loss, if it is learned.
    pub cmi_matrix: Option<&'a Parameter>,
}

struct Clusters {
    /// Each relation's cluster.
    numbers: Tensor,
    /// For each pair of relations, the weight of one as the other's negative.
    weights: Tensor,
}

impl Objective for SirusLoss<'_> {
    /// Places among the bank's examples.
    type Batch = [usize];

    fn feed(&self, feed: &mut Feed, batch: &[usize], random: &mut Random) -> Result<()> {
        let described = match self.config {
            config if config.uses_clusters() => Described::All,
            config if config.cmi_weight > 0.0 => Described::Batch,
            _ => Described::None,
        };
        let order = self.bank.feed(feed, batch, described, random)?;
        self.feed_host_clusters(feed, &order)
    }

    fn terms(&self, tape: &Tape) -> Result<Vec<(f32, Var)>> {
        let config = self.config;
        let Encoded { sentences, descriptions } = self.bank.encode(tape, config.training.dropout, false)?;
        let clustered = descriptions.as_ref().filter(|_| config.uses_clusters());
        let clusters = clustered.map(|descriptions| self.cluster(tape, descriptions)).transpose()?;
        let weights = clusters.as_ref().map(|clusters| clusters.weights.clone());

        // The paper's Eq. 3.
        let to_bank = self.bank.compare(tape, &sentences)?;
        let wsc = supervised_contrast(tape, &to_bank, weights.clone(), config.wsc_temperature)?;
        let mut terms = vec![(config.wsc_weight as f32, wsc)];

        // Its Eq. 6.
        let Some(descriptions) = descriptions else { return Ok(terms) };
        let to_descriptions = tape.cosine(&sentences, &descriptions)?;
        let scores = match self.cmi_matrix {
            Some(matrix) => tape.cosine(&tape.linear(&sentences, matrix, None)?, &descriptions)?,
            None => to_descriptions.clone(),
        };
        terms.push((
            config.cmi_weight as f32,
            description_contrast(tape, &scores, weights, config.cmi_temperature)?,
        ));

        // Its Eq. 7: the description above its cluster's centroid, and that above the nearest other.
        let Some(Clusters { numbers, .. }) = clusters else { return Ok(terms) };
        let centroids = Var::constant(tape.cluster_means(&descriptions.value, &numbers)?);
        let to_centroids = tape.cosine(&sentences, &centroids)?;
        let margins = [config.description_margin as f32, config.cluster_margin as f32];
        let triplet =
            tape.triplet_margin(&to_descriptions, &to_centroids, &tape.input("labels"), &numbers, margins)?;
        terms.push((config.triplet_weight as f32, triplet));
        Ok(terms)
    }
}

impl SirusLoss<'_> {
    fn cluster(&self, tape: &Tape, descriptions: &Var) -> Result<Clusters> {
        let similarity = tape.cosine(&descriptions.detach(), &descriptions.detach())?.value;
        let numbers = match tape.optional_input("clusters") {
            Some(numbers) => {
                self.bank.vectors.scatter(&tape.input("description rows"), &descriptions.value)?;
                numbers
            }
            None => tape.cluster(&similarity, self.config.cluster_threshold as f32)?,
        };
        let weights = tape.cluster_weights(&similarity, &numbers, self.config.alpha as f32)?;
        Ok(Clusters { numbers, weights })
    }

    /// The vectors are a step old, since the host cannot wait in the middle of a graph.
    #[cfg(feature = "clustering")]
    fn feed_host_clusters(&self, feed: &mut Feed, order: &[usize]) -> Result<()> {
        if !self.config.uses_clusters() || self.config.clustering == super::Clustering::Agglomerative {
            return Ok(());
        }
        let vectors = &self.bank.vectors;
        let first_row = self.bank.examples.len();
        let values = vectors.slice(first_row..vectors.rows()).to_f32()?;
        let descriptions: Vec<_> = values.chunks(vectors.cols()).collect();
        let clusters = super::clustering::cluster_on_host(&descriptions, self.config)?;
        feed.array("clusters", order.iter().map(|&relation| clusters[relation] as i32));
        feed.array("description rows", order.iter().map(|relation| (first_row + relation) as i32));
        Ok(())
    }

    /// The config has refused any clustering on the host.
    #[cfg(not(feature = "clustering"))]
    fn feed_host_clusters(&self, _feed: &mut Feed, _order: &[usize]) -> Result<()> {
        Ok(())
    }
}
