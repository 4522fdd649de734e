//! Writing what an encoder has learned, in the layouts that transformers and peft load.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::tokenizer_files::{JSON_FILE, SETTINGS_FILE};
use super::trained::SOFT_PROMPTS_NAME;
use super::weights::Weights;
use super::{Encoder, EncoderConfig, Head, NamedTensor, adapter};
use crate::Result;
use crate::data::{read_json, write_atomically, write_json};
use crate::error::InFile;

const SOFT_PROMPTS_FILE: &str = "soft_prompts.safetensors";

impl Encoder {
    /// Writes a PEFT adapter if one trains, and otherwise a whole model. Soft prompts get a file of their own.
    ///
    /// An adapter belongs on the model as it was loaded, other adapters included.
    pub fn save(&self, folder: &Path) -> Result<()> {
        self.save_with_head(folder, None)
    }

    pub(super) fn save_with_head(&self, folder: &Path, head: Option<Head>) -> Result<()> {
        fs::create_dir_all(folder).in_file(folder)?;
        let (prompts, tensors): (Vec<_>, Vec<_>) =
            self.tensors()?.into_iter().partition(|tensor| tensor.name == SOFT_PROMPTS_NAME);
        if !prompts.is_empty() {
            NamedTensor::write(&folder.join(SOFT_PROMPTS_FILE), "", &prompts)?;
        }
        if self.config.lora_rank > 0 {
            self.save_adapter(folder, &tensors, head)
        } else {
            self.save_model(folder, tensors, head.is_some())
        }
    }

    /// Takes up the adapter and the soft prompts that [`save`](Self::save) wrote, so that they can train on.
    pub fn restore(&mut self, folder: &Path) -> Result<()> {
        let wanted = [
            (SOFT_PROMPTS_FILE, self.trained.soft_prompts().is_some()),
            (adapter::WEIGHTS_FILE, self.config.lora_rank > 0),
        ];
        let files: Vec<_> =
            wanted.iter().filter(|(_, wanted)| *wanted).map(|(file, _)| folder.join(file)).collect();
        self.trained.restore(&Weights::open(&folder.to_string_lossy(), &files)?)
    }

    fn save_adapter(&self, folder: &Path, tensors: &[NamedTensor], head: Option<Head>) -> Result<()> {
        // Each module's name from after its layer's number.
        let modules = tensors.iter().filter_map(|tensor| {
            tensor.name.split(".lora_").next()?.rsplit(char::is_numeric).next()?.strip_prefix('.')
        });
        let EncoderConfig { lora_rank, lora_alpha, lora_dropout, .. } = self.config;
        // A head is frozen under an adapter. Naming its task would have peft look for it in the adapter.
        let (task, prefix) = match head {
            Some(_) => (None, self.checkpoint.family.prefix),
            None => (Some("FEATURE_EXTRACTION"), ""),
        };
        let config = json!({
            "peft_type": "LORA",
            "task_type": task,
            "base_model_name_or_path": self.checkpoint.base,
            "target_modules": modules.collect::<BTreeSet<_>>(),
            "r": lora_rank,
            "lora_alpha": lora_alpha,
            "lora_dropout": lora_dropout,
        });
        NamedTensor::write(
            &folder.join(adapter::WEIGHTS_FILE),
            &format!("base_model.model.{prefix}"),
            tensors,
        )?;
        write_json(&folder.join(adapter::CONFIG_FILE), &config)
    }

    fn save_model(&self, folder: &Path, trained: Vec<NamedTensor>, has_head: bool) -> Result<()> {
        let mut trained: HashMap<_, _> =
            trained.into_iter().map(|tensor| (tensor.name, tensor.values)).collect();
        let original = self.checkpoint.open()?;
        let mut tensors = Vec::new();
        let family = self.checkpoint.family;
        // What did not train is kept too, such as the pooler, but not a head that was not loaded.
        for (name, (stored, updates)) in &original.tensors {
            let is_encoder = family.parts.iter().any(|part| name.starts_with(part));
            if (is_encoder || trained.contains_key(name)) && stored.is_float() {
                let prefix = if is_encoder && has_head { family.prefix } else { "" };
                let mut values = trained.remove(name).unwrap_or_default();
                if values.len() < stored.shape().iter().product() {
                    values.extend(&stored.values::<f32>(updates)?[values.len()..]);
                }
                tensors.push(NamedTensor {
                    name: format!("{prefix}{name}"),
                    shape: stored.shape().to_vec(),
                    values,
                });
            }
        }
        NamedTensor::write(&folder.join("model.safetensors"), "", &tensors)?;

        let mut config: Value = read_json(&self.checkpoint.config_file)?;
        if let Some(config) = config.as_object_mut() {
            config.retain(|key, _| match key.as_str() {
                "torch_dtype" | "dtype" => false,
                "architectures" => has_head,
                _ => true,
            });
            config.entry("model_type").or_insert("bert".into());
        }
        write_json(&folder.join("config.json"), &config)?;
        self.save_tokenizer(folder)
    }

    fn save_tokenizer(&self, folder: &Path) -> Result<()> {
        let tokenizer = self.tokenizer.to_json();
        write_json(&folder.join(JSON_FILE), &tokenizer)?;
        let mut settings = self.checkpoint.tokenizer.read_settings()?.0;
        // transformers takes these from the settings, whatever tokenizer.json says.
        let normalizer = &tokenizer["normalizer"];
        if normalizer["type"] == "BertNormalizer" && settings.is_object() {
            settings["do_lower_case"] = normalizer["lowercase"].clone();
            settings["strip_accents"] = normalizer["strip_accents"].clone();
        }
        write_json(&folder.join(SETTINGS_FILE), &settings)
    }
}

impl NamedTensor {
    /// Writes f32 tensors as safetensors, with `prefix` before each name.
    pub(crate) fn write(path: &Path, prefix: &str, tensors: &[Self]) -> Result<()> {
        let views = tensors.iter().map(|Self { name, shape, values }| {
            let view = TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values));
            (format!("{prefix}{name}"), view.expect("a tensor has as many values as its shape says"))
        });
        let format = HashMap::from([("format".into(), "pt".into())]);
        write_atomically(path, &safetensors::serialize(views, Some(format)).in_file(path)?)
    }

    /// One tensor of a file, which must have `shape` if that is given.
    pub(crate) fn read(path: &Path, name: &str, shape: Option<&[usize]>) -> Result<Self> {
        let file = Weights::open(&path.to_string_lossy(), &[path.to_owned()])?;
        let shape = shape.or(file.tensors.get(name).map(|(stored, _)| stored.shape())).unwrap_or_default();
        Ok(Self { name: name.into(), shape: shape.into(), values: file.values(name, shape)?.into_owned() })
    }
}
