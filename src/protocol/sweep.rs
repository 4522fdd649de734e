//! Every combination of the values that a config lists.

use std::collections::HashSet;

use sha2::{Digest, Sha256};
use toml::Value;

use super::Overrides;
use crate::method::{MethodConfig, Setting};
use crate::{Error, Result};

/// One point of a sweep.
#[derive(Clone, Debug)]
pub struct Combination {
    /// The listed keys with this point's values, as a name that is safe for a folder. Empty if nothing is listed.
    pub name: String,
    /// The settings, with one value for each key.
    pub overrides: Overrides,
}

impl Combination {
    /// The most that one sweep may have.
    pub const MOST: usize = 10_000;

    /// A list stands for each of its values. `seeds` and `adapters` are lists anyway, so there it takes a list of lists.
    /// The keys go in alphabetical order, and the last changes fastest. Where several methods are listed, each gets only
    /// the keys that it has.
    pub fn all(overrides: &Overrides) -> Result<Vec<Self>> {
        let latest = overrides.latest();
        // A list that a later value has overridden must not be applied on the way.
        let winners = latest
            .iter()
            .fold(Overrides::default(), |all, (key, (origin, value))| all.with(origin, key, value));
        let mut points = vec![Point { swept: Vec::new(), overrides: winners }];
        for (key, (origin, value)) in latest {
            let is_swept = |values: &&Vec<Value>| {
                !["seeds", "adapters"].contains(&key) || values.iter().any(Value::is_array)
            };
            let Some(values) = value.as_array().filter(is_swept) else { continue };
            let refuse = |reason: &str| Err(Error::Config(format!("{origin}{key}: {reason}")));
            if points.len() * values.len() > Self::MOST {
                return refuse(&format!("a sweep may have at most {} combinations", Self::MOST));
            }
            let mut names: Vec<_> = values.iter().map(text).collect();
            names.sort_unstable();
            if names.is_empty() || names.array_windows().any(|[a, b]| a == b) {
                return refuse("a list must have at least one value, and none twice");
            }
            let extend = |earlier: &Point, value: &Value| Point {
                swept: [&earlier.swept[..], &[(key.to_owned(), text(value))]].concat(),
                overrides: earlier.overrides.with(origin, key, value),
            };
            points =
                points.iter().flat_map(|earlier| values.iter().map(|value| extend(earlier, value))).collect();
        }
        let methods: HashSet<_> = points.iter().map(Point::method).collect::<Result<_>>()?;
        for key in overrides.latest().into_keys() {
            let owners = MethodConfig::having(key);
            if owners.iter().any(|owner| methods.contains(owner)) {
                points.iter_mut().try_for_each(|point| point.drop_unless_owned(key, &owners))?;
            }
        }
        let mut names = HashSet::new();
        let combinations = points.into_iter().map(Point::into_combination);
        Ok(combinations.filter(|combination| names.insert(combination.name.clone())).collect())
    }
}

struct Point {
    /// The keys that were lists, each with its value here.
    swept: Vec<(String, String)>,
    overrides: Overrides,
}

impl Point {
    fn method(&self) -> Result<&'static str> {
        Ok(self.overrides.method(&Setting::default())?.name())
    }

    fn drop_unless_owned(&mut self, key: &str, owners: &[&str]) -> Result<()> {
        if !owners.contains(&self.method()?) {
            self.swept.retain(|(swept, _)| swept != key);
            self.overrides = self.overrides.without(key);
        }
        Ok(())
    }

    fn into_combination(self) -> Combination {
        let settings: Vec<_> = self.swept.iter().map(|(key, value)| format!("{key}={value}")).collect();
        Combination { name: folder_name(&settings.join(",")), overrides: self.overrides }
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A name that loses something, or that a file system might fold into another, ends in a digest of the whole.
fn folder_name(text: &str) -> String {
    const MOST_CHARACTERS: usize = 160;
    let safe =
        |c: char| if c.is_ascii_alphanumeric() || "=,._-".contains(c) { c.to_ascii_lowercase() } else { '_' };
    let name: String = text.chars().take(MOST_CHARACTERS).map(safe).collect();
    if name == text { name } else { format!("{name}-{}", hex::encode(&Sha256::digest(text)[..4])) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(settings: &[&str]) -> Result<Vec<String>> {
        let mut overrides = Overrides::default();
        settings.iter().try_for_each(|setting| overrides.parse(setting))?;
        Ok(Combination::all(&overrides)?.into_iter().map(|combination| combination.name).collect())
    }

    #[test]
    fn lists_multiply_unless_they_are_the_value_or_are_overridden() {
        assert_eq!(names(&["seeds=[1,2]", "adapters=[]", "epochs=[1,2]", "epochs=3"]).unwrap(), [""]);
        assert_eq!(
            names(&["method=['cpl','joint']", "alpha=[0,0.5]"]).unwrap(),
            ["method=cpl", "alpha=0,method=joint", "alpha=0.5,method=joint"]
        );
        assert_eq!(names(&["adapters=[[],['a']]"]).unwrap().len(), 2);
    }

    #[test]
    fn names_stay_apart_and_inside_their_folder() {
        let mut all =
            names(&[&format!("model=['../a','.._a','../A','{0}1','{0}2']", "x".repeat(300))]).unwrap();
        assert!(
            all.iter().all(|name| !name.contains('/') && name.len() < 200 && *name == name.to_lowercase())
        );
        all.sort();
        all.dedup();
        assert_eq!(all.len(), 5);
    }

    #[test]
    fn an_empty_repeating_or_endless_sweep_is_refused() {
        let many = ["a", "b", "c"].map(|key| format!("{key}={:?}", (0..30).collect::<Vec<_>>()));
        for settings in [&["epochs=[]"][..], &["epochs=[1,2,1]"], &many.each_ref().map(String::as_str)] {
            assert!(names(settings).is_err(), "{settings:?}");
        }
    }
}
