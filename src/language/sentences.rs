//! Where sentences end: by Unicode's rules, less the full stops of abbreviations and the breaks of wrapped lines.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// A longer run of text is cut at a space.
const MOST_BYTES: usize = 1500;
/// A shorter line, before one that begins with a capital, is a heading or an item of a list.
const SHORTEST_WRAPPED_LINE: usize = 56;

/// These stand before a name or a number, and so end no sentence.
const TITLES: &str = "adm capt cmdr col dr fig ft gen gov hon lt maj messrs mr mrs ms mt no pres prof rep rev sen sgt \
    st vs cf approx e.g i.e";
/// These may end one.
const ENDINGS: &str = "al assn ave blvd bros co corp dept etc inc jr ltd plc pty sr univ jan feb aug sept oct nov dec \
    ala ariz calif colo conn fla ga kan ky md mich minn neb nev okla tenn va vt wis wyo";
/// After one of those, a sentence begins with one of these.
const OPENERS: &str = "A After All Although An And As At Before But By For From He Her His However If In It Its Last \
    Meanwhile On Our She Since That The Their There These They This Under We When While With";

/// The bytes of each sentence, without the space around it.
pub fn sentences(text: &str) -> Vec<Range<usize>> {
    let unwrapped = unwrap_lines(text);
    let mut found = Vec::new();
    let mut start = 0;
    for (at, piece) in unwrapped.split_sentence_bound_indices() {
        let end = at + piece.len();
        if end == text.len() || !goes_on(piece, &unwrapped[end..]) {
            push_in_parts(text, start..end, &mut found);
            start = end;
        }
    }
    found
}

/// The text with spaces for the breaks inside sentences. Every byte keeps its place.
fn unwrap_lines(text: &str) -> String {
    let mut unwrapped = String::with_capacity(text.len());
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let words = line.trim_end_matches(['\r', '\n']);
        let next = lines.peek().and_then(|next| next.trim_start().chars().next());
        let is_long = words.chars().count() >= SHORTEST_WRAPPED_LINE;
        let is_unfinished = words.split_whitespace().next_back().is_some_and(is_joining_word);
        let is_wrapped = next
            .is_some_and(|next| next.is_lowercase() || next.is_alphanumeric() && (is_long || is_unfinished));
        unwrapped += words;
        let ending = &line[words.len()..];
        if is_wrapped && !words.trim().is_empty() {
            unwrapped += &" ".repeat(ending.len());
        } else {
            unwrapped += ending;
        }
    }
    unwrapped
}

pub fn is_joining_word(word: &str) -> bool {
    word.ends_with(',') || lists("a an and at by for from in of the to with", word)
}

/// Whether a piece ends in an abbreviation's full stop.
fn goes_on(piece: &str, rest: &str) -> bool {
    let Some(before) = piece.trim_end_matches(' ').strip_suffix('.') else { return false };
    let word = before.rsplit(|c: char| !c.is_alphanumeric() && c != '.').next().unwrap_or_default();
    let next = rest.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let next_is_initial = next.len() == 1 && rest[1..].starts_with('.');
    let opens_sentence = lists(OPENERS, next) && !next_is_initial;
    is_abbreviation(word) && !opens_sentence
}

/// Whether a word, which is given without it, takes a full stop.
pub fn is_abbreviation(word: &str) -> bool {
    let lowercase = word.to_lowercase();
    let is_initials =
        word.split('.').all(|part| part.chars().count() == 1 && part.starts_with(char::is_alphabetic));
    let is_title = lists(TITLES, &lowercase) && word != "no";
    is_title || is_initials || lists(ENDINGS, &lowercase)
}

/// Whether a word is among those of a list with spaces between them.
pub fn lists(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

fn push_in_parts(text: &str, mut bytes: Range<usize>, found: &mut Vec<Range<usize>>) {
    loop {
        let rest = text[bytes.clone()].trim_start();
        bytes.start = bytes.end - rest.len();
        if rest.is_empty() {
            return;
        }
        let most = &rest[..rest.floor_char_boundary(MOST_BYTES)];
        let last_space = most.rfind(char::is_whitespace).filter(|_| most.len() < rest.len());
        let part = &most[..last_space.unwrap_or(most.len())];
        found.push(bytes.start..bytes.start + part.trim_end().len());
        bytes.start += part.len();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn split(text: &str) -> Vec<&str> {
        sentences(text).into_iter().map(|bytes| &text[bytes]).collect()
    }

    #[test]
    fn abbreviations_end_no_sentence_unless_another_plainly_begins() {
        for expected in [
            &["Dr. Ada J. Voss runs Finch Inc. Europe for Mr. Pell.", "She lives in St. Louis."][..],
            &["It bought Finch Inc.", "The deal cost $2.5 million."],
            &["He joined the U.S. Navy in Jan. 1990.", "Was it wise?", "He said no.", "Ada left."],
            &["彼は東京にいる。", "彼女は京都にいる。"],
        ] {
            assert_eq!(split(&expected.join(" ")), expected);
        }
    }

    #[test]
    fn a_wrapped_line_goes_on_and_a_heading_does_not() {
        let first = "Norland Bank, which has its head office in the old town of\r\nOslo, bought\r\na rival.";
        assert_eq!(
            split(&format!("Bank buys rival\r\n{first}\r\n\r\nmore")),
            ["Bank buys rival", first, "more"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn sentences_hold_all_of_the_text_in_order(text in "(Dr|[A-Zé語]|[a-z]{1,900}|[ .!?\r\n\u{a0}]){0,30}") {
            let parts = split(&text);
            let letters = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(letters(&parts.concat()), letters(&text));
            prop_assert!(parts.iter().all(|part| (1..=MOST_BYTES).contains(&part.len()) && part.trim() == *part));
        }
    }
}
