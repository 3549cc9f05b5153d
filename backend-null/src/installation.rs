//! Finds the parts of ROCm that compiling needs. Nothing is loaded, so a cached result costs no more than this.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use amd_common::code_object::{Bytes, host_section, map_file};

use crate::comgr::Comgr;
use crate::error::Result;
use crate::{CompileError, Config};

const COMGR_NAMES: [&str; 3] = ["libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so"];
const SYSTEM_LIBRARY_DIRS: [&str; 5] =
    ["/opt/rocm/lib", "/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];

#[derive(Debug)]
pub(crate) struct Installation {
    /// The real path of the library.
    pub comgr: PathBuf,
    /// The prefix under which comgr is installed, such as `/usr` or `/opt/rocm`.
    pub root: PathBuf,
    /// The directory that holds `hip/hip_runtime.h`.
    pub hip_include: Option<PathBuf>,
    pub builtin: Option<BuiltinHeader>,
}

/// hiprtc's header, which is made when AMD's runtime is built and kept in its libraries.
#[derive(Debug)]
pub(crate) struct BuiltinHeader {
    pub library: PathBuf,
    pub text: Bytes,
    /// HIP's major, minor and patch numbers, as far as the library's name gives them.
    pub version: Vec<u32>,
}

impl Installation {
    pub fn find(config: &Config) -> Result<Self> {
        let mut dirs: Vec<_> =
            env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
        dirs.extend(env::var_os("ROCM_PATH").map(|root| Path::new(&root).join("lib")));
        dirs.extend(SYSTEM_LIBRARY_DIRS.map(PathBuf::from));
        dirs.retain(|dir| dir.is_absolute() || dir.is_dir());

        let comgr = find_comgr(config, &dirs)?;
        let library_dir = comgr.parent().unwrap_or(Path::new("/"));
        let is_lib = |dir: &&Path| dir.ends_with("lib") || dir.ends_with("lib64");
        let root = library_dir
            .ancestors()
            .take(2)
            .find(is_lib)
            .and_then(Path::parent)
            .unwrap_or(library_dir);

        let named_roots =
            ["HIP_PATH", "ROCM_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let mut includes =
            named_roots.chain([root.into(), "/usr".into()]).map(|root| root.join("include"));
        let hip_include = includes.find(|dir| dir.join("hip/hip_runtime.h").is_file());

        // The header that was installed with this comgr is the one that its clang is sure to take.
        dirs.insert(0, library_dir.into());
        let builtin = dirs.iter().find_map(|dir| BuiltinHeader::find(dir, config.hip_major));
        Ok(Self { root: root.into(), comgr, hip_include, builtin })
    }

    /// The directory of clang's own headers, which comgr lacks, for the clang that `comgr` holds.
    pub fn resource_dir(&self, comgr: &Comgr) -> Option<PathBuf> {
        let major = comgr.llvm.as_deref().and_then(Path::file_name).and_then(first_number);
        let prefixes = [
            env::var_os("LLVM_PATH").map(PathBuf::from),
            Some(self.root.join("llvm")),
            Some(self.root.join("lib/llvm")),
            major.map(|major| self.root.join(format!("lib/llvm-{major}"))),
            Some(self.root.clone()),
        ];
        let versions = prefixes
            .into_iter()
            .flatten()
            .filter_map(|prefix| fs::read_dir(prefix.join("lib/clang")).ok());
        let mut versions = versions.flatten().flatten().map(|entry| entry.path());
        let found = versions.find(|dir| {
            (major.is_none() || dir.file_name().and_then(first_number) == major)
                && dir.join("include/__clang_hip_runtime_wrapper.h").is_file()
        });
        fs::canonicalize(found?).ok()
    }
}

fn find_comgr(config: &Config, dirs: &[PathBuf]) -> Result<PathBuf> {
    let absent = |reason| CompileError::NoCompiler { reason };
    if let Some(path) = &config.comgr {
        return fs::canonicalize(path)
            .map_err(|error| absent(format!("{} cannot be read ({error})", path.display())));
    }
    let mut candidates = dirs.iter().flat_map(|dir| COMGR_NAMES.map(|name| dir.join(name)));
    candidates
        .find_map(|path| fs::canonicalize(path).ok())
        // The loader knows of more places, but only tells by loading.
        .or_else(|| {
            COMGR_NAMES.iter().find_map(|name| Comgr::load(name.as_ref()).ok()?.path.clone())
        })
        .ok_or_else(|| absent("libamd_comgr.so was not found".into()))
}

impl BuiltinHeader {
    fn find(dir: &Path, wanted: Option<u8>) -> Option<Self> {
        let suffixes = wanted
            .into_iter()
            .chain([7, 6, 5])
            .map(|major| format!(".{major}"))
            .chain([String::new()]);
        let names = suffixes.flat_map(|suffix| {
            ["hiprtc-builtins", "hiprtc", "amdhip64"].map(|stem| format!("lib{stem}.so{suffix}"))
        });
        names
            .map(|name| dir.join(name))
            .filter(|path| path.exists())
            .find_map(|path| Self::read(&path))
    }

    /// anyhip's own libraries of the same names have no such section, and so are passed over.
    fn read(path: &Path) -> Option<Self> {
        let library = fs::canonicalize(path).ok()?;
        // SAFETY: a shared library is replaced, never changed, for the sake of whoever has it loaded.
        let file = unsafe { map_file(&library) }.ok()?;
        let section = host_section(&file, b".hipRTC_header").ok()??;
        // The text is followed by its length.
        let text = section.slice(..section.len().checked_sub(size_of::<u32>())?);
        let name = library.file_name()?.to_string_lossy();
        let numbers = name.split_once(".so.").map_or("", |(_, numbers)| numbers);
        let version =
            numbers.split(['.', '-']).map_while(|number| number.parse().ok()).take(3).collect();
        Some(Self { library, text, version })
    }
}

fn first_number(name: &OsStr) -> Option<u32> {
    name.to_str()?.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}
