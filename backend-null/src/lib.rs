//! The null backend: an offline device for every AMD target. It compiles, loads code objects for
//! their metadata and answers questions about them, but it has no memory and runs nothing.
//!
//! ```
//! use backend_null::{Config, NullBackend, Source};
//!
//! let device = NullBackend::new(Config { cache_dir: None, ..Config::default() }).device("gfx90a".parse()?);
//! let text = "template <class T> __global__ void fill(T *out, T value) { out[threadIdx.x] = value; }";
//! let compiled = device.compile(&Source::text("fill.hip", text).name_expression("fill<float>"))?;
//!
//! let name = compiled.lowered_name("fill<float>").unwrap();
//! let kernel = device.load(&compiled.fat_binary()?)?.kernel(name)?.unwrap();
//! assert_eq!(kernel.metadata().arguments.len(), 2);
//! assert_eq!(kernel.blocks_per_compute_unit(256, 0), 8);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The compiler is AMD's comgr, which is loaded when a result is first missing from the cache.
//!
//! Asking a null device for memory does not compile:
//!
//! ```compile_fail,E0599
//! use amd_common::device::{MemoryKind, OnlineDevice};
//! fn allocate(device: &backend_null::NullDevice) {
//!     let _ = device.allocate(MemoryKind::Device, 64);
//! }
//! ```
//!
//! Nor does asking it for the queue that every copy and launch needs:
//!
//! ```compile_fail,E0599
//! use amd_common::device::OnlineDevice;
//! fn queue(device: &backend_null::NullDevice) {
//!     let _ = device.create_queue();
//! }
//! ```

#![warn(clippy::panic, clippy::print_stderr, clippy::print_stdout, clippy::unwrap_used)]

mod backend;
mod cache;
mod comgr;
mod compile;
mod device;
mod error;
mod installation;
mod link;
mod output;
mod parallel;
mod source;

pub use amd_common::isa::TargetId;
pub use backend::{Config, NullBackend};
pub use device::{NullDevice, NullModule};
pub use error::CompileError;
pub use link::LinkInput;
pub use output::{Build, Compiled};
pub use parallel::Progress;
pub use source::Source;
