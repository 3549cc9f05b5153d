//! The vocabulary of the generated tables: what operands and modifiers an opcode has in one encoding.

use crate::tables::SHAPES;
use crate::{Encoding, Isa};

/// How one instruction was encoded. Only the disassembler needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub isa: Isa,
    pub encoding: Encoding,
    pub shape_index: u16,
    pub first_word: u32,
}

impl Form {
    pub fn shape(&self) -> &'static Shape {
        &SHAPES[usize::from(self.shape_index)]
    }
}

/// The operands and modifiers of an opcode in one encoding. Many opcodes share each.
pub struct Shape {
    /// The operands, in assembly order.
    pub slots: &'static [Slot],
    pub style: Style,
    /// LLVM appends the encoding to the mnemonic.
    pub suffix: bool,
    /// The bits that must equal those of `fixed_bits`, mostly modifiers that this opcode lacks.
    pub fixed_mask: u128,
    pub fixed_bits: u128,
    /// The bits that mean nothing to this opcode.
    pub ignored: u128,
}

impl Shape {
    pub const fn new(slots: &'static [Slot], style: Style, suffix: bool, masks: [u128; 3]) -> Self {
        let [fixed_mask, fixed_bits, ignored] = masks;
        Self { slots, style, suffix, fixed_mask, fixed_bits, ignored }
    }

    pub fn has(&self, field: Field) -> bool {
        self.accepts(field, u8::MAX)
    }

    pub fn accepts(&self, field: Field, kind: u8) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Op(found, accepted, _) if *found == field && accepted & kind != 0))
    }

    /// Whether bit `shift` of the instruction is a modifier of this opcode.
    pub fn uses_bit(&self, shift: u32) -> bool {
        (self.fixed_mask | self.ignored) >> shift & 1 == 0
    }
}

/// One operand in the assembly text.
#[derive(Clone, Copy)]
pub enum Slot {
    /// A register or constant: where it is encoded, what it [`accepts`], and its type.
    Op(Field, u8, Type),
    /// A number held in the instruction itself.
    Imm(Immediate),
}

/// Where an operand is encoded. Each encoding knows the bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Dst,
    Sdst,
    Src0,
    Src1,
    Src2,
    Scale0,
    Scale1,
    /// A source that is always the literal.
    Constant,
    /// `vcc`, implied as the result, the carry out or a source.
    VccDst,
    VccSdst,
    VccSrc,
    Address,
    Data0,
    Data1,
    Base,
    Soffset,
}

/// What an operand may be, as flags.
pub mod accepts {
    /// Scalar registers.
    pub const S: u8 = 1;
    /// Vector registers.
    pub const V: u8 = 2;
    /// Accumulation registers.
    pub const A: u8 = 4;
    /// An inline constant.
    pub const C: u8 = 8;
    /// A literal.
    pub const L: u8 = 16;
    /// The operand is an integer, so its `neg` bit asks for sign extension.
    pub const X: u8 = 32;
    /// Either half of a vector register, which is written `v0.l` or `v0.h`.
    pub const H: u8 = 64;
}

/// The width of an operand, and its type as far as that shows in the text of a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    I16,
    F16,
    PackedF16,
    /// Two halves, which are both given the value of an inline constant.
    SplatF16,
    Bf16,
    PackedBf16,
    /// This many registers, whose constants are 32 bits wide.
    B32(u8),
    /// This many registers, whose constants are 64-bit integers.
    I64(u8),
    /// This many registers, whose constants are doubles.
    F64(u8),
    /// One bit for each lane.
    Mask,
    /// A matrix that is spread over the wave: this many registers for 32 lanes, and for 64.
    Matrix(u8, u8),
}

/// How an immediate is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Immediate {
    Hex,
    Decimal,
    /// Decimal, and left out if zero.
    Optional,
    /// Decimal up to 64, then hexadecimal.
    Small,
    Waitcnt,
    Depctr,
    Hwreg,
    Sendmsg,
    GprIdx,
    Version,
    Delay,
}

/// Families of opcodes that give the modifier bits a meaning of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    /// Works on both halves of its sources.
    Packed,
    /// Keeps `neg` and `abs` where a packed operation keeps `neg_lo` and `neg_hi`.
    Mix,
    Mfma,
    Wmma,
    /// Keeps eight bits where the sign modifiers and the output factor would be.
    TruthTable,
    /// Picks a byte with two bits of `op_sel`.
    ByteSelect,
    /// Has two flags in `op_sel`.
    Permlane,
    TwoOffsets,
    Swizzle,
    /// Known by name and length alone.
    Opaque,
}
