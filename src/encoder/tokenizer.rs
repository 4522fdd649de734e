//! A checkpoint's own tokenizer.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;

use super::checkpoint::{TokenizerFiles, read_json};
use super::{Checkpoint, Sequence};
use crate::error::InFile;
use crate::{Error, Result};

/// Which states make a text's vector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pooling {
    /// The mean over every token, `[CLS]` and `[SEP]` included.
    #[default]
    Mean,
    /// The first token's.
    Cls,
    /// The last token's.
    Last,
}

/// Turns text into token ids. Text is only text: a literal `[MASK]` in it is not the mask token.
#[derive(Clone)]
pub struct Tokenizer {
    inner: Arc<tokenizers::Tokenizer>,
    pub(super) cls: u32,
    pub(super) sep: u32,
    pub(super) mask: u32,
    pub(super) first_soft_prompt: u32,
}

impl Tokenizer {
    pub(super) fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let (path, mut inner) = match &checkpoint.tokenizer {
            TokenizerFiles::Json(path) => (path, tokenizers::Tokenizer::from_file(path).in_file(path)?),
            TokenizerFiles::Vocabulary { words, settings } => {
                (words, word_piece(words, settings.as_deref())?)
            }
        };
        inner.with_padding(None).with_truncation(None).in_file(path)?;
        inner.set_encode_special_tokens(true);
        let (size, rows) = (
            inner.get_vocab(true).into_values().max().map_or(0, |last| last as usize + 1),
            checkpoint.config.vocab_size,
        );
        if size > rows {
            return Err(Error::file(
                path,
                format!("the tokenizer has {size} tokens, but the model only {rows}"),
            ));
        }
        let id = |token| {
            inner.token_to_id(token).ok_or_else(|| Error::file(path, format!("there is no {token} token")))
        };
        Ok(Self {
            cls: id("[CLS]")?,
            sep: id("[SEP]")?,
            mask: id("[MASK]")?,
            first_soft_prompt: rows as u32,
            inner: Arc::new(inner),
        })
    }

    /// `[CLS] text [SEP]`, with the text cut so that the whole has at most `max_tokens`.
    pub fn text(&self, text: &str, pooling: Pooling, max_tokens: usize) -> Result<Sequence> {
        let words = self.words(text)?;
        let kept = &words[..words.len().min(max_tokens.saturating_sub(2))];
        let ids = [&[self.cls], kept, &[self.sep]].concat();
        let pooled = match pooling {
            Pooling::Mean => 0..ids.len(),
            Pooling::Cls => 0..1,
            Pooling::Last => ids.len() - 1..ids.len(),
        };
        Ok(Sequence { ids, pooled, cut: kept.len() < words.len() })
    }

    pub(super) fn words(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self
            .inner
            .encode_fast(text, false)
            .map_err(|error| Error::Input(format!("cannot tokenise: {error}")))?;
        Ok(encoding.get_ids().to_vec())
    }
}

/// What transformers' `BertTokenizer` makes of a bare vocabulary.
fn word_piece(words: &Path, settings: Option<&Path>) -> Result<tokenizers::Tokenizer> {
    let settings: Value = settings.map(read_json).transpose()?.unwrap_or_default();
    let flag = |key: &str| settings[key].as_bool();
    let normalizer = BertNormalizer::new(
        true,
        flag("tokenize_chinese_chars").unwrap_or(true),
        flag("strip_accents"),
        flag("do_lower_case").unwrap_or(true),
    );
    let mut tokenizer =
        tokenizers::Tokenizer::new(WordPiece::from_file(&words.to_string_lossy()).build().in_file(words)?);
    tokenizer.with_normalizer(Some(normalizer)).in_file(words)?.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}
