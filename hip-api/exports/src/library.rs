//! The build script of every `libamdhip64` and `libhiprtc`.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{DEFAULT_MAJOR, Export, MAJOR_VERSIONS, RTC_MAJOR_VERSIONS};

/// One of the shared libraries, with its major version.
#[derive(Clone, Copy, Debug)]
pub enum Library {
    /// `libamdhip64`.
    Runtime(u8),
    /// `libhiprtc`.
    Rtc(u8),
}

impl Library {
    /// All that are built.
    pub fn all() -> impl Iterator<Item = Self> {
        MAJOR_VERSIONS.map(Self::Runtime).into_iter().chain(RTC_MAJOR_VERSIONS.map(Self::Rtc))
    }

    /// The name that the library shares with AMD's.
    pub fn soname(self) -> String {
        format!("{}.{}", self.unversioned_name(), self.major())
    }

    /// The name that Cargo gives the library, and that only ours has.
    pub fn file_name(self) -> String {
        match self {
            Self::Runtime(major) => format!("libanyhip_so{major}.so"),
            Self::Rtc(major) => format!("libanyhip_rtc{major}.so"),
        }
    }

    /// What the library exports. A symbol with no version has an empty node.
    pub fn exports(self) -> Vec<Export> {
        match self {
            Self::Runtime(major) => Export::of(major).collect(),
            Self::Rtc(_) => {
                let ours = Export::all().filter(|export| export.name.starts_with("hiprtc"));
                ours.map(|export| Export { node: "", ..export }).collect()
            }
        }
    }

    /// Makes the calling crate this library, once it includes `$OUT_DIR/exports.rs`.
    pub fn build(self) -> io::Result<()> {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(ErrorKind::NotFound)?);
        let exports = self.exports();
        let mut symbols: String =
            exports.iter().map(|export| symbol(export, self.major())).collect();
        if let Self::Runtime(major) = self {
            symbols += &format!(
                "#[used]\n#[unsafe(link_section = \".init_array\")]\nstatic ON_LOAD: extern \"C\" fn() = hip_abi::on_load::<{major}>;\n"
            );
        }
        fs::write(out.join("exports.rs"), symbols)?;

        if let Self::Runtime(_) = self {
            let script = out.join("versions.map");
            let nodes: BTreeSet<_> = exports.iter().map(|export| export.node).collect();
            fs::write(
                &script,
                nodes.iter().map(|node| format!("{node} {{}};\n")).collect::<String>(),
            )?;
            println!("cargo::rustc-link-arg=-Xlinker");
            println!("cargo::rustc-link-arg=--version-script={}", script.display());
        }
        // `nodelete`, because the runtime's threads and exit handler outlive any `dlclose`.
        println!("cargo::rustc-link-arg=-Wl,-soname,{},-z,nodelete", self.soname());
        println!("cargo::rerun-if-changed=build.rs");

        // Cargo writes the library to `<profile>/deps`, and copies it up unless it is only a
        // dependency.
        let profile = out.ancestors().nth(3).ok_or(ErrorKind::NotFound)?;
        self.link_loader_names(profile)?;
        self.link_loader_names(&profile.join("deps"))
    }

    fn major(self) -> u8 {
        let (Self::Runtime(major) | Self::Rtc(major)) = self;
        major
    }

    fn unversioned_name(self) -> &'static str {
        match self {
            Self::Runtime(_) => "libamdhip64.so",
            Self::Rtc(_) => "libhiprtc.so",
        }
    }

    /// Cargo cannot give a library the file name that the loader looks for, so links do.
    fn link_loader_names(self, directory: &Path) -> io::Result<()> {
        let is_default = self.major() == DEFAULT_MAJOR;
        for name in
            is_default.then(|| self.unversioned_name().into()).into_iter().chain([self.soname()])
        {
            let link = directory.join(name);
            if link.is_symlink() {
                fs::remove_file(&link)?;
            }
            symlink(self.file_name(), link)?;
        }
        Ok(())
    }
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
    let version =
        if node.is_empty() { String::new() } else { format!(".symver {name}, {name}@@@{node}") };
    format!(
        r#"#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn {name}() {{
    {target}
    std::arch::naked_asm!("{version}", {jump})
}}
"#
    )
}
