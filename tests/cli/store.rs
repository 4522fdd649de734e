//! `relata learn`, `predict`, `evaluate`, `relations` and `forget`

use std::fs;
use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::common::{assert_close, read_tensors};
use crate::{Sandbox, fails, succeeds};

/// The tiny models have random weights, so they need more training than real ones do.
pub const EAGERLY: &str = "--device cpu:f32 --set learning_rate=0.003 --set epochs=60 --set dropout=0";

pub const UNTRAINED: &str = "learn store supplies.csv --model model --no-train";

/// Each relation, and how many examples of it are kept.
pub fn known(sandbox: &Sandbox) -> Vec<(String, u64)> {
    let row = |known: &Value| (known["id"].as_str().unwrap().into(), known["examples"].as_u64().unwrap());
    sandbox.json("relations store --json")[0]["relations"].as_array().unwrap().iter().map(row).collect()
}

fn accuracy(sandbox: &Sandbox, arguments: &str) -> f64 {
    sandbox.json(&format!("evaluate store {arguments} --json"))[0]["accuracy"].as_f64().unwrap()
}

#[test]
fn every_backbone_learns_more_and_keeps_the_old_in_a_store_that_needs_nothing_else() {
    // The tiny decoder's window is so short that its last token sees only the prompt.
    let decoder = "llm --adapter llm/first --adapter llm/second --set attention=bidirectional";
    let adapted = "model --set lora_rank=16 --set lora_dropout=0 --set epochs=120";
    for model in ["model", "model --method sirus", "model --set mirrors=true", adapted, decoder, "out"] {
        let sandbox = Sandbox::new();
        if model == "out" {
            sandbox.run(&format!("{} --model model --steps 3", crate::episodic::TRAIN));
        }
        sandbox.run(&format!("learn first supplies.csv {EAGERLY} --model {model}"));
        for folder in ["model", "llm"] {
            fs::remove_dir_all(sandbox.path(folder)).unwrap();
        }
        fs::rename(sandbox.path("first"), sandbox.path("store")).unwrap();
        let report = sandbox.run("learn store licenses.jsonl --device cpu:f32");
        assert!(
            report.contains("| sues        | known | 0 ") && report.contains("| lends to    | new   | 5 "),
            "{report}"
        );
        for examples in ["supplies.csv", "licenses.jsonl"] {
            assert!(accuracy(&sandbox, examples) >= 90.0, "{model}: {examples}");
        }
    }
}

#[test]
fn labels_that_differ_in_case_or_spacing_are_one_and_examples_are_kept_once() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    sandbox.write(
        "more.txt",
        "<e1>a</e1> <e2>b</e2>\t SUES.\n<e1>c</e1> <e2>d</e2>\tLends To\n<e1>e</e1> <e2>f</e2>\tlends_to",
    );
    assert!(
        sandbox
            .run("learn store more.txt supplies.csv --no-train")
            .contains("Examples that it had already: 15.")
    );
    let expected = [("supplies", 5), ("acquires", 5), ("sues", 6), ("Lends To", 2)];
    assert_eq!(known(&sandbox), expected.map(|(id, count)| (id.into(), count)));
    assert!(sandbox.path("store/model-1").is_dir(), "the encoder was written again");

    sandbox.run("learn store more.txt --no-train --set memory_size=2");
    assert!(known(&sandbox).iter().all(|(_, count)| *count == 2));
}

#[test]
fn examples_of_no_relation_are_never_a_class_and_turn_their_like_away() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("learn store supplies.csv --model model {EAGERLY}"));
    let near = [
        "Baltra bought its rival <e2>Corvane</e2> for <e1>$2 billion</e1>.",
        "<e2>Quarn</e2> sued <e1>Tessaly</e1> for it.",
    ];
    sandbox.write("none.txt", format!("{}\tNA\n{}\tOther\n", near[0], near[1]));
    sandbox.run("learn store none.txt --device cpu:f32");
    assert_eq!(
        (known(&sandbox).len(), &sandbox.json("relations store --json")[0]["negatives"]),
        (3, &json!(2))
    );
    assert_eq!([accuracy(&sandbox, "none.txt"), accuracy(&sandbox, "none.txt --closed")], [100.0, 0.0]);
    assert!(accuracy(&sandbox, "supplies.csv") >= 90.0);
    fails(&mut sandbox.command("learn other none.txt --model model"), "there is no example of any relation");
}

