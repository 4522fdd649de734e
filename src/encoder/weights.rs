//! Tensors from safetensors files, as f32.

use std::collections::HashMap;
use std::path::Path;

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensors};

use super::Checkpoint;
use crate::engine::{Initial, map_file};
use crate::{Error, Result};

pub struct Weights<'a> {
    model: &'a str,
    /// Each file's path and contents, and where its data starts.
    files: Vec<(&'a Path, Mmap, usize)>,
    /// By canonical name: the file that holds it, and where.
    tensors: HashMap<String, (usize, TensorInfo)>,
}

impl<'a> Weights<'a> {
    pub fn open(checkpoint: &'a Checkpoint) -> Result<Self> {
        let mut weights = Self { model: checkpoint.name(), files: Vec::new(), tensors: HashMap::new() };
        for (file, path) in checkpoint.weights.iter().enumerate() {
            let contents = map_file(path)?;
            let (header_bytes, header) = SafeTensors::read_metadata(&contents).map_err(|error| {
                Error::file(path, format!("the checkpoint is truncated or damaged ({error}); fetch it again"))
            })?;
            weights.tensors.extend(
                header.tensors().into_iter().map(|(name, info)| (canonical(&name), (file, info.clone()))),
            );
            weights.files.push((path, contents, size_of::<u64>() + header_bytes));
        }
        Ok(weights)
    }

    pub fn matrix(&self, name: &str, rows: usize, cols: usize) -> Result<Initial> {
        Ok(Initial { cols, values: self.values(name, &[rows, cols])? })
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Initial> {
        Ok(Initial { cols: length, values: self.values(name, &[length])? })
    }

    fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let (file, info) = self
            .tensors
            .get(name)
            .ok_or_else(|| Error::Model(format!("{} lacks the tensor {name}", self.model)))?;
        let (path, contents, start) = &self.files[*file];
        if info.shape != shape {
            return Err(Error::file(
                path,
                format!("{name} has shape {:?}, but config.json implies {shape:?}", info.shape),
            ));
        }
        let bytes = &contents[start + info.data_offsets.0..start + info.data_offsets.1];
        Ok(match info.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            Dtype::F16 => {
                bytes.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32()).collect()
            }
            Dtype::BF16 => {
                bytes.as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect()
            }
            other => {
                return Err(Error::file(
                    path,
                    format!("{name} is stored as {other}; relata reads F32, F16 and BF16"),
                ));
            }
        })
    }
}

/// Checkpoints with a task's head put `bert.` first, and the original ones keep TensorFlow's names for norms.
fn canonical(name: &str) -> String {
    name.strip_prefix("bert.").unwrap_or(name).replace(".gamma", ".weight").replace(".beta", ".bias")
}
