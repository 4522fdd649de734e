//! How a mention and a description are put to a model.

use std::ops::Range;

use tokenizers::Offsets;

use super::window::{Window, within_reach};
use super::{Encoder, Pooling, SOFT_PROMPTS, Sequence, Tokenizer};
use crate::data::Mention;
use crate::{Error, Result};

/// For an encoder a mention is `[CLS] sentence v… head v… [MASK] v… tail v… [SEP]`, read at `[MASK]`, where every `v` is a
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

    /// A sentence that is too long is cut around its entities if their [spans](Mention::spans) are known, and otherwise
    /// loses its end. The prompt is never cut.
    pub fn mention(&self, mention: &Mention) -> Result<Sequence> {
        let mention = &within_reach(mention, self.max_tokens)?;
        let Self { tokenizer, prompt_length, .. } = self;
        let text = mention.text();
        let head = mention.head();
        let tail = mention.tail();
        let Some(mask) = tokenizer.mask else {
            let prompted = format!(r#"{text} The relation between " {head} " and " {tail} " is :"#);
            let (mut words, mut offsets) = tokenizer.words_with_offsets(&prompted)?;
            offsets.truncate(offsets.partition_point(|offsets| offsets.1 <= text.len()));
            let prompt = words.split_off(offsets.len());
            return self.fit(mention, (words, offsets), &prompt);
        };
        let gap = |index: usize| {
            (index * prompt_length..(index + 1) * prompt_length)
                .map(|v| tokenizer.first_soft_prompt + v as u32)
                .collect()
        };
        let from_mask = [vec![mask], gap(2), tokenizer.words_after_space(tail)?, gap(3)].concat();
        let prompt = [gap(0), tokenizer.words_after_space(head)?, gap(1), from_mask.clone()].concat();
        let sequence = self.fit(mention, tokenizer.words_with_offsets(text)?, &prompt)?;
        let mask = sequence.ids.len() - 1 - from_mask.len();
        Ok(Sequence { pooled: mask..mask + 1, ..sequence })
    }

    /// The description as it is, between the model's special tokens.
    pub fn description(&self, description: &str) -> Result<Sequence> {
        self.tokenizer.text(description, self.pooling, self.max_tokens)
    }

    fn fit(
        &self,
        mention: &Mention,
        (mut sentence, offsets): (Vec<u32>, Vec<Offsets>),
        prompt: &[u32],
    ) -> Result<Sequence> {
        let fixed = self.tokenizer.frame_length() + prompt.len();
        let max_tokens = self.max_tokens;
        let too_long = || {
            Error::Input(format!(
                "the entities and the prompt take {fixed} tokens, and the entities stand in the sentence too: more than max_tokens, {max_tokens}"
            ))
        };
        let budget = max_tokens.checked_sub(fixed).filter(|&budget| budget > 0).ok_or_else(too_long)?;
        let entities = match mention.spans() {
            Some(spans) => {
                let window = Window::new(sentence, &offsets, spans).cut(budget).ok_or_else(too_long)?;
                sentence = window.ids;
                Some(window.entities)
            }
            None => {
                sentence.truncate(budget);
                None
            }
        };
        let mut sequence = self.tokenizer.frame(
            &[&sentence, prompt].concat(),
            self.pooling,
            sentence.len() < offsets.len(),
        )?;
        // An entity of characters that the tokenizer drops has no token.
        if let Some(entities) = entities.filter(|entities| entities.iter().all(|entity| !entity.is_empty())) {
            let opening = self.tokenizer.opening_length();
            sequence.parts = parts(entities).map(|part| opening + part.start..opening + part.end);
        }
        Ok(sequence)
    }
}

/// What lies between two entities, the head and the tail. Where nothing does, the tokens at which they meet stand in.
fn parts([head, tail]: [Range<usize>; 2]) -> [Range<usize>; 3] {
    let left = head.end.min(tail.end);
    let right = head.start.max(tail.start);
    [if left < right { left..right } else { left.min(right + 1) - 1..right + 1 }, head, tail]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_part_between_the_entities_is_never_empty() {
        for (head, tail, between) in [
            (0..2, 5..6, 2..5),
            (5..6, 0..2, 2..5),
            (0..2, 2..4, 1..3),
            (0..5, 2..3, 2..3),
            (0..1, 0..1, 0..1),
        ] {
            assert_eq!(super::parts([head.clone(), tail.clone()]), [between, head, tail]);
        }
    }
}
