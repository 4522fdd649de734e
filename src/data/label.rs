//! What a label means: which spellings are one relation, and which name no relation at all.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::Relation;

const NONE: [&str; 9] =
    ["norelation", "norel", "unrelated", "notrelated", "na", "other", "none", "noneoftheabove", "false"];
/// What spreadsheets, pandas, R, JavaScript and databases write in a cell that has no value.
const MISSING: [&str; 8] = ["#n/a", "#na", "#name?", "nan", "<na>", "null", "undefined", "\\n"];

impl Relation {
    /// What labels are compared by. They are the same if they differ only in case, spacing or a final full stop, or
    /// are the same whole number.
    pub fn key(label: &str) -> String {
        let characters = label.trim().trim_end_matches('.').nfkc().flat_map(char::to_lowercase);
        let key: String = characters.filter(|&c| !c.is_whitespace() && c != '_').collect();
        let (whole, fraction) = key.split_once('.').unwrap_or((&key, ""));
        match whole.parse::<i64>() {
            Ok(number) if fraction.bytes().all(|digit| digit == b'0') => number.to_string(),
            _ => key,
        }
    }

    /// Whether a label says that none of the relations holds, as `no_relation`, `NA`, `Other` and `false` do.
    pub fn is_none(label: &str) -> bool {
        let key = Self::key(label);
        NONE.contains(&key.replace(['-', '/', '.'], "").as_str())
            || key.ends_with("-false")
            || key.ends_with(":false")
    }

    /// Whether a label only stands for an empty cell, as `#N/A`, `NaN` and `-` do.
    pub fn is_missing(label: &str) -> bool {
        let key = Self::key(label);
        let is_spreadsheet_error = key.starts_with('#') && key.ends_with('!');
        MISSING.contains(&key.as_str()) || is_spreadsheet_error || key.chars().all(|c| "-–—?.".contains(c))
    }
}

/// Finds a relation's number from any spelling of its label.
///
/// The exact spelling wins, since a store from an earlier release may have two relations with one key.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelIndex {
    exact: HashMap<String, usize>,
    by_key: HashMap<String, usize>,
}

impl LabelIndex {
    pub fn insert(&mut self, label: &str, number: usize) {
        self.exact.insert(label.into(), number);
        self.by_key.entry(Relation::key(label)).or_insert(number);
    }

    pub fn get(&self, label: &str) -> Option<usize> {
        self.exact.get(label).or_else(|| self.by_key.get(&Relation::key(label))).copied()
    }
}

impl<'a> FromIterator<&'a Relation> for LabelIndex {
    fn from_iter<I: IntoIterator<Item = &'a Relation>>(relations: I) -> Self {
        let mut index = Self::default();
        for (number, relation) in relations.into_iter().enumerate() {
            index.insert(&relation.id, number);
        }
        index
    }
}

/// Finds labels that differ by one slip of the hand or by an English ending, without comparing every two.
#[derive(Default)]
pub(crate) struct NearMisses<'a>(HashMap<String, &'a str>);

impl<'a> NearMisses<'a> {
    pub fn insert(&mut self, label: &'a str) {
        for variant in variants(label) {
            self.0.entry(variant).or_insert(label);
        }
    }

    pub fn get(&self, label: &str) -> Option<&'a str> {
        variants(label).iter().find_map(|variant| self.0.get(variant)).copied()
    }
}

/// A label's key and its stem, each whole and with one letter left out. Near misses have one of these in common.
/// Digits are never left out: `type 1` is no slip for `type 2`.
fn variants(label: &str) -> Vec<String> {
    let key = Relation::key(label);
    let key = if key.starts_with('-') { key } else { key.replace('-', "") };
    let stem = ["ing", "ed", "es", "s"].iter().find_map(|ending| key.strip_suffix(ending));
    let mut variants = Vec::new();
    for word in [Some(key.as_str()), stem].into_iter().flatten() {
        variants.push(word.to_owned());
        if (5..=64).contains(&word.chars().count()) {
            let letters = word.char_indices().filter(|(_, c)| c.is_alphabetic());
            variants.extend(letters.map(|(at, c)| [&word[..at], &word[at + c.len_utf8()..]].concat()));
        }
    }
    variants
}

/// The label that is spelt most like this one.
pub(crate) fn nearest_label<'a>(label: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let short_key = |label: &str| Relation::key(label).chars().take(64).collect::<String>();
    let key = short_key(label);
    let scored = known.map(|other| (strsim::jaro_winkler(&key, &short_key(other)), other));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_one_label_however_it_is_written() {
        assert_eq!(["2", "2.0", "02", "2.00", " 2. "].map(Relation::key), ["2"; 5]);
        assert_eq!(["2.1", "2.10", "-2", "20"].map(Relation::key), ["2.1", "2.10", "-2", "20"]);
    }

    #[test]
    fn a_label_is_a_relation_or_none_or_missing() {
        let kind = |label| [Relation::is_none(label), Relation::is_missing(label)];
        for label in ["No-rel", "N/A", "FALSE", "DDI-false", "CPR:false"] {
            assert_eq!(kind(label), [true, false], "{label}");
        }
        for label in ["", "#N/A", "#DIV/0!", "#SPILL!", "nan", "NULL", "-", "??", "<NA>"] {
            assert_eq!(kind(label), [false, true], "{label}");
        }
        for label in ["falsifies", "0", "-1", "<", "nanny of"] {
            assert_eq!(kind(label), [false, false], "{label}");
        }
    }

    #[test]
    fn slips_are_near_misses_and_numbered_labels_are_not() {
        let mut known = NearMisses::default();
        for label in ["supplies", "founded by", "father", "P19", "type 1", "Cause-Effect(e1,e2)", "sues"] {
            known.insert(label);
        }
        for slip in ["suplies", "supplied", "suppiles", "suplied"] {
            assert_eq!(known.get(slip), Some("supplies"), "{slip}");
        }
        assert_eq!(known.get("Founded-By"), Some("founded by"));
        for other in ["mother", "P20", "type 2", "Cause-Effect(e2,e1)", "uses", "founded"] {
            assert_eq!(known.get(other), None, "{other}");
        }
    }
}
