//! What can be asked about a kernel on a device without running it.

use std::sync::Arc;

use super::KernelMetadata;
use super::occupancy::Usage;
use crate::descriptor::KernelDescriptor;
use crate::device::DeviceInfo;

/// A kernel's signature, as its loaded code object gives it, and how much of a device it needs.
#[derive(Clone, Debug)]
pub struct KernelInfo {
    device: Arc<DeviceInfo>,
    metadata: KernelMetadata,
    /// Work-items that one compute unit keeps in progress, if LDS allows.
    resident_workitems: u32,
}

impl KernelInfo {
    /// A kernel that `device` translates, so that its registers cost no occupancy.
    pub fn translated(device: Arc<DeviceInfo>, metadata: KernelMetadata) -> Self {
        Self { resident_workitems: device.max_workitems_per_compute_unit, device, metadata }
    }

    /// A kernel on the hardware that it was built for.
    pub fn native(
        device: Arc<DeviceInfo>,
        metadata: KernelMetadata,
        descriptor: &KernelDescriptor,
    ) -> Self {
        let processor = device.target.processor;
        let usage = Usage { processor, kernel: &metadata, descriptor };
        // AMD's runtime counts on no more than this, whatever the SIMD could hold.
        let dispatched = if processor.version.major < 10 { 8 } else { 16 };
        let waves = usage.waves_by_vgprs().min(usage.waves_by_sgprs()).min(dispatched);
        Self { resident_workitems: usage.simds() * waves * metadata.wave_size, device, metadata }
    }

    /// The properties of the device that the kernel is loaded on.
    pub fn device_info(&self) -> &DeviceInfo {
        &self.device
    }

    /// What the compiler recorded about the kernel.
    pub fn metadata(&self) -> &KernelMetadata {
        &self.metadata
    }

    /// The most work-items that a block of this kernel can have.
    pub fn max_block_size(&self) -> u32 {
        self.metadata.max_workgroup_size.min(self.device.max_workgroup_size)
    }

    /// The most dynamic shared memory that a block of this kernel can have.
    pub fn max_shared_bytes(&self) -> u32 {
        self.device.max_lds_bytes.saturating_sub(self.metadata.lds_bytes)
    }

    /// How many such blocks one compute unit keeps in progress together.
    pub fn blocks_per_compute_unit(&self, block_size: u32, shared_bytes: usize) -> u32 {
        if !(1..=self.device.max_workgroup_size).contains(&block_size) {
            return 0;
        }
        let lanes = block_size.next_multiple_of(self.metadata.wave_size.max(1));
        let lds_bytes = shared_bytes.saturating_add(self.metadata.lds_bytes as usize);
        let by_lds = self.device.max_lds_bytes as usize / lds_bytes.max(1);
        (self.resident_workitems / lanes).min(by_lds as u32)
    }

    /// The largest block size, up to `limit`, among those that keep the most work-items in
    /// progress.
    pub fn best_block_size(&self, shared_bytes: usize, limit: u32) -> u32 {
        let limit = limit.min(self.max_block_size());
        let wave_size = self.metadata.wave_size.max(1);
        let sizes = (wave_size..=limit).step_by(wave_size as usize);
        let resident = |&size: &u32| size * self.blocks_per_compute_unit(size, shared_bytes);
        sizes.max_by_key(resident).unwrap_or(limit)
    }
}
