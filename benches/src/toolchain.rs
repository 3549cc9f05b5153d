//! The programs that the benchmarks need: `anyhip`, `hipcc` and `nvcc`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// What the HIP kernels are compiled for.
pub const TARGETS: [&str; 2] = ["gfx90a", "gfx1030"];

/// Cargo's output directory for the profile that this program was built with.
pub fn profile_dir() -> Result<PathBuf> {
    let mut dir = std::env::current_exe()?;
    dir.pop();
    if dir.ends_with("deps") {
        dir.pop();
    }
    Ok(dir)
}

/// The command `anyhip run --backend BACKEND --arch TARGET --`, ready for a program and its arguments.
pub fn anyhip_run(backend: &str, target: &str) -> Result<Command> {
    let anyhip = profile_dir()?.join("anyhip");
    ensure!(
        anyhip.is_file(),
        "{} is missing; run `cargo build` with the same profile first",
        anyhip.display()
    );
    let mut command = Command::new(anyhip);
    command.args(["run", "--backend", backend, "--arch", target, "--"]);
    Ok(command)
}

/// What hipcc is to make.
#[derive(Clone, Copy)]
pub enum Artifact {
    /// A shared object that registers its kernels when it is loaded.
    Library,
    /// A bundle of code objects, for the module API.
    Module,
}

/// Compiles `source` for all [`TARGETS`], unless the build directory has the result already.
pub fn hipcc(source: &str, artifact: Artifact) -> Result<PathBuf> {
    let (flags, extension): (&[&str], _) = match artifact {
        Artifact::Library => (&["-O3", "-fPIC", "-shared"], "so"),
        Artifact::Module => (&["-O3", "--genco"], "co"),
    };
    let targets = TARGETS.map(|target| format!("--offload-arch={target}"));
    // Asking hipcc for its version takes half a second, so its file stands in for it.
    let compiler = which::which("hipcc").context("hipcc is not installed; run scripts/setup")?;
    let installed = fs::metadata(&compiler)?.modified()?;
    let key = blake3::hash(
        format!("{compiler:?} {installed:?} {flags:?} {targets:?} {source}").as_bytes(),
    );

    let dir = profile_dir()?.join("hipcc");
    fs::create_dir_all(&dir)?;
    let lock = File::create(dir.join("lock"))?;
    lock.lock()?;
    let result = dir.join(&key.to_hex()[..16]).with_extension(extension);
    if !result.exists() {
        // hipcc goes through a shell and quotes badly, so it gets plain relative names.
        fs::write(dir.join("input.hip"), source)?;
        let mut command = Command::new(compiler);
        let output = command
            .current_dir(&dir)
            .args(flags)
            .args(targets)
            .args(["input.hip", "-o", "output"])
            .output()?;
        ensure!(
            output.status.success(),
            "hipcc failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        fs::rename(dir.join("output"), &result)?;
    }
    Ok(result)
}

/// Compiles HIP `source` in `dir` to a shared object for this machine's NVIDIA GPU, with HIP's functions over CUDA's.
pub fn nvcc(source: &str, dir: &Path) -> Result<PathBuf> {
    let (input, library) = (dir.join("kernels.cu"), dir.join("kernels.so"));
    fs::write(&input, source)?;
    let output = Command::new("nvcc")
        .args([
            "-O3",
            "-arch=native",
            "-shared",
            "-Xcompiler=-fPIC",
            "-device-entity-has-hidden-visibility=false",
        ])
        .args(["-I", concat!(env!("CARGO_MANIFEST_DIR"), "/cuda"), "-o"])
        .args([&library, &input])
        .output()?;
    ensure!(output.status.success(), "nvcc failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(library)
}
