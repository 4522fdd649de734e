//! The rows of an Excel workbook.

use std::fs::File;
use std::path::Path;

use calamine::{Data, Reader, Xlsx, open_workbook};

use super::table::Row;
use crate::error::InFile;
use crate::{Error, Result};

const MOST_COLUMNS: usize = 256;

pub struct Sheet {
    pub name: String,
    /// Those that are not empty.
    pub rows: Vec<Row>,
}

pub fn is_workbook(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("xlsx") || ending.eq_ignore_ascii_case("xlsm"))
}

/// Reads a workbook that has at most `most_bytes`, both unzipped and as cells.
pub fn read(path: &Path, most_bytes: usize) -> Result<Vec<Sheet>> {
    let too_large = || {
        Error::file(
            path,
            format!("the workbook holds more than {} MiB; save its table as CSV", most_bytes >> 20),
        )
    };
    let unreadable =
        |reason: String| Error::file(path, format!("this cannot be read as a workbook ({reason})"));
    let archive = zip::ZipArchive::new(File::open(path).in_file(path)?);
    let unzipped = archive.map_err(|error| unreadable(error.to_string()))?.decompressed_size();
    if unzipped.is_some_and(|bytes| bytes > most_bytes as u128) {
        return Err(too_large());
    }
    let mut workbook: Xlsx<_> =
        open_workbook(path).map_err(|error: calamine::XlsxError| unreadable(error.to_string()))?;
    let listed =
        workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    let names: Vec<_> = listed.map(|sheet| sheet.name.clone()).collect();

    let mut sheets = Vec::new();
    let mut bytes = 0;
    for name in names {
        let mut rows: Vec<Row> = Vec::new();
        // Cell by cell: a sheet as a whole is a dense grid, which one stray cell can make huge.
        let mut cells = workbook.worksheet_cells_reader(&name).in_file(path)?;
        while let Some(cell) = cells.next_cell().in_file(path)? {
            let text = text_of(cell.get_value().clone().into());
            if text.trim().is_empty() {
                continue;
            }
            let (row, column) = cell.get_position();
            let number = row as usize + 1;
            let column = column as usize;
            if column >= MOST_COLUMNS {
                return Err(Error::line(path, number, format!("a sheet may have {MOST_COLUMNS} columns")));
            }
            if rows.last().is_none_or(|(last, _)| *last != number) {
                rows.push((number, Vec::new()));
            }
            let (_, fields) = rows.last_mut().expect("there is one now");
            let added = (column + 1).saturating_sub(fields.len());
            bytes += text.len() + added * size_of::<String>();
            if bytes > most_bytes {
                return Err(too_large());
            }
            fields.resize(fields.len() + added, String::new());
            fields[column] = text;
        }
        sheets.push(Sheet { name, rows });
    }
    Ok(sheets)
}

/// A workbook keeps a date as a count of days.
fn text_of(cell: Data) -> String {
    match cell {
        Data::DateTime(date) if date.is_datetime() => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02}")
        }
        other => other.to_string(),
    }
}

/// The rows of the one sheet that `is_wanted`, if any is.
pub fn only_sheet(
    path: &Path,
    sheets: Vec<Sheet>,
    is_wanted: impl Fn(&[Row]) -> bool,
) -> Result<Option<Vec<Row>>> {
    let mut wanted = sheets.into_iter().filter(|sheet| is_wanted(&sheet.rows));
    match (wanted.next(), wanted.next()) {
        (Some(first), Some(second)) => Err(Error::file(
            path,
            format!(
                "the sheets {:?} and {:?} both have such a table; save each as a file",
                first.name, second.name
            ),
        )),
        (only, _) => Ok(only.map(|sheet| sheet.rows)),
    }
}
