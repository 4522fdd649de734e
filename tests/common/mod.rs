//! What several test programs share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// A path in the project. Tests run from its root, and so do the packed ones on a GPU host.
pub fn project(path: &str) -> PathBuf {
    std::path::absolute(path).unwrap()
}

pub fn tiny_bert() -> PathBuf {
    project("tests/fixtures/tiny-bert")
}

/// The tensors of a safetensors file of f32, as (name, shape, values).
pub fn read_tensors(path: &Path) -> Vec<(String, Vec<usize>, Vec<f32>)> {
    let bytes = std::fs::read(path).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
    let values = |data: &[u8]| data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    tensors.map(|(name, view)| (name, view.shape().to_vec(), values(view.data()))).collect()
}

pub fn tensors_by_name(path: &Path) -> HashMap<String, Vec<f32>> {
    read_tensors(path).into_iter().map(|(name, _, values)| (name, values)).collect()
}

/// Every value must be within `tolerance` times the largest expected magnitude, or times `floor` if that is larger.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f32], expected: &[f32], tolerance: f32, floor: f32) {
    assert_eq!(actual.len(), expected.len(), "{what}: lengths differ");
    let allowed = tolerance * expected.iter().fold(floor, |largest, value| largest.max(value.abs()));
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= allowed,
            "{what}[{index}] is {actual}, not {expected} ± {allowed}"
        );
    }
}
