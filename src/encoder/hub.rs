//! One model's files on the Hugging Face Hub.

use std::path::PathBuf;
use std::sync::Arc;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};

use crate::{Error, Result};

/// Is told the bytes done and in all.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

pub struct Hub {
    id: String,
    repository: HFRepositorySync<RepoTypeModel>,
    progress: Reporter,
}

impl Hub {
    pub fn new(id: &str, progress: Progress) -> Result<Self> {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !id.splitn(2, '/').all(is_name) {
            return Err(Error::Model(format!("{id} is neither a folder nor a Hub id")));
        }
        let (owner, name) = hf_hub::split_id(id);
        let repository = HFClientSync::new().map_err(|error| Error::download(id, &error))?.model(owner, name);
        Ok(Self { id: id.to_owned(), repository, progress: Reporter(progress) })
    }

    /// Looks only in the cache. `None` means that the Hub is known not to have the file.
    pub fn cached(&self, file: &str) -> Result<Option<PathBuf>> {
        self.explain(file, self.repository.download_file().filename(file).local_files_only(true).send())
    }

    pub fn download(&self, file: &str) -> Result<Option<PathBuf>> {
        self.explain(
            file,
            self.repository.download_file().filename(file).progress(self.progress.clone()).send(),
        )
    }

    fn explain(&self, file: &str, outcome: Result<PathBuf, HFError>) -> Result<Option<PathBuf>> {
        let id = &self.id;
        match outcome {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) if !["config.json", "adapter_config.json"].contains(&file) => {
                Ok(None)
            }
            Err(
                HFError::EntryNotFound { .. }
                | HFError::RepoNotFound { .. }
                | HFError::AuthRequired { .. }
                | HFError::Forbidden { .. },
            ) => Err(Error::Download(format!(
                "{id} is not a folder, and the Hub will not serve its {file}; check the name, and if it is gated, \
                 accept its licence at https://huggingface.co/{id} and set HF_TOKEN"
            ))),
            Err(error) => Err(Error::download(&format!("{file} of {id}"), &error)),
        }
    }
}

#[derive(Clone)]
struct Reporter(Progress);

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| (self.0)(file.bytes_completed, file.total_bytes));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => {
                (self.0)(*bytes_completed, *total_bytes);
            }
            _ => {}
        }
    }
}
