//! A checkpoint's own tokenizer.

use std::path::Path;
use std::sync::Arc;
use std::{fs, panic};

use serde::de::IgnoredAny;
use serde_json::Value;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Encoding, Offsets};

use super::checkpoint::TokenizerFiles;
use super::{Checkpoint, Pooling, Sequence};
use crate::data::read_json;
use crate::error::InFile;
use crate::{Error, Result};

/// Turns text into token ids. Text is only text: a literal `[MASK]` in it is not the mask token.
#[derive(Clone)]
pub struct Tokenizer {
    inner: Arc<tokenizers::Tokenizer>,
    /// The tokens before every text, and after it.
    frame: [Vec<u32>; 2],
    /// Whether a mean leaves out those before it.
    skips_opening: bool,
    /// BERT's.
    pub(super) mask: Option<u32>,
    pub(super) first_soft_prompt: u32,
}

impl Tokenizer {
    pub(super) fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let (path, mut inner) = match &checkpoint.tokenizer {
            TokenizerFiles::Json(path) => (path, from_json(path)?),
            TokenizerFiles::Vocabulary { words, settings } => {
                (words, word_piece(words, settings.as_deref())?)
            }
        };
        inner.with_padding(None).with_truncation(None).in_file(path)?;
        let size = inner.get_vocab(true).into_values().max().map_or(0, |last| last as usize + 1);
        let rows = checkpoint.architecture.vocabulary();
        if size > rows {
            return Err(Error::file(
                path,
                format!("the tokenizer has {size} tokens, but the model only {rows}"),
            ));
        }
        let id = |token| {
            inner.token_to_id(token).ok_or_else(|| Error::file(path, format!("there is no {token} token")))
        };
        let encode = |text: &str, framed| inner.encode(text, framed).in_file(path);
        let frame = match &checkpoint.preset {
            _ if !checkpoint.is_decoder() => [vec![id("[CLS]")?], vec![id("[SEP]")?]],
            Some(preset) => {
                let ids = |pieces: &[String]| {
                    let encodings: Vec<_> =
                        pieces.iter().map(|piece| encode(piece, false)).collect::<Result<_>>()?;
                    Ok::<_, Error>(encodings.iter().flat_map(Encoding::get_ids).copied().collect())
                };
                [ids(&preset.opening)?, ids(&preset.closing)?]
            }
            None => {
                let framed = encode("a", true)?;
                let length = encode("a", false)?.len();
                let opening =
                    framed.get_special_tokens_mask().iter().take_while(|&&special| special == 1).count();
                [
                    framed.get_ids()[..opening].to_vec(),
                    framed.get_ids().iter().skip(opening + length).copied().collect(),
                ]
            }
        };
        let mask = (!checkpoint.is_decoder()).then(|| id("[MASK]")).transpose()?;
        inner.set_encode_special_tokens(true);
        let skips_opening = checkpoint.preset.is_some();
        Ok(Self { inner: Arc::new(inner), frame, skips_opening, mask, first_soft_prompt: rows as u32 })
    }

    /// The text between the model's special tokens, cut so that the whole has at most `max_tokens`.
    ///
    /// A mean takes in the special tokens too, except for those that a preset puts first.
    pub fn text(&self, text: &str, pooling: Pooling, max_tokens: usize) -> Result<Sequence> {
        let words = self.words(text)?;
        let kept = &words[..words.len().min(max_tokens.saturating_sub(self.frame_length()))];
        self.frame(kept, pooling, kept.len() < words.len())
    }

    /// What to tell a user about a text that [is unreadable](Self::is_unreadable).
    pub const UNREADABLE: &str = "most of this text is unknown to the model; use a model for its language, or a \
        multilingual one such as google-bert/bert-base-multilingual-cased";

    /// Whether the vocabulary lacks most of a text's beginning, as an English one does of Thai or Chinese.
    pub fn is_unreadable(&self, text: &str) -> bool {
        let text = &text[..text.floor_char_boundary(2048)];
        let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count();
        // Every vocabulary can spell Latin letters, so most texts need no tokenising.
        if 2 * text.bytes().filter(u8::is_ascii_alphabetic).count() >= letters(text) {
            return false;
        }
        let Ok((ids, offsets)) = self.words_with_offsets(text) else { return false };
        let unknown = ["[UNK]", "<unk>"].map(|token| self.id(token));
        let lost = ids.iter().zip(offsets).filter(|(id, _)| unknown.contains(&Some(**id)));
        2 * lost.map(|(_, (start, end))| letters(text.get(start..end).unwrap_or_default())).sum::<usize>()
            >= letters(text)
    }

    /// In learning, no decoder's mean takes in its opening, whose states are the same for every text.
    pub(super) fn for_learning(&self) -> Self {
        Self { skips_opening: self.mask.is_none(), ..self.clone() }
    }

    pub(super) fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    pub(super) fn opening_length(&self) -> usize {
        self.frame[0].len()
    }

    pub(super) fn frame_length(&self) -> usize {
        self.frame[0].len() + self.frame[1].len()
    }

    pub(super) fn frame(&self, words: &[u32], pooling: Pooling, cut: bool) -> Result<Sequence> {
        let ids = [&self.frame[0], words, &self.frame[1]].concat();
        let last = ids.len().checked_sub(1).ok_or_else(|| Error::Input("the text has no tokens".into()))?;
        let pooled = match pooling {
            Pooling::Mean if self.skips_opening => self.frame[0].len().min(last)..ids.len(),
            Pooling::Mean => 0..ids.len(),
            Pooling::Cls => 0..1,
            Pooling::Last => last..ids.len(),
        };
        let parts = std::array::from_fn(|_| self.frame[0].len().min(last)..ids.len());
        Ok(Sequence { ids, pooled, parts, cut })
    }

    pub(super) fn words(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, false).map_err(cannot_tokenize)?.get_ids().to_vec())
    }

    /// The same, and the bytes of `text` that each token covers.
    pub(super) fn words_with_offsets(&self, text: &str) -> Result<(Vec<u32>, Vec<Offsets>)> {
        let encoding = self.inner.encode(text, false).map_err(cannot_tokenize)?;
        Ok((encoding.get_ids().to_vec(), encoding.get_offsets().to_vec()))
    }

    pub(super) fn to_json(&self) -> Value {
        serde_json::json!(*self.inner)
    }
}

fn cannot_tokenize(error: tokenizers::Error) -> Error {
    Error::Input(format!("cannot tokenise: {error}"))
}

/// The tokenizers crate panics on some damaged files. The commonest, a truncated one, is caught before it gets there.
fn from_json(path: &Path) -> Result<tokenizers::Tokenizer> {
    let damaged =
        |reason: String| Error::file(path, format!("it is truncated or damaged ({reason}); fetch it again"));
    let bytes = fs::read(path).in_file(path)?;
    serde_json::from_slice::<IgnoredAny>(&bytes).map_err(|error| damaged(error.to_string()))?;
    let parsed = panic::catch_unwind(|| tokenizers::Tokenizer::from_bytes(&bytes));
    parsed
        .unwrap_or_else(|_| Err("a part of it is malformed".into()))
        .map_err(|error| damaged(error.to_string()))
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
