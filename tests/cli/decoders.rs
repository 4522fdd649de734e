//! Llama, Mistral, adapters and presets, through the command.

use std::fs;

use assert_cmd::Command;
use relata::data::Mention;
use relata::encoder::{Checkpoint, Encoder, Pooling, Template};
use relata::engine::Device;
use serde_json::{Value, json};

use crate::common::{assert_close, project, read_tensors, tensors_by_name};
use crate::{Sandbox, embeddings, fails, python_vector, succeeds};

const TEXTS: &str = "Ada was born in Lima.\nx\nThe Café, where Omar works since 1999, is in Oslo!";
const ADAPTERS: &str = "--adapter llm/first --adapter llm/second --adapter llm/trained";

fn embed(sandbox: &Sandbox, more: &str) -> Command {
    let mut command = sandbox.command(&format!("embed --device cpu:f32 {more}"));
    command.write_stdin(TEXTS);
    command
}

#[track_caller]
fn matches(command: &mut Command, name: &str, tolerance: f32) {
    let expected = tensors_by_name(&project("tests/fixtures/tiny-mistral/expected.safetensors"));
    assert_close(name, &embeddings(command), &expected[name], tolerance, 0.0);
}

fn change(sandbox: &Sandbox, file: &str, keys: Value) {
    sandbox.edit(file, |text| {
        let mut config: Value = serde_json::from_str(&text).unwrap();
        keys.as_object().unwrap().iter().for_each(|(key, value)| config[key] = value.clone());
        config.to_string()
    });
}

#[test]
fn vectors_match_transformers_and_peft() {
    let sandbox = Sandbox::new();
    matches(&mut embed(&sandbox, "--model llm"), "base mean", 1e-5);
    matches(&mut embed(&sandbox, &format!("--model llm {ADAPTERS} --pooling last")), "causal last", 1e-5);
    matches(
        &mut embed(&sandbox, &format!("--model llm {ADAPTERS} --set attention=bidirectional")),
        "bidirectional mean",
        1e-5,
    );
    // This keeps the weights in bf16.
    matches(
        sandbox.command(&format!("embed --model llm {ADAPTERS} --device cpu")).write_stdin(TEXTS),
        "causal mean",
        0.03,
    );
}

