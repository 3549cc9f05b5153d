//! Where this command's own `libamdhip64` and `libhiprtc` libraries are.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fs};

use hip_exports::Library;

use crate::Failure;

/// The directory that holds the libraries under the names that the loader looks for.
pub fn directory() -> Result<PathBuf, Failure> {
    let command = env::current_exe()?;
    let home = command.parent().unwrap_or(&command);
    // Cargo always refreshes `deps`, but the copies beside the command only in some builds.
    let candidates = [home.join("deps"), home.into(), home.join("../lib/anyhip")];
    let found = candidates.into_iter().find(|place| place.join("libanyhip_so6.so").exists());
    let found = found.filter(|place| place.join("libamdhip64.so.6").exists()).ok_or_else(|| {
        format!(
            "anyhip's libraries are not in {}: copy the whole of target/release, with its links",
            home.display()
        )
    })?;
    let found = fs::canonicalize(found)?;
    if found.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)) {
        let place = found.display();
        return Err(
            format!("the loader cannot search {place}, which has a `:` or `;` in it").into()
        );
    }
    Ok(found)
}

/// The name that only our library has, given the soname that it shares with AMD's.
pub fn own_name(soname: &str) -> Option<String> {
    Library::all().find(|library| library.soname() == soname).map(Library::file_name)
}
