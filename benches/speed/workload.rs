//! A model and a benchmark to time. Speed depends on neither weights nor words, so both can be random.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use relata::method::Random;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

const WORDS: usize = 30_517;

pub struct Workload {
    pub model: String,
    pub data: PathBuf,
}

impl Workload {
    /// Writes `model/` and `data/split/` in `folder`.
    pub fn random(folder: &Path) -> Result<Self> {
        let (model, data) = (folder.join("model"), folder.join("data/split"));
        let mut random = Random::seed_from_u64(0);
        write_bert_base(&model, &mut random)?;
        write_benchmark(&data, &mut random)?;
        Ok(Self { model: model.to_string_lossy().into_owned(), data })
    }
}

fn write_bert_base(folder: &Path, random: &mut Random) -> Result<()> {
    let mut shapes = vec![
        ("embeddings.word_embeddings.weight".to_owned(), vec![WORDS + 5, 768]),
        ("embeddings.position_embeddings.weight".to_owned(), vec![512, 768]),
        ("embeddings.token_type_embeddings.weight".to_owned(), vec![2, 768]),
    ];
    let mut with_bias = |name: String, shape: &[usize]| {
        shapes.extend([(format!("{name}.weight"), shape.to_vec()), (format!("{name}.bias"), vec![shape[0]])]);
    };
    with_bias("embeddings.LayerNorm".into(), &[768]);
    for layer in 0..12 {
        let parts = ["self.query", "self.key", "self.value", "output.dense"];
        parts
            .iter()
            .for_each(|part| with_bias(format!("encoder.layer.{layer}.attention.{part}"), &[768, 768]));
        with_bias(format!("encoder.layer.{layer}.attention.output.LayerNorm"), &[768]);
        with_bias(format!("encoder.layer.{layer}.intermediate.dense"), &[3072, 768]);
        with_bias(format!("encoder.layer.{layer}.output.dense"), &[768, 3072]);
        with_bias(format!("encoder.layer.{layer}.output.LayerNorm"), &[768]);
    }
    // Every tensor is a window on the same noise.
    let (noise, ones): (Vec<f32>, _) =
        ((0..(WORDS + 512) * 768).map(|_| random.random_range(-0.035..0.035)).collect(), [1f32; 768]);
    let tensors = shapes.into_iter().zip(0..).map(|((name, shape), index)| {
        let values = if name.ends_with("LayerNorm.weight") {
            &ones[..]
        } else {
            &noise[997 * index..][..shape.iter().product()]
        };
        (name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)).expect("the sizes agree"))
    });
    fs::create_dir_all(folder)?;
    safetensors::serialize_to_file(tensors, None, &folder.join("model.safetensors"))?;
    fs::write(folder.join("config.json"), r#"{"model_type": "bert"}"#)?;
    let words: String = (0..WORDS).map(|word| format!("w{word}\n")).collect();
    Ok(fs::write(folder.join("vocab.txt"), "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n".to_owned() + &words)?)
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
