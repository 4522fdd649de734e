//! One model's part of the cache that Python's `huggingface_hub` keeps.
//!
//! `blobs/ETAG` holds a file, `snapshots/COMMIT/NAME` links to it, and `refs/REVISION` names the commit of a branch or tag.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::data::{replace_file, write_atomically};
use crate::error::InFile;

pub struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, id: &str) -> Self {
        let name = format!("models--{}", id.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn commit(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.into());
        }
        Some(fs::read_to_string(self.folder.join("refs").join(revision)).ok()?.trim().to_owned())
    }

    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if is_commit(revision) {
            return Ok(());
        }
        write_atomically(&self.folder.join("refs").join(revision), commit.as_bytes())
    }

    pub fn snapshot_file(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(name)
    }

    /// The empty file which records that a commit has no file of this name.
    pub fn absence_marker(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(name)
    }

    pub fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    /// The file that is locked while this blob downloads.
    pub fn lock_file(&self, etag: &str) -> Result<File> {
        for folder in [&self.locks, &self.folder.join("blobs")] {
            fs::create_dir_all(folder).in_file(folder)?;
        }
        let path = self.locks.join(format!("{etag}.lock"));
        // A colleague's lock file may be read-only to us, and can still be locked.
        let opened = File::options().create(true).append(true).open(&path);
        opened.or_else(|error| File::open(&path).map_err(|_| error)).in_file(&path)
    }

    /// Puts a blob in a snapshot: as a link, or where there are none as a copy.
    pub fn link(&self, etag: &str, file: &Path) -> Result<()> {
        replace_file(file, |partial| {
            fs::remove_file(partial).in_file(file)?;
            symlink(&Path::new("../../blobs").join(etag), partial)
                .or_else(|_| fs::copy(self.blob(etag), partial).map(drop))
                .in_file(file)
        })
    }
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(unix)]
fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
fn symlink(_target: &Path, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
