//! Qwen2 and Qwen3: Llama, with biases on queries, keys and values, or with a norm on each head of queries and keys.

use std::sync::Arc;

use serde_json::json;

use super::decoder_config::DecoderConfig;
use super::llama::{self, Decoder};
use super::{Architecture, Family};
use crate::Result;
use crate::encoder::config_file::ConfigFile;

pub const FAMILY: Family = Family { types: &["qwen2", "qwen3"], read, ..llama::FAMILY };

fn read(file: &ConfigFile) -> Result<Arc<dyn Architecture>> {
    file.only("use_sliding_window", false)?;
    let is_third = file.json["model_type"] == "qwen3";
    let defaults = json!({
        "vocab_size": 151_936, "intermediate_size": 22_016, "num_key_value_heads": 32,
        "head_dim": is_third.then_some(128), "max_position_embeddings": 32_768,
    });
    let config = DecoderConfig::read(file, &defaults)?;
    Ok(Arc::new(Decoder { config, window: None, has_qkv_bias: !is_third, has_head_norm: is_third }))
}
