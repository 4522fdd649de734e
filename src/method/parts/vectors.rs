//! Arithmetic on single vectors, on the host.

/// The mean of vectors that lie end to end.
pub fn mean(vectors: &[f32], width: usize) -> Vec<f32> {
    let count = (vectors.len() / width) as f32;
    let mut mean = vec![0.0; width];
    for vector in vectors.chunks(width) {
        mean.iter_mut().zip(vector).for_each(|(mean, value)| *mean += value / count);
    }
    mean
}

/// The mean of some vectors, each scaled to length 1.
pub fn mean_direction(vectors: &[&[f32]]) -> Vec<f32> {
    mean(&vectors.iter().flat_map(|vector| unit(vector)).collect::<Vec<_>>(), vectors[0].len())
}

pub fn difference(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// What is too short to have a direction stays nearly zero.
pub fn unit(vector: &[f32]) -> Vec<f32> {
    scaled(vector, length(vector).max(1e-5).recip())
}

pub fn length(vector: &[f32]) -> f32 {
    dot(vector, vector).sqrt()
}

pub fn scaled(vector: &[f32], factor: f32) -> Vec<f32> {
    vector.iter().map(|value| value * factor).collect()
}

pub fn add(sum: &mut [f32], vector: &[f32], factor: f32) {
    sum.iter_mut().zip(vector).for_each(|(sum, value)| *sum += factor * value);
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
