//! The temporary files of one compilation.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::{fs, io, mem};

use serde_bytes::ByteBuf;
use tempfile::TempDir;

/// What the built-in header is called in each directory.
pub(super) const BUILTIN_HEADER: &str = "anyhip-builtin.h";

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        TempDir::with_prefix("anyhip-").map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: &[u8]) -> io::Result<PathBuf> {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(&path, contents).map(|()| path)
    }

    /// Writes source text that diagnostics and `__FILE__` will call `shown`.
    pub(super) fn write_source(
        &self,
        name: impl AsRef<Path>,
        shown: &OsStr,
        text: &[u8],
    ) -> io::Result<PathBuf> {
        let shown: String = shown.as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        self.write(name, &[format!("#line 1 \"{shown}\"\n").as_bytes(), text].concat())
    }

    /// Writes headers so that each is found by its name, and returns the directory to search.
    pub(super) fn write_headers(&self, headers: &[(OsString, ByteBuf)]) -> io::Result<PathBuf> {
        // The directory is deep enough that no name leads out of it.
        let climbs = |name: &OsString| {
            Path::new(name).components().filter(|&part| part == Component::ParentDir).count()
        };
        let depth = headers.iter().map(|(name, _)| climbs(name)).max().unwrap_or(0);
        let dir = self.path().join("include").join("_/".repeat(depth));
        fs::create_dir_all(&dir)?;
        for (name, text) in headers {
            let relative = Path::new(name).components().filter(|&part| part != Component::RootDir);
            self.write_source(dir.join(relative.collect::<PathBuf>()), name, text)?;
        }
        Ok(dir)
    }

    /// Where clang is to list the files that it reads.
    pub(super) fn depfile(&self) -> PathBuf {
        self.path().join("depfile")
    }

    /// The files that clang last read, other than those in here.
    pub(super) fn files_read(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = parse_depfile(&fs::read(self.depfile())?);
        // A precompiled header names the file that it was made from, in a directory that is long gone.
        files.retain(|file| !file.starts_with(self.path()) && !file.ends_with(BUILTIN_HEADER));
        Ok(files)
    }
}

/// The prerequisites of the one rule in a file of make's syntax.
fn parse_depfile(text: &[u8]) -> Vec<PathBuf> {
    let (mut words, mut word, mut rest) = (Vec::new(), Vec::new(), text);
    while let [byte, tail @ ..] = rest {
        rest = tail;
        match (byte, tail) {
            (b'\\', [escaped @ (b' ' | b'#'), tail @ ..]) | (b'$', [escaped @ b'$', tail @ ..]) => {
                word.push(*escaped);
                rest = tail;
            }
            (b'\\', [b'\n', ..]) => {}
            (b' ' | b'\n', _) if word.is_empty() => {}
            (b' ' | b'\n', _) => words.push(OsString::from_vec(mem::take(&mut word)).into()),
            _ => word.push(*byte),
        }
    }
    words
        .into_iter()
        .skip_while(|word: &PathBuf| !word.as_os_str().as_bytes().ends_with(b":"))
        .skip(1)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depfiles_are_unescaped() {
        let files = parse_depfile("out: a\\ b/é.hip \\\n  c\\#$$.h d.h\n".as_bytes());
        assert_eq!(files, ["a b/é.hip", "c#$.h", "d.h"].map(PathBuf::from));
    }
}
