//! What a relation's English name says: how a sentence would state it, and whether it holds both ways round.

use std::sync::LazyLock;

use regex::Regex;

use super::sentences::lists;
use crate::data::{Mention, Relation};

const PREPOSITIONS: &str =
    "about after against as at before by for from in into of on over than through to under with within";
const AUXILIARIES: &str = "is was are were has have had can";
/// Words that follow "is", though they do not end in "ed".
const PARTICIPLES: &str = "born built known made held written sold bought led won taught paid shown found part adjacent \
    similar close next responsible active native";
/// Words of labels that say nothing.
const EMPTY_WORDS: &str = "rel relation relationship label class type category cpr ddi rid pid";
const SYMMETRIC_WORDS: &str = "spouse married marries sibling siblings partner partners partnered partnership borders border \
    merged merges merger competes competitor rival colleague friend conjunction compare interacts collaborates synonym \
    twinned allied adjacent";
const LONGEST_NAME: usize = 10;

/// A relation's own statement, or else those that its name or a short description may stand for.
pub fn wordings(Relation { name, description, statement, .. }: &Relation) -> Vec<String> {
    if !statement.is_empty() {
        return vec![statement.clone()];
    }
    let from_name = statements_for(name);
    if from_name.is_empty() { statements_for(description) } else { from_name }
}

/// Statements that a name may stand for, the likeliest first. An opaque name, such as `P19`, has none.
fn statements_for(name: &str) -> Vec<String> {
    let words = words_of(name);
    let says_something = |word: &String| word.chars().count() >= 3 && !lists(EMPTY_WORDS, word);
    let (Some(first), Some(last)) = (words.first(), words.last()) else { return Vec::new() };
    if words.len() > LONGEST_NAME || !words.iter().any(says_something) && !lists(AUXILIARIES, first) {
        return Vec::new();
    }
    let phrase = words.join(" ");
    let is_participle = |word: &String| word.ends_with("ed") || lists(PARTICIPLES, word);
    let is_inflected = first.ends_with("ed") || first.ends_with('s') && !first.ends_with("ss");
    let verb = if is_inflected { phrase.clone() } else { phrase.replacen(first, &third_person(first), 1) };
    let state = format!("is {phrase}");
    let role = format!("is the {phrase} of");

    // Each is a predicate, and whether the head is its subject.
    let mut predicates = if lists(AUXILIARIES, first) {
        let owned = format!("is the {} of", words[1..].join(" "));
        let has_noun = first == "has" && words.len() > 1 && !lists(PREPOSITIONS, last);
        [(phrase, true)].into_iter().chain(has_noun.then_some((owned, false))).collect()
    } else if !lists(PREPOSITIONS, last) {
        let mut predicates = vec![(role.clone(), false), (role, true)];
        predicates.insert(if is_inflected { 0 } else { 2 }, (verb, true));
        predicates.extend((words.len() == 1 && !is_inflected).then(|| (past(first), true)));
        predicates
    } else if words.iter().any(is_participle) {
        vec![(state, true), (phrase, true)]
    } else if last == "of" && !is_inflected {
        vec![(format!("is the {phrase}"), true), (format!("is a {phrase}"), true)]
    } else {
        vec![(verb, true), (state, true)]
    };
    // A label may name its relation from the other side.
    predicates.push((predicates[0].0.clone(), !predicates[0].1));
    let mut statements = Vec::new();
    for (predicate, head_is_subject) in predicates {
        let [subject, object] = if head_is_subject { ["{head}", "{tail}"] } else { ["{tail}", "{head}"] };
        let statement = format!("{subject} {predicate} {object}");
        if !statements.contains(&statement) {
            statements.push(statement);
        }
    }
    statements
}

pub fn is_symmetric_name(name: &str) -> bool {
    words_of(name).iter().any(|word| lists(SYMMETRIC_WORDS, word))
}

/// Whether only "and" stands between a mention's entities, as in "Ada and Ivo married".
pub fn joins_as_equals(mention: &Mention) -> bool {
    mention.between().is_some_and(|between| lists("and & or", between.trim()))
}

/// Those of `per:city_of_birth`, `/people/person/nationality`, `OrgBased_In` or `Cause-Effect(e1,e2)`, in lower case
/// unless they are all capitals in a name that is not.
fn words_of(name: &str) -> Vec<String> {
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:\w+:|/.*/)|\(.*\)|[\p{L}]*\d[\p{L}\d]*").expect("a valid pattern"));
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\p{Lu}*[\p{Ll}\p{Lo}\p{M}']+|\p{Lu}+").expect("a valid pattern"));
    let name = NOISE.replace_all(name, " ");
    let keeps_capitals = name.contains(char::is_lowercase);
    let word = |word: &str| {
        let is_acronym = word.len() > 1
            && !word.contains(char::is_lowercase)
            && !lists(PREPOSITIONS, &word.to_lowercase());
        if keeps_capitals && is_acronym { word.into() } else { word.to_lowercase() }
    };
    let mut words: Vec<_> = WORD.find_iter(&name).map(|found| word(found.as_str())).collect();
    if words.len() > 1 && lists("org per loc", &words[0]) {
        words.remove(0);
    }
    words
}

fn third_person(verb: &str) -> String {
    match verb.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if ["s", "sh", "ch", "x", "o"].iter().any(|ending| verb.ends_with(ending)) => {
            format!("{verb}es")
        }
        None => format!("{verb}s"),
    }
}

fn past(verb: &str) -> String {
    let present = third_person(verb);
    present.strip_suffix("es").map_or(format!("{verb}ed"), |stem| format!("{stem}ed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_a_sentence() {
        for (name, likeliest) in [
            ("Work_For", "{head} works for {tail}"),
            ("OrgBased_In", "{head} is based in {tail}"),
            ("CEO of", "{head} is the CEO of {tail}"),
            ("USED-FOR", "{head} is used for {tail}"),
            ("acquired", "{head} acquired {tail}"),
            ("licenses to", "{head} licenses to {tail}"),
            ("per:city_of_birth", "{tail} is the city of birth of {head}"),
            ("/people/person/nationality", "{tail} is the nationality of {head}"),
            ("has part", "{head} has part {tail}"),
        ] {
            assert_eq!(statements_for(name)[0], likeliest);
        }
        assert!(statements_for("Kill").contains(&"{head} killed {tail}".into()));
    }

    #[test]
    fn an_opaque_name_becomes_none() {
        for name in ["P19", "R1", "7", "rel_3", "CPR:4", "label B", "", "--"] {
            assert_eq!(statements_for(name), [""; 0], "{name}");
        }
    }
}
