//! Conversions between formats.

use wave_ir::{Alu, Expr};

use super::Valu;
use super::float::flushed;
use crate::bits::pack_halves;
use crate::format::Format;
use crate::small_float::Float8;

/// `value` of format `from` in the format `to`, both as [`Valu::number`] has them.
fn convert(to: Format, from: Format, value: Expr<'_>) -> Expr<'_> {
    match (to.is_float(), from.is_float()) {
        (true, true) if to == Format::F64 => value.unary(Alu::F32ToF64),
        (true, true) if from == Format::F64 => value.unary(Alu::F64ToF32),
        (true, true) => value,
        (true, false) => value.unary(match (to == Format::F64, from.is_signed()) {
            (true, true) => Alu::I32ToF64,
            (true, false) => Alu::U32ToF64,
            (false, true) => Alu::I32ToF32,
            (false, false) => Alu::U32ToF32,
        }),
        (false, true) if to.bits < 32 => to.saturate(value.unary(Alu::FToI32)),
        (false, true) => value.unary(if to.is_signed() { Alu::FToI32 } else { Alu::FToU32 }),
        (false, false) if from.is_signed() => to.saturate(value),
        (false, false) => value.umin((1u32 << to.bits) - 1),
    }
}

fn to_half_toward_zero(x: Expr<'_>) -> Expr<'_> {
    let nearest = x.unary(Alu::F32ToF16);
    nearest - x.fabs().flt(nearest.unary(Alu::F16ToF32).fabs()).to_bit()
}

/// The integer of format `to` that stands for `x`, where the largest one stands for 1.
fn normalised(to: Format, x: Expr<'_>) -> Expr<'_> {
    let largest = (1i32 << (to.bits - u32::from(to.is_signed()))) - 1;
    // Only a double holds the product exactly.
    let scaled = x.unary(Alu::F32ToF64).fmul(f64::from(largest));
    to.saturate(scaled.unary(Alu::RoundEven).unary(Alu::FToI32).smax(-largest))
}

impl Valu<'_, '_> {
    /// Lifts the instruction whose name, after `v_cvt_`, is `name`.
    pub(super) fn convert(&mut self, name: &str) -> Option<()> {
        if let Some(byte) = name.strip_prefix("f32_ubyte") {
            let value = self.source(0, Format::U32)?.field(8 * byte.parse::<u32>().ok()?, 8);
            return self.result(Format::F32, value.unary(Alu::I32ToF32));
        }
        if name.contains("fp8") || name.contains("bf8") {
            return self.convert_float8(name);
        }
        let (rest, from) = Format::split(name)?;
        let (manner, to) = Format::split(rest).or_else(|| Some(("", Format::parse(rest)?)))?;
        let x = self.source(0, from)?;
        let value = match manner {
            "" => x,
            "flr" => x.unary(Alu::Floor),
            "rpi" => x.fadd(0.5).unary(Alu::Floor),
            "off" => return self.result(to, x.unary(Alu::I32ToF32).fmul(0.0625)),
            "norm" => return self.result(to, normalised(to, x)),
            "pk" if to == Format::U8 => {
                let offset = self.source(1, Format::U32)? << 3;
                let kept = self.source(2, Format::U32)? & !(self.b.b32(0xff) << offset);
                return self
                    .write(32, kept | (convert(to, from, x.unary(Alu::RoundEven)) << offset));
            }
            "pkrtz" | "pknorm" | "pk" => {
                let flush = to.is_float() && self.wave.mode.floats(16)?.flush_results;
                let narrow = |x| match manner {
                    "pkrtz" if flush => flushed(to, to_half_toward_zero(x)),
                    "pkrtz" => to_half_toward_zero(x),
                    "pknorm" => normalised(to, x),
                    _ => convert(to, from, x),
                };
                let packed = pack_halves(narrow(x), narrow(self.source(1, from)?));
                return self.write(32, packed);
            }
            _ => return None,
        };
        self.result(to, convert(to, from, value))
    }

    fn convert_float8(&mut self, name: &str) -> Option<()> {
        match name.split('_').collect::<Vec<_>>()[..] {
            ["f32", from] => {
                let value = Float8::parse(from)?.widen(self.source(0, Format::U32)?);
                self.result(Format::F32, value)
            }
            ["pk", "f32", from] => {
                let (from, bytes) = (Float8::parse(from)?, self.source(0, Format::U32)?);
                self.write(64, from.widen(bytes).pack(from.widen(bytes >> 8)))
            }
            ["pk", to, "f32"] => {
                let (to, saturates) = (Float8::parse(to)?, self.wave.mode.saturates_overflow());
                let mut byte =
                    |index| Some(to.narrow(self.source_bits(index, Format::F32)?, saturates));
                let bytes = byte(0)? | (byte(1)? << 8);
                self.keeps_other_half = true;
                self.write(16, bytes)
            }
            _ => None,
        }
    }
}
