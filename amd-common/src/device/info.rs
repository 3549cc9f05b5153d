//! What a device says about itself.

use crate::isa::{Processor, TargetId};

/// A device's fixed properties and limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// What the device really is, for people.
    pub name: String,
    /// The AMD target that the device reports to programs.
    pub target: TargetId,
    /// Lanes in a wave, unless a kernel was built otherwise.
    pub wave_size: u32,
    /// Units that run workgroups in parallel.
    pub compute_units: u32,
    /// Work-items that one compute unit can keep in progress together.
    pub max_workitems_per_compute_unit: u32,
    /// Work-items in a workgroup, in all and along each axis.
    pub max_workgroup_size: u32,
    /// LDS bytes per workgroup, fixed and dynamic together.
    pub max_lds_bytes: u32,
    /// Private bytes per work-item.
    pub max_private_bytes: u32,
    /// 32-bit vector registers that a workgroup can use.
    pub registers_per_workgroup: u32,
    /// Bytes of device memory.
    pub total_memory: u64,
    /// Bytes of level 2 cache, or 0 if unknown.
    pub l2_cache_bytes: u32,
    /// The compute units' clock in kHz, or 0 if unknown.
    pub clock_khz: u32,
    /// The rate, in kHz, of the real-time counter that kernels read.
    pub wall_clock_khz: u32,
    /// Whether device memory is the host's memory.
    pub integrated: bool,
    /// Whether kernels' atomics on host memory are atomic against the host's own.
    pub host_native_atomics: bool,
    /// Whether all workgroups of a launch can wait for each other.
    pub cooperative_launch: bool,
    /// Whether kernels can use textures and surfaces.
    pub images: bool,
}

impl DeviceInfo {
    /// What holds for every card with this target. What differs among them is left at zero, or at one
    /// compute unit.
    pub fn of_target(name: String, target: TargetId) -> Self {
        let (processor, wave_size) = (target.processor, target.processor.wave_size);
        let lanes = Processor::SIMDS * wave_size;
        Self {
            name,
            target,
            wave_size,
            compute_units: 1,
            max_workitems_per_compute_unit: lanes * processor.max_waves_per_simd(),
            max_workgroup_size: Processor::MAX_WORKGROUP_SIZE,
            max_lds_bytes: processor.max_lds_bytes(),
            max_private_bytes: processor.max_private_bytes(),
            registers_per_workgroup: lanes * processor.vgprs_per_simd(wave_size),
            total_memory: 0,
            l2_cache_bytes: 0,
            clock_khz: 0,
            wall_clock_khz: 0,
            integrated: processor.is_integrated,
            host_native_atomics: false,
            cooperative_launch: false,
            images: processor.has_images(),
        }
    }
}

/// Device memory at one moment, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUsage {
    /// What can still be allocated.
    pub free: u64,
    /// What there is.
    pub total: u64,
}
