//! Lines of text with `<e1>` and `<e2>` marks, and SemEval-2010's form of them.

use std::path::Path;

use serde_json::Value;

use super::entities::has_marks;
use super::{Place, Record, Sentence, not_blank};
use crate::{Error, Result};

/// A line is a sentence, with a relation before or after a tab if it has one. In SemEval's form it is a number,
/// a tab and the sentence in quotes, and its relation and a comment may follow on lines of their own.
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
            Some((id.trim().parse::<u64>().ok()?, rest.trim().strip_prefix('"')?.strip_suffix('"')?))
        });
        if in_semeval && numbered.is_none() {
            if line.starts_with("Comment") {
                continue;
            }
            if let Some(record) = unlabelled.take_if(|_| !has_marks(&line)) {
                visit(Record { relation: not_blank(Some(&line)), ..record })?;
                continue;
            }
        }
        unlabelled.take().map_or(Ok(()), &mut *visit)?;
        let (text, relation) = match (numbered, line.trim().split_once('\t'), line.trim().rsplit_once('\t')) {
            (Some((_, text)), ..) => (text, None),
            (_, _, Some((text, relation))) if !relation.contains("</") && !has_marks(relation) => {
                (text, Some(relation))
            }
            (_, Some((relation, text)), _) if !has_marks(relation) => (text, Some(relation)),
            _ => (line.trim(), None),
        };
        let sentence = Sentence::marked(text).map_err(|message| Error::line(path, number, message))?;
        let record = Record {
            id: numbered.map(|(id, _)| Value::from(id)),
            ..Record::new(Place::Line(number), sentence, relation)
        };
        in_semeval = numbered.is_some();
        if in_semeval { unlabelled = Some(record) } else { visit(record)? }
    }
    unlabelled.map_or(Ok(()), visit)
}
