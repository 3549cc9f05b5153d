//! Hostcall: how a running kernel asks the host to print, to allocate or to call a function.
//!
//! A wave takes a packet from the free stack of a [`HostcallBuffer`], fills it, pushes it on the
//! ready stack, rings a doorbell [signal](crate::signal) and spins until the host has answered. A
//! backend supplies the memory and a way to hear the doorbell, and then calls
//! [`HostcallBuffer::serve`]; the protocol and the [`Services`] are the same for all.

mod buffer;
mod console;
mod format;
mod messages;
mod printf_buffer;
mod services;

pub use buffer::HostcallBuffer;
pub use console::{Console, Stdio, Stream};
pub use printf_buffer::PrintfFormats;
pub use services::{DeviceMemory, HostcallError, Services};

/// The size of the zeroed block that [`HiddenKind::Heap`](crate::kernel::HiddenKind::Heap) names.
pub const HEAP_STATE_BYTES: usize = 128 << 10;

/// The most that one `printf` call may send or print. Past it, the call returns -1.
pub const MAX_PRINTF_BYTES: usize = 16 << 20;

/// One lane's share of a packet: its request, and then its reply in the first two words.
type Slot = [u64; 8];
