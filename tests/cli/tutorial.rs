//! The tutorial's commands, as they are written, with the tiny model in the cache under BERT's name.
#![cfg(unix)]

use std::path::Path;
use std::{env, fs};

use assert_cmd::Command;

use crate::common::project;
use crate::{Sandbox, copy_folder, succeeds};

#[test]
fn the_tutorial_runs() {
    let sandbox = Sandbox::new();
    sandbox.cache_as("google-bert--bert-base-uncased", "model");
    copy_folder(&project("examples"), &sandbox.path("examples"));
    let page = fs::read_to_string(project("docs/tutorial.md")).unwrap();
    let script: String =
        page.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect();
    let bin = Path::new(env!("CARGO_BIN_EXE_relata")).parent().unwrap().display();
    let mut shell = Command::new("sh");
    shell.current_dir(sandbox.path("")).args(["-ec", &script]).env("HF_HUB_CACHE", sandbox.path("hub"));
    let (printed, _) = succeeds(shell.env("PATH", format!("{bin}:{}", env::var("PATH").unwrap())));
    assert!(
        printed.contains(r#"{"id":4,"head":"Calder","tail":"Zenith","#)
            && printed.contains("12 examples: accuracy "),
        "{printed}"
    );
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Sandbox::new().run(&format!("completions {shell}"));
        assert!(script.contains("predict") && script.contains("no-train"), "{shell}");
    }
}
