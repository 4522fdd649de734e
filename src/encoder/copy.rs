//! A checkpoint's files, its adapters' and its preset, in one flat folder that needs nothing else.

use std::fs::File;
use std::io;
use std::path::Path;

use serde_json::json;

use super::Checkpoint;
use super::adapter::{self, Adapter};
use super::files::Files;
use super::tokenizer_files::SETTINGS_FILE;
use super::weight_file::is_pytorch;
use crate::Result;
use crate::data::{read_json, replace_file, write_json};
use crate::error::InFile;

const PRESET_FILE: &str = "preset.json";

fn adapter_prefix(index: usize) -> String {
    format!("merged-{index}-")
}

impl Checkpoint {
    pub(crate) fn copy_to(&self, folder: &Path) -> Result<()> {
        let copy = |from: &Path, name: &str| {
            let mut source = File::open(from).in_file(from)?;
            let path = folder.join(name);
            replace_file(&path, |partial| {
                File::create(partial)
                    .and_then(|mut file| io::copy(&mut source, &mut file))
                    .map(drop)
                    .in_file(&path)
            })
        };
        copy(&self.config_file, "config.json")?;
        copy(&self.tokenizer.path, self.tokenizer.name)?;
        self.tokenizer.settings.iter().try_for_each(|settings| copy(settings, SETTINGS_FILE))?;
        let has_pickles = self.weights.iter().any(|path| is_pytorch(path));
        let [stem, extension] = if has_pickles { ["pytorch_model", "bin"] } else { ["model", "safetensors"] };
        let mut weight_map = json!({});
        for (index, path) in self.weights.iter().enumerate() {
            let shard = format!("{stem}-{index}.{extension}");
            copy(path, &shard)?;
            super::weights::Stored::all(path)?
                .into_iter()
                .for_each(|stored| weight_map[stored.name] = json!(shard));
        }
        write_json(
            &folder.join(format!("{stem}.{extension}.index.json")),
            &json!({"metadata": {}, "weight_map": weight_map}),
        )?;
        for (index, Adapter { config_file, weights, .. }) in self.adapters.iter().enumerate() {
            copy(config_file, &(adapter_prefix(index) + adapter::CONFIG_FILE))?;
            copy(weights, &(adapter_prefix(index) + adapter::WEIGHTS_FILE))?;
        }
        self.preset.iter().try_for_each(|preset| write_json(&folder.join(PRESET_FILE), preset))
    }

    /// Opens such a copy, or any model's folder.
    pub(crate) fn from_copy(folder: &Path) -> Result<Self> {
        let prefixes = (0..)
            .map(adapter_prefix)
            .take_while(|prefix| folder.join(prefix.clone() + adapter::CONFIG_FILE).is_file());
        let preset = Some(folder.join(PRESET_FILE)).filter(|path| path.is_file());
        Ok(Self {
            adapters: prefixes
                .map(|prefix| Files::in_folder(folder, &prefix, Adapter::gather))
                .collect::<Result<_>>()?,
            preset: preset.map(|path| read_json(&path)).transpose()?,
            ..Files::in_folder(folder, "", Self::gather)?
        })
    }
}
