//! Inputs that are not JSON: tables with a header, the continual benchmark's rows, and marked text.

use std::path::Path;

use super::header::Header;
use super::marks::has_marks;
use super::{Visit, continual, marked};
use crate::data::table::{self, Row};
use crate::data::{Lines, workbook};
use crate::{Error, Result};

/// The most lines that may stand above a header.
pub const TITLE_LINES: usize = 8;
pub const MOST_WORKBOOK_BYTES: usize = 256 << 20;

pub fn read(mut lines: Lines, visit: Visit) -> Result<()> {
    let path = lines.path().to_owned();
    let mut above = Vec::new();
    while let Some((number, line)) = lines.next().transpose()?.filter(|_| above.len() <= TITLE_LINES) {
        if let Some((header, separator)) = Header::of_line(&line) {
            header.check().map_err(|message| Error::line(&path, number, message))?;
            return read_table(&header, separator, lines, visit);
        }
        let is_benchmark = continual::row(&line).is_some();
        let is_marked = has_marks(&line);
        above.push((number, line));
        if is_benchmark {
            return continual::read(above.pop().map(Ok).into_iter().chain(lines), &path, visit);
        }
        if is_marked {
            return marked::read(above.into_iter().map(Ok).chain(lines), &path, visit);
        }
    }
    above.first().map_or(Ok(()), |(number, line)| Err(unrecognised(&path, *number, line)))
}

fn read_table(header: &Header, separator: char, mut lines: Lines, visit: Visit) -> Result<()> {
    let columns = &header.0;
    while let Some((number, line)) = lines.next().transpose()? {
        let text = table::whole_row(&mut lines, (number, line), separator, columns.0.len())?;
        let refuse = |message: String| Error::line(lines.path(), number, message);
        let record_of = |fields: &[String]| {
            columns.require_fit(fields, separator)?;
            header.record(number, fields)
        };
        // A stray quotation mark swallows the rows up to the next one. Those then read as rows by themselves.
        let is_a_row = |line: &&str| {
            let fields: Vec<_> = line.split(separator).map(|field| field.replace('"', "")).collect();
            fields.len() > 1 && record_of(&fields).is_ok_and(|record| record.is_some())
        };
        if text.contains('\n') && text.lines().take(2).filter(is_a_row).count() == 2 {
            return Err(refuse(
                "a quotation mark opens here, and takes in the next row; write it twice".into(),
            ));
        }
        if let Some(record) = record_of(&table::split(&text, separator)).map_err(refuse)? {
            visit(record)?;
        }
    }
    Ok(())
}

/// The one sheet that has a header is read. An error's line is its row.
pub fn read_workbook(path: &Path, visit: Visit) -> Result<()> {
    let sheets = workbook::read(path, MOST_WORKBOOK_BYTES)?;
    let first_row = sheets.iter().find_map(|sheet| sheet.rows.first()).cloned();
    // A sheet of instructions may have the word `text` in a cell too.
    let is_table = |rows: &[Row]| find_header(rows).is_some_and(|(_, header)| header.gives_entities(rows));
    let has_table = sheets.iter().any(|sheet| is_table(&sheet.rows));
    let is_wanted = |rows: &[Row]| if has_table { is_table(rows) } else { find_header(rows).is_some() };
    let rows = workbook::only_sheet(path, sheets, is_wanted)?.unwrap_or_default();
    let Some((index, header)) = find_header(&rows) else {
        return first_row.map_or(Ok(()), |(number, fields)| {
            let message =
                format!("expected a header with text, head and tail, but found {:.80}", fields.join(", "));
            Err(Error::line(path, number, message))
        });
    };
    header.check().map_err(|message| Error::line(path, rows[index].0, message))?;
    for (number, fields) in &rows[index + 1..] {
        if let Some(record) =
            header.record(*number, fields).map_err(|message| Error::line(path, *number, message))?
        {
            visit(record)?;
        }
    }
    Ok(())
}

/// A sheet's header, and its place among the rows.
pub fn find_header(rows: &[Row]) -> Option<(usize, Header)> {
    let mut first_rows = rows.iter().take(TITLE_LINES + 1).enumerate();
    first_rows.find_map(|(index, (_, fields))| Some((index, Header::of(fields)?)))
}

fn unrecognised(path: &Path, number: usize, line: &str) -> Error {
    let expected = if path.with_extension("ann").is_file() {
        "for brat, give the .ann file beside it"
    } else {
        "expected JSON, text with <e1> and <e2> marks, or a table whose header has text, head and tail"
    };
    let beginning: String = line.chars().take(60).collect();
    Error::line(path, number, format!("the format is not recognised: it begins {beginning:?}; {expected}"))
}
