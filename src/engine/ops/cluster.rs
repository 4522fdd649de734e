//! Agglomerative clustering on the device, so that a step that clusters never waits for the host.
//! Nothing here carries a gradient.

use crate::Result;
use crate::engine::cpu::add_scaled;
use crate::engine::cuda::Launch;
use crate::engine::{DType, Tape, Tensor};

impl Tape {
    /// Average-linkage clusters of the items whose cosines are given, merging while the distance
    /// (1 − cosine) is at most `threshold`. Each item gets the number of the first item in its cluster.
    pub fn cluster(&self, cosines: &Tensor, threshold: f32) -> Result<Tensor> {
        self.begin("cluster", [])?;
        let items = cosines.rows();
        super::expect(cosines, DType::F32, (items, items));
        let clusters = self.scratch(DType::I32, items, 1)?;
        if let Some(gpu) = self.device().gpu() {
            // The distances, and five numbers an item: `cluster::Linkage` in the kernel.
            let words = items * (items + 5);
            let fits = Launch::REDUCER_WORDS + words <= Launch::MOST_SHARED_WORDS;
            let room = (!fits).then(|| self.scratch(DType::F32, 1, words)).transpose()?;
            let shared = Launch::REDUCER_WORDS + if fits { words } else { 0 };
            let launch = Launch::blocks("cluster_average_linkage", (1, 1)).shared_words(shared);
            gpu.launch(Launch { threads: 1024, ..launch }, &[&clusters, &room, cosines, &threshold, &items])?;
        } else {
            average_linkage(&mut clusters.write_as(), &cosines.read(), threshold);
        }
        Ok(clusters)
    }

    /// For each row of `vectors`, the mean of the rows in its cluster.
    pub fn cluster_means(&self, vectors: &Tensor, clusters: &Tensor) -> Result<Tensor> {
        self.begin("cluster", [])?;
        let (items, cols) = vectors.shape();
        super::expect_vector_rows(vectors, DType::F32);
        super::expect(clusters, DType::I32, (items, 1));
        let means = self.scratch_like(vectors)?;
        if let Some(gpu) = self.device().gpu() {
            gpu.launch(
                Launch::thread_per_item("cluster_means", items * cols / 4),
                &[&means, vectors, clusters, &items, &cols],
            )?;
            return Ok(means);
        }
        let vectors = vectors.read();
        let clusters = clusters.read_as::<i32>();
        for (mean, own) in means.write().chunks_mut(cols).zip(&*clusters) {
            let members = vectors.chunks(cols).zip(&*clusters).filter(|(_, cluster)| *cluster == own);
            let share = 1.0 / members.clone().count() as f32;
            mean.fill(0.0);
            members.for_each(|(member, _)| add_scaled(mean, share, member));
        }
        Ok(means)
    }

    /// `w[i][j] = 1 + alpha · cosines[i][j]` for two different items in one cluster, and otherwise 1.
    pub fn cluster_weights(&self, cosines: &Tensor, clusters: &Tensor, alpha: f32) -> Result<Tensor> {
        self.begin("cluster", [])?;
        let items = clusters.count();
        super::expect(cosines, DType::F32, (items, items));
        super::expect(clusters, DType::I32, (items, 1));
        let weights = self.scratch_like(cosines)?;
        if let Some(gpu) = self.device().gpu() {
            gpu.launch(
                Launch::thread_per_item("cluster_weights", items * items),
                &[&weights, cosines, clusters, &alpha, &items],
            )?;
            return Ok(weights);
        }
        let clusters = clusters.read_as::<i32>();
        for (index, (weight, cosine)) in weights.write().iter_mut().zip(&*cosines.read()).enumerate() {
            let i = index / items;
            let j = index % items;
            *weight =
                if i != j && clusters[i] == clusters[j] { (1.0 + alpha * cosine).max(0.0) } else { 1.0 };
        }
        Ok(weights)
    }
}

fn average_linkage(clusters: &mut [i32], cosines: &[f32], threshold: f32) {
    let items = clusters.len();
    // `min` also turns a NaN, on which kodama would panic, into the largest distance.
    let mut distances: Vec<f32> = (0..items)
        .flat_map(|i| (i + 1..items).map(move |j| (1.0 - cosines[i * items + j]).min(2.0)))
        .collect();
    let dendrogram = kodama::linkage(&mut distances, items, kodama::Method::Average);
    // The first item of each cluster, by kodama's numbering: the items, then the merges.
    let mut first: Vec<usize> = (0..items).collect();
    clusters.iter_mut().zip(0..).for_each(|(cluster, item)| *cluster = item);
    for step in dendrogram.steps().iter().take_while(|step| step.dissimilarity <= threshold) {
        let a = first[step.cluster1];
        let b = first[step.cluster2];
        clusters
            .iter_mut()
            .filter(|cluster| **cluster == a.max(b) as i32)
            .for_each(|cluster| *cluster = a.min(b) as i32);
        first.push(a.min(b));
    }
}
