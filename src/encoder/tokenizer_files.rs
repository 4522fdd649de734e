//! Building a tokenizer from a checkpoint's files, as transformers does.

use std::path::{Path, PathBuf};
use std::{fs, panic};

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{NormalizerWrapper, Tokenizer};

use super::files::Files;
use crate::data::read_json;
use crate::error::InFile;
use crate::{Error, Result};

pub const JSON_FILE: &str = "tokenizer.json";
pub const SETTINGS_FILE: &str = "tokenizer_config.json";
const VOCABULARY_FILE: &str = "vocab.txt";

#[derive(Clone, Debug)]
pub struct TokenizerFiles {
    /// The name and the path of the whole tokenizer, or of a bare WordPiece vocabulary.
    pub name: &'static str,
    pub path: PathBuf,
    pub settings: Option<PathBuf>,
}

impl TokenizerFiles {
    pub fn gather(files: &Files, is_decoder: bool) -> Result<Self> {
        let names: &[_] = if is_decoder { &[JSON_FILE] } else { &[JSON_FILE, VOCABULARY_FILE] };
        for &name in names {
            if let Some(path) = files.find(name)? {
                // A decoder's settings hold nothing that relata uses.
                let settings = if is_decoder { None } else { files.find(SETTINGS_FILE)? };
                return Ok(Self { name, path, settings });
            }
        }
        let names = names.join(" or ");
        Err(files.lacks(&format!("{names}; a transformers tokenizer's save_pretrained writes one")))
    }

    pub fn read_settings(&self) -> Result<Settings> {
        Ok(Settings(self.settings.as_deref().map(read_json).transpose()?.unwrap_or(json!({}))))
    }

    pub fn build(&self, settings: &Settings, is_decoder: bool) -> Result<Tokenizer> {
        let path = &self.path;
        let mut tokenizer = if self.name == JSON_FILE { from_json(path)? } else { word_piece(path)? };
        tokenizer.with_padding(None).with_truncation(None).in_file(path)?;
        if let Some(&NormalizerWrapper::BertNormalizer(normalizer)) = tokenizer.get_normalizer() {
            tokenizer.with_normalizer(Some(settings.applied_to(normalizer))).in_file(path)?;
        }
        if !is_decoder && tokenizer.get_post_processor().is_none() {
            let special = |key, usual| settings.special_token(&tokenizer, key, usual).in_file(path);
            let opening = special("cls_token", ["[CLS]", "<s>"])?;
            let closing = special("sep_token", ["[SEP]", "</s>"])?;
            tokenizer.with_post_processor(Some(BertProcessing::new(closing, opening)));
        }
        Ok(tokenizer)
    }
}

/// What `tokenizer_config.json` says.
pub struct Settings(pub Value);

impl Settings {
    /// The token that `key` names, or else the first of the `usual` ones that the vocabulary has, and its id.
    pub fn special_token(
        &self,
        tokenizer: &Tokenizer,
        key: &str,
        usual: [&str; 2],
    ) -> Result<(String, u32), String> {
        let named = self.0[key].as_str().or(self.0[key]["content"].as_str());
        let candidates = if named.is_some() { named.as_slice() } else { &usual };
        let found = candidates.iter().find_map(|&token| Some((token.into(), tokenizer.token_to_id(token)?)));
        found.ok_or_else(|| format!("there is no {} token", candidates.join(" or ")))
    }

    fn applied_to(&self, mut normalizer: BertNormalizer) -> BertNormalizer {
        normalizer.lowercase = self.0["do_lower_case"].as_bool().unwrap_or(normalizer.lowercase);
        normalizer.handle_chinese_chars =
            self.0["tokenize_chinese_chars"].as_bool().unwrap_or(normalizer.handle_chinese_chars);
        // Here null has a meaning: accents go if capitals do.
        if let Some(strips) = self.0.get("strip_accents") {
            normalizer.strip_accents = strips.as_bool();
        }
        normalizer
    }
}

/// The tokenizers crate panics on some damaged files. The commonest, a truncated one, is caught before it gets there.
fn from_json(path: &Path) -> Result<Tokenizer> {
    let damaged =
        |reason: String| Error::file(path, format!("it is truncated or damaged ({reason}); fetch it again"));
    let bytes = fs::read(path).in_file(path)?;
    serde_json::from_slice::<IgnoredAny>(&bytes).map_err(|error| damaged(error.to_string()))?;
    let parsed = panic::catch_unwind(|| Tokenizer::from_bytes(&bytes));
    parsed
        .unwrap_or_else(|_| Err("a part of it is malformed".into()))
        .map_err(|error| damaged(error.to_string()))
}

/// What transformers' `BertTokenizer` makes of a bare vocabulary.
fn word_piece(words: &Path) -> Result<Tokenizer> {
    let mut tokenizer =
        Tokenizer::new(WordPiece::from_file(&words.to_string_lossy()).build().in_file(words)?);
    tokenizer.with_normalizer(Some(BertNormalizer::default())).in_file(words)?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}
