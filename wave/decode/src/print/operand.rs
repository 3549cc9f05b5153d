//! The text of registers and constants.

use std::fmt;

use super::Line;
use crate::shape::Type;
use crate::{Generation, InlineFloat, Operand, Regs, Special, sreg};

impl Line<'_, '_> {
    pub(super) fn operand(&mut self, operand: Operand, ty: Type) -> fmt::Result {
        match operand {
            Operand::Scalar(regs) => self.scalar(regs),
            Operand::Vector(regs) => self.registers("v", regs),
            Operand::Accumulator(regs) => self.registers("a", regs),
            Operand::Int(value) => write!(self, "{value}"),
            Operand::Float(float) => self.float(float, ty),
            Operand::Literal(value) if is_marked(value, ty) => write!(self, "lit({value:#x})"),
            Operand::Literal(value) => self.literal(value, ty),
            Operand::Special(special) => write!(self, "src_{}", special_name(special)),
        }
    }

    fn registers(&mut self, file: &str, Regs { first, count }: Regs) -> fmt::Result {
        match count {
            1 => write!(self, "{file}{first}"),
            _ => write!(self, "{file}[{first}:{}]", first + (count - 1)),
        }
    }

    fn scalar(&mut self, regs: Regs) -> fmt::Result {
        let gfx9 = self.form.isa.generation() == Generation::Gfx9;
        let pair = match regs.first & !1 {
            sreg::FLAT_SCRATCH if gfx9 => "flat_scratch",
            sreg::XNACK_MASK if gfx9 => "xnack_mask",
            sreg::VCC_LO => "vcc",
            sreg::EXEC_LO => "exec",
            sreg::M0 => {
                return write!(self, "{}", if regs.first == sreg::M0 { "m0" } else { "null" });
            }
            sreg::TTMP0.. => {
                return self.registers("ttmp", Regs { first: regs.first - sreg::TTMP0, ..regs });
            }
            _ => return self.registers("s", regs),
        };
        let half = if regs.count == 1 { ["_lo", "_hi"][usize::from(regs.first & 1)] } else { "" };
        write!(self, "{pair}{half}")
    }

    fn float(&mut self, float: InlineFloat, ty: Type) -> fmt::Result {
        match (float.exact(), ty) {
            (_, Type::I16) => write!(self, "{:#x}", float.bits16()),
            (Some(value), _) => write!(self, "{value:.1}"),
            (None, Type::I64(_) | Type::F64(_)) => write!(self, "0.15915494309189532"),
            (None, _) => write!(self, "0.15915494"),
        }
    }

    /// A literal, written like the inline constant of the same value if there is one.
    pub(super) fn literal(&mut self, value: u32, ty: Type) -> fmt::Result {
        match (as_inline(value, ty), ty) {
            (Some(inline), _) => self.operand(inline, ty),
            (None, Type::I16 | Type::F16) => write!(self, "{:#x}", value & 0xffff),
            (None, _) => write!(self, "{value:#x}"),
        }
    }
}

/// Whether LLVM writes this literal as `lit(...)`, lest it be assembled into an inline constant.
pub(super) fn is_marked(value: u32, ty: Type) -> bool {
    !matches!(ty, Type::F64(_)) && as_inline(value, ty).is_some()
}

/// The inline constant that LLVM takes to equal a literal.
fn as_inline(value: u32, ty: Type) -> Option<Operand> {
    let (integer, float_bits): (i64, fn(InlineFloat) -> u64) = match ty {
        Type::F16 => ((value as i16).into(), |float| float.bits16().into()),
        Type::PackedF16 => (value.cast_signed().into(), |float| float.bits16().into()),
        Type::SplatF16 => {
            (value.cast_signed().into(), |float| u64::from(float.bits16()) * 0x1_0001)
        }
        Type::Bf16 => ((value as i16).into(), |float| (float.bits32() >> 16).into()),
        Type::PackedBf16 => (value.cast_signed().into(), |float| (float.bits32() >> 16).into()),
        Type::I16 | Type::B32(_) | Type::Mask | Type::Matrix(..) => {
            (value.cast_signed().into(), |float| float.bits32().into())
        }
        Type::I64(_) => (value.into(), InlineFloat::bits64),
        Type::F64(_) => (i64::from(value) << 32, InlineFloat::bits64),
    };
    if (-16..=64).contains(&integer) {
        return Some(Operand::Int(integer as i8));
    }
    let bits = match ty {
        Type::F16 | Type::Bf16 => u64::from(value & 0xffff),
        Type::F64(_) => u64::from(value) << 32,
        _ => u64::from(value),
    };
    InlineFloat::ALL.into_iter().find(|&float| float_bits(float) == bits).map(Operand::Float)
}

fn special_name(special: Special) -> &'static str {
    match special {
        Special::Scc => "scc",
        Special::Vccz => "vccz",
        Special::Execz => "execz",
        Special::SharedBase => "shared_base",
        Special::SharedLimit => "shared_limit",
        Special::PrivateBase => "private_base",
        Special::PrivateLimit => "private_limit",
        Special::PopsExitingWaveId => "pops_exiting_wave_id",
        Special::LdsDirect => "lds_direct",
    }
}
