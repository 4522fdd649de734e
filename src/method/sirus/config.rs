//! SIRUS's hyper-parameters.

use serde::{Deserialize, Serialize};

use super::{Sirus, Training};
use crate::data::Family;
use crate::encoder::{Encoder, Template};
use crate::method::learner::count_examples;
use crate::method::parts::bank;
use crate::method::parts::open_set::Scoring;
use crate::method::parts::reader::default_prompt_length;
use crate::method::{Learner, Method, Random, Reader, Setting, StoreMethod, Task, TrainingConfig};
use crate::{Error, Result};

/// How SIRUS clusters the descriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clustering {
    /// Average linkage, on the device.
    Agglomerative,
    /// With a fixed number of relations a cluster, on average.
    KMeans,
    /// Every relation that it calls noise is a cluster of its own.
    Dbscan,
}

/// SIRUS's settings. The default is the paper's for BERT on FewRel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SirusConfig {
    /// Those that every method has.
    #[serde(flatten)]
    pub training: TrainingConfig,
    /// Soft prompts in each of the four gaps of BERT's template.
    pub prompt_length: usize,
    /// The most vectors drawn from the bank for one step's WSC loss.
    pub bank_sample: usize,
    /// α: how much more a negative from the same cluster weighs.
    pub alpha: f64,
    /// θ: the largest cosine distance at which clusters merge.
    pub cluster_threshold: f64,
    /// λ of the weighted supervised contrastive loss.
    pub wsc_weight: f64,
    /// τ of that loss.
    pub wsc_temperature: f64,
    /// λ of the cluster-based mutual information loss.
    pub cmi_weight: f64,
    /// τ of that loss.
    pub cmi_temperature: f64,
    /// Whether that loss learns the paper's matrix W, starting from the identity.
    pub cmi_matrix: bool,
    /// λ of the double triplet loss.
    pub triplet_weight: f64,
    /// By how much a sentence should be nearer its description than its cluster's centroid.
    pub description_margin: f64,
    /// By how much it should be nearer that centroid than any other.
    pub cluster_margin: f64,
    /// How the descriptions are clustered.
    pub clustering: Clustering,
    /// For k-means, the relations seen over the number of clusters.
    pub relations_per_cluster: usize,
    /// For DBSCAN, how many relations within θ, itself included, make a relation a core.
    pub dbscan_points: usize,
}

impl Default for SirusConfig {
    fn default() -> Self {
        Self::defaults(&Setting::default())
    }
}

impl SirusConfig {
    /// The template that these settings describe.
    pub fn template(&self, encoder: &Encoder) -> Result<Template> {
        Template::new(encoder, self.prompt_length, self.training.max_tokens)
    }

    pub(super) fn uses_clusters(&self) -> bool {
        self.alpha > 0.0 || self.triplet_weight > 0.0
    }
}

impl Method for SirusConfig {
    fn defaults(setting: &Setting) -> Self {
        let fewrel = Self {
            training: TrainingConfig::defaults(setting),
            prompt_length: default_prompt_length(setting),
            bank_sample: bank::DEFAULT_SAMPLE,
            alpha: 0.25,
            cluster_threshold: 0.1,
            wsc_weight: 1.0,
            wsc_temperature: 0.1,
            cmi_weight: 1.0,
            cmi_temperature: 0.01,
            cmi_matrix: false,
            triplet_weight: 0.25,
            description_margin: 1.0,
            cluster_margin: 1.0,
            clustering: Clustering::Agglomerative,
            relations_per_cluster: 2,
            dbscan_points: 2,
        };
        let tacred = Self { cluster_threshold: 0.3, cmi_weight: 2.0, cmi_temperature: 0.05, ..fewrel };
        let decoder = Self { alpha: 0.2, triplet_weight: 0.5, ..tacred };
        match (setting.family, setting.is_decoder) {
            (Family::FewRel, false) => fewrel,
            (Family::Tacred, false) => tacred,
            (Family::FewRel, true) => decoder,
            (Family::Tacred, true) => Self { cluster_threshold: 0.5, ..decoder },
        }
    }

    fn training(&self) -> &TrainingConfig {
        &self.training
    }

    fn validate(&self) -> Result<()> {
        self.training.validate()?;
        if self.clustering != Clustering::Agglomerative && !cfg!(feature = "clustering") {
            return Err(Error::Config(
                "k-means and DBSCAN need a build with the feature `clustering`".into(),
            ));
        }
        Error::require_share("alpha", self.alpha)?;
        Error::require("at least 2", |x| x >= 2.0, &[("dbscan_points", self.dbscan_points as f64)])?;
        Error::require_positive(&[
            ("bank_sample", self.bank_sample as f64),
            ("wsc_temperature", self.wsc_temperature),
            ("cmi_temperature", self.cmi_temperature),
            ("relations_per_cluster", self.relations_per_cluster as f64),
        ])?;
        Error::require_not_negative(&[
            ("cluster_threshold", self.cluster_threshold),
            ("wsc_weight", self.wsc_weight),
            ("cmi_weight", self.cmi_weight),
            ("triplet_weight", self.triplet_weight),
            ("description_margin", self.description_margin),
            ("cluster_margin", self.cluster_margin),
        ])
    }

    fn reader(&self, encoder: &Encoder) -> Result<Reader> {
        Reader::by_names(encoder, self.prompt_length, self.training.max_tokens)
    }

    fn learner(&self, encoder: &Encoder, random: Random) -> Result<Box<dyn Learner>> {
        Ok(Box::new(Sirus::resume(encoder, self.clone(), random)?))
    }

    fn for_store(&self) -> Option<&dyn StoreMethod> {
        Some(self)
    }
}

impl StoreMethod for SirusConfig {
    fn representations(&self) -> usize {
        1
    }

    fn scoring(&self) -> Scoring {
        Scoring::cosines()
    }

    fn unused_keys(&self) -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }

    fn train(
        &self,
        encoder: &Encoder,
        task: &Task,
        random: Random,
        on_step: &mut dyn FnMut(usize, usize),
    ) -> Result<usize> {
        let steps = self.training.steps_for(count_examples(&task.lessons));
        Training::new(encoder, self.clone(), random)?.run(&task.lessons, &mut |done| on_step(done, steps))?;
        Ok(steps)
    }
}
