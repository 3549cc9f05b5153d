//! Floats that are narrower than any the IR computes with: `bf16`, and those of 8 bits.

use wave_ir::{Alu, Expr};

/// The `bf16` nearest to an `f32`.
pub(crate) fn to_bf16(x: Expr<'_>) -> Expr<'_> {
    ((x + 0x7fff + x.field(16, 1)) >> 16).unless(x.is_nan(), (x >> 16) | 0x40)
}

/// A float of 8 bits as gfx942 has them: with no infinity, and with its only NaN in the place of -0.
#[derive(Clone, Copy)]
pub(crate) struct Float8 {
    fraction_bits: u32,
    bias: u32,
}

impl Float8 {
    const NAN: u32 = 0x80;
    const LARGEST: u32 = 0x7f;

    pub(crate) fn parse(word: &str) -> Option<Float8> {
        match word {
            "fp8" => Some(Float8 { fraction_bits: 3, bias: 8 }),
            "bf8" => Some(Float8 { fraction_bits: 2, bias: 16 }),
            _ => None,
        }
    }

    /// The least positive number.
    fn unit(self) -> f64 {
        0.5f64.powi((self.bias - 1 + self.fraction_bits) as i32)
    }

    /// The `f32` that the lowest byte of `bits` stands for.
    pub(crate) fn widen(self, bits: Expr<'_>) -> Expr<'_> {
        let magnitude = bits & Self::LARGEST;
        let normal = (magnitude << (23 - self.fraction_bits)) + ((127 - self.bias) << 23);
        let denormal = magnitude.unary(Alu::I32ToF32).fmul(self.unit());
        let value = normal.unless(magnitude.ult(1u32 << self.fraction_bits), denormal)
            | ((bits & 0x80) << 24);
        value.unless((bits & 0xff).equals(Self::NAN), f32::NAN.to_bits())
    }

    /// The nearest byte to an `f32`. A finite number that is too large gives NaN, unless it `saturates`.
    pub(crate) fn narrow(self, x: Expr<'_>, saturates: bool) -> Expr<'_> {
        let (size, dropped) = (x.fabs(), 23 - self.fraction_bits);
        let rounded = size + ((1u32 << (dropped - 1)) - 1) + size.field(dropped, 1);
        let normal = (rounded - ((127 - self.bias) << 23)) >> dropped;
        let denormal = size.fmul(1.0 / self.unit()).unary(Alu::RoundEven).unary(Alu::FToU32);
        let magnitude = normal.unless(size.ult((128 - self.bias) << 23), denormal);
        let fits =
            if saturates { size.flt(f64::INFINITY) } else { magnitude.ult(Self::LARGEST + 1) };
        let signed = magnitude.umin(Self::LARGEST) | ((x >> 24) & 0x80);
        fits.select(signed.unless(magnitude.equals(0), 0), Self::NAN)
    }
}
