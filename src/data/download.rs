//! Fetching public data sets from pinned commits.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{http_client, write_atomically};
use crate::{Error, Result};

/// Name, bytes and SHA-256.
type Pin = (&'static str, u64, &'static str);

const CONTINUAL_SOURCE: &str = "mashengkun/CPL/6ce0b2a07d37a243804094f73a1743ab620aea04/data/CFRLFewRel";
#[rustfmt::skip]
const CONTINUAL: &[Pin] = &[
    ("rel_index.npy", 768, "bf877a1b803646492899cf49abb456f7490ce38c92bdda46a341d0a6fcc563b8"),
    ("relation_description.txt", 6_861, "deb6a9190ee0de60f5d91f50903b8c68041d245aa54773bce4bc6ccfb49679fd"),
    ("relation_name.txt", 1_240, "ccc26c696010fff4c3f16a9393c43ca015133a7c7171d5944393ac2150751f12"),
    ("CFRLdata_10_100_10_5/rel_cluster_label_0.npy", 768, "5107e26201ce9a46370ac25d10c8dc6c640cc9221c9f7a12ece49751415d40d1"),
    ("CFRLdata_10_100_10_5/train_0.txt", 300_088, "af862bd183852ee5dd8be0fe1b85db0b1c520697f7b0f68a6f2e0ef25eca4dfe"),
    ("CFRLdata_10_100_10_5/test_0.txt", 1_788_209, "6d6f14ce646b986ba3a600c10826ac7e61a42be8e1885d250fdbf83e35db8727"),
];

const FEWREL_SOURCE: &str = "thunlp/FewRel/278a2315d2138810a379cd8d5718914dc56e2582/data";
#[rustfmt::skip]
const FEWREL: &[Pin] = &[
    ("pid2name.json", 80_278, "eeedd25512a8e4c2bc06b78009836d27de81807bcba6ed929debd5cd713c07ea"),
    ("train_wiki.json", 14_298_985, "8e9e58a05d559be773cbe18a8d4a16ba17e6d397663f9f05a056f894a94b92c1"),
    ("val_wiki.json", 3_534_147, "76bb44c2485b6faed358a3ce040eadafcc8a8835245cd7e6afc1bef672d4a0bf"),
    ("val_pubmed.json", 432_600, "fc0f13b534f6664fe0d8aec231d7590313bc6510d00dbc1b6746147f6a2b46e6"),
    ("val_semeval.json", 2_203_006, "fd79cf35481f6596c23b92cd3ded3265481f3027a4b78d99921104f8fe632eb5"),
];

/// One file of a [`Dataset`].
#[derive(Clone, Debug)]
pub struct RemoteFile {
    /// Its path on the server.
    pub source: String,
    /// Its path in the data folder.
    pub target: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// Its SHA-256, in hexadecimal.
    pub sha256: String,
}

/// Files with known checksums.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The files.
    pub files: Vec<RemoteFile>,
}

impl Dataset {
    /// The server whose paths are `owner/repository/commit/file`.
    pub const SERVER: &str = "https://raw.githubusercontent.com";

    /// The continual 5-shot split in `CFRLFewRel/`, and FewRel 1.0 and 2.0 in `FewRel/`.
    pub fn fewrel() -> Self {
        let parts = [(CONTINUAL_SOURCE, "CFRLFewRel", CONTINUAL), (FEWREL_SOURCE, "FewRel", FEWREL)];
        let files = parts.into_iter().flat_map(|(source, folder, pins)| {
            pins.iter().map(move |&(name, bytes, sha256)| RemoteFile {
                source: format!("{source}/{name}"),
                target: Path::new(folder).join(name),
                bytes,
                sha256: sha256.into(),
            })
        });
        Self { files: files.collect() }
    }

    /// Downloads into `folder` the files that it lacks, calling `starting` before each.
    ///
    /// A file is written only once it is verified. One that is there already but differs is an error,
    /// since it may hold someone's edits.
    pub fn fetch(&self, server: &str, folder: &Path, mut starting: impl FnMut(&RemoteFile)) -> Result<()> {
        for file in &self.files {
            let path = folder.join(&file.target);
            match fs::read(&path) {
                Ok(present) if file.matches(&present) => continue,
                Ok(_) => {
                    return Err(Error::file(
                        &path,
                        "it differs from the published file; move it away to fetch that again",
                    ));
                }
                Err(_) => starting(file),
            }
            let url = format!("{}/{}", server.trim_end_matches('/'), file.source);
            let content = get(&url, file.bytes)
                .map_err(|error| Error::Download(format!("could not fetch {url}: {error}")))?;
            if !file.matches(&content) {
                return Err(Error::Download(format!(
                    "{url} does not have the checksum {}; it was not saved",
                    file.sha256
                )));
            }
            write_atomically(&path, &content)?;
        }
        Ok(())
    }
}

impl RemoteFile {
    fn matches(&self, content: &[u8]) -> bool {
        hex::encode(Sha256::digest(content)) == self.sha256
    }
}

/// Reads one byte more than expected at most, which is enough to fail the checksum.
fn get(url: &str, bytes: u64) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let response = http_client(Duration::from_secs(30)).get(url).call()?;
    if !response.status().is_success() {
        return Err(format!("the server answered {}", response.status()).into());
    }
    let mut content = Vec::new();
    response.into_body().into_reader().take(bytes + 1).read_to_end(&mut content)?;
    Ok(content)
}
