//! brat's standoff files: a `.ann` file beside its `.txt`, or a folder of such pairs.
//!
//! Offsets count characters and leave the end out. An entity in several pieces reaches from the first to the last.
//! An equivalence holds between all its members, both ways. An event stands for its trigger, and is no relation.

use std::fs;
use std::io::Cursor;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Ids;
use crate::data::document::Draft;
use crate::data::formats::spans::{Characters, Unit};
use crate::data::formats::{Found, Place, Record, Visit};
use crate::data::text::read_at_most;
use crate::data::{Document, Lines, MAX_LINE_BYTES};
use crate::error::InFile;
use crate::{Error, Result};

const MOST_EQUIVALENTS: usize = 64;

pub fn is_brat(path: &Path) -> bool {
    path.is_dir() || is_annotation(path)
}

fn is_annotation(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("ann"))
}

pub fn read(path: &Path, visit: Visit) -> Result<()> {
    let mut files = if path.is_dir() { annotations_under(path)? } else { vec![path.to_owned()] };
    files.sort();
    if files.is_empty() {
        return Err(Error::file(path, "this is a folder with no .ann files of brat's; name the files in it"));
    }
    for (file, number) in files.iter().zip(1..) {
        let mut record = Record::new(Place::Entry(number), read_file(file)?, None);
        let folder = if path.is_dir() { Some(path) } else { path.parent() };
        let name = folder.and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(file);
        record.id = Some(name.with_extension("").to_string_lossy().into());
        visit(record)?;
    }
    Ok(())
}

/// Collections may be nested. Links to folders are not followed, since they may go in a circle.
fn annotations_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let entries = fs::read_dir(folder).in_file(folder)?.flatten();
    for entry in entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(annotations_under(&entry.path())?);
        } else if is_annotation(&entry.path()) {
            files.push(entry.path());
        }
    }
    Ok(files)
}

fn read_file(path: &Path) -> Result<Document> {
    let text_file = path.with_extension("txt");
    if !text_file.is_file() {
        return Err(Error::file(
            path,
            format!("brat's annotations need their text, {}", text_file.display()),
        ));
    }
    let text = String::from_utf8(read_at_most(&text_file, MAX_LINE_BYTES)?).in_file(&text_file)?;
    let lines: Vec<_> =
        Lines::new(Cursor::new(read_at_most(path, MAX_LINE_BYTES)?), path).collect::<Result<_>>()?;
    // An editor or git may have given the text a BOM or other line ends since it was annotated.
    let plain = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    document(&text, &lines, path).or_else(|error| document(&plain, &lines, path).map_err(|_| error))
}

fn document(text: &str, lines: &[(usize, String)], path: &Path) -> Result<Document> {
    let mut reader = Annotations {
        characters: Characters::new(text, Unit::Characters),
        draft: Draft::new(text),
        ids: Ids::default(),
    };
    // A line may refer to a later one. Attributes, notes and normalisations are passed over.
    for kinds in ["T", "E", "R*"] {
        for (number, line) in lines.iter().filter(|(_, line)| line.starts_with(|first| kinds.contains(first)))
        {
            reader.add(line).map_err(|message| Error::line(path, *number, message))?;
        }
    }
    Ok(reader.draft.annotated(true))
}

struct Annotations<'a> {
    characters: Characters<'a>,
    draft: Draft<'a>,
    ids: Ids,
}

impl Annotations<'_> {
    fn add(&mut self, line: &str) -> Found<()> {
        let malformed = || format!("expected an id, a tab and an annotation, but found {line:.60}");
        let mut columns = line.splitn(3, '\t');
        let id = columns.next().unwrap_or_default().trim();
        let annotation = columns.next().ok_or_else(malformed)?.trim();
        let (kind, arguments) = annotation.split_once(' ').unwrap_or((annotation, ""));
        // An argument is ROLE:ID, or only the id.
        let entity = |argument: &str| self.ids.get(argument.rsplit(':').next().unwrap_or_default());
        match id.as_bytes()[0] {
            b'T' => {
                let place = self.place(arguments, columns.next())?;
                self.ids.insert(id, self.draft.entity(vec![place], Some(kind))?)
            }
            b'E' => self.ids.insert(id, entity(kind)?),
            b'R' => {
                let mut arguments: Vec<_> = arguments.split_whitespace().collect();
                arguments.sort_by_key(|argument| argument.starts_with("Arg2:"));
                let [head, tail] = arguments[..] else {
                    return Err("a relation must have two arguments".into());
                };
                self.draft.relate(entity(head)?, kind, entity(tail)?);
                Ok(())
            }
            _ => {
                let members: Vec<_> = arguments.split_whitespace().map(entity).collect::<Found<_>>()?;
                if members.len() > MOST_EQUIVALENTS {
                    return Err(format!("an equivalence may have {MOST_EQUIVALENTS} members"));
                }
                for &head in &members {
                    for &tail in members.iter().filter(|&&tail| tail != head) {
                        self.draft.relate(head, kind, tail);
                    }
                }
                Ok(())
            }
        }
    }

    /// From `START END`, or several of those between semicolons. The name has a space between pieces.
    fn place(&self, offsets: &str, name: Option<&str>) -> Found<Range<usize>> {
        let mut rest = name;
        let mut whole: Option<Range<usize>> = None;
        for piece in offsets.split(';') {
            let numbers =
                piece.split_once(' ').and_then(|(start, end)| start.parse().ok().zip(end.parse().ok()));
            let (start, end): (usize, usize) =
                numbers.ok_or_else(|| format!("expected two offsets, not {piece:?}"))?;
            let own_name = match rest {
                Some(name) if offsets.contains(';') => {
                    let cut =
                        name.char_indices().nth(end.saturating_sub(start)).map_or(name.len(), |(at, _)| at);
                    rest = Some(name[cut..].strip_prefix(' ').unwrap_or(&name[cut..]));
                    Some(&name[..cut])
                }
                name => name,
            };
            let place = self.characters.span(start, Some(end), own_name)?;
            whole = Some(
                whole.map_or(place.clone(), |whole| whole.start.min(place.start)..whole.end.max(place.end)),
            );
        }
        Ok(whole.expect("a split has a piece"))
    }
}
