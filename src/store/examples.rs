//! Labelled examples on their way into a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::data::{Glossary, Input, Mention, Place, Relation};
use crate::encoder::Template;
use crate::{Error, Result};

/// Examples to learn, and what their relations mean.
#[derive(Clone, Debug, Default)]
pub struct Examples {
    pub(super) items: Vec<Example>,
    pub(super) described: Vec<Relation>,
    /// For the relations that would otherwise have no description.
    pub(super) fallbacks: Vec<Relation>,
    /// Files of descriptions, each of which must be of some use.
    pub(super) files: Vec<(PathBuf, Glossary)>,
}

#[derive(Clone, Debug)]
pub(super) struct Example {
    pub label: String,
    pub mention: Mention,
    origin: Option<(Arc<PathBuf>, Place)>,
}

impl Examples {
    /// Adds one, which must know its [spans](Mention::spans). The labels `no_relation`, `NA` and `Other` say that
    /// no relation holds.
    pub fn add(&mut self, label: &str, mention: Mention) {
        self.items.push(Example { label: label.trim().into(), mention, origin: None });
    }

    /// Adds all of an input's, with the descriptions that it has. It must not be empty.
    pub fn read(&mut self, input: Input) -> Result<()> {
        let (path, before) = (Arc::new(input.path().to_owned()), self.items.len());
        input.for_each(|record| {
            let (label, mention) = record.example().map_err(|message| record.place.error(&path, message))?;
            self.items.push(Example {
                label: label.into(),
                mention,
                origin: Some((path.clone(), record.place)),
            });
            self.describe(
                record
                    .description
                    .clone()
                    .map(|description| Relation { description, ..Relation::labelled(label) }),
            );
            Ok(())
        })?;
        if self.items.len() == before {
            Err(Error::file(Path::new(&*path), "there is no example in it"))
        } else {
            Ok(())
        }
    }

    /// Names and describes relations, new or known. A later description replaces an earlier one.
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
        self.files.push((path.to_owned(), relations.iter().cloned().collect()));
        self.describe(relations);
        Ok(())
    }
}

impl Example {
    /// Whether a store can take it. An error says where the example came from.
    pub fn check(&self, template: &Template) -> Result<()> {
        if self.mention.spans().is_none() || Relation::key(&self.label).is_empty() {
            return Err(self.blame(Error::Input(
                "an example needs a relation, and its entities' places in the text".into(),
            )));
        }
        template.mention(&self.mention).map(drop).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        match &self.origin {
            Some((path, place)) => place.error(path, error),
            None => error,
        }
    }
}
