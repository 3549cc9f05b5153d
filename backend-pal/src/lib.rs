//! The PAL-style backend: command buffers, queues and fences over translated code.
//!
//! A *platform* is something that can run AMD kernels but has no HSA runtime: it supplies memory,
//! translation and execution. Everything that HSA would supply is here, once for all platforms:
//! ordered queues, fences over emulated signals, sticky faults, and a listener that polls for
//! hostcalls.
//!
//! ```
//! use amd_common::device::{Command, Extent, MemoryKind, OnlineDevice, Pattern, Region, Residence};
//! use backend_pal::{CpuConfig, PalBackend};
//!
//! let config = CpuConfig::default();
//! let device = PalBackend::cpu(config)?.device("gfx90a".parse()?)?;
//! let address = device.allocate(MemoryKind::Host, 64)?;
//! let to = Region::linear(address, Residence::Shared);
//! let fill = Command::Fill { to, pattern: Pattern::U32(7), extent: Extent::linear(64) };
//! // SAFETY: the allocation has 64 bytes, and the host may read it.
//! unsafe {
//!     device.create_queue()?.submit_and_finish(fill)?;
//!     assert_eq!(*(address as *const [u32; 16]), [7; 16]);
//!     device.free(address);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod device;
mod images;
mod listener;
mod platform;
mod program;
mod queue;
mod signal;

pub use backend::PalBackend;
pub use device::PalDevice;
pub use wave_cpu::{Config as CpuConfig, Tier, VectorIsa, jit_status};
