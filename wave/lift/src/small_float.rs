//! Floats that are narrower than any the IR computes with, and stochastic rounding.

use wave_decode::Isa;
use wave_ir::{Alu, Expr};

/// The `bf16` nearest to an `f32`.
pub(crate) fn to_bf16(x: Expr<'_>) -> Expr<'_> {
    ((x + 0x7fff + x.field(16, 1)) >> 16).unless(x.is_nan(), (x >> 16) | 0x40)
}

/// Which bit patterns are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    None,
    /// The only NaN is in the place of -0, as on gfx942.
    NanForMinusZero,
    /// The largest magnitude is a NaN.
    Nan,
    /// The largest exponent is for infinities and NaNs.
    Ieee,
}

#[derive(Clone, Copy)]
pub(crate) struct SmallFloat {
    pub(crate) bits: u32,
    fraction_bits: u32,
    bias: u32,
    specials: Specials,
}

impl SmallFloat {
    pub(crate) fn parse(word: &str, isa: Isa) -> Option<SmallFloat> {
        let (bits, fraction_bits, bias, specials) = match word {
            "fp8" if isa == Isa::Gfx942 => (8, 3, 8, Specials::NanForMinusZero),
            "bf8" if isa == Isa::Gfx942 => (8, 2, 16, Specials::NanForMinusZero),
            "fp8" => (8, 3, 7, Specials::Nan),
            "bf8" => (8, 2, 15, Specials::Ieee),
            "fp6" => (6, 3, 1, Specials::None),
            "bf6" => (6, 2, 3, Specials::None),
            "fp4" => (4, 1, 1, Specials::None),
            _ => return None,
        };
        Some(SmallFloat { bits, fraction_bits, bias, specials })
    }

    /// Like [`SmallFloat::parse`], but also for the 16-bit formats.
    pub(crate) fn parse_any(word: &str, isa: Isa) -> Option<SmallFloat> {
        let half = |fraction_bits, bias| {
            Some(SmallFloat { bits: 16, fraction_bits, bias, specials: Specials::Ieee })
        };
        match word {
            "f16" => half(10, 15),
            "bf16" => half(7, 127),
            _ => Self::parse(word, isa),
        }
    }

    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The bits of the largest number.
    fn largest(self) -> u32 {
        match self.specials {
            Specials::None | Specials::NanForMinusZero => self.sign() - 1,
            Specials::Nan => self.sign() - 2,
            Specials::Ieee => self.sign() - 1 - (1 << self.fraction_bits),
        }
    }

    /// The least positive number is two to the power of minus this.
    fn unit_bits(self) -> u32 {
        self.bias - 1 + self.fraction_bits
    }

    /// The `f32` that the lowest bits of `bits` stand for.
    pub(crate) fn widen(self, bits: Expr<'_>) -> Expr<'_> {
        let (magnitude, sign) = (bits & (self.sign() - 1), bits & self.sign());
        let normal = (magnitude << (23 - self.fraction_bits)) + ((127 - self.bias) << 23);
        let denormal = magnitude.unary(Alu::I32ToF32).fmul(0.5f64.powi(self.unit_bits() as i32));
        let size = normal.unless(magnitude.ult(1u32 << self.fraction_bits), denormal);
        let (size, is_nan) = match self.specials {
            Specials::NanForMinusZero => (size, (magnitude | sign).equals(self.sign())),
            Specials::Ieee => (
                size.unless(magnitude.equals(self.largest() + 1), f64::INFINITY),
                !magnitude.ult(self.largest() + 2),
            ),
            _ => (size, !magnitude.ult(self.largest() + 1)),
        };
        (size | (sign << (32 - self.bits))).unless(is_nan, f64::NAN)
    }

    /// The bits for the `f32` `x` times two to the `power`: the nearest, or with a `seed` one of the two neighbours by
    /// chance. With `saturates`, or for want of anything else, a finite number that is too large gives the largest.
    pub(crate) fn narrow<'b>(
        self,
        x: Expr<'b>,
        power: Expr<'b>,
        seed: Option<Expr<'b>>,
        saturates: bool,
    ) -> Expr<'b> {
        let (size, dropped) = (x.fabs().ldexp(power), 23 - self.fraction_bits);
        let increment = seed.map_or_else(
            || size.field(dropped, 1) + ((1u32 << (dropped - 1)) - 1),
            |seed| seed >> (32 - dropped),
        );
        let normal = (size + increment - ((127 - self.bias) << 23)) >> dropped;
        let in_units = |extra_bits: u32| size.ldexp(size.like(self.unit_bits() + extra_bits));
        let denormal = match seed {
            Some(_) => (in_units(dropped).unary(Alu::FToU32) + increment) >> dropped,
            None => in_units(0).unary(Alu::RoundEven).unary(Alu::FToU32),
        };
        let magnitude = normal.unless(size.ult((128 - self.bias) << 23), denormal);
        let fits =
            if saturates { x.fabs().flt(f64::INFINITY) } else { magnitude.ult(self.largest() + 1) };
        let (sign, limited) =
            ((x >> (32 - self.bits)) & self.sign(), magnitude.umin(self.largest()));
        match self.specials {
            Specials::None => limited | sign,
            Specials::NanForMinusZero => {
                fits.select((limited | sign).unless(magnitude.equals(0), 0), self.sign())
            }
            _ => {
                fits.select(limited, self.largest() + 1).unless(x.is_nan(), self.sign() - 1) | sign
            }
        }
    }
}
