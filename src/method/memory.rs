//! Choosing what to remember.

use super::vectors::mean;

/// The indices of the `count` vectors nearest to the mean of all, nearest first.
pub fn most_typical(vectors: &[f32], width: usize, count: usize) -> Vec<usize> {
    let mean = mean(vectors, width);
    let distance = |vector: &[f32]| vector.iter().zip(&mean).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
    let mut ranked: Vec<_> = vectors.chunks(width).map(distance).enumerate().collect();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    ranked.into_iter().take(count).map(|(index, _)| index).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_examples_nearest_the_mean_are_kept() {
        let vectors = [0.0, 0.0, 9.0, 9.0, 4.0, 3.0, 3.0, 0.0];
        assert_eq!(super::mean(&vectors, 2), [4.0, 3.0]);
        assert_eq!(super::most_typical(&vectors, 2, 2), [2, 3]);
        assert_eq!(super::most_typical(&vectors, 2, 9), [2, 3, 0, 1]);
    }
}