#[test]
fn no_relation_takes_a_label_back_but_a_further_relation_does_not() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    let relabel = |labels: &[&str]| {
        let line = |label| format!("<e1>Quarn</e1> sued <e2>Tessaly</e2> for breach of contract.\t{label}\n");
        sandbox.write("one.txt", labels.iter().map(line).collect::<String>());
        let report = sandbox.run("learn store one.txt --no-train");
        (
            report.lines().last().unwrap().to_owned(),
            known(&sandbox).iter().map(|(_, count)| *count).collect::<Vec<_>>(),
        )
    };
    assert_eq!(
        relabel(&["supplies"]),
        ("Pairs given a further relation, and kept under both: 1.".into(), vec![6, 5, 5])
    );
    assert_eq!(relabel(&["N/A"]), ("Labels corrected: 1.".into(), vec![5, 5, 4]));
    assert_eq!(sandbox.json("predict store one.txt")[0]["relation"], Value::Null);
    assert_eq!(relabel(&["acquires", "none", "acquires"]), ("Labels corrected: 3.".into(), vec![5, 6, 4]));
}

#[test]
fn a_corrected_store_answers_as_if_the_mistake_had_not_been_made() {
    let sandbox = Sandbox::new();
    sandbox.write("wrong.txt", "<e1>ada</e1> was born in <e2>lima</e2>\tsues");
    sandbox.write("right.txt", "<e1>ada</e1> was born in <e2>lima</e2>\tno_relation");
    sandbox.run("learn store supplies.csv wrong.txt --model model --no-train --device cpu:f32");
    sandbox.run("learn store right.txt --no-train --device cpu:f32");
    sandbox.run("learn clean supplies.csv right.txt --model model --no-train --device cpu:f32");
    let [corrected, clean] = ["store/knowledge-2", "clean/knowledge-1"]
        .map(|folder| read_tensors(&sandbox.path(folder).join("vectors.safetensors")).remove(0).2);
    assert_close("vectors", &corrected, &clean, 1e-5, 0.0);
}

#[test]
fn descriptions_are_read_as_people_write_them_or_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    let describe = |contents: &str| {
        sandbox.write("about.csv", contents);
        sandbox.command("learn store --relations about.csv --no-train")
    };
    for (contents, expected) in [
        ("supplies,delivers; sells\nsues,takes to court", "delivers; sells"),
        ("Terms\nID,Description,Relation,Notes\n1,\"goods,\nparts\",Supplies,x", "goods,\nparts"),
        ("P1\tsupplies\tby name", "by name"),
        ("label;description\nsupplies;\nsues;to court", "by name"),
    ] {
        succeeds(&mut describe(contents));
        assert_eq!(sandbox.json("relations store --json")[0]["relations"][0]["description"], expected);
    }
    sandbox
        .write("pid2name.json", r#"{"P1": ["supplies", "found nearby"], "P2": ["rents", "found nearby"]}"#);
    sandbox.write("more.txt", "<e1>a</e1> <e2>b</e2>\trents");
    sandbox.run("learn store more.txt --no-train");
    let relations = &sandbox.json("relations store --json")[0]["relations"];
    assert_eq!([&relations[0]["description"], &relations[3]["description"]], ["by name", "found nearby"]);
    fails(&mut describe("supplies: delivers"), "about.csv: it describes none of the relations");
    fails(&mut describe("supplies,goods, parts"), "about.csv:1: expected a label and a description");
}

#[test]
fn answers_keep_the_order_of_a_long_input_and_do_not_depend_on_their_batch() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    let line = |id: usize| json!({"id": id, "text": format!("ada {} lima", "was ".repeat(id % 7)), "head": "ada", "tail": "lima"});
    sandbox.write("in.jsonl", (0..3000).map(|id| format!("{}\n", line(id))).collect::<String>());
    let answers = sandbox.json("predict store in.jsonl --closed --top 2 --device cpu:f32");
    assert!(answers.iter().map(|answer| answer["id"].as_u64().unwrap()).eq(0..3000));
    assert_eq!([&answers[1]["line"], &answers[1]["offsets"]], [&json!(2), &json!([[0, 3], [9, 13]])]);
    for (id, answer) in answers.iter().enumerate() {
        let confidence = |choice: &Value| choice["confidence"].as_f64().unwrap();
        assert!((confidence(answer) - confidence(&answers[id % 7])).abs() < 1e-3);
        let [first, second] = &answer["top"].as_array().unwrap()[..] else { panic!("{answer}") };
        assert!(first["relation"] == answer["relation"] && confidence(first) >= confidence(second));
    }
}

