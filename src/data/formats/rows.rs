//! Inputs that are not JSON: tables with a header, the continual benchmark's rows, and marked text.

use std::path::Path;

use super::entities::{Found, Tokens, by_characters, by_name, has_marks, is_spelt};
use super::{Place, Record, Sentence, marked, not_blank};
use crate::data::table::{self, Columns, SEPARATORS};
use crate::data::{Lines, Relation};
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
    columns: Columns,
}

impl Header {
    const TEXT: &[&str] = &["text", "sentence"];
    const ENTITIES: [&[&str]; 2] =
        [&["head", "subject", "entity1", "entity_1", "e1"], &["tail", "object", "entity2", "entity_2", "e2"]];
    const RELATION: &[&str] = &["relation", "label"];

    fn of(line: &str) -> Option<Self> {
        let headers = SEPARATORS
            .map(|separator| Self { separator, columns: Columns::new(&table::split(line, separator)) });
        // A lone `text` is a header too, of a column of marked sentences.
        headers
            .into_iter()
            .filter(|header| header.columns.find(Self::TEXT).is_some() && !has_marks(line))
            .max_by_key(|header| header.columns.0.len())
    }

    fn read(&self, number: usize, mut lines: Lines, visit: Visit) -> Result<()> {
        let names = &self.columns.0;
        let used = [Self::TEXT, Self::ENTITIES[0], Self::ENTITIES[1], Self::RELATION].concat();
        if let Some(twice) = used.iter().find(|&name| names.iter().filter(|other| other == name).count() > 1)
        {
            return Err(Error::line(lines.path(), number, format!("two columns are called {twice}")));
        }
        while let Some((number, line)) = lines.next().transpose()? {
            let fields = table::row(&mut lines, (number, line), self.separator, names.len())?;
            if fields.iter().any(|field| !field.trim().is_empty()) {
                visit(
                    self.record(number, &fields)
                        .map_err(|message| Error::line(lines.path(), number, message))?,
                )?;
            }
        }
        Ok(())
    }

    fn record(&self, number: usize, fields: &[String]) -> Found<Record> {
        self.columns.require_fit(fields, self.separator)?;
        let field = |names: &[&str]| self.columns.get(fields, names);
        let text = field(Self::TEXT).ok_or("the text is empty")?;
        let entity = |names: &[&str]| {
            let offset = |end: &str| {
                let given = names.iter().find_map(|name| field(&[&format!("{name}_{end}")]));
                // A spreadsheet may write 12 as 12.0.
                let parsed = given.map(|offset| offset.trim().trim_end_matches(".0").parse());
                parsed.transpose().map_err(|_| format!("{}_{end} must be a whole number from 0", names[0]))
            };
            match (offset("start")?, field(names)) {
                (Some(start), name) => by_characters(text, start, offset("end")?, name),
                (None, Some(name)) => by_name(text, name),
                (None, None) if self.columns.find(names).is_some() => {
                    Err(format!("the row has no {}", names[0]))
                }
                (None, None) => {
                    Err(format!("the header has no column called {}, and the text has no marks", names[0]))
                }
            }
        };
        let [head, tail] = Self::ENTITIES;
        let unmarked = || Sentence::pair(text, entity(head)?, entity(tail)?);
        let sentence = Sentence::marked_or(text, Self::ENTITIES.map(field), unmarked)?;
        Ok(Record {
            id: not_blank(field(&["id"])).map(Into::into),
            description: not_blank(field(&["description"])),
            ..Record::new(Place::Line(number), sentence, field(Self::RELATION))
        })
    }
}

/// The relation's number and the sentence, if the line is one of the continual benchmark's.
fn benchmark_row(line: &str) -> Option<(usize, Found<Sentence>)> {
    let fields = table::split(line, '\t');
    let indices = |field: usize| {
        fields.get(field)?.split_whitespace().map(|index| index.parse().ok()).collect::<Option<Vec<usize>>>()
    };
    let (relation, head, tail) = (fields[0].trim().parse().ok()?, indices(4)?, indices(6)?);
    let tokens = Tokens::join(fields[2].split_whitespace());
    // Where white space was a token, the indices have slipped, and only the name is right.
    let span = |indices: &[usize], name: &str| {
        let indexed = tokens.covering(indices);
        let agrees = indexed.as_ref().is_ok_and(|span| is_spelt(&tokens.text[span.clone()], name));
        if agrees { indexed } else { by_name(&tokens.text, name).or(indexed) }
    };
    let spans = span(&head, &fields[3]).and_then(|head| Ok((head, span(&tail, &fields[5])?)));
    Some((relation, spans.and_then(|(head, tail)| Sentence::pair(&tokens.text, head, tail))))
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
