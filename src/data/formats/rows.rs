//! Inputs that are not JSON: tables with a header, the continual benchmark's rows, and marked text.

use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

use super::entities::{Found, Tokens, by_characters, by_name, has_marks};
use super::json::Limited;
use super::{Place, Record, Sentence, marked, not_blank};
use crate::data::table::{self, SEPARATORS};
use crate::data::{Lines, MAX_LINE_BYTES, Relation};
use crate::{Error, Result};

type Visit<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

/// The most lines that may stand above a header.
const TITLE_LINES: usize = 8;

pub fn read(mut lines: Lines, visit: Visit) -> Result<()> {
    let (path, mut above) = (lines.path().to_owned(), Vec::new());
    while let Some((number, line)) = lines.next().transpose()?.filter(|_| above.len() <= TITLE_LINES) {
        if let Some(header) = Header::of(&line) {
            return header.read(number, lines, visit);
        }
        let (is_benchmark, is_marked) = (benchmark_row(&line).is_some(), has_marks(&line));
        above.push((number, line));
        if is_benchmark {
            return read_benchmark(above.pop().map(Ok).into_iter().chain(lines), &path, visit);
        }
        if is_marked {
            return marked::read(above.into_iter().map(Ok).chain(lines), &path, visit);
        }
    }
    above.first().map_or(Ok(()), |(number, _)| {
        Err(Error::line(
            &path,
            *number,
            "the format is not recognised; give JSON, text with <e1> and <e2> marks, or a table whose header has text, head and tail",
        ))
    })
}

struct Header {
    separator: char,
    names: Vec<String>,
}

impl Header {
    const TEXT: &[&str] = &["text", "sentence"];
    const ENTITIES: [&[&str]; 2] = [&["head", "subject"], &["tail", "object"]];
    const RELATION: &[&str] = &["relation", "label"];

    fn of(line: &str) -> Option<Self> {
        let name = |field: &str| field.trim().to_lowercase().replace([' ', '-'], "_");
        let headers = SEPARATORS.map(|separator| Self {
            separator,
            names: line.split(separator).map(|field| name(&table::unquoted(field))).collect(),
        });
        // A lone `text` is a header too, of a column of marked sentences.
        headers
            .into_iter()
            .filter(|header| header.column(Self::TEXT).is_some() && !has_marks(line))
            .max_by_key(|header| header.names.len())
    }

    fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.names.iter().position(|known| known == name))
    }

    fn read(&self, number: usize, lines: Lines, visit: Visit) -> Result<()> {
        let path = &lines.path().to_owned();
        let is_used = |name: &&String| {
            [Self::TEXT, Self::ENTITIES[0], Self::ENTITIES[1], Self::RELATION]
                .concat()
                .contains(&name.as_str())
        };
        if let Some(twice) = self
            .names
            .iter()
            .filter(is_used)
            .find(|name| self.names.iter().filter(|other| other == name).count() > 1)
        {
            return Err(Error::line(path, number, format!("two columns are called {twice}")));
        }
        let mut row = |number, fields: Vec<String>| {
            if fields.iter().all(|field| field.trim().is_empty()) {
                return Ok(());
            }
            visit(self.record(number, &fields).map_err(|message| Error::line(path, number, message))?)
        };
        // Tabs need no quoting, so their files often have bare quotation marks.
        if self.separator == '\t' {
            return lines
                .into_iter()
                .try_for_each(|line| line.and_then(|(number, line)| row(number, table::split_tabs(&line))));
        }
        let allowance = Rc::new(Cell::new(MAX_LINE_BYTES + 2));
        let source = Limited {
            reader: Rejoined { lines, line: Cursor::default(), first: None, failure: None },
            allowance: allowance.clone(),
        };
        let mut parser = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.separator as u8)
            .from_reader(source);
        let mut record = csv::StringRecord::new();
        loop {
            let more = parser.read_record(&mut record);
            let source = &mut parser.get_mut().reader;
            let number = source.first.take().unwrap_or(number);
            match more {
                Ok(true) => row(number, record.iter().map(String::from).collect())?,
                Ok(false) => return Ok(()),
                Err(_) => {
                    return Err(source.failure.take().unwrap_or(Error::line(
                        path,
                        number,
                        "the row is longer than 1 MiB; is a quotation mark left open?",
                    )));
                }
            }
            allowance.set(MAX_LINE_BYTES + 2);
        }
    }

    fn record(&self, number: usize, fields: &[String]) -> Found<Record> {
        if fields.iter().skip(self.names.len()).any(|field| !field.trim().is_empty()) {
            let (found, named, separator) = (fields.len(), self.names.len(), self.separator);
            return Err(format!(
                "{found} fields under a header of {named}; put quotation marks around a text that holds {separator:?}"
            ));
        }
        let field = |names: &[&str]| {
            fields.get(self.column(names)?).map(String::as_str).filter(|field| !field.trim().is_empty())
        };
        let text = field(Self::TEXT).ok_or("the text is empty")?;
        let entity = |names: &[&str]| {
            let offset = |end: &str| {
                let column = format!("{}_{end}", names[0]);
                // A spreadsheet may write 12 as 12.0.
                let parsed = field(&[&column]).map(|offset| offset.trim().trim_end_matches(".0").parse());
                parsed.transpose().map_err(|_| format!("{column} must be a whole number from 0"))
            };
            match (offset("start")?, field(names)) {
                (Some(start), name) => by_characters(text, start, offset("end")?, name),
                (None, Some(name)) => by_name(text, name),
                (None, None) => Err(format!("the row has no {}", names[0])),
            }
        };
        let sentence = if has_marks(text) {
            Sentence::marked(text)?
        } else {
            Sentence::pair(text.into(), entity(Self::ENTITIES[0])?, entity(Self::ENTITIES[1])?)?
        };
        Ok(Record {
            id: not_blank(field(&["id"])).map(Into::into),
            description: not_blank(field(&["description"])),
            ..Record::new(Place::Line(number), sentence, field(Self::RELATION))
        })
    }
}

