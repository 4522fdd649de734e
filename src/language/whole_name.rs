//! Mending the edges of a name. A tagger sees each full stop as a word, and often leaves it out.

use std::ops::Range;

use super::sentences::{is_abbreviation, is_joining_word};

/// The name that a tagger found at these bytes of a sentence, which have a letter or a digit.
pub fn whole_name(sentence: &str, bytes: Range<usize>) -> Range<usize> {
    let mut name = sentence[bytes.clone()].trim_start_matches(['.', ',', '-', ' ']);
    let mut start = bytes.end - name.len();
    while let Some(before) = without_last_initial(&sentence[..start]) {
        start = before.len();
    }
    name = &sentence[start..bytes.end];
    if let Some((rest, _)) = name.rsplit_once(' ').filter(|(_, last)| is_joining_word(last)) {
        name = rest;
    }
    let end = start + name.len();
    let Some(after) = sentence[end..].strip_prefix('.') else { return start..end };
    let goes_on = after.starts_with([',', ' ']) && after.contains(char::is_alphanumeric);
    let last_word = name.rsplit(' ').next().unwrap_or_default();
    start..end + usize::from(goes_on || is_abbreviation(last_word))
}

/// What stands before an initial, such as "J. ", at the end of a text.
fn without_last_initial(text: &str) -> Option<&str> {
    let before =
        text.strip_suffix(' ').unwrap_or(text).strip_suffix('.')?.strip_suffix(char::is_uppercase)?;
    // In "the U.S. Ada visited", the initials are a word of their own.
    let is_apart = text.ends_with(' ') && before.ends_with('.');
    (!before.ends_with(char::is_alphanumeric) && !is_apart).then_some(before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_initials_and_its_abbreviation_but_no_other_full_stop() {
        for (sentence, found, whole) in [
            ("She runs Voss Inc.", "Voss Inc", "Voss Inc."),
            ("In Macon, Ga., it rained.", "Ga", "Ga."),
            ("We met M. F. Quell there.", ". F. Quell", "M. F. Quell"),
            ("The U.S. Mint opened.", "S. Mint", "U.S. Mint"),
            ("In the U.S. Ada is known.", "Ada", "Ada"),
            ("It is the Loan Bank of Oslo.", "Loan Bank of", "Loan Bank"),
            ("She said, \"I run Voss.\"", "Voss", "Voss"),
            ("See Voss.com now.", "Voss", "Voss"),
        ] {
            let start = sentence.find(found).unwrap();
            assert_eq!(&sentence[whole_name(sentence, start..start + found.len())], whole);
        }
    }
}
