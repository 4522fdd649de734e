//! Finding an entity in a text, from its name or from offsets. Errors are messages for the user.

use std::ops::Range;

use regex::RegexBuilder;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::Found;

/// Word processors and spreadsheets put the later characters of each group in the place of the first.
const LOOK_ALIKES: [&str; 3] = ["'’‘ʼ`´", "\"“”„", "-‐‑–—"];

/// Whether two texts are the same but for case, accents, spacing, and the style of quotation marks and dashes.
pub fn is_spelt(entity: &str, name: &str) -> bool {
    fn plain(text: &str) -> impl Iterator<Item = char> {
        let first_alike = |c: char| look_alikes(c).and_then(|group| group.chars().next()).unwrap_or(c);
        let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
        let characters = text.chars().map(first_alike).nfkd().flat_map(char::to_lowercase);
        characters.filter(move |c| !c.is_whitespace() && !is_accent(c))
    }
    entity == name || plain(entity).eq(plain(name))
}

fn look_alikes(c: char) -> Option<&'static str> {
    LOOK_ALIKES.into_iter().find(|group| group.contains(c))
}

pub fn trimmed(text: &str, span: Range<usize>) -> Range<usize> {
    let entity = text.get(span.clone()).unwrap_or_default();
    let start = span.start + entity.len() - entity.trim_start().len();
    start..start + entity.trim().len()
}

/// Whether a span begins or ends inside a word. Scripts without spaces have no case either, and there any boundary
/// may be a word's.
pub fn cuts_a_word(text: &str, span: &Range<usize>) -> bool {
    let is_cased = |c: char| c.is_lowercase() || c.is_uppercase() || c.is_ascii_digit();
    [span.start, span.end].into_iter().any(|at| {
        let before = text[..at].chars().rev().find(|&c| !is_combining_mark(c));
        let after = text[at..].chars().next();
        before.is_some_and(is_cased) && after.is_some_and(is_cased)
    })
}

/// Every place where `name` stands as whole words. The same spelling wins over another case or encoding.
pub fn every_place(text: &str, name: &str) -> Found<Vec<Range<usize>>> {
    let name = name.trim();
    if name.is_empty() {
        return Err("an entity is empty".into());
    }
    let is_whole = |span: &Range<usize>| !cuts_a_word(text, span);
    let mut found: Vec<_> =
        text.match_indices(name).map(|(at, found)| at..at + found.len()).filter(is_whole).collect();
    if found.is_empty() {
        let pattern = [name.nfc().collect(), name.nfd().collect()].map(loose_pattern).join("|");
        let loose = RegexBuilder::new(&pattern).case_insensitive(true).build();
        let loose = loose.map_err(|_| "an entity is too long")?;
        found = loose.find_iter(text).map(|found| found.range()).filter(is_whole).collect();
    }
    match found[..] {
        [] if text.contains(name) => Err(format!(
            "the entity {name:?} is only part of a word; give its offsets, or mark it with <e1> or <e2>"
        )),
        [] => Err(format!("the entity {name:?} is not in the text")),
        _ => Ok(found),
    }
}

/// Matches the name with any spacing between its words or around its punctuation, as after tokenising.
fn loose_pattern(name: String) -> String {
    let character = |c: char| {
        let own = look_alikes(c)
            .map_or(regex::escape(&c.to_string()), |group| format!("[{}]", regex::escape(group)));
        if c.is_alphanumeric() || is_combining_mark(c) { own } else { format!(r"\s*{own}\s*") }
    };
    let words: Vec<String> =
        name.split_whitespace().map(|word| word.chars().map(character).collect()).collect();
    words.join(r"\s+").trim_start_matches(r"\s*").trim_end_matches(r"\s*").to_owned()
}

/// Of a name's places, those that are not inside a longer name, unless all are: `York` is not meant in `New York`.
pub fn outside_longer_names(places: &[Range<usize>], all: &[Vec<Range<usize>>]) -> Vec<Range<usize>> {
    let is_inside = |place: &Range<usize>| {
        let holds =
            |other: &Range<usize>| other != place && other.start <= place.start && place.end <= other.end;
        all.iter().any(|others| {
            let before = others.partition_point(|other| other.start <= place.start);
            others[..before].last().is_some_and(holds)
        })
    };
    let outside: Vec<_> = places.iter().filter(|place| !is_inside(place)).cloned().collect();
    if outside.is_empty() { places.to_vec() } else { outside }
}

/// The one place where `name` stands.
pub fn by_name(text: &str, name: &str) -> Found<Range<usize>> {
    match &every_place(text, name)?[..] {
        [only] => Ok(only.clone()),
        all => Err(format!(
            "the entity {:?} occurs {} times; give its offsets, or mark it with <e1> or <e2>",
            name.trim(),
            all.len()
        )),
    }
}

/// What offsets count.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// Unicode code points, as Python does.
    Characters,
    /// As JavaScript and Java do. An emoji takes two.
    Utf16,
}

