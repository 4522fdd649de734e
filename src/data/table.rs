//! Tables of one row a line, also as a spreadsheet saves them.

use std::path::Path;

use super::Lines;
use crate::Result;
use crate::error::InFile;

/// What may stand between fields, the likeliest first.
pub const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];

/// A line's number and its fields, trimmed, without the empty ones at its end.
pub type Row = (usize, Vec<String>);

/// Reads a file whose rows should have at least `columns` fields. Rows of empty fields are left out.
pub fn read(path: &Path, columns: usize) -> Result<Vec<Row>> {
    let lines: Vec<_> = Lines::open(path)?.collect::<Result<_>>()?;
    let fits = |separator: char| {
        2 * lines.iter().filter(|(_, line)| line.split(separator).count() >= columns).count() >= lines.len()
    };
    let separator = SEPARATORS.into_iter().find(|&separator| fits(separator)).unwrap_or('\t');
    // The published files have bare quotation marks in their sentences; a spreadsheet's never do.
    let quoted =
        separator != '\t' || lines.iter().flat_map(|(_, line)| line.split('\t')).all(has_no_bare_quote);

    let mut parser = csv::ReaderBuilder::new();
    parser.has_headers(false).delimiter(separator as u8).quoting(quoted).buffer_capacity(1024);
    let mut rows = Vec::new();
    for (number, line) in &lines {
        let mut record = csv::StringRecord::new();
        parser.from_reader(line.as_bytes()).read_record(&mut record).in_file(path)?;
        let mut fields: Vec<_> = record.iter().map(|field| field.trim().to_owned()).collect();
        fields.truncate(fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1));
        if !fields.is_empty() {
            rows.push((*number, fields));
        }
    }
    Ok(rows)
}

/// The fields between tabs, without a spreadsheet's quoting unless the line has bare quotation marks.
pub fn split_tabs(line: &str) -> Vec<String> {
    let is_quoted = line.split('\t').all(has_no_bare_quote);
    line.split('\t').map(|field| if is_quoted { unquoted(field) } else { field.into() }).collect()
}

pub fn unquoted(field: &str) -> String {
    let inside = field.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inside.map_or(field.into(), |inside| inside.replace("\"\"", "\""))
}

fn has_no_bare_quote(field: &str) -> bool {
    match field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) => !inside.replace("\"\"", "").contains('"'),
        None => !field.contains('"'),
    }
}
