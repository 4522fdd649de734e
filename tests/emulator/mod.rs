//! Builds the emulator: a `libcuda.so.1` and a `libcublasLt.so.13` that run `kernels/*.cu` on the host.
//!
//! relata loads them as it would NVIDIA's, so the code under test is exactly the code that ships.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The folder with both libraries, built once for each state of their sources.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut sources: Vec<_> = ["kernels", "tests/emulator"]
        .iter()
        .flat_map(|folder| fs::read_dir(root.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .collect();
    sources.sort();
    let mut hasher = DefaultHasher::new();
    sources.iter().for_each(|source| fs::read(source).unwrap().hash(&mut hasher));

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("emulator-{:x}", hasher.finish()));
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("built").exists() {
        build(root, &sources, &folder);
        fs::write(folder.join("built"), "").unwrap();
    }
    folder
});

fn build(root: &Path, sources: &[PathBuf], folder: &Path) {
    let here = root.join("tests/emulator");
    let compile = |arguments: &[&str], inputs: &[&str]| {
        let mut command = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
        command
            .current_dir(folder)
            .args(["-std=c++17", "-O2", "-fPIC", "-fno-strict-aliasing", "-I"])
            .arg(&here);
        // The checked longjmp refuses to switch stacks.
        command.arg("-U_FORTIFY_SOURCE").args(inputs.iter().map(|input| here.join(input))).args(arguments);
        let output = command.output().expect("the emulator needs a C++ compiler: c++, or the one in CXX");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    };

    let kernels =
        sources.iter().filter(|source| source.extension().is_some_and(|extension| extension == "cu"));
    let mut unit: String = kernels.map(|kernel| format!("#include \"{}\"\n", kernel.display())).collect();
    fs::write(folder.join("kernels.cpp"), &unit).unwrap();
    // Every kernel's name follows its launch bounds, so the preprocessor can list them.
    for kernel in compile(&["-E", "-P", "-D__launch_bounds__(n,...)=KERNEL_WITH n,", "kernels.cpp"], &[])
        .split("KERNEL_WITH")
        .skip(1)
    {
        let (threads, name) = kernel.split_once('(').unwrap().0.split_once(',').unwrap();
        unit += &format!("REGISTER_KERNEL({}, {threads})\n", name.trim());
    }
    fs::write(folder.join("kernels.cpp"), &unit).unwrap();

    compile(
        &["-c", "-O1", "-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error", "kernels.cpp"],
        &[],
    );
    compile(
        &["kernels.o", "-shared", "-o", "libcuda.so.1", "-Wl,-soname,libcuda.so.1,-z,nodelete,-z,now"],
        &["driver.cpp", "streams.cpp", "threads.cpp"],
    );
    compile(
        &["-O3", "./libcuda.so.1", "-shared", "-o", "libcublasLt.so.13", "-Wl,-soname,libcublasLt.so.13"],
        &["cublaslt.cpp"],
    );

    // Like the toolkit's stub, this has each of the driver's functions, and each says that it is a stub.
    let driver = fs::read_to_string(root.join("src/engine/cuda/driver.rs")).unwrap();
    let functions =
        driver.lines().filter_map(|line| Some(line.strip_prefix("    fn cu")?.split_once('(')?.0));
    let stub: String =
        functions.map(|name| format!("extern \"C\" int cu{name}() {{ return 34; }}\n")).collect();
    fs::write(folder.join("stub.cpp"), stub).unwrap();
    compile(&["stub.cpp", "-shared", "-o", "stub.so", "-Wl,-soname,libcuda.so.1"], &[]);
}
