//! PEFT LoRA adapters, and merging them into a model's weights.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::config_file::ConfigFile;
use super::files::Files;
use super::models::canonical;
use super::weights::{Stored, Weights};
use crate::data::read_json;
use crate::engine::{Matrix, Start};
use crate::error::InFile;
use crate::{Error, Result};

pub const CONFIG_FILE: &str = "adapter_config.json";
pub const WEIGHTS_FILE: &str = "adapter_model.safetensors";

/// Modules that come after the last states, and so cannot change a vector.
const TASK_HEADS: [&str; 6] = ["lm_head.", "score.", "classifier.", "cls.", "qa_outputs.", "pooler."];

#[derive(Clone, Debug)]
pub struct Adapter {
    pub name: String,
    pub config_file: PathBuf,
    pub weights: PathBuf,
    config: AdapterConfig,
    /// Module names, and the α that they have instead of the usual one.
    alphas: Vec<(Regex, f32)>,
}

#[derive(Clone, Debug, Deserialize)]
struct AdapterConfig {
    lora_alpha: f32,
    #[serde(default)]
    use_rslora: bool,
    alpha_pattern: Option<Map<String, Value>>,
}

impl Adapter {
    pub fn gather(files: &Files) -> Result<Self> {
        let path = files.require(CONFIG_FILE, "")?;
        let file = ConfigFile { json: read_json(&path)?, path: &path, model: &files.name };
        file.only("peft_type", "LORA")?;
        file.only("use_qalora", false)?;
        for variant in
            ["alora_invocation_tokens", "layer_replication", "use_bdlora", "arrow_config", "kasa_config"]
        {
            file.only(variant, Value::Null)?;
        }
        // These change the base's weights when training starts, and the adapter does not say how.
        let start = &file.json["init_lora_weights"];
        if ["pissa", "olora", "corda", "loftq", "lora_ga", "astra"]
            .iter()
            .any(|kind| start.as_str().is_some_and(|start| start.starts_with(kind)))
        {
            return Err(file.refuse(
                "init_lora_weights",
                start,
                "such adapters once peft has converted them to plain LoRA",
            ));
        }
        let config = AdapterConfig::deserialize(&file.json).in_file(&path)?;
        let alphas = config.alpha_pattern.iter().flatten().map(|(pattern, alpha)| {
            Ok((
                Regex::new(&format!(r"^(.*\.)?({pattern})$")).in_file(&path)?,
                f32::deserialize(alpha).in_file(&path)?,
            ))
        });
        let alphas = alphas.collect::<Result<_>>()?;
        let advice = "; peft's save_pretrained writes one from older formats";
        Ok(Self {
            name: files.name.clone(),
            config_file: path.clone(),
            weights: files.require(WEIGHTS_FILE, advice)?,
            config,
            alphas,
        })
    }

    /// Every tensor of the adapter must find its place in the model.
    pub fn merge_into(&self, weights: &mut Weights) -> Result<()> {
        let mut factors: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for stored in Stored::all(&self.weights)? {
            let name = canonical(&stored.name).replace(".base_layer.", ".");
            let factor = name.split_once(".lora_");
            let target = factor.map_or(name.clone(), |(module, _)| format!("{module}.weight"));
            let Some(entry) = weights.tensors.get_mut(&target) else {
                if TASK_HEADS.iter().any(|head| name.starts_with(head)) {
                    continue;
                }
                return Err(
                    stored.refuse("matches no weight of the model; was this adapter made for another one?")
                );
            };
            match factor {
                Some((_, role)) => factors
                    .entry(target)
                    .or_default()
                    .push((role.trim_end_matches(".weight").to_owned(), stored)),
                // A module that was trained whole.
                None => *entry = (stored, Vec::new()),
            }
        }
        for (target, factors) in factors {
            let (base, updates) = weights.tensors.get_mut(&target).expect("it was found above");
            updates.push(self.update(base.shape(), factors)?);
        }
        Ok(())
    }

