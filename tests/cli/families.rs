//! Each family of models, each kind of weight file, and pinned revisions.

use std::fs;

use relata::data::Mention;
use relata::encoder::{Checkpoint, Classifier, Encoder, Head, Pooling, Template};
use relata::engine::{Adam, DType, Device, Feed, Tape, Tensor};
use serde_json::Value;

use crate::common::{assert_close, project};
use crate::{Sandbox, copy_folder, embeddings, fails, python_output, succeeds};

const TEXT: &str = "Ada was born in Lima.";

fn checkpoint(family: &str) -> Checkpoint {
    Checkpoint::find(&format!("tests/fixtures/families/{family}"), |_, _| {}).unwrap()
}

/// A sandbox whose `model` is of this family.
fn sandbox_with(family: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::remove_dir_all(sandbox.path("model")).unwrap();
    copy_folder(&project(&format!("tests/fixtures/families/{family}")), &sandbox.path("model"));
    sandbox
}

#[test]
fn every_family_runs_experiments_and_makes_stores() {
    for family in ["roberta", "xlm-roberta", "distilbert", "modernbert-tokens", "qwen2", "qwen3"] {
        let sandbox = sandbox_with(family);
        succeeds(&mut sandbox.continual("--seeds 100"));
        assert_eq!(sandbox.results()["runs"][0]["accuracy"].as_array().unwrap().len(), 3, "{family}");
        sandbox.run("learn store supplies.csv --model model --set epochs=1");
        fs::remove_dir_all(sandbox.path("model")).unwrap();
        sandbox.run("learn store licenses.jsonl");
        assert!(!sandbox.json("predict store sentences.jsonl").is_empty(), "{family}");
    }
}

#[test]
fn an_entity_in_the_template_is_split_as_within_a_sentence() {
    let encoder = Encoder::load(&checkpoint("roberta"), &Device::cpu()).unwrap();
    let mention = Mention::new("born in Lima", "born", "Lima");
    let sequence = Template::new(&encoder, 0, 64).unwrap().mention(&mention).unwrap();
    let words = |text| {
        let framed = encoder.tokenizer().text(text, Pooling::Mean, 64).unwrap();
        framed.ids()[1..framed.ids().len() - 1].to_vec()
    };
    assert_ne!(words("Lima"), words(" Lima"));
    let mask = sequence.pooled().start;
    assert_eq!(sequence.ids()[1..mask], words("born in Lima born"));
    assert_eq!(sequence.ids()[mask + 1..sequence.ids().len() - 1], words(" Lima"));
}

#[test]
fn text_cannot_spell_a_special_token() {
    for family in ["roberta", "xlm-roberta"] {
        let tokenizer = checkpoint(family).tokenizer().unwrap();
        let sequence = tokenizer.text("<s> <mask> </s>", Pooling::Mean, 64).unwrap();
        let inside = &sequence.ids()[1..sequence.ids().len() - 1];
        assert!(inside.iter().all(|id| ![0, 2, 4].contains(id)), "{family}: {inside:?}");
    }
}

