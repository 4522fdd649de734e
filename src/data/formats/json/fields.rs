//! Reading a JSON object's fields, whose names may be in any case. Errors are messages for the user.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::data::formats::Found;

#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a Map<String, Value>);

impl<'a> Fields<'a> {
    pub fn new(value: &'a Value) -> Found<Self> {
        value
            .as_object()
            .map(Self)
            .ok_or_else(|| format!("expected a JSON object, but found {:.60}", value.to_string()))
    }

    /// The first of these fields that is there, even if it is null.
    pub fn any(self, names: &[&str]) -> Option<&'a Value> {
        names.iter().find_map(|name| self.named(name))
    }

    /// The first of these fields that has a value.
    pub fn get(self, names: &[&str]) -> Option<&'a Value> {
        names.iter().find_map(|name| self.named(name).filter(|value| !value.is_null()))
    }

    pub fn has(self, names: &[&str]) -> bool {
        self.get(names).is_some()
    }

    pub fn text(self, names: &[&str]) -> Option<&'a str> {
        self.get(names).and_then(Value::as_str)
    }

    pub fn require(self, names: &[&str]) -> Found<&'a Value> {
        self.get(names).ok_or_else(|| format!("expected `{}`, but found only {}", names[0], self.names()))
    }

    /// A field that has this form.
    pub fn parse<T: Deserialize<'a>>(self, names: &[&str]) -> Found<T> {
        T::deserialize(self.require(names)?).map_err(|error| format!("`{}` is malformed: {error}", names[0]))
    }

    /// The items of a list, which may be left out.
    pub fn list(self, names: &[&str]) -> Found<&'a [Value]> {
        match self.get(names) {
            None => Ok(&[]),
            Some(value) => {
                value.as_array().map(Vec::as_slice).ok_or_else(|| format!("`{}` must be a list", names[0]))
            }
        }
    }

    /// The same, where each item is an object.
    pub fn objects(self, names: &[&str]) -> Found<Vec<Self>> {
        self.list(names)?.iter().map(Self::new).collect()
    }

    /// pandas writes 12 as 12.0 in a column that has gaps.
    pub fn offset(self, name: &str) -> Found<Option<usize>> {
        let whole = |value: &Value| {
            let number = value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
            number
                .map(|number| number as usize)
                .ok_or_else(|| format!("{name} must be a whole number from 0"))
        };
        self.get(&[name]).map(whole).transpose()
    }

    /// A label may be a number or a boolean too. It is empty if there is none.
    pub fn label(self, names: &[&str]) -> String {
        self.get(names).map(label).unwrap_or_default()
    }

    /// For messages.
    pub fn names(self) -> String {
        let names: Vec<_> = self.0.keys().take(12).map(|name| format!("`{name:.40}`")).collect();
        if names.is_empty() { "an empty object".into() } else { names.join(", ") }
    }

    fn named(self, name: &str) -> Option<&'a Value> {
        self.0.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

pub fn label(value: &Value) -> String {
    match value {
        Value::String(label) => label.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}