/// A text whose offsets count characters of some kind.
pub struct Characters<'a> {
    pub text: &'a str,
    /// The byte at each offset. Empty if every character is one byte.
    bytes: Vec<Option<usize>>,
}

impl<'a> Characters<'a> {
    pub fn new(text: &'a str, unit: Unit) -> Self {
        let mut bytes = Vec::new();
        if !text.is_ascii() {
            for (at, c) in text.char_indices() {
                bytes.push(Some(at));
                if unit == Unit::Utf16 && c.len_utf16() == 2 {
                    bytes.push(None);
                }
            }
            bytes.push(Some(text.len()));
        }
        Self { text, bytes }
    }

    /// The entity from `start` up to `end`, or else as long as its name. It must agree with its name. Without one, it
    /// must not cut a word, since that is how wrong offsets show.
    pub fn span(&self, start: usize, end: Option<usize>, name: Option<&str>) -> Found<Range<usize>> {
        let name = name.map(str::trim);
        let end = end
            .or(name.map(|name| start.saturating_add(name.chars().count())))
            .ok_or("an entity has a start, but no end")?;
        let found = self.bytes_of(start, end);
        if let Some(span) = found.clone().filter(|span| self.fits(span, name)) {
            return Ok(span);
        }
        let fault = match (found.map(|span| &self.text[span]), name) {
            (None, _) => "not within the text".into(),
            (Some(entity), Some(name)) => format!("{entity:?}, not {name:?}"),
            (Some(entity), None) => {
                format!("{entity:?}, which cuts a word (if that is meant, give its text too)")
            }
        };
        Err(format!("characters {start} to {end} are {fault}; {}", self.likely_cause(start, end, name)))
    }

    fn bytes_of(&self, start: usize, end: usize) -> Option<Range<usize>> {
        let byte = |offset: usize| match self.bytes.is_empty() {
            true => Some(offset).filter(|&offset| offset <= self.text.len()),
            false => *self.bytes.get(offset)?,
        };
        let span = Some(byte(start)?..byte(end)?).filter(|span| !span.is_empty())?;
        Some(trimmed(self.text, span))
    }

    fn fits(&self, span: &Range<usize>, name: Option<&str>) -> bool {
        match name {
            Some(name) => self.text.get(span.clone()).is_some_and(|entity| is_spelt(entity, name)),
            None => self.text.get(span.clone()).is_some() && !cuts_a_word(self.text, span),
        }
    }

    fn likely_cause(&self, start: usize, end: usize, name: Option<&str>) -> String {
        const RULE: &str = "offsets count characters from 0, and the end is left out";
        let other_readings = [
            (
                Self::new(self.text, Unit::Utf16).bytes_of(start, end),
                "count UTF-16 units, as JavaScript does",
            ),
            (Some(start..end).filter(|span| !span.is_empty()), "count bytes"),
            (self.bytes_of(start, end.saturating_add(1)), "include the end"),
            (self.bytes_of(start.saturating_sub(1), end.saturating_sub(1)), "count from 1"),
        ];
        let fitting =
            other_readings.iter().find(|(span, _)| span.as_ref().is_some_and(|span| self.fits(span, name)));
        fitting.map_or(RULE.into(), |(_, habit)| format!("{RULE}, but these seem to {habit}"))
    }
}

/// Tokens joined by spaces.
pub struct Tokens {
    pub text: String,
    bounds: Vec<Range<usize>>,
}

impl Tokens {
    pub fn join<'a>(tokens: impl IntoIterator<Item = &'a str>) -> Self {
        let mut text = String::new();
        let mut bounds = Vec::new();
        for token in tokens {
            text += if bounds.is_empty() { "" } else { " " };
            bounds.push(text.len()..text.len() + token.len());
            text += token;
        }
        Self { text, bounds }
    }

    /// The bytes of these tokens, which must agree with `name`.
    pub fn span(&self, tokens: Range<usize>, name: Option<&str>) -> Found<Range<usize>> {
        let Range { start, end } = tokens;
        let Some(all @ [first, ..]) = self.bounds.get(tokens) else {
            return Err(format!(
                "tokens {start} to {end} are not within the sentence's {}",
                self.bounds.len()
            ));
        };
        let span = first.start..all[all.len() - 1].end;
        let entity = &self.text[span.clone()];
        match name {
            Some(name) if !is_spelt(entity, name) => Err(format!(
                "tokens {start} to {end} are {entity:?}, not {name:?}; offsets count tokens from 0, and the end is left out"
            )),
            _ => Ok(span),
        }
    }

    /// From the first of these tokens to the last.
    pub fn covering(&self, indices: &[usize]) -> Found<Range<usize>> {
        let (first, last) =
            indices.iter().min().zip(indices.iter().max()).ok_or("an entity has no tokens")?;
        self.span(*first..last.saturating_add(1), None)
    }
}
