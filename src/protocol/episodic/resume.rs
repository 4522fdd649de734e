//! The state of a training under way, in one file, so that it is always whole.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use safetensors::{Dtype, SafeTensors, View};

use super::Validation;
use crate::data::replace_file;
use crate::engine::{DType, Tensor, map_file};
use crate::error::InFile;
use crate::{Error, Result};

pub const FILE: &str = "resume.safetensors";

pub fn save(path: &Path, tensors: &[Tensor], validations: &[Validation]) -> Result<()> {
    let downloads: Vec<_> = tensors
        .iter()
        .map(|tensor| Ok(Download(tensor, [tensor.count()], tensor.download()?)))
        .collect::<Result<_>>()?;
    let notes = HashMap::from([("validations".into(), serde_json::to_string(validations).in_file(path)?)]);
    replace_file(path, |file| {
        safetensors::serialize_to_file(
            (0..).zip(downloads).map(|(index, tensor)| (format!("{index}"), tensor)),
            Some(notes),
            file,
        )
        .in_file(path)
    })
}

/// Overwrites `tensors`, and returns the validations so far. The last is the step to go on from.
pub fn load(path: &Path, tensors: &[Tensor]) -> Result<Vec<Validation>> {
    let unusable = |reason: &dyn ToString| {
        Error::file(path, format!("{}; delete it to start again", reason.to_string()))
    };
    let contents = map_file(path)?;
    let saved = SafeTensors::deserialize(&contents).map_err(|error| unusable(&error))?;
    for (index, tensor) in tensors.iter().enumerate() {
        let fitting =
            saved.tensor(&index.to_string()).ok().filter(|saved| saved.data().len() == 4 * tensor.count());
        tensor.set_bytes(
            fitting
                .ok_or_else(|| unusable(&"it was saved on a device that lays this model out differently"))?
                .data(),
        )?;
    }
    let (_, header) = SafeTensors::read_metadata(&contents).map_err(|error| unusable(&error))?;
    let notes = header.metadata().as_ref().and_then(|notes| notes.get("validations"));
    serde_json::from_str(notes.map_or("", String::as_str)).map_err(|error| unusable(&error))
}

struct Download<'a>(&'a Tensor, [usize; 1], Vec<u8>);

impl View for Download<'_> {
    fn dtype(&self) -> Dtype {
        if self.0.dtype() == DType::I32 { Dtype::I32 } else { Dtype::F32 }
    }

    fn shape(&self) -> &[usize] {
        &self.1
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.2)
    }

    fn data_len(&self) -> usize {
        self.2.len()
    }
}