#[test]
fn the_tokenizers_settings_decide_case_and_accents() {
    let sandbox = Sandbox::new();
    let same = |a: &str, b: &str| embeddings(&mut sandbox.embed(a)) == embeddings(&mut sandbox.embed(b));
    assert!(same("Ada", "ada") && same("limá", "lima"));
    sandbox.write("model/tokenizer_config.json", r#"{"strip_accents": false}"#);
    assert!(same("Ada", "ada") && !same("limá", "lima"));
    sandbox.write("model/tokenizer_config.json", r#"{"do_lower_case": false, "strip_accents": true}"#);
    assert!(!same("Ada", "ada") && same("limá", "lima"));
}

#[test]
fn both_of_pytorchs_layouts_give_the_vectors_of_safetensors() {
    for layout in ["zip", "legacy"] {
        let sandbox = sandbox_with("bert-tokens");
        let expected = embeddings(&mut sandbox.embed(TEXT));
        let pickle = fs::read(sandbox.path(&format!("model/{layout}.bin"))).unwrap();
        fs::remove_file(sandbox.path("model/model.safetensors")).unwrap();
        sandbox.write("model/pytorch_model.bin", &pickle);
        assert_eq!(embeddings(&mut sandbox.embed(TEXT)), expected, "{layout}");
        sandbox.run("learn store supplies.csv --model model --set epochs=1 --set lora_rank=4");

        for length in [0, 100, pickle.len() / 2] {
            sandbox.write("model/pytorch_model.bin", &pickle[..length]);
            fails(&mut sandbox.embed(TEXT), "pytorch_model.bin: the checkpoint is truncated or damaged");
        }
        sandbox.run("predict store sentences.jsonl");
    }
}

#[test]
fn a_pickle_that_calls_a_program_runs_nothing() {
    let sandbox = Sandbox::new();
    fs::remove_file(sandbox.path("model/model.safetensors")).unwrap();
    sandbox.write("model/pytorch_model.bin", b"\x80\x02cos\nsystem\nX\x09\0\0\0touch ran\x85R.");
    fails(&mut sandbox.embed(TEXT), "pytorch_model.bin: the checkpoint is truncated or damaged");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_revision_is_pinned_and_its_commit_recorded() {
    let sandbox = Sandbox::new();
    sandbox.cache_as("lab--tiny", "model");
    let [first, second] = ["a", "b"].map(|digit| digit.repeat(40));
    let snapshot = sandbox.path(&format!("hub/models--lab--tiny/snapshots/{second}"));
    copy_folder(&project("tests/fixtures/families/distilbert"), &snapshot);
    sandbox.write("hub/models--lab--tiny/refs/v2", &second);
    let cached = |arguments: &str| {
        let mut command = sandbox.command(arguments);
        command.env("HF_HUB_CACHE", sandbox.path("hub")).write_stdin(TEXT);
        command
    };
    let width = |revision: &str| embeddings(&mut cached(&format!("embed --model lab/tiny{revision}"))).len();
    assert_eq!(
        [width(""), width("@v2"), width(&format!("@{first}")), width(&format!("@{second}"))],
        [32, 16, 32, 16]
    );
    fails(&mut cached("embed --model lab/tiny@../main"), "is neither a folder nor a Hub id");

    succeeds(&mut cached("learn store supplies.csv --model lab/tiny@v2 --no-train"));
    succeeds(&mut cached("learn store licenses.jsonl --set epochs=1"));
    let store: Value = serde_json::from_slice(&fs::read(sandbox.path("store/store.json")).unwrap()).unwrap();
    assert_eq!(store["contents"]["model_commit"], second);

    let experiment = "continual data/split --out out --model lab/tiny --method sirus --set epochs=1 --seeds";
    succeeds(&mut cached(&format!("{experiment} 100")));
    assert_eq!(sandbox.results()["model_commit"], first);
    sandbox.write("hub/models--lab--tiny/refs/main", &second);
    fails(&mut cached(&format!("{experiment} 100,200")), &format!("made with commit {first} of the model"));
}

#[test]
fn a_head_is_refused_where_the_checkpoint_has_another() {
    let error = Classifier::load(&checkpoint("roberta"), Head::Tokens, &Device::cpu()).err().unwrap();
    assert!(
        error
            .to_string()
            .contains("is a RobertaForSequenceClassification, and has no head that labels tokens")
    );
}

#[test]
fn trained_heads_load_again_and_in_transformers() {
    let sandbox = Sandbox::new();
    let device = Device::cpu();
    let families = [
        ("bert-sequences", Head::Sequences),
        ("roberta", Head::Sequences),
        ("xlm-roberta", Head::Tokens),
        ("distilbert", Head::Sequences),
        ("modernbert-tokens", Head::Tokens),
    ];
    let logits =
        |classifier: &Classifier| classifier.logits(&[&classifier.text(TEXT).unwrap()]).unwrap().concat();
    let trained = families.map(|(family, head)| {
        let classifier = Classifier::load(&checkpoint(family), head, &device).unwrap();
        let before = logits(&classifier);
        let adam = Adam::new(&[classifier.encoder().parameters()]).unwrap();
        let mut feed = Feed::new();
        classifier.encoder().feed(&mut feed, &[&classifier.text(TEXT).unwrap()], 1).unwrap();
        feed.adam_step(1, 0.01);
        let tape = Tape::training(&device, &feed).unwrap();
        let terms = [(1.0, classifier.forward(&tape, 0.0).unwrap())];
        adam.minimize(&tape, &terms, &Tensor::zeros(&device, DType::F32, 1, 1).unwrap()).unwrap();
        let after = logits(&classifier);
        assert!(after.iter().sum::<f32>() < before.iter().sum(), "{family}");

        classifier.save(&sandbox.path(family)).unwrap();
        let saved = Checkpoint::find(sandbox.path(family).to_str().unwrap(), |_, _| {}).unwrap();
        assert_eq!(logits(&Classifier::load(&saved, head, &device).unwrap()), after, "{family}");
        after
    });
    let arguments: Vec<_> = [TEXT].into_iter().chain(families.map(|(family, _)| family)).collect();
    let loaded: Option<Vec<Vec<f32>>> = python_output(&sandbox, "tests/cli/load_classifiers.py", &arguments);
    for (actual, expected) in loaded.iter().flatten().zip(&trained) {
        assert_close("logits", actual, expected, 1e-5, 1.0);
    }
}
