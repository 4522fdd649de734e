//! The benchmark's files, as people save them and as they break them.

use std::fs;

use relata::data::{Benchmark, Split};

use crate::{Sandbox, fails};

const TRAIN: &str = "data/split/train_0.txt";

fn digest(sandbox: &Sandbox) -> String {
    Benchmark::read(&sandbox.path("data/split"), Split::Test).unwrap().digest()
}

fn as_spreadsheet(text: &str, separator: u8) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new()
        .delimiter(separator)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    text.lines().for_each(|line| writer.write_record(line.split('\t')).unwrap());
    writer.into_inner().unwrap()
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let sandbox = Sandbox::new();
    sandbox.edit(TRAIN, |text| text.replace("The poet", "\" The poet \" ; née"));
    let clean = digest(&sandbox);
    let text = fs::read_to_string(sandbox.path(TRAIN)).unwrap();
    let variants: [Vec<u8>; 9] = [
        text.replace('\n', "\r").into(),
        format!("\u{feff}{text}").into(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace('\n', "\t\r\n\r\n\t\t\t\n").into(),
        text.trim_end().into(),
        format!("My examples\n\nrelation\tcandidates\ttext\thead\tat\ttail\tat\n{text}").into(),
        as_spreadsheet(&text, b'\t'),
        as_spreadsheet(&text, b';'),
        as_spreadsheet(&text, b','),
    ];
    for (index, variant) in variants.iter().enumerate() {
        fs::write(sandbox.path(TRAIN), variant).unwrap();
        assert_eq!(digest(&sandbox), clean, "variant {index}");
    }
    sandbox
        .edit("data/relation_description.txt", |text| format!("My relations\nID\tName\tDescription\n{text}"));
    assert_eq!(digest(&sandbox), clean);
}

#[test]
fn a_malformed_line_is_named() {
    let long_head = format!("1\t1\tx\t{}\t0\ty\t0", "word ".repeat(200));
    let huge = "x".repeat(2 << 20);
    for (line, message) in [
        (&b"1\t1\tonly three"[..], "expected 9 tab-separated fields"),
        (b"10\t1\ta b\ta\t0\tb\t1", "the first field must be a relation number from 1 to 9"),
        (b"one\t1\ta b\ta\t0\tb\t1", "the first field must be a relation number"),
        (b"1\t1\ta b\t\t0\tb\t1", "the head is empty"),
        (b"1\t1\ta\tb\ta\t0\tb\t1", "expected the head's token indices"),
        (b"1\t1\tcaf\xe9\ta\t0\tb\t1", "this is not UTF-8"),
        (long_head.as_bytes(), "the entities and the prompt take"),
        (huge.as_bytes(), "the line is longer than 1 MiB"),
    ] {
        let sandbox = Sandbox::new();
        let text = fs::read(sandbox.path(TRAIN)).unwrap();
        fs::write(sandbox.path(TRAIN), [&text, &b"\n"[..], line].concat()).unwrap();
        fails(&mut sandbox.continual(""), &format!("train_0.txt:47: {message}"));
    }
}

#[test]
fn files_that_disagree_are_named() {
    let without = |prefixes: &'static [&str]| {
        move |text: String| {
            text.split_inclusive('\n')
                .filter(|line| !prefixes.iter().any(|prefix| line.starts_with(prefix)))
                .collect()
        }
    };
    for (file, prefixes, message) in [
        (TRAIN, &["4\t"][..], "relation 4 (spouse) has no example"),
        ("data/split/test_0.txt", &["1\t", "2\t", "3\t"], "task 2 has no example"),
        ("data/relation_description.txt", &["spouse"], "8 rows, but rel_index.npy lists 9 relations"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.edit(file, without(prefixes));
        fails(&mut sandbox.continual(""), message);
    }
    let sandbox = Sandbox::new();
    sandbox.edit("data/relation_description.txt", |_| {
        [0, 1, 3, 2, 4, 5, 6, 7, 8].map(|id| format!("{id}\tname\ttext\r\n")).concat()
    });
    fails(&mut sandbox.continual(""), "relation_description.txt:4: the ids are out of order");
    fails(&mut sandbox.command("continual data --out out"), "there is no train_0.txt here");
    npyz::to_file_1d(sandbox.path("data/split/rel_cluster_label_0.npy"), [0i32, 0, 0, 1, 1, 1, 3, 3, 3])
        .unwrap();
    fails(&mut sandbox.continual(""), "numbered from 0 with no gaps");
    fs::write(sandbox.path("data/rel_index.npy"), "1 2 3").unwrap();
    fails(&mut sandbox.continual(""), "rel_index.npy: ");
}
