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

/// A lone `subject` may be an e-mail's.
pub fn has_pair(fields: Fields) -> bool {
    [HEAD, TAIL].iter().all(|names| names.iter().any(|name| fields.has(&[name, &format!("{name}_start")])))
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
    .map(|document| document.with_types([HEAD, TAIL].map(|names| type_of(fields, names))))
}

fn type_of<'a>(fields: Fields<'a>, names: [&str; 4]) -> Option<&'a str> {
    let beside = names.iter().find_map(|name| fields.text(&[&format!("{name}_type")]));
    beside.or_else(|| kind_of(fields.get(&names)?))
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
    for (entity, places) in entities.iter().zip(source.places_of_all(entities.iter())?) {
        draft.entity(places, kind_of(entity))?;
    }
    draft.listed()
}
