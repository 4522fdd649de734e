//! The default models, from the Hub. They take 1.2 GB, so these tests run only with `RELATA_TEST_HUB=1`.

use relata::encoder::{Checkpoint, Classifier, Head};
use relata::engine::Device;
use serde_json::Value;

use crate::common::{assert_close, project};
use crate::tutorial::{blocks_of, shell};
use crate::{Sandbox, copy_folder, python_output, skip, succeeds};

fn with_hub() -> Option<Sandbox> {
    if std::env::var_os("RELATA_TEST_HUB").is_none() {
        skip("a test of the default models, since RELATA_TEST_HUB is not set");
        return None;
    }
    let sandbox = Sandbox::new();
    copy_folder(&project("examples"), &sandbox.path("examples"));
    Some(sandbox)
}

/// The answer to each marked sentence.
fn relations(sandbox: &Sandbox, store: &str, sentences: &[&str]) -> Vec<Option<String>> {
    let mut command = shell(sandbox, &format!("relata predict {store}"));
    let relation = |line| serde_json::from_str::<Value>(line).unwrap()["relation"].as_str().map(String::from);
    succeeds(command.write_stdin(sentences.join("\n"))).0.lines().map(relation).collect()
}

/// Confidences differ from device to device.
fn without_digits(text: &str) -> String {
    text.replace(|character: char| character.is_ascii_digit(), "")
}

#[test]
fn the_tutorial_prints_what_it_shows_and_near_misses_are_no_facts() {
    let Some(sandbox) = with_hub() else { return };
    let blocks = blocks_of("docs/tutorial.md");
    let last_shown = blocks.iter().rposition(|(_, shown)| shown.is_some()).unwrap();
    for (script, shown) in &blocks[..=last_shown] {
        let (printed, _) = succeeds(&mut shell(&sandbox, script));
        if let Some(shown) = shown {
            assert_eq!(without_digits(&printed), without_digits(shown), "{script}");
        }
    }
    let near_misses = [
        "<e1>Garrow</e1> denied that it had bought <e2>Pavo</e2>.",
        "<e2>Zenith</e2> took over <e1>Calder</e1> last spring.",
        "<e1>Garrow</e1> is not based in <e2>Leeds</e2>.",
        "<e1>Mira Holt</e1> read a report on <e2>Garrow</e2>.",
        "The train runs from <e1>Leeds</e1> to <e2>York</e2>.",
    ];
    assert_eq!(relations(&sandbox, "news", &near_misses), [const { None }; 5]);
}

#[test]
fn an_earlier_store_gains_a_checker_and_can_go_back() {
    let Some(sandbox) = with_hub() else { return };
    copy_folder(&project("tests/fixtures/store-v4/whole"), &sandbox.path("store"));
    let run = |script| succeeds(&mut shell(&sandbox, script)).0;
    let examples = || run("cat store/knowledge-*/examples.jsonl");
    let before = examples();
    assert!(run("relata learn store").contains("{head} acquires {tail}"));
    assert_eq!(examples(), before);
    assert_eq!(relations(&sandbox, "store", &["<e1>Baltra</e1> did not buy <e2>Corvane</e2>."]), [None]);
    run("relata undo store");
    assert!(!run("relata relations store").contains("{head}"));
}

#[test]
fn the_checker_and_the_finder_give_the_logits_of_transformers() {
    const TEXT: &str = "Zoë Quillan left Norvik Steel for Oslo in 1999.";
    let Some(sandbox) = with_hub() else { return };
    let models = [
        ("checker", "cross-encoder/nli-MiniLM2-L6-H768", Head::Sequences),
        ("finder", "dslim/bert-base-NER", Head::Tokens),
    ];
    let ours = models.map(|(folder, id, head)| {
        let classifier =
            Classifier::load(&Checkpoint::find(id, |_, _| {}).unwrap(), head, &Device::cpu()).unwrap();
        classifier.save(&sandbox.path(folder)).unwrap();
        classifier.logits(&[&classifier.text(TEXT).unwrap()]).unwrap().concat()
    });
    let theirs: Option<Vec<Vec<f32>>> =
        python_output(&sandbox, "tests/cli/load_classifiers.py", &[TEXT, "checker", "finder"]);
    for (ours, theirs) in ours.iter().zip(theirs.iter().flatten()) {
        assert_close("logits", ours, theirs, 1e-4, 1.0);
    }
}
