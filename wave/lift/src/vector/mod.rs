//! Vector ALU instructions: their operands with every modifier, and the way to each family's meanings.

mod convert;
mod cube;
mod division;
mod dot;
mod float;
mod integer;
mod lanes;
mod matrix;
mod packed;
mod small;

pub(crate) use float::split;

use amd_common::descriptor::RoundMode;
use wave_decode::{Alu as Operands, DstUnused, Encoding, Omod, Operand, Select};
use wave_ir::{Alu, Builder, Expr, Type};

use crate::format::Format;
use crate::registers::Register;
use crate::rounding;
use crate::small_float::to_bf16;
use crate::wave::Wave;

/// One vector instruction that is being lifted.
pub(crate) struct Valu<'w, 'b> {
    b: &'b Builder,
    wave: &'w mut Wave<'b>,
    operands: &'w Operands,
    encoding: Encoding,
    exec: Expr<'b>,
    /// The lanes that write: EXEC, less those that DPP switches off.
    writers: Expr<'b>,
    /// Whether a 16-bit result leaves the other half of its register alone, rather than clearing it.
    keeps_other_half: bool,
    /// The operands that are offset by a register index, as in [`crate::mode::Mode`], and the index.
    indexing: Option<(u8, Expr<'b>)>,
}

const DESTINATION: usize = 3;

/// The offset and width of a part of a register.
fn part(select: Select) -> (u32, u32) {
    match select {
        Select::Byte0 => (0, 8),
        Select::Byte1 => (8, 8),
        Select::Byte2 => (16, 8),
        Select::Byte3 => (24, 8),
        Select::Word0 => (0, 16),
        Select::Word1 => (16, 16),
        Select::Dword => (0, 32),
    }
}

impl<'w, 'b> Valu<'w, 'b> {
    pub(crate) fn new(
        wave: &'w mut Wave<'b>,
        operands: &'w Operands,
        encoding: Encoding,
    ) -> Valu<'w, 'b> {
        let exec = wave.exec();
        let indexed = wave.mode.indexed_operands;
        let indexing = (indexed != 0).then(|| (indexed, wave.registers.get(Register::M0) & 0xff));
        // SDWA says for itself what becomes of the rest of the register.
        let is_sdwa = matches!(encoding, Encoding::Vop1Sdwa | Encoding::Vop2Sdwa);
        let keeps_other_half = !is_sdwa && (wave.generation() >= 10 || operands.sources.len() == 3);
        Valu {
            b: wave.b,
            wave,
            operands,
            encoding,
            exec,
            writers: exec,
            keeps_other_half,
            indexing,
        }
    }

    /// Lifts the instruction whose name, after `v_`, is `name`. The scalar unit's float instructions come here too.
    pub(crate) fn execute(mut self, name: &str) -> Option<()> {
        match name.split_once('_')? {
            ("cvt", name) => return self.convert(name),
            (family @ ("mfma" | "smfmac" | "wmma" | "swmmac"), name) => {
                return self.matrix(family, name);
            }
            (product, formats) if product.starts_with("dot") => {
                return self.dot_product(product, formats);
            }
            _ => {}
        }
        let (stem, format) = Format::split(name)?;
        match stem.split_once('_').unwrap_or((stem, "")) {
            (kind @ ("cmp" | "cmpx"), relation) => self.compare(relation, format, kind == "cmpx"),
            ("pk", stem) => self.packed(stem, format),
            (step @ ("fma" | "mad"), mix @ ("mix" | "mixlo" | "mixhi")) => {
                self.mixed_fma(step, mix)
            }
            ("div", step) => self.division_step(step, format),
            ("readlane" | "readfirstlane" | "writelane" | "mbcnt", _) => self.across_lanes(stem),
            _ if stem.starts_with("permlane") => self.permute_lanes(stem),
            _ if format.is_float() => self.float(stem, format),
            _ => self.integer(stem, format),
        }
    }

