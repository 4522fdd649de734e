//! Relations, and files that name and describe them.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{read_json, table};
use crate::{Error, Result};

/// A kind of link between two entities.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relation {
    /// Its label in the data.
    pub id: String,
    /// A few words.
    pub name: String,
    /// A phrase or sentence that says what it means. It may be empty.
    pub description: String,
}

impl Relation {
    /// A relation that has only its label, whose words serve as the name.
    pub fn labelled(id: &str) -> Self {
        Self { id: id.into(), name: id.replace('_', " "), description: String::new() }
    }

    /// What labels are compared by: they are the same if they differ only in case or spacing.
    pub fn key(label: &str) -> String {
        label.to_lowercase().chars().filter(|&c| !c.is_whitespace() && c != '_').collect()
    }

    /// Whether a label says that none of the relations holds: `no_relation`, `NA` or `Other`.
    pub fn is_none(label: &str) -> bool {
        ["norelation", "na", "other"].contains(&Self::key(label).as_str())
    }

    /// Reads a `.json` object from labels to a description or to `[name, description]`, as FewRel's `pid2name.json` is;
    /// or a table of label and description, or of label, name and description.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let described = |id: &str, texts: &[String]| match texts {
            [] => Some(Self::labelled(id)),
            [description] => Some(Self { description: description.clone(), ..Self::labelled(id) }),
            [name, description] => {
                Some(Self { id: id.into(), name: name.clone(), description: description.clone() })
            }
            _ => None,
        };
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            let entry = |(id, value): (String, Value)| {
                let texts =
                    String::deserialize(&value).map(|text| vec![text]).or_else(|_| Vec::deserialize(&value));
                let relation = texts.ok().and_then(|texts| described(&id, &texts));
                relation.ok_or_else(|| {
                    Error::file(path, format!("{id:?} must have a description, or [name, description]"))
                })
            };
            return read_json::<serde_json::Map<_, _>>(path)?.into_iter().map(entry).collect();
        }
        let mut rows = table::read(path, 2)?;
        let column =
            |fields: &[String]| fields.iter().position(|field| field.eq_ignore_ascii_case("description"));
        if let Some((header, column)) =
            rows.iter().enumerate().find_map(|(row, (_, fields))| Some((row, column(fields)?)))
        {
            if rows[header].1.len() != column + 1 {
                return Err(Error::line(path, rows[header].0, "description must be the last column"));
            }
            rows.drain(..=header);
            if let Some((line, _)) = rows.iter().find(|(_, fields)| fields.len() > column + 1) {
                return Err(Error::line(
                    path,
                    *line,
                    "more fields than the header; put quotation marks around the description",
                ));
            }
        }
        let row = |(line, fields): &table::Row| {
            described(&fields[0], &fields[1..]).ok_or_else(|| {
                Error::line(
                    path,
                    *line,
                    "expected a label and a description, with a name between them or not",
                )
            })
        };
        rows.iter().map(row).collect()
    }
}

/// Relations by label, in any case or spacing. Of two with one label, the later wins.
#[derive(Clone, Debug, Default)]
pub struct Glossary(HashMap<String, Relation>);

impl Glossary {
    /// The relation with this label, if it is listed.
    pub fn get(&self, label: &str) -> Option<&Relation> {
        self.0.get(&Relation::key(label))
    }

    /// The same, or else a relation that has only the label.
    pub fn describe(&self, label: &str) -> Relation {
        self.get(label)
            .map_or_else(|| Relation::labelled(label), |known| Relation { id: label.into(), ..known.clone() })
    }
}

impl FromIterator<Relation> for Glossary {
    fn from_iter<I: IntoIterator<Item = Relation>>(relations: I) -> Self {
        Self(relations.into_iter().map(|relation| (Relation::key(&relation.id), relation)).collect())
    }
}
