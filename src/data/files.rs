//! Files that relata reads and writes whole.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::InFile;

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).in_file(path)?).in_file(path)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, (serde_json::to_string_pretty(value).in_file(path)? + "\n").as_bytes())
}

/// Replaces `path` so that a crash or a full disk leaves the old file or the new one, whole.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().expect("a file has a folder");
    fs::create_dir_all(folder).in_file(folder)?;
    // `create_new` gives the usual permissions; tempfile's own would hide the file from colleagues.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).in_file(folder)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).in_file(path)?;
    file.persist(path).map(drop).in_file(path)
}
