//! Running text: the paragraphs of a text file, or the `text` of records.

use std::io::{Cursor, Read};
use std::path::Path;

use serde_json::{Map, Value};

use super::header::{Header, TEXT};
use super::json::{self, Entry, Fields, Source, kind_of};
use super::rows::{MOST_WORKBOOK_BYTES, TITLE_LINES, find_header};
use super::{Found, Input, Place, annotated};
use crate::data::document::Draft;
use crate::data::{Document, Entity, Lines, table, workbook};
use crate::{Error, Result};

/// A longer paragraph is cut at a line's end.
const MOST_PARAGRAPH_BYTES: usize = 1 << 16;

/// A piece of running text, in which to look for facts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Passage {
    /// Its record's identifier, or else its file's name.
    pub id: Value,
    /// Where it begins in its file.
    pub place: Place,
    /// In a text file, how many characters stand before it. `None` if it is a record's whole text.
    pub characters_before: Option<usize>,
    /// The text.
    pub text: String,
    /// Its entities, if the input gives them.
    pub entities: Option<Vec<Entity>>,
    /// The record's other fields.
    pub other_fields: Map<String, Value>,
}

impl Passage {
    /// A text with nothing else known about it.
    pub fn new(id: impl Into<Value>, text: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            place: Place::Line(1),
            characters_before: None,
            text: text.into(),
            entities: None,
            other_fields: Map::new(),
        }
    }

    fn at(path: &Path, place: Place, id: Option<Value>, text: &str) -> Self {
        Self { place, ..Self::new(id.unwrap_or_else(|| path.to_string_lossy().into()), text) }
    }

    fn of_document(path: &Path, place: Place, id: Option<Value>, document: &Document) -> Self {
        Self { entities: Some(document.entities().into()), ..Self::at(path, place, id, document.text()) }
    }
}

type Visit<'a> = &'a mut dyn FnMut(Passage) -> Result<()>;

impl Input {
    /// Gives each passage to `visit` as it is read: a paragraph of plain text, or a record of JSON, of a table or of a
    /// workbook. Stops at the first error.
    pub fn for_each_passage(mut self, mut visit: impl FnMut(Passage) -> Result<()>) -> Result<()> {
        let path = self.path.clone();
        if self.is_file && annotated::brat::is_brat(&path) {
            return self.for_each(|record| {
                visit(Passage::of_document(&path, record.place, record.id.clone(), record.document()))
            });
        }
        if self.is_file && workbook::is_workbook(&path) {
            return read_workbook(&path, &mut visit);
        }
        let (head, layout) = self.beginning()?;
        let is_table = is_table(&path, &String::from_utf8_lossy(&head));
        let reader = Cursor::new(head).chain(self.reader);
        match layout {
            Some(layout) => json::for_each_entry(layout, reader, &path, |entry| {
                let passages =
                    of_entry(&path, &entry).map_err(|message| entry.place.error(&path, message))?;
                passages.into_iter().try_for_each(&mut visit)
            }),
            None if is_table => read_table(Lines::new(reader, &path), &mut visit),
            None => read_paragraphs(Lines::new(reader, &path), &mut visit),
        }
    }
}

/// Prose may begin with the word "text", so without a table's file name the header must be plainly one.
fn is_table(path: &Path, beginning: &str) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz");
    let first_line = beginning.trim_start().lines().next().unwrap_or_default();
    let has_header = Header::of_line(first_line).is_some_and(|(header, separator)| {
        header.0.0.len() > 1 && !first_line.contains(&format!("{separator} "))
    });
    name.ends_with(".csv") || name.ends_with(".tsv") || has_header
}

fn read_paragraphs(mut lines: Lines, visit: Visit) -> Result<()> {
    let path = lines.path().to_owned();
    let mut text = String::new();
    let mut first_line = 1;
    let mut characters_before = 0;
    let mut has_more = lines.append_next(&mut text)?;
    // The first line has no break before it.
    text = text.trim_start_matches('\n').into();
    let mut line = 1;
    while has_more {
        let length = text.len();
        has_more = lines.append_next(&mut text)?;
        line += 1;
        if text[length..].trim().is_empty() || text.len() > MOST_PARAGRAPH_BYTES {
            if !text.trim().is_empty() {
                let passage = Passage::at(&path, Place::Line(first_line), None, &text);
                visit(Passage { characters_before: Some(characters_before), ..passage })?;
            }
            characters_before += text.chars().count();
            // What follows begins with this line's break.
            first_line = line;
            text.clear();
        }
    }
    Ok(())
}

