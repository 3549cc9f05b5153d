//! The HIP runtime as a Rust library. It runs code that was built for an AMD GPU on whichever
//! backend the machine has.
//!
//! ```
//! use hip_api::{Buffer, Runtime, Settings, StreamKind};
//!
//! let runtime = Runtime::new(Settings::default())?;
//! let device = runtime.device(0)?;
//! let stream = device.create_stream(StreamKind::Blocking)?;
//!
//! let first = Buffer::from_slice(device, &[1u32, 2, 3])?;
//! let second = Buffer::<u32>::zeroed(device, 3)?;
//! second.copy_from(&first, &stream)?;
//! assert_eq!(second.to_vec(&stream)?, [1, 2, 3]);
//! # Ok::<(), hip_api::Error>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | Loading and launching kernels | [`Module`], [`Function`], [`Stream::launch`] |
//! | Compiling them, for any AMD GPU and with none at hand | [`offline`] |
//! | Ordering and timing work | [`Stream`], [`Event`] |
//! | Replaying work | [`Graph`], [`Stream::begin_capture`] |
//! | Memory | [`Buffer`], [`MemoryPool`], [`AddressRange`], [`Runtime::share_memory`] |
//! | Textures and surfaces | [`Array`], [`Texture`] |
//! | What a binary holds | [`inspect`] |
//!
//! `examples/heat` in the repository is a small application that is built on these.
//!
//! There is no global state: a [`Runtime`] has [`Device`]s, and everything made from a device keeps
//! it alive. All checks, and the order of work among [`Stream`]s, are written here, once for every
//! backend. What remains `unsafe` is running a kernel, which may write wherever its arguments
//! point, and working with bare addresses, as the C ABI does.

#![warn(clippy::panic, clippy::print_stderr, clippy::print_stdout, clippy::unwrap_used)]

mod allocations;
mod array;
mod backend;
mod block;
mod buffer;
mod device;
mod error;
mod event;
mod function;
mod graph;
pub mod inspect;
mod ipc;
mod managed;
mod module;
pub mod offline;
mod operation;
mod order;
mod pool;
mod runtime;
mod served;
mod settings;
mod stream;
mod texture;
mod values;
mod virtual_memory;

use std::fmt::Display;
use std::io::{self, Write};

pub use allocations::{Allocation, AllocationKind};
pub use amd_common::code_object::{CodeError, FatBinary};
pub use amd_common::device::{
    Access, DeviceError, DeviceInfo, Extent, FaultKind, MemoryKind, MemoryUsage, Pattern,
};
pub use amd_common::image::{AddressMode, Filter, Image, ImageKind, Number, Sampler, TexelFormat};
pub use amd_common::isa::TargetId;
pub use amd_common::kernel::{
    Arguments, ArgumentsError, KernelInfo, KernelMetadata, Limit, Occupancy,
};
pub use array::Array;
pub use backend::{BackendKind, jit_status};
pub use backend_pal::{CpuConfig, Tier, VectorIsa};
pub use buffer::Buffer;
pub use bytemuck::Pod;
pub use device::Device;
pub use error::{CaptureError, Error, GraphError, ImageError, LaunchError, MemoryError, Result};
pub use event::Event;
pub use function::{Argument, Function, LaunchShape};
pub use graph::{
    CaptureMode, CapturePoint, CaptureStatus, ExecutableGraph, Graph, Keepsake, MAX_GRAPH_NESTING,
    NodeId, SharedGraph,
};
pub use ipc::{SharedEventName, SharedMemoryName};
pub use managed::ManagedVariable;
pub use module::{Module, read_binary};
pub use operation::{Operation, OperationView, Place};
pub use pool::{MemoryPool, PoolUsage, Reuse};
pub use runtime::Runtime;
pub use settings::{OnFault, Setting, Settings};
pub use stream::{Stream, StreamKind};
pub use texture::Texture;
pub use values::Word;
pub use virtual_memory::{AddressRange, PhysicalMemory};

/// Tells the user something, as one line on standard error.
pub fn notify(message: impl Display) {
    // One write keeps the line whole among other threads' output; a closed stream is not our error.
    let _ = io::stderr().write_all(format!("anyhip: {message}\n").as_bytes());
}
