//! Entities between `<e1>` and `<e2>` marks.

use super::Found;
use super::spans::{is_spelt, trimmed};
use crate::data::Document;

pub fn has_marks(text: &str) -> bool {
    ["<e1>", "<E1>", "<e2>", "<E2>"].iter().any(|mark| text.contains(mark))
}

/// From `<e1>head</e1>` and `<e2>tail</e2>`, which may be nested, and in either order or case.
pub fn from_marks(marked: &str) -> Found<Document> {
    const MARKS: [&str; 4] = ["<e1>", "</e1>", "<e2>", "</e2>"];
    let mut text = String::new();
    let mut places = [None; 4];
    let mut copied = 0;
    for (at, _) in marked.match_indices('<') {
        let is_here = |mark: &&str| {
            marked.get(at..at + mark.len()).is_some_and(|found| found.eq_ignore_ascii_case(mark))
        };
        let Some(mark) = MARKS.iter().position(is_here) else { continue };
        text += &marked[copied..at];
        copied = at + MARKS[mark].len();
        if places[mark].replace(text.len()).is_some() {
            return Err(format!("{} stands twice", MARKS[mark]));
        }
    }
    text += &marked[copied..];
    let place = |mark: usize| places[mark].ok_or_else(|| format!("the text has no {}", MARKS[mark]));
    let [head, tail] = [place(0)?..place(1)?, place(2)?..place(3)?].map(|span| trimmed(&text, span));
    Document::pair(&text, head, tail)
}

/// From the text's marks if it has them all, which must then agree with any `names`. Otherwise `unmarked`.
pub fn from_marks_or(
    text: &str,
    names: [Option<&str>; 2],
    unmarked: impl FnOnce() -> Found<Document>,
) -> Found<Document> {
    let marked = match has_marks(text).then(|| from_marks(text)) {
        None => return unmarked(),
        Some(Err(message)) => return unmarked().map_err(|_| message),
        Some(Ok(marked)) => marked,
    };
    for (entity, name) in marked.entities().iter().zip(names) {
        let entity = marked.name_of(entity);
        if let Some(name) = name.filter(|name| !is_spelt(entity, name)) {
            return Err(format!("the marks are around {entity:?}, but the entity is given as {name:?}"));
        }
    }
    Ok(marked)
}
