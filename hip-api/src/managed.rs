//! Storage for `__managed__` variables.

use crate::{Allocation, AllocationKind, Device, MemoryKind, Result};

/// Managed memory that outlasts a [`reset`](Device::reset). Dropping it waits for the device.
pub struct ManagedVariable {
    device: Device,
    allocation: Allocation,
}

impl ManagedVariable {
    /// Allocates `size` bytes with unspecified contents.
    pub fn new(device: &Device, size: usize) -> Result<Self> {
        let allocation =
            device.allocate_as(MemoryKind::Managed, size, AllocationKind::ManagedVariable, 0)?;
        Ok(Self { device: device.clone(), allocation })
    }

    /// Where it is, for the host and for kernels alike.
    pub fn allocation(&self) -> Allocation {
        self.allocation
    }
}

impl Drop for ManagedVariable {
    fn drop(&mut self) {
        // A fault has been printed by now, and stays on the device.
        let _ = self.device.drain();
        if self.device.shared().allocations.remove(&self.allocation) {
            // SAFETY: the entry was live, and the device is idle.
            unsafe { self.device.backend().free(self.allocation.start) }
        }
    }
}
