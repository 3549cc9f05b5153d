//! What a compilation took from the file system, and whether that is still the same.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::comgr::Comgr;
use crate::installation::Installation;

/// The files and directories on which a result depends.
#[derive(Serialize, Deserialize)]
pub(crate) struct Inputs {
    /// The compiler's libraries. They are too large to read, so their size and time stand for them.
    tools: Vec<OsString>,
    files: BTreeSet<OsString>,
    /// Where a new header could appear, and be found in place of one of the files.
    search_dirs: BTreeSet<OsString>,
    /// What `__has_include` asked about.
    probes: BTreeSet<OsString>,
    /// When the compilation began; `None` once something has shown that it cannot be repeated.
    #[serde(skip)]
    started: Option<SystemTime>,
}

impl Inputs {
    /// Begins to collect, just before the compiler runs.
    pub fn begin(installation: &Installation, comgr: &Comgr) -> Self {
        let builtin = installation.builtin.as_ref().map(|header| &header.library);
        let tools = [Some(&installation.comgr), comgr.llvm.as_ref(), builtin];
        Self {
            tools: tools.into_iter().flatten().map(OsString::from).collect(),
            files: BTreeSet::new(),
            search_dirs: BTreeSet::new(),
            probes: BTreeSet::new(),
            started: Some(SystemTime::now()),
        }
    }

    /// Marks the result as one that running the compiler again would not give.
    pub fn spoil(&mut self) {
        self.started = None;
    }

    pub fn add_search_dir(&mut self, dir: &Path) {
        self.search_dirs.insert(Path::new(".").join(dir).into());
    }

    pub fn add_file(&mut self, path: &Path) {
        match fs::read(path) {
            Ok(text) => self.add_text(&text),
            Err(_) => self.spoil(),
        }
        self.files.insert(path.into());
    }

    /// Notes what else some source text makes the result depend on.
    pub fn add_text(&mut self, text: &[u8]) {
        if ["__DATE__", "__TIME__", "__TIMESTAMP__"]
            .iter()
            .any(|clock| memmem::find(text, clock.as_bytes()).is_some())
        {
            self.spoil();
        }
        for at in memmem::find_iter(text, "__has_include") {
            let line = text[at..].split(|&byte| b"\n)".contains(&byte)).next().unwrap_or_default();
            let name = line.split(|&byte| b"<\">".contains(&byte)).nth(1);
            self.probes.extend(name.map(|name| OsStr::from_bytes(name).into()));
        }
    }

    /// Adds the files that options name, such as the one of `-mlink-builtin-bitcode`.
    pub fn add_options(&mut self, options: &[OsString]) {
        for option in options.iter().map(|option| option.as_bytes()) {
            self.add_text(option);
            let value = option.splitn(2, |&byte| byte == b'=').last().unwrap_or_default();
            let path = Path::new(OsStr::from_bytes(value));
            if path.is_file() {
                self.add_file(path);
            }
            // These are wanted for the files that they write, or read more than can be seen from here.
            let effects = [
                "M",
                "dependency-file",
                "fmodules",
                "fplugin",
                "fsave-optimization-record",
                "ftime-",
                "gsplit-dwarf",
                "hip-device-lib",
                "rocm-",
                "save-temps",
                "config",
            ];
            let name = option.strip_prefix(b"--").or(option.strip_prefix(b"-")).unwrap_or_default();
            if effects.iter().any(|effect| name.starts_with(effect.as_bytes())) {
                self.spoil();
            }
        }
    }

    /// The fingerprint to store, unless a file changed while the compiler may have been reading it.
    pub(super) fn seal(&self) -> Option<blake3::Hash> {
        let started = self.started?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        let fingerprint = self.fingerprint()?;
        let is_older = |path| {
            fs::metadata(path).is_ok_and(|file| {
                Duration::new(file.ctime() as u64, file.ctime_nsec() as u32) < started
            })
        };
        self.files.iter().all(is_older).then_some(fingerprint)
    }

    /// A hash of all the inputs as they are now.
    pub(super) fn fingerprint(&self) -> Option<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        for tool in &self.tools {
            let file = fs::metadata(tool).ok()?;
            hasher.update(
                [file.size() as i64, file.mtime(), file.mtime_nsec()]
                    .map(i64::to_le_bytes)
                    .as_flattened(),
            );
        }
        for file in &self.files {
            hasher.update(blake3::hash(&fs::read(file).ok()?).as_bytes());
        }
        for rival in self.rivals() {
            hasher.update(rival.as_os_str().as_bytes()).update(&[0]);
        }
        Some(hasher.finalize())
    }

    /// Each header in the search directories that has a name by which one of ours could have been included.
    fn rivals(&self) -> BTreeSet<PathBuf> {
        let mut names: BTreeSet<&Path> = self.probes.iter().map(Path::new).collect();
        for file in &self.files {
            let mut rest = Path::new(file).components();
            while rest.clone().next().is_some() {
                names.insert(rest.as_path());
                rest.next();
            }
        }
        let mut found = BTreeSet::new();
        for dir in self.search_dirs.iter().map(Path::new).filter(|_| !names.is_empty()) {
            // One listing saves asking about each name.
            let listed: BTreeSet<_> = fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
                .collect();
            let may_exist = |name: &&&Path| match name.components().next() {
                Some(Component::Normal(first)) => listed.contains(first),
                _ => true,
            };
            found.extend(
                names
                    .iter()
                    .filter(may_exist)
                    .map(|name| dir.join(name))
                    .filter(|path| path.is_file()),
            );
        }
        found
    }
}
