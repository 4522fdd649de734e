//! Which of NVIDIA's libraries the command loads, on machines that have several.

use std::path::{Path, PathBuf};
use std::{env, fs};

use assert_cmd::Command;

use crate::{Sandbox, emulator, succeeds};

const CUDA_12: &str = "libcublasLt.so.12";
const CUDA_13: &str = "libcublasLt.so.13";

/// Copies the emulator's library of that kind to `file`.
fn install(sandbox: &Sandbox, file: &str) -> PathBuf {
    let source = if file.contains("cublasLt") { CUDA_13 } else { "libcuda.so.1" };
    let file = sandbox.path(file);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::copy(emulator::FOLDER.join(source), &file).unwrap();
    file
}

/// `doctor` with a driver for CUDA 12.4, these folders first on the library path, and no other variable.
fn doctor(sandbox: &Sandbox, folders: &[&str]) -> Command {
    install(sandbox, "driver/libcuda.so.1");
    let path = env::join_paths(folders.iter().chain(&["driver"]).map(|folder| sandbox.path(folder))).unwrap();
    let mut command = sandbox.command("doctor");
    command.env_clear().env("LD_LIBRARY_PATH", path).env("HOME", sandbox.path("home"));
    command.env("EMULATOR_DRIVER", "12040");
    command
}

#[track_caller]
fn assert_works_with(command: &mut Command, file: &Path) {
    let (report, _) = succeeds(command);
    assert!(
        report.contains(&format!("from {}\n", file.display())) && report.contains("GiB: works"),
        "{report}"
    );
}

/// Whether the system's own library path has a real cuBLASLt for CUDA 12, which would come before the tests' own.
fn has_a_real_one(sandbox: &Sandbox) -> bool {
    let report = succeeds(doctor(sandbox, &[]).env("EMULATOR_GPUS", "0")).0;
    let found = !report.contains("cuBLASLt  not found");
    if found {
        crate::skip("the search for cuBLASLt, since this machine has a real one");
    }
    found
}

#[test]
fn a_stub_does_not_hide_the_driver() {
    for stub_name in ["libcuda.so", "libcuda.so.1"] {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("stubs")).unwrap();
        fs::copy(emulator::FOLDER.join("stub.so"), sandbox.path("stubs").join(stub_name)).unwrap();
        let cublaslt = install(&sandbox, &format!("toolkit/{CUDA_12}"));
        assert_works_with(&mut doctor(&sandbox, &["stubs", "toolkit"]), &cublaslt);
    }
}

#[test]
fn the_release_that_suits_the_driver_is_taken_wherever_it_stands_on_the_path() {
    let sandbox = Sandbox::new();
    install(&sandbox, "new/libcublasLt.so");
    let new = install(&sandbox, &format!("new/{CUDA_13}"));
    let old = install(&sandbox, &format!("old/{CUDA_12}"));
    assert_works_with(&mut doctor(&sandbox, &["new", "old"]), &old);
    assert_works_with(doctor(&sandbox, &["old", "new"]).env("EMULATOR_DRIVER", "13000"), &new);
}

#[test]
fn cublaslt_is_found_in_toolkits_and_python_environments() {
    if has_a_real_one(&Sandbox::new()) {
        return;
    }
    for (variable, value, folder) in [
        ("CUDA_HOME", "cuda", "cuda/lib64"),
        ("CONDA_PREFIX", "conda [gpu]", "conda [gpu]/lib"),
        ("VIRTUAL_ENV", "venv", "venv/lib/python3.12/site-packages/nvidia/cublas/lib"),
        ("PATH", "local/bin", "local/lib/python3.10/dist-packages/nvidia/cu13/lib"),
        ("HOME", "home", "home/.local/lib/python3.11/site-packages/torch/lib"),
    ] {
        let sandbox = Sandbox::new();
        let cublaslt = install(&sandbox, &format!("{folder}/{CUDA_12}"));
        assert_works_with(doctor(&sandbox, &[]).env(variable, sandbox.path(value)), &cublaslt);
    }
}

#[test]
fn a_newer_release_and_the_working_folder_are_passed_over() {
    let sandbox = Sandbox::new();
    if has_a_real_one(&sandbox) {
        return;
    }
    install(&sandbox, &format!("new/{CUDA_13}"));
    install(&sandbox, &format!("lib/{CUDA_12}"));
    let outcome = doctor(&sandbox, &["new"]).env("PATH", "./bin").assert().code(1);
    let report = String::from_utf8_lossy(&outcome.get_output().stdout);
    assert!(report.contains("libcublasLt.so.12 was not found; activate an environment"), "{report}");
}
