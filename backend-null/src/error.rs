//! Why there is no code. Each error displays as one sentence.

#![allow(missing_docs, reason = "the messages describe the variants and their fields")]

use std::fmt::Display;
use std::io;
use std::path::Path;

use amd_common::code_object::CodeError;
use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = CompileError> = std::result::Result<T, E>;

/// Why a compilation or a link failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum CompileError {
    #[error(
        "compiling needs AMD's comgr, but {reason}; install libamd-comgr3 or libamd-comgr2 \
         (in AMD's repository, comgr)"
    )]
    NoCompiler { reason: String },
    #[error(
        "HIP's headers are not installed; install libamdhip64-dev (in AMD's repository, hip-dev)"
    )]
    NoHeaders,
    #[error("{compiler} cannot compile for {target}; that takes another release of comgr")]
    UnsupportedTarget { target: String, compiler: String },
    /// The compiler's diagnostics, in `log`, say why.
    #[error("{name} does not compile for {target}")]
    Rejected { name: String, target: String, log: String },
    #[error("the compiler stopped with {status} while compiling for {target}")]
    Crashed { target: String, status: String },
    /// The input or the options make no sense.
    #[error("{0}")]
    Invalid(String),
    /// The operating system or comgr refused something.
    #[error("{0}")]
    System(String),
}

impl CompileError {
    /// What the compiler printed, if it got that far.
    pub fn log(&self) -> &str {
        match self {
            Self::Rejected { log, .. } => log,
            _ => "",
        }
    }

    pub(crate) fn in_input(name: impl Display, problem: impl Display) -> Self {
        Self::Invalid(format!("{name}: {problem}"))
    }

    pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Self {
        Self::Invalid(format!("{} cannot be read: {cause}", path.display()))
    }
}

impl From<io::Error> for CompileError {
    fn from(error: io::Error) -> Self {
        Self::System(format!("the compiler's temporary files cannot be made: {error}"))
    }
}

impl From<CodeError> for CompileError {
    fn from(error: CodeError) -> Self {
        Self::Invalid(error.to_string())
    }
}
