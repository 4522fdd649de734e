//! The order in which a seed meets the tasks.

use rand::SeedableRng;
use rand::seq::SliceRandom;

use crate::method::Random;

/// The seeds of the published runs.
pub const PUBLISHED_SEEDS: [u64; 6] = [100, 200, 300, 400, 500, 600];

const PUBLISHED_ORDERS: [[usize; 8]; 6] = [
    [7, 3, 0, 5, 4, 1, 6, 2],
    [7, 6, 3, 2, 4, 0, 5, 1],
    [7, 2, 3, 1, 5, 6, 0, 4],
    [7, 0, 1, 2, 5, 3, 4, 6],
    [7, 5, 6, 4, 2, 1, 3, 0],
    [7, 2, 0, 1, 6, 3, 4, 5],
];

/// The highest-numbered task, and then the others: as published if they were, otherwise shuffled by the seed.
pub fn task_order(seed: u64, tasks: usize) -> Vec<usize> {
    if let (8, Some(index)) = (tasks, PUBLISHED_SEEDS.iter().position(|&published| published == seed)) {
        return PUBLISHED_ORDERS[index].to_vec();
    }
    let mut order: Vec<_> = (0..tasks).rev().collect();
    order[tasks.min(1)..].shuffle(&mut Random::seed_from_u64(seed));
    order
}
