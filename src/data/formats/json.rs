//! JSON Lines, and JSON documents that list records or group them by relation.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use regex::Regex;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::entities::{Found, MAX_ENTITIES, Tokens, by_characters, by_name};
use super::{Place, Record, Sentence, not_blank};
use crate::data::MAX_LINE_BYTES;
use crate::{Error, Result};

pub enum Kind {
    Lines,
    Document,
}

pub fn kind(head: &str) -> Option<Kind> {
    let starts = |pattern| Regex::new(pattern).expect("a valid pattern").captures(head);
    let groups = starts(r#"^\s*\{\s*"((?:[^"\\]|\\.)*)"\s*:\s*\[\s*[\{\]]"#)
        .is_some_and(|key| !key[1].eq_ignore_ascii_case("entities"));
    let is_record = head
        .trim_start()
        .lines()
        .next()
        .and_then(|line| serde_json::from_str(line).ok())
        .is_some_and(|first| Fields::new(first).is_ok_and(|fields| fields.sentence().is_ok()));
    if !is_record && (groups || starts(r"^\s*\[\s*(\{|\]|$)").is_some()) {
        return Some(Kind::Document);
    }
    starts(r#"^\s*\{\s*("|\}|$)"#).map(|_| Kind::Lines)
}

pub fn line((number, line): (usize, String), path: &Path) -> Result<Record> {
    let value = serde_json::from_str(&line).map_err(|error| {
        Error::line(
            path,
            number,
            format!("this is not a line of JSON ({})", error.to_string().replace("line 1 ", "")),
        )
    })?;
    Entry { place: Place::Line(number), group: None, value }.record(path)
}

/// One value of a document's list, and the key that the list is under.
pub struct Entry {
    pub place: Place,
    pub group: Option<String>,
    pub value: Value,
}

impl Entry {
    pub fn record(self, path: &Path) -> Result<Record> {
        let read = |fields: Fields| {
            let label = fields.get(&["relation", "label"]).and_then(|label| {
                label.as_str().map(String::from).or(label.as_number().map(ToString::to_string))
            });
            Ok(Record {
                id: fields.get(&["id"]).cloned(),
                description: not_blank(fields.get(&["description"]).and_then(Value::as_str)),
                ..Record::new(self.place, fields.sentence()?, label.or(self.group).as_deref())
            })
        };
        Fields::new(self.value).and_then(read).map_err(|message: String| self.place.error(path, message))
    }
}

/// An object, with its keys in lower case.
struct Fields(Map<String, Value>);

impl Fields {
    fn new(value: Value) -> Found<Self> {
        let Value::Object(object) = value else { return Err("expected a JSON object".into()) };
        Ok(Self(object.into_iter().map(|(key, value)| (key.trim().to_lowercase(), value)).collect()))
    }

    fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().find_map(|&key| self.0.get(key).filter(|value| !value.is_null()))
    }

    fn offset(&self, key: &str) -> Found<Option<usize>> {
        self.get(&[key])
            .map(|value| {
                usize::deserialize(value).map_err(|_| format!("{key} must be a whole number from 0"))
            })
            .transpose()
    }

    fn sentence(&self) -> Found<Sentence> {
        let tokens = self.get(&["token", "tokens"]).map(Vec::<&str>::deserialize).transpose();
        let tokens = tokens.map_err(|_| "the tokens must be a list of strings")?.map(Tokens::join);
        let text = tokens
            .as_ref()
            .map(|tokens| &tokens.text[..])
            .or(self.get(&["text", "sentence"]).and_then(Value::as_str));
        let source =
            Source { text: text.ok_or("there is no `text`, `token` or `tokens`")?, tokens: tokens.as_ref() };
        let entity = |keys: [&str; 4]| match (
            self.offset(&format!("{}_start", keys[0]))?,
            self.offset(&format!("{}_start", keys[3]))?,
        ) {
            (Some(start), _) => source
                .at(start, self.offset(&format!("{}_end", keys[0]))?, self.get(&keys).and_then(Value::as_str))
                .map(Some),
            // TACRED's ends are inclusive.
            (_, Some(start)) => source
                .at(start, self.offset(&format!("{}_end", keys[3]))?.map(|end| end.saturating_add(1)), None)
                .map(Some),
            _ => self.get(&keys).map(|entity| source.entity(entity)).transpose(),
        };
        let keys = [["head", "h", "subject", "subj"], ["tail", "t", "object", "obj"]];
        let unmarked = || match (entity(keys[0])?, entity(keys[1])?, self.get(&["entities"])) {
            (Some(head), Some(tail), _) => Sentence::pair(source.text, head, tail),
            (None, None, Some(Value::Array(listed))) if listed.len() > MAX_ENTITIES => {
                Err(format!("the sentence lists {} entities, and the limit is {MAX_ENTITIES}", listed.len()))
            }
            (None, None, Some(Value::Array(listed))) => Sentence::list(
                source.text,
                listed.iter().map(|entity| source.entity(entity)).collect::<Found<_>>()?,
            ),
            _ => Err(
                "give both `head` and `tail`, or a list of `entities`, or mark the text with <e1> and <e2>"
                    .into(),
            ),
        };
        Sentence::marked_or(source.text, keys.map(|keys| self.get(&keys).and_then(Value::as_str)), unmarked)
    }
}

/// A text, whose offsets are in tokens if it has them and otherwise in characters.
struct Source<'a> {
    text: &'a str,
    tokens: Option<&'a Tokens>,
}

