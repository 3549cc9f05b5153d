//! Why some bytes are not usable device code.

use std::fmt::Display;

/// A problem with a bundle or a code object. Each displays as one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodeError {
    /// The bytes start with no known magic number.
    #[error("the image is neither an AMD GPU code object nor an offload bundle")]
    UnknownFormat,
    /// The bytes are HSAIL, as text, as BRIG or in an ELF container.
    #[error(
        "the input is HSAIL, which needs a finalizer, and none is available; build it from source"
    )]
    Hsail,
    /// A host executable or library has no `.hip_fatbin` section.
    #[error("the file is a host binary that carries no HIP device code")]
    NoDeviceCode,
    /// The bytes end before the named part does.
    #[error("the device code is truncated: it ends before the end of {0}")]
    Truncated(&'static str),
    /// The bytes contradict their format in the named way.
    #[error("the device code is corrupt: {0}")]
    Corrupt(Box<str>),
    /// The bytes are valid, but use the named format or feature.
    #[error("the device code uses {0}, which is not supported")]
    Unsupported(Box<str>),
    /// A size or count is over its limit.
    #[error("the device code claims {claimed} {what}, but the limit is {limit}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The claimed number.
        claimed: u64,
        /// The greatest number allowed.
        limit: u64,
    },
    /// A relocation names a symbol that the code object does not define.
    #[error("the code object needs the symbol `{0}`, which it does not define")]
    UndefinedSymbol(Box<str>),
    /// None of the code is for the device.
    #[error("the binary has device code for {}, but this device accepts {}", list(.found), list(.accepted))]
    NoUsableTarget {
        /// The targets that the binary carries.
        found: Box<[String]>,
        /// The targets that would have run.
        accepted: Box<[String]>,
    },
    /// The operating system refused to read the bytes.
    #[error("the device code cannot be read: {0}")]
    Unreadable(Box<str>),
}

impl CodeError {
    /// The error for a code object that makes no sense.
    pub fn corrupt(cause: impl Display) -> Self {
        Self::Corrupt(cause.to_string().into())
    }

    pub(super) fn unsupported(what: impl Display) -> Self {
        Self::Unsupported(what.to_string().into())
    }
}

impl From<object::Error> for CodeError {
    fn from(error: object::Error) -> Self {
        Self::corrupt(format_args!("its ELF structure is malformed ({error})"))
    }
}

/// Passes `claimed` through unless it is over `limit`.
pub(super) fn at_most(limit: u64, claimed: u64, what: &'static str) -> Result<u64, CodeError> {
    if claimed <= limit { Ok(claimed) } else { Err(CodeError::TooLarge { what, claimed, limit }) }
}

/// Text from the input, made fit for a one-line message.
pub(super) fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).escape_debug().collect()
}

fn list(targets: &[String]) -> String {
    match targets {
        [] => "no target".into(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}
