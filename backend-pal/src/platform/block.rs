//! Memory that the backend itself shares with kernels.

use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::Arc;

use amd_common::device::DeviceError;

use super::{AnyPlatform, Platform};

/// An allocation that host and kernels reach at the same address, freed when dropped.
pub(crate) struct Block {
    platform: Arc<AnyPlatform>,
    address: NonZero<usize>,
    size: usize,
}

impl Block {
    pub const PAGE: usize = 4096;

    /// `align` is a power of two from a page to 2 MiB.
    pub fn zeroed(
        platform: &Arc<AnyPlatform>,
        size: usize,
        align: usize,
    ) -> Result<Self, DeviceError> {
        let address = NonZero::new(platform.allocate_zeroed(size, align)? as usize);
        let address = address.ok_or(DeviceError::OutOfMemory { requested: size })?;
        Ok(Self { platform: platform.clone(), address, size })
    }

    pub fn address(&self) -> u64 {
        self.address.get() as u64
    }

    pub fn pointer(&self) -> NonNull<u8> {
        NonNull::with_exposed_provenance(self.address)
    }

    /// # Safety
    /// No kernel writes to the parts that are read through the result.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the block owns that many initialised bytes.
        unsafe { NonNull::slice_from_raw_parts(self.pointer(), self.size).as_ref() }
    }

    /// # Safety
    /// No kernel uses the block while the result lives.
    pub unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the block owns that many initialised bytes.
        unsafe { NonNull::slice_from_raw_parts(self.pointer(), self.size).as_mut() }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the allocation is this block's, and its owner outlives the kernels that use it.
        unsafe { self.platform.free(self.address()) }
    }
}
