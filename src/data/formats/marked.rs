//! Lines of text with `<e1>` and `<e2>` marks, and SemEval-2010's form of them.

use std::path::Path;

use serde_json::Value;

use super::entities::{Found, has_marks};
use super::{Place, Record, Sentence, not_blank};
use crate::data::table;
use crate::{Error, Result};

/// Between tabs, a line has a sentence; a sentence and a relation, in either order; or an id and those two. In
/// SemEval's form it has a number and the sentence in quotes, and the relation and a comment may follow on lines of
/// their own.
pub fn read(
    lines: impl Iterator<Item = Result<(usize, String)>>,
    path: &Path,
    visit: &mut dyn FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut unlabelled: Option<Record> = None;
    let mut in_semeval = false;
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
            if let Some(record) = unlabelled.take_if(|_| !has_marks(&line)) {
                visit(Record { relation: not_blank(Some(&line)), ..record })?;
                continue;
            }
        }
        unlabelled.take().map_or(Ok(()), &mut *visit)?;
        let record = match numbered {
            Some((id, text)) => Sentence::marked(text).map(|sentence| Record {
                id: Some(Value::from(id)),
                ..Record::new(Place::Line(number), sentence, None)
            }),
            None => plain(number, &line),
        };
        let record = record.map_err(|message| Error::line(path, number, message))?;
        in_semeval = numbered.is_some();
        if in_semeval { unlabelled = Some(record) } else { visit(record)? }
    }
    unlabelled.map_or(Ok(()), visit)
}

fn plain(number: usize, line: &str) -> Found<Record> {
    let fields = table::split(line.trim(), '\t');
    let fields: Vec<_> = fields.iter().map(|field| field.trim()).filter(|field| !field.is_empty()).collect();
    let (id, text, relation) = match fields[..] {
        [text] => (None, text, None),
        [text, relation] | [relation, text] if !has_marks(relation) => (None, text, Some(relation)),
        [id, text, relation] if [id, text, relation].map(has_marks) == [false, true, false] => {
            (Some(id), text, Some(relation))
        }
        _ => {
            return Err(
                "expected a marked text and a relation between tabs; more columns need a header".into()
            );
        }
    };
    Ok(Record {
        id: id.map(Into::into),
        ..Record::new(Place::Line(number), Sentence::marked(text)?, relation)
    })
}
