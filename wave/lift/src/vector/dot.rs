//! Dot products of the elements that are packed into two words.

use wave_ir::{Alu, Expr};

use super::Valu;
use super::float::with_sign_modifiers;
use crate::format::{Format, Kind};
use crate::small_float::SmallFloat;

impl<'b> Valu<'_, 'b> {
    /// `name` is `dot` and a count, with a `c` after it if the destination is also the addend. `formats` are those of the
    /// sum and of the factors, such as `f32_f16`, `i32_iu8` or `f32_fp8_bf8`.
    pub(super) fn dot_product(&mut self, name: &str, formats: &str) -> Option<()> {
        let (total, factors) = formats.split_once('_')?;
        let (total, count) = (Format::parse(total)?, name.get(3..4)?.parse::<u32>().ok()?);
        let mut sum = match self.encoding.is_vop3p() {
            _ if name.ends_with('c') => self.accumulator(total)?,
            true if total.is_float() => {
                let (abs, neg) = (
                    factors.contains('8') && self.operands.neg_hi & 4 != 0,
                    self.operands.neg_lo & 4 != 0,
                );
                let addend = with_sign_modifiers(total, self.plain_source(2, total)?, abs, neg);
                self.number(total, addend)
            }
            _ => self.source(2, total)?,
        };
        // A sum of integers that is to saturate needs room to overflow.
        let saturates = self.operands.clamp && !total.is_float();
        let extension = if total.is_signed() { Alu::Sext } else { Alu::Zext };
        let widened = |x: Expr<'b>| if saturates { x.unary(extension) } else { x };
        sum = widened(sum);
        let (first, second) = factors.split_once('_').unwrap_or((factors, factors));
        for position in 0..count {
            let (x, y) =
                (self.dot_factor(0, first, position)?, self.dot_factor(1, second, position)?);
            sum = if total.is_float() { x.fma(y, sum) } else { widened(x * y) + sum };
        }
        match total.bits {
            16 => self.result(total, sum),
            // The hardware ignores `clamp` on a sum of floats, as AMD's tests of `amd_mixed_dot` show.
            _ => self.write(32, if saturates { total.saturate(sum).lo() } else { sum }),
        }
    }

    /// The element at `position` in source `index`.
    fn dot_factor(&mut self, index: usize, format: &str, position: u32) -> Option<Expr<'b>> {
        if let Some(small) = SmallFloat::parse(format, self.wave.program.isa) {
            return Some(small.widen(self.plain_source(index, Format::U32)? >> (8 * position)));
        }
        let format = self.factor_format(index, format)?;
        if format.bits == 16 && self.encoding.is_vop3p() {
            return self.packed_source(index, format, position == 1);
        }
        let (source, word) = (self.operands.sources[index], self.plain_source(index, format)?);
        Some(self.number(
            format,
            with_sign_modifiers(format, word >> (position * format.bits), source.abs, source.neg),
        ))
    }

    /// The format that `word` names for source `index`. With `iu8` and `iu4`, `neg_lo` says that it is signed.
    pub(super) fn factor_format(&self, index: usize, word: &str) -> Option<Format> {
        let Some(bits) = word.strip_prefix("iu") else { return Format::parse(word) };
        let kind =
            if self.operands.neg_lo >> index & 1 != 0 { Kind::Signed } else { Kind::Unsigned };
        Some(Format { kind, bits: bits.parse().ok()? })
    }
}
