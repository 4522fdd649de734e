//! Statements: sentences with a place for a relation's head and one for its tail.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const MOST_BYTES: usize = 400;

static PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\{+\s*(head|tail)\s*\}+").expect("a valid pattern"));

/// A statement as it is stored, or what is wrong with it.
pub fn parse_statement(text: &str) -> Result<String, String> {
    if text.len() > MOST_BYTES {
        return Err(format!("a statement may have {MOST_BYTES} bytes"));
    }
    let statement = with_names(text.trim(), "{head}", "{tail}");
    if !statement.contains("{head}") || !statement.contains("{tail}") {
        return Err(format!(
            "the statement {text:?} must have {{head}} and {{tail}} in it, as \"{{head}} works for {{tail}}\" has"
        ));
    }
    Ok(statement)
}

/// The sentence that a statement makes of two names.
pub fn fill_statement(statement: &str, head: &str, tail: &str) -> String {
    let sentence = with_names(statement, head, tail);
    if sentence.ends_with(['.', '。']) { sentence } else { sentence + "." }
}

fn with_names(statement: &str, head: &str, tail: &str) -> String {
    let name = |place: &Captures| if place[1].eq_ignore_ascii_case("head") { head } else { tail };
    PLACE.replace_all(statement, name).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_needs_both_places_however_they_are_written() {
        assert_eq!(parse_statement(" {{Tail}} employs { HEAD } ").unwrap(), "{tail} employs {head}");
        assert!(parse_statement("{head} works").unwrap_err().contains("must have {head} and {tail}"));
    }

    #[test]
    fn a_name_is_never_a_place() {
        assert_eq!(fill_statement("{head} sues {tail}", "{tail}", "$1 Inc."), "{tail} sues $1 Inc.");
        assert_eq!(fill_statement("{tail} employs {head}", "Ada", "Voss"), "Voss employs Ada.");
    }
}
