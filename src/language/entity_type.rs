//! The many names of the usual types of entity.

use crate::data::Relation;

pub const PERSON: &str = "person";
pub const ORGANISATION: &str = "organisation";

/// The first name of each is its key.
const STANDARD: [&[&str]; 5] = [
    &[PERSON, "per", "pers", "peop", "people", "persons", "human"],
    &[ORGANISATION, "org", "organization", "company", "corporation", "firm", "institution"],
    &["location", "loc", "gpe", "place", "city", "town", "country", "region", "stateorprovince"],
    &["miscellaneous", "misc", "other"],
    &["date", "time", "year"],
];

/// What types are compared by, so that `PER`, `Peop` and `person` are one.
pub fn type_key(name: &str) -> String {
    let key = Relation::key(name);
    STANDARD.iter().find(|names| names.contains(&key.as_str())).map_or(key, |names| names[0].into())
}

/// Whether a key means the same in every data set.
pub fn is_standard_type(key: &str) -> bool {
    STANDARD.iter().any(|names| names[0] == key)
}
