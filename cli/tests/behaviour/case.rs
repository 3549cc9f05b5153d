//! One case of a test program, with what its `//!` lines (see `harness.hpp`) say about it.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use wait_timeout::ChildExt;

use crate::subject::Subject;

/// Only there to end a case that hangs.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Case {
    pub name: String,
    pub options: Vec<String>,
    stdout: String,
    stderr: Vec<String>,
    aborts: bool,
    pub is_for_cpu: bool,
    pub is_not_for_amd: bool,
    pub is_for_virtual_gpu: bool,
    pub faults: bool,
}

impl Case {
    /// The cases of a source file, and of the local headers that it includes.
    pub fn all_in(source: &Path) -> Vec<Self> {
        let text = fs::read_to_string(source).expect("the test programs are in the checkout");
        let included = local_includes(source, &text).flat_map(|header| Self::all_in(&header));
        let (mut cases, mut next) = (included.collect::<Vec<_>>(), Self::default());
        for line in text.lines() {
            if let Some((name, _)) =
                line.strip_prefix("CASE(").and_then(|rest| rest.split_once(')'))
            {
                cases.push(Self { name: name.into(), ..std::mem::take(&mut next) });
            } else if let Some(directive) = line.strip_prefix("//! ") {
                match directive.split_once(": ").unwrap_or((directive, "")) {
                    ("options", words) => next.options.extend(words.split(' ').map(String::from)),
                    ("stdout", line) => next.stdout += &format!("{line}\n"),
                    ("stderr", text) => next.stderr.push(text.into()),
                    ("aborts", "") => next.aborts = true,
                    ("cpu", _) => next.is_for_cpu = true,
                    ("not amd", _) => next.is_not_for_amd = true,
                    ("virtual gpu", "") => next.is_for_virtual_gpu = true,
                    ("faults", "") => next.faults = true,
                    _ => panic!("{} has an unknown directive: {line}", source.display()),
                }
            }
        }
        cases
    }

    /// Runs the command for this case, and says how it went wrong.
    pub fn run(&self, command: Command, subject: Subject) -> Result<(), String> {
        let Output { status, stdout, stderr } =
            output(command).map_err(|error| error.to_string())?;
        let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
        let ended_right =
            if self.aborts { status.signal() == Some(libc::SIGABRT) } else { status.success() };
        // AMD's runtime has messages of its own.
        let unsaid = self.stderr.iter().find(|&text| !stderr.contains(text));
        let problem = if status.signal() == Some(libc::SIGKILL) {
            format!("it was still running after {PATIENCE:?}")
        } else if !ended_right {
            format!("it ended with {status}")
        } else if stdout != self.stdout {
            format!("its standard output should have been:\n{}", self.stdout)
        } else if let Some(text) = unsaid.filter(|_| subject != Subject::Amd) {
            format!("its standard error lacks `{text}`")
        } else if stderr.contains("panicked") {
            "something panicked".into()
        } else {
            return Ok(());
        };
        Err(format!("{problem}\n{stdout}{stderr}"))
    }
}

/// The files that `text`, read from `source`, includes by a quoted name.
pub fn local_includes(source: &Path, text: &str) -> impl Iterator<Item = PathBuf> {
    let names = text.lines().filter_map(|line| line.strip_prefix("#include \"")?.strip_suffix('"'));
    names.map(|name| source.with_file_name(name))
}

fn output(mut command: Command) -> io::Result<Output> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let no_core_dump = || {
        // SAFETY: a plain system call on a local value.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        Ok(())
    };
    // SAFETY: the closure is safe to call between `fork` and `exec`.
    let mut child = unsafe { command.pre_exec(no_core_dump) }.spawn()?;
    if child.wait_timeout(PATIENCE)?.is_none() {
        child.kill()?;
    }
    Ok(Output { status: child.wait()?, stdout: contents(stdout)?, stderr: contents(stderr)? })
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}