impl Source<'_> {
    fn at(&self, start: usize, end: Option<usize>, name: Option<&str>) -> Found<Range<usize>> {
        match self.tokens {
            Some(tokens) => tokens.span(start..end.ok_or("an entity has a start, but no end")?),
            None => by_characters(self.text, start, end, name),
        }
    }

    fn entity(&self, value: &Value) -> Found<Range<usize>> {
        let malformed = || {
            "an entity must be a string, [start, end], or an object with `pos`, `start` and `end`, or `name`"
                .to_owned()
        };
        if let Some(name) = value.as_str() {
            return by_name(self.text, name);
        }
        if let Ok([start, end]) = <[usize; 2]>::deserialize(value) {
            return self.at(start, Some(end), None);
        }
        // FewRel's: a name, an id, and the tokens of each mention.
        if let (Ok(mentions), Some(tokens)) = (Vec::<Vec<usize>>::deserialize(&value[2]), self.tokens) {
            return tokens.covering(mentions.first().map_or(&[], Vec::as_slice));
        }
        let fields = Fields::new(value.clone()).map_err(|_| malformed())?;
        let name = fields.get(&["name", "text"]).and_then(Value::as_str);
        match (fields.get(&["pos"]), fields.offset("start")?) {
            // OpenNRE's names need not be as the text spells them; one that is must be where it is said to be.
            (Some(offsets), _) => {
                <[usize; 2]>::deserialize(offsets).map_err(|_| malformed()).and_then(|[start, end]| {
                    self.at(start, Some(end), name.filter(|&name| self.text.contains(name)))
                })
            }
            (None, Some(start)) => self.at(start, fields.offset("end")?, name),
            (None, None) => by_name(self.text, name.ok_or_else(malformed)?),
        }
    }
}

/// A list of entries, or an object of such lists, read an entry at a time.
pub struct Document<'a, R> {
    reader: R,
    path: &'a Path,
}

impl<'a, R: Read> Document<'a, R> {
    pub fn new(reader: R, path: &'a Path) -> Self {
        Self { reader, path }
    }

    pub fn for_each(self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let (path, allowance) = (self.path, Rc::new(Cell::new(MAX_LINE_BYTES)));
        let limited = io::BufReader::new(Limited { reader: self.reader, allowance: allowance.clone() });
        let mut walk = Walk { visit: &mut visit, allowance, group: None, entries: 0, failure: None };
        let mut parser = serde_json::Deserializer::from_reader(limited);
        let parsed = (&mut walk).deserialize(&mut parser).and_then(|()| parser.end());
        parsed.map_err(|error| {
            walk.failure.unwrap_or_else(|| Place::Entry(walk.entries + 1).error(path, error))
        })
    }
}

/// Fails once it has given more than its allowance, which each entry renews.
struct Limited<R> {
    reader: R,
    allowance: Rc<Cell<usize>>,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::Error::other("it is longer than 1 MiB"));
        }
        self.reader.read(buffer).inspect(|&count| self.allowance.update(|left| left.saturating_sub(count)))
    }
}

struct Walk<'a> {
    visit: &'a mut dyn FnMut(Entry) -> Result<()>,
    allowance: Rc<Cell<usize>>,
    group: Option<String>,
    entries: usize,
    /// The error of `visit`, which cannot pass through the parser whole.
    failure: Option<Error>,
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if self.group.is_some() { parser.deserialize_seq(self) } else { parser.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(value) = list.next_element()? {
            self.entries += 1;
            self.allowance.set(MAX_LINE_BYTES);
            self.failure =
                (self.visit)(Entry { place: Place::Entry(self.entries), group: self.group.clone(), value })
                    .err();
            if self.failure.is_some() {
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut groups: A) -> Result<(), A::Error> {
        while let Some(group) = groups.next_key()? {
            self.group = Some(group);
            groups.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}
