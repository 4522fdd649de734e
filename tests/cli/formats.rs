//! Every format of examples, as people save them and as they break them.

use std::io::Cursor;

use relata::data::Input;

/// Each pair as `relation(head, tail) in text`.
pub fn read(input: Input) -> Result<Vec<String>, String> {
    let mut pairs = Vec::new();
    let outcome = input.for_each(|record| {
        let relation = record.relation.as_deref().unwrap_or("?");
        pairs.extend(
            record
                .mentions()
                .map(|pair| format!("{relation}({}, {}) in {}", pair.head(), pair.tail(), pair.text())),
        );
        Ok(())
    });
    outcome.map(|()| pairs).map_err(|error| error.to_string())
}

pub fn parse(contents: impl Into<Vec<u8>>) -> Result<Vec<String>, String> {
    read(Input::new(Cursor::new(contents.into()), "in".as_ref()))
}

#[test]
fn every_format_gives_the_same_example_however_it_is_saved() {
    let tokens = r#"["Zoë", "left", "São", "Paulo", ",", "sadly"]"#;
    for clean in [
"s1\t\"<e1>Zoë</e1> left <e2>São Paulo</e2> , sadly\"\t\"7\"\n".into(),
"text; head; tail; relation\nZoë left São Paulo , sadly; Zoe\u{308}; São Paulo; \"7\"".into(),
r#"{"data": [{"text": "<e1>Zoë</e1> left <e2>São Paulo</e2> , sadly", "head": "Zoë", "tail": "São Paulo", "label": "7"}]}"#.into(),
        "<e1>Zoë</e1> left <e2>São Paulo</e2> , sadly\t7\n".into(),
        "7\t<E1>Zoë</E1> left <E2>São Paulo</E2> , sadly\n".into(),
        "1\t\"<e1>Zoë</e1> left <e2>São Paulo</e2> , sadly\"\n7\nComment: none\n\n".into(),
        "text,head,tail,relation\n\"Zoë left São Paulo , sadly\",Zoë,São Paulo,7\n".into(),
        "My list;;;\n;;;\nLabel;Subject;Object;Sentence\n7; zoë;SÃO PAULO;Zoë left São Paulo , sadly\n;;;\n".into(),
        "text\thead_start\thead_end\ttail\ttail_start\trelation\nZoë left São Paulo , sadly\t0\t3.0\tSão Paulo\t9\t7\n".into(),
        "7\t7\tZoë left São Paulo , sadly\tZoë\t0\tSão Paulo\t2 3\tQ1\tQ2\n".into(),
        r#"{"text": "Zoë left São Paulo , sadly", "head": "Zoë", "tail": "São Paulo", "relation": 7}"#.into(),
        r#"{"text": "Zoë left São Paulo , sadly", "h": {"pos": [0, 3]}, "t": {"pos": [9, 18]}, "relation": "7"}"#.into(),
        format!(r#"{{"token": {tokens}, "h": {{"pos": [0, 1]}}, "t": {{"pos": [2, 4]}}, "relation": "7"}}"#),
        format!(r#"{{"7": [{{"tokens": {tokens}, "h": ["zoe", "Q1", [[0]]], "t": ["sao", "Q2", [[2, 3], [5]]]}}]}}"#),
        format!("[\n{{\"token\": {tokens},\n\"subj_start\": 0, \"subj_end\": 0, \"obj_start\": 2, \"obj_end\": 3, \"relation\": \"7\"}}\n]"),
    ] {
        let windows = format!("\u{feff}\n{clean}\n\n").replace('\n', "\r\n");
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [clean.clone().into_bytes(), windows.into_bytes(), utf16] {
            assert_eq!(parse(saved), Ok(vec!["7(Zoë, São Paulo) in Zoë left São Paulo , sadly".into()]), "{clean}");
        }
    }
}

#[test]
fn entities_may_be_nested_listed_or_in_any_script() {
    assert_eq!(parse("<e1>Bank of <e2>Peru</e2></e1>").unwrap(), ["?(Bank of Peru, Peru) in Bank of Peru"]);
    assert_eq!(parse("text,head,tail\n李华生于北京,李华,北京").unwrap(), ["?(李华, 北京) in 李华生于北京"]);
    assert_eq!(parse("text,head,tail\nAl met Alice,Al,Alice").unwrap(), ["?(Al, Alice) in Al met Alice"]);
    let pairs = parse(r#"{"text": "a b c", "entities": ["a", [2, 3], {"name": "c"}]}"#).unwrap();
    assert_eq!(
        pairs,
        ["a, b", "a, c", "b, a", "b, c", "c, a", "c, b"].map(|pair| format!("?({pair}) in a b c"))
    );
}

#[test]
fn a_cell_of_several_lines_is_kept_as_written() {
    for separator in [",", "\t"] {
        let table = "text,head_start,head_end,tail\n\"Title\r\n\n\"\"Al\"\" sues\nBo\",9,11,Bo\nc d,0,1,d"
            .replace(',', separator);
        assert_eq!(parse(table).unwrap(), ["?(Al, Bo) in Title\r\n\n\"Al\" sues\nBo", "?(c, d) in c d"]);
    }
    assert_eq!(parse("text\thead\ttail\n\"Al sues Bo\tAl\tBo").unwrap(), ["?(Al, Bo) in \"Al sues Bo"]);
}

#[test]
fn a_bad_record_is_named_with_its_cause() {
    let table = "text,head,tail\na b,a,b\n";
    let good = r#"{"text": "a b", "head": "a", "tail": "b"}"#;
    let huge = "x".repeat(2 << 20);
    for (contents, expected) in [
        (format!("{table}a b a,a,b"), r#"in:3: the entity "a" occurs 2 times"#),
        (format!("{table}\na b,a,c"), r#"in:4: the entity "c" is not in the text"#),
        (format!("{table}a, b,a,b"), "in:3: 4 fields under a header of 3"),
        (format!("{table}\"a b,a,b\n{}", "a b,a,b\n".repeat(200_000)), "in:3: a quotation mark opens here"),
        ("head,tail,text\na,b,\"a b\nc,d,c d\n".into(), "in:2: a quotation mark opens here"),
        (format!("{table}Annabel b,Ann,b"), r#"in:3: the entity "Ann" is only part of a word"#),
        (format!("{table}<e1>a</e1> <e2>b</e2>,b,a"), r#"in:3: the marks are around "a""#),
        ("text,from,to\na b,a,b".into(), "in:2: the header has no column called head"),
        ("<e1>a</e1> <e2>b</e2>\tsues\tchecked".into(), "in:1: expected a marked text and a relation"),
        (
            r#"{"text": "Ann b", "h": {"name": "Ann", "pos": [0, 1]}, "t": "b"}"#.into(),
            r#"in:1: characters 0 to 1 are "A""#,
        ),
        ("text,head,tail,head_start\na b,a,b,2".into(), r#"in:2: characters 2 to 3 are "b", not "a""#),
        ("<e1>a</e1> <e2>b</e2>\n<e1>a</e1> b".into(), "in:2: the text has no <e2>"),
        ("just a sentence".into(), "in:1: the format is not recognised"),
        (format!("{good}\n{{\"text\": "), "in:2: this is not a line of JSON"),
        (format!("{good}\n{}", "[".repeat(100_000)), "in:2: this is not a line of JSON"),
        (format!("{good}\n{huge}"), "in:2: the line is longer than 1 MiB"),
        (format!("[{good}, {{\"text\": \"{huge}\"}}]"), "in: entry 2: it is longer than 1 MiB"),
        (format!(r#"{{"text": "a", "entities": {:?}}}"#, ["a"; 65]), "in:1: the sentence lists 65 entities"),
        (
            r#"{"token": ["a"], "h": {"pos": [0, 1]}, "t": {"pos": [1, 2]}}"#.into(),
            "in:1: tokens 1 to 2 are not within",
        ),
    ] {
        let message = parse(contents).unwrap_err();
        assert!(message.starts_with(expected), "expected {expected:?}, got {message:?}");
    }
}
