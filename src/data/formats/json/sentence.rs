//! A JSON record with a head and a tail, or with a plain list of entities: our own form, OpenNRE, FewRel and TACRED.

use std::ops::Range;

use serde_json::Value;

use super::Fields;
use super::source::{Source, kind_of};
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::marks::from_marks_or;
use crate::data::{Document, MAX_ENTITIES};

/// The last of each is TACRED's, whose ends are inclusive.
const HEAD: [&str; 4] = ["head", "h", "subject", "subj"];
const TAIL: [&str; 4] = ["tail", "t", "object", "obj"];

pub fn has_head(fields: Fields) -> bool {
    HEAD.iter().any(|name| fields.has(&[name, &format!("{name}_start")]))
}

pub fn read(fields: Fields) -> Found<Document> {
    Source::read(fields, |source| {
        let unmarked = || match (entity(fields, source, HEAD)?, entity(fields, source, TAIL)?) {
            (Some(head), Some(tail)) => Document::pair(source.text(), head, tail),
            (None, None) if fields.has(&["entities"]) => listed(fields.list(&["entities"])?, source),
            _ => Err(format!(
                "give both `head` and `tail`, or a list of `entities`, or mark the text with <e1> and <e2>; \
                 the record has {}",
                fields.names()
            )),
        };
        from_marks_or(source.text(), [fields.text(&HEAD), fields.text(&TAIL)], unmarked)
    })
}

fn entity(fields: Fields, source: &Source, names: [&str; 4]) -> Found<Option<Range<usize>>> {
    for name in names {
        let offset = |ending: &str| fields.offset(&format!("{name}_{ending}"));
        // Some data sets give something other than a number under this second name.
        if let Some(start) = offset("start")?.or(offset("offset").unwrap_or_default()) {
            let end = offset("end")?.map(|end| end.saturating_add(usize::from(name == names[3])));
            return source.at(start, end, fields.text(&names)).map(Some);
        }
    }
    fields.get(&names).map(|entity| source.entity(entity)).transpose()
}

fn listed(entities: &[Value], source: &Source) -> Found<Document> {
    if entities.len() > MAX_ENTITIES {
        return Err(format!(
            "the sentence lists {} entities, and the limit is {MAX_ENTITIES}",
            entities.len()
        ));
    }
    let mut draft = Draft::new(source.text());
    let all: Vec<_> = entities.iter().map(|entity| source.places(entity)).collect::<Found<_>>()?;
    for (entity, places) in entities.iter().zip(&all) {
        draft.entity(outside_longer_names(places, &all), kind_of(entity))?;
    }
    draft.listed()
}

/// Of a name's places, those that are not inside a longer name, unless all are: `York` is not meant in `New York`.
fn outside_longer_names(places: &[Range<usize>], all: &[Vec<Range<usize>>]) -> Vec<Range<usize>> {
    let is_inside = |place: &Range<usize>| {
        let holds =
            |other: &Range<usize>| other != place && other.start <= place.start && place.end <= other.end;
        all.iter().any(|others| {
            let before = others.partition_point(|other| other.start <= place.start);
            others[..before].last().is_some_and(holds)
        })
    };
    let outside: Vec<_> = places.iter().filter(|place| !is_inside(place)).cloned().collect();
    if outside.is_empty() { places.to_vec() } else { outside }
}
