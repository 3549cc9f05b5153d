//! The ways in which a backend fails.

use std::sync::Arc;

use crate::code_object::CodeError;

/// What went wrong in a kernel that was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// It touched memory that is not its to touch.
    BadAddress,
    /// It trapped, as a failed `assert` and `abort` do.
    Trap,
    /// It reached an instruction that cannot run, or jumped to something that is not code.
    IllegalInstruction,
    /// It needed more of something than there is, or asked the host for an unknown service.
    Other,
}

/// A failure that the caller could not have foreseen. Each displays as one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeviceError {
    /// There is not enough memory. The device stays usable.
    #[error("there is not enough memory for {requested} bytes")]
    OutOfMemory {
        /// The size of the request.
        requested: usize,
    },
    /// A code object cannot be loaded.
    #[error(transparent)]
    Code(#[from] CodeError),
    /// The device cannot do this, for example run a kernel with an unknown instruction.
    #[error("{0}")]
    Unsupported(Arc<str>),
    /// A kernel failed. The error stays until the device is reset.
    #[error("{message}")]
    Fault {
        /// The class of failure.
        kind: FaultKind,
        /// The kernel, the place and the cause.
        message: Arc<str>,
    },
    /// The operating system or the driver refused something.
    #[error("{0}")]
    System(Arc<str>),
}
