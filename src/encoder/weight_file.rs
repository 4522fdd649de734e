//! The two kinds of file that hold weights. Reading either runs no code from it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use pytorch_reader::{DType, PytorchReader};
use safetensors::{Dtype, SafeTensors};

use crate::engine::map_file;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Entry {
    pub shape: Vec<usize>,
    /// One of the three types that relata reads, or the name of another.
    pub float_type: Result<Dtype, String>,
    pub contents: Contents,
}

#[derive(Clone)]
pub enum Contents {
    Mapped(Arc<Mmap>, Range<usize>),
    /// It is read when it is wanted, row after row whatever its strides.
    Pickled(pytorch_reader::Tensor),
}

pub fn is_pytorch(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "bin")
}

pub fn entries(path: &Path) -> Result<BTreeMap<String, Entry>> {
    let entries = if is_pytorch(path) { pytorch_entries(path) } else { safetensors_entries(map_file(path)?) };
    entries.map_err(|error| {
        Error::file(path, format!("the checkpoint is truncated or damaged ({error}); fetch it again"))
    })
}

fn safetensors_entries(file: Mmap) -> Result<BTreeMap<String, Entry>, String> {
    let (header_bytes, header) = SafeTensors::read_metadata(&file).map_err(|error| error.to_string())?;
    let start = size_of::<u64>() + header_bytes;
    let file = Arc::new(file);
    let entries = header.tensors().into_iter().map(|(name, info)| {
        let float_type = match info.dtype {
            Dtype::F32 | Dtype::F16 | Dtype::BF16 => Ok(info.dtype),
            other => Err(other.to_string()),
        };
        let contents =
            Contents::Mapped(file.clone(), start + info.data_offsets.0..start + info.data_offsets.1);
        (name, Entry { shape: info.shape.clone(), float_type, contents })
    });
    Ok(entries.collect())
}

fn pytorch_entries(path: &Path) -> Result<BTreeMap<String, Entry>, String> {
    let tensors = PytorchReader::new(path).map_err(|error| error.to_string())?.into_tensors();
    if tensors.is_empty() {
        return Err("it holds no tensor".into());
    }
    let entries = tensors.into_iter().map(|(name, tensor)| {
        let float_type = match tensor.dtype() {
            DType::F32 => Ok(Dtype::F32),
            DType::F16 => Ok(Dtype::F16),
            DType::BF16 => Ok(Dtype::BF16),
            other => Err(format!("{other:?}")),
        };
        (name, Entry { shape: tensor.shape().into(), float_type, contents: Contents::Pickled(tensor) })
    });
    Ok(entries.collect())
}
