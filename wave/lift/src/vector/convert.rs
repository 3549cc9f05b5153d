//! Conversions between formats.

use amd_common::descriptor::RoundMode;
use wave_ir::{Alu, Expr};

use super::Valu;
use super::float::flushed;
use crate::bits::pack_halves;
use crate::format::Format;
use crate::rounding;
use crate::small_float::to_bf16;

/// `value` of format `from` in the format `to`, both as [`Valu::number`] has them.
fn convert(to: Format, from: Format, mode: RoundMode, value: Expr<'_>) -> Expr<'_> {
    let to_double = || value.unary(if from.is_signed() { Alu::I32ToF64 } else { Alu::U32ToF64 });
    match (to.is_float(), from.is_float()) {
        (true, true) if to == Format::F64 => value.unary(Alu::F32ToF64),
        (true, true) if from == Format::F64 => rounding::to_single(mode, value),
        (true, true) => value,
        (true, false) if to == Format::F64 => to_double(),
        (true, false) if mode != RoundMode::NearestEven => rounding::to_single(mode, to_double()),
        (true, false) => value.unary(if from.is_signed() { Alu::I32ToF32 } else { Alu::U32ToF32 }),
        (false, true) if to.bits < 32 => to.saturate(value.unary(Alu::FToI32)),
        (false, true) => value.unary(if to.is_signed() { Alu::FToI32 } else { Alu::FToU32 }),
        (false, false) if to.bits > from.bits => value,
        (false, false) if from.is_signed() => to.saturate(value),
        (false, false) => value.umin((1u32 << to.bits) - 1),
    }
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
        if ["fp8", "bf8", "scale", "sr_"].iter().any(|word| name.contains(word)) {
            return self.convert_small(name);
        }
        let (rest, from) = Format::split(name)?;
        let (manner, to) = Format::split(rest).or_else(|| Some(("", Format::parse(rest)?)))?;
        let (x, mode) = (self.source(0, from)?, self.rounding(to));
        let value = match manner {
            "" => x,
            "hi" => {
                let upper = self.plain_source(0, Format::U32)? >> 16;
                self.number(from, upper)
            }
            "flr" => x.unary(Alu::Floor),
            "rpi" => x.fadd(0.5).unary(Alu::Floor),
            "off" => return self.result(to, x.unary(Alu::I32ToF32).fmul(0.0625)),
            "norm" => return self.result(to, normalised(to, x)),
            "pk" if to == Format::U8 => {
                let offset = self.source(1, Format::U32)? << 3;
                let kept = self.source(2, Format::U32)? & !(self.b.b32(0xff) << offset);
                return self.write(
                    32,
                    kept | (convert(to, from, mode, x.unary(Alu::RoundEven)) << offset),
                );
            }
            "pkrtz" | "pknorm" | "pk" => {
                let flush = self.wave.mode.floats(16).flush_results;
                let narrow = |x| match manner {
                    _ if to == Format::BF16 => to_bf16(x),
                    _ if to == Format::F16 => {
                        let half = rounding::to_half(
                            if manner == "pk" {
                                RoundMode::NearestEven
                            } else {
                                RoundMode::TowardZero
                            },
                            x,
                        );
                        if flush { flushed(to, half) } else { half }
                    }
                    "pknorm" => normalised(to, x),
                    _ => convert(to, from, mode, x),
                };
                let packed = pack_halves(narrow(x), narrow(self.source(1, from)?));
                return self.write(32, packed);
            }
            _ => return None,
        };
        self.result(to, convert(to, from, mode, value))
    }
}
