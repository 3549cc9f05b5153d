//! Memory that the runtime allocates for its own objects.

use std::ops::Deref;
use std::slice;

use crate::{Allocation, AllocationKind, Device, MemoryKind, Result};

/// Dropping it frees the memory at once, so its owner first makes sure that no work still uses it.
pub(crate) struct Block {
    pub device: Device,
    allocation: Allocation,
}

impl Block {
    pub fn new(
        device: &Device,
        kind: MemoryKind,
        size: usize,
        role: AllocationKind,
    ) -> Result<Self> {
        Ok(Self { device: device.clone(), allocation: device.allocate_as(kind, size, role, 0)? })
    }

    /// Pinned memory that holds `value`.
    pub fn holding(device: &Device, value: &[u32]) -> Result<Self> {
        let mut block =
            Self::new(device, MemoryKind::Host, size_of_val(value), AllocationKind::Internal)?;
        // SAFETY: it is pinned, and new.
        unsafe { block.bytes() }.copy_from_slice(bytemuck::cast_slice(value));
        Ok(block)
    }

    /// # Safety
    /// The memory is pinned, and no kernel uses it meanwhile.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.start as *mut u8, self.size) }
    }
}

impl Deref for Block {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        &self.allocation
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.device.shared().allocations.remove(&self.allocation);
        // SAFETY: only this frees memory in such a role, and the owner has seen to the rest.
        unsafe { self.device.backend().free(self.start) }
    }
}

/// A block that waits for its device before it is freed.
pub(crate) struct GuardedBlock(pub Block);

impl Drop for GuardedBlock {
    fn drop(&mut self) {
        // A fault has been printed by now, and stays on the device for the next call to return.
        let _ = self.0.device.drain();
    }
}