#[test]
fn a_line_is_answered_before_the_next_comes_and_before_a_bad_one() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    let mut child = sandbox.spawn("predict store");
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    for (lines, head) in
        [("<e1>ada</e1> <e2>lima</e2>\n", "ada"), ("<e1>omar</e1> <e2>oslo</e2>\nno marks\n", "omar")]
    {
        input.write_all(lines.as_bytes()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["head"], head);
    }
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn text_is_only_text_and_a_long_sentence_is_cut_around_its_entities() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("learn store supplies.csv --model model {EAGERLY}"));
    let confidence = |text: String| {
        sandbox.write("in.txt", text);
        sandbox.json("predict store in.txt --closed --top 3")[0]["top"].take()
    };
    let pair = "<e1>ada</e1> works for <e2>the bank</e2>";
    assert_eq!(confidence(format!("[MASK] [SEP] {pair}")), confidence(format!("[ mask ] [ sep ] {pair}")));
    let amid = |far: &str| format!("{}{}{pair}{}", far.repeat(5000), "the ".repeat(200), " a".repeat(200));
    assert_eq!(confidence(amid("lima ")), confidence(amid("oslo ")));
    assert_ne!(confidence(amid("lima ")), confidence(amid("lima ").replace("works for", "was in")));

    sandbox.write("odd.txt", format!("{pair}\ta|<b>\u{1b}[2J"));
    assert!(sandbox.run("learn store odd.txt --no-train").contains(r"| a\|\<b> \[2J "));
}

#[test]
fn forgetting_removes_a_relation_and_its_examples_or_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    fails(&mut sandbox.command("forget store sues sells"), r#"it has no relation "sells""#);
    assert_eq!(known(&sandbox).len(), 3);
    sandbox.run("forget store SUES acquires");
    assert!(
        sandbox
            .json("predict store supplies.csv --closed")
            .iter()
            .all(|answer| answer["relation"] == "supplies")
    );
    assert!(!sandbox.path("store/knowledge-1").exists());

    // What is kept can be learned again.
    sandbox.write(
        "about.json",
        sandbox.run("relations store --json").replace(r#"description":""#, r#"description":"kept "#),
    );
    sandbox
        .run("learn again store/knowledge-2/examples.jsonl --relations about.json --model model --no-train");
    assert!(sandbox.run("relations again").contains("| kept "));
    let [kept, again] = ["store/knowledge-2", "again/knowledge-1"]
        .map(|folder| fs::read_to_string(sandbox.path(folder).join("examples.jsonl")).unwrap());
    assert!(kept == again && kept.lines().count() == 5);

    sandbox.run("forget store supplies");
    fails(&mut sandbox.command("predict store supplies.csv"), "the store has no relations");
    sandbox.run("learn store licenses.jsonl --no-train");
    assert_eq!(known(&sandbox).len(), 2);
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    let before = fs::read(sandbox.path("store/store.json")).unwrap();
    sandbox.write("empty.csv", "text,head,tail,relation\n");
    sandbox
        .write("long.txt", format!("<e1>a</e1> <e2>b</e2>\tx\n<e1>{}</e1> <e2>b</e2>\tx", "a ".repeat(200)));
    for (arguments, message) in [
        ("learn store licenses.jsonl sentences.jsonl", "sentences.jsonl:1: the example has no relation"),
        ("learn store empty.csv", "empty.csv: there is no example in it"),
        ("learn store long.txt", "long.txt:2: the entities and the prompt take"),
        ("learn store licenses.jsonl --model llm", "which only a new store can change"),
        ("learn store licenses.jsonl --method sirus", r#"method = "relata", which only a new store"#),
        ("learn other supplies.csv --set method=cpl", "a store's method must be"),
        ("learn store licenses.jsonl --set epoch=1", "epochs"),
        ("learn store licenses.jsonl --set learning_rate=1e30", "learning_rate"),
        ("evaluate store sentences.jsonl", "sentences.jsonl:1: the example has no relation"),
        ("predict nowhere sentences.jsonl", "nowhere: this is not a store"),
    ] {
        fails(&mut sandbox.command(arguments), message);
    }
    assert_eq!(fs::read(sandbox.path("store/store.json")).unwrap(), before);
}
