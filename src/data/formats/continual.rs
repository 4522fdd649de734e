//! The rows of the continual benchmark, as examples.

use std::path::Path;

use super::spans::{Tokens, by_name, is_spelt};
use super::{Found, Place, Record, Visit};
use crate::data::{Document, Relation, table};
use crate::{Error, Result};

/// The relation's number and the sentence, if the line is such a row.
pub fn row(line: &str) -> Option<(usize, Found<Document>)> {
    let fields = table::split(line, '\t');
    let indices = |field: usize| {
        fields.get(field)?.split_whitespace().map(|index| index.parse().ok()).collect::<Option<Vec<usize>>>()
    };
    let relation = fields[0].trim().parse().ok()?;
    let head = indices(4)?;
    let tail = indices(6)?;
    let tokens = Tokens::join(fields[2].split_whitespace());
    // Where white space was a token, the indices have slipped, and only the name is right.
    let span = |indices: &[usize], name: &str| {
        let indexed = tokens.covering(indices);
        let agrees = indexed.as_ref().is_ok_and(|span| is_spelt(&tokens.text[span.clone()], name));
        if agrees { indexed } else { by_name(&tokens.text, name).or(indexed) }
    };
    let spans = span(&head, &fields[3]).and_then(|head| Ok((head, span(&tail, &fields[5])?)));
    Some((relation, spans.and_then(|(head, tail)| Document::pair(&tokens.text, head, tail))))
}

/// Relations get their names from `relation_description.txt` in the folder above, if it is there.
pub fn read(
    mut lines: impl Iterator<Item = Result<(usize, String)>>,
    path: &Path,
    visit: Visit,
) -> Result<()> {
    let list = path.with_file_name("../relation_description.txt");
    let relations = if list.is_file() { Relation::read_all(&list)? } else { Vec::new() };
    lines.try_for_each(|line| {
        let (number, line) = line?;
        let refuse = |message: String| Error::line(path, number, message);
        let (relation, document) =
            row(&line).ok_or_else(|| refuse("expected the nine fields of the continual benchmark".into()))?;
        let known = relation.checked_sub(1).and_then(|index| relations.get(index));
        let name = known.map_or(relation.to_string(), |known| known.name.clone());
        let mut record = Record::new(Place::Line(number), document.map_err(refuse)?, Some(&name));
        record.description = known.map(|known| known.description.clone());
        visit(record)
    })
}
