//! Everything that can go wrong. Each error displays as one sentence.

#![allow(missing_docs, reason = "the messages describe the variants and their fields")]

use std::io;
use std::path::PathBuf;

use crate::offline::CompileError;
use crate::{ArgumentsError, BackendKind, CodeError, DeviceError, MAX_GRAPH_NESTING, TexelFormat};

/// The result of a call to the runtime.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a call to the runtime failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("`{value}` is not valid for --{option} ({variable}): {reason}")]
    Setting { option: &'static str, variable: &'static str, value: Box<str>, reason: Box<str> },
    #[error("the {backend} backend is not available: {reason}")]
    BackendAbsent { backend: BackendKind, reason: Box<str> },
    #[error("a null device only compiles and answers queries; it cannot allocate, copy or launch")]
    Offline,
    #[error("there is no device {ordinal} among the {count} devices")]
    NoSuchDevice { ordinal: usize, count: usize },
    #[error("device {device} has no way to the memory of device {peer}")]
    NoPeerAccess { device: usize, peer: usize },
    #[error("the {0} belongs to another device")]
    WrongDevice(&'static str),
    #[error("a stack of {requested} bytes is more than the device's {limit} per work-item")]
    StackTooLarge { requested: usize, limit: u32 },
    #[error("{} cannot be read: {}", path.display(), plainly(*cause))]
    File { path: PathBuf, cause: io::ErrorKind },
    #[error("the module has no {what} named `{name}`")]
    NotFound { what: &'static str, name: Box<str> },
    #[error("the event has not happened yet")]
    NotReady,
    #[error("the event has no time, because it was not recorded or has timing off")]
    Untimed,
    #[error("the name is of something in this very process")]
    OwnName,
    #[error("the name is of nothing that another process shares")]
    UnknownName,
    #[error("the event was not made to be shared between processes")]
    NotInterprocess,
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Arguments(#[from] ArgumentsError),
    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error(transparent)]
    Graph(#[from] GraphError),
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The backend failed, or found fault with a code object or a running kernel.
    #[error(transparent)]
    Device(DeviceError),
}

impl Error {
    pub(crate) fn unsupported(sentence: &str) -> Self {
        Self::Device(DeviceError::Unsupported(sentence.into()))
    }
}

fn plainly(cause: io::ErrorKind) -> String {
    match cause {
        io::ErrorKind::NotFound => "there is no such file".into(),
        io::ErrorKind::InvalidInput => "it is not a regular file".into(),
        other => other.to_string(),
    }
}

impl From<CodeError> for Error {
    fn from(error: CodeError) -> Self {
        Self::Device(error.into())
    }
}

/// Why some memory cannot be used in the way that was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error("the address is null, or the size is zero")]
    Null,
    #[error("{0:#x} is not memory that the runtime knows")]
    Unknown(u64),
    #[error("{0:#x} is not the start of a live allocation")]
    NotAllocated(u64),
    #[error("the range that starts at {0:#x} runs past the end of its allocation")]
    OutOfBounds(u64),
    #[error("a pitch of {pitch} bytes is less than the {needed} that it must step over")]
    Pitch { pitch: usize, needed: usize },
    #[error("a row of {0} bytes is not a whole number of fill patterns")]
    PartialPattern(usize),
    #[error("the source has {from} elements, but the destination has {to}")]
    LengthMismatch { to: usize, from: usize },
    #[error("the range that starts at {0:#x} overlaps memory that is already registered")]
    AlreadyRegistered(u64),
    #[error("{0:#x} is not the start of registered host memory")]
    NotRegistered(u64),
    #[error("{amount:#x} is not a multiple of {unit}")]
    Misaligned { amount: usize, unit: usize },
    #[error("the range that starts at {0:#x} overlaps one that is mapped")]
    AlreadyMapped(u64),
    #[error("nothing is mapped at {0:#x}, or not with those bounds")]
    NotMapped(u64),
    #[error("no device has been given that access to the memory at {0:#x}")]
    NoAccess(u64),
}

/// Why there can be no such array or texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    #[error("the texels cannot be {} channels of {} bytes that are read as {:?}", .0.channels, .0.channel_bytes, .0.number)]
    Format(TexelFormat),
    #[error("a size of {size:?} is not from 1 to {limit:?}")]
    Size { size: [usize; 3], limit: [usize; 3] },
    #[error("there can be from 1 to {most} levels of detail")]
    Levels { most: u32 },
    #[error("only an array can have layers, depth or levels of detail")]
    NeedsArray,
}

