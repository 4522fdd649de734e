//! The files of a model or an adapter, in a folder or on the Hugging Face Hub.

use std::path::{Path, PathBuf};

use super::hub::{Hub, Locate, Progress};
use crate::error::InFile;
use crate::{Error, Result};

pub struct Files<'a> {
    /// The Hub id, or the folder's absolute path.
    pub name: String,
    locate: Locate<'a>,
    is_from_hub: bool,
}

impl Files<'_> {
    /// Gives `gather` the files of a folder or, failing that, of a Hub id: the cached ones if they are enough.
    pub fn with<T>(source: &str, progress: &Progress, gather: impl Fn(&Files) -> Result<T>) -> Result<T> {
        if Path::new(source).is_dir() {
            return Self::in_folder(source.as_ref(), "", gather);
        }
        Hub::new(source, progress.clone())?
            .with_files(|locate| gather(&Files { name: source.into(), locate, is_from_hub: true }))
    }

    /// Gives it those of a folder whose names have this prefix.
    pub fn in_folder<T>(folder: &Path, prefix: &str, gather: impl Fn(&Files) -> Result<T>) -> Result<T> {
        let folder = folder.canonicalize().in_file(folder)?;
        let locate =
            |file: &str| Ok(Some(folder.join(format!("{prefix}{file}"))).filter(|path| path.is_file()));
        gather(&Files { name: folder.to_string_lossy().into_owned(), locate: &locate, is_from_hub: false })
    }

    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        (self.locate)(file)
    }

    /// The cache keeps each commit's files in a folder that is named after it.
    pub fn commit_of(&self, file: &Path) -> Option<String> {
        let snapshot = file.parent().filter(|_| self.is_from_hub)?;
        Some(snapshot.file_name()?.to_string_lossy().into_owned())
    }

    pub fn require(&self, file: &str, advice: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| self.lacks(&format!("{file}{advice}")))
    }

    pub fn lacks(&self, what: &str) -> Error {
        Error::Model(format!("{} has no {what}", self.name))
    }
}
