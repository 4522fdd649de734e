//! `relata continual FILE`, and the answers of a run.

use std::collections::HashSet;
use std::fs;

use serde_json::{Value, json};

use crate::{Sandbox, fails};

const DEAL: &str = "continual own.txt --out out --model model --device cpu:f32 --seed 1 --set epochs=1";

/// Seven relations with four examples each, a repeated example, and one of no relation.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let line = |number: usize| format!("<e1>ada {number}</e1> wrote <e2>a book</e2>\tkind_{}\n", number % 7);
    let lines: String = (0..28).chain([0]).map(line).collect();
    sandbox.write("own.txt", lines + "<e1>omar</e1> and <e2>ada</e2>\tno_relation\n");
    sandbox
}

fn answers(sandbox: &Sandbox) -> Vec<Value> {
    let lines = fs::read_to_string(sandbox.path("out/answers/1.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_example_is_learned_or_answered_and_never_both() {
    let sandbox = sandbox();
    sandbox.run(&format!("{DEAL} --way 2 --shot 1 --first-shot 2 --answers"));
    let results = sandbox.results();
    let sizes: Vec<_> = results["dealt"]["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task.as_array().unwrap().len())
        .collect();
    assert_eq!(sizes, [2, 2, 3]);
    let train = results["dealt"]["train"].as_array().unwrap();
    let answers = answers(&sandbox);
    assert_eq!([train.len(), answers.len()], [10, 18]);
    let lines: HashSet<_> =
        train.iter().chain(&answers).map(|example| example["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, (1..=28).collect());

    let right = answers.iter().filter(|answer| answer["answer"] == answer["relation"]).count();
    assert_eq!(results["runs"][0]["accuracy"][2], json!(100.0 * right as f64 / 18.0));
    assert_eq!(results["relations"][0], json!({"id": "kind_0", "name": "kind 0", "description": "kind 0"}));
}

#[test]
fn the_split_follows_its_own_seed_and_another_is_other_data() {
    let sandbox = sandbox();
    sandbox.run(&format!("{DEAL} --way 3 --shot 2"));
    sandbox.run(&format!("{DEAL} --way 3 --shot 2").replace("--seed 1", "--seed 2"));
    assert_eq!(sandbox.results()["config"]["seeds"], json!([1, 2]));
    fails(&mut sandbox.command(&format!("{DEAL} --way 3 --shot 2 --split-seed 1")), "other data");
}

#[test]
fn what_cannot_be_dealt_is_named() {
    let sandbox = sandbox();
    sandbox.write("other.csv", "relation,description\nunknown,something else\n");
    for (arguments, message) in [
        ("", "give --way and --shot"),
        ("--way 8 --shot 1", "it has 7 relations"),
        ("--way 0 --shot 1", "way must be above 0"),
        ("--way 2 --shot 4", "has 4 examples, and needs more than the 4"),
        ("--way 2 --shot 1 --split dev", "a file has no dev split"),
        ("--way 2 --shot 1 --relations other.csv", "describes none of the relations"),
    ] {
        fails(&mut sandbox.command(&format!("{DEAL} {arguments}")), message);
    }
    fails(&mut sandbox.continual("--way 2 --shot 1"), "a split folder has its own tasks");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn answers_never_go_among_other_files() {
    let sandbox = sandbox();
    fs::create_dir_all(sandbox.path("out/answers")).unwrap();
    sandbox.write("out/answers/1.jsonl", "mine");
    fails(&mut sandbox.continual("--seed 1 --answers"), "answers: relata would write here");
    assert_eq!(fs::read(sandbox.path("out/answers/1.jsonl")).unwrap(), b"mine");
}
