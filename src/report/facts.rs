//! Facts as a table.

use std::io::{self, Write};

use serde_json::{Map, Value};

use crate::data::guarded;
use crate::store::Fact;

/// Holds, as JSON, the fields that the first row lacked.
const OTHER_FIELDS: &str = "other_fields";

/// Writes facts as CSV, in which no cell is a formula. The first fact decides the columns.
pub struct FactTable<W: Write> {
    writer: csv::Writer<W>,
    columns: Option<Vec<String>>,
}

impl<W: Write> FactTable<W> {
    /// Nothing is written until there is a fact, or the table is finished.
    pub fn new(output: W) -> Self {
        Self { writer: csv::Writer::from_writer(output), columns: None }
    }

    /// Writes these rows out.
    pub fn add(&mut self, facts: &[Fact]) -> io::Result<()> {
        for mut row in facts.iter().map(Fact::row) {
            let columns = self.columns_or(row.keys().cloned())?;
            let mut cells: Vec<_> = columns.iter().map(|name| cell(row.shift_remove(name))).collect();
            cells.push(cell(Some(row).filter(|rest: &Map<_, _>| !rest.is_empty()).map(Value::Object)));
            self.writer.write_record(cells).map_err(into_io)?;
        }
        self.writer.flush()
    }

    /// A table with no fact still gets its header.
    pub fn finish(mut self) -> io::Result<()> {
        self.columns_or(Fact::COLUMNS.into_iter().map(String::from))?;
        self.writer.flush()
    }

    /// If there is no header yet, it is written with these names.
    fn columns_or(&mut self, names: impl Iterator<Item = String>) -> io::Result<&[String]> {
        if self.columns.is_none() {
            let names: Vec<_> = names.collect();
            let header = names.iter().map(|name| guarded(name)).chain([OTHER_FIELDS.into()]);
            self.writer.write_record(header).map_err(into_io)?;
            self.columns = Some(names);
        }
        Ok(self.columns.as_deref().unwrap_or_default())
    }
}

fn cell(value: Option<Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => guarded(&text),
        Some(other) => other.to_string(),
    }
}

/// Callers tell a closed pipe by the error's kind.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