    fn compare(&mut self, relation: &str, format: Format, sets_exec: bool) -> Option<()> {
        let holds = if relation == "class" {
            float::is_in_class(
                format,
                self.source_bits(0, format)?,
                self.source(1, Format::U32.with_bits(format.bits.min(32)))?,
            )
        } else {
            format.compare(relation, self.source(0, format)?, self.source(1, format)?)?
        };
        if self.encoding == Encoding::Sopc {
            self.wave.registers.set(Register::SCC, holds);
        } else if sets_exec {
            self.wave.registers.set(Register::EXEC, holds & self.writers);
        }
        self.operands.dst.map_or(Some(()), |dst| self.write_mask(dst, holds))
    }

    /// The registers that the operand in `position` may mean under indexing, each with when it does.
    fn indexed(
        &self,
        position: usize,
        operand: Operand,
    ) -> Option<impl Iterator<Item = (Register, Expr<'b>)> + use<'b>> {
        let (indexed, index) = self.indexing?;
        let Operand::Vector(regs) = operand else { return None };
        let allocated =
            self.wave.program.descriptor.vgpr_count(self.wave.program.source.processor).min(256);
        let candidates = (0..).zip(u32::from(regs.first)..allocated);
        (indexed >> position & 1 != 0).then(|| {
            candidates.map(move |(offset, number): (u32, _)| {
                (Register::vector(number), index.equals(offset))
            })
        })
    }

    /// The bits of source `index` before any modifier but DPP.
    fn plain_source(&mut self, index: usize, format: Format) -> Option<Expr<'b>> {
        let operand = self.operands.sources.get(index)?.operand;
        if let Some(candidates) = self.indexed(index, operand) {
            let choose = |value, (register, is_meant): (_, Expr<'b>)| {
                is_meant.select(self.wave.registers.get(register).within(self.exec), value)
            };
            return (format.ty() == Type::B32)
                .then(|| candidates.fold(self.b.undef(Type::B32), choose));
        }
        match self.operands.dpp {
            Some(dpp) if index == 0 => self.dpp_source(dpp, operand, format.ty()),
            _ => self.wave.read(operand, format),
        }
    }

    /// The bits of source `index`, moved down and with its sign modifiers applied. Those above the format are junk.
    fn source_bits(&mut self, index: usize, format: Format) -> Option<Expr<'b>> {
        let source = *self.operands.sources.get(index)?;
        let mut bits = self.plain_source(index, format)?;
        if source.select != Select::Dword {
            let (offset, width) = part(source.select);
            bits = if source.sext {
                (bits >> offset).sign_extend(width)
            } else {
                bits.field(offset, width)
            };
        }
        if format.bits == 16 && self.operands.op_sel >> index & 1 != 0 {
            bits = bits >> 16;
        }
        Some(float::with_sign_modifiers(format, bits, source.abs, source.neg))
    }

    /// Bits of `format` as a number to compute with: an `f16` as an `f32`, a narrow integer extended.
    fn number(&self, format: Format, bits: Expr<'b>) -> Expr<'b> {
        if !format.is_float() {
            return format.extend(bits);
        }
        if format == Format::BF16 {
            return bits << 16;
        }
        let flush = self.wave.mode.floats(format.bits).flush_inputs;
        let bits = if flush { float::flushed(format, bits) } else { bits };
        if format == Format::F16 { bits.unary(Alu::F16ToF32) } else { bits }
    }

    fn rounding(&self, format: Format) -> RoundMode {
        self.wave.mode.floats(format.bits).rounding
    }

    fn source(&mut self, index: usize, format: Format) -> Option<Expr<'b>> {
        let bits = self.source_bits(index, format)?;
        Some(self.number(format, bits))
    }

