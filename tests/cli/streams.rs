//! Standard error may be closed, full, or a terminal that a file must not steer.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::store::UNTRAINED;
use crate::{Sandbox, succeeds};

fn relata(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_relata"));
    command.current_dir(sandbox.path("")).args(arguments.split_whitespace()).stdout(Stdio::null());
    command
}

#[test]
fn work_goes_on_when_no_one_reads_its_messages() {
    let broken_pipe = || Stdio::from(std::io::pipe().unwrap().1);
    let full_disk = || Stdio::from(File::create("/dev/full").unwrap());
    for stream in [broken_pipe, full_disk] {
        let sandbox = Sandbox::new();
        let experiment = "continual data/split --out out --model model --seeds 100,200 --tasks 2 --profile";
        for arguments in
            [experiment, UNTRAINED, "predict store sentences.jsonl", "forget store sues", "undo store"]
        {
            let status = relata(&sandbox, arguments).stderr(stream()).stdout(broken_pipe()).status().unwrap();
            assert!(status.success(), "{arguments}: {status}");
        }
        assert_eq!(sandbox.results()["runs"].as_array().unwrap().len(), 2);
        assert_eq!(relata(&sandbox, "predict nowhere").stderr(stream()).status().unwrap().code(), Some(1));
    }
}

#[test]
fn long_work_shows_its_progress_in_a_log() {
    let sandbox = Sandbox::new();
    sandbox.run(UNTRAINED);
    let mut child =
        relata(&sandbox, "predict store").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    // The input goes on until the command is ended.
    std::thread::spawn(move || while input.write_all(b"<e1>ada</e1> <e2>lima</e2>\n").is_ok() {});
    let line = BufReader::new(child.stderr.take().unwrap()).lines().nth(1).unwrap().unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(line.starts_with("predicting: ") && line.ends_with(" pairs"), "{line}");
}

#[test]
fn a_message_spells_out_control_characters() {
    let sandbox = Sandbox::new();
    sandbox.write("odd\u{1b}[2J.csv", "text,\u{1b}]0;x\u{7}\u{9b}\na,b");
    let output = sandbox.command("learn store").arg("odd\u{1b}[2J.csv").assert().code(1).get_output().clone();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.contains(r"odd\u{1b}[2J.csv") && !message.trim_end().contains(char::is_control),
        "{message:?}"
    );
}

#[test]
fn a_text_that_the_model_cannot_read_is_reported_once() {
    let sandbox = Sandbox::new();
    let lines = "<e1>ada</e1> née <e2>lima</e2>\ta\n<e1>สมชาย</e1>เกิดที่<e2>เชียงใหม่</e2>\tb\n<e1>王芳</e1>住在<e2>成都</e2>\tb\n";
    sandbox.write("in.txt", lines);
    for arguments in
        ["learn store --no-train --model model", "predict store", "evaluate store", "embed --model model"]
    {
        let messages = succeeds(&mut sandbox.command(&format!("{arguments} in.txt"))).1;
        assert_eq!(messages.matches("multilingual one").count(), 1, "{arguments}: {messages}");
        assert!(messages.contains("in.txt:2: most of this text is unknown to the model"), "{messages}");
    }
}
