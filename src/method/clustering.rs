//! The ways of clustering relations that run on the host.

use linfa::prelude::*;
use linfa_clustering::{Dbscan, KMeans};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::SirusConfig;
use super::vectors::{difference, dot, mean_direction, unit};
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

/// A cluster's number for each vector, by k-means or DBSCAN.
pub fn cluster_on_host(vectors: &[&[f32]], config: &SirusConfig) -> Result<Vec<usize>> {
    let (count, variant) = (vectors.len(), &config.variant);
    let values: Vec<_> = vectors.iter().flat_map(|vector| unit(vector)).collect();
    // A diverged model must reach the check on its loss.
    if !values.iter().all(|value| value.is_finite()) {
        return Ok((0..count).collect());
    }
    let points = Array2::from_shape_vec((count, vectors[0].len()), values).expect("rows of one length");
    let failed = |error: &dyn std::error::Error| Error::Model(format!("clustering failed: {error}"));
    if variant.clustering == Clustering::KMeans {
        let search = KMeans::params((count / variant.relations_per_cluster).max(1)).n_runs(1);
        let centroids = search.fit(&DatasetBase::from(points.view())).map_err(|error| failed(&error))?;
        return Ok(centroids.predict(&points).to_vec());
    }
    // Between unit vectors, the squared distance is twice the cosine distance.
    let reach = (2.0 * config.cluster_threshold as f32).sqrt().max(f32::MIN_POSITIVE);
    let found = Dbscan::params(variant.dbscan_points).tolerance(reach).transform(&points);
    let clusters = found.map_err(|error| failed(&error))?.into_iter().zip(count..);
    Ok(clusters.map(|(cluster, own)| cluster.unwrap_or(own)).collect())
}

/// Groups of two or more like vectors, the first to form first: average linkage on the centred vectors, until there are
/// half as many clusters as vectors. A count suits every encoder, as no distance does.
pub fn similar_groups(vectors: &[&[f32]]) -> Vec<Vec<usize>> {
    let (centre, count) = (mean_direction(vectors), vectors.len());
    let centred: Vec<_> = vectors.iter().map(|vector| unit(&difference(&unit(vector), &centre))).collect();
    let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b)));
    let mut distances: Vec<_> = pairs.map(|(a, b)| 1.0 - dot(&centred[a], &centred[b])).collect();
    // By kodama's numbering: the vectors, then the merges.
    let mut groups: Vec<_> = (0..count).map(|index| vec![index]).collect();
    for step in &kodama::linkage(&mut distances, count, kodama::Method::Average).steps()[..count / 2] {
        let merged = [step.cluster1, step.cluster2].map(|group| std::mem::take(&mut groups[group]));
        groups.push(merged.concat());
    }
    groups.retain(|group| group.len() > 1);
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIRS: [&[f32]; 4] = [&[9.0, 1.0, 0.0], &[0.0, 1.0, 9.0], &[2.0, 0.0, 0.0], &[0.0, 0.0, 1.0]];

    /// For each vector, the first of its cluster.
    fn firsts(vectors: &[&[f32]], clustering: Clustering, cluster_threshold: f64) -> Vec<usize> {
        let mut config = SirusConfig { cluster_threshold, ..SirusConfig::default() };
        config.variant.clustering = clustering;
        let clusters = cluster_on_host(vectors, &config).unwrap();
        clusters.iter().map(|own| clusters.iter().position(|other| other == own).unwrap()).collect()
    }

    #[test]
    fn each_way_finds_the_pairs() {
        assert_eq!(firsts(&PAIRS, Clustering::KMeans, 0.1), [0, 1, 0, 1]);
        assert_eq!(firsts(&PAIRS, Clustering::Dbscan, 0.1), [0, 1, 0, 1]);
        assert_eq!(similar_groups(&PAIRS).concat().len(), 4);
        assert!(similar_groups(&PAIRS).iter().all(|group| group[0] % 2 == group[1] % 2));
    }

    #[test]
    fn dbscan_reaches_to_a_cosine_distance() {
        // A pair's is 1 − 9 / √82 = 0.0061.
        assert_eq!(firsts(&PAIRS, Clustering::Dbscan, 0.0062), [0, 1, 0, 1]);
        assert_eq!(firsts(&PAIRS, Clustering::Dbscan, 0.0060), [0, 1, 2, 3]);
    }

    #[test]
    fn lone_equal_and_diverged_vectors_are_clustered() {
        for clustering in [Clustering::KMeans, Clustering::Dbscan] {
            assert_eq!(firsts(&PAIRS[..1], clustering, 0.0), [0]);
            assert_eq!(firsts(&[PAIRS[0]; 6], clustering, 0.1), [0; 6]);
            assert_eq!(firsts(&[&[f32::NAN; 3], PAIRS[0]], clustering, 0.1), [0, 1]);
        }
        assert!(similar_groups(&PAIRS[..1]).is_empty());
    }
}
