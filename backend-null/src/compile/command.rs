//! clang's command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::TargetId;
use crate::installation::{BuiltinHeader, Installation};

/// The options that add a directory to the search for headers.
const SEARCH_OPTIONS: [&str; 6] =
    ["-I", "-iquote", "-isystem", "-idirafter", "--include-directory=", "--include-directory"];

#[derive(Clone, Default)]
pub(crate) struct CommandLine(pub Vec<OsString>);

impl CommandLine {
    pub fn add(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.0.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn pair(&mut self, option: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.add([option.as_ref(), value.as_ref()])
    }

    /// Passes words to the compiler proper, past the driver.
    pub fn cc1(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        words.into_iter().fold(self, |line, word| line.pair("-Xclang", word))
    }

    /// Adds the input, which the driver must not take for an option whatever its name.
    pub fn input(&mut self, language: &str, path: &Path) -> &mut Self {
        let is_dashed = path.as_os_str().as_bytes().starts_with(b"-");
        self.pair("-x", language).add([Path::new(if is_dashed { "." } else { "" }).join(path)])
    }

    /// How to compile the device side of HIP source for `target`, with no headers yet.
    pub(super) fn for_hip(
        target: TargetId,
        installation: &Installation,
        resources: Option<&Path>,
    ) -> Self {
        let mut line = Self::default();
        line.add(["--target=x86_64-unknown-linux-gnu", "--cuda-device-only", "-nogpuinc", "-O3"]);
        line.add([format!("--offload-arch={target}")]).add_generic_support(target, resources);
        if let Some(resources) = resources {
            line.pair("-resource-dir", resources);
        }
        // Naming the system's own directory would move it ahead of the C++ library's.
        if let Some(dir) =
            installation.hip_include.as_ref().filter(|&dir| dir != Path::new("/usr/include"))
        {
            line.pair("-isystem", dir);
        }
        line
    }

    /// How to generate code for `target` from bitcode.
    pub fn for_bitcode(target: TargetId, resources: Option<&Path>) -> Self {
        let mut line = Self::default();
        line.add(["--target=amdgcn-amd-amdhsa", "-O3", &format!("-mcpu={target}")])
            .add_generic_support(target, resources);
        line
    }

    fn add_generic_support(&mut self, target: TargetId, resources: Option<&Path>) {
        if target.processor.is_generic {
            self.add(["-mcode-object-version=6"]);
            // comgr's own copies of the libraries for these have names that clang does not look for.
            let libraries =
                resources.map(|dir| dir.join("amdgcn/bitcode")).filter(|dir| dir.is_dir());
            self.add(libraries.map(|dir| {
                ["--rocm-device-lib-path=".into(), dir.into_os_string()]
                    .into_iter()
                    .collect::<OsString>()
            }));
        }
    }

    /// What goes with the built-in header, as in AMD's hiprtc.
    pub(super) fn add_builtin_dialect(&mut self, header: &BuiltinHeader) -> &mut Self {
        let standard = if header.version.first().is_some_and(|&major| major < 7) { 14 } else { 17 };
        let parts = ["MAJOR", "MINOR", "PATCH"].iter().zip(&header.version);
        self.add(parts.map(|(part, number)| format!("-DHIP_VERSION_{part}={number}")));
        self.add([
            &format!("-std=c++{standard}"),
            "-D__HIPCC_RTC__",
            "-Wno-gnu-line-marker",
            "-Wno-missing-prototypes",
        ])
    }

    /// What clang's driver adds where it has found HIP installed.
    pub(super) fn add_installed_dialect(&mut self, resources: &Path) -> &mut Self {
        self.add(["-std=c++17", "-D__HIP_PLATFORM_AMD__"]);
        self.cc1(["-internal-isystem".into(), resources.join("include/cuda_wrappers")]);
        self.pair("-include", "__clang_hip_runtime_wrapper.h")
    }
}

/// The directories that `options` add to the search for headers.
pub(super) fn search_dirs(options: &[OsString]) -> impl Iterator<Item = PathBuf> {
    options.iter().enumerate().filter_map(|(index, option)| {
        let joined = SEARCH_OPTIONS
            .iter()
            .find_map(|name| option.as_bytes().strip_prefix(name.as_bytes()))?;
        let dir =
            if joined.is_empty() { options.get(index + 1)? } else { OsStr::from_bytes(joined) };
        Some(dir.into())
    })
}
