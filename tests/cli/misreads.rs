//! Input that could be read wrongly is read rightly, or refused with the cause.

use serde_json::json;

use crate::formats::parse;
use crate::store::{UNTRAINED, known};
use crate::{Sandbox, fails, succeeds};

#[track_caller]
fn pairs(contents: impl ToString) -> Vec<String> {
    let read = parse(contents.to_string()).unwrap();
    read.iter().map(|pair| pair.split_once(") in ").unwrap().0.to_owned() + ")").collect()
}

#[track_caller]
fn refused(contents: impl ToString, expected: &str) {
    let message = parse(contents.to_string()).unwrap_err();
    assert!(message.contains(expected), "expected {expected:?}, got {message:?}");
}

#[test]
fn names_and_offsets_must_agree() {
    let tokens = ["Mara", "Lind", "left", "Oslo", "for", "Bergen"];
    let disagreement = r#"tokens 0 to 1 are "Mara", not "Mara Lind""#;
    for record in [
        json!({"tokens": tokens, "head": {"text": "Mara Lind", "start": 0, "end": 1}, "tail": "Oslo"}),
        json!({"tokens": tokens, "head": "Mara Lind", "head_start": 0, "head_end": 1, "tail": "Oslo"}),
        json!({"token": tokens, "h": {"name": "Mara Lind", "pos": [0, 1]}, "t": "Oslo"}),
        json!({"tokens": tokens, "h": ["Mara Lind", "Q1", [[0]]], "t": "Oslo"}),
        json!({"token": tokens, "subj": "Mara Lind", "subj_start": 0, "subj_end": 0, "obj": "Oslo"}),
    ] {
        refused(record, disagreement);
    }
    let titled = json!({"token": tokens, "h": {"name": "M. Lindqvist", "pos": [0, 2]}, "t": "Oslo"});
    assert_eq!(pairs(titled), ["?(Mara Lind, Oslo)"]);
}

