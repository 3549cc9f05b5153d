//! Builds the test programs, and keeps them under `target/` by the hash of all that goes into them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::{env, fs, io};

use crate::ANYHIP;
use crate::subject::TARGETS;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/behaviour/programs");

/// What `hipcc --version` prints.
static VERSION: LazyLock<Result<String, String>> =
    LazyLock::new(|| run(hipcc().args(["--offload-arch=gfx90a", "--version"])));

pub struct Program {
    pub name: &'static str,
    source: &'static str,
    flags: &'static [&'static str],
    /// What starts the command in place of `hipcc`, where that is of a release before 5.7.
    early_compiler: &'static [&'static str],
    binary: OnceLock<Result<PathBuf, String>>,
}

impl Program {
    pub const fn new(
        name: &'static str,
        source: &'static str,
        flags: &'static [&'static str],
    ) -> Self {
        Self { name, source, flags, early_compiler: &[], binary: OnceLock::new() }
    }

    pub const fn before_5_7(mut self, compiler: &'static [&'static str]) -> Self {
        self.early_compiler = compiler;
        self
    }

    pub fn source(&self) -> PathBuf {
        Path::new(SOURCES).join(self.source)
    }

    pub fn binary(&self) -> Result<PathBuf, String> {
        self.binary.get_or_init(|| self.build()).clone()
    }

    fn build(&self) -> Result<PathBuf, String> {
        let describe = |error: io::Error| format!("cannot build {}: {error}", self.name);
        let names_its_own = self.flags.iter().any(|flag| flag.starts_with("--offload-arch"));
        let targets = if names_its_own { &[] } else { &TARGETS[..] };
        let mut hasher = blake3::Hasher::new();
        hasher.update(
            format!("{} {:?}", VERSION.clone()?, (targets, self.flags, self.early_compiler))
                .as_bytes(),
        );
        hash_with_includes(&self.source(), &mut hasher).map_err(describe)?;
        for unit in self.flags.iter().filter_map(|flag| flag.strip_prefix("programs/")) {
            hash_with_includes(&self.source().with_file_name(unit), &mut hasher)
                .map_err(describe)?;
        }
        let name = format!("{}-{:.16}", self.name, hasher.finalize().to_hex().as_str());
        let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        if binary.exists() {
            return Ok(binary);
        }

        // hipcc passes its arguments through a shell, so it only gets names that need no quoting.
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).map_err(describe)?;
        std::os::unix::fs::symlink(SOURCES, scratch.path().join("programs")).map_err(describe)?;
        std::os::unix::fs::symlink(
            Path::new(ANYHIP).with_file_name(""),
            scratch.path().join("built"),
        )
        .map_err(describe)?;
        let mut command = hipcc();
        if let [compiler, flags @ ..] = self.early_compiler
            && release()?.as_str() < "5.7"
        {
            if *compiler != "hipcc" {
                command = Command::new(compiler);
            }
            command.args(flags);
        }
        command.current_dir(&scratch).args(["-std=c++17", "-w", "-pthread"]).args(self.flags);
        command.args(targets.iter().map(|target| format!("--offload-arch={target}")));
        // From HIP 7 on, hiprtc is in its own library alone.
        if self.name == "offline" && release()?.as_str() >= "7" {
            command.arg("-lhiprtc");
        }
        run(command.arg(format!("programs/{}", self.source)).args(["-o", "binary"]))?;
        fs::rename(scratch.path().join("binary"), &binary).map_err(describe)?;
        Ok(binary)
    }
}

/// The HIP release that `hipcc` belongs to, such as `5.2`.
pub fn release() -> Result<String, String> {
    let text = VERSION.clone()?;
    let number = text.lines().find_map(|line| line.strip_prefix("HIP version: "));
    let number = number.ok_or_else(|| format!("hipcc gives no HIP version:\n{text}"))?;
    Ok(number.split('.').take(2).collect::<Vec<_>>().join("."))
}

fn hash_with_includes(source: &Path, hasher: &mut blake3::Hasher) -> io::Result<()> {
    let text = fs::read_to_string(source)?;
    hasher.update(text.as_bytes());
    crate::case::local_includes(source, &text)
        .try_for_each(|file| hash_with_includes(&file, hasher))
}

fn hipcc() -> Command {
    let mut command = Command::new(env::var_os("HIPCC").unwrap_or("hipcc".into()));
    command.env("HIP_PLATFORM", "amd");
    command
}

fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| {
        format!("cannot run hipcc ({error}); install it with `apt-get install hipcc`")
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr))),
    }
}
