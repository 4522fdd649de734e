//! The settings that turn SIRUS's loop into the methods that its paper compares it with.

use serde::{Deserialize, Serialize};

use super::Clustering;
use crate::{Error, Result};

/// When the memory is trained on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rehearsal {
    /// Shuffled in with the task.
    Mixed,
    /// By itself after each task but the first, with that task's own memory.
    After,
    /// Never: it only makes the prototypes.
    None,
}

/// How a relation is scored for a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Score {
    /// cos(z, prototype) + cos(z, description)
    Cosines,
    /// −|z − prototype|
    Distance,
}

/// Departures from SIRUS. The default has none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variant {
    /// How the descriptions are clustered.
    pub clustering: Clustering,
    /// For k-means, the relations seen over the number of clusters.
    pub relations_per_cluster: usize,
    /// For DBSCAN, how many relations within θ, itself included, make a relation a core.
    pub dbscan_points: usize,
    /// λ of CPL's margin-based contrastive loss, which has WSC's bank and temperature.
    pub mcl_weight: f64,
    /// Its margin.
    pub mcl_margin: f64,
    /// Whether only the top third of the layers trains.
    pub upper_only: bool,
    /// When the memory is trained on.
    pub rehearsal: Rehearsal,
    /// How to predict.
    pub score: Score,
}

impl Default for Variant {
    fn default() -> Self {
        Self {
            clustering: Clustering::Agglomerative,
            relations_per_cluster: 2,
            dbscan_points: 2,
            mcl_weight: 0.0,
            mcl_margin: 0.3,
            upper_only: false,
            rehearsal: Rehearsal::Mixed,
            score: Score::Cosines,
        }
    }
}

impl Variant {
    pub(super) fn validate(&self) -> Result<()> {
        Error::require(
            "above 0",
            |x| x > 0.0,
            &[("relations_per_cluster", self.relations_per_cluster as f64)],
        )?;
        Error::require("at least 2", |x| x >= 2.0, &[("dbscan_points", self.dbscan_points as f64)])?;
        Error::require("at least 0", |x| x >= 0.0, &[("mcl_weight", self.mcl_weight)])?;
        Error::require("from 0 to 1", |x| (0.0..=1.0).contains(&x), &[("mcl_margin", self.mcl_margin)])
    }
}
