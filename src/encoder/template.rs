//! The soft-prompt template.

use super::{Encoder, Pooling, SOFT_PROMPTS, Sequence, Tokenizer};
use crate::data::Mention;
use crate::{Error, Result};

/// Writes a mention as `[CLS] sentence v… head v… [MASK] v… tail v… [SEP]`, read at `[MASK]`. Every `v` is a
/// different learned embedding.
#[derive(Clone)]
pub struct Template {
    tokenizer: Tokenizer,
    prompt_length: usize,
    max_tokens: usize,
}

impl Template {
    /// The number of places where a run of `v` stands.
    pub const GAPS: usize = 4;

    /// A template with `prompt_length` embeddings in each gap, whose sequences fit `max_tokens` and the model.
    pub fn new(encoder: &Encoder, prompt_length: usize, max_tokens: usize) -> Result<Self> {
        if prompt_length > SOFT_PROMPTS / Self::GAPS {
            return Err(Error::Config(format!(
                "prompt_length must be at most {}",
                SOFT_PROMPTS / Self::GAPS
            )));
        }
        Ok(Self {
            tokenizer: encoder.tokenizer().clone(),
            prompt_length,
            max_tokens: max_tokens.min(encoder.max_tokens()),
        })
    }

    /// A sequence that is too long loses the end of its sentence, never any of the prompt.
    pub fn mention(&self, mention: &Mention) -> Result<Sequence> {
        let Self { tokenizer, prompt_length, max_tokens } = self;
        let gap = |index: usize| {
            (index * prompt_length..(index + 1) * prompt_length)
                .map(|v| tokenizer.first_soft_prompt + v as u32)
                .collect()
        };
        let before_mask = [gap(0), tokenizer.words(&mention.head)?, gap(1)].concat();
        let from_mask =
            [vec![tokenizer.mask], gap(2), tokenizer.words(&mention.tail)?, gap(3), vec![tokenizer.sep]]
                .concat();
        let fixed = 1 + before_mask.len() + from_mask.len();
        if fixed >= *max_tokens {
            let message = format!(
                "the entities and the prompt take {fixed} of {max_tokens} tokens, leaving none for the sentence"
            );
            return Err(Error::Input(message));
        }
        let words = tokenizer.words(&mention.text)?;
        let kept = &words[..words.len().min(max_tokens - fixed)];
        let mask = 1 + kept.len() + before_mask.len();
        let ids = [&[tokenizer.cls], kept, &before_mask, &from_mask].concat();
        Ok(Sequence { ids, pooled: mask..mask + 1, cut: kept.len() < words.len() })
    }

    /// `[CLS] description [SEP]`, read as the mean of all its states.
    pub fn description(&self, description: &str) -> Result<Sequence> {
        self.tokenizer.text(description, Pooling::Mean, self.max_tokens)
    }
}
