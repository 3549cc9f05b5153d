//! Storage for `__managed__` variables.

use crate::block::{Block, GuardedBlock};
use crate::{Allocation, AllocationKind, Device, MemoryKind, Result};

/// Managed memory that outlasts a [`reset`](Device::reset). Dropping it waits for the device.
pub struct ManagedVariable(GuardedBlock);

impl ManagedVariable {
    /// Allocates `size` bytes with unspecified contents.
    pub fn new(device: &Device, size: usize) -> Result<Self> {
        Ok(Self(GuardedBlock(Block::new(
            device,
            MemoryKind::Managed,
            size,
            AllocationKind::ManagedVariable,
        )?)))
    }

    /// Where it is, for the host and for kernels alike.
    pub fn allocation(&self) -> Allocation {
        *self.0.0
    }
}
