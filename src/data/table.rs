//! Tables, also as a spreadsheet saves them.

use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use super::text::open;
use super::{Lines, MAX_LINE_BYTES};
use crate::error::InFile;
use crate::{Error, Result};

/// What may stand between fields.
pub const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];

/// A line's number and its fields.
pub type Row = (usize, Vec<String>);

/// Reads a file whose rows should have at least `columns` fields, and tells its separator. Fields are trimmed; empty
/// ones at a row's end are left out, and so are empty rows.
pub fn read(path: &Path, columns: usize) -> Result<(char, Vec<Row>)> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).in_file(path)?;
    let bytes = Arc::<[u8]>::from(bytes);
    let lines = || Lines::new(Cursor::new(bytes.clone()), path);
    let all: Vec<_> = lines().map(|line| Ok(line?.1)).collect::<Result<_>>()?;
    // The first field is a label or a number, so the first separator on a line is the real one.
    let votes = |&separator: &char| {
        all.iter()
            .filter(|line| line.find(SEPARATORS).is_some_and(|at| line[at..].starts_with(separator)))
            .count()
    };
    let has_tabs = 2 * all.iter().filter(|line| line.contains('\t')).count() >= all.len();
    let separator = SEPARATORS.into_iter().max_by_key(votes).filter(|_| !has_tabs).unwrap_or('\t');
    // The published files have bare quotation marks in their sentences; a spreadsheet's never do.
    let is_bare =
        has_tabs && all.iter().any(|line| has_bare_quote(line) && line.split('\t').count() >= columns);

    let (mut lines, mut rows) = (lines(), Vec::new());
    while let Some((number, line)) = lines.next().transpose()? {
        let fields = if is_bare {
            line.split('\t').map(String::from).collect()
        } else {
            row(&mut lines, (number, line), separator, columns)?
        };
        let mut fields: Vec<_> = fields.iter().map(|field| field.trim().to_owned()).collect();
        fields.truncate(fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1));
        if !fields.is_empty() {
            rows.push((number, fields));
        }
    }
    Ok((separator, rows))
}

/// The fields of the row that begins with this line. Within quotation marks it goes on over further `lines`.
pub fn row(
    lines: &mut Lines,
    (number, mut text): (usize, String),
    separator: char,
    columns: usize,
) -> Result<Vec<String>> {
    // Tabs need no quoting, so there a lone quotation mark opens a cell only if the row would be short otherwise.
    let mut is_open =
        ends_within_quotes(&text, separator) && (separator != '\t' || text.split('\t').count() < columns);
    while is_open {
        let length = text.len();
        if !lines.append_next(&mut text)? || text.len() > MAX_LINE_BYTES {
            return Err(Error::line(
                lines.path(),
                number,
                "a quotation mark opens here, and does not close within 1 MiB",
            ));
        }
        is_open =
            !text[length..].contains('"') || ends_within_quotes(&format!("\"{}", &text[length..]), separator);
    }
    Ok(split(&text, separator))
}

/// The fields of one row, without a spreadsheet's quoting. Between tabs, bare quotation marks are text.
pub fn split(text: &str, separator: char) -> Vec<String> {
    if !text.contains('"') || separator == '\t' && has_bare_quote(text) {
        return text.split(separator).map(String::from).collect();
    }
    // People type a space after a comma, which hides the quotation marks from the parser.
    let typed = |field: &str| field.strip_prefix(' ').and_then(quoted).unwrap_or(field).to_owned();
    parse(text, separator).iter().map(typed).collect()
}

/// A header's names, which are compared in any case and with any joint between their words.
pub struct Columns(pub Vec<String>);

impl Columns {
    pub fn new(fields: &[String]) -> Self {
        Self(fields.iter().map(|field| field.trim().to_lowercase().replace([' ', '-'], "_")).collect())
    }

    /// The place of the first of these names that there is.
    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.0.iter().position(|known| known == name))
    }

    /// That column's field, unless it is blank.
    pub fn get<'a>(&self, fields: &'a [String], names: &[&str]) -> Option<&'a str> {
        fields.get(self.find(names)?).map(String::as_str).filter(|field| !field.trim().is_empty())
    }

    pub fn require_fit(&self, fields: &[String], separator: char) -> Result<(), String> {
        if fields.iter().skip(self.0.len()).all(|field| field.trim().is_empty()) {
            return Ok(());
        }
        let (found, named) = (fields.len(), self.0.len());
        Err(format!(
            "{found} fields under a header of {named}; put quotation marks around a text that holds {separator:?}"
        ))
    }
}

fn parse(text: &str, separator: char) -> csv::StringRecord {
    let mut parser = csv::ReaderBuilder::new();
    parser.has_headers(false).delimiter(separator as u8).buffer_capacity(1024);
    parser.from_reader(text.as_bytes()).records().next().and_then(Result::ok).unwrap_or_default()
}

/// If so, a separator that is added makes no further field.
fn ends_within_quotes(text: &str, separator: char) -> bool {
    text.contains('"')
        && parse(&format!("{text}{separator}"), separator)
            .iter()
            .next_back()
            .is_some_and(|last| !last.is_empty())
}

fn quoted(field: &str) -> Option<&str> {
    field.strip_prefix('"')?.strip_suffix('"')
}

fn has_bare_quote(line: &str) -> bool {
    line.split('\t').any(|field| {
        quoted(field).map_or(field.contains('"'), |inside| inside.replace("\"\"", "").contains('"'))
    })
}
