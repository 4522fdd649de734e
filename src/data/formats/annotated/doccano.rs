//! doccano's export of a project with relations.
//!
//! Offsets count UTF-16 units and leave the end out. Those that were imported from Python count characters.

use super::{Ids, in_either_unit};
use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::Fields;
use crate::data::formats::spans::Unit;

pub fn recognises(fields: Fields) -> bool {
    fields.get(&["entities"]).is_some_and(|entities| !entities[0]["start_offset"].is_null())
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let document = in_either_unit(fields.parse(&["text"])?, Unit::Utf16, |characters| {
        let mut draft = Draft::new(characters.text);
        let mut ids = Ids::default();
        for entity in fields.objects(&["entities"])? {
            let start = entity.parse(&["start_offset"])?;
            let place = characters.span(start, entity.offset("end_offset")?, entity.text(&["text"]))?;
            ids.insert(&entity.label(&["id"]), draft.entity(vec![place], entity.text(&["label"]))?)?;
        }
        for relation in fields.objects(&["relations"])? {
            let head = ids.get(&relation.label(&["from_id"]))?;
            let tail = ids.get(&relation.label(&["to_id"]))?;
            draft.relate(head, &relation.label(&["type"]), tail);
        }
        Ok(draft.annotated(fields.has(&["relations"])))
    })?;
    Ok(vec![document])
}
