//! Finding the relations that are alike, for a report.

use super::vectors::{difference, dot, mean_direction, unit};

/// Groups of two or more like vectors, the first to form first: average linkage on the centred vectors, until there are
/// half as many clusters as vectors. A count suits every encoder, as no distance does.
pub fn similar_groups(vectors: &[&[f32]]) -> Vec<Vec<usize>> {
    let centre = mean_direction(vectors);
    let count = vectors.len();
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
    use super::similar_groups;

    #[test]
    fn like_vectors_are_grouped_and_a_lone_one_is_not() {
        let pairs: [&[f32]; 4] = [&[9.0, 1.0, 0.0], &[0.0, 1.0, 9.0], &[2.0, 0.0, 0.0], &[0.0, 0.0, 1.0]];
        let groups = similar_groups(&pairs);
        assert_eq!(groups.concat().len(), 4);
        assert!(groups.iter().all(|group| group[0] % 2 == group[1] % 2));
        assert!(similar_groups(&pairs[..1]).is_empty());
    }
}
