//! Memory that the backend itself shares with kernels.

use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::Arc;

use amd_common::device::{DeviceError, Extent, MemoryKind, Region, Residence};

use super::{AnyPlatform, Pending, Platform};

/// An allocation that is freed when dropped.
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
        kind: MemoryKind,
        size: usize,
        align: usize,
    ) -> Result<Self, DeviceError> {
        let address = NonZero::new(platform.allocate_zeroed(kind, size, align)? as usize);
        let address = address.ok_or(DeviceError::OutOfMemory { requested: size })?;
        Ok(Self { platform: platform.clone(), address, size })
    }

    /// Copies to the start of a block of device memory that no kernel knows yet.
    pub fn upload(&mut self, bytes: &[u8]) -> Result<(), DeviceError> {
        assert!(bytes.len() <= self.size);
        let from = Region::linear(bytes.as_ptr().expose_provenance() as u64, Residence::Pageable);
        let (to, mut pending) =
            (Region::linear(self.address(), Residence::Device), Pending::default());
        // SAFETY: both have that many bytes.
        unsafe { self.platform.copy(&mut pending, to, from, Extent::linear(bytes.len())) }?;
        pending.finish()
    }

    pub fn address(&self) -> u64 {
        self.address.get() as u64
    }

    pub fn pointer(&self) -> NonNull<u8> {
        NonNull::with_exposed_provenance(self.address)
    }

    /// # Safety
    /// The host reaches the block, and no kernel writes to the parts that are read through the result.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the block owns that many initialised bytes.
        unsafe { NonNull::slice_from_raw_parts(self.pointer(), self.size).as_ref() }
    }

    /// # Safety
    /// The host reaches the block, and no kernel uses it while the result lives.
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
