//! Whether the key above a list of entries is their label, as in FewRel, or only a wrapper.

use crate::data::formats::Found;
use crate::data::{Place, Relation};

const WRAPPERS: [&str; 19] = [
    "data",
    "dataset",
    "examples",
    "samples",
    "instances",
    "records",
    "items",
    "rows",
    "entries",
    "sentences",
    "documents",
    "annotations",
    "relations",
    "results",
    "train",
    "dev",
    "val",
    "validation",
    "test",
];

#[derive(Default)]
pub struct Groups {
    /// Whether an entry has had a label of its own that was not its key.
    are_wrappers: bool,
    /// The first entry whose label was its key.
    first_labelled_by_key: Option<Place>,
}

impl Groups {
    /// An entry's label. `own` is empty if the entry's field for it is.
    pub fn label(&mut self, place: Place, own: Option<String>, key: Option<String>) -> Found<Option<String>> {
        let Some(key) = key else { return Ok(own) };
        match own {
            Some(own) if Relation::key(&own) == Relation::key(&key) => Ok(Some(own)),
            Some(own) => {
                self.are_wrappers = true;
                match self.first_labelled_by_key {
                    Some(Place::Entry(earlier) | Place::Line(earlier)) => {
                        Err(format!("this entry has a label of its own, but entry {earlier} has none"))
                    }
                    None => Ok(Some(own)),
                }
            }
            None if self.are_wrappers || WRAPPERS.contains(&Relation::key(&key).as_str()) => Ok(None),
            None => {
                self.first_labelled_by_key.get_or_insert(place);
                Ok(Some(key))
            }
        }
    }
}
