//! What a queue can be asked to do.

use std::sync::Arc;

use super::{DeviceError, Fence, Kernel};
use crate::kernel::{Arguments, Geometry};

/// A host function that a queue calls with the device's status.
pub type Callback = Box<dyn FnOnce(Result<(), DeviceError>) + Send>;

/// One step of a queue's work.
pub enum Command {
    /// Runs a kernel.
    Launch(Launch),
    /// Copies a box of bytes.
    Copy {
        /// Where the bytes go.
        to: Region,
        /// Where they come from.
        from: Region,
        /// The size of the box.
        extent: Extent,
    },
    /// Copies bytes that the command owns, so that the caller's buffer is free at once.
    Upload {
        /// Where the bytes go, as one row.
        to: Region,
        /// The bytes.
        data: Box<[u8]>,
    },
    /// Repeats a pattern over each row of a box.
    Fill {
        /// The memory to fill.
        to: Region,
        /// The pattern, whose size divides the width.
        pattern: Pattern,
        /// The size of the box.
        extent: Extent,
    },
    /// Holds later commands back until a fence, of any queue of any device, is reached.
    Wait(Arc<dyn Fence>),
    /// Calls a function on a runtime thread, even after a fault. Later commands wait for it.
    Callback(Callback),
}

/// A kernel with everything that one run of it needs.
#[derive(Clone)]
pub struct Launch {
    /// The kernel, loaded on the queue's device.
    pub kernel: Arc<dyn Kernel>,
    /// The grid, the workgroup and the dynamic LDS.
    pub geometry: Geometry,
    /// The explicit arguments, packed by the kernel's metadata.
    pub arguments: Arguments,
    /// The stack per work-item, if the kernel's stack is dynamic (`hipLimitStackSize`).
    pub stack_bytes: u32,
}

/// Who can reach the memory at an address, which decides how a backend copies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// Ordinary host memory, unknown to the device.
    Pageable,
    /// Pinned, registered or managed memory: both sides reach it.
    Shared,
    /// Device memory, variables included.
    Device,
}

/// One end of a copy or fill: the address of its first byte, and how its rows are spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The first byte.
    pub address: u64,
    /// The kind of memory there.
    pub residence: Residence,
    /// Bytes from one row to the next; unused when the height is 1.
    pub row_pitch: usize,
    /// Bytes from one slice to the next; unused when the depth is 1.
    pub slice_pitch: usize,
}

impl Region {
    /// A region of one row.
    pub const fn linear(address: u64, residence: Residence) -> Self {
        Self { address, residence, row_pitch: 0, slice_pitch: 0 }
    }

    /// The address of each row of `extent`, slice by slice.
    pub fn rows(self, extent: Extent) -> impl Iterator<Item = u64> {
        (0..extent.depth).flat_map(move |z| {
            (0..extent.height)
                .map(move |y| self.address + (z * self.slice_pitch + y * self.row_pitch) as u64)
        })
    }
}

/// The size of a box of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Bytes in a row.
    pub width: usize,
    /// Rows in a slice.
    pub height: usize,
    /// Slices.
    pub depth: usize,
}

impl Extent {
    /// One row of `bytes`.
    pub const fn linear(bytes: usize) -> Self {
        Self { width: bytes, height: 1, depth: 1 }
    }
}

/// The value that a fill repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// One byte.
    U8(u8),
    /// Two bytes.
    U16(u16),
    /// Four bytes.
    U32(u32),
}

impl Pattern {
    /// The pattern repeated to four bytes, in memory order.
    pub const fn repeated(self) -> [u8; 4] {
        match self {
            Self::U8(value) => [value; 4],
            Self::U16(value) => (value as u32 * 0x1_0001).to_le_bytes(),
            Self::U32(value) => value.to_le_bytes(),
        }
    }
}
