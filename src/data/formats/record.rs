//! One text of an input, with where it stands and what it is labelled.

use std::path::Path;

use serde_json::Value;

use crate::Error;
use crate::data::document::gap;
use crate::data::{Document, Mention, Relation};

/// Of a document's pairs that have no label, this many are examples. The pairs grow with the square of its entities.
const MOST_UNLABELLED_PAIRS: usize = 256;
/// An example from a long document keeps this many bytes around each entity, which is more than BERT reads.
const CONTEXT_BYTES: usize = 8192;

/// Where a record stands in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// On this line.
    Line(usize),
    /// As this entry of a JSON document, which may be all on one line.
    Entry(usize),
}

impl Place {
    /// An error about the record here.
    pub fn error(self, path: &Path, message: impl ToString) -> Error {
        match self {
            Self::Line(line) => Error::line(path, line, message),
            Self::Entry(entry) => Error::file(path, format!("entry {entry}: {}", message.to_string())),
        }
    }
}

/// One text of an input.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Where it stands.
    pub place: Place,
    /// Its identifier, if it has one.
    pub id: Option<Value>,
    /// Its label, if it is a single pair and has one.
    pub relation: Option<String>,
    /// What the label means, if the input says.
    pub description: Option<String>,
    /// A sentence that [states](Relation::statement) the relation, if the input has one.
    pub statement: Option<String>,
    /// Where its line or entry holds several texts, this one's number among them, from 1.
    pub part: Option<usize>,
    document: Document,
}

impl Record {
    pub(super) fn new(place: Place, document: Document, relation: Option<&str>) -> Self {
        let relation = not_blank(relation);
        Self { place, id: None, relation, description: None, statement: None, part: None, document }
    }

    /// Its text, entities and facts.
    pub fn document(&self) -> &Document {
        &self.document
    }

    /// Its one mention or, if it lists entities, one for every ordered pair of them.
    pub fn mentions(&self) -> impl Iterator<Item = Mention> {
        self.document.mentions()
    }

    /// The label and the mention of a single pair, or the reason why it is not one example.
    pub fn example(&self) -> Result<(&str, Mention), &'static str> {
        let mention = self.mentions().next().filter(|_| self.document.is_one_pair());
        let mention =
            mention.ok_or("an example needs a head and a tail, or else `relations` with its entities")?;
        let label = self.relation.as_deref();
        let label =
            label.ok_or("the example has no relation; give one as `relation` or `label`, or after a tab")?;
        Ok((require_present(label)?, mention))
    }

    /// The labels of one of its [mentions](Self::mentions). In an annotated document, a pair with none has no relation.
    pub fn labels_of(&self, mention: &Mention) -> Result<Vec<&str>, &'static str> {
        match self.document.facts() {
            Some(_) => {
                let mut labels = self.document.labels_of(mention);
                // Some triple lists give `None` for every pair, beside the facts.
                if !labels.iter().all(|label| Relation::is_none(label)) {
                    labels.retain(|label| !Relation::is_none(label));
                }
                labels.into_iter().map(require_present).collect()
            }
            None => Ok(vec![self.example()?.0]),
        }
    }

    /// All that can be learned from it: each labelled pair, and then with `None` the nearest of the pairs that an
    /// annotated document leaves unlabelled.
    pub fn examples(&self) -> Result<Vec<(Option<&str>, Mention)>, &'static str> {
        if self.document.facts().is_none() {
            let (label, mention) = self.example()?;
            return Ok(vec![(Some(label), mention)]);
        }
        let mut examples = Vec::new();
        let mut unlabelled = Vec::new();
        for mention in self.mentions() {
            let labels = self.labels_of(&mention)?;
            if labels.is_empty() {
                unlabelled.push(mention);
            } else {
                examples
                    .extend(labels.into_iter().map(|label| (Some(label), mention.narrowed(CONTEXT_BYTES))));
            }
        }
        unlabelled.sort_by_key(|mention| mention.spans().and_then(gap));
        let nearest = unlabelled.iter().take(MOST_UNLABELLED_PAIRS);
        examples.extend(nearest.map(|mention| (None, mention.narrowed(CONTEXT_BYTES))));
        Ok(examples)
    }
}

fn require_present(label: &str) -> Result<&str, &'static str> {
    if Relation::is_missing(label) {
        return Err(
            "the label is missing, or only stands for an empty cell; where no relation holds, write no_relation",
        );
    }
    Ok(label)
}

pub(super) fn not_blank(text: Option<&str>) -> Option<String> {
    text.map(str::trim).filter(|text| !text.is_empty()).map(String::from)
}
