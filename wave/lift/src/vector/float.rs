//! Float arithmetic. An `f16` is computed as an `f32`, which rounds the same for all but a fused multiply-add.

use amd_common::descriptor::RoundMode;
use wave_ir::{Alu, Expr, Type};

use super::Valu;
use crate::format::Format;
use crate::{bits, rounding};

/// The first 1,201 bits of 2 / pi.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

/// How many bits the fraction of a float of this width has.
fn fraction_bits(bits: u32) -> u32 {
    match bits {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

/// The biased exponent of an `f32` or `f64`.
pub(super) fn exponent(x: Expr<'_>) -> Expr<'_> {
    if x.ty() == Type::B64 { x.hi().field(20, 11) } else { x.field(23, 8) }
}

/// The bits of a float, with a denormal turned into a zero of the same sign.
pub(super) fn flushed(format: Format, bits: Expr<'_>) -> Expr<'_> {
    if format == Format::F16 {
        return bits.unless((bits & 0x7c00).equals(0), bits & 0x8000);
    }
    // Most operands are results, and so have been flushed already.
    match bits.operands_of(Alu::Select) {
        Some([_, _, kept]) if kept.flush_denormal() == bits => bits,
        _ => bits.flush_denormal(),
    }
}

pub(super) fn with_sign_modifiers(
    format: Format,
    bits: Expr<'_>,
    abs: bool,
    neg: bool,
) -> Expr<'_> {
    match (format.bits, abs, neg) {
        (_, false, false) => bits,
        (16, ..) => (bits & if abs { 0x7fff } else { 0xffff }) ^ if neg { 0x8000 } else { 0 },
        (_, true, false) => bits.fabs(),
        (_, false, true) => bits.fneg(),
        (_, true, true) => bits.fabs().fneg(),
    }
}

/// Whether the float is in one of `classes`: signalling NaN, quiet NaN, then eight from minus to plus infinity.
pub(super) fn is_in_class<'b>(format: Format, bits: Expr<'b>, classes: Expr<'b>) -> Expr<'b> {
    let sign = 1u64 << (format.bits - 1);
    let least_normal = 1u64 << fraction_bits(format.bits);
    let infinity = sign - least_normal;
    let (magnitude, is_positive) = (bits & (sign - 1), (bits & sign).equals(0));
    // Where each class of magnitudes starts, with its negative and its positive bit.
    let starts = [
        (0, 5, 6),
        (1, 4, 7),
        (least_normal, 3, 8),
        (infinity, 2, 9),
        (infinity + 1, 0, 0),
        (infinity + least_normal / 2, 1, 1),
    ];
    let wanted = |bit: u32| classes.field(bit, 1).is_nonzero();
    starts.into_iter().fold(bits.builder().bool(false), |below, (start, negative, positive)| {
        let (negative, positive) = (wanted(negative), wanted(positive));
        let here =
            if negative == positive { positive } else { is_positive.select(positive, negative) };
        if here == below { below } else { magnitude.ult(start).select(below, here) }
    })
}

/// The minima, maxima and medians, of floats and of integers.
pub(super) fn extremum<'b>(stem: &str, format: Format, operands: &[Expr<'b>]) -> Option<Expr<'b>> {
    Some(match (stem, operands) {
        ("min", &[x, y]) => format.min(x, y),
        ("max", &[x, y]) => format.max(x, y),
        ("min3", &[x, y, z]) => format.min(format.min(x, y), z),
        ("max3", &[x, y, z]) => format.max(format.max(x, y), z),
        ("minmax", &[x, y, z]) => format.max(format.min(x, y), z),
        ("maxmin", &[x, y, z]) => format.min(format.max(x, y), z),
        // These give a NaN if any operand is one.
        _ if stem.contains("imum") => {
            let any_nan = operands.iter().map(|x| x.is_nan()).reduce(|any, is_nan| any | is_nan)?;
            extremum(&stem.replace("imum", ""), format, operands)?.unless(any_nan, f64::NAN)
        }
        ("med3", &[x, y, z]) => {
            let median = format.max(format.min(x, y), format.min(format.max(x, y), z));
            if format.is_float() {
                median.unless(x.is_nan() | y.is_nan() | z.is_nan(), x.fmin(y).fmin(z))
            } else {
                median
            }
        }
        _ => return None,
    })
}

