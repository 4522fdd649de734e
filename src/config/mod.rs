//! Settings from the user, and from the files of earlier releases.

pub mod migrate;
mod overrides;

use serde_json::Value;

pub use overrides::Overrides;

/// The keys in which two configs differ. A key that one of them lacks counts too.
pub fn changed_keys<'a>(config: &'a Value, other: &'a Value) -> impl Iterator<Item = &'a str> {
    let keys = |table: &'a Value| table.as_object().into_iter().flat_map(|table| table.keys());
    let only_in_other = keys(other).filter(|key| config.get(key).is_none());
    keys(config).filter(|key| config[key] != other[key]).chain(only_in_other).map(String::as_str)
}
