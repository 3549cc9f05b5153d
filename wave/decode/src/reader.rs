//! Reads the fields of one instruction, and turns operand codes into operands.

use crate::shape::{Form, Shape, Style, Type, accepts};
use crate::{
    DecodeError, Encoding, Generation, InlineFloat, Isa, Opcode, Operand, Regs, Special, WaveSize,
    sreg,
};

/// The operand code of a literal. Codes below it are scalar registers and constants.
pub const LITERAL: u16 = 255;
/// The operand code of `v0`.
pub const VGPR: u16 = 256;
/// The operand code of `a0`, which encodings spell as `v0` and a separate bit.
pub const AGPR: u16 = 512;

/// `width` bits of `bits`, from bit `shift` up.
pub fn field(bits: u128, shift: u32, width: u32) -> u16 {
    (bits >> shift & ((1 << width) - 1)) as u16
}

pub fn word_at(bytes: &[u8], offset: u8) -> Result<u32, DecodeError> {
    let offset = usize::from(offset);
    let word = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    word.map(|word| u32::from_le_bytes(*word))
        .ok_or(DecodeError::Truncated { needed: offset + 4, available: bytes.len() })
}

/// An instruction whose opcode is known and whose operands are being read.
pub struct Reader<'a> {
    pub isa: Isa,
    pub encoding: Encoding,
    pub shape: &'static Shape,
    pub opcode: Opcode,
    pub form: Form,
    /// Less those that the shape ignores.
    bits: u128,
    wave_size: WaveSize,
    bytes: &'a [u8],
    literal_offset: u8,
    pub has_literal: bool,
}

impl<'a> Reader<'a> {
    /// Fails if a modifier bit is set that the opcode lacks.
    pub fn new(
        opcode: Opcode,
        form: Form,
        wave_size: WaveSize,
        mut bits: u128,
        bytes: &'a [u8],
        size: u8,
    ) -> Result<Self, DecodeError> {
        let (Form { isa, encoding, first_word: word, .. }, shape) = (form, form.shape());
        if shape.style == Style::Permlane
            && isa.generation() >= Generation::Gfx10
            && encoding == Encoding::Vop3
        {
            // LLVM 15 and older set `abs` and `neg` bits here, which the hardware ignores.
            bits &= !(0b111 << 8 | 0b111 << 61);
        }
        let stray = (bits ^ shape.fixed_bits) & shape.fixed_mask;
        if stray != 0 {
            return Err(DecodeError::BadField {
                opcode,
                field: "modifier bits",
                value: stray,
                word,
            });
        }
        let bits = bits & !shape.ignored;
        Ok(Self {
            isa,
            encoding,
            shape,
            opcode,
            form,
            bits,
            wave_size,
            bytes,
            literal_offset: size,
            has_literal: false,
        })
    }

    /// The length in bytes, with the literal if an operand has used it.
    pub fn size(&self) -> u8 {
        self.literal_offset + 4 * u8::from(self.has_literal)
    }

    pub fn generation(&self) -> Generation {
        self.isa.generation()
    }

    pub fn is_gfx9(&self) -> bool {
        self.generation() == Generation::Gfx9
    }

    /// An operand code as gfx10 has it. From gfx11 on, `m0` and `null` have changed places.
    pub fn unswapped(&self, code: u16) -> u16 {
        code ^ u16::from(code & !1 == sreg::M0.into() && self.generation() >= Generation::Gfx11)
    }

    pub fn field(&self, shift: u32, width: u32) -> u16 {
        field(self.bits, shift, width)
    }

    /// A field of at most eight bits.
    pub fn small(&self, shift: u32, width: u32) -> u8 {
        self.field(shift, width) as u8
    }

    pub fn signed(&self, shift: u32, width: u32) -> i32 {
        ((self.bits >> shift) as i32) << (32 - width) >> (32 - width)
    }

    pub fn flag(&self, shift: u32) -> bool {
        self.field(shift, 1) != 0
    }

    /// The operand code of the vector or accumulation register whose number starts at bit `shift`.
    pub fn vector_code(&self, shift: u32, accumulator: bool) -> u16 {
        self.field(shift, 8) + if accumulator { AGPR } else { VGPR }
    }

    pub fn bad(&self, field: &'static str, value: u16) -> DecodeError {
        let word = self.form.first_word;
        DecodeError::BadField { opcode: self.opcode, field, value: value.into(), word }
    }

    /// The operand that `code` stands for, if it is of a kind that `accepted` lists.
    pub fn operand(&mut self, code: u16, accepted: u8, ty: Type) -> Result<Operand, DecodeError> {
        use accepts::{A, C, L, S, V};
        let count = self.register_count(ty);
        let vector =
            (code % 256 + u16::from(count) <= 256).then_some(Regs { first: code as u8, count });
        let (kind, operand) = match code {
            0..128 => (S, self.scalar(self.unswapped(code) as u8, count).map(Operand::Scalar)),
            128..=192 => (C, Some(Operand::Int((code - 128) as i8))),
            193..=208 => (C, Some(Operand::Int(-((code - 192) as i8)))),
            240..=248 => (C, Some(Operand::Float(InlineFloat::ALL[usize::from(code - 240)]))),
            254 => (V, (count == 1).then_some(Operand::Special(Special::LdsDirect))),
            LITERAL if accepted & L != 0 => {
                self.has_literal = true;
                (L, Some(Operand::Literal(word_at(self.bytes, self.literal_offset)?)))
            }
            VGPR..AGPR if accepted & V != 0 => (V, vector.map(Operand::Vector)),
            VGPR.. => (A, vector.map(Operand::Accumulator)),
            _ => (S, special(code).filter(|_| count <= 2).map(Operand::Special)),
        };
        operand.filter(|_| accepted & kind != 0).ok_or_else(|| self.bad("operand code", code))
    }

    pub fn register_count(&self, ty: Type) -> u8 {
        match ty {
            Type::I16
            | Type::F16
            | Type::PackedF16
            | Type::SplatF16
            | Type::Bf16
            | Type::PackedBf16 => 1,
            Type::Matrix(count, _) if self.wave_size == WaveSize::Wave32 => count,
            Type::Matrix(_, count) => count,
            Type::B32(count) | Type::I64(count) | Type::F64(count) => count,
            Type::Mask if self.wave_size == WaveSize::Wave32 && !self.is_gfx9() => 1,
            Type::Mask => 2,
        }
    }

    fn scalar(&self, number: u8, count: u8) -> Option<Regs> {
        let general_end = if self.is_gfx9() { sreg::FLAT_SCRATCH } else { sreg::VCC_LO };
        // Tuples are aligned, and the low bits of their number are not looked at.
        let aligned = number & !(count.next_power_of_two().min(4) - 1);
        let (first, fits) = match number {
            _ if number < general_end => (aligned, aligned + count <= sreg::VCC_LO),
            sreg::TTMP0..sreg::M0 => (aligned, aligned + count <= sreg::M0),
            sreg::NULL => (number, true),
            sreg::M0 => (number, count == 1),
            _ => (number, count == 1 || (count == 2 && number == aligned)),
        };
        fits.then_some(Regs { first, count })
    }
}

fn special(code: u16) -> Option<Special> {
    Some(match code {
        235 => Special::SharedBase,
        236 => Special::SharedLimit,
        237 => Special::PrivateBase,
        238 => Special::PrivateLimit,
        239 => Special::PopsExitingWaveId,
        251 => Special::Vccz,
        252 => Special::Execz,
        253 => Special::Scc,
        _ => return None,
    })
}
