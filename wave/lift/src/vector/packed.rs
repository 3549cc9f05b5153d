//! Instructions on two or more values a lane: packed arithmetic, mixed precision and dot products.

use wave_decode::Operand;
use wave_ir::{Alu, Expr, Type};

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
    fn packed_source(&mut self, index: usize, format: Format, upper: bool) -> Option<Expr<'b>> {
        let operands = self.operands;
        let (selects, negates) = if upper {
            (operands.op_sel_hi, operands.neg_hi)
        } else {
            (operands.op_sel, operands.neg_lo)
        };
        let bits = self.element(index, format, selects >> index & 1 != 0)?;
        self.number(
            format,
            float::with_sign_modifiers(format, bits, false, negates >> index & 1 != 0),
        )
    }

    pub(super) fn packed(&mut self, stem: &str, format: Format) -> Option<()> {
        let mut half = |upper: bool| {
            let value = match stem {
                "mov" => {
                    let index = usize::from(upper);
                    return self.element(index, format, self.operands.op_sel >> index & 1 != 0);
                }
                "fmac" => {
                    let old = self.old_result(Type::B32)? >> if upper { 16 } else { 0 };
                    let halves =
                        [self.element(0, format, upper)?, self.element(1, format, upper)?, old];
                    let numbers: Option<Vec<_>> =
                        halves.into_iter().map(|half| self.number(format, half)).collect();
                    float::arithmetic("fma", format, &numbers?)?
                }
                _ => {
                    let clamp = self.operands.clamp;
                    let arithmetic = match (format.is_float(), clamp) {
                        (true, _) => float::arithmetic,
                        (false, true) => integer::clamped,
                        (false, false) => integer::arithmetic,
                    };
                    let sources = (0..self.operands.sources.len())
                        .map(|index| self.packed_source(index, format, upper));
                    arithmetic(stem, format, &sources.collect::<Option<Vec<_>>>()?)?
                }
            };
            self.rounded(format, value)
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
        let mut source = |index: usize| {
            self.source(
                index,
                if self.operands.op_sel_hi >> index & 1 != 0 { Format::F16 } else { Format::F32 },
            )
        };
        let value = float::arithmetic(step, Format::F32, &[source(0)?, source(1)?, source(2)?])?;
        if kind == "mix" {
            return self.result(Format::F32, value);
        }
        let (half, old) = (self.rounded(Format::F16, value)?, self.old_result(Type::B32)?);
        self.write(
            32,
            if kind == "mixlo" { (old & !0xffff) | half } else { pack_halves(old, half) },
        )
    }

    /// `name` is `dot` and a count, with a `c` after it if the destination is also the addend.
    pub(super) fn dot_product(&mut self, name: &str, format: Format) -> Option<()> {
        let (total, accumulates) = (format.with_bits(32), name.ends_with('c'));
        let addend =
            if accumulates { self.old_result(Type::B32)? } else { self.plain_source(2, total)? };
        let mut sum = self.number(
            total,
            float::with_sign_modifiers(total, addend, false, self.operands.neg_lo & 4 != 0),
        )?;
        // A sum of integers that is to saturate needs room to overflow.
        let saturates = self.operands.clamp && !format.is_float();
        let extension = if format.is_signed() { Alu::Sext } else { Alu::Zext };
        let widened = |x: Expr<'b>| if saturates { x.unary(extension) } else { x };
        sum = widened(sum);
        for position in 0..32 / format.bits {
            let mut factor = |index: usize| {
                if format.bits == 16 && !accumulates {
                    return self.packed_source(index, format, position == 1);
                }
                let (source, word) =
                    (self.operands.sources[index], self.plain_source(index, format)?);
                self.number(
                    format,
                    float::with_sign_modifiers(
                        format,
                        word >> (position * format.bits),
                        source.abs,
                        source.neg,
                    ),
                )
            };
            let (x, y) = (factor(0)?, factor(1)?);
            sum = if format.is_float() { x.fma(y, sum) } else { widened(x * y) + sum };
        }
        // The hardware ignores `clamp` on a sum of floats, as AMD's tests of `amd_mixed_dot` show.
        self.write(32, if saturates { total.saturate(sum).lo() } else { sum })
    }
}
