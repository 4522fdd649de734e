//! The families of models. Each has one file, which states its tensors' names, its embedding and its layer.

mod bert;
mod decoder_config;
mod distilbert;
mod llama;
mod modernbert;
mod qwen;
mod roberta;

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::builder::Builder;
use super::config_file::ConfigFile;
use super::model::{Model, Stage};
use super::word_head::WordHeadNames;
use super::{Head, SOFT_PROMPTS};
use crate::data::read_json;
use crate::{Error, Result};

const FAMILIES: [&Family; 6] = [
    &bert::FAMILY,
    &roberta::FAMILY,
    &distilbert::FAMILY,
    &modernbert::FAMILY,
    &llama::FAMILY,
    &qwen::FAMILY,
];

/// The longest sequence that relata gives a model with RoPE, whatever its context.
const MAX_ROTARY_TOKENS: usize = 4096;

#[derive(Debug)]
pub struct Family {
    /// The values of `model_type` that it covers.
    types: &'static [&'static str],
    /// What transformers puts before the encoder's tensors in a model with a head.
    pub prefix: &'static str,
    /// How the names of the encoder's tensors start, after that prefix.
    pub parts: &'static [&'static str],
    pub word_head: Option<WordHeadNames>,
    read: fn(&ConfigFile) -> Result<Arc<dyn Architecture>>,
}

/// One model's sizes, from which its family builds it.
pub trait Architecture: Debug + Send + Sync {
    fn outline(&self) -> Outline;

    fn load(&self, builder: &mut Builder) -> Result<Model>;

    /// What comes between the last states and a task's logits.
    fn load_head(&self, _head: Head, builder: &mut Builder) -> Result<HeadLayers> {
        let model = &builder.config.model;
        Err(Error::Model(format!("{model} is a decoder, and relata loads the task heads of encoders only")))
    }
}

/// What the rest of relata needs to know of a model before it is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Outline {
    pub width: usize,
    pub vocabulary: usize,
    pub max_tokens: usize,
    pub norm_epsilon: f32,
    pub is_decoder: bool,
    pub is_causal: bool,
    /// Whether its head for sequences reads their mean, and not their first token.
    pub classifies_mean: bool,
}

impl Outline {
    /// How many token ids there are, soft prompts included.
    pub fn ids(&self) -> usize {
        self.vocabulary + if self.is_decoder { 0 } else { SOFT_PROMPTS }
    }
}

pub struct HeadLayers {
    pub hidden: Option<Stage>,
    /// The name of the dense layer that gives the logits.
    pub output: &'static str,
}

pub fn read(path: &Path, model: &str) -> Result<(&'static Family, Arc<dyn Architecture>)> {
    let file = ConfigFile { json: read_json(path)?, path, model };
    file.only("quantization_config", Value::Null)?;
    // The first BERT checkpoints name no type.
    let kind = file.json["model_type"].as_str().unwrap_or("bert");
    let Some(family) = FAMILIES.into_iter().find(|family| family.types.contains(&kind)) else {
        let known: Vec<_> = FAMILIES.iter().flat_map(|family| family.types).copied().collect();
        return Err(file.refuse("model_type", &file.json["model_type"], &known.join(", ")));
    };
    Ok((family, (family.read)(&file)?))
}

/// peft and task heads each wrap a model in a prefix, and the first BERTs keep TensorFlow's names for norms.
pub fn canonical(name: &str) -> String {
    let unwrapped = name.trim_start_matches("base_model.").trim_start_matches("model.");
    let bare = FAMILIES.iter().find_map(|family| unwrapped.strip_prefix(family.prefix)).unwrap_or(unwrapped);
    bare.replace(".gamma", ".weight").replace(".beta", ".bias")
}
