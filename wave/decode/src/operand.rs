//! Registers and constants, named the same way in every encoding and ISA.

/// Something an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// Scalar registers, by gfx10's numbering: see the constants in [`sreg`].
    Scalar(Regs),
    /// Vector registers.
    Vector(Regs),
    /// Accumulation registers (gfx908 and gfx90a).
    Accumulator(Regs),
    /// An inline integer, -16 to 64. It is sign-extended to the operand's width.
    Int(i8),
    /// An inline floating-point constant.
    Float(InlineFloat),
    /// The word after the instruction. A 64-bit float takes it as its high half.
    Literal(u32),
    /// A read-only hardware value.
    Special(Special),
}

/// A run of consecutive 32-bit registers. The decoder checks that it lies inside its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Regs {
    /// The lowest register.
    pub first: u8,
    /// How many registers, 1 to 32.
    pub count: u8,
}

/// The numbers of the named scalar registers. General ones start at 0, and all are below 128.
pub mod sreg {
    /// On gfx9 only, the low half of `flat_scratch`. From gfx10 on this is plain `s102`.
    pub const FLAT_SCRATCH: u8 = 102;
    /// On gfx9 only, the low half of `xnack_mask`. From gfx10 on this is plain `s104`.
    pub const XNACK_MASK: u8 = 104;
    /// The low half of `vcc`.
    pub const VCC_LO: u8 = 106;
    /// The high half of `vcc`.
    pub const VCC_HI: u8 = 107;
    /// The first of the 16 trap temporaries.
    pub const TTMP0: u8 = 108;
    /// `m0`.
    pub const M0: u8 = 124;
    /// Reads as zero and drops writes, whatever the count: a 64-bit `null` does not touch `exec_lo`.
    pub const NULL: u8 = 125;
    /// The low half of `exec`.
    pub const EXEC_LO: u8 = 126;
    /// The high half of `exec`.
    pub const EXEC_HI: u8 = 127;
}

/// The floating-point constants that need no literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    InverseTwoPi,
}

impl InlineFloat {
    /// Every constant, in the order of its encoding.
    pub const ALL: [Self; 9] = [
        Self::Half,
        Self::MinusHalf,
        Self::One,
        Self::MinusOne,
        Self::Two,
        Self::MinusTwo,
        Self::Four,
        Self::MinusFour,
        Self::InverseTwoPi,
    ];

    /// The constant as an IEEE half.
    pub fn bits16(self) -> u16 {
        [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118][self as usize]
    }

    /// The constant as an IEEE single.
    pub fn bits32(self) -> u32 {
        self.exact().map_or(0x3e22_f983, f32::to_bits)
    }

    /// The constant as an IEEE double.
    pub fn bits64(self) -> u64 {
        self.exact().map_or(0x3fc4_5f30_6dc9_c882, |value| f64::from(value).to_bits())
    }

    /// The value, for those constants that every width holds exactly.
    pub(crate) fn exact(self) -> Option<f32> {
        [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0].get(self as usize).copied()
    }
}

/// A hardware value that can be read like a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// The scalar condition code.
    Scc,
    /// Whether `vcc` is zero.
    Vccz,
    /// Whether `exec` is zero.
    Execz,
    /// The start of the flat window onto LDS.
    SharedBase,
    /// The end of the flat window onto LDS.
    SharedLimit,
    /// The start of the flat window onto scratch.
    PrivateBase,
    /// The end of the flat window onto scratch.
    PrivateLimit,
    /// Graphics only.
    PopsExitingWaveId,
    /// The LDS word that `m0` points at.
    LdsDirect,
}
