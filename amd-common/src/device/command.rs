//! What a queue can be asked to do.

use std::any::Any;
use std::sync::Arc;

use super::{DeviceError, Fence, Kernel};
use crate::descriptor::KernelDescriptor;
use crate::kernel::{Arguments, DeviceServices, Geometry};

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
    /// See [`HiddenKind::PrintfBuffer`](crate::kernel::HiddenKind::PrintfBuffer).
    pub printf_buffer: u64,
    /// Unless it is 0, the launch is cooperative. See [`HiddenKind::MultigridSync`](crate::kernel::HiddenKind::MultigridSync).
    pub multigrid_sync: u64,
}

impl Launch {
    /// The kernel, as the type that this backend loads.
    #[inline]
    pub fn kernel_as<K: Kernel>(&self) -> Result<&K, DeviceError> {
        let kernel: &dyn Any = &*self.kernel;
        kernel.downcast_ref().ok_or_else(|| self.refusal("was loaded by another backend"))
    }

    /// Writes the whole argument segment, given the backend's share of the hidden arguments.
    #[inline]
    pub fn write_kernarg(&self, segment: &mut [u8], services: DeviceServices) {
        let services = DeviceServices {
            printf_buffer: self.printf_buffer,
            multigrid_sync: self.multigrid_sync,
            ..services
        };
        self.kernel.info().metadata().write_kernarg(
            segment,
            &self.arguments,
            &self.geometry,
            &services,
        );
    }

    /// The LDS bytes per workgroup and the private bytes per work-item. As on hardware, the kernel's
    /// descriptor decides, whatever its metadata told the caller.
    #[inline]
    pub fn segment_sizes(&self, descriptor: &KernelDescriptor) -> (u32, u32) {
        let is_dynamic =
            self.kernel.info().metadata().uses_dynamic_stack || descriptor.uses_dynamic_stack();
        let stack = if is_dynamic { self.stack_bytes } else { 0 };
        let (lds, private) =
            (descriptor.group_segment_fixed_size(), descriptor.private_segment_fixed_size());
        (lds.saturating_add(self.geometry.dynamic_lds_bytes), private.saturating_add(stack))
    }

    /// Checks the [sizes](Self::segment_sizes) against the most that a device has of each.
    #[inline]
    pub fn check_segments(
        &self,
        descriptor: &KernelDescriptor,
        (max_lds, max_private): (u32, u32),
    ) -> Result<(), DeviceError> {
        let (lds, private) = self.segment_sizes(descriptor);
        for (what, size, limit) in [("LDS", lds, max_lds), ("private", private, max_private)] {
            if size > limit {
                return Err(self.refusal(&format!(
                    "needs {size} bytes of {what} memory, but the limit is {limit}"
                )));
            }
        }
        Ok(())
    }

    /// The error for a kernel that cannot run. `reason` completes the sentence "the kernel ...".
    #[cold]
    pub fn refusal(&self, reason: &str) -> DeviceError {
        DeviceError::Unsupported(
            format!("the kernel {} {reason}", self.kernel.info().metadata().name).into(),
        )
    }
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

    /// Whether it has no bytes.
    pub const fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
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
    /// How many bytes it has.
    pub const fn size(self) -> usize {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 4,
        }
    }

    /// Repeats the pattern over `bytes`.
    pub fn fill(self, bytes: &mut [u8]) {
        let word = match self {
            Self::U8(value) => [value; 4],
            Self::U16(value) => (u32::from(value) * 0x1_0001).to_le_bytes(),
            Self::U32(value) => value.to_le_bytes(),
        };
        if word == [word[0]; 4] {
            return bytes.fill(word[0]);
        }
        let (words, tail) = bytes.as_chunks_mut();
        words.fill(word);
        tail.copy_from_slice(&word[..tail.len()]);
    }
}
