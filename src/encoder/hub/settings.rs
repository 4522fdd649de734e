//! The environment variables of Python's `huggingface_hub`, read as it reads them.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

pub struct Settings {
    pub endpoint: String,
    pub cache: PathBuf,
    pub token: Option<String>,
    pub is_offline: bool,
    /// How long the server may be silent when it is asked about a file.
    pub asking_patience: Duration,
    /// The same while it sends one.
    pub sending_patience: Duration,
}

impl Settings {
    pub fn from_environment() -> Self {
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| expand("~/.cache"));
        let home = path("HF_HOME").unwrap_or(caches.join("huggingface"));
        let cache = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
        let token_file = path("HF_TOKEN_PATH").unwrap_or(home.join("token"));
        let token = text("HF_TOKEN").or_else(|| fs::read_to_string(token_file).ok());
        let token = token.map(|token| token.trim().to_owned());
        let endpoint = text("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        Self {
            endpoint: endpoint.trim_end_matches('/').into(),
            cache: cache.unwrap_or(home.join("hub")),
            token: token.filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            is_offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            asking_patience: seconds("HF_HUB_ETAG_TIMEOUT"),
            sending_patience: seconds("HF_HUB_DOWNLOAD_TIMEOUT"),
        }
    }
}

fn text(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

fn is_on(variable: &str) -> bool {
    text(variable).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

fn seconds(variable: &str) -> Duration {
    let given = text(variable).and_then(|value| value.parse::<u32>().ok());
    Duration::from_secs(given.filter(|&seconds| seconds > 0).unwrap_or(10).into())
}

fn path(variable: &str) -> Option<PathBuf> {
    text(variable).map(|value| expand(&value))
}

/// No shell has expanded `~` or `$USER` in a value from a job's file or a container's.
fn expand(path: &str) -> PathBuf {
    let home = || Some(env::home_dir()?.to_string_lossy().into_owned());
    shellexpand::full_with_context_no_errors(path, home, |variable| env::var(variable).ok()).as_ref().into()
}
