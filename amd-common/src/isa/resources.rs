//! How many waves, registers and bytes a processor's compute unit has.

use super::Processor;

impl Processor {
    /// SIMDs in a compute unit up to gfx9, and from gfx10 in a pair of them (a workgroup processor).
    pub const SIMDS: u32 = 4;

    /// Work-items in a workgroup.
    pub const MAX_WORKGROUP_SIZE: u32 = 1024;

    /// Waves that one SIMD can keep in progress.
    pub fn max_waves_per_simd(&self) -> u32 {
        match (self.version.major, self.version.minor) {
            _ if self.unified_register_file => 8,
            (..=9, _) => 10,
            (10, 1) => 20,
            _ => 16,
        }
    }

    /// VGPRs that the waves on one SIMD share, if they have `wave_size` lanes.
    pub fn vgprs_per_simd(&self, wave_size: u32) -> u32 {
        self.register_file(wave_size).0
    }

    /// A wave is given its VGPRs in multiples of this.
    pub fn vgpr_granule(&self, wave_size: u32) -> u32 {
        self.register_file(wave_size).1
    }

    fn register_file(&self, wave_size: u32) -> (u32, u32) {
        let (size, granule) = match (self.version.major, self.version.minor) {
            _ if self.unified_register_file => return (512, 8),
            (..=9, _) => return (256, 4),
            (10, 1) => (1024, 8),
            _ if self.large_register_file => (1536, 24),
            _ => (1024, 16),
        };
        if wave_size == 64 { (size / 2, granule / 2) } else { (size, granule) }
    }

    /// LDS bytes in a compute unit, which is also the most that a workgroup can have.
    pub fn max_lds_bytes(&self) -> u32 {
        if (self.version.major, self.version.minor) == (9, 5) { 160 << 10 } else { 64 << 10 }
    }

    /// Private bytes for each lane of a wave of the usual size.
    pub fn max_private_bytes(&self) -> u32 {
        // The size of a wave's scratch is a field of so many bits, which counts in this unit.
        let (bits, unit) = match self.version.major {
            ..=10 => (13, 1024),
            11 => (15, 256),
            _ => (18, 256),
        };
        ((1 << bits) - 1) * unit / self.wave_size
    }

    /// Whether it has image instructions, which the accelerators from gfx940 on lack.
    pub fn has_images(&self) -> bool {
        !matches!((self.version.major, self.version.minor), (9, 4 | 5) | (12, 5))
    }
}
