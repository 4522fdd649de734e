//! Sentences with entities, in every format that relata reads. The format is told from the first lines.

mod entities;
mod json;
mod marked;
mod rows;

use std::io::{BufRead, Cursor, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

pub use entities::MAX_ENTITIES;
pub(super) use json::{Document, Entry};

use super::text::{decode, open};
use super::{Lines, Mention};
use crate::error::InFile;
use crate::{Error, Result};

/// Where a record stands in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// On this line.
    Line(usize),
    /// As this entry of a JSON document, which may be all on one line.
    Entry(usize),
}

impl Place {
    /// An error about the record here.
    pub fn error(self, path: &Path, message: impl ToString) -> Error {
        match self {
            Self::Line(line) => Error::line(path, line, message),
            Self::Entry(entry) => Error::file(path, format!("entry {entry}: {}", message.to_string())),
        }
    }
}

/// One sentence of an input.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Where it stands.
    pub place: Place,
    /// Its identifier, if it has one.
    pub id: Option<Value>,
    /// Its label, if it has one.
    pub relation: Option<String>,
    /// What the label means, if the input says.
    pub description: Option<String>,
    sentence: Sentence,
}

/// A text with entities that are not blank: a head and a tail, or a list.
#[derive(Clone, Debug, PartialEq)]
struct Sentence {
    text: Arc<str>,
    entities: Vec<Range<usize>>,
    is_list: bool,
}

impl Record {
    fn new(place: Place, sentence: Sentence, relation: Option<&str>) -> Self {
        Self { place, id: None, relation: not_blank(relation), description: None, sentence }
    }

    /// Its one mention or, if it lists entities, one for every ordered pair of them.
    pub fn mentions(&self) -> impl Iterator<Item = Mention> {
        let Sentence { text, entities, is_list } = &self.sentence;
        let pairs = (0..entities.len()).flat_map(|head| (0..entities.len()).map(move |tail| (head, tail)));
        let pairs = pairs.filter(move |(head, tail)| if *is_list { head != tail } else { head < tail });
        pairs.map(move |(head, tail)| {
            Mention::within(text.clone(), [entities[head].clone(), entities[tail].clone()])
        })
    }

    /// Its label and its mention, or the reason why it is not an example.
    pub fn example(&self) -> Result<(&str, Mention), &'static str> {
        let mention = self.mentions().next().filter(|_| !self.sentence.is_list);
        let mention = mention.ok_or("an example needs a head and a tail, and not a list of entities")?;
        Ok((
            self.relation
                .as_deref()
                .ok_or("the example has no relation; give one as `relation` or `label`, or after a tab")?,
            mention,
        ))
    }
}

fn not_blank(text: Option<&str>) -> Option<String> {
    text.map(str::trim).filter(|text| !text.is_empty()).map(String::from)
}

/// A file or a stream of records.
pub struct Input {
    reader: Box<dyn BufRead + Send>,
    path: PathBuf,
}

impl Input {
    /// Opens a file, which is unzipped if its name ends in `.gz`.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(open(path)?, path))
    }

    /// A stream, which errors call `name`.
    pub fn new(reader: impl Read + Send + 'static, name: &Path) -> Self {
        Self { reader: decode(reader), path: name.to_owned() }
    }

    /// What errors call it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its lines, as plain text.
    pub fn lines(self) -> Lines {
        Lines::new(self.reader, &self.path)
    }

    /// Gives each record to `visit` as it is read, in constant memory. Stops at the first error.
    pub fn for_each(mut self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let head = self.head()?;
        let kind = json::kind(&String::from_utf8_lossy(&head));
        let (reader, path) = (Cursor::new(head).chain(self.reader), &self.path);
        match kind {
            Some(json::Kind::Lines) => {
                Lines::new(reader, path).try_for_each(|line| visit(json::line(line?, path)?))
            }
            Some(json::Kind::Document) => {
                Document::new(reader, path).for_each(|entry| visit(entry.record(path)?))
            }
            None => rows::read(Lines::new(reader, path), &mut visit),
        }
    }

    /// Enough to tell the format by. It waits for no more than a line, unless that begins a JSON document.
    fn head(&mut self) -> Result<Vec<u8>> {
        const MOST: usize = 1 << 16;
        let mut head = Vec::new();
        loop {
            let more = self.reader.fill_buf().in_file(&self.path)?;
            let count = more.len();
            head.extend(more);
            self.reader.consume(count);
            let text = head.trim_ascii_start();
            let line = text.iter().position(|&byte| byte == b'\n').map(|end| text[..end].trim_ascii_end());
            let is_whole = line.is_some_and(|line| {
                !matches!(line[0], b'{' | b'[') || !b"{[,:".contains(&line[line.len() - 1])
            });
            if count == 0 || is_whole || head.len() >= MOST {
                return Ok(head);
            }
        }
    }
}
