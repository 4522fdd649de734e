//! Pairs that nothing relates, in the user's own sentences. They show what an encoder makes of any pair at all.

use std::cmp::Reverse;
use std::ops::Range;

use crate::data::Mention;

/// The two longest words outside the entities, if there are two.
pub fn background_pair(mention: &Mention) -> Option<Mention> {
    // A script without spaces makes a whole clause one word.
    const MOST_BYTES: usize = 24;
    let text = mention.text();
    let entities = mention.spans()?;
    let span = |word: &str| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        start..start + word.floor_char_boundary(MOST_BYTES)
    };
    let is_free = |word: &Range<usize>| {
        !word.is_empty() && entities.iter().all(|entity| word.end <= entity.start || entity.end <= word.start)
    };
    let mut words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).map(span).filter(is_free).collect();
    words.sort_by_key(|word| Reverse(word.len()));
    let [head, tail] = words.first_chunk()?.clone();
    Mention::at(text, head, tail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_background_pair_is_the_longest_other_words() {
        let pair = background_pair(&Mention::at("Alexandra visited a café in Lima.", 0..9, 29..33).unwrap())
            .unwrap();
        assert_eq!([pair.head(), pair.tail()], ["visited", "café"]);
        assert_eq!(background_pair(&Mention::at("Ada in Lima", 0..3, 7..11).unwrap()), None);
    }
}
