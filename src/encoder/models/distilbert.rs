//! DistilBERT (Sanh et al., 2019): BERT under other names, without token types.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::bert::{self, Bert, Names, Sizes};
use super::{Architecture, Family};
use crate::Result;
use crate::encoder::config_file::ConfigFile;
use crate::encoder::word_head::WordHeadNames;
use crate::engine::Activation;

pub const FAMILY: Family = Family {
    types: &["distilbert"],
    prefix: "distilbert.",
    parts: &["embeddings.", "transformer."],
    word_head: Some(WordHeadNames {
        dense: "vocab_transform",
        norm: "vocab_layer_norm",
        words: bert::WORDS,
        word_bias: "vocab_projector.bias",
    }),
    read,
};

const NAMES: Names = Names {
    layers: "transformer.layer",
    qkv: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    up: "ffn.lin1",
    down: "ffn.lin2",
    final_norm: "output_layer_norm",
    sequence_hidden: "pre_classifier",
    sequence_activation: Activation::Relu,
    sequence_output: "classifier",
};

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    dim: usize,
    n_layers: usize,
    n_heads: usize,
    hidden_dim: usize,
    max_position_embeddings: usize,
}

fn read(file: &ConfigFile) -> Result<Arc<dyn Architecture>> {
    file.only("activation", "gelu")?;
    let config: Config = file.over_defaults(json!({
        "vocab_size": 30_522, "dim": 768, "n_layers": 6, "n_heads": 12, "hidden_dim": 3072,
        "max_position_embeddings": 512,
    }))?;
    let sizes = Sizes {
        vocab_size: config.vocab_size,
        hidden_size: config.dim,
        num_hidden_layers: config.n_layers,
        num_attention_heads: config.n_heads,
        intermediate_size: config.hidden_dim,
        max_position_embeddings: config.max_position_embeddings,
        type_vocab_size: 0,
        layer_norm_eps: 1e-12,
    };
    let mut model = Bert::new(sizes, &NAMES, file)?;
    model.drops_attention_output = false;
    Ok(Arc::new(model))
}