/// Lines as a stream again, one a read, so that the CSV parser can join those within quotes.
struct Rejoined {
    lines: Lines,
    line: Cursor<String>,
    /// The number of the first line read since this was last taken.
    first: Option<usize>,
    failure: Option<Error>,
}

impl Read for Rejoined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            let next = self
                .lines
                .next()
                .transpose()
                .map_err(|error| io::Error::other(self.failure.insert(error).to_string()))?;
            let Some((number, line)) = next else { return Ok(0) };
            self.first.get_or_insert(number);
            self.line = Cursor::new(line + "\n");
        }
        self.line.read(buffer)
    }
}

/// The relation's number and the sentence, if the line is one of the continual benchmark's.
fn benchmark_row(line: &str) -> Option<(usize, Found<Sentence>)> {
    let fields = table::split_tabs(line);
    let indices = |field: usize| {
        fields.get(field)?.split_whitespace().map(|index| index.parse().ok()).collect::<Option<Vec<usize>>>()
    };
    let (relation, head, tail) = (fields[0].trim().parse().ok()?, indices(4)?, indices(6)?);
    let tokens = Tokens::join(fields[2].split_whitespace());
    // Where white space was a token, the indices have slipped, and only the name is right.
    let span = |indices: &[usize], name: &str| {
        let indexed = tokens.covering(indices);
        let agrees = indexed
            .as_ref()
            .is_ok_and(|span| tokens.text[span.clone()].to_lowercase() == name.trim().to_lowercase());
        if agrees { indexed } else { by_name(&tokens.text, name).or(indexed) }
    };
    let spans = span(&head, &fields[3]).and_then(|head| Ok((head, span(&tail, &fields[5])?)));
    Some((relation, spans.and_then(|(head, tail)| Sentence::pair(tokens.text.clone(), head, tail))))
}

/// Relations get their names from `relation_description.txt` in the folder above, if it is there.
fn read_benchmark(
    mut lines: impl Iterator<Item = Result<(usize, String)>>,
    path: &Path,
    visit: Visit,
) -> Result<()> {
    let list = path.with_file_name("../relation_description.txt");
    let relations = if list.is_file() { Relation::read_all(&list)? } else { Vec::new() };
    lines.try_for_each(|line| {
        let (number, line) = line?;
        let refuse = |message: String| Error::line(path, number, message);
        let (relation, sentence) = benchmark_row(&line)
            .ok_or_else(|| refuse("expected the nine fields of the continual benchmark".into()))?;
        let known = relation.checked_sub(1).and_then(|index| relations.get(index));
        let name = known.map_or(relation.to_string(), |known| known.name.clone());
        let record = Record::new(Place::Line(number), sentence.map_err(refuse)?, Some(&name));
        visit(Record { description: known.map(|known| known.description.clone()), ..record })
    })
}
