//! Writing what an encoder has learned, in the layouts that transformers and peft load.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::checkpoint::TokenizerFiles;
use super::trained::SOFT_PROMPTS_NAME;
use super::weights::Weights;
use super::{Encoder, EncoderConfig, NamedTensor, adapter};
use crate::Result;
use crate::data::{read_json, write_atomically, write_json};
use crate::error::InFile;

const SOFT_PROMPTS_FILE: &str = "soft_prompts.safetensors";

impl Encoder {
    /// Writes a PEFT adapter if one trains, and otherwise a whole model. Soft prompts get a file of their own.
    ///
    /// An adapter belongs on the model as it was loaded, other adapters included.
    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).in_file(folder)?;
        let (prompts, tensors): (Vec<_>, Vec<_>) =
            self.tensors()?.into_iter().partition(|tensor| tensor.name == SOFT_PROMPTS_NAME);
        if !prompts.is_empty() {
            NamedTensor::write(&folder.join(SOFT_PROMPTS_FILE), "", &prompts)?;
        }
        if self.config.lora_rank > 0 {
            self.save_adapter(folder, &tensors)
        } else {
            self.save_model(folder, tensors)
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

    fn save_adapter(&self, folder: &Path, tensors: &[NamedTensor]) -> Result<()> {
        // Each module's name from after its layer's number.
        let modules = tensors.iter().filter_map(|tensor| {
            tensor.name.split(".lora_").next()?.rsplit(char::is_numeric).next()?.strip_prefix('.')
        });
        let EncoderConfig { lora_rank, lora_alpha, lora_dropout, .. } = self.config;
        let config = json!({
            "peft_type": "LORA",
            "task_type": "FEATURE_EXTRACTION",
            "base_model_name_or_path": self.checkpoint.base,
            "target_modules": modules.collect::<BTreeSet<_>>(),
            "r": lora_rank,
            "lora_alpha": lora_alpha,
            "lora_dropout": lora_dropout,
        });
        NamedTensor::write(&folder.join(adapter::WEIGHTS_FILE), "base_model.model.", tensors)?;
        write_json(&folder.join(adapter::CONFIG_FILE), &config)
    }

    fn save_model(&self, folder: &Path, trained: Vec<NamedTensor>) -> Result<()> {
        let mut trained: HashMap<_, _> =
            trained.into_iter().map(|tensor| (tensor.name, tensor.values)).collect();
        let original = self.checkpoint.open()?;
        let mut tensors = Vec::new();
        // What did not train is kept too, such as the pooler, but not a task's head.
        for (name, (stored, updates)) in &original.tensors {
            let is_encoder = ["embeddings.", "encoder.", "pooler.", "embed_tokens.", "layers.", "norm."]
                .iter()
                .any(|part| name.starts_with(part));
            if is_encoder && stored.is_float() {
                let mut values = trained.remove(name).unwrap_or_default();
                if values.len() < stored.shape().iter().product() {
                    values.extend(&stored.values::<f32>(updates)?[values.len()..]);
                }
                tensors.push(NamedTensor { name: name.clone(), shape: stored.shape().to_vec(), values });
            }
        }
        NamedTensor::write(&folder.join("model.safetensors"), "", &tensors)?;

        let mut config: Value = read_json(&self.checkpoint.config_file)?;
        if let Some(config) = config.as_object_mut() {
            config.retain(|key, _| !["architectures", "torch_dtype", "dtype"].contains(&key.as_str()));
            config.entry("model_type").or_insert("bert".into());
        }
        write_json(&folder.join("config.json"), &config)?;
        let tokenizer = match &self.checkpoint.tokenizer {
            TokenizerFiles::Json(path) => read_json(path)?,
            TokenizerFiles::Vocabulary { .. } => self.tokenizer.to_json(),
        };
        write_json(&folder.join("tokenizer.json"), &tokenizer)?;
        // transformers takes these from here, whatever tokenizer.json says.
        let normalizer = &tokenizer["normalizer"];
        let settings = json!({"do_lower_case": normalizer["lowercase"] == true, "strip_accents": normalizer["strip_accents"]});
        write_json(&folder.join("tokenizer_config.json"), &settings)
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
