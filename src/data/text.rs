//! Reading text a line at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::error::InFile;
use crate::{Error, Result};

/// The longest line that any input may have.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Opens a file, and unzips it if its name ends in `.gz`.
pub(super) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    let file = File::open(path).in_file(path)?;
    Ok(if path.extension().is_some_and(|extension| extension == "gz") {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    })
}

/// A file's bytes, unzipped. One with more than `most` is refused.
pub(super) fn read_at_most(path: &Path, most: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take((most as u64).saturating_add(1)).read_to_end(&mut bytes).in_file(path)?;
    if bytes.len() > most {
        return Err(Error::file(path, format!("it is larger than {} MiB", most >> 20)));
    }
    Ok(bytes)
}

/// UTF-8 without its BOM, or UTF-16 that has one as UTF-8.
pub(super) fn decode(reader: impl Read + Send + 'static) -> Box<dyn BufRead + Send> {
    Box::new(BufReader::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader),
    ))
}

/// The lines that are not blank, with their numbers from 1. Reads UTF-8, and UTF-16 that has a BOM.
pub struct Lines {
    reader: Box<dyn BufRead + Send>,
    path: PathBuf,
    number: usize,
    after_cr: bool,
    /// What stood between the latest line and the one before.
    break_before: &'static str,
    /// The next line, if it has been looked at.
    peeked: Option<String>,
}

impl Lines {
    /// The lines of a file.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(open(path)?, path))
    }

    /// The lines of a stream, which errors call `name`.
    pub fn new(reader: impl Read + Send + 'static, name: &Path) -> Self {
        Self {
            reader: decode(reader),
            path: name.to_owned(),
            number: 0,
            after_cr: false,
            break_before: "",
            peeked: None,
        }
    }

    /// What errors call them.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds the next line to `text` as it is written, with the break before it. False at the end.
    pub(super) fn append_next(&mut self, text: &mut String) -> Result<bool> {
        let next = self.read_text()?;
        next.iter().for_each(|line| text.extend([self.break_before, line]));
        Ok(next.is_some())
    }

    /// The next line, blank or not, which is then read again.
    pub(super) fn peek(&mut self) -> Result<Option<&str>> {
        self.peeked = self.read_text()?;
        Ok(self.peeked.as_deref())
    }

    fn read(&mut self) -> Result<Option<(usize, String)>> {
        while let Some(line) = self.read_text()? {
            if !line.trim().is_empty() {
                return Ok(Some((self.number, line)));
            }
        }
        Ok(None)
    }

    fn read_text(&mut self) -> Result<Option<String>> {
        if self.peeked.is_some() {
            return Ok(self.peeked.take());
        }
        let Some(bytes) = self.read_bytes()? else { return Ok(None) };
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.map(Some).ok_or_else(|| self.refuse("this is not UTF-8 text; save the file as UTF-8"))
    }

    /// The next line without its end, which is LF, CRLF or CR.
    fn read_bytes(&mut self) -> Result<Option<Vec<u8>>> {
        self.number += 1;
        self.break_before = if self.after_cr { "\r" } else { "\n" };
        let mut line = Vec::new();
        loop {
            let buffer = self.reader.fill_buf().in_file(&self.path)?;
            if buffer.is_empty() {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
            let start = usize::from(self.after_cr && buffer[0] == b'\n');
            if start == 1 {
                self.break_before = "\r\n";
            }
            let end = (start..buffer.len()).find(|&at| matches!(buffer[at], b'\n' | b'\r'));
            line.extend(&buffer[start..end.unwrap_or(buffer.len())]);
            self.after_cr = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.reader.consume(used);
            if line.len() > MAX_LINE_BYTES {
                return Err(self.refuse("the line is longer than 1 MiB"));
            }
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }

    fn refuse(&self, message: &str) -> Error {
        Error::line(&self.path, self.number, message)
    }
}

impl Iterator for Lines {
    type Item = Result<(usize, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
