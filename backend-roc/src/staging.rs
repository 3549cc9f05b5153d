//! Pinned memory for kernel arguments and for bytes on their way. Pinning is slow, so it is reused.

use std::{ptr, slice};

use amd_common::device::DeviceError;
use parking_lot::Mutex;

use crate::backend::System;
use crate::memory::Block;

const MAX_SPARE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct StagingPool(Mutex<Vec<Block>>);

/// Memory that the host and all GPUs reach. It goes back to the pool when dropped.
pub struct Staging {
    /// Only taken by `drop`.
    block: Option<Block>,
    pub address: u64,
    pub size: usize,
    system: &'static System,
}

impl Staging {
    /// The least size, which holds the arguments of some hundreds of launches.
    pub const MIN_BYTES: usize = 128 << 10;

    pub fn new(system: &'static System, at_least: usize) -> Result<Self, DeviceError> {
        let size = at_least.max(Self::MIN_BYTES).next_power_of_two();
        let spare = {
            let mut spare = system.staging.0.lock();
            spare.iter().rposition(|block| block.size == size).map(|index| spare.swap_remove(index))
        };
        let block = spare.map_or_else(|| Block::on_host(system, system.host.kernarg, size), Ok)?;
        Ok(Self { address: block.address, size, block: Some(block), system })
    }

    /// # Safety
    /// No GPU is using these bytes.
    pub unsafe fn bytes(&mut self, offset: usize, size: usize) -> &mut [u8] {
        assert!(offset + size <= self.size);
        // SAFETY: the bytes are ours, and the driver has initialised them.
        unsafe {
            slice::from_raw_parts_mut(
                ptr::with_exposed_provenance_mut(self.address as usize + offset),
                size,
            )
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut spare = self.system.staging.0.lock();
        if spare.iter().map(|block| block.size).sum::<usize>() + self.size <= MAX_SPARE_BYTES {
            spare.extend(self.block.take());
        }
    }
}
