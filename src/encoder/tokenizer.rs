//! A checkpoint's own tokenizer.

use std::sync::Arc;

use serde_json::Value;
use tokenizers::{Encoding, Offsets};

use super::{Checkpoint, Pooling, Sequence};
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
    /// The tokens between the texts of a pair.
    separator: Vec<u32>,
    /// Whether the second text of a pair has a token type of its own.
    has_types: bool,
    unknown: Option<u32>,
    /// An encoder's. A decoder has none.
    pub(super) mask: Option<u32>,
    pub(super) first_soft_prompt: u32,
}

impl Tokenizer {
    pub(super) fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let path = &checkpoint.tokenizer.path;
        let settings = checkpoint.tokenizer.read_settings()?;
        let mut inner = checkpoint.tokenizer.build(&settings, checkpoint.is_decoder())?;
        let size = inner.get_vocab(true).into_values().max().map_or(0, |last| last as usize + 1);
        let rows = checkpoint.outline().vocabulary;
        if size > rows {
            return Err(Error::file(
                path,
                format!("the tokenizer has {size} tokens, but the model only {rows}"),
            ));
        }
        let encode = |text: &str, framed| inner.encode(text, framed).in_file(path);
        let frame = match &checkpoint.preset {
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
        let special = |key, usual| settings.special_token(&inner, key, usual).map(|(_, id)| id);
        let mask = (!checkpoint.is_decoder()).then(|| special("mask_token", ["[MASK]", "<mask>"]));
        let mask = mask.transpose().in_file(path)?;
        let unknown = special("unk_token", ["[UNK]", "<unk>"]).ok();
        let empty_pair = inner.encode(("", ""), true).in_file(path)?;
        let between = frame[0].len()..empty_pair.len().saturating_sub(frame[1].len());
        inner.set_encode_special_tokens(true);
        Ok(Self {
            inner: Arc::new(inner),
            frame,
            skips_opening: checkpoint.preset.is_some(),
            separator: empty_pair.get_ids().get(between).unwrap_or_default().into(),
            has_types: empty_pair.get_type_ids().last() == Some(&1),
            unknown,
            mask,
            first_soft_prompt: rows as u32,
        })
    }

    /// Two texts as the model's classifier takes them. The first is cut so that the whole has at most `max_tokens`.
    pub fn pair(&self, first: &str, second: &str, pooling: Pooling, max_tokens: usize) -> Result<Sequence> {
        let first = self.words(first)?;
        let second = self.words(second)?;
        let fixed = self.frame_length() + self.separator.len() + second.len();
        let room = max_tokens.checked_sub(fixed).ok_or_else(|| {
            Error::Input(format!("the second text of a pair takes {fixed} tokens, more than {max_tokens}"))
        })?;
        let kept = &first[..first.len().min(room)];
        let sequence =
            self.frame(&[kept, &self.separator, &second].concat(), pooling, kept.len() < first.len())?;
        let second_start = self.opening_length() + kept.len() + self.separator.len();
        Ok(Sequence { second_text: self.has_types.then_some(second_start), ..sequence })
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
        let lost = ids.iter().zip(offsets).filter(|(id, _)| self.unknown == Some(**id));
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

    pub(super) fn separator(&self) -> &[u32] {
        &self.separator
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
        Ok(Sequence { ids, pooled, parts, second_text: None, cut })
    }

    pub(super) fn words(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.plain_ids(&self.inner.encode_fast(text, false).map_err(cannot_tokenize)?))
    }

    /// The same for text that goes on from other text. In a byte-level vocabulary, the space is part of the first word.
    pub(crate) fn words_after_space(&self, text: &str) -> Result<Vec<u32>> {
        self.words(&format!(" {text}"))
    }

    /// The same as [`words`](Self::words), and the bytes of `text` that each token covers.
    pub(super) fn words_with_offsets(&self, text: &str) -> Result<(Vec<u32>, Vec<Offsets>)> {
        let encoding = self.inner.encode(text, false).map_err(cannot_tokenize)?;
        Ok((self.plain_ids(&encoding), encoding.get_offsets().to_vec()))
    }

    /// XLM-R's vocabulary lists its special tokens among the pieces of words, so text can spell them.
    fn plain_ids(&self, encoding: &Encoding) -> Vec<u32> {
        let is_special = |id| self.mask == Some(id) || self.frame.iter().any(|side| side.contains(&id));
        let stand_in = self.unknown.filter(|_| self.mask.is_some());
        encoding.get_ids().iter().map(|&id| stand_in.filter(|_| is_special(id)).unwrap_or(id)).collect()
    }

    pub(super) fn to_json(&self) -> Value {
        serde_json::json!(*self.inner)
    }
}

fn cannot_tokenize(error: tokenizers::Error) -> Error {
    Error::Input(format!("cannot tokenise: {error}"))
}
