//! The tutorial's commands, as they are written, with tiny models in the cache under the real ones' names.
#![cfg(unix)]

use std::path::Path;
use std::{env, fs};

use assert_cmd::Command;

use crate::common::project;
use crate::{NO_HUB, Sandbox, copy_folder, succeeds};

/// Each block of commands on a page, and the output that the page shows right after it.
pub fn blocks_of(page: &str) -> Vec<(String, Option<String>)> {
    let block = |rest: &str| {
        let (script, after) = rest.split_once("```\n").unwrap();
        let shown = after.strip_prefix("\n```").map(|shown| shown.split_once('\n').unwrap().1);
        (script.into(), shown.map(|shown| shown.split_once("```").unwrap().0.into()))
    };
    fs::read_to_string(project(page)).unwrap().split("```sh\n").skip(1).map(block).collect()
}

/// A shell in the sandbox, with `relata` on its path.
pub fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let bin = Path::new(env!("CARGO_BIN_EXE_relata")).parent().unwrap().display();
    let mut shell = Command::new("sh");
    shell.current_dir(sandbox.path("")).args(["-ec", script]);
    shell.env("PATH", format!("{bin}:{}", env::var("PATH").unwrap()));
    shell
}

#[test]
fn the_tutorial_runs() {
    let sandbox = Sandbox::with_checker();
    sandbox.cache_as("google-bert--bert-base-uncased", "model");
    sandbox.cache_as("cross-encoder--nli-MiniLM2-L6-H768", "checker");
    sandbox.cache_as("dslim--bert-base-NER", "finder");
    copy_folder(&project("examples"), &sandbox.path("examples"));
    let script: String = blocks_of("docs/tutorial.md").into_iter().map(|(script, _)| script).collect();
    let (printed, _) =
        succeeds(shell(&sandbox, &script).envs(NO_HUB).env("HF_HUB_CACHE", sandbox.path("hub")));
    assert!(printed.contains("head,relation,tail") && printed.contains(": accuracy "), "{printed}");
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Sandbox::new().run(&format!("completions {shell}"));
        assert!(script.contains("predict") && script.contains("no-train"), "{shell}");
    }
}
