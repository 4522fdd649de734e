//! Files that name and describe relations.

use std::io::{self, Cursor};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::table::{self, Columns, Row};
use super::text::{decode, read_at_most};
use super::{Place, Relation, parse_statement, workbook};
use crate::error::InFile;
use crate::{Error, Result};

const MOST_FILE_BYTES: usize = 16 << 20;
const MOST_TEXT_BYTES: usize = 64 << 10;

impl Relation {
    /// Reads a `.json` object from labels to a description or to `[name, description]`, as FewRel's `pid2name.json` is;
    /// or what `relata relations --json` prints; or a table of label and description, or of label, name and description.
    /// Under a header, a table may have the columns `statement`, `head_type`, `tail_type` and `symmetric` too, and so
    /// may JSON objects.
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

/// A description that has `{head}` and `{tail}` in it is a statement.
fn described(id: &str, texts: &[String]) -> Option<Relation> {
    let (name, text) = match texts {
        [] => return Some(Relation::labelled(id)),
        [text] => (Relation::labelled(id).name, text),
        [name, text] => (name.clone(), text),
        _ => return None,
    };
    let named = Relation { name, ..Relation::labelled(id) };
    Some(match parse_statement(text) {
        Ok(statement) => Relation { statement, ..named },
        Err(_) => Relation { description: text.clone(), ..named },
    })
}

/// From a row under its header.
fn from_fields(columns: &Columns, fields: &[String], default_id: Option<&str>) -> Result<Relation, String> {
    let field = |names: &[&str]| columns.get(fields, names);
    let id = field(&["relation", "label", "id"]).or(default_id).ok_or("the row has no relation or label")?;
    let name = field(&["name"]).map_or(Relation::labelled(id).name, String::from);
    let description = field(&["description"]).unwrap_or_default().into();
    let mut relation = described(id, &[name, description]).expect("these are two texts");
    if let Some(statement) = field(&["statement"]) {
        relation.statement = parse_statement(statement)?;
    }
    let types = |side: &str| {
        let listed = field(&[&format!("{side}_type"), &format!("{side}_types")]).unwrap_or_default();
        let types = listed.split([',', ';', '|']).map(str::trim);
        types.filter(|kind| !kind.is_empty()).map(String::from).collect()
    };
    relation.head_types = types("head");
    relation.tail_types = types("tail");
    relation.symmetric = match field(&["symmetric"]).map(str::to_lowercase).as_deref() {
        None => None,
        Some("true" | "yes" | "1") => Some(true),
        Some("false" | "no" | "0") => Some(false),
        Some(other) => return Err(format!("symmetric must be yes or no, not {other:.40}")),
    };
    Ok(relation)
}

/// An object is read as a row whose header is its keys.
fn from_object(object: &Map<String, Value>, default_id: Option<&str>) -> Result<Relation, String> {
    fn text_of(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(","),
            Value::Null | Value::Object(_) => String::new(),
            other => other.to_string(),
        }
    }
    let columns = Columns::new(&object.keys().cloned().collect::<Vec<_>>());
    let fields: Vec<_> = object.values().map(text_of).collect();
    from_fields(&columns, &fields, default_id.or(columns.get(&fields, &["name"])))
}

fn from_json(path: &Path) -> Result<Vec<Relation>> {
    let text = io::read_to_string(decode(Cursor::new(read_at_most(path, MOST_FILE_BYTES)?))).in_file(path)?;
    let whole: Value = serde_json::from_str(&text).in_file(path)?;
    let listed = whole.get("relations").unwrap_or(&whole);
    if let Ok(objects) = Vec::<Map<_, _>>::deserialize(listed) {
        let entry = |(object, number)| {
            from_object(object, None).map_err(|message| Place::Entry(number).error(path, message))
        };
        return objects.iter().zip(1..).map(entry).collect();
    }
    let entry = |(id, value): (String, Value)| {
        if let Some(object) = value.as_object() {
            return from_object(object, Some(&id))
                .map_err(|message| Error::file(path, format!("{id:?}: {message}")));
        }
        let texts = String::deserialize(&value).map(|text| vec![text]).or_else(|_| Vec::deserialize(&value));
        let relation = texts.ok().and_then(|texts| described(&id, &texts));
        relation.ok_or_else(|| {
            Error::file(path, format!("{id:?} must have a description, or [name, description]"))
        })
    };
    Map::deserialize(whole).in_file(path)?.into_iter().map(entry).collect()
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
    all.find(|(_, columns)| columns.find(&["description", "statement", "head_type", "head_types"]).is_some())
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
        let first_field =
            (!["description", "statement"].contains(&&columns.0[0][..])).then_some(&fields[0][..]);
        from_fields(&columns, fields, columns.get(fields, &["name"]).or(first_field)).map_err(refuse)
    };
    rows[header + 1..].iter().map(row).collect()
}
