//! Documents that list their entities and relations together.

use std::fs;
use std::io::Cursor;

use relata::data::{Input, Relation};
use relata::report::Marker;
use serde_json::{Value, json};

use crate::store::{EAGERLY, known};
use crate::{Sandbox, fails};

/// The emoji is one character, and two UTF-16 units.
const TEXT: &str = "🚀 Mara Lind founded Tarn in Oslo";
const EXPECTED: [&str; 6] = [
    "founded(Mara Lind, Tarn)",
    "in(Tarn, Oslo)",
    "none(Mara Lind, Oslo)",
    "none(Oslo, Mara Lind)",
    "none(Oslo, Tarn)",
    "none(Tarn, Mara Lind)",
];

fn examples(input: Input) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    let outcome = input.for_each(|record| {
        for (label, pair) in
            record.examples().map_err(|message| record.place.error("in".as_ref(), message))?
        {
            all.push(format!("{}({}, {})", label.unwrap_or("none"), pair.head(), pair.tail()));
        }
        Ok(())
    });
    all.sort();
    outcome.map(|()| all).map_err(|error| error.to_string())
}

fn input(contents: impl ToString) -> Input {
    Input::new(Cursor::new(contents.to_string()), "in".as_ref())
}

fn label_studio(shift: usize, direction: &str, labels: Value) -> Value {
    let region = |id: &str, start: usize, text: &str| {
        let value =
            json!({"start": start + shift, "end": start + shift + text.len(), "text": text, "labels": ["T"]});
        json!({"id": id, "type": "labels", "to_name": "shown", "value": value})
    };
    let result = json!([
        {"type": "relation", "from_id": "a", "to_id": "b", "direction": "right", "labels": ["founded"]},
        region("a", 2, "Mara Lind"), region("b", 20, "Tarn"), region("c", 28, "Oslo"),
        {"type": "relation", "from_id": "c", "to_id": "b", "direction": direction, "labels": labels},
    ]);
    json!({"annotations": [{"result": result}, {"result": [], "was_cancelled": true}], "data": {"source": "x", "body": TEXT}})
}

fn doccano(shift: usize) -> Value {
    let entity = |id: usize, start: usize, end: usize| json!({"id": id, "label": "T", "start_offset": start + shift, "end_offset": end + shift});
    json!({"text": TEXT, "entities": [entity(7, 2, 11), entity(3, 20, 24), entity(0, 28, 32)],
        "relations": [{"from_id": 7, "to_id": 3, "type": "founded"}, {"from_id": 3, "to_id": 0, "type": "in"}]})
}

#[test]
fn every_format_gives_the_same_facts_in_every_layout() {
    let tokens: Vec<_> = TEXT.split(' ').collect();
    let span = |start: usize, end: usize| json!({"start": start, "end": end, "label": "T"});
    let mention = |name: &str, sentence: usize, pos: [usize; 2]| json!({"name": name, "sent_id": sentence, "pos": pos, "type": "T"});
    let triples = json!([["Mara Lind", "founded", "Tarn"], ["Tarn", "in", "Oslo"]]);
    for record in [
        label_studio(0, "left", json!(["in"])),
        label_studio(1, "left", json!(["in"])),
        doccano(0),
        doccano(1),
        json!({"spans": [span(2, 11), span(20, 24)], "text": TEXT, "answer": "accept", "relations": [
            {"head": 2, "head_span": span(2, 11), "child_span": span(20, 24), "label": "founded"},
            {"head": 4, "head_span": span(20, 24), "child_span": span(28, 32), "label": "in"}]}),
        json!({"entities": [span(1, 3), span(4, 5), span(6, 7), span(4, 5)], "tokens": tokens,
            "relations": [{"head": 0, "tail": 1, "type": "founded"}, {"head": 3, "tail": 2, "type": "in"}]}),
        json!({"text": TEXT, "entities": ["Mara Lind", "Tarn", "Oslo"], "relations": triples}),
        json!({"sentences": [["Hi", "."], tokens], "ner": [[], [[3, 4, "T"], [6, 6, "T"], [8, 8, "T"]]],
            "relations": [[], [[3, 4, 6, 6, "founded"], [6, 6, 8, 8, "in"]]]}),
        json!({"sentence": tokens, "ner": [[1, 2, "T"]], "relations": [[1, 2, 4, 4, "founded", "", false], [4, 4, 6, 6, "in"]]}),
        json!({"vertexSet": [[mention("Lind", 0, [0, 1]), mention("Mara Lind", 1, [1, 3])], [mention("Tarn", 1, [4, 5])],
            [mention("Oslo", 1, [6, 7])]], "sents": [["Lind", "spoke", "."], tokens],
            "labels": [{"h": 0, "t": 1, "r": "founded"}, {"h": 1, "t": 2, "r": "in"}]}),
        json!({"text": TEXT, "triple_list": triples}),
        json!({"relationMentions": [{"em1Text": "Mara Lind", "em2Text": "Tarn", "label": "founded"},
            {"em1Text": "Tarn", "em2Text": "Oslo", "label": "in"}], "sentText": TEXT}),
    ] {
        for layout in [
            format!("{record}\n"),
            format!("{record:#}"),
            format!("[{record}]"),
            format!("{:#}", json!({"data": [record]})),
        ] {
            assert_eq!(examples(input(&layout)), Ok(EXPECTED.map(String::from).into()), "{layout}");
        }
    }
}

