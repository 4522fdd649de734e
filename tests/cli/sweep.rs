//! Configs that list values.

use std::fs;

use crate::{Sandbox, fails, succeeds};

const SWEEP: &str =
    "continual data/split --out out --model model --device cpu:f32 --seeds 1,2 --config sweep.toml";

fn sandbox(config: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sweep.toml", config);
    sandbox
}

fn finished(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path("out")).unwrap().map(Result::unwrap);
    let done = entries.filter(|entry| entry.path().join("results.json").exists());
    let mut names: Vec<_> = done.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn every_combination_runs_once_whether_in_shards_or_after_the_lists_grow() {
    let sandbox = sandbox("method = ['relata', 'cpl']\nepochs = [1, 2]\ntasks = 2");
    sandbox.run(&format!("{SWEEP} --shard 1/3"));
    assert_eq!(finished(&sandbox), ["epochs=1,method=relata", "epochs=2,method=cpl"]);
    assert_eq!(sandbox.run(&format!("{SWEEP} --shard 9/9")), "");

    sandbox.edit("sweep.toml", |text| text.replace("[1, 2]", "[3, 1, 2]"));
    let (table, messages) = succeeds(&mut sandbox.command(SWEEP));
    assert_eq!((finished(&sandbox).len(), messages.matches("already finished").count()), (6, 4));
    assert!(table.contains("| cpl, epochs=3 ") && table.contains("| relata, epochs=1 "), "{table}");
    assert!(fs::read_to_string(sandbox.path("out/report.html")).unwrap().contains("cpl, epochs=2"));
    assert_eq!(sandbox.run("report out --out page.html").lines().count(), table.lines().count());
}

#[test]
fn a_bad_value_stops_the_sweep_before_it_starts() {
    for (config, message) in [
        ("batch_size = [4, 0]", "batch_size must be above 0"),
        ("\nepoch = [1, 2]", "sweep.toml:2: there is no config key `epoch`"),
        ("epochs = [1, 'x']", "sweep.toml:1: epochs: invalid type"),
        ("epochs = []", "sweep.toml:1: epochs: a list must have at least one value"),
    ] {
        let sandbox = sandbox(config);
        fails(&mut sandbox.command(SWEEP), message);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn a_combination_that_diverges_does_not_stop_the_others() {
    let sandbox = sandbox("learning_rate = [1e9, 0.001]\nepochs = 9");
    fails(
        &mut sandbox.command(SWEEP),
        "these combinations failed, for the reasons above: learning_rate=1000000000.0",
    );
    assert_eq!(finished(&sandbox), ["learning_rate=0.001"]);
}

#[cfg(unix)]
#[test]
fn the_jobs_of_a_slurm_array_share_the_sweep() {
    let sandbox = sandbox("epochs = [1, 2, 3]");
    let job = |id: usize, count: usize| {
        let mut command = assert_cmd::Command::new(crate::common::project("scripts/sweep.sbatch"));
        command
            .current_dir(sandbox.path(""))
            .args(SWEEP.split(' ').skip(1))
            .env("RELATA", env!("CARGO_BIN_EXE_relata"));
        for (name, value) in [("ID", id), ("MIN", 4), ("MAX", 5), ("COUNT", count)] {
            command.env(format!("SLURM_ARRAY_TASK_{name}"), value.to_string());
        }
        command
    };
    succeeds(&mut job(5, 2));
    assert_eq!(finished(&sandbox), ["epochs=2"]);
    succeeds(&mut job(4, 2));
    assert_eq!(finished(&sandbox).len(), 3);
    fails(&mut job(4, 1), "the array must have no gaps");
}