    /// A source that is a lane mask.
    fn mask_source(&mut self, index: usize) -> Option<Expr<'b>> {
        Some(self.wave.read_mask(self.operands.sources.get(index)?.operand)?.within(self.exec))
    }

    /// What the destination holds now.
    fn old_result(&mut self, ty: Type) -> Option<Expr<'b>> {
        self.wave.read_words(self.operands.dst?, 0, ty)
    }

    /// The number that the destination holds now, for an instruction that adds to it.
    fn accumulator(&mut self, format: Format) -> Option<Expr<'b>> {
        let is_high = format.bits == 16 && self.operands.op_sel >> DESTINATION & 1 != 0;
        let bits = self.old_result(format.ty())? >> if is_high { 16 } else { 0 };
        Some(self.number(format, bits))
    }

    /// The reverse of [`Valu::number`], with the output modifiers.
    fn rounded(&self, format: Format, mut value: Expr<'b>) -> Expr<'b> {
        let (mode, clamp) = (self.wave.mode, self.operands.clamp);
        if !format.is_float() {
            return if clamp && format.bits < 32 { format.saturate(value) } else { value };
        }
        // Before gfx12 the hardware ignores the factor unless it is also free to flush. It loses the sign of a zero.
        let is_gfx12 = self.wave.generation() >= 12;
        let flush = mode.floats(format.bits).flush_results
            || (is_gfx12 && self.operands.omod != Omod::None);
        if flush && !mode.is_ieee() {
            value = match self.operands.omod {
                Omod::None => value,
                Omod::Mul2 => value.fma(2.0, 0.0),
                Omod::Mul4 => value.fma(4.0, 0.0),
                Omod::Div2 => value.fma(0.5, 0.0),
            };
        }
        if clamp {
            let clamped = value.like(0.0).flt(value).select(value.fmin(1.0), 0);
            value = if is_gfx12 || mode.clamps_nan_to_zero() {
                clamped
            } else {
                clamped.unless(value.is_nan(), value)
            };
        }
        let bits = match format {
            Format::BF16 => return to_bf16(value),
            Format::F16 => rounding::to_half(self.rounding(format), value),
            _ => value,
        };
        if flush { float::flushed(format, bits) } else { bits }
    }

    /// Writes a number of `format`.
    fn result(&mut self, format: Format, value: Expr<'b>) -> Option<()> {
        self.write(format.bits, self.rounded(format, value))
    }

    /// Writes the lowest `width` bits of `bits` to the part of the destination that the instruction selects.
    fn write(&mut self, width: u32, bits: Expr<'b>) -> Option<()> {
        let (dst, operands) = (self.operands.dst?, self.operands);
        let bits = if width == 16 { bits & 0xffff } else { bits };
        if let Operand::Scalar(_) = dst {
            return self.wave.write_uniform(dst, Some(bits).filter(|bits| bits.is_uniform())?);
        }
        let (select, unused) = match operands.dst_sel {
            Select::Dword if width == 16 && operands.op_sel >> DESTINATION & 1 != 0 => {
                (Select::Word1, DstUnused::Preserve)
            }
            Select::Dword if width == 16 && self.keeps_other_half => {
                (Select::Word0, DstUnused::Preserve)
            }
            select => (select, operands.dst_unused),
        };
        let (offset, size) = part(select);
        let bits = match unused {
            _ if select == Select::Dword => bits,
            DstUnused::Pad => bits.field(0, size) << offset,
            DstUnused::Sext => bits.sign_extend(size) << offset,
            DstUnused::Preserve => {
                let kept = self.old_result(Type::B32)? & !((u32::MAX >> (32 - size)) << offset);
                kept | (bits.field(0, size) << offset)
            }
        };
        if let Some(candidates) = self.indexed(DESTINATION, dst) {
            let bits = Some(bits).filter(|bits| bits.ty() == Type::B32)?;
            candidates.for_each(|(register, is_meant)| {
                self.wave.merge_into(register, self.writers & is_meant, bits)
            });
            return Some(());
        }
        self.wave.write_words(dst, 0, self.writers, bits)
    }

    /// Writes a lane mask. Lanes that are switched off write 0.
    fn write_mask(&mut self, operand: Operand, mask: Expr<'b>) -> Option<()> {
        self.wave.write_uniform(operand, (mask & self.writers).ballot())
    }
}
