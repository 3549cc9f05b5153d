//! `anyhip virtual-gpu`.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, process};

use clap::{ArgMatches, Command};
use hip_api::TargetId;
use hip_api::inspect::Binary;
use virtual_gpu::Model;

use crate::options::Options;
use crate::{Failure, libraries, run};

const LIBRARY: &str = "libanyhip_virtual_gpu.so";
const DEFAULT_TARGET: &str = "gfx90a";

fn is_relevant(option: &str) -> bool {
    !matches!(option, "backend" | "on-fault" | "comgr")
}

pub fn command() -> Command {
    Command::new("virtual-gpu")
        .about("Give a program, and any runtime under it, a virtual /dev/kfd")
        .args(Options::arguments(is_relevant))
        .mut_arg("devices", |devices| devices.help("How many GPUs there are [ANYHIP_DEVICES]"))
}

pub fn exec(arguments: &ArgMatches, words: &[OsString]) -> Result<Infallible, Failure> {
    let (program, rest) = words.split_first().ok_or("no program was given")?;
    let Options { settings, variables } = Options::new(arguments, is_relevant)?;
    // The program may be another runner, such as `anyhip run -- PROGRAM`.
    let inner = words.windows(2).filter(|pair| pair[0] == "--").map(|pair| &pair[1]);
    let carried = || [program].into_iter().chain(inner).find_map(|program| carried_target(program));
    let target = settings.arch.or_else(carried).map_or_else(|| DEFAULT_TARGET.parse(), Ok)?;
    let model = Model::new(target, settings.devices)?;
    let cached =
        settings.cache_dir.and_then(|cache| model.install(&cache.join("virtual-gpu")).ok());
    let dir = cached.map_or_else(|| model.install(&private_temporary_dir()?), Ok);
    let dir = dir.map_err(|error| format!("the virtual GPU's files cannot be written: {error}"))?;

    let mut command = process::Command::new(program);
    // The GPUs are what they are, whatever a runtime further down is asked to report.
    let passed_on = variables
        .into_iter()
        .filter(|(name, _)| !matches!(*name, "ANYHIP_ARCH" | "ANYHIP_DEVICES"));
    command.args(rest).envs(passed_on).env(Model::VARIABLE, &dir);
    let mut library = libraries::directory()?.join(LIBRARY);
    // The loader splits its list of these at spaces. Our directory cannot be searched instead, since that
    // would also replace AMD's runtime.
    if library.as_os_str().as_bytes().contains(&b' ') {
        let alone = link_alone(&library, &dir)?;
        command.env(
            "LD_LIBRARY_PATH",
            run::list([env::var_os("LD_LIBRARY_PATH"), Some(alone.into())]),
        );
        library = LIBRARY.into();
    }
    command.env("LD_PRELOAD", run::list([env::var_os("LD_PRELOAD"), Some(library.into())]));
    Err(run::become_program(command))
}

/// The first target that the program has code for and that a virtual GPU can be.
fn carried_target(program: &OsStr) -> Option<TargetId> {
    let binary = Binary::open(run::locate(program)?).ok()?;
    binary
        .targets()
        .iter()
        .filter_map(|target| target.id)
        .find(|&target| Model::new(target, 1).is_ok())
}

fn private_temporary_dir() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let dir = std::path::absolute(env::temp_dir().join(format!("anyhip-virtual-gpu-{user}")))?;
    DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    match fs::symlink_metadata(&dir)? {
        found if found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0 => Ok(dir),
        _ => Err(io::Error::other(format!("{} belongs to somebody else", dir.display()))),
    }
}

/// A directory in `parent` that has nothing but a link to `library`.
fn link_alone(library: &Path, parent: &Path) -> io::Result<PathBuf> {
    let dir = parent
        .join("libraries")
        .join(library.parent().and_then(|dir| dir.strip_prefix("/").ok()).unwrap_or(library));
    fs::create_dir_all(&dir)?;
    match symlink(library, dir.join(LIBRARY)) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(dir),
    }
}
