//! A model and a benchmark to time. Speed depends on neither weights nor words, so both can be random.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use relata::encoder::Checkpoint;
use relata::method::Random;
use serde_json::{Map, json};

const WORDS: usize = 30_000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shape {
    /// BERT-base
    Bert,
    /// Mistral-7B
    Mistral,
}

pub struct Workload {
    pub checkpoint: Checkpoint,
    pub data: PathBuf,
}

impl Workload {
    /// Writes `model/`, which has no weights, and `data/split/` in `folder`.
    pub fn random(shape: Shape, folder: &Path) -> Result<Self> {
        let (model, data) = (folder.join("model"), folder.join("data/split"));
        write_model(shape, &model)?;
        write_benchmark(&data, &mut Random::seed_from_u64(0))?;
        Ok(Self { checkpoint: Checkpoint::random(&model.to_string_lossy())?, data })
    }
}

/// Both shapes are their type's defaults. Every word is one token.
fn write_model(shape: Shape, folder: &Path) -> Result<()> {
    let tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        .map(String::from)
        .into_iter()
        .chain((0..WORDS).map(|word| format!("w{word}")));
    let vocabulary: Map<_, _> = tokens.zip((0..).map(|id| json!(id))).collect();
    let tokenizer = json!({
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "unk_token": "[UNK]", "vocab": vocabulary},
    });
    let kind = if matches!(shape, Shape::Bert) { "bert" } else { "mistral" };
    fs::create_dir_all(folder)?;
    fs::write(folder.join("config.json"), json!({ "model_type": kind }).to_string())?;
    Ok(fs::write(folder.join("tokenizer.json"), tokenizer.to_string())?)
}

/// As in FewRel: 80 relations in 8 tasks, 50 tokens a templated sentence, and 14 a description.
fn write_benchmark(folder: &Path, random: &mut Random) -> Result<()> {
    let mut text = |lengths: std::ops::RangeInclusive<usize>| {
        // A word's frequency falls with its rank, as in real text.
        let words = (0..random.random_range(lengths))
            .map(|_| format!("w{}", (WORDS as f64).powf(random.random()) as usize - 1));
        words.collect::<Vec<_>>().join(" ")
    };
    fs::create_dir_all(folder)?;
    let descriptions: String =
        (0..80).map(|relation| format!("{relation}\tname\t{}\n", text(4..=20))).collect();
    fs::write(folder.join("../relation_description.txt"), descriptions)?;
    for (file, later_shots) in [("train_0.txt", 5), ("test_0.txt", 100)] {
        let relations =
            (0..100).flat_map(|shot| (1..=80).filter(move |&relation| shot < later_shots || relation > 70));
        let lines = relations.map(|relation| {
            format!("{relation}\t1\t{}\t{}\t0\t{}\t0\t-\t-\n", text(12..=46), text(1..=5), text(1..=5))
        });
        fs::write(folder.join(file), lines.collect::<String>())?;
    }
    npyz::to_file_1d(folder.join("../rel_index.npy"), 1..=80i64)?;
    Ok(npyz::to_file_1d(folder.join("rel_cluster_label_0.npy"), (0..80i64).map(|relation| relation / 10))?)
}
