//! `relata extract`. The tiny models know nothing, so most tests ask for every candidate.

use serde_json::{Value, json};

use crate::checker::CHECKED;
use crate::{Sandbox, fails};

const ALL: &str = "--names names.txt --min-confidence 0";

fn with_store() -> Sandbox {
    let sandbox = Sandbox::with_checker();
    sandbox.run(&format!("learn store people.txt {CHECKED} --no-train"));
    sandbox.write("names.txt", "Zoë\tPER\nVoss\tORG\nLima\tLOC\n=Sum\tORG\n");
    sandbox
}

#[test]
fn offsets_and_lines_lead_back_into_the_file() {
    let sandbox = with_store();
    let text = "Ünïcode.\r\n\r\nNo one. Dr. Zoë works\r\nfor Voss Inc. in May.\r\nShe was born in Lima.\r\n";
    sandbox.write("in.txt", text);
    let facts = sandbox.json(&format!("extract store in.txt {ALL}"));
    let characters: Vec<_> = text.chars().collect();
    for (fact, side) in facts.iter().flat_map(|fact| [(fact, "head"), (fact, "tail")]) {
        let number = |key: &str| fact[key].as_u64().unwrap() as usize;
        let [start, end] =
            ["start", "end"].map(|end| number("sentence_start") + number(&format!("{side}_{end}")));
        assert_eq!(fact[side], characters[start..end].iter().collect::<String>());
        assert_eq!((&fact["id"], &fact["line"]), (&json!("in.txt"), &json!(3)));
    }
    let has = |head: &str, tail: &str| facts.iter().any(|fact| fact["head"] == head && fact["tail"] == tail);
    assert_eq!([has("Zoë", "Voss"), has("Zoë", "Lima"), has("Voss", "Lima")], [true, true, false]);
}

#[test]
fn a_table_has_no_formula_and_goes_back_into_learn() {
    let sandbox = with_store();
    sandbox.write("in.csv", "My export\nID;Text;Note;Label\n7;=Sum is in Lima.;@cmd;x\n");
    let table = sandbox.run(&format!("extract store in.csv --format csv {ALL}"));
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    assert!(reader.headers().unwrap().iter().skip(14).eq(["Note", "input_Label", "other_fields"]));
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][0], &rows[0][14]), (4, "7", "'@cmd"));
    assert!(!rows.iter().flatten().any(|cell| cell.starts_with(['=', '@', '+', '-'])), "{table}");

    sandbox.write("facts.csv", table);
    sandbox.run("learn again facts.csv --model model --no-train");
    let learned = std::fs::read_to_string(sandbox.path("again/knowledge-1/examples.jsonl")).unwrap();
    let texts = learned.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["text"].take());
    assert!(texts.eq(["=Sum is in Lima."; 4]), "{learned}");
}

#[test]
fn records_may_give_their_entities_and_a_bad_one_stops_after_those_before() {
    let sandbox = with_store();
    let record = json!({"id": 4, "text": "Una works for Pavo.", "entities": ["Una", "Pavo"], "year": 1999});
    sandbox.write("in.jsonl", format!("{record}\n{{\"body\": \"x\"}}\n"));
    let mut command = sandbox.command("extract store in.jsonl --min-confidence 0");
    fails(&mut command, "expected a string called `text`");
    let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert_eq!(printed.lines().filter(|line| line.contains(r#""year":1999"#)).count(), 4);

    sandbox.write("in.txt", "Una works for Pavo.");
    fails(&mut sandbox.command("extract store in.txt"), "there is no finder");
    fails(&mut sandbox.command("extract store in.txt --finder checker"), "has no head that labels tokens");
}

#[test]
fn an_empty_input_gives_only_a_header() {
    let sandbox = with_store();
    sandbox.write("in.txt", "");
    let table = sandbox.run(&format!("extract store in.txt --format csv {ALL}"));
    assert!(table.starts_with("id,head,relation,tail,confidence,sentence,") && table.lines().count() == 1);
}

#[test]
fn the_uncertain_cases_are_those_nearest_to_a_half_and_one_a_sentence() {
    let sandbox = with_store();
    sandbox.write(
        "in.txt",
        "Zoë was born in Lima.\n\nZoë works for Voss.\n\nZoë is at Voss.\n\nVoss is in Lima.",
    );
    let certainty = |fact: &Value| (fact["confidence"].as_f64().unwrap() - 0.5).abs();
    let all = sandbox.json(&format!("extract store in.txt {ALL}"));
    let chosen = sandbox.json("extract store in.txt --names names.txt --uncertain 2");
    assert_eq!(chosen.len(), 2);
    assert_ne!(chosen[0]["sentence"], chosen[1]["sentence"]);
    assert_eq!(certainty(&chosen[0]), all.iter().map(certainty).fold(1.0, f64::min));
}
