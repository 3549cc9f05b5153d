//! `anyhip env`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::options::Options;
use crate::{Failure, libraries};

/// Commands for a POSIX shell that make every later program run as under `anyhip run`.
pub fn exports(options: &Options) -> Result<Vec<u8>, Failure> {
    options.check_devices()?;
    let keep_the_rest = r#""${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}""#;
    let mut script = export("LD_LIBRARY_PATH", libraries::directory()?.as_ref(), keep_the_rest);
    script.extend(options.variables.iter().flat_map(|(name, value)| export(name, value, "")));
    Ok(script)
}

/// Sets a variable to `text`, taken literally, followed by what the shell makes of `expansion`.
fn export(name: &str, text: &OsStr, expansion: &str) -> Vec<u8> {
    let pieces: Vec<_> = text.as_bytes().split(|&byte| byte == b'\'').collect();
    let quoted = pieces.join(&br"'\''"[..]);
    [format!("export {name}='").as_bytes(), &quoted, format!("'{expansion}\n").as_bytes()].concat()
}
