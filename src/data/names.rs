//! Files that list the names of entities.

use std::io::Cursor;
use std::path::Path;

use super::table::{self, Columns, SEPARATORS};
use super::text::read_at_most;
use super::{Lines, workbook};
use crate::{Error, Result};

const MOST_FILE_BYTES: usize = 64 << 20;
const NAME: &[&str] = &["name", "names", "entity"];
/// The most rows that may stand above a header.
const TITLE_ROWS: usize = 8;

/// Each name and its type. Without a header only a tab stands before a type, since a name may have a comma in it.
pub fn read_names(path: &Path) -> Result<Vec<(String, Option<String>)>> {
    let rows = if workbook::is_workbook(path) {
        let sheets = workbook::read(path, MOST_FILE_BYTES)?;
        workbook::only_sheet(path, sheets, |rows| !rows.is_empty())?.unwrap_or_default()
    } else {
        let bytes = read_at_most(path, MOST_FILE_BYTES)?;
        let lines: Vec<_> = Lines::new(Cursor::new(bytes), path).collect::<Result<_>>()?;
        let heads_a_table = |separator: &char| {
            let mut first_rows =
                lines.iter().take(TITLE_ROWS).map(|(_, line)| table::split(line, *separator));
            first_rows.any(|fields| fields.len() > 1 && Columns::new(&fields).find(NAME).is_some())
        };
        let separator = SEPARATORS.into_iter().find(heads_a_table).unwrap_or('\t');
        lines.iter().map(|(number, line)| (*number, table::split(line, separator))).collect()
    };
    let mut first_rows = rows.iter().take(TITLE_ROWS).map(|(_, fields)| Columns::new(fields)).zip(1..);
    let header = first_rows.find(|(columns, _)| columns.find(NAME).is_some());
    let (columns, skipped) = header.unwrap_or((Columns(vec!["name".into(), "type".into()]), 0));

    let mut names = Vec::new();
    for (line, fields) in rows.iter().skip(skipped).filter(|(_, fields)| !table::is_filler(fields)) {
        if skipped > 0 {
            columns.require_fit(fields, ',').map_err(|message| Error::line(path, *line, message))?;
        }
        let field = |names| columns.get(fields, names).map(|field| field.trim().to_owned());
        names.extend(field(NAME).map(|name| (name, field(&["type", "label"]))));
    }
    if names.is_empty() { Err(Error::file(path, "there is no name in it")) } else { Ok(names) }
}