fn read_table(mut lines: Lines, visit: Visit) -> Result<()> {
    let path = lines.path().to_owned();
    let mut found = None;
    let mut is_empty = true;
    for line in lines.by_ref().take(TITLE_LINES + 1) {
        let (_, line) = line?;
        is_empty = false;
        if let Some((header, separator)) = Header::of_line(&line) {
            found = Some((header, separator, table::split(&line, separator)));
            break;
        }
    }
    let Some((header, separator, names)) = found else {
        return if is_empty { Ok(()) } else { Err(no_header(&path)) };
    };
    while let Some((number, line)) = lines.next().transpose()? {
        let row = table::whole_row(&mut lines, (number, line), separator, names.len())?;
        // A lone column has no separator, so a comma there is text.
        let fields =
            table::split(&row, if names.len() == 1 && !row.starts_with('"') { '\0' } else { separator });
        header.0.require_fit(&fields, separator).map_err(|message| Error::line(&path, number, message))?;
        of_row(&path, &header, &names, number, &fields).map_or(Ok(()), &mut *visit)?;
    }
    Ok(())
}

fn read_workbook(path: &Path, visit: Visit) -> Result<()> {
    let sheets = workbook::read(path, MOST_WORKBOOK_BYTES)?;
    let rows = workbook::only_sheet(path, sheets, |rows| find_header(rows).is_some())?.unwrap_or_default();
    let (index, header) = find_header(&rows).ok_or_else(|| no_header(path))?;
    let (_, names) = &rows[index];
    let mut passages =
        rows[index + 1..].iter().filter_map(|(number, fields)| of_row(path, &header, names, *number, fields));
    passages.try_for_each(visit)
}

fn no_header(path: &Path) -> Error {
    Error::file(path, "expected a header with a column called text")
}

fn of_row(
    path: &Path,
    header: &Header,
    names: &[String],
    number: usize,
    fields: &[String],
) -> Option<Passage> {
    let columns = &header.0;
    let id = columns.get(fields, &["id"]).map(Value::from);
    let mut passage = Passage::at(path, Place::Line(number), id, columns.get(fields, TEXT)?);
    let used = [columns.find(TEXT), columns.find(&["id"])];
    for (column, name) in names.iter().enumerate().filter(|(column, _)| !used.contains(&Some(*column))) {
        let mut name = name.trim().to_owned();
        if name.is_empty() || passage.other_fields.contains_key(&name) {
            name += &format!("column_{}", column + 1);
        }
        passage.other_fields.insert(name, fields.get(column).map_or("", String::as_str).into());
    }
    Some(passage)
}

fn of_entry(path: &Path, Entry { place, value, .. }: &Entry) -> Found<Vec<Passage>> {
    let fields = Fields::new(value)?;
    if let Some(read) = annotated::reader_for(fields) {
        let id = fields.get(json::DOCUMENT_ID);
        let passage = |document| Passage::of_document(path, *place, id.cloned(), document);
        return Ok(read(fields)?.iter().map(passage).collect());
    }
    // A table's empty cell becomes null in JSON.
    if fields.any(json::TEXT).is_some_and(Value::is_null) {
        return Ok(Vec::new());
    }
    if fields.text(json::TEXT).is_none() && !fields.has(json::TOKENS) {
        return Err(format!("expected a string called `text`, but the record has {}", fields.names()));
    }
    let document = Source::read(fields, |source| {
        let entities = fields.list(&["entities"])?;
        let mut draft = Draft::new(source.text());
        for (entity, places) in entities.iter().zip(source.places_of_all(entities.iter())?) {
            draft.entity(places, kind_of(entity))?;
        }
        Ok(draft.annotated(false))
    })?;
    let mut passage = Passage::of_document(path, *place, fields.get(&["id"]).cloned(), &document);
    passage.entities.take_if(|_| !fields.has(&["entities"]));
    let used =
        [fields.get(json::TEXT), fields.get(json::TOKENS), fields.any(&["id"]), fields.any(&["entities"])];
    let is_used = |value| used.iter().flatten().any(|used| std::ptr::eq(*used, value));
    let others = fields.0.iter().filter(|(_, value)| !is_used(*value));
    passage.other_fields = others.map(|(name, value)| (name.clone(), value.clone())).collect();
    Ok(vec![passage])
}
