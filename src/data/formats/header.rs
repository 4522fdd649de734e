//! A table's header, and the records under it.

use super::marks::{from_marks_or, has_marks};
use super::record::not_blank;
use super::spans::{Characters, Unit, by_name};
use super::{Found, Place, Record};
use crate::data::table::{self, Columns};
use crate::data::{Document, parse_statement};

pub const TEXT: &[&str] = &["text", "sentence"];
const HEAD: &[&str] = &["head", "subject", "entity1", "entity_1", "e1"];
const TAIL: &[&str] = &["tail", "object", "entity2", "entity_2", "e2"];
const RELATION: &[&str] = &["relation", "label"];

pub struct Header(pub Columns);

impl Header {
    /// A lone `text` is a header too, of a column of marked sentences.
    pub fn of(fields: &[String]) -> Option<Self> {
        let columns = Columns::new(fields);
        (columns.find(TEXT).is_some() && !fields.iter().any(|field| has_marks(field)))
            .then_some(Self(columns))
    }

    /// With the separator that gives it the most columns.
    pub fn of_line(line: &str) -> Option<(Self, char)> {
        let with_separator = |separator| Some((Self::of(&table::split(line, separator))?, separator));
        table::SEPARATORS.into_iter().filter_map(with_separator).max_by_key(|(header, _)| header.0.0.len())
    }

    /// Whether it has a column for the head, or some row's text has marks.
    pub fn gives_entities(&self, rows: &[table::Row]) -> bool {
        let is_of_head =
            |column: &String| HEAD.contains(&column.trim_end_matches("_start").trim_end_matches("_offset"));
        self.0.0.iter().any(is_of_head)
            || rows.iter().any(|(_, fields)| self.0.get(fields, TEXT).is_some_and(has_marks))
    }

    pub fn check(&self) -> Found<()> {
        let count = |name: &str| self.0.0.iter().filter(|other| *other == name).count();
        match [TEXT, HEAD, TAIL, RELATION].concat().into_iter().find(|name| count(name) > 1) {
            Some(twice) => Err(format!("two columns are called {twice}")),
            None => Ok(()),
        }
    }

    /// `None` for a row that holds no record: an empty one, a rule, or this header again.
    pub fn record(&self, number: usize, fields: &[String]) -> Found<Option<Record>> {
        if table::is_filler(fields) || Columns::new(fields).0 == self.0.0 {
            return Ok(None);
        }
        let fields = &self.without_formula_guards(fields);
        let field = |names: &[&str]| self.0.get(fields, names);
        let text = field(TEXT).ok_or("the text is empty")?;
        let unmarked =
            || Document::pair(text, self.entity(fields, text, HEAD)?, self.entity(fields, text, TAIL)?);
        let document = from_marks_or(text, [HEAD, TAIL].map(field), unmarked)?;
        let type_of = |names: &[&str]| names.iter().find_map(|name| field(&[&format!("{name}_type")]));
        let document = document.with_types([HEAD, TAIL].map(type_of));
        let mut record = Record::new(Place::Line(number), document, field(RELATION));
        record.id = not_blank(field(&["id"])).map(Into::into);
        record.description = not_blank(field(&["description"]));
        record.statement = field(&["statement"]).map(parse_statement).transpose()?;
        Ok(Some(record))
    }

    /// Only a table of facts that relata wrote has such guards.
    fn without_formula_guards(&self, fields: &[String]) -> Vec<String> {
        let is_of_facts = self.0.find(&["confidence"]).is_some();
        let own = |field: &String| if is_of_facts { table::unguarded(field) } else { field }.to_owned();
        fields.iter().map(own).collect()
    }

    fn entity(&self, fields: &[String], text: &str, names: &[&str]) -> Found<std::ops::Range<usize>> {
        let offset = |ending: &str| {
            let given = names.iter().find_map(|name| self.0.get(fields, &[&format!("{name}_{ending}")]));
            // A spreadsheet may write 12 as 12.0.
            let parsed = given.map(|offset| offset.trim().trim_end_matches(".0").parse());
            parsed.transpose().map_err(|_| format!("{}_{ending} must be a whole number from 0", names[0]))
        };
        let start = match offset("start")? {
            None => offset("offset")?,
            start => start,
        };
        match (start, self.0.get(fields, names)) {
            (Some(start), name) => Characters::new(text, Unit::Characters).span(start, offset("end")?, name),
            (None, Some(name)) => by_name(text, name),
            (None, None) if self.0.find(names).is_some() => Err(format!("the row has no {}", names[0])),
            (None, None) => Err(format!(
                "the header has no column called {}, and the text has no marks; its columns are {}",
                names[0],
                self.0.0.join(", ")
            )),
        }
    }
}
