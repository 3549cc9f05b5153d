//! clang's options have a syntax of their own, so they are moved to where clap leaves them alone.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// clang's options whose value may be the next word.
pub(super) const WITH_VALUE: [&str; 18] = [
    "-D",
    "-I",
    "-MF",
    "-MQ",
    "-MT",
    "-U",
    "-Xarch_device",
    "-Xarch_host",
    "-Xclang",
    "-Xpreprocessor",
    "-idirafter",
    "-imacros",
    "-include",
    "-iquote",
    "-isysroot",
    "-isystem",
    "-mllvm",
    "-x",
];

/// Given the words of `anyhip compile`, puts all of clang's options after `--`, in their order.
pub fn separate_clang_options(words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1).is_none_or(|subcommand| subcommand != "compile") {
        return words;
    }
    let (mut ours, mut clangs, mut words) = (Vec::new(), Vec::new(), words.into_iter().peekable());
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"--" => clangs.extend(&mut words),
            [b'-', b'-' | b'h' | b'j' | b'o', ..] | b"-" => ours.push(word),
            b"-O" => {
                let level =
                    words.next_if(|level| matches!(level.as_bytes(), [b'0'..=b'3' | b's' | b'z']));
                clangs.push([word].into_iter().chain(level).collect());
            }
            [b'-', ..] => {
                let value = words.next_if(|_| WITH_VALUE.iter().any(|&name| word == name));
                clangs.extend([word].into_iter().chain(value));
            }
            _ => ours.push(word),
        }
    }
    if !clangs.is_empty() {
        ours.push("--".into());
    }
    [ours, clangs].concat()
}
