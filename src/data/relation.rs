//! Relations, and finding them by label or name.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::nearest_label;
use crate::{Error, Result};

/// A kind of link between two entities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relation {
    /// Its label in the data.
    pub id: String,
    /// A few words.
    pub name: String,
    /// A phrase or sentence that says what it means. It may be empty.
    pub description: String,
    /// A sentence that states it, such as `{head} is the CEO of {tail}`. If it is empty, a store makes one from the name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub statement: String,
    /// The types that its head may have. If there are none, a store learns them from the examples.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub head_types: Vec<String>,
    /// The same for its tail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tail_types: Vec<String>,
    /// Whether it holds both ways round. If that is not given, a store learns it from the examples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symmetric: Option<bool>,
}

impl Relation {
    /// A relation that has only its label, whose words serve as the name.
    pub fn labelled(id: &str) -> Self {
        Self { id: id.into(), name: id.replace('_', " "), ..Self::default() }
    }

    /// Whether it has anything but a label and a name.
    pub(crate) fn is_described(&self) -> bool {
        *self != Self { id: self.id.clone(), name: self.name.clone(), ..Self::default() }
    }

    /// Takes over what `other` gives, and keeps the rest.
    pub(crate) fn update(&mut self, other: &Self) {
        if !other.description.is_empty() || other.name != Self::labelled(&other.id).name {
            self.name.clone_from(&other.name);
        }
        let texts = [(&mut self.description, &other.description), (&mut self.statement, &other.statement)];
        for (own, given) in texts.into_iter().filter(|(_, given)| !given.is_empty()) {
            own.clone_from(given);
        }
        let lists = [(&mut self.head_types, &other.head_types), (&mut self.tail_types, &other.tail_types)];
        for (own, given) in lists.into_iter().filter(|(_, given)| !given.is_empty()) {
            own.clone_from(given);
        }
        self.symmetric = other.symmetric.or(self.symmetric);
    }

    /// Its description, or else its name.
    pub fn meaning(&self) -> &str {
        if self.description.is_empty() { &self.name } else { &self.description }
    }

    /// Refuses a file of descriptions that has none for any of these labels.
    pub(crate) fn require_some_described(
        path: &Path,
        listed: &[Self],
        labels: &[impl AsRef<str>],
    ) -> Result<()> {
        let glossary: Glossary = listed.iter().cloned().collect();
        if labels.iter().any(|label| glossary.get(label.as_ref()).is_some()) {
            return Ok(());
        }
        let first = listed.first().map_or("", |relation| &relation.id);
        let example = nearest_label(first, labels.iter().map(AsRef::as_ref)).unwrap_or_default();
        Err(Error::file(
            path,
            format!(
                "it describes none of the relations; expected rows of a label, such as {example:?}, and a description"
            ),
        ))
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
