//! The build script of every `libamdhip64`.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{Export, MAJOR_VERSIONS};

/// Makes the calling crate `libamdhip64.so.<major>`, once it includes `$OUT_DIR/exports.rs`.
pub fn build_library(major: u8) -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(ErrorKind::NotFound)?);
    let symbols: String = Export::of(major).map(|export| symbol(&export, major)).collect();
    fs::write(out.join("exports.rs"), symbols)?;

    let script = out.join("versions.map");
    let nodes: BTreeSet<_> = Export::of(major).map(|export| export.node).collect();
    fs::write(&script, nodes.iter().map(|node| format!("{node} {{}};\n")).collect::<String>())?;

    // `nodelete`, because the runtime's threads and exit handler outlive any `dlclose`.
    println!("cargo::rustc-link-arg=-Wl,-soname,libamdhip64.so.{major},-z,nodelete");
    println!("cargo::rustc-link-arg=-Xlinker");
    println!("cargo::rustc-link-arg=--version-script={}", script.display());
    println!("cargo::rerun-if-changed=build.rs");

    // Cargo writes the library to `<profile>/deps`, and copies it up unless it is only a
    // dependency.
    let profile = out.ancestors().nth(3).ok_or(ErrorKind::NotFound)?;
    link_loader_names(profile, major)?;
    link_loader_names(&profile.join("deps"), major)
}

/// The source of one export: a jump, so that only its handler has to spell the signature.
fn symbol(export: &Export, major: u8) -> String {
    let Export { name, node, handler, .. } = export;
    let (target, jump) = if export.is_implemented() {
        let per_thread = name.ends_with("_spt");
        let shim = format!("shim::<{major}, {per_thread}, _, _>(&{handler})");
        (
            format!("use hip_abi::*; static SHIM: Shim = {shim};"),
            r#""jmp [rip + {}]", sym SHIM"#.to_owned(),
        )
    } else {
        let call = r#""lea rdi, [rip + 2f]", "jmp {}""#;
        (String::new(), format!(r#"{call}, "2: .asciz \"{name}\"", sym hip_abi::{handler}"#))
    };
    format!(
        r#"#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn {name}() {{
    {target}
    std::arch::naked_asm!(".symver {name}, {name}@@@{node}", {jump})
}}
"#
    )
}

/// Cargo cannot give a library the file name that the loader looks for, so links do.
fn link_loader_names(directory: &Path, major: u8) -> io::Result<()> {
    let unversioned = (Some(&major) == MAJOR_VERSIONS.last()).then(|| "libamdhip64.so".to_owned());
    for name in unversioned.into_iter().chain([format!("libamdhip64.so.{major}")]) {
        let link = directory.join(name);
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(format!("libanyhip_so{major}.so"), link)?;
    }
    Ok(())
}
