//! Files that name and describe relations.

use std::io::{self, Cursor};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::table::{self, Columns, Row};
use super::text::{decode, read_at_most};
use super::{Relation, workbook};
use crate::error::InFile;
use crate::{Error, Result};

const MOST_FILE_BYTES: usize = 16 << 20;
const MOST_TEXT_BYTES: usize = 64 << 10;

impl Relation {
    /// Reads a `.json` object from labels to a description or to `[name, description]`, as FewRel's `pid2name.json` is;
    /// or what `relata relations --json` prints; or a table of label and description, or of label, name and description.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let relations = if workbook::is_workbook(path) {
            from_workbook(path)?
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            from_json(path)?
        } else {
            let (separator, rows) = table::read(path, 2, MOST_FILE_BYTES)?;
            from_rows(path, separator, &rows)?
        };
        let is_long =
            |relation: &&Self| relation.name.len().max(relation.description.len()) > MOST_TEXT_BYTES;
        match relations.iter().find(is_long) {
            Some(Self { id, .. }) => {
                Err(Error::file(path, format!("the description of {id:.60} is longer than 64 KiB")))
            }
            None => Ok(relations),
        }
    }

    /// Those of the `pid2name.json` that lies beside some data, as FewRel's does.
    pub fn read_beside(data: &Path) -> Result<Vec<Self>> {
        let beside = data.with_file_name("pid2name.json");
        if beside.is_file() { Self::read_all(&beside) } else { Ok(Vec::new()) }
    }
}

fn described(id: &str, texts: &[String]) -> Option<Relation> {
    match texts {
        [] => Some(Relation::labelled(id)),
        [description] => Some(Relation { description: description.clone(), ..Relation::labelled(id) }),
        [name, description] => {
            Some(Relation { id: id.into(), name: name.clone(), description: description.clone() })
        }
        _ => None,
    }
}

fn from_json(path: &Path) -> Result<Vec<Relation>> {
    let text = io::read_to_string(decode(Cursor::new(read_at_most(path, MOST_FILE_BYTES)?))).in_file(path)?;
    let object: serde_json::Map<_, _> = serde_json::from_str(&text).in_file(path)?;
    if let Some(listed) = object.get("relations").and_then(|list| Vec::deserialize(list).ok()) {
        return Ok(listed);
    }
    let entry = |(id, value): (String, Value)| {
        let texts = String::deserialize(&value).map(|text| vec![text]).or_else(|_| Vec::deserialize(&value));
        let relation = texts.ok().and_then(|texts| described(&id, &texts));
        relation.ok_or_else(|| {
            Error::file(path, format!("{id:?} must have a description, or [name, description]"))
        })
    };
    object.into_iter().map(entry).collect()
}

/// A workbook may have a sheet of examples too.
fn from_workbook(path: &Path) -> Result<Vec<Relation>> {
    let sheets = workbook::read(path, MOST_FILE_BYTES)?;
    let has_headers = sheets.iter().any(|sheet| find_header(&sheet.rows).is_some());
    let is_wanted = |rows: &[Row]| if has_headers { find_header(rows).is_some() } else { !rows.is_empty() };
    let mut rows = workbook::only_sheet(path, sheets, is_wanted)?.unwrap_or_default();
    for field in rows.iter_mut().flat_map(|(_, fields)| fields) {
        *field = field.trim().to_owned();
    }
    from_rows(path, '\t', &rows)
}

fn find_header(rows: &[Row]) -> Option<(usize, Columns)> {
    let mut all = rows.iter().map(|(_, fields)| Columns::new(fields)).enumerate();
    all.find(|(_, columns)| columns.find(&["description"]).is_some())
}

fn from_rows(path: &Path, separator: char, rows: &[Row]) -> Result<Vec<Relation>> {
    let Some((header, columns)) = find_header(rows) else {
        let row = |(line, fields): &Row| {
            let relation =
                described(&fields[0], &fields[1..]).filter(|_| separator == '\t' || fields.len() == 2);
            relation.ok_or_else(|| {
                let advice = format!("put quotation marks around one that holds {separator:?}");
                let message = format!(
                    "expected a label and a description; {advice}, or add the header label, name, description"
                );
                Error::line(path, *line, message)
            })
        };
        // A row of one field is a title, or describes nothing.
        return rows.iter().filter(|(_, fields)| fields.len() > 1).map(row).collect();
    };
    let row = |(line, fields): &Row| {
        let refuse = |message| Error::line(path, *line, message);
        columns.require_fit(fields, separator).map_err(refuse)?;
        let first_field = Some(&fields[0][..]).filter(|_| columns.0[0] != "description");
        let id = columns.get(fields, &["relation", "label", "id", "name"]).or(first_field);
        let bare = Relation::labelled(id.ok_or_else(|| refuse("the row has no relation or label".into()))?);
        let [name, description] =
            ["name", "description"].map(|column| columns.get(fields, &[column]).map(String::from));
        Ok(Relation {
            name: name.unwrap_or(bare.name),
            description: description.unwrap_or_default(),
            id: bare.id,
        })
    };
    rows[header + 1..].iter().map(row).collect()
}
