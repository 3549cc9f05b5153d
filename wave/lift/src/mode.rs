//! The state that changes what instructions mean. It has to be known when they are lifted.

use amd_common::descriptor::{KernelDescriptor, RoundMode};

/// The hardware's MODE register, and register indexing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mode {
    /// Rounding of f32 in 1:0 and of f16 and f64 in 3:2, their denormals in 5:4 and 7:6, then DX10 clamp and IEEE.
    /// Bit 23 says what a narrow float overflows to.
    pub(crate) register: u32,
    /// Bits 0 to 2 for the sources and bit 3 for the destination: vector operands that are offset by `m0`.
    pub(crate) indexed_operands: u8,
}

/// How one float format rounds, and treats denormals.
#[derive(Clone, Copy)]
pub(crate) struct FloatMode {
    pub(crate) rounding: RoundMode,
    pub(crate) flush_inputs: bool,
    pub(crate) flush_results: bool,
}

impl Mode {
    pub(crate) fn at_start(descriptor: &KernelDescriptor, generation: u8) -> Mode {
        // gfx12 has other uses for these two bits.
        let (dx10_clamp, ieee) = if generation >= 12 {
            (false, false)
        } else {
            (descriptor.dx10_clamp(), descriptor.ieee_mode())
        };
        let register = (descriptor.rsrc1() >> 12) & 0xff
            | u32::from(dx10_clamp) << 8
            | u32::from(ieee) << 9
            | (descriptor.rsrc1() >> 26 & 1) << 23;
        Mode { register, indexed_operands: 0 }
    }

    pub(crate) fn set_field(&mut self, offset: u32, width: u32, value: u32) {
        let mask = (u32::MAX >> (32 - width)) << offset;
        self.register = self.register & !mask | (value << offset) & mask;
    }

    /// The mode of floats of this width.
    pub(crate) fn floats(self, bits: u32) -> FloatMode {
        use RoundMode::*;
        let fields = self.register >> if bits == 32 { 0 } else { 2 };
        FloatMode {
            rounding: [NearestEven, Up, Down, TowardZero][fields as usize & 3],
            flush_inputs: fields & 0x10 == 0,
            flush_results: fields & 0x20 == 0,
        }
    }

    pub(crate) fn clamps_nan_to_zero(self) -> bool {
        self.register & 0x100 != 0
    }

    pub(crate) fn saturates_overflow(self) -> bool {
        self.register & 1 << 23 != 0
    }

    pub(crate) fn is_ieee(self) -> bool {
        self.register & 0x200 != 0
    }
}
