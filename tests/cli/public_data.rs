//! Checks on the published data, which is not in this project. `RELATA_TEST_DATA` names a folder with
//! `CFRLFewRel`, `CFRLTacred` and `FewRel`; without it these tests say that they are skipped.

use std::io::{Write, stderr};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use relata::data::{Benchmark, Dataset, Family, Input, Split};
use serde_json::json;

use crate::download::serve;
use crate::{Sandbox, succeeds};

fn public_data() -> Option<PathBuf> {
    let folder =
        PathBuf::from(env::var_os("RELATA_TEST_DATA").unwrap_or("../shared/data".into())).canonicalize().ok();
    if folder.is_none() {
        // Written directly, because the harness hides what passing tests print.
        writeln!(stderr().lock(), "a public_data test is SKIPPED: RELATA_TEST_DATA names no folder").unwrap();
    }
    folder
}

#[test]
fn both_benchmarks_read_whole_and_follow_the_published_protocol() {
    let Some(data) = public_data() else { return };
    for (folder, family, counts, steps, temperature) in [
        ("CFRLFewRel/CFRLdata_10_100_10_5", Family::FewRel, [80, 1350, 8000], 105, 0.01),
        ("CFRLTacred/CFRLdata_6_100_5_5", Family::Tacred, [41, 775, 2122], 61, 0.05),
    ] {
        let benchmark = Benchmark::read(&data.join(folder), Split::Test).unwrap();
        assert_eq!(
            [benchmark.relations.len(), benchmark.train.items.len(), benchmark.held_out.items.len()],
            counts
        );
        assert_eq!(benchmark.family(), family);
        assert!(include_str!("../../src/report/published.toml").contains(&benchmark.digest()));
        let raw = fs::read_to_string(&benchmark.held_out.path).unwrap();
        let sentences = raw.lines().map(|line| line.split('\t').nth(2).unwrap().trim());
        assert!(sentences.eq(benchmark.held_out.items.iter().map(|example| example.mention.text())));

        // The tiny model spells most words out, so it gets short entities and a few test sentences.
        let sandbox = Sandbox::new();
        crate::copy_folder(data.join(folder).parent().unwrap(), &sandbox.path("public"));
        let split = format!("public/{}", folder.split_once('/').unwrap().1);
        for (from, to, step) in [("train_0.txt", "train_0.txt", 1), ("test_0.txt", "dev_0.txt", 7)] {
            let text = fs::read_to_string(data.join(folder).join(from)).unwrap();
            let lines = text
                .lines()
                .step_by(step)
                .map(|line| format!("{}\t1\tx\th\t0\tt\t0\n", line.split('\t').next().unwrap()));
            fs::write(sandbox.path(&format!("{split}/{to}")), lines.collect::<String>()).unwrap();
        }
        succeeds(&mut sandbox.command(&format!(
            "continual {split} --out out --model model --device cpu:f32 --split dev --seed 100 --method sirus --set epochs=1"
        )));
        let results = sandbox.results();
        assert_eq!(results["runs"][0]["order"], json!([7, 3, 0, 5, 4, 1, 6, 2]));
        assert_eq!(
            [&results["runs"][0]["steps"], &results["config"]["cmi_temperature"]],
            [&json!(steps), &json!(temperature)]
        );
    }
}

#[test]
fn published_files_of_every_format_read_whole() {
    let Some(data) = public_data() else { return };
    for (file, count, first) in [
        ("formats/opennre_text_nyt10.jsonl", 3, "/location/location/contains(Syracuse, Onondaga Lake)"),
        ("formats/opennre_token_wiki80.jsonl", 160, "place served by transport hub(Bud Frye Field, Madison)"),
        ("formats/semeval2010_test_unlabelled_50.txt", 50, "?(audits, waste)"),
        ("formats/semeval2010_train_200.txt", 200, "Component-Whole(e2,e1)(configuration, elements)"),
        ("formats/tacred_train.json", 20, "no_relation(her, Jake)"),
        ("FewRel/val_wiki.json", 11200, "P177(Cape Girardeau Bridge, Mississippi River)"),
        (
            "FewRel/val_pubmed.json",
            1000,
            "biological_process_involves_gene_product(mhc, antigen presentation)",
        ),
        (
            "CFRLFewRel/CFRLdata_10_100_10_5/dev_0.txt",
            4000,
            "position held(ruth bader ginsburg, associate justice)",
        ),
    ] {
        let records = crate::formats::read(Input::open(&data.join(file)).unwrap()).unwrap();
        assert_eq!((records.len(), records[0].split_once(" in ").unwrap().0), (count, first), "{file}");
    }
}

#[test]
fn published_annotated_files_give_every_fact() {
    let Some(data) = public_data() else { return };
    for (file, documents, facts) in [
        ("formats/brat-060.ann", 1, 7),
        ("formats/doccano-example.jsonl", 1, 3),
        ("formats/prodigy-rel.jsonl", 30, 53),
        ("formats/dygie-scierc-dev.json", 52, 65),
        ("formats/redocred-dev.json", 20, 853),
        ("CoNLL04/dev.json", 231, 343),
        ("SciERC/dev.json", 275, 455),
    ] {
        let mut counts = (0, 0);
        let count = |record: relata::data::Record| {
            counts.0 += 1;
            counts.1 += record.examples().unwrap().iter().filter(|(label, _)| label.is_some()).count();
            Ok(())
        };
        Input::open(&data.join(file)).unwrap().for_each(count).unwrap();
        assert_eq!(counts, (documents, facts), "{file}");
    }
}

#[test]
fn the_pinned_checksums_are_those_of_the_published_files() {
    let Some(data) = public_data() else { return };
    let content = |path: PathBuf| {
        fs::read(&path).unwrap_or_else(|_| {
            Command::new("gzip").arg("-dc").arg(path.with_added_extension("gz")).output().unwrap().stdout
        })
    };
    let server = serve(
        Dataset::fewrel()
            .files
            .into_iter()
            .map(|file| (file.source, content(data.join(file.target))))
            .collect(),
    );
    let sandbox = Sandbox::new();
    let (printed, _) =
        succeeds(&mut sandbox.command(&format!("data fewrel --out fetched --server {server}")));
    let split = sandbox.path(printed.trim_end()).join("CFRLFewRel/CFRLdata_10_100_10_5");
    assert_eq!(Benchmark::read(&split, Split::Test).unwrap().held_out.items.len(), 8000);
}
