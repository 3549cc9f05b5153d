//! How many waves of a kernel AMD's hardware keeps in progress, and what stops it keeping more.

use std::fmt;

use super::KernelMetadata;
use crate::descriptor::KernelDescriptor;
use crate::isa::Processor;

/// What runs out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Nothing: the SIMD has all the waves that it can hold.
    Waves,
    /// The compute unit's LDS.
    Lds,
    /// No more workgroups of the launch bound's size fit.
    WorkgroupSize,
    /// The vector registers.
    Vgprs,
    /// The scalar registers.
    Sgprs,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Waves => "waves",
            Self::Lds => "LDS",
            Self::WorkgroupSize => "workgroup size",
            Self::Vgprs => "VGPRs",
            Self::Sgprs => "SGPRs",
        })
    }
}

/// A kernel's occupancy with no dynamic LDS, as clang's `-Rpass-analysis=kernel-resource-usage` counts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// Waves of the kernel on one SIMD.
    pub waves_per_simd: u32,
    /// What the processor allows any kernel.
    pub max_waves_per_simd: u32,
    /// Why there are no more.
    pub limit: Limit,
}

impl Occupancy {
    /// The occupancy of a kernel on `processor`.
    pub fn of(
        processor: &Processor,
        kernel: &KernelMetadata,
        descriptor: &KernelDescriptor,
    ) -> Self {
        let usage = Usage { processor, kernel, descriptor };
        let max_waves_per_simd = processor.max_waves_per_simd();
        let by_workgroups = usage.waves_by_workgroups(kernel.lds_bytes);
        let lds_matters = by_workgroups < usage.waves_by_workgroups(0);
        // Registers come last, because a compiler spends those that it could not have saved anything with.
        let limits = [
            (max_waves_per_simd, Limit::Waves),
            (by_workgroups, if lds_matters { Limit::Lds } else { Limit::WorkgroupSize }),
            (usage.waves_by_vgprs(), Limit::Vgprs),
            (usage.waves_by_sgprs(), Limit::Sgprs),
        ];
        let (waves_per_simd, limit) =
            limits.into_iter().min_by_key(|limit| limit.0).unwrap_or(limits[0]);
        Self { waves_per_simd, max_waves_per_simd, limit }
    }
}

/// A kernel on a processor.
pub(super) struct Usage<'a> {
    pub processor: &'a Processor,
    pub kernel: &'a KernelMetadata,
    pub descriptor: &'a KernelDescriptor,
}

impl Usage<'_> {
    /// How many compute units of gfx10 or later the kernel's workgroups each spread over; 0 for older processors.
    fn narrow_units(&self) -> u32 {
        match self.processor.version.major {
            ..=9 => 0,
            _ => 1 + u32::from(self.descriptor.workgroup_processor_mode()),
        }
    }

    /// The SIMDs that share one workgroup.
    pub fn simds(&self) -> u32 {
        if self.narrow_units() == 1 { Processor::SIMDS / 2 } else { Processor::SIMDS }
    }

    /// The descriptor decides, since `amdgpu_waves_per_eu` has it ask for more than the code uses.
    pub fn waves_by_vgprs(&self) -> u32 {
        let wave_size = self.kernel.wave_size;
        let asked = self.descriptor.vgpr_count(self.processor);
        let given = asked.next_multiple_of(self.processor.vgpr_granule(wave_size));
        (self.processor.vgprs_per_simd(wave_size) / given).max(1)
    }

    pub fn waves_by_sgprs(&self) -> u32 {
        // From gfx10 each wave has a full set of its own.
        match self.kernel.sgpr_count {
            used @ 1.. if self.processor.version.major < 10 => (800 / used).max(1),
            _ => u32::MAX,
        }
    }

    fn waves_by_workgroups(&self, lds_bytes: u32) -> u32 {
        let units = self.narrow_units().max(1);
        let slots = self.simds() * self.processor.max_waves_per_simd();
        let by_lds = units * self.processor.max_lds_bytes() / lds_bytes.max(1);
        // A workgroup of more than one wave takes one of a compute unit's 16 barriers.
        let barriers = |waves| if waves == 1 { slots } else { 16 * units };
        let workgroups = |waves: u32| by_lds.min(barriers(waves)).min(slots / waves).max(1);

        let bound = self.kernel.max_workgroup_size.clamp(1, Processor::MAX_WORKGROUP_SIZE);
        let largest = bound.div_ceil(self.kernel.wave_size);
        let (at_bound, most_workgroups) = (largest * workgroups(largest), workgroups(1));
        // Smaller workgroups count only if those of a single wave already do better.
        let waves =
            match self.kernel.required_workgroup_size.is_none() && most_workgroups > at_bound {
                true => most_workgroups * largest.min(slots / most_workgroups),
                false => at_bound,
            };
        waves.div_ceil(self.simds())
    }
}
