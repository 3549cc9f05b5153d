//! hiprtc, over the null backend. These handlers serve both `libhiprtc` and the copies in
//! `libamdhip64`, so they never touch this library's own runtime.

pub mod link;
pub mod program;
mod target;

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use hip_api::Settings;
use hip_api::offline::{CompileError, Config, NullBackend};

use crate::params::{Address, Out};
use crate::shim::{Call, Plain, Reply};
use crate::status::Status;

pub type Result<T = ()> = std::result::Result<T, RtcStatus>;

/// `hiprtcResult`, as far as it is ever returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum RtcStatus {
    Success = 0,
    ProgramCreationFailure = 2,
    InvalidInput = 3,
    InvalidProgram = 4,
    InvalidOption = 5,
    Compilation = 6,
    NameExpressionNotValid = 10,
    InternalError = 11,
    Linking = 100,
}

/// For the checks on parameters, which are shared with HIP's own functions.
impl From<Status> for RtcStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::InvalidValue => Self::InvalidInput,
            Status::InvalidHandle => Self::InvalidProgram,
            _ => Self::InternalError,
        }
    }
}

impl Reply for Result {
    type C = RtcStatus;

    fn into_c(outcome: crate::status::Result<Self>) -> RtcStatus {
        outcome.map_err(RtcStatus::from).flatten().err().unwrap_or(RtcStatus::Success)
    }
}

pub fn error_name(code: i32) -> Plain<*const c_char> {
    let name = match code {
        0 => c"HIPRTC_SUCCESS",
        1 => c"HIPRTC_ERROR_OUT_OF_MEMORY",
        2 => c"HIPRTC_ERROR_PROGRAM_CREATION_FAILURE",
        3 => c"HIPRTC_ERROR_INVALID_INPUT",
        4 => c"HIPRTC_ERROR_INVALID_PROGRAM",
        5 => c"HIPRTC_ERROR_INVALID_OPTION",
        6 => c"HIPRTC_ERROR_COMPILATION",
        7 => c"HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE",
        8 => c"HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION",
        9 => c"HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION",
        10 => c"HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID",
        11 => c"HIPRTC_ERROR_INTERNAL_ERROR",
        100 => c"HIPRTC_ERROR_LINKING",
        _ => c"Invalid HIPRTC error code",
    };
    Plain(name.as_ptr())
}

/// AMD's libraries give these numbers in every release.
pub fn version(major: Out<i32>, minor: Out<i32>) -> Result {
    major.set(9);
    Ok(minor.give(0)?)
}

fn settings() -> std::result::Result<&'static Settings, CompileError> {
    static SETTINGS: OnceLock<hip_api::Result<Settings>> = OnceLock::new();
    let settings = SETTINGS.get_or_init(|| Settings::default().with_environment());
    settings.as_ref().map_err(|error| CompileError::System(error.to_string()))
}

fn compiler(call: Call) -> std::result::Result<&'static NullBackend, CompileError> {
    static COMPILER: OnceLock<NullBackend> = OnceLock::new();
    let settings = settings()?;
    Ok(COMPILER.get_or_init(|| {
        NullBackend::new(Config { hip_major: Some(call.major), ..settings.offline_config() })
    }))
}

/// The log for a failure. What is wrong with the machine is also said aloud, since many programs drop the log.
fn explain(error: &CompileError) -> String {
    match error {
        CompileError::Rejected { log, .. } if !log.is_empty() => return log.clone(),
        CompileError::Rejected { .. } | CompileError::Invalid(_) => {}
        _ => crate::status::notify_unless_repeated(error.to_string()),
    }
    format!("error: {error}\n")
}

/// The options in one of AMD's variables that add to every compilation or link.
fn options_in(variable: &str) -> Vec<OsString> {
    let text = std::env::var_os(variable).unwrap_or_default();
    let words = text.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

/// # Safety
/// Unless it is null or `count` is 0, `array` has `count` pointers, each null or to a string.
unsafe fn strings(array: Address, count: usize) -> Result<Vec<OsString>> {
    // SAFETY: the caller's promise.
    let pointers = unsafe { array.slice::<Address>(count) }?.iter();
    // SAFETY: likewise.
    pointers.map(|pointer| Ok(unsafe { optional_string(pointer.non_null()?) })).collect()
}

/// # Safety
/// `pointer` is null, which gives an empty string, or points to a string.
unsafe fn optional_string(pointer: Address) -> OsString {
    // SAFETY: the caller's promise.
    let text =
        pointer.non_null().map_or(c"", |pointer| unsafe { CStr::from_ptr(pointer.pointer()) });
    OsStr::from_bytes(text.to_bytes()).into()
}
