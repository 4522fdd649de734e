//! Examples, relations and the files that hold them. Nothing here knows about tensors.

mod benchmark;
mod descriptions;
mod document;
mod download;
mod episodes;
mod files;
mod formats;
mod http;
mod label;
mod mention;
mod relation;
mod table;
mod text;
mod workbook;

pub use benchmark::{Benchmark, Example, Examples, Family, Split};
pub use document::{Document, Entity, Fact, MAX_ENTITIES};
pub use download::{Dataset, RemoteFile};
pub use episodes::{Corpus, Episodes};
pub(crate) use files::{
    PARTIAL_PREFIX, claim_folder, lock_folder, read_json, read_versioned, replace_file, require_own_folder,
    sync_folder, write_atomically, write_json,
};
pub(crate) use formats::cuts_a_word;
pub use formats::{Input, Place, Record};
pub(crate) use http::http_client;
pub(crate) use label::{LabelIndex, NearMisses, nearest_label};
pub use mention::Mention;
pub use relation::{Glossary, Relation};
pub use text::{Lines, MAX_LINE_BYTES};
