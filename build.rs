//! Compiles `kernels/*.cu` into one fatbin. Where that cannot be done, the crate is built for the CPU alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A100, RTX 3090, Ada, Hopper, and Blackwell's two families. An nvcc builds those that it knows.
const ARCHITECTURES: [u32; 6] = [80, 86, 89, 90, 100, 120];
/// Other cards compile PTX, which must be for an architecture no newer than their own.
const NEWEST_PTX: u32 = 90;

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    for variable in ["NVCC", "CUDA_HOME", "RELATA_STRICT_KERNELS"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let fatbin = out.join("kernels.fatbin");
    let strict = env::var_os("RELATA_STRICT_KERNELS").is_some();
    if let Err(reason) = Nvcc::find().and_then(|nvcc| nvcc.compile(&all_kernels(&out), &fatbin, strict)) {
        assert!(!strict, "RELATA_STRICT_KERNELS is set, but {reason}");
        println!("cargo::warning=this build runs on the CPU only: {reason}");
        println!("cargo::rustc-env=RELATA_WHY_NO_KERNELS={reason}");
        fs::write(fatbin, [0; 64]).expect("OUT_DIR is writable");
    }
}

struct Nvcc {
    program: PathBuf,
    /// Such as "13.0".
    release: String,
}

impl Nvcc {
    fn find() -> Result<Self, String> {
        match env::var_os("NVCC") {
            Some(chosen) if chosen == "none" => Err("NVCC was set to none; rebuild without that".into()),
            Some(chosen) => Ok(Self::probe((&chosen).into())
                .unwrap_or_else(|| panic!("NVCC is {chosen:?}, which is not nvcc"))),
            None => {
                let home = env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin/nvcc"));
                let mut places = home.into_iter().chain(["nvcc".into(), "/usr/local/cuda/bin/nvcc".into()]);
                places.find_map(Self::probe).ok_or("nvcc was not found; name it in NVCC and rebuild".into())
            }
        }
    }

    fn probe(program: PathBuf) -> Option<Self> {
        let version = answer(&program, "--version")?;
        let release = version.split_once("release ")?.1.split_once(',')?.0.to_owned();
        Some(Self { program, release })
    }

    fn compile(&self, source: &Path, fatbin: &Path, strict: bool) -> Result<(), String> {
        let Self { program, release } = self;
        let known = answer(program, "--list-gpu-code").unwrap_or_default();
        let is_known = |sm: &u32| known.split_whitespace().any(|code| code == format!("sm_{sm}"));
        let targets: Vec<_> = ARCHITECTURES.into_iter().filter(is_known).collect();
        let Some(ptx) = targets.iter().rfind(|&&sm| sm <= NEWEST_PTX) else {
            return Err(format!(
                "nvcc {release} is too old; name one from CUDA 12 or later in NVCC and rebuild"
            ));
        };

        let mut command = Command::new(program);
        command.args(["--fatbin", "-std=c++17", "-O3", "--threads=0", "-Ikernels"]);
        command.args(targets.iter().map(|sm| format!("-gencode=arch=compute_{sm},code=sm_{sm}")));
        command.arg(format!("-gencode=arch=compute_{ptx},code=compute_{ptx}"));
        // Profilers want line numbers, but they crash this one release's code generator for sm_90.
        if release != "12.0" {
            command.arg("-lineinfo");
        }
        if strict {
            command.arg("-Werror=all-warnings");
            command.arg("-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error");
        }
        let output = command.arg(source).arg("-o").arg(fatbin).output().expect("nvcc ran a moment ago");
        if !output.status.success() {
            // The usual cause is a C++ compiler that is newer than this nvcc accepts.
            String::from_utf8_lossy(&output.stderr)
                .lines()
                .for_each(|line| println!("cargo::warning={line}"));
            return Err(format!(
                "nvcc {release} could not compile the kernels; name another in NVCC and rebuild"
            ));
        }
        let names: Vec<_> = targets.iter().map(|sm| format!("sm_{sm}")).collect();
        println!("cargo::rustc-env=RELATA_NVCC_RELEASE={release}");
        println!("cargo::rustc-env=RELATA_TARGETS={}", names.join(", "));
        Ok(())
    }
}

/// What a program prints when it is given this option.
fn answer(program: &Path, option: &str) -> Option<String> {
    String::from_utf8(Command::new(program).arg(option).output().ok()?.stdout).ok()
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