#[test]
fn llama_3_scaling_is_read_in_both_layouts() {
    let sandbox = Sandbox::new();
    fs::rename(sandbox.path("llm/llama3.json"), sandbox.path("llm/config.json")).unwrap();
    matches(&mut embed(&sandbox, "--model llm"), "llama3 mean", 1e-5);
    let scaling = json!({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 32});
    change(
        &sandbox,
        "llm/config.json",
        json!({"rope_parameters": null, "rope_theta": 500, "rope_scaling": scaling}),
    );
    matches(&mut embed(&sandbox, "--model llm"), "llama3 mean", 1e-5);
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    for (file, keys, message) in [
        ("config.json", json!({"model_type": "gemma"}), r#"model_type "gemma", which is not supported"#),
        ("config.json", json!({"rope_parameters": {"rope_type": "yarn"}}), r#"rope_type "yarn""#),
        ("config.json", json!({"rope_scaling": {"type": "linear", "factor": 2}}), r#"rope_type "linear""#),
        ("config.json", json!({"attention_bias": true}), "attention_bias true"),
        ("config.json", json!({"quantization_config": {"bits": 4}}), "quantization_config"),
        ("config.json", json!({"num_key_value_heads": 3}), "does not divide"),
        ("config.json", json!({"num_hidden_layers": 3}), "lacks the tensor layers.2."),
        (
            "config.json",
            json!({"hidden_size": 65_536, "intermediate_size": 1 << 22, "num_hidden_layers": 900}),
            "GiB to encode",
        ),
        ("first/adapter_config.json", json!({"peft_type": "IA3"}), r#"peft_type "IA3""#),
        ("first/adapter_config.json", json!({"init_lora_weights": "pissa_niter_4"}), "init_lora_weights"),
    ] {
        let sandbox = Sandbox::new();
        change(&sandbox, &format!("llm/{file}"), keys);
        fails(&mut embed(&sandbox, "--model llm --adapter llm/first"), message);
    }
    let sandbox = Sandbox::new();
    fails(&mut embed(&sandbox, "--model llm/first"), "is an adapter; give it to --adapter");
    fails(&mut embed(&sandbox, "--model llm --adapter llm"), "has no adapter_config.json");
    fails(&mut embed(&sandbox, "--model model --set attention=causal"), "for BERT");
    fails(
        &mut sandbox.command("continual data/split --out out --model llm --set lora_rank=0 --device cpu"),
        "lora_rank must be above 0",
    );
}

#[test]
fn an_unmatched_adapter_key_is_an_error() {
    fails(
        &mut embed(&Sandbox::new(), "--model model --adapter llm/trained"),
        "matches no weight of the model",
    );
    for (old, new, message) in [
        (
            "layers.1.mlp.up_proj",
            "layers.7.mlp.up_proj",
            "layers.7.mlp.up_proj.lora_A.weight matches no weight",
        ),
        ("1.mlp.up_proj.lora_B", "1.mlp.up_proj.lora_C", "is unmatched"),
        ("0.self_attn.k_proj", "0.input_layernorm", "do not fit a weight of [32]"),
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.path("llm/trained/adapter_model.safetensors");
        let tensors = read_tensors(&path);
        let views = tensors.iter().map(|(name, shape, values)| {
            let view = safetensors::tensor::TensorView::new(
                safetensors::Dtype::F32,
                shape.clone(),
                bytemuck::cast_slice(values),
            );
            (name.replace(old, new), view.unwrap())
        });
        safetensors::serialize_to_file(views, None, &path).unwrap();
        fails(&mut embed(&sandbox, "--model llm --adapter llm/trained"), message);
    }
}

/// The tiny model and its adapters stand in the Hub's cache under the real names.
#[test]
fn a_preset_is_its_base_its_adapters_in_order_and_its_frame() {
    let sandbox = Sandbox::new();
    for (id, folder) in [
        ("mistralai--Mistral-7B-Instruct-v0.2", "llm"),
        ("McGill-NLP--LLM2Vec-Mistral-7B-Instruct-v2-mntp", "llm/first"),
        ("McGill-NLP--LLM2Vec-Mistral-7B-Instruct-v2-mntp-unsup-simcse", "llm/second"),
        ("BAAI--bge-en-icl", "llm"),
    ] {
        sandbox.cache_as(id, folder);
    }
    let vector = |arguments: &str, text: &str| {
        embeddings(embed(&sandbox, arguments).env("HF_HUB_CACHE", sandbox.path("hub")).write_stdin(text))
    };
    let spelt_out =
        "--model llm --adapter llm/first --adapter llm/second --set attention=bidirectional --pooling last";
    assert_eq!(
        vector("--model llm2vec-mistral --pooling last", "ada works"),
        vector(spelt_out, "[INST] ada works [/INST]")
    );
    // The mean leaves out the opening, which is one token here; the rest is the text's one token and the closing.
    let (last, text) = (vector("--model bge-en-icl", "a"), vector("--model llm --pooling last", "a"));
    let mean: Vec<_> = last.iter().zip(&text).map(|(last, text)| (last + text) / 2.0).collect();
    assert_ne!(last, text);
    assert_close("mean", &vector("--model bge-en-icl --pooling mean", "a"), &mean, 1e-5, 0.0);
}

#[test]
fn a_trained_adapter_is_saved_as_peft_saves_one() {
    for (model, reference) in [("llm", "llm/trained"), ("model", "model/adapter")] {
        let sandbox = Sandbox::new();
        let settings = "--set lora_rank=4 --set epochs=2 --set learning_rate=0.01 --tasks 1 --seed 7";
        succeeds(
            &mut sandbox.command(&format!(
                "continual data/split --out out --model {model} --device cpu:f32 {settings}"
            )),
        );
        let [saved, reference] = ["out/adapter-7", reference].map(|folder| {
            let mut tensors = read_tensors(&sandbox.path(folder).join("adapter_model.safetensors"));
            tensors.sort_by(|a, b| a.0.cmp(&b.0));
            tensors.into_iter().map(|(name, shape, _)| (name, shape)).collect::<Vec<_>>()
        });
        assert_eq!(saved, reference);

        let vector =
            |more| embeddings(embed(&sandbox, &format!("--model {model} {more}")).write_stdin("ada works"));
        let adapted = vector("--adapter out/adapter-7");
        assert!(adapted.iter().zip(vector("")).any(|(adapted, base)| (adapted - base).abs() > 0.1));
        let checkpoint = Checkpoint::find(sandbox.path(model).to_str().unwrap(), |_, _| {}).unwrap();
        let config = serde_json::from_value(sandbox.results()["config"].take()).unwrap();
        let mut unmerged = Encoder::load_as(&checkpoint, &config, &Device::cpu()).unwrap();
        unmerged.restore(&sandbox.path("out/adapter-7")).unwrap();
        let sequence = unmerged.tokenizer().text("ada works", Pooling::Mean, 99).unwrap();
        assert_close(
            "unmerged",
            &unmerged.encode(&[&sequence]).unwrap().to_f32().unwrap(),
            &adapted,
            1e-5,
            0.0,
        );
        if let Some(theirs) = python_vector(&sandbox, &["ada works", model, "out/adapter-7"]) {
            assert_close("peft", &adapted, &theirs, 1e-5, 0.0);
        }
    }
}

#[test]
fn the_template_cuts_only_the_sentence_and_takes_text_as_text() {
    let checkpoint =
        Checkpoint::find(project("tests/fixtures/tiny-mistral").to_str().unwrap(), |_, _| {}).unwrap();
    let template = Template::new(&Encoder::load(&checkpoint, &Device::cpu()).unwrap(), 0, 40).unwrap();
    let [short, long] = ["the".into(), "the </s> ".repeat(50)]
        .map(|text| template.mention(&Mention::new(text, "ada", "lima")).unwrap());
    assert_eq!((long.ids().len(), long.was_cut(), long.pooled()), (40, true, 1..40));
    let prompt = &short.ids()[template.description("the").unwrap().ids().len()..];
    assert!(long.ids().ends_with(prompt) && !long.ids().contains(&2));
}
