//! Compiles `kernels/*.cu` into one fatbin. Without nvcc, the crate is built for the CPU alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A100, RTX 3090, Ada and Hopper. Newer cards compile the PTX of the last.
const ARCHITECTURES: [&str; 4] = ["80", "86", "89", "90"];

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    for variable in ["NVCC", "CUDA_HOME", "RELATA_STRICT_KERNELS"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (fatbin, strict) = (out.join("kernels.fatbin"), env::var_os("RELATA_STRICT_KERNELS").is_some());
    let Some((nvcc, release)) = find_nvcc() else {
        assert!(!strict, "RELATA_STRICT_KERNELS is set, but nvcc was not found");
        println!(
            "cargo::warning=nvcc was not found, so this build runs on the CPU only; set NVCC to build for GPUs"
        );
        fs::write(fatbin, [0; 64]).expect("OUT_DIR is writable");
        return;
    };

    let mut command = Command::new(&nvcc);
    command.args(["--fatbin", "-std=c++17", "-O3", "-lineinfo", "--threads=0", "-Ikernels"]);
    command.args(ARCHITECTURES.map(|sm| format!("-gencode=arch=compute_{sm},code=sm_{sm}")));
    command
        .arg(format!("-gencode=arch=compute_{0},code=compute_{0}", ARCHITECTURES[ARCHITECTURES.len() - 1]));
    if strict {
        command.args([
            "-Werror=all-warnings",
            "-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error",
        ]);
    }
    let output =
        command.arg(all_kernels(&out)).arg("-o").arg(fatbin).output().expect("nvcc ran a moment ago");
    assert!(
        output.status.success(),
        "{} failed:\n{}",
        nvcc.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    println!("cargo::rustc-env=RELATA_NVCC_RELEASE={release}");
    println!("cargo::rustc-env=RELATA_TARGETS=sm_{}", ARCHITECTURES.join(", sm_"));
}

/// The compiler and its release, such as "13.0".
fn find_nvcc() -> Option<(PathBuf, String)> {
    let probe = |nvcc: PathBuf| {
        let version = String::from_utf8(Command::new(&nvcc).arg("--version").output().ok()?.stdout).ok()?;
        let release = version.split_once("release ")?.1.split_once(',')?.0.to_owned();
        Some((nvcc, release))
    };
    if let Some(chosen) = env::var_os("NVCC") {
        return Some(
            probe(PathBuf::from(&chosen)).unwrap_or_else(|| panic!("NVCC is {chosen:?}, which is not nvcc")),
        );
    }
    let home = env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin/nvcc"));
    home.into_iter().chain(["nvcc".into(), "/usr/local/cuda/bin/nvcc".into()]).find_map(probe)
}

/// Writes a source file that includes every kernel, so that they load as one module.
fn all_kernels(out: &Path) -> PathBuf {
    let mut lines: Vec<_> = fs::read_dir("kernels")
        .expect("the crate has its kernels")
        .map(|entry| entry.expect("kernels/ is readable").file_name().to_string_lossy().into_owned())
        .filter(|name| name.ends_with(".cu"))
        .map(|name| format!("#include \"{name}\"\n"))
        .collect();
    lines.sort();
    let source = out.join("kernels.cu");
    fs::write(&source, lines.concat()).expect("OUT_DIR is writable");
    source
}
