//! The rule that tells make or ninja which files an output was made from.

use std::ffi::{OsStr, OsString};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hip_api::offline::Build;

use super::clang_options::WITH_VALUE;

pub struct Depfile {
    pub path: PathBuf,
    /// The rule's targets, as they are to be written.
    targets: Vec<Vec<u8>>,
    with_system_headers: bool,
    /// Whether each header gets an empty rule, so that deleting it does not stop make.
    with_phony_rules: bool,
}

impl Depfile {
    /// Takes the `-M` options out of `options`, and gives the depfile that they ask for.
    pub fn take_from(options: &mut Vec<OsString>, output: &Path) -> Result<Option<Self>, String> {
        let path = output.with_extension("d");
        let mut depfile =
            Self { path, targets: Vec::new(), with_system_headers: true, with_phony_rules: false };
        let (mut wanted, mut words) = (false, mem::take(options).into_iter());
        while let Some(word) = words.next() {
            let next = WITH_VALUE.iter().any(|&name| word == name).then(|| words.next());
            let next = next
                .map(|next| next.ok_or_else(|| format!("{} needs a value", word.display())))
                .transpose()?;
            let value = |joined| next.as_deref().unwrap_or(OsStr::from_bytes(joined)).to_owned();
            match word.as_bytes() {
                b"-MD" | b"-MMD" => (wanted, depfile.with_system_headers) = (true, word == "-MD"),
                b"-MP" => depfile.with_phony_rules = true,
                [b'-', b'M', b'F', joined @ ..] => {
                    (wanted, depfile.path) = (true, value(joined).into())
                }
                [b'-', b'M', b'T', joined @ ..] => {
                    depfile.targets.push(value(joined).into_encoded_bytes())
                }
                [b'-', b'M', b'Q', joined @ ..] => depfile.targets.push(quote(&value(joined))),
                b"-M" | b"-MM" | b"-MG" | b"-E" | b"-S" => {
                    return Err(format!(
                        "{} is not supported: this command always writes code",
                        word.display()
                    ));
                }
                _ => options.extend([word].into_iter().chain(next)),
            }
        }
        if depfile.targets.is_empty() {
            depfile.targets.push(quote(output.as_os_str()));
        }
        Ok(wanted.then_some(depfile))
    }

    /// One rule for all the targets' headers.
    pub fn text(&self, build: &Build) -> Vec<u8> {
        let files: Vec<_> = build
            .dependencies(self.with_system_headers)
            .map(|file| quote(file.as_os_str()))
            .collect();
        let mut text =
            [&self.targets.join(&b' ')[..], b": ", &files.join(&b" \\\n  "[..]), b"\n"].concat();
        for header in files.iter().skip(1).filter(|_| self.with_phony_rules) {
            text.extend([b"\n", &header[..], b":\n"].concat());
        }
        text
    }
}

fn quote(name: &OsStr) -> Vec<u8> {
    let escape = |&byte: &u8| match byte {
        b' ' | b'\t' | b'#' => vec![b'\\', byte],
        b'$' => vec![byte; 2],
        _ => vec![byte],
    };
    name.as_bytes().iter().flat_map(escape).collect()
}
