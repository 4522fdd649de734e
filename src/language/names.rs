//! Finding entities from a list of their names.

use std::cmp::Reverse;
use std::path::Path;

use aho_corasick::AhoCorasick;

use super::Named;
use crate::data::{cuts_a_word, read_names};
use crate::{Error, Result};

/// A shorter name, such as `US`, must have the text's letter case.
const SHORTEST_CASELESS: usize = 4;

/// Names to look for, each with its type if it has one.
#[derive(Clone, Debug)]
pub struct Names {
    searcher: AhoCorasick,
    listed: Vec<(String, Option<String>)>,
}

impl Names {
    /// From each name and its type.
    pub fn new(names: impl IntoIterator<Item = (String, Option<String>)>) -> Result<Self> {
        let listed: Vec<_> = names.into_iter().filter(|(name, _)| !name.trim().is_empty()).collect();
        let keys =
            listed.iter().map(|(name, _)| folded(&name.split_whitespace().collect::<Vec<_>>().join(" ")).0);
        let searcher =
            AhoCorasick::new(keys).map_err(|error| Error::Input(format!("too many names: {error}")))?;
        Ok(Self { searcher, listed })
    }

    /// From a file with a name on each line, and perhaps a tab and its type; or from a table with the columns `name`
    /// and `type`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(read_names(path)?)
    }

    /// Names count as whole words. Of those that overlap, the first and then the longest is taken.
    pub(crate) fn find(&self, text: &str) -> Vec<Named> {
        let (key, places) = folded(text);
        let mut matches = Vec::new();
        for found in self.searcher.find_overlapping_iter(&key) {
            let (name, kind) = &self.listed[found.pattern()];
            let bytes = places[found.start()]..places[found.end()];
            let has_its_case =
                name.chars().count() >= SHORTEST_CASELESS || text[bytes.clone()] == *name.trim();
            if has_its_case && !bytes.is_empty() && !cuts_a_word(text, &bytes) {
                matches.push(Named { bytes, kind: kind.clone() });
            }
        }
        matches.sort_by_key(|named| (named.bytes.start, Reverse(named.bytes.end)));
        matches.dedup_by(|later, kept| later.overlaps(&kept.bytes));
        matches
    }
}

/// A text in lower case with single spaces, and the byte of the original at which each of its bytes stands.
fn folded(text: &str) -> (String, Vec<usize>) {
    let mut key = String::new();
    let mut places = Vec::new();
    for (at, c) in text.char_indices() {
        match c {
            '’' => key.push('\''),
            _ if !c.is_whitespace() => key.extend(c.to_lowercase()),
            _ if !key.ends_with(' ') => key.push(' '),
            _ => {}
        }
        places.resize(key.len(), at);
    }
    places.push(text.len());
    (key, places)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_whole_words_in_any_case_and_spacing() {
        let names = ["aspirin", "Type 2 diabetes", "diabetes", "US", "Ébène", "pain killer", "pain"];
        let names = Names::new(names.map(|name| (name.into(), None))).unwrap();
        let text = "Aspirin, in the US, gave us type 2\r\n diabetes, ÉBÈNE, aspirins and pain killers.";
        let found: Vec<_> = names.find(text).into_iter().map(|named| &text[named.bytes]).collect();
        assert_eq!(found, ["Aspirin", "US", "type 2\r\n diabetes", "ÉBÈNE", "pain"]);
    }
}
