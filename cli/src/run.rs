//! `anyhip run`.

use std::convert::Infallible;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::options::Options;
use crate::{Failure, libraries};

/// Becomes the program, so that its status and signals are this process's own.
pub fn exec(options: &Options, words: &[OsString]) -> Result<Infallible, Failure> {
    let (program, arguments) = words.split_first().ok_or("no program was given")?;
    options.check_devices()?;
    let directory = libraries::directory()?;

    let mut command = Command::new(program);
    command.args(arguments).envs(options.variables.iter().cloned());
    let search_path = [Some(directory.clone().into()), env::var_os("LD_LIBRARY_PATH")];
    command.env("LD_LIBRARY_PATH", list(search_path));
    let mut shadowed = shadowed_libraries(program).unwrap_or_default();
    shadowed.retain(|name| directory.join(name).exists());
    if !shadowed.is_empty() {
        // By their bare names, because this list is also split at spaces.
        command
            .env("LD_PRELOAD", list([env::var_os("LD_PRELOAD"), Some(shadowed.join(":").into())]));
    }

    Err(become_program(command))
}

/// Returns only if the program cannot be started.
pub fn become_program(mut command: Command) -> Failure {
    let error = command.exec();
    let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    Failure { message: format!("cannot run {}: {error}", command.get_program().display()), status }
}

/// Joins the entries that are not empty: to the loader, an empty one is the current directory.
pub fn list(entries: [Option<OsString>; 2]) -> OsString {
    let entries: Vec<_> = entries.into_iter().flatten().filter(|entry| !entry.is_empty()).collect();
    entries.join(OsStr::new(":"))
}

/// Our libraries for a program whose `DT_RPATH`, which the loader searches before `LD_LIBRARY_PATH`,
/// could lead it to AMD's. Once ours is preloaded, its soname ends the search before it starts.
fn shadowed_libraries(program: &OsStr) -> Option<Vec<String>> {
    let file = &ReadCache::new(File::open(locate(program)?).ok()?);
    let sections = FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    let (entries, strings) = sections.dynamic(LE, file).ok()??;
    let strings = sections.strings(LE, file, strings).ok()?;
    let tagged = |tag| entries.iter().filter(move |entry| entry.tag32(LE) == Some(tag));
    if tagged(DT_RPATH).next().is_none() || tagged(DT_RUNPATH).next().is_some() {
        return None;
    }
    let needed = tagged(DT_NEEDED).filter_map(|entry| strings.get(entry.val32(LE)?).ok());
    Some(needed.filter_map(|soname| libraries::own_name(str::from_utf8(soname).ok()?)).collect())
}

pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Path::new(program).is_file().then(|| program.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|place| place.join(program)).find(|p| p.is_file())
}
