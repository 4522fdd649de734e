//! A store's answers follow from its examples and settings, and a mistake can be taken back.

use std::fs;

use serde_json::Value;

use crate::common::assert_close;
use crate::store::{EAGERLY, UNTRAINED, known};
use crate::store_safety::listing;
use crate::{Sandbox, fails, succeeds};

const BRIEFLY: &str = "--model model --device cpu:f32 --set learning_rate=0.001 --set epochs=4";

/// Each relation's confidence for each held-out sentence, in the order of the labels.
fn confidences(sandbox: &Sandbox, store: &str) -> Vec<f32> {
    let mut all = Vec::new();
    for answer in sandbox.json(&format!("predict {store} held-out.txt --top 9 --device cpu:f32")) {
        let mut top = answer["top"].as_array().unwrap().clone();
        top.sort_by_key(|choice| choice["relation"].to_string());
        all.extend(top.iter().map(|choice| choice["confidence"].as_f64().unwrap() as f32));
    }
    all
}

#[test]
fn every_history_that_ends_in_the_same_examples_gives_the_same_answers() {
    for settings in ["", "--method sirus", "--set lora_rank=4", "--set prompt_length=2"] {
        let sandbox = Sandbox::new();
        sandbox.write("secret.txt", "<e1>ada</e1> was born in <e2>lima</e2>\tborn in");
        let clean = fs::read_to_string(sandbox.path("supplies.csv")).unwrap();
        sandbox.write("slip.csv", clean.replacen(",acquires", ",aquires", 2));
        let histories: [&[&str]; 5] = [
            &["learn S supplies.csv licenses.jsonl"],
            &["learn S licenses.jsonl --no-train", "learn S supplies.csv"],
            &["learn S supplies.csv secret.txt", "learn S licenses.jsonl", "forget S born_in"],
            &["learn S slip.csv licenses.jsonl", "rename S aquires acquires"],
            &["learn S supplies.csv licenses.jsonl --seed 7", "learn S --seed 100"],
        ];
        for (number, history) in histories.iter().enumerate() {
            for (step, command) in history.iter().enumerate() {
                let options =
                    if step == 0 { format!("{BRIEFLY} {settings}") } else { "--device cpu:f32".into() };
                sandbox.run(&format!("{} {options}", command.replace(" S ", &format!(" store{number} "))));
            }
            let answers = confidences(&sandbox, &format!("store{number}"));
            assert_close(
                &format!("{history:?} {settings}"),
                &answers,
                &confidences(&sandbox, "store0"),
                1e-3,
                1.0,
            );
        }
    }
}

#[test]
fn forgetting_all_but_one_relation_brings_the_original_weights_back() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("learn store supplies.csv {BRIEFLY}"));
    sandbox.run("forget store sues acquires");
    let embed =
        |model: &str| succeeds(sandbox.command(&format!("embed --model {model}")).write_stdin("ada")).0;
    assert_eq!(embed("store/model-2"), embed("model"));
    assert_ne!(embed("store/undo/model-1"), embed("model"));
    sandbox.run("forget store supplies");
    sandbox.run("learn store licenses.jsonl");
    assert_eq!(known(&sandbox).len(), 2);
}

#[test]
fn training_that_ruins_a_store_is_not_committed() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("learn store supplies.csv licenses.jsonl --model model {EAGERLY}"));
    let files = listing(&sandbox.path("store"));
    let answers = confidences(&sandbox, "store");
    fails(&mut sandbox.command("learn store --set learning_rate=1"), "so nothing was changed");
    assert_eq!((listing(&sandbox.path("store")), confidences(&sandbox, "store")), (files, answers));

    // A new store is held to what its model does untrained.
    let ruinous = "learn other supplies.csv licenses.jsonl --model store/model-1 --set learning_rate=1";
    fails(&mut sandbox.command(ruinous), "where the untrained model recognises");
}

#[test]
fn the_last_change_is_undone_and_the_undoing_too() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("learn store supplies.csv {BRIEFLY}"));
    fails(&mut sandbox.command("undo store"), "there is nothing to undo");
    let state = || (sandbox.run("relations store --json"), confidences(&sandbox, "store"));
    for change in [
        "learn store licenses.jsonl",
        "forget store sues",
        "rename store supplies sells",
        "learn store --seed 3",
    ] {
        let before = state();
        sandbox.run(change);
        let after = state();
        assert_ne!(before, after);
        if change.starts_with("learn") {
            assert!(!sandbox.run(change).contains("Training steps"), "the same training was done again");
        }
        for expected in [before, after] {
            sandbox.run("undo store");
            assert_eq!(state(), expected, "{change}");
        }
    }
    fs::remove_dir_all(sandbox.path("store/undo")).unwrap();
    let before = state();
    fails(&mut sandbox.command("undo store"), "has been removed");
    assert_eq!(state(), before);
    sandbox.run("forget store sells");
}

#[test]
fn a_slip_in_a_label_is_pointed_out_and_can_be_merged() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    let shared = "<e1>Quarn</e1> sued <e2>Tessaly</e2> for breach of contract.";
    sandbox.write(
        "more.txt",
        format!("<e1>a</e1> <e2>b</e2>\tsuplies\n{shared}\tlitigates\n<e1>c</e1> <e2>d</e2>\tlitigates"),
    );
    let notes = succeeds(&mut sandbox.command("learn store more.txt --no-train")).1;
    assert!(
        notes.contains(r#""suplies" is spelt much like "supplies""#) && !notes.contains("litigates"),
        "{notes}"
    );

    fails(&mut sandbox.command("rename store acquire buys"), r#"the nearest is "acquires""#);
    fails(&mut sandbox.command("rename store sues #N/A"), "cannot be a relation's label");
    for change in ["suplies SUPPLIES", "sues litigates", "acquires Acquires"] {
        sandbox.run(&format!("rename store {change}"));
    }
    let expected = [("supplies", 6), ("Acquires", 5), ("litigates", 6)];
    assert_eq!(known(&sandbox), expected.map(|(id, count)| (id.into(), count)));
}

#[test]
fn learn_compares_only_some_of_many_relations_and_relations_all() {
    let sandbox = Sandbox::new();
    let line =
        |number: usize| format!("<e1>ada</e1> {} <e2>lima</e2>\tr{number}\n", ["was", "for"][number % 2]);
    sandbox.write("many.txt", (0..300).map(line).collect::<String>());
    let (table, notes) = succeeds(&mut sandbox.command("learn store many.txt --model model --no-train"));
    assert_eq!(table.lines().filter(|row| row.contains(", r")).count(), 200);
    assert!(notes.contains("`relata relations` has them all"));
    let relations = sandbox.json("relations store --json").remove(0)["relations"].take();
    assert_eq!(relations[299]["looks_like"].as_array().map(Vec::len), Some(3));
    assert_ne!(relations[299]["looks_like"][0], Value::from("r0"));
}