#[test]
fn entities_keep_their_types() {
    let check = |record: relata::data::Record| {
        let document = record.document();
        assert!(document.entities().iter().all(|entity| entity.kind.as_deref() == Some("T")));
        assert_eq!(
            (document.text(), document.entities().len(), document.facts().map(<[_]>::len)),
            (TEXT, 3, Some(2))
        );
        Ok(())
    };
    input(doccano(1)).for_each(check).unwrap();
}

#[test]
fn brat_is_read_from_a_file_or_a_folder() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("brat")).unwrap();
    let annotations = "R1\tfounded Arg1:T1 Arg2:T2\t\nT1\tPerson 5 9;10 14\tMara Lind\nT2\tFirm 23 27\tTarn\n\
        #1\tAnnotatorNotes T1\tx\nT3\tPlace 31 35\tOslo\nA1\tSure T3\nR2\tin Arg2:T3 Arg1:T2\n";
    sandbox.write("brat/a.ann", annotations);
    let read = |name: &str| examples(Input::open(&sandbox.path(name)).unwrap());
    assert!(read("brat/a.ann").unwrap_err().contains("need their text"));
    for first_line in ["Hi\n", "\u{feff}Hi\r\n"] {
        sandbox.write("brat/a.txt", format!("{first_line}{TEXT}"));
        assert_eq!([read("brat/a.ann").unwrap(), read("brat").unwrap()], [EXPECTED; 2]);
    }
    sandbox.write("brat/a.txt", format!("Hi\n{TEXT}"));
    sandbox.write("brat/a.ann", format!("{annotations}*\tNear T1 T3\n"));
    assert!(
        read("brat").unwrap().starts_with(&["Near(Mara Lind, Oslo)".into(), "Near(Oslo, Mara Lind)".into()])
    );
    sandbox.write("brat/a.ann", format!("{annotations}R3\tin Arg1:T2 Arg2:T9\n"));
    assert!(read("brat").unwrap_err().contains(r#"a.ann:8: a relation refers to "T9""#));
}

#[test]
fn what_annotators_left_undecided_is_not_learned() {
    let both_ways = examples(input(label_studio(0, "bi", json!(["in"])))).unwrap();
    assert_eq!(both_ways[1..3], ["in(Oslo, Tarn)", "in(Tarn, Oslo)"]);
    let rejected = json!({"text": TEXT, "spans": [], "relations": [], "answer": "reject"});
    assert_eq!(examples(input(rejected)), Ok(Vec::new()));
    let many: Vec<_> = (0..600).map(|at| [2 * at, 2 * at + 1]).collect();
    for (record, expected) in [
        (label_studio(0, "left", json!([])), "the label is missing"),
        (label_studio(3, "left", json!(["in"])), r#"not "Mara Lind""#),
        (doccano(3), "cuts a word"),
        (json!({"sents": [["a"]], "vertexSet": [[{"sent_id": 0, "pos": [0, 1]}]]}), "or else `relations`"),
        (json!({"sentences": [["a"], ["b"]], "ner": [[], [[0, 0, "T"]]]}), "not in their sentence"),
        (json!({"text": "a ".repeat(600), "entities": many, "relations": []}), "may have 512 entities"),
    ] {
        let message = examples(input(record)).unwrap_err();
        assert!(message.starts_with("in:1: ") && message.contains(expected), "{message}");
    }
    let long = json!({"text": "a ".repeat(600), "entities": many[..100], "relations": [{"head": 0, "tail": 99, "type": "far"}]});
    assert_eq!(examples(input(long)).unwrap().len(), 1 + 256);
}

#[test]
fn documents_are_learned_answered_and_scored_over_all_pairs() {
    let sandbox = Sandbox::new();
    let document = |relations: Value| json!({"id": "d", "text": "ada works for the bank in lima", "entities": ["ada", "the bank", "lima"], "relations": relations});
    let facts = json!([["ada", "works for", "the bank"], ["the bank", "in", "lima"]]);
    // The second copy's silence about these pairs does not take their labels back.
    sandbox.write("in.jsonl", format!("{}\n{}\n", document(facts.clone()), document(json!([]))));
    sandbox.run(&format!("learn store in.jsonl --model model {EAGERLY}"));
    assert_eq!(known(&sandbox), [("works for".into(), 1), ("in".into(), 1)]);
    assert_eq!(sandbox.json("relations store --json")[0]["negatives"], 4);

    let answers = sandbox.json("predict store in.jsonl");
    assert_eq!(
        (answers.len(), &answers[0]["id"], &answers[0]["relation"]),
        (12, &json!("d"), &json!("works for"))
    );
    let scores = sandbox.json("evaluate store in.jsonl --json").remove(0);
    assert_eq!(
        [&scores["count"], &scores["precision"], &scores["recall"]],
        [&json!(12), &json!(50.0), &json!(100.0)]
    );
    fails(&mut sandbox.command("evaluate store model"), "a folder with no .ann files");
}

#[test]
fn a_pair_with_two_labels_counts_once_and_can_be_half_found() {
    let relations = ["a", "b", "c"].map(Relation::labelled);
    let mut marker = Marker::new(&relations);
    marker.add(&["a", "B"], Some(1));
    marker.add(&[], Some(2));
    marker.add(&["c"], None);
    marker.add(&["d"], None);
    let scores = marker.evaluate();
    assert_eq!((scores.count, scores.accuracy, scores.precision, scores.micro_f1), (4, 50.0, 50.0, 40.0));
    assert_eq!((marker.unknown_labels().len(), scores.semeval_f1), (1, None));
}

#[test]
fn semeval_gets_its_official_score() {
    let sandbox = Sandbox::new();
    let entry = |number: usize, word: &str, label: &str| {
        format!("{number}\t\"<e1>ada</e1> {word} <e2>lima</e2>\"\n{label}\nComment:\n\n")
    };
    let learned =
        entry(1, "was born in", "Entity-Origin(e1,e2)") + &entry(2, "works for", "Member-Collection(e1,e2)");
    sandbox.write("train.txt", &learned);
    sandbox.write("test.txt", learned + &entry(3, "was born in", "Entity-Origin(e2,e1)"));
    sandbox.run("learn store train.txt --model model --no-train");
    assert!(sandbox.run("evaluate store test.txt --closed").contains("official score: macro F1 75.00"));
}

fn labelled(record: Value) -> Vec<(String, [usize; 2])> {
    let mut found = Vec::new();
    let outcome = input(record).for_each(|record| {
        for (label, pair) in record.examples().unwrap() {
            found.extend(
                label.map(|label| (label.to_owned(), pair.spans().unwrap().clone().map(|span| span.start))),
            );
        }
        Ok(())
    });
    outcome.unwrap();
    found
}

#[test]
fn a_fact_is_read_at_the_place_that_is_meant() {
    let text = "York is far from Ada of New York";
    let names = json!(["York", "Ada", "New York"]);
    let numbered = json!([{"id": "1", "text": "Ada"}, {"id": "2", "start": 0, "end": 4}]);
    let offsets = json!({"subject": "Ada", "predicate": "r", "object": "York", "subj_char_span": [17, 20], "obj_char_span": [0, 4]});
    for record in [
        json!({"text": text, "triples": [["Ada", "r", "York"], ["Ada", "None", "York"], ["Ada", "s", "New York"]]}),
        json!({"text": text, "entities": names, "relations": [["Ada", "r", "York"]], "subject": "an e-mail's"}),
        json!({"text": text, "entities": numbered, "relations": [["1", "r", "2"]]}),
        json!({"text": text, "relation_list": [offsets]}),
    ] {
        let mut found = labelled(record.clone());
        found.retain(|(label, _)| label != "s");
        assert_eq!(found, [("r".to_owned(), [17, 0])], "{record}");
    }
}

#[test]
fn exports_are_read_as_their_tools_write_them() {
    let mut task = label_studio(0, "left", json!(["in"]));
    task["data"]["body"] = json!(TEXT.replace("Mara Lind", "Mara\nLind"));
    task["annotations"][0]["result"][1]["value"]["text"] = json!("Mara\\nLind");
    assert_eq!(labelled(task.clone()).len(), 2);
    task["annotations"][0]["result"][1]["type"] = json!("hypertextlabels");
    assert!(examples(input(task)).unwrap_err().contains("hypertextlabels cannot be read"));
    assert_eq!(labelled(json!({"text": "<e1>a</e1> <e2>b</e2>", "label": "r", "answer": "reject"})), []);
}

#[test]
fn brat_collections_may_be_nested() {
    let sandbox = Sandbox::new();
    for folder in ["notes", "notes/more"] {
        fs::create_dir(sandbox.path(folder)).unwrap();
        sandbox.write(&format!("{folder}/a.txt"), "Ada met Omar");
        sandbox
            .write(&format!("{folder}/a.ann"), "T1\tP 0 3\tAda\nT2\tP 8 12\tOmar\nR1\tmet Arg1:T1 Arg2:T2\n");
    }
    assert_eq!(examples(Input::open(&sandbox.path("notes")).unwrap()).unwrap().len(), 4);
}

#[test]
fn a_label_that_a_new_export_lacks_is_pointed_out() {
    let sandbox = Sandbox::new();
    let learn = |direction| {
        sandbox.write("export.json", label_studio(0, direction, json!(["in"])).to_string());
        crate::succeeds(&mut sandbox.command("learn store export.json --model model --no-train")).1
    };
    assert!(!learn("right").contains("keep their earlier"));
    assert!(
        learn("left").contains(r#""Oslo" and "Tarn" have no label here, and keep their earlier one, "in""#)
    );
}
