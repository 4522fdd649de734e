//! Finding entities in a text, from names, marks, characters or tokens. Errors are messages for the user.

use std::ops::Range;

use regex::RegexBuilder;
use unicode_normalization::UnicodeNormalization;

use super::Sentence;
use crate::data::Mention;

/// The most entities that a sentence may list: every ordered pair of them is scored.
pub const MAX_ENTITIES: usize = 64;

pub type Found<T> = Result<T, String>;

impl Sentence {
    pub fn pair(text: &str, head: Range<usize>, tail: Range<usize>) -> Found<Self> {
        Self::checked(text, vec![head, tail], false)
    }

    /// An entity that is listed twice counts once.
    pub fn list(text: &str, listed: Vec<Range<usize>>) -> Found<Self> {
        let firsts = listed.iter().enumerate().filter(|(index, span)| !listed[..*index].contains(span));
        Self::checked(text, firsts.map(|(_, span)| span.clone()).collect(), true)
    }

    fn checked(text: &str, entities: Vec<Range<usize>>, is_list: bool) -> Found<Self> {
        if !entities.iter().all(|span| Mention::is_entity(text, span)) {
            return Err("an entity is empty".into());
        }
        Ok(Self { text: text.into(), entities, is_list })
    }

    /// From `<e1>head</e1>` and `<e2>tail</e2>`, which may be nested, and in either order or case.
    pub fn marked(marked: &str) -> Found<Self> {
        const MARKS: [&str; 4] = ["<e1>", "</e1>", "<e2>", "</e2>"];
        let (mut text, mut places, mut copied) = (String::new(), [None; 4], 0);
        for (at, _) in marked.match_indices('<') {
            let is_here = |mark: &&str| {
                marked.get(at..at + mark.len()).is_some_and(|found| found.eq_ignore_ascii_case(mark))
            };
            let Some(mark) = MARKS.iter().position(is_here) else { continue };
            text += &marked[copied..at];
            copied = at + MARKS[mark].len();
            if places[mark].replace(text.len()).is_some() {
                return Err(format!("{} stands twice", MARKS[mark]));
            }
        }
        text += &marked[copied..];
        let place = |mark: usize| places[mark].ok_or_else(|| format!("the text has no {}", MARKS[mark]));
        let [head, tail] = [place(0)?..place(1)?, place(2)?..place(3)?].map(|span| trimmed(&text, span));
        Self::pair(&text, head, tail)
    }

    /// From the text's marks if it has them all, which must then agree with any `names`. Otherwise `unmarked`.
    pub fn marked_or(
        text: &str,
        names: [Option<&str>; 2],
        unmarked: impl FnOnce() -> Found<Self>,
    ) -> Found<Self> {
        let marked = match has_marks(text).then(|| Self::marked(text)) {
            None => return unmarked(),
            Some(Err(message)) => return unmarked().map_err(|_| message),
            Some(Ok(marked)) => marked,
        };
        let entities = marked.entities.iter().map(|span| &marked.text[span.clone()]);
        match entities.zip(names).find(|(entity, name)| name.is_some_and(|name| !is_spelt(entity, name))) {
            Some((entity, name)) => Err(format!(
                "the marks are around {entity:?}, but the entity is given as {:?}",
                name.unwrap_or_default()
            )),
            None => Ok(marked),
        }
    }
}

pub fn has_marks(text: &str) -> bool {
    ["<e1>", "<E1>", "<e2>", "<E2>"].iter().any(|mark| text.contains(mark))
}

pub fn is_spelt(entity: &str, name: &str) -> bool {
    entity.trim().to_lowercase().nfc().eq(name.trim().to_lowercase().nfc())
}

fn trimmed(text: &str, span: Range<usize>) -> Range<usize> {
    let entity = text.get(span.clone()).unwrap_or_default();
    let start = span.start + entity.len() - entity.trim_start().len();
    start..start + entity.trim().len()
}

/// The one place where `name` stands as whole words. The same spelling wins over another case or encoding.
pub fn by_name(text: &str, name: &str) -> Found<Range<usize>> {
    let name = name.trim();
    if name.is_empty() {
        return Err("an entity is empty".into());
    }
    let is_whole = |span: &Range<usize>| {
        // Scripts without spaces have no case either, and any boundary may be a word's there.
        let in_word =
            |c: Option<char>| c.is_some_and(|c| c.is_lowercase() || c.is_uppercase() || c.is_ascii_digit());
        let joins =
            |before: &str, after: &str| in_word(before.chars().next_back()) && in_word(after.chars().next());
        !joins(&text[..span.start], &text[span.start..]) && !joins(&text[..span.end], &text[span.end..])
    };
    let mut found: Vec<_> =
        text.match_indices(name).map(|(at, found)| at..at + found.len()).filter(is_whole).collect();
    if found.is_empty() {
        let spaced =
            |name: String| name.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"\s+");
        let pattern = [name.nfc().collect(), name.nfd().collect()].map(spaced).join("|");
        let loose = RegexBuilder::new(&pattern)
            .case_insensitive(true)
            .build()
            .map_err(|_| "an entity is too long")?;
        found = loose.find_iter(text).map(|found| found.range()).filter(is_whole).collect();
    }
    match &found[..] {
        [only] => Ok(only.clone()),
        [] if text.contains(name) => Err(format!(
            "the entity {name:?} is only part of a word; give its offsets, or mark it with <e1> or <e2>"
        )),
        [] => Err(format!("the entity {name:?} is not in the text")),
        all => Err(format!(
            "the entity {name:?} occurs {} times; give its offsets, or mark it with <e1> or <e2>",
            all.len()
        )),
    }
}

/// From offsets in characters. Without an end, the entity is as long as its name; with a name, the two must agree.
pub fn by_characters(
    text: &str,
    start: usize,
    end: Option<usize>,
    name: Option<&str>,
) -> Found<Range<usize>> {
    let name = name.map(str::trim);
    let end = end
        .or(name.map(|name| start.saturating_add(name.chars().count())))
        .ok_or("an entity has a start, but no end")?;
    let Some(Range { start: from, end: to }) = Mention::bytes_of(text, [start, end]) else {
        return Err(format!("characters {start} to {end} are not within the text"));
    };
    match name {
        Some(name) if !is_spelt(&text[from..to], name) => Err(format!(
            "characters {start} to {end} are {:?}, not {name:?}; offsets count from 0, and the end is left out",
            &text[from..to]
        )),
        _ => Ok(from..to),
    }
}

/// Tokens joined by spaces.
pub struct Tokens {
    pub text: String,
    bounds: Vec<Range<usize>>,
}

impl Tokens {
    pub fn join<'a>(tokens: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut text, mut bounds) = (String::new(), Vec::new());
        for token in tokens {
            text += if bounds.is_empty() { "" } else { " " };
            bounds.push(text.len()..text.len() + token.len());
            text += token;
        }
        Self { text, bounds }
    }

    pub fn span(&self, tokens: Range<usize>) -> Found<Range<usize>> {
        match self.bounds.get(tokens.clone()) {
            Some(all @ [first, ..]) => Ok(first.start..all[all.len() - 1].end),
            _ => Err(format!(
                "tokens {} to {} are not within the sentence's {}",
                tokens.start,
                tokens.end,
                self.bounds.len()
            )),
        }
    }

    /// From the first of these tokens to the last.
    pub fn covering(&self, indices: &[usize]) -> Found<Range<usize>> {
        let (first, last) =
            indices.iter().min().zip(indices.iter().max()).ok_or("an entity has no tokens")?;
        self.span(*first..last.saturating_add(1))
    }
}