/// Why a kernel cannot run in some shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    #[error("the grid or the block has a size of zero")]
    Empty,
    #[error("the grid has more than 2^32 - 1 work-items along one axis")]
    GridTooLarge,
    #[error("a block of {block:?} has more than the device's {limit} work-items")]
    BlockTooLarge { block: [u32; 3], limit: u32 },
    #[error("a block of {block:?} has more than the kernel's launch bound of {limit} work-items")]
    OverLaunchBound { block: [u32; 3], limit: u32 },
    #[error("the kernel was built for blocks of {required:?}, not {block:?}")]
    WrongBlock { block: [u32; 3], required: [u32; 3] },
    #[error("the kernel was built for whole blocks, but the grid ends with part of one")]
    PartialBlock,
    #[error("the launch needs {needed} bytes of shared memory, but a block can have {limit}")]
    SharedMemory { needed: usize, limit: u32 },
    #[error("the kernel needs {needed} bytes of private memory, but a work-item can have {limit}")]
    PrivateMemory { needed: u32, limit: u32 },
    #[error(
        "the device keeps only {limit} such blocks in progress together, so no more can cooperate"
    )]
    TooManyToCooperate { limit: u32 },
    #[error("the operation is not a launch of the right kind")]
    NotALaunch,
}

/// Why a call conflicts with stream capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CaptureError {
    #[error("the null stream cannot be captured")]
    NullStream,
    #[error("the stream is already being captured")]
    AlreadyCapturing,
    #[error("the stream is not being captured")]
    NotCapturing,
    #[error("the call cannot be captured, so the capture is now invalid")]
    Unsupported,
    #[error("a blocking copy or fill cannot be captured, so the capture is now invalid")]
    Implicit,
    #[error("an earlier error made the capture invalid")]
    Invalidated,
    #[error("the stream and the event belong to different captures")]
    Merge,
    #[error("a captured stream cannot wait for work outside its capture")]
    Isolation,
    #[error("the event was last recorded in a capture")]
    CapturedEvent,
    #[error("a capture must end on the stream where it began")]
    Unmatched,
    #[error("a capture must end on the thread where it began")]
    WrongThread,
    #[error("the capture forked work that its first stream never waited for")]
    Unjoined,
}

/// Why some nodes and edges are not a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GraphError {
    #[error("the graph has no node {0}")]
    NoSuchNode(usize),
    #[error("the same dependency is given twice")]
    RepeatedEdge,
    #[error("the graph's dependencies form a cycle")]
    Cycle,
    #[error("the graph has no such dependency")]
    NoSuchEdge,
    #[error("node {0} would become another kind of node")]
    OtherKind(usize),
    #[error("the graph has other nodes or dependencies than the one that was instantiated")]
    OtherShape(Option<usize>),
    #[error("node {0} would copy in another direction")]
    OtherDirection(usize),
    #[error("the child graph of node {0} would have other nodes or dependencies")]
    OtherChild(usize),
    #[error("child graphs would be nested more than {MAX_GRAPH_NESTING} deep")]
    TooDeep,
    #[error("the memory at {0:#x} is still allocated from an earlier launch")]
    StillAllocated(u64),
    #[error("the memory at {0:#x} has a free node already")]
    FreedTwice(u64),
}
