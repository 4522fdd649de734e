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
        let model = folder.join("model");
        let data = folder.join("data/split");
        write_model(shape, &model)?;
        write_benchmark(&data, &mut Random::seed_from_u64(0))?;
        Ok(Self { checkpoint: Checkpoint::random(&model)?, data })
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
        (0..80).map(|relation| format!("{relation}\tw{relation} w1\t{}\n", text(4..=20))).collect();
    fs::write(folder.join("../relation_description.txt"), descriptions)?;
    for (file, later_shots) in [("train_0.txt", 5), ("test_0.txt", 100)] {
        let relations =
            (0..100).flat_map(|shot| (1..=80).filter(move |&relation| shot < later_shots || relation > 70));
        let lines = relations.map(|relation| {
            let [head, between, tail] = [1..=5, 6..=40, 1..=5].map(&mut text);
            let indices = |words: &str, before: &[&str]| {
                let start: usize = before.iter().map(|words| words.split(' ').count()).sum();
                (start..start + words.split(' ').count())
                    .map(|index| index.to_string())
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            let at_head = indices(&head, &[]);
            let at_tail = indices(&tail, &[&head, &between]);
            format!("{relation}\t1\t{head} {between} {tail}\t{head}\t{at_head}\t{tail}\t{at_tail}\t-\t-\n")
        });
        fs::write(folder.join(file), lines.collect::<String>())?;
    }
    npyz::to_file_1d(folder.join("../rel_index.npy"), 1..=80i64)?;
    Ok(npyz::to_file_1d(folder.join("rel_cluster_label_0.npy"), (0..80i64).map(|relation| relation / 10))?)
}
