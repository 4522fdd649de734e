//! How a mention and a description are put to a model.

use super::{Encoder, Pooling, SOFT_PROMPTS, Sequence, Tokenizer};
use crate::data::Mention;
use crate::{Error, Result};

/// For BERT a mention is `[CLS] sentence v… head v… [MASK] v… tail v… [SEP]`, read at `[MASK]`, where every `v` is a
/// different learned embedding. For a decoder it is `sentence The relation between " head " and " tail " is :`.
#[derive(Clone)]
pub struct Template {
    tokenizer: Tokenizer,
    pooling: Pooling,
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
            tokenizer: encoder.tokenizer().for_learning(),
            pooling: encoder.config().pooling,
            prompt_length,
            max_tokens: max_tokens.min(encoder.max_tokens()),
        })
    }

    /// A sequence that is too long loses the end of its sentence, never any of the prompt.
    pub fn mention(&self, Mention { text, head, tail }: &Mention) -> Result<Sequence> {
        let Self { tokenizer, prompt_length, .. } = self;
        let Some(mask) = tokenizer.mask else {
            let prompted = format!(r#"{text} The relation between " {head} " and " {tail} " is :"#);
            let (mut words, offsets) = tokenizer.words_with_offsets(&prompted)?;
            let prompt = words.split_off(offsets.partition_point(|offsets| offsets.1 <= text.len()));
            return self.fit(&words, &prompt);
        };
        let gap = |index: usize| {
            (index * prompt_length..(index + 1) * prompt_length)
                .map(|v| tokenizer.first_soft_prompt + v as u32)
                .collect()
        };
        let from_mask = [vec![mask], gap(2), tokenizer.words(tail)?, gap(3)].concat();
        let prompt = [gap(0), tokenizer.words(head)?, gap(1), from_mask.clone()].concat();
        let sequence = self.fit(&tokenizer.words(text)?, &prompt)?;
        let mask = sequence.ids.len() - 1 - from_mask.len();
        Ok(Sequence { pooled: mask..mask + 1, ..sequence })
    }

    /// The description as it is, between the model's special tokens.
    pub fn description(&self, description: &str) -> Result<Sequence> {
        self.tokenizer.text(description, self.pooling, self.max_tokens)
    }

    fn fit(&self, sentence: &[u32], prompt: &[u32]) -> Result<Sequence> {
        let (fixed, max_tokens) = (self.tokenizer.frame_length() + prompt.len(), self.max_tokens);
        if fixed >= max_tokens {
            let message = format!(
                "the entities and the prompt take {fixed} of {max_tokens} tokens, leaving none for the sentence"
            );
            return Err(Error::Input(message));
        }
        let kept = &sentence[..sentence.len().min(max_tokens - fixed)];
        self.tokenizer.frame(&[kept, prompt].concat(), self.pooling, kept.len() < sentence.len())
    }
}
