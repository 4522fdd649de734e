//! JSON that is too large to hold, an entry at a time.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::data::{MAX_LINE_BYTES, Place};
use crate::{Error, Result};

/// One value of a list, and the key that the list is under.
pub struct Entry {
    pub place: Place,
    pub group: Option<String>,
    pub value: Value,
}

/// A reader of entries, none of which may be longer than a line may.
pub struct Entries<'a, R> {
    reader: io::BufReader<Limited<R>>,
    allowance: Rc<Cell<usize>>,
    path: &'a Path,
}

impl<'a, R: Read> Entries<'a, R> {
    pub fn new(reader: R, path: &'a Path) -> Self {
        let allowance = Rc::new(Cell::new(MAX_LINE_BYTES));
        Self { reader: io::BufReader::new(Limited { reader, allowance: allowance.clone() }), allowance, path }
    }

    /// Those of a list, or of an object of lists.
    pub fn for_each_listed(self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let Self { reader, allowance, path } = self;
        let mut walk = Walk { visit: &mut visit, allowance, group: None, entries: 0, failure: None };
        let mut parser = serde_json::Deserializer::from_reader(reader);
        let parsed = (&mut walk).deserialize(&mut parser).and_then(|()| parser.end());
        parsed.map_err(|error| {
            walk.failure.unwrap_or_else(|| Place::Entry(walk.entries + 1).error(path, error))
        })
    }

    /// Values that stand one after another.
    pub fn for_each_value(self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        for (value, number) in serde_json::Deserializer::from_reader(self.reader).into_iter().zip(1..) {
            let place = Place::Entry(number);
            self.allowance.set(MAX_LINE_BYTES);
            visit(Entry {
                place,
                group: None,
                value: value.map_err(|error| place.error(self.path, error))?,
            })?;
        }
        Ok(())
    }
}

/// Fails once it has given more than its allowance, which each entry renews.
struct Limited<R> {
    reader: R,
    allowance: Rc<Cell<usize>>,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::Error::other("it is longer than 1 MiB"));
        }
        self.reader.read(buffer).inspect(|&count| self.allowance.update(|left| left.saturating_sub(count)))
    }
}

struct Walk<'a> {
    visit: &'a mut dyn FnMut(Entry) -> Result<()>,
    allowance: Rc<Cell<usize>>,
    group: Option<String>,
    entries: usize,
    /// The error of `visit`, which cannot pass through the parser whole.
    failure: Option<Error>,
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if self.group.is_some() { parser.deserialize_seq(self) } else { parser.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(value) = list.next_element()? {
            self.entries += 1;
            self.allowance.set(MAX_LINE_BYTES);
            self.failure =
                (self.visit)(Entry { place: Place::Entry(self.entries), group: self.group.clone(), value })
                    .err();
            if self.failure.is_some() {
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut groups: A) -> Result<(), A::Error> {
        while let Some(group) = groups.next_key()? {
            self.group = Some(group);
            groups.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}
