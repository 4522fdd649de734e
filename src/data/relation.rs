//! Relations, and files that name and describe them.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use unicode_normalization::UnicodeNormalization;

use super::read_json;
use super::table::{self, Columns};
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

    /// What labels are compared by: they are the same if they differ only in case, spacing or a final full stop.
    pub fn key(label: &str) -> String {
        label
            .trim()
            .trim_end_matches('.')
            .nfkc()
            .flat_map(char::to_lowercase)
            .filter(|&c| !c.is_whitespace() && c != '_')
            .collect()
    }

    /// Whether a label says that none of the relations holds: `no_relation`, `NA`, `Other` or `none`, however spelt.
    pub fn is_none(label: &str) -> bool {
        ["norelation", "na", "other", "none"]
            .contains(&Self::key(label).replace(['-', '/', '.'], "").as_str())
    }

    /// Reads a `.json` object from labels to a description or to `[name, description]`, as FewRel's `pid2name.json` is;
    /// or what `relata relations --json` prints; or a table of label and description, or of label, name and description.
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
            let object: serde_json::Map<_, _> = read_json(path)?;
            let listed = object.get("relations").and_then(|list| Vec::deserialize(list).ok());
            return listed.map_or_else(|| object.into_iter().map(entry).collect(), Ok);
        }
        let (separator, rows) = table::read(path, 2)?;
        let header = rows
            .iter()
            .map(|(_, fields)| Columns::new(fields))
            .enumerate()
            .find(|(_, columns)| columns.find(&["description"]).is_some());
        let Some((header, columns)) = header else {
            // A row of one field is a title, or describes nothing.
            let row = |(line, fields): &table::Row| {
                described(&fields[0], &fields[1..]).filter(|_| separator == '\t' || fields.len() == 2).ok_or_else(|| {
                    Error::line(path, *line, format!("expected a label and a description; put quotation marks around one that holds {separator:?}, or add the header label, name, description"))
                })
            };
            return rows.iter().filter(|(_, fields)| fields.len() > 1).map(row).collect();
        };
        let row = |(line, fields): &table::Row| {
            let refuse = |message| Error::line(path, *line, message);
            columns.require_fit(fields, separator).map_err(refuse)?;
            let id = columns
                .get(fields, &["relation", "label", "id", "name"])
                .or(Some(&fields[0][..]).filter(|_| columns.0[0] != "description"));
            let bare = Self::labelled(id.ok_or_else(|| refuse("the row has no relation or label".into()))?);
            let [name, description] =
                ["name", "description"].map(|column| columns.get(fields, &[column]).map(String::from));
            Ok(Self {
                name: name.unwrap_or(bare.name),
                description: description.unwrap_or_default(),
                id: bare.id,
            })
        };
        rows[header + 1..].iter().map(row).collect()
    }

    /// Those of the `pid2name.json` that lies beside some data, as FewRel's does.
    pub fn read_beside(data: &Path) -> Result<Vec<Self>> {
        let beside = data.with_file_name("pid2name.json");
        if beside.is_file() { Self::read_all(&beside) } else { Ok(Vec::new()) }
    }
}

/// Relations by label, or else by name, in any case or spacing. Of two with one label, the later wins.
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
        let relations: Vec<_> = relations.into_iter().collect();
        let by = |label: fn(&Relation) -> &str| {
            relations.iter().map(move |relation| (Relation::key(label(relation)), relation.clone()))
        };
        Self(by(|relation| &relation.name).chain(by(|relation| &relation.id)).collect())
    }
}
