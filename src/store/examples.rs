//! Labelled examples on their way into a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::data::{Input, Mention, Place, Relation};
use crate::{Error, Result};

/// Examples to learn, and what their relations mean.
#[derive(Clone, Debug, Default)]
pub struct Examples {
    pub(super) items: Vec<Example>,
    pub(super) described: Vec<Relation>,
    /// For the relations that would otherwise have no description.
    pub(super) fallbacks: Vec<Relation>,
    /// Files of descriptions, each of which must be of some use.
    pub(super) files: Vec<(PathBuf, Vec<Relation>)>,
}

#[derive(Clone, Debug)]
pub(super) struct Example {
    /// `None` for a pair that an annotated document leaves unlabelled.
    pub label: Option<String>,
    pub mention: Mention,
    origin: Option<(Arc<PathBuf>, Place)>,
}

impl Examples {
    /// Adds one, which must know its [spans](Mention::spans). The labels `no_relation`, `NA` and `Other` say that
    /// no relation holds.
    pub fn add(&mut self, label: &str, mention: Mention) {
        self.items.push(Example { label: Some(label.trim().into()), mention, origin: None });
    }

    /// Adds all of an input's, with the descriptions that it has. It must not be empty. The pairs that an annotated
    /// document leaves unlabelled are examples of no relation.
    pub fn read(&mut self, input: Input) -> Result<()> {
        let path = Arc::new(input.path().to_owned());
        let mut is_empty = true;
        input.for_each(|record| {
            is_empty = false;
            for (label, mention) in record.examples().map_err(|message| record.place.error(&path, message))? {
                let origin = Some((path.clone(), record.place));
                self.items.push(Example { label: label.map(String::from), mention, origin });
            }
            if let Some(label) = record.relation {
                let description = record.description.unwrap_or_default();
                let statement = record.statement.unwrap_or_default();
                let relation = Relation { description, statement, ..Relation::labelled(&label) };
                self.describe(Some(relation).filter(Relation::is_described));
            }
            Ok(())
        })?;
        if is_empty { Err(Error::file(&path, "there is no example in it")) } else { Ok(()) }
    }

    /// Names and describes relations, new or known. A later description replaces an earlier one. A relation that has a
    /// [statement](Relation::statement) needs no examples.
    pub fn describe(&mut self, relations: impl IntoIterator<Item = Relation>) {
        self.described.extend(relations);
    }

    /// The same, but only for relations that have no description from anywhere else.
    pub fn describe_by_default(&mut self, relations: impl IntoIterator<Item = Relation>) {
        self.fallbacks.extend(relations);
    }

    /// Describes them from [a file](Relation::read_all). Learning fails if it describes no relation of the store.
    pub fn describe_from(&mut self, path: &Path) -> Result<()> {
        let relations = Relation::read_all(path)?;
        self.files.push((path.to_owned(), relations.clone()));
        self.describe(relations);
        Ok(())
    }
}

impl Example {
    pub fn check(&self) -> Result<()> {
        if self.mention.spans().is_none() || self.label.as_deref().is_some_and(Relation::is_missing) {
            return Err(self.blame("an example needs a relation, and its entities' places in the text"));
        }
        Ok(())
    }

    /// A message that says where the example came from.
    pub fn blame(&self, message: impl ToString) -> Error {
        match &self.origin {
            Some((path, place)) => place.error(path, message),
            None => Error::Input(message.to_string()),
        }
    }
}
