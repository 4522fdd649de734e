//! Tables, also as a spreadsheet saves them.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use super::text::read_at_most;
use super::{Lines, MAX_LINE_BYTES};
use crate::{Error, Result};

/// What may stand between fields.
pub const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];

/// A line's number and its fields.
pub type Row = (usize, Vec<String>);

/// Reads a file whose rows should have at least `columns` fields, and tells its separator. Fields are trimmed; empty
/// ones at a row's end are left out, and so are empty rows.
pub fn read(path: &Path, columns: usize, most_bytes: usize) -> Result<(char, Vec<Row>)> {
    let bytes = Arc::<[u8]>::from(read_at_most(path, most_bytes)?);
    let lines = || Lines::new(Cursor::new(bytes.clone()), path);
    let all: Vec<_> = lines().map(|line| Ok(line?.1)).collect::<Result<_>>()?;
    // The first field is a label or a number, so the first separator on a line is the real one.
    let votes = |&separator: &char| {
        all.iter()
            .filter(|line| line.find(SEPARATORS).is_some_and(|at| line[at..].starts_with(separator)))
            .count()
    };
    let with_tabs = all.iter().filter(|line| line.contains('\t')).count();
    let has_tabs = 2 * with_tabs >= all.len()
        || all.first().is_some_and(|line| line.split('\t').filter(|field| !field.is_empty()).count() > 1);
    let separator = SEPARATORS.into_iter().max_by_key(votes).filter(|_| !has_tabs).unwrap_or('\t');
    // The published files have bare quotation marks in their sentences; a spreadsheet's never do.
    let is_bare_row =
        |line: &String| line.split('\t').count() >= columns && has_bare_quote(without_open_cells(line));
    let is_bare = has_tabs && all.iter().any(is_bare_row);

    let mut lines = lines();
    let mut rows = Vec::new();
    while let Some((number, line)) = lines.next().transpose()? {
        let fields = if is_bare {
            line.split('\t').map(String::from).collect()
        } else {
            split(&whole_row(&mut lines, (number, line), separator, columns)?, separator)
        };
        let mut fields: Vec<_> = fields.iter().map(|field| field.trim().to_owned()).collect();
        fields.truncate(fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1));
        if !is_filler(&fields) {
            rows.push((number, fields));
        }
    }
    Ok((separator, rows))
}

/// Whether a row is empty, or is the rule under a Markdown table's header.
pub fn is_filler(fields: &[String]) -> bool {
    fields.iter().all(|field| field.trim().trim_matches(':').bytes().all(|byte| byte == b'-'))
}

/// The row that begins with this line. Within quotation marks it goes on over further `lines`.
pub fn whole_row(
    lines: &mut Lines,
    (number, mut text): (usize, String),
    separator: char,
    columns: usize,
) -> Result<String> {
    let mut is_open = ends_within_quotes(&text, separator);
    // Tabs need no quoting, so there a lone quotation mark is only text if this line and the next are whole rows.
    let is_whole = |line: &str| line.split('\t').count() >= columns;
    if is_open && separator == '\t' && is_whole(&text) {
        let opens_last_cell = text.rsplit('\t').next().is_some_and(opens_cell);
        is_open = opens_last_cell && lines.peek()?.is_some_and(|next| !is_whole(next));
    }
    while is_open {
        let refuse = |lines: &Lines, fault| {
            Error::line(lines.path(), number, format!("a quotation mark opens here, and {fault}"))
        };
        let length = text.len();
        if !lines.append_next(&mut text)? || text.len() > MAX_LINE_BYTES {
            return Err(refuse(lines, "does not close within 1 MiB"));
        }
        let added = &text[length..];
        if let Some((_, after)) = added.replace("\"\"", "").split_once('"') {
            if !after.trim().is_empty() && !after.trim_start_matches(' ').starts_with(separator) {
                return Err(refuse(lines, "the next one is in the middle of a later row's text"));
            }
            is_open = ends_within_quotes(&format!("\"{added}"), separator);
        }
    }
    Ok(text)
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

/// A cell that a spreadsheet shows as text, and never runs as a formula.
pub fn guarded(cell: &str) -> String {
    if needs_guard(cell) { format!("'{cell}") } else { cell.into() }
}

/// The text that [`guarded`] was given.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}

/// A text that only looks guarded gets a guard too, so that taking one off gives it back.
fn needs_guard(cell: &str) -> bool {
    let start = cell.trim_start_matches('\'');
    start.starts_with(['\t', '\r', '\n'])
        || start.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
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
        let found = fields.len();
        let named = self.0.len();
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

/// Whether a field begins with a quotation mark that it does not close.
fn opens_cell(field: &str) -> bool {
    field.strip_prefix('"').is_some_and(|rest| !rest.replace("\"\"", "").contains('"'))
}

/// A line between tabs, without a first cell that an earlier line opened, or a last one that a later line closes.
fn without_open_cells(mut line: &str) -> &str {
    if let Some((rest, _)) = line.rsplit_once('\t').filter(|(_, last)| opens_cell(last)) {
        line = rest;
    }
    let closes_cell = |field: &str| !has_bare_quote(&format!("\"{field}"));
    line.split_once('\t').filter(|(first, _)| closes_cell(first)).map_or(line, |(_, rest)| rest)
}

fn has_bare_quote(line: &str) -> bool {
    line.split('\t').any(|field| {
        quoted(field).map_or(field.contains('"'), |inside| inside.replace("\"\"", "").contains('"'))
    })
}
