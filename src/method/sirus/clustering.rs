//! The ablations' ways of clustering relations, which run on the host.

use linfa::prelude::*;
use linfa_clustering::{Dbscan, KMeans};
use ndarray::Array2;

use super::{Clustering, SirusConfig};
use crate::method::parts::vectors::unit;
use crate::{Error, Result};

/// A cluster's number for each vector, by k-means or DBSCAN.
pub fn cluster_on_host(vectors: &[&[f32]], config: &SirusConfig) -> Result<Vec<usize>> {
    let count = vectors.len();
    let values: Vec<_> = vectors.iter().flat_map(|vector| unit(vector)).collect();
    // A diverged model must reach the check on its loss.
    if !values.iter().all(|value| value.is_finite()) {
        return Ok((0..count).collect());
    }
    let points = Array2::from_shape_vec((count, vectors[0].len()), values).expect("rows of one length");
    let failed = |error: &dyn std::error::Error| Error::Model(format!("clustering failed: {error}"));
    if config.clustering == Clustering::KMeans {
        let search = KMeans::params((count / config.relations_per_cluster).max(1)).n_runs(1);
        let centroids = search.fit(&DatasetBase::from(points.view())).map_err(|error| failed(&error))?;
        return Ok(centroids.predict(&points).to_vec());
    }
    // Between unit vectors, the squared distance is twice the cosine distance.
    let reach = (2.0 * config.cluster_threshold as f32).sqrt().max(f32::MIN_POSITIVE);
    let found = Dbscan::params(config.dbscan_points).tolerance(reach).transform(&points);
    let clusters = found.map_err(|error| failed(&error))?.into_iter().zip(count..);
    Ok(clusters.map(|(cluster, own)| cluster.unwrap_or(own)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIRS: [&[f32]; 4] = [&[9.0, 1.0, 0.0], &[0.0, 1.0, 9.0], &[2.0, 0.0, 0.0], &[0.0, 0.0, 1.0]];

    /// For each vector, the first of its cluster.
    fn firsts(vectors: &[&[f32]], clustering: Clustering, cluster_threshold: f64) -> Vec<usize> {
        let config = SirusConfig { cluster_threshold, clustering, ..SirusConfig::default() };
        let clusters = cluster_on_host(vectors, &config).unwrap();
        clusters.iter().map(|own| clusters.iter().position(|other| other == own).unwrap()).collect()
    }

    #[test]
    fn each_way_finds_the_pairs() {
        assert_eq!(firsts(&PAIRS, Clustering::KMeans, 0.1), [0, 1, 0, 1]);
        assert_eq!(firsts(&PAIRS, Clustering::Dbscan, 0.1), [0, 1, 0, 1]);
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
    }
}
