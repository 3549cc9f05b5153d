//! `anyhip compile`.

mod clang_options;
mod depfile;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use clang_options::separate_clang_options;
use clap::{Arg, ArgMatches, Command, value_parser};
use hip_api::TargetId;
use hip_api::offline::{Build, CompileError, Config, NullBackend, Source};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::depfile::Depfile;
use crate::options::Options;
use crate::{Failure, flag};

const CLANG_OPTIONS_HELP: &str = "\
Options with one dash are clang's, such as:
  -I DIR, -isystem DIR, -include FILE     Where headers are
  -D NAME[=VALUE], -U NAME                Macros
  -O LEVEL, -g, -std=c++20, -ffast-math   How to compile; the default is -O3 -std=c++17
  -fgpu-rdc                               Write bitcode, for linking later
  -MD, -MMD, -MF FILE, -MT TARGET, -MP    Also write a depfile";

fn is_relevant(option: &str) -> bool {
    matches!(option, "cache-dir" | "comgr")
}

pub fn command() -> Command {
    let path = |name: &'static str, help: &'static str| {
        Arg::new(name).required(true).value_parser(value_parser!(PathBuf)).help(help)
    };
    let jobs = Arg::new("jobs")
        .short('j')
        .long("jobs")
        .value_name("N")
        .value_parser(value_parser!(u16).range(1..));
    let clang = Arg::new("clang")
        .value_name("CLANG OPTIONS")
        .last(true)
        .num_args(0..)
        .value_parser(value_parser!(OsString));
    Command::new("compile")
        .about("Compile HIP source for AMD GPUs, with none at hand")
        .after_help(CLANG_OPTIONS_HELP)
        .arg(path("source", "The HIP source file").value_name("SOURCE"))
        .arg(
            crate::targets_argument("A target such as gfx90a:xnack-; repeat it, or give a list")
                .required(true),
        )
        .arg(
            path("output", "Where the code goes, or - for standard output")
                .short('o')
                .long("output")
                .value_name("OUT"),
        )
        .arg(flag("bundle", "Write an offload bundle even for one target"))
        .arg(flag("compress", "Write a compressed offload bundle").alias("offload-compress"))
        .arg(jobs.help("How many targets to compile for at once [default: one per core]"))
        .args(Options::arguments(is_relevant))
        .arg(clang.help("Passed to clang as they are"))
}

pub fn execute(arguments: &ArgMatches) -> Result<(), Failure> {
    let path = |name| arguments.get_one::<PathBuf>(name).expect("clap requires it");
    let (input, output, targets) = (path("source"), path("output"), crate::targets(arguments)?);
    let mut options: Vec<_> =
        arguments.get_many::<OsString>("clang").into_iter().flatten().cloned().collect();
    let depfile = Depfile::take_from(&mut options, output)?;
    for written in
        [Some(output), depfile.as_ref().map(|depfile| &depfile.path)].into_iter().flatten()
    {
        let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
        if identity(input).is_some() && identity(input) == identity(written) {
            return Err(
                format!("{} is the source, and would be overwritten", written.display()).into()
            );
        }
    }

    let jobs = arguments.get_one::<u16>("jobs").map_or(0, |&jobs| jobs.into());
    let compiler = NullBackend::new(Config {
        jobs,
        ..Options::new(arguments, is_relevant)?.settings.offline_config()
    });
    let build = compile(&compiler, &Source::file(input).options(options), &targets)
        .inspect_err(|error| show(error.log()))?;
    build.targets.iter().for_each(|(_, compiled)| show(&compiled.log));

    let code = match &*build.targets {
        _ if arguments.get_flag("compress") => build.compressed_bundle()?,
        [(_, only)] if !arguments.get_flag("bundle") => only.code.clone(),
        _ => build.bundle(),
    };
    // The output comes last, so that a build tool which sees it has the depfile too.
    if let Some(depfile) = depfile {
        write(&depfile.path, &depfile.text(&build))?;
    }
    write(output, &code)
}

/// Compiles with a progress bar, if standard error is a terminal.
fn compile(
    compiler: &NullBackend,
    source: &Source,
    targets: &[TargetId],
) -> Result<Build, CompileError> {
    let style = ProgressStyle::with_template("{spinner} [{pos}/{len}] {elapsed} {wide_msg}");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    compiler.compile_all(source, targets, |progress| {
        let running: Vec<_> = progress.running.iter().map(TargetId::to_string).collect();
        bar.update(|state| {
            state.set_len(progress.total as u64);
            state.set_pos(progress.finished as u64);
        });
        bar.set_message(format!("compiling for {}", running.join(", ")));
    })
}

fn show(diagnostics: &str) {
    let _ = io::stderr().write_all(diagnostics.as_bytes());
}

fn write(path: &Path, contents: &[u8]) -> Result<(), Failure> {
    if path == "-" {
        return crate::print(|out| out.write_all(contents));
    }
    Ok(replace(path, contents)
        .map_err(|error| format!("{} cannot be written: {error}", path.display()))?)
}

/// Leaves either the old file or the whole new one, whenever the process stops.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    // Something like /dev/null is to be written to, not replaced.
    if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
        return fs::write(path, contents);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut builder = tempfile::Builder::new();
    let mut file = builder
        .prefix(".anyhip-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.with_file_name(""))
        .map_err(|error| io::Error::from(error.kind()))?;
    file.write_all(contents)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