/// The float operations that need nothing but their operands, as [`Valu::number`] gives them.
pub(super) fn arithmetic<'b>(
    stem: &str,
    format: Format,
    mode: RoundMode,
    operands: &[Expr<'b>],
) -> Option<Expr<'b>> {
    let is_double = format == Format::F64;
    Some(match (stem, operands) {
        ("add", &[x, y]) => rounding::add(mode, x, y),
        ("sub", &[x, y]) | ("subrev", &[y, x]) => rounding::subtract(mode, x, y),
        ("mul", &[x, y]) => rounding::multiply(mode, x, y),
        // Zero times anything is zero.
        ("mul_legacy" | "fma_legacy" | "mad_legacy", &[x, y, ref addend @ ..]) => {
            let factors = [x, y].map(|factor| factor.unless(x.feq(0.0) | y.feq(0.0), 0));
            arithmetic(&stem[..3], format, mode, &[&factors, addend].concat())?
        }
        ("fma", &[x, y, z]) if format == Format::F16 && mode == RoundMode::NearestEven => x
            .builder()
            .alu(Alu::HalfFma, &[x, y, z].map(|x| x.unary(Alu::F32ToF16)))
            .unary(Alu::F16ToF32),
        ("fma", &[x, y, z]) => rounding::fma(mode, x, y, z),
        // This one rounds twice, and has no denormals in any mode.
        ("mad", &[x, y, z]) => {
            let stored = |x: Expr<'b>| match format {
                Format::F16 => flushed(format, rounding::to_half(mode, x)).unary(Alu::F16ToF32),
                _ => flushed(format, x),
            };
            stored(rounding::add(
                mode,
                stored(rounding::multiply(mode, stored(x), stored(y))),
                stored(z),
            ))
        }
        ("trunc", &[x]) => x.unary(Alu::Trunc),
        ("floor", &[x]) => x.unary(Alu::Floor),
        ("ceil", &[x]) => x.unary(Alu::Ceil),
        ("rndne", &[x]) => x.unary(Alu::RoundEven),
        ("fract", &[x]) => {
            let below_one = x.like(1.0 - 0.5f64.powi(fraction_bits(format.bits) as i32 + 1));
            let fraction = rounding::subtract(mode, x, x.unary(Alu::Floor));
            fraction.unless(below_one.flt(fraction), below_one)
        }
        ("frexp_mant", &[x]) => split(x).0,
        ("rcp", &[x]) if is_double => x.like(1.0).fdiv(x),
        ("rsq", &[x]) if is_double => x.like(1.0).fdiv(x.unary(Alu::Sqrt)),
        ("sqrt", &[x]) if is_double => x.unary(Alu::Sqrt),
        ("rcp" | "rcp_iflag", &[x]) => x.unary(Alu::Rcp),
        ("rsq", &[x]) => x.unary(Alu::Rsq),
        ("sqrt", &[x]) => x.unary(Alu::SqrtApprox),
        ("exp", &[x]) => x.unary(Alu::Exp2),
        ("log", &[x]) => x.unary(Alu::Log2),
        ("sin", &[x]) => x.unary(Alu::Sin),
        ("cos", &[x]) => x.unary(Alu::Cos),
        (_, &[x, y, z]) if stem.starts_with("cube") => super::cube::coordinate(stem, [x, y, z])?,
        _ => return extremum(stem, format, operands),
    })
}

/// C's `frexp`: the fraction from a half up to one, and the exponent. Zero, infinity and NaN stay, with exponent 0.
pub(crate) fn split(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let bits = x.ty().bits();
    let half = x.like(0.5);
    let is_denormal = exponent(x).equals(0);
    let normal = x.unless(is_denormal, x.fmul(2f64.powi(64)));
    let fraction = (normal & ((1u64 << (bits - 1)) | ((1u64 << fraction_bits(bits)) - 1))) | half;
    let power = exponent(normal) - exponent(half) - (is_denormal.to_bit() << 6);
    let is_ordinary = x.fabs().flt(f64::INFINITY) & !x.feq(0.0);
    (is_ordinary.select(fraction, x), is_ordinary.select(power, 0))
}

/// The 53 bits of 2 / pi that matter for `x`, or a later `segment` of them, at their own scale.
fn two_over_pi_segment<'b>(x: Expr<'b>, segment: Expr<'b>) -> Expr<'b> {
    let skipped = (segment & 31) * 53 + (exponent(x) - 1077).smax(0);
    let word = |index: Expr<'b>| {
        (0u32..)
            .zip(TWO_OVER_PI)
            .fold(x.like(0), |word, (i, bits)| word.unless(index.equals(i), bits))
    };
    let window = (word(skipped >> 6) << skipped) | ((word((skipped >> 6) + 1) >> 1) >> !skipped);
    let digits = window >> 11;
    let number =
        digits.hi().unary(Alu::U32ToF64).fma(2f64.powi(32), digits.lo().unary(Alu::U32ToF64));
    number.ldexp(((!exponent(x).ult(1968)).to_bit() << 7) - skipped - 53)
}

impl<'b> Valu<'_, 'b> {
    pub(super) fn float(&mut self, stem: &str, format: Format) -> Option<()> {
        let mode = self.rounding(format);
        let value = match stem {
            "pack_b32" => {
                let packed =
                    bits::pack_halves(self.source_bits(0, format)?, self.source_bits(1, format)?);
                return self.write(32, packed);
            }
            "frexp_exp_i32" | "frexp_exp_i16" => {
                let (_, power) = split(self.source(0, format)?);
                return self.write(format.bits.min(32), power);
            }
            "ldexp" => {
                let power = self.source(1, Format::I32.with_bits(format.bits.min(32)))?;
                rounding::ldexp(mode, self.source(0, format)?, power)
            }
            "trig_preop" => {
                two_over_pi_segment(self.source(0, format)?, self.source(1, Format::U32)?)
            }
            // For halves, the word only means that the rest of the register is cleared.
            "fma_legacy" | "mad_legacy" if format == Format::F16 => {
                self.keeps_other_half = false;
                return self.float(&stem[..3], format);
            }
            "fmac" | "mac" | "fmac_legacy" | "mac_legacy" => {
                self.keeps_other_half = true;
                let operands =
                    [self.source(0, format)?, self.source(1, format)?, self.accumulator(format)?];
                arithmetic(
                    &stem.replace("fmac", "fma").replace("mac", "mad"),
                    format,
                    mode,
                    &operands,
                )?
            }
            _ => {
                let stem = match stem {
                    "fmaak" | "fmamk" => "fma",
                    "madak" | "madmk" => "mad",
                    _ => stem,
                };
                let operands: Option<Vec<_>> =
                    (0..self.operands.sources.len()).map(|i| self.source(i, format)).collect();
                arithmetic(stem, format, mode, &operands?)?
            }
        };
        self.result(format, value)
    }
}
