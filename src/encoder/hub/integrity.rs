//! Telling a model's file from an error page, or from part of the file.

use std::path::Path;

use pytorch_reader::PytorchReader;
use safetensors::SafeTensors;
use serde::de::IgnoredAny;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::engine::map_file;

/// Hashing a larger file would slow every start, so in the cache only its structure is checked.
const MOST_REHASHED_BYTES: usize = 32 << 20;

/// Whether a download is the file that the server announced.
pub fn is_as_announced(path: &Path, name: &str, etag: &str) -> bool {
    map_file(path)
        .is_ok_and(|bytes| has_hash(&bytes, etag).unwrap_or_else(|| is_well_formed(path, &bytes, name)))
}

/// Whether a file in a snapshot is whole. It is a link to a file that is named by its hash, or else a copy.
pub fn is_sound(path: &Path, name: &str) -> bool {
    let target = path.read_link().unwrap_or_default();
    let etag = target.file_name().unwrap_or_default().to_string_lossy();
    let Ok(bytes) = map_file(path) else { return false };
    let verdict = if bytes.len() <= MOST_REHASHED_BYTES { has_hash(&bytes, &etag) } else { None };
    verdict.unwrap_or_else(|| is_well_formed(path, &bytes, name))
}

/// The Hub's tag is a large file's SHA-256 and a small one's git hash. Some mirrors give a plain SHA-1.
/// `None` if the tag is no hash.
fn has_hash(bytes: &[u8], etag: &str) -> Option<bool> {
    let hash = hex::decode(etag).ok()?;
    let sha1 = |header: &str| Sha1::new_with_prefix(header).chain_update(bytes).finalize();
    match hash.len() {
        32 => Some(Sha256::digest(bytes)[..] == hash),
        20 => Some(sha1(&format!("blob {}\0", bytes.len()))[..] == hash || sha1("")[..] == hash),
        _ => None,
    }
}

fn is_well_formed(path: &Path, bytes: &[u8], name: &str) -> bool {
    match name.rsplit('.').next() {
        Some("safetensors") => SafeTensors::read_metadata(bytes).is_ok(),
        Some("bin") => PytorchReader::new(path).is_ok(),
        Some("json") => serde_json::from_slice::<IgnoredAny>(bytes).is_ok(),
        // A vocabulary.
        _ => bytes.split(|&byte| byte == b'\n').any(|word| word.trim_ascii() == b"[UNK]"),
    }
}
