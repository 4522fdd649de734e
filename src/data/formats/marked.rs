//! Lines of text with `<e1>` and `<e2>` marks, and SemEval-2010's form of them.

use std::path::Path;

use serde_json::Value;

use super::marks::{from_marks, has_marks};
use super::record::not_blank;
use super::{Found, Place, Record, Visit};
use crate::data::table;
use crate::{Error, Result};

/// Between tabs, a line has a sentence; a sentence and a relation, in either order; or an id and those two. In
/// SemEval's form it has a number and the sentence in quotes, and the relation and a comment may follow on lines of
/// their own.
pub fn read(lines: impl Iterator<Item = Result<(usize, String)>>, path: &Path, visit: Visit) -> Result<()> {
    let mut unlabelled: Option<Record> = None;
    let mut in_semeval = false;
    let mut first_field = FirstField::Unknown;
    for line in lines {
        let (number, line) = line?;
        let numbered = line.split_once('\t').and_then(|(id, rest)| {
            Some((
                id.trim().parse::<u64>().ok()?,
                rest.trim().strip_prefix('"')?.strip_suffix('"').filter(|text| !text.contains('\t'))?,
            ))
        });
        if in_semeval && numbered.is_none() {
            if line.starts_with("Comment:") || line.trim() == "Comment" {
                continue;
            }
            if let Some(mut record) = unlabelled.take_if(|_| !has_marks(&line)) {
                record.relation = not_blank(Some(&line));
                visit(record)?;
                continue;
            }
        }
        unlabelled.take().map_or(Ok(()), &mut *visit)?;
        let record = match numbered {
            Some((id, text)) => record(number, Some(id.into()), text, None),
            None => plain(number, &line, &mut first_field),
        };
        let record = record.map_err(|message| Error::line(path, number, message))?;
        in_semeval = numbered.is_some();
        if in_semeval { unlabelled = Some(record) } else { visit(record)? }
    }
    unlabelled.map_or(Ok(()), visit)
}

/// What stands before the text. It is the same throughout a file, so that an id is never taken for a label.
#[derive(Clone, Copy, PartialEq)]
enum FirstField {
    Unknown,
    Id,
    /// Since this line.
    Label(usize),
}

fn plain(number: usize, line: &str, first_field: &mut FirstField) -> Found<Record> {
    let has_empty_last_field = line.trim_end_matches(' ').ends_with('\t');
    let fields = table::split(line.trim(), '\t');
    let fields: Vec<_> = fields.iter().map(|field| field.trim()).filter(|field| !field.is_empty()).collect();
    let marked: Vec<_> = fields.iter().map(|field| has_marks(field)).collect();
    match (&fields[..], &marked[..], *first_field) {
        ([text], ..) => record(number, None, text, None),
        ([text, label], [_, false], _) => record(number, None, text, Some(label)),
        ([id, text], [false, true], FirstField::Id) => record(number, Some((*id).into()), text, None),
        ([id, text], [false, true], FirstField::Unknown) if has_empty_last_field => {
            *first_field = FirstField::Id;
            record(number, Some((*id).into()), text, None)
        }
        ([label, text], [false, true], _) => {
            if *first_field == FirstField::Unknown {
                *first_field = FirstField::Label(number);
            }
            record(number, None, text, Some(label))
        }
        ([_, _, _], [false, true, false], FirstField::Label(earlier)) => Err(format!(
            "this line has an id, a text and a label, but line {earlier} has no label after its text"
        )),
        ([id, text, label], [false, true, false], _) => {
            *first_field = FirstField::Id;
            record(number, Some((*id).into()), text, Some(label))
        }
        _ => Err("expected a marked text and a relation between tabs; more columns need a header".into()),
    }
}

fn record(number: usize, id: Option<Value>, text: &str, label: Option<&str>) -> Found<Record> {
    let mut record = Record::new(Place::Line(number), from_marks(text)?, label);
    record.id = id;
    Ok(record)
}
