//! RoBERTa (Liu et al., 2019) and XLM-R (Conneau et al., 2020): BERT, with positions that start after the padding's.

use std::sync::Arc;

use super::bert::{self, Bert, Names, Sizes};
use super::{Architecture, Family};
use crate::Result;
use crate::encoder::config_file::ConfigFile;
use crate::encoder::word_head::WordHeadNames;

pub const FAMILY: Family = Family {
    types: &["roberta", "xlm-roberta"],
    prefix: "roberta.",
    parts: bert::FAMILY.parts,
    word_head: Some(WordHeadNames {
        dense: "lm_head.dense",
        norm: "lm_head.layer_norm",
        words: bert::WORDS,
        word_bias: "lm_head.bias",
    }),
    read,
};

const NAMES: Names =
    Names { sequence_hidden: "classifier.dense", sequence_output: "classifier.out_proj", ..bert::NAMES };

fn read(file: &ConfigFile) -> Result<Arc<dyn Architecture>> {
    let mut defaults = bert::defaults();
    if file.json["model_type"] == "roberta" {
        defaults["vocab_size"] = 50_265.into();
    }
    let sizes = Sizes::read(file, defaults)?;
    let padding = file.json["pad_token_id"].as_u64().unwrap_or(1) as usize;
    let has_room = padding < sizes.max_position_embeddings.saturating_sub(2);
    file.require(has_room, "pad_token_id leaves no positions for tokens")?;
    let mut model = Bert::new(sizes, &NAMES, file)?;
    model.skipped_positions = padding + 1;
    Ok(Arc::new(model))
}