#[test]
fn offsets_beside_both_text_and_tokens_are_read_in_the_one_way_that_fits() {
    let text = "Al met Bo at the old mill by the weir in May";
    let tokens: Vec<_> = text.split(' ').collect();
    let record = |head, tail| json!({"text": text, "tokens": tokens, "head": head, "tail": tail});
    let named = |name, start, end| json!({"text": name, "start": start, "end": end});
    assert_eq!(pairs(record(named("Al", 0, 2), named("Bo", 7, 9))), ["?(Al, Bo)"]);
    assert_eq!(pairs(record(json!([0, 1]), json!([2, 3]))), ["?(Al, Bo)"]);
    refused(record(json!([0, 2]), json!([7, 9])), r#""Al met" if its offsets count tokens, and "Al" if"#);
}

#[test]
fn offsets_that_cut_a_word_are_refused_with_the_likely_cause() {
    for (text, head, cause) in [
        ("Mara left Oslo", [0, 3], "include the end"),
        ("🚀🚀 Mara left Oslo", [5, 9], "count UTF-16 units"),
        ("Éé Mara left Oslo", [5, 9], "count bytes"),
        ("Mara, of Oslo", [1, 5], "count from 1"),
    ] {
        refused(json!({"text": text, "head": head, "tail": "Oslo"}), cause);
    }
    for (text, head, tail, expected) in [
        ("Oslo-based Lind", json!([0, 4]), [11, 15], "?(Oslo, Lind)"),
        ("王芳住在成都", json!([0, 2]), [4, 6], "?(王芳, 成都)"),
        ("Oslofjord Lind ", json!({"text": "Oslo", "start": 0}), [9, 15], "?(Oslo, Lind)"),
    ] {
        assert_eq!(pairs(json!({"text": text, "head": head, "tail": tail})), [expected]);
    }
}

#[test]
fn other_names_for_offsets_and_other_quotation_marks_are_understood() {
    for contents in [
        "sentence,head,head_offset,tail,tail_offset\nBo: D’Arcy sues Bo,D'Arcy,4,Bo,16",
        r#"{"text": "Bo: D’Arcy sues Bo", "subject": "D'Arcy", "object": "Bo", "object_start": 16.0}"#,
        "{\n  \"text\": \"D’Arcy sues Bo\",\n  \"head\": \"d'arcy\",\n  \"tail\": \"Bo\"\n}\n",
        "| Text | Head | Tail |\n|:--|--:|---|\n| D’Arcy sues Bo | D'Arcy | Bo |\n| text | head | tail |",
    ] {
        assert_eq!(pairs(contents), ["?(D’Arcy, Bo)"], "{contents}");
    }
}

#[test]
fn each_mention_of_a_listed_name_is_tried() {
    let record = json!({"text": "York, not New York: Al left York", "entities": ["Al", "York", "New York"]});
    let found = pairs(record);
    assert_eq!((found.len(), found.iter().filter(|pair| *pair == "?(Al, York)").count()), (10, 2));
}

#[test]
fn a_stray_quotation_mark_does_not_swallow_rows() {
    for closing in ["a 9\" pan for Di,a,Di", "Cy bought a 9\",Cy,a"] {
        refused(
            format!("text,head,tail\n\"Go said Al to Bo,Al,Bo\nEd sues Fe,Ed,Fe\n{closing}\n"),
            "in:2: a quotation mark opens here",
        );
    }
    let cell =
        parse("head\ttail\ttext\nAl\tBo\t\"Al sues Bo.\n\nAgain.\"\nCy\tDi\t\"Cy told Di\nEd\tFe\tEd and Fe")
            .unwrap();
    assert_eq!(
        cell,
        ["?(Al, Bo) in Al sues Bo.\n\nAgain.", "?(Cy, Di) in \"Cy told Di", "?(Ed, Fe) in Ed and Fe"]
    );
}

#[test]
fn a_missing_label_is_never_a_relation() {
    let sandbox = Sandbox::new();
    let marked = "<e1>a</e1> <e2>b</e2>";
    let entry = json!({"text": marked});
    let labelled = json!({"text": marked, "relation": "x"});
    for (contents, expected) in [
        (format!("1\t{marked}\tx\n2\t{marked}\t"), "in:2: the example has no relation"),
        (format!("1\t{marked}\tx\n2\t{marked}"), "in:2: the example has no relation"),
        (format!("1\t{marked}\t\n2\t{marked}\tx"), "in:1: the example has no relation"),
        (format!("1\t{marked}\n2\t{marked}\tx"), "in:2: this line has an id, a text and a label, but line 1"),
        (format!("text,label\n{marked},#N/A"), "in:2: the label is missing"),
        (format!("{marked}\tnan"), "in:1: the label is missing"),
        (json!({"examples": [entry]}).to_string(), "entry 1: the example has no relation"),
        (json!({"mine": [labelled, entry]}).to_string(), "entry 2: the example has no relation"),
        (json!({"mine": [entry, labelled]}).to_string(), "but entry 1 has none"),
        (
            json!({"P1": [{"text": marked, "label": null}]}).to_string(),
            "entry 1: the example has no relation",
        ),
    ] {
        sandbox.write("in", contents);
        fails(&mut sandbox.command("learn store in --model model --no-train"), expected);
    }
    let labels = ["3", "3.0", "False", "PPI-false"];
    sandbox.write("in", labels.map(|label| format!("<e1>a</e1> {label} <e2>b</e2>\t{label}\n")).concat());
    sandbox.run("learn store in --model model --no-train");
    assert_eq!(known(&sandbox), [("3".into(), 2)]);
}

#[test]
fn what_may_be_a_slip_is_not_learned_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    sandbox.write("in.txt", "<e1>Mar</e1>a left <e2>Oslo</e2>\tsues");
    sandbox.write("about.tsv", "label\tdescription\nsues\t\"takes\nto \"\"court\"\"\"\nsuplies\tdelivers\n");
    let notes = succeeds(&mut sandbox.command("learn store in.txt --relations about.tsv --no-train")).1;
    assert!(notes.contains(r#"in.txt:1: the entity "Mar" is only part of a word"#), "{notes}");
    assert!(
        notes.contains(r#""suplies" was not used"#) && notes.contains(r#"nearest is "supplies""#),
        "{notes}"
    );
    assert_eq!(
        sandbox.json("relations store --json")[0]["relations"][2]["description"],
        "takes\nto \"court\""
    );
}

#[test]
fn descriptions_have_a_limit() {
    let sandbox = Sandbox::new();
    for (file, contents, expected) in [
        ("about.csv", "sues,x\n".repeat(3 << 20), "about.csv: it is larger than 16 MiB"),
        ("about.json", " ".repeat(17 << 20), "about.json: it is larger than 16 MiB"),
        ("about.json", json!({"sues": "x".repeat(70_000)}).to_string(), "longer than 64 KiB"),
    ] {
        sandbox.write(file, contents);
        fails(&mut sandbox.command(&format!("{UNTRAINED} --relations {file}")), expected);
    }
}

#[test]
fn an_unknown_format_is_told_what_was_found() {
    refused(
        r#"{"body": "a b", "links": [{"x": 1}]}"#,
        "expected `text` or `tokens` with entities, but found `body`, `links`",
    );
    refused(r#"{"text": "a b", "from": "a"}"#, "the record has `text`, `from`");
    refused("left,right\na,b", r#"it begins "left,right"; expected JSON"#);
    refused("PK\u{3}\u{4}", "this is a zip archive");
}
