//! Reading text a line at a time, and writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::InFile;
use crate::{Error, Result};

/// The longest line that any input may have.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// The lines that are not blank, with their numbers from 1. Reads UTF-8, and UTF-16 that has a BOM.
pub struct Lines {
    reader: Box<dyn BufRead>,
    path: PathBuf,
    number: usize,
}

impl Lines {
    /// The lines of a file.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(File::open(path).in_file(path)?, path))
    }

    /// The lines of a stream, which errors call `name`.
    pub fn new(reader: impl Read + 'static, name: &Path) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        Self { reader: Box::new(BufReader::new(decoded)), path: name.to_owned(), number: 0 }
    }

    fn read(&mut self) -> Result<Option<(usize, String)>> {
        loop {
            let mut bytes = Vec::new();
            self.number += 1;
            let mut limited = self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 2);
            if limited.read_until(b'\n', &mut bytes).in_file(&self.path)? == 0 {
                return Ok(None);
            }
            let refuse = |message: &str| Error::line(&self.path, self.number, message);
            if bytes.len() > MAX_LINE_BYTES + usize::from(bytes.ends_with(b"\n")) {
                return Err(refuse("the line is longer than 1 MiB"));
            }
            let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
            let line = text.ok_or_else(|| refuse("this is not UTF-8 text; save the file as UTF-8"))?;
            let line = line.trim_end_matches(['\r', '\n']);
            if line.contains('\r') {
                return Err(refuse(
                    "a carriage return stands inside the line; save the file with LF or CRLF line ends",
                ));
            }
            if !line.trim().is_empty() {
                return Ok(Some((self.number, line.to_owned())));
            }
        }
    }
}

impl Iterator for Lines {
    type Item = Result<(usize, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Replaces `path` so that a crash or a full disk leaves the old file or the new one, whole.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().expect("a file has a folder");
    fs::create_dir_all(folder).in_file(folder)?;
    // `create_new` gives the usual permissions; tempfile's own would hide the file from colleagues.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).in_file(folder)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).in_file(path)?;
    file.persist(path).map(drop).in_file(path)
}
