//! Instructions on two or more values a lane: packed arithmetic and mixed precision.

use wave_decode::Operand;
use wave_ir::{Expr, Type};

use super::{Valu, float, integer};
use crate::bits::pack_halves;
use crate::format::Format;

impl<'b> Valu<'_, 'b> {
    /// The lower or upper element of source `index`.
    fn element(&mut self, index: usize, format: Format, upper: bool) -> Option<Expr<'b>> {
        if format.bits == 16 {
            return Some(self.plain_source(index, format)? >> if upper { 16 } else { 0 });
        }
        match self.operands.sources.get(index)?.operand {
            Operand::Int(value) if upper => {
                Some(self.b.b32(value.cast_unsigned().into()).sign_extend(8).ashr(31))
            }
            Operand::Float(_) | Operand::Literal(_) if upper => Some(self.b.b32(0)),
            operand if upper => self.wave.read_word(operand, 1),
            operand => self.wave.read(operand, format),
        }
    }

    /// What source `index` gives to the lower or upper result.
    pub(super) fn packed_source(
        &mut self,
        index: usize,
        format: Format,
        upper: bool,
    ) -> Option<Expr<'b>> {
        let operands = self.operands;
        let (selects, negates) = if upper {
            (operands.op_sel_hi, operands.neg_hi)
        } else {
            (operands.op_sel, operands.neg_lo)
        };
        let bits = self.element(index, format, selects >> index & 1 != 0)?;
        Some(self.number(
            format,
            float::with_sign_modifiers(format, bits, false, negates >> index & 1 != 0),
        ))
    }

    pub(super) fn packed(&mut self, stem: &str, format: Format) -> Option<()> {
        let mode = self.rounding(format);
        let mut half = |upper: bool| {
            let value = match stem {
                "mov" => {
                    let index = usize::from(upper);
                    return self.element(index, format, self.operands.op_sel >> index & 1 != 0);
                }
                "fmac" => {
                    let old = self.old_result(Type::B32)? >> if upper { 16 } else { 0 };
                    // From gfx11 on, an inline constant stands for both halves.
                    let is_repeated = self.wave.generation() >= 11
                        && matches!(self.operands.sources[0].operand, Operand::Float(_));
                    let halves = [
                        self.element(0, format, upper && !is_repeated)?,
                        self.element(1, format, upper)?,
                        old,
                    ];
                    float::arithmetic(
                        "fma",
                        format,
                        mode,
                        &halves.map(|half| self.number(format, half)),
                    )?
                }
                _ => {
                    let sources = (0..self.operands.sources.len())
                        .map(|index| self.packed_source(index, format, upper));
                    let sources = sources.collect::<Option<Vec<_>>>()?;
                    match (format.is_float(), self.operands.clamp) {
                        (true, _) => float::arithmetic(stem, format, mode, &sources),
                        (false, true) => integer::clamped(stem, format, &sources),
                        (false, false) => integer::arithmetic(stem, format, &sources),
                    }?
                }
            };
            Some(self.rounded(format, value))
        };
        let (low, high) = (half(false)?, half(true)?);
        if format.bits == 16 {
            return self.write(32, pack_halves(low, high));
        }
        self.wave.write_words(self.operands.dst?, 0, self.writers, low)?;
        self.wave.write_words(self.operands.dst?, 1, self.writers, high)
    }

    /// A multiply-add in `f32`, of which each source may be a half, and so may the result.
    pub(super) fn mixed_fma(&mut self, step: &str, kind: &str) -> Option<()> {
        let mode = self.rounding(Format::F32);
        let mut source = |index: usize| {
            self.source(
                index,
                if self.operands.op_sel_hi >> index & 1 != 0 { Format::F16 } else { Format::F32 },
            )
        };
        let value =
            float::arithmetic(step, Format::F32, mode, &[source(0)?, source(1)?, source(2)?])?;
        if kind == "mix" {
            return self.result(Format::F32, value);
        }
        let (half, old) = (self.rounded(Format::F16, value), self.old_result(Type::B32)?);
        self.write(
            32,
            if kind == "mixlo" { (old & !0xffff) | half } else { pack_halves(old, half) },
        )
    }
}
