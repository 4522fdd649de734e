//! Finding the files of a model, in a folder or on the Hugging Face Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bert_config::BertConfig;
use super::hub::Hub;
use crate::error::InFile;
use crate::{Error, Result};

/// A model whose files are on this machine and whose architecture is supported.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    name: String,
    pub(super) config: BertConfig,
    pub(super) weights: Vec<PathBuf>,
    pub(super) tokenizer: TokenizerFiles,
}

#[derive(Clone, Debug)]
pub(super) enum TokenizerFiles {
    Json(PathBuf),
    Vocabulary { words: PathBuf, settings: Option<PathBuf> },
}

impl Checkpoint {
    /// `model` is a folder or, failing that, a Hub id. Downloads share the cache of Python's
    /// `huggingface_hub`, and report their bytes done and in all to `progress`.
    pub fn find(model: &str, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Result<Self> {
        let folder = Path::new(model);
        if folder.is_dir() {
            let name = folder.canonicalize().in_file(folder)?.to_string_lossy().into_owned();
            return Self::gather(name, |file| Ok(Some(folder.join(file)).filter(|path| path.is_file())));
        }
        let hub = Hub::new(model, progress)?;
        Self::gather(model.to_owned(), |file| hub.cached(file))
            .or_else(|_| Self::gather(model.to_owned(), |file| hub.download(file)))
    }

    /// The Hub id, or the folder's absolute path.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn gather(name: String, locate: impl Fn(&str) -> Result<Option<PathBuf>>) -> Result<Self> {
        let lacks = |what: &str| Error::Model(format!("{name} has no {what}"));
        // The config comes first, so that an unsupported model is refused before its weights are fetched.
        let config = BertConfig::read(&locate("config.json")?.ok_or_else(|| lacks("config.json"))?, &name)?;
        let tokenizer = match locate("tokenizer.json")? {
            Some(json) => TokenizerFiles::Json(json),
            None => TokenizerFiles::Vocabulary {
                words: locate("vocab.txt")?.ok_or_else(|| lacks("tokenizer.json or vocab.txt"))?,
                settings: locate("tokenizer_config.json")?,
            },
        };
        let weights = match locate("model.safetensors")? {
            Some(single) => vec![single],
            None => {
                let index = locate("model.safetensors.index.json")?.ok_or_else(|| {
                    lacks("model.safetensors; transformers' save_pretrained writes one from older formats")
                })?;
                let shards: BTreeSet<_> = read_json::<ShardIndex>(&index)?.weight_map.into_values().collect();
                if let Some(outside) =
                    shards.iter().find(|shard| Path::new(shard).file_name() != Some(shard.as_ref()))
                {
                    return Err(Error::file(
                        &index,
                        format!("the shard {outside:?} is not a plain file name"),
                    ));
                }
                shards
                    .iter()
                    .map(|shard| locate(shard)?.ok_or_else(|| lacks(shard)))
                    .collect::<Result<_>>()?
            }
        };
        Ok(Self { name, config, weights, tokenizer })
    }
}

#[derive(Deserialize)]
struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).in_file(path)?).in_file(path)
}