    /// `factors` are one module's tensors with their roles, in the order of their names.
    fn update(&self, shape: &[usize], factors: Vec<(String, Stored)>) -> Result<Update> {
        let (roles, mut tensors): (Vec<_>, Vec<_>) = factors.into_iter().unzip();
        let is_embedding = roles == ["embedding_A", "embedding_B"];
        let magnitude = (roles == ["A", "B", "magnitude_vector"]).then(|| tensors.remove(2));
        if !(is_embedding || magnitude.is_some() || roles == ["A", "B"]) {
            return Err(
                tensors[0].refuse(format!("is unmatched: its module has {roles:?}, and not one A and one B"))
            );
        }
        let b = tensors.remove(1);
        let a = tensors.remove(0);
        let rank = a.shape().first().copied().unwrap_or(0);
        let fits = match *shape {
            [rows, cols] if is_embedding => a.shape() == [rank, rows] && b.shape() == [cols, rank],
            [rows, cols] => {
                a.shape() == [rank, cols]
                    && b.shape() == [rows, rank]
                    && magnitude.iter().all(|m| m.shape() == [rows])
            }
            _ => false,
        };
        if !fits || rank == 0 {
            return Err(a.refuse(format!(
                "and its B have shapes {:?} and {:?}, which do not fit a weight of {shape:?}",
                a.shape(),
                b.shape()
            )));
        }
        let module =
            a.name.trim_start_matches("base_model.model.").split(".lora_").next().unwrap_or_default();
        let alpha = self
            .alphas
            .iter()
            .find(|(pattern, _)| pattern.is_match(module))
            .map_or(self.config.lora_alpha, |found| found.1);
        let scale = alpha / if self.config.use_rslora { (rank as f32).sqrt() } else { rank as f32 };
        Ok(Update { a, b, magnitude, is_embedding, scale })
    }
}

/// What one adapter adds to one matrix.
pub struct Update {
    a: Stored,
    b: Stored,
    /// DoRA's length for each row.
    magnitude: Option<Stored>,
    is_embedding: bool,
    scale: f32,
}

pub struct LoadedUpdate<'a> {
    update: &'a Update,
    a: Vec<f32>,
    b: Cow<'a, [f32]>,
    magnitude: Option<Cow<'a, [f32]>>,
}

impl Update {
    pub fn load(&self) -> Result<LoadedUpdate<'_>> {
        let a = self.a.values::<f32>(&[])?.iter().map(|value| value * self.scale).collect();
        let magnitude = self.magnitude.as_ref().map(|magnitude| magnitude.values(&[])).transpose()?;
        Ok(LoadedUpdate { update: self, a, b: self.b.values(&[])?, magnitude })
    }
}

impl LoadedUpdate<'_> {
    /// `weights` are whole rows of the matrix, from row `top`.
    pub fn apply(&self, weights: &mut [f32], top: usize) {
        let (&[rank, inputs], outputs) = (self.update.a.shape(), self.update.b.shape()[0]) else {
            unreachable!("A is a matrix")
        };
        let cols = if self.update.is_embedding { outputs } else { inputs };
        let rows = weights.len() / cols;
        let (left, right) = if self.update.is_embedding {
            (
                Matrix::strided(&self.a[top..], rank, rows, inputs).transposed(),
                Matrix::new(&self.b, cols, rank).transposed(),
            )
        } else {
            (Matrix::new(&self.b[top * rank..], rows, rank), Matrix::new(&self.a, rank, cols))
        };
        left.multiply_onto(right, weights, cols, Start::Out);
        for (row, length) in weights.chunks_mut(cols).zip(self.magnitude.iter().flat_map(|all| &all[top..])) {
            let factor = length / row.iter().map(|weight| weight * weight).sum::<f32>().sqrt();
            row.iter_mut().for_each(|weight| *weight *= factor);
        }
    }
}

/// Whether a folder holds an adapter, where a model was expected.
pub fn mistaken_for_model(folder: &Path) -> Option<Error> {
    let is_adapter = folder.join(CONFIG_FILE).is_file() && !folder.join("config.json").is_file();
    is_adapter.then(|| {
        Error::Model(format!(
            "{} is an adapter; give it to --adapter, and its base to --model",
            folder.display()
        ))
    })
}
