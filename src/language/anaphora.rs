//! Putting a name in the place of "she", "it" or "the company", where the sentence before leaves no doubt whose it is.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::entity_type::{ORGANISATION, PERSON};
use super::{Named, type_key};

/// A name is carried over at most this many sentences.
const LONGEST_CHAIN: usize = 3;

/// A pronoun counts at the start of a sentence, or after an opening phrase. Elsewhere it often means something else.
static ANAPHOR: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"^(?:[^,]{1,40},\s+|(?:Last|This|In|On|Since)\s+\w+\s+|(?:Today|Now|Later|Then)\s+)?";
    let pronoun = r"(?:(?<person>(?i:he|she|his|her))|(?<thing>(?i:it|its)))\b";
    let noun = r"\b(?<body>[Tt]he\s+(?:company|firm|group|business|start-?up|bank|lender|retailer|airline|
                 insurer|manufacturer|carmaker|chipmaker|organi[sz]ation|agency|charity|university))\b";
    Regex::new(&format!("(?x){start}{pronoun}|{noun}")).expect("a valid pattern")
});

/// A sentence as a model reads it, with a name for its anaphor.
#[derive(Debug)]
pub struct Clause {
    pub text: String,
    /// Its entities in `text`, in order.
    pub entities: Vec<Named>,
    /// Where the passage names each of them.
    pub origins: Vec<Named>,
    /// Where the passage has the sentence.
    pub sentence: Range<usize>,
    /// If a name was put in: where the sentence that has it begins, and how many sentences back that is.
    pub borrowed: Option<(usize, usize)>,
}

/// The sentence at these bytes of a passage, whose `entities` are in order and count the passage's bytes.
pub fn resolve(
    passage: &str,
    sentence: Range<usize>,
    entities: Vec<Named>,
    before: Option<&Clause>,
) -> Clause {
    let mut clause = Clause {
        text: passage[sentence.clone()].into(),
        entities: entities.iter().map(|named| named.moved(sentence.start, 0)).collect(),
        origins: entities,
        sentence,
        borrowed: None,
    };
    if let Some(before) = before {
        clause.borrow_name(passage, before);
    }
    clause
}

impl Clause {
    fn borrow_name(&mut self, passage: &str, before: &Self) -> Option<()> {
        let captures = ANAPHOR.captures(&self.text)?;
        let (group, anaphor) =
            ["person", "thing", "body"].into_iter().find_map(|group| Some((group, captures.name(group)?)))?;
        let kind = if group == "person" { PERSON } else { ORGANISATION };
        let bytes = anaphor.range();
        // "The company Finch" names its own, and so may an earlier part of the sentence.
        let is_own = |named: &Named| {
            named.overlaps(&bytes)
                || is_of(named, kind) && named.bytes.start <= bytes.end + usize::from(group == "body")
        };
        if self.entities.iter().any(is_own) {
            return None;
        }
        let origin = before.antecedent(passage, kind, group == "thing")?;
        let (start, distance) = match before.borrowed {
            Some(earlier) if origin.bytes.start < before.sentence.start => earlier,
            _ => (before.sentence.start, 0),
        };
        if distance >= LONGEST_CHAIN {
            return None;
        }

        let name = &passage[origin.bytes.clone()];
        let is_possessive = ["his", "her", "its"].contains(&anaphor.as_str().to_lowercase().as_str());
        let words = if is_possessive { format!("{name}'s") } else { name.into() };
        let place = self.entities.partition_point(|named| named.bytes.start < bytes.start);
        for named in &mut self.entities[place..] {
            *named = named.moved(bytes.end, bytes.start + words.len());
        }
        self.entities.insert(place, origin.moved(origin.bytes.start, bytes.start));
        self.origins.insert(place, origin.clone());
        self.text.replace_range(bytes, &words);
        self.borrowed = Some((start, distance + 1));
        Some(())
    }

    /// The only entity of a type, or with `takes_subject` the one that opens the sentence.
    fn antecedent(&self, passage: &str, kind: &str, takes_subject: bool) -> Option<&Named> {
        let mut candidates = self.origins.iter().filter(|named| is_of(named, kind));
        let first = candidates.next()?;
        let is_only = candidates.all(|other| passage[other.bytes.clone()] == passage[first.bytes.clone()]);
        let is_subject = self.origins[0] == *first;
        (is_only || takes_subject && is_subject).then_some(first)
    }
}

fn is_of(named: &Named, kind: &str) -> bool {
    named.kind.as_deref().is_some_and(|own| type_key(own) == kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::language::{Names, sentences};

    fn last_sentence(passage: &str) -> String {
        let types = [("Ada", "PER"), ("Ivo", "PER"), ("Voss", "ORG"), ("Pavo", "ORG"), ("Oslo", "LOC")];
        let names = Names::new(types.map(|(name, kind)| (name.into(), Some(kind.into())))).unwrap();
        let mut clause = None;
        for bytes in sentences(passage) {
            let entities =
                names.find(&passage[bytes.clone()]).iter().map(|named| named.moved(0, bytes.start)).collect();
            clause = Some(resolve(passage, bytes, entities, clause.as_ref()));
        }
        let clause = clause.unwrap();
        for (named, origin) in clause.entities.iter().zip(&clause.origins) {
            assert_eq!(clause.text[named.bytes.clone()], passage[origin.bytes.clone()]);
        }
        clause.text
    }

    #[test]
    fn a_name_is_put_in_where_there_is_no_doubt() {
        for (passage, expected) in [
            ("Ada runs Voss. She lives in Oslo.", "Ada lives in Oslo."),
            ("Ada runs Voss. Ivo joined the company in Oslo.", "Ivo joined Voss in Oslo."),
            ("Voss bought Pavo. In May, it moved to Oslo.", "In May, Voss moved to Oslo."),
            ("Voss grew. It is rich. Its head, Ada, is in Oslo.", "Voss's head, Ada, is in Oslo."),
        ] {
            assert_eq!(last_sentence(passage), expected);
        }
    }

    #[test]
    fn where_there_is_doubt_the_sentence_stays() {
        for (before, sentence) in [
            ("Ada followed Ivo.", "He lives in Oslo."),
            ("Voss bought Pavo.", "The company is in Oslo."),
            ("Ada runs Voss.", "Pavo said the company is in Oslo."),
            ("Ada runs Voss.", "Ivo runs the company Pavo."),
            ("Voss made a phone.", "Ada sold it in Oslo."),
            ("Voss grew. It did. It did. It did.", "It is in Oslo."),
        ] {
            assert_eq!(last_sentence(&format!("{before} {sentence}")), sentence);
        }
    }
}
