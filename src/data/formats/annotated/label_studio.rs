//! Label Studio's JSON export. Each annotation of a task that was not cancelled is one document.
//!
//! Offsets count characters and leave the end out. Releases before 2022 counted UTF-16 units.

use serde_json::Value;

use super::{Ids, in_either_unit};
use crate::data::Document;
use crate::data::document::Draft;
use crate::data::formats::Found;
use crate::data::formats::json::{Fields, label};
use crate::data::formats::spans::{Characters, Unit};

const ANNOTATIONS: &[&str] = &["annotations", "completions"];

pub fn recognises(fields: Fields) -> bool {
    fields.get(&["data"]).is_some_and(Value::is_object) && fields.has(ANNOTATIONS)
}

pub fn read(fields: Fields) -> Found<Vec<Document>> {
    let data = Fields::new(fields.require(&["data"])?)?;
    let mut documents = Vec::new();
    for annotation in fields.objects(ANNOTATIONS)? {
        if annotation.get(&["was_cancelled"]) == Some(&Value::Bool(true)) {
            continue;
        }
        let results = annotation.objects(&["result"])?;
        let text = labelled_text(data, &results)?;
        documents.push(in_either_unit(text, Unit::Characters, |characters| document(characters, &results))?);
    }
    Ok(documents)
}

/// The export does not say which field was shown. It usually has the name of the tag that showed it.
fn labelled_text<'a>(data: Fields<'a>, results: &[Fields]) -> Found<&'a str> {
    let tag = results.iter().find_map(|result| result.text(&["to_name"])).unwrap_or("text");
    let longest = || data.0.values().filter_map(Value::as_str).max_by_key(|text| text.len());
    let text = data.text(&[tag, "text"]).or_else(longest);
    text.ok_or_else(|| format!("expected a text in `data`, but found {}", data.names()))
}

fn document(characters: &Characters, results: &[Fields]) -> Found<Document> {
    let of_type = |kind| results.iter().filter(move |result| result.text(&["type"]) == Some(kind));
    if let Some(kind) =
        ["hypertextlabels", "paragraphlabels"].into_iter().find(|kind| of_type(kind).count() > 0)
    {
        return Err(format!(
            "regions of the type {kind} cannot be read; label plain text, with the tags Text and Labels"
        ));
    }
    let mut draft = Draft::new(characters.text);
    let mut ids = Ids::default();
    for result in of_type("labels") {
        let region = Fields::new(result.require(&["value"])?)?;
        let span = |name| characters.span(region.parse(&["start"])?, region.offset("end")?, name);
        let name = region.text(&["text"]);
        // It writes a line break in a region's text as a backslash and an n.
        let unescaped = name.map(|name| name.replace("\\n", "\n"));
        let place = span(name).or_else(|_| span(unescaped.as_deref()))?;
        let kind = region.list(&["labels"])?.first().and_then(Value::as_str);
        ids.insert(&result.label(&["id"]), draft.entity(vec![place], kind)?)?;
    }
    for result in of_type("relation") {
        let from = ids.get(&result.label(&["from_id"]))?;
        let to = ids.get(&result.label(&["to_id"]))?;
        let mut labels: Vec<_> = result.list(&["labels"])?.iter().map(label).collect();
        // An arrow that was given no label is a missing label.
        labels.resize(labels.len().max(1), String::new());
        let direction = result.text(&["direction"]).unwrap_or("right");
        for label in &labels {
            if direction != "left" {
                draft.relate(from, label, to);
            }
            if direction != "right" {
                draft.relate(to, label, from);
            }
        }
    }
    Ok(draft.annotated(true))
}
