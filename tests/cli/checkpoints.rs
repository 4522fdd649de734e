//! The forms that BERT checkpoints come in, and broken ones.

use std::collections::BTreeMap;
use std::fs;

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::common::{assert_close, read_tensors, tiny_bert};
use crate::{Sandbox, embeddings, fails};

const TEXT: &str = "Ada was born in Lima, née Müller.";

/// Writes the tiny model's tensors that `rename` keeps.
fn save(sandbox: &Sandbox, file: &str, dtype: Dtype, rename: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let encode = |&value: &f32| match dtype {
        Dtype::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
        Dtype::BF16 => bf16::from_f32(value).to_le_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    let tensors: Vec<(_, _, Vec<u8>)> = read_tensors(&tiny_bert().join("model.safetensors"))
        .into_iter()
        .filter_map(|(name, shape, values)| {
            Some((rename(&name)?, shape, values.iter().flat_map(encode).collect()))
        })
        .collect();
    let views = tensors
        .iter()
        .map(|(name, shape, bytes)| (name, TensorView::new(dtype, shape.clone(), bytes).unwrap()));
    safetensors::serialize_to_file(views, None, &sandbox.path("model").join(file)).unwrap();
    tensors.into_iter().map(|(name, ..)| name).collect()
}

#[test]
fn every_float_type_and_the_original_names_load() {
    let sandbox = Sandbox::new();
    let expected = embeddings(&mut sandbox.embed(TEXT));
    for (dtype, tolerance) in [(Dtype::F32, 0.0), (Dtype::F16, 0.002), (Dtype::BF16, 0.016)] {
        let original = |name: &str| {
            Some(format!(
                "bert.{}",
                name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
            ))
        };
        save(&sandbox, "model.safetensors", dtype, original);
        assert_close("vector", &embeddings(&mut sandbox.embed(TEXT)), &expected, tolerance, 0.0);
    }
}

#[test]
fn shards_load() {
    let sandbox = Sandbox::new();
    let expected = embeddings(&mut sandbox.embed(TEXT));
    fs::remove_file(sandbox.path("model/model.safetensors")).unwrap();
    let mut files = BTreeMap::new();
    for (file, layers) in [("a.safetensors", true), ("b.safetensors", false)] {
        let names = save(&sandbox, file, Dtype::F32, |name| {
            (name.contains("layer.1") == layers).then(|| name.into())
        });
        files.extend(names.into_iter().map(|name| (name, file)));
    }
    fs::write(sandbox.path("model/model.safetensors.index.json"), json!({ "weight_map": files }).to_string())
        .unwrap();
    assert_eq!(embeddings(&mut sandbox.embed(TEXT)), expected);
}

#[test]
fn a_bare_vocabulary_serves_as_the_tokenizer() {
    let sandbox = Sandbox::new();
    let expected = embeddings(&mut sandbox.embed(TEXT));
    let tokenizer: Value =
        serde_json::from_slice(&fs::read(sandbox.path("model/tokenizer.json")).unwrap()).unwrap();
    let words: BTreeMap<_, _> = tokenizer["model"]["vocab"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(word, id)| (id.as_u64(), word))
        .collect();
    fs::write(
        sandbox.path("model/vocab.txt"),
        words.values().map(|word| format!("{word}\n")).collect::<String>(),
    )
    .unwrap();
    fs::remove_file(sandbox.path("model/tokenizer.json")).unwrap();
    assert_eq!(embeddings(&mut sandbox.embed(TEXT)), expected);

    // To a cased tokenizer with this vocabulary, any word with a capital is unknown.
    fs::write(sandbox.path("model/tokenizer_config.json"), r#"{"do_lower_case": false}"#).unwrap();
    assert_eq!(embeddings(&mut sandbox.embed("Ada works")), embeddings(&mut sandbox.embed("Omar works")));
    assert_ne!(embeddings(&mut sandbox.embed("Ada works")), embeddings(&mut sandbox.embed("ada works")));
}

#[test]
fn padding_and_truncation_in_the_tokenizer_are_ignored() {
    let sandbox = Sandbox::new();
    let expected = embeddings(&mut sandbox.embed(TEXT));
    sandbox.edit("model/tokenizer.json", |text| {
        let mut tokenizer: Value = serde_json::from_str(&text).unwrap();
        tokenizer["truncation"] = json!({"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"});
        tokenizer["padding"] =
            json!({"strategy": {"Fixed": 40}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"});
        tokenizer.to_string()
    });
    assert_eq!(embeddings(&mut sandbox.embed(TEXT)), expected);
}

#[test]
fn unsupported_models_are_refused_by_name() {
    for (old, new, message) in [
        (
            r#""model_type": "bert""#,
            r#""model_type": "mpnet""#,
            r#"model_type "mpnet", which is not supported: relata runs bert, roberta, xlm-roberta, distilbert"#,
        ),
        (r#""gelu""#, r#""relu""#, r#"hidden_act "relu", which is not supported"#),
        (
            r#""intermediate_size": 56"#,
            r#""intermediate_size": 64"#,
            "has shape [56, 32], but config.json implies [64, 32]",
        ),
        (r#""num_attention_heads": 2"#, r#""num_attention_heads": 0"#, "does not divide into 0 heads"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.edit("model/config.json", |text| text.replace(old, new));
        fails(&mut sandbox.embed(TEXT), message);
    }
}

#[test]
fn broken_checkpoints_are_named() {
    let sandbox = Sandbox::new();
    let missing = "encoder.layer.1.output.dense.bias";
    save(&sandbox, "model.safetensors", Dtype::F32, |name| (name != missing).then(|| name.into()));
    fails(&mut sandbox.embed(TEXT), &format!("lacks the tensor {missing}"));

    let path = sandbox.path("model/model.safetensors");
    let whole = fs::read(tiny_bert().join("model.safetensors")).unwrap();
    for length in [0, 100, whole.len() - 1] {
        fs::write(&path, &whole[..length]).unwrap();
        fails(&mut sandbox.embed(TEXT), "model.safetensors: the checkpoint is truncated or damaged");
    }
    fs::remove_file(path).unwrap();
    fails(&mut sandbox.embed(TEXT), "has no model.safetensors");
    fails(&mut sandbox.command("embed --model ./nowhere"), "./nowhere is neither a folder nor a Hub id");
}

#[test]
fn a_tokenizer_that_is_cut_anywhere_is_named() {
    let sandbox = Sandbox::new();
    let whole = fs::read_to_string(sandbox.path("model/tokenizer.json")).unwrap();
    let in_decoder = whole.find("\"decoder\"").unwrap() + 20;
    for length in (0..whole.len() - 2).step_by(whole.len() / 8).chain([in_decoder]) {
        sandbox.write("model/tokenizer.json", &whole.as_bytes()[..length]);
        fails(&mut sandbox.embed(TEXT), "tokenizer.json: it is truncated or damaged");
    }
}
