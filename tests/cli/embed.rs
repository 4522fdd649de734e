//! `relata embed`, and the template.

use std::fs;

use relata::data::Mention;
use relata::encoder::{Checkpoint, Encoder, Template};
use relata::engine::Device;
use serde_json::Value;

use crate::common::{assert_close, read_tensors, tiny_bert};
use crate::{Sandbox, embeddings, fails, succeeds};

#[test]
fn each_pooling_matches_transformers() {
    let sandbox = Sandbox::new();
    let inputs: Value = serde_json::from_slice(&fs::read(tiny_bert().join("inputs.json")).unwrap()).unwrap();
    let texts: Vec<String> = serde_json::from_value(inputs["texts"].clone()).unwrap();
    fs::write(sandbox.path("texts.txt"), format!("\u{feff}{}", texts.join("\r\n\r\n"))).unwrap();
    let expected = read_tensors(&tiny_bert().join("expected.safetensors"));
    for pooling in ["mean", "cls", "last"] {
        let actual = embeddings(
            &mut sandbox
                .command(&format!("embed texts.txt --model model --device cpu:f32 --pooling {pooling}")),
        );
        assert_close(
            pooling,
            &actual,
            &expected.iter().find(|(name, ..)| name == pooling).unwrap().2,
            1e-5,
            0.0,
        );
    }
}

/// On AMD's Zen 4 and later these differ, since `cpu` then multiplies in bf16.
#[test]
fn the_fastest_cpu_path_stays_near_the_reference() {
    let sandbox = Sandbox::new();
    let text = "ada was born in lima";
    let fast = embeddings(sandbox.command("embed --model model --device cpu").write_stdin(text));
    assert_close("vector", &fast, &embeddings(&mut sandbox.embed(text)), 0.02, 0.0);
}

#[test]
fn long_input_keeps_its_order() {
    let sandbox = Sandbox::new();
    let texts = (0..1300).map(|number| format!("a {number}")).collect::<Vec<_>>();
    let (output, _) = succeeds(&mut sandbox.embed(&texts.join("\n")));
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().map(|line| line["text"].as_str().unwrap()).eq(&texts));
    let last: Vec<f32> = serde_json::from_value(lines[1299]["embedding"].clone()).unwrap();
    assert_close("last", &last, &embeddings(&mut sandbox.embed("a 1299")), 1e-5, 0.0);
    assert_eq!(succeeds(&mut sandbox.embed("")).0, "");
}

#[test]
fn a_text_too_long_is_cut_and_says_so() {
    let sandbox = Sandbox::new();
    let (output, messages) = succeeds(&mut sandbox.embed(&"a ".repeat(500)));
    assert!(
        output.contains(r#""truncated":true"#)
            && messages.contains("standard input:1: only the first 128 tokens")
    );
    assert_eq!(
        embeddings(&mut sandbox.embed(&"a ".repeat(500))),
        embeddings(&mut sandbox.embed(&"a ".repeat(126)))
    );
}

#[test]
fn control_tokens_in_a_text_are_only_text() {
    let sandbox = Sandbox::new();
    assert_eq!(
        embeddings(&mut sandbox.embed("a [MASK] [SEP]")),
        embeddings(&mut sandbox.embed("a [ mask ] [ sep ]"))
    );
}

#[test]
fn lines_before_a_bad_one_are_answered() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.embed("");
    fails(command.write_stdin(&b"fine\n\xff\n"[..]), "standard input:2: this is not UTF-8");
    assert!(command.output().unwrap().stdout.starts_with(br#"{"text":"fine""#));
}

#[test]
fn the_template_cuts_the_sentence_and_never_the_prompt() {
    let encoder =
        Encoder::load(&Checkpoint::find(tiny_bert().to_str().unwrap(), |_, _| {}).unwrap(), &Device::cpu())
            .unwrap();
    let template = Template::new(&encoder, 3, 24).unwrap();
    let [short, long] =
        [1, 100].map(|words| template.mention(&Mention::new("the ".repeat(words), "ada", "lima")).unwrap());
    assert_eq!((short.ids().len(), long.ids().len(), long.was_cut()), (18, 24, true));
    assert_eq!(short.ids()[2..], long.ids()[8..]);
    let mask = 4;
    assert_eq!([&short.ids()[short.pooled()], &long.ids()[long.pooled()]], [[mask]; 2]);
}
