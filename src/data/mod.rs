//! Examples, relations and the files that hold them. Nothing here knows about tensors.

mod benchmark;
mod download;
mod episodes;
mod files;
mod formats;
mod http;
mod mention;
mod relation;
mod table;
mod text;

pub use benchmark::{Benchmark, Example, Examples, Family, Split};
pub use download::{Dataset, RemoteFile};
pub use episodes::{Corpus, Episodes};
pub(crate) use files::{
    claim_folder, lock_folder, read_json, read_versioned, replace_file, sync_folder, write_atomically,
    write_json,
};
pub use formats::{Input, MAX_ENTITIES, Place, Record};
pub(crate) use http::http_client;
pub use mention::Mention;
pub use relation::{Glossary, Relation};
pub use text::{Lines, MAX_LINE_BYTES};
