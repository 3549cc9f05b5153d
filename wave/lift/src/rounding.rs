//! Rounding up, down and toward zero. The IR rounds to nearest, so each result is made that way first, and then moved to
//! its neighbour if the sign of the error says so.

use amd_common::descriptor::RoundMode;
use wave_ir::{Alu, Expr, Type};

use crate::vector::split;

/// The bits of the float next to `nearest` if it lies on the wrong side of the exact result, or else `nearest` itself.
/// `is_low` and `is_high` say on which side it lies.
fn corrected<'b>(
    mode: RoundMode,
    nearest: Expr<'b>,
    is_negative: Expr<'b>,
    is_low: Expr<'b>,
    is_high: Expr<'b>,
) -> Expr<'b> {
    let (is_small, is_large) =
        (is_negative.select(is_high, is_low), is_negative.select(is_low, is_high));
    let moves_outward = match mode {
        RoundMode::NearestEven => return nearest,
        RoundMode::Up => !is_negative,
        RoundMode::Down => is_negative,
        RoundMode::TowardZero => nearest.builder().bool(false),
    };
    moves_outward
        .select(nearest.unless(is_small, nearest + 1), nearest.unless(is_large, nearest - 1))
}

/// Rounds by `mode`, given the `nearest` result and what that stands for in the format of the `exact` one.
pub(crate) fn narrowed<'b>(
    mode: RoundMode,
    nearest: Expr<'b>,
    widened: Expr<'b>,
    exact: Expr<'b>,
) -> Expr<'b> {
    corrected(mode, nearest, exact.slt(0), widened.flt(exact), exact.flt(widened))
}

pub(crate) fn to_half(mode: RoundMode, x: Expr<'_>) -> Expr<'_> {
    let nearest = x.unary(Alu::F32ToF16);
    narrowed(mode, nearest, nearest.unary(Alu::F16ToF32), x)
}

pub(crate) fn to_single(mode: RoundMode, x: Expr<'_>) -> Expr<'_> {
    let nearest = x.unary(Alu::F64ToF32);
    narrowed(mode, nearest, nearest.unary(Alu::F32ToF64), x)
}

pub(crate) fn ldexp<'b>(mode: RoundMode, x: Expr<'b>, power: Expr<'b>) -> Expr<'b> {
    let nearest = x.ldexp(power);
    narrowed(mode, nearest, nearest.ldexp(power.like(0) - power.smax(-i32::MAX)), x)
}

/// The sum, and what it lacks.
fn two_sum<'b>(x: Expr<'b>, y: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let sum = x.fadd(y);
    let part = sum.fsub(x);
    (sum, x.fsub(sum.fsub(part)).fadd(y.fsub(part)))
}

/// `x * y + z`, rounded once.
pub(crate) fn fma<'b>(mode: RoundMode, x: Expr<'b>, y: Expr<'b>, z: Expr<'b>) -> Expr<'b> {
    let nearest = match mode {
        RoundMode::NearestEven => return x.fma(y, z),
        // That way an exact sum of zero is negative.
        RoundMode::Down => x.fneg().fma(y, z.fneg()).fneg(),
        _ => x.fma(y, z),
    };
    // Scale the larger term to about 1. One that is far smaller then only has to keep its sign.
    let [(x_digits, x_power), (y_digits, y_power), (z_digits, z_power)] = [x, y, z].map(split);
    let product_power = x_power + y_power;
    let scale = product_power.smax(z_power).unless(z.feq(0.0), product_power);
    let least = if x.ty() == Type::B64 { -200 } else { -70 };
    let scaled = |digits: Expr<'b>, power: Expr<'b>| digits.ldexp((power - scale).smax(least));
    let (factor, addend) = (scaled(x_digits, product_power), scaled(z_digits, z_power));
    let product = factor.fmul(y_digits);
    let (middle, low) = two_sum(factor.fma(y_digits, product.fneg()), addend);
    let (high, middle) = two_sum(product, middle);
    let error = high.fsub(nearest.ldexp(scale.like(0) - scale)).fadd(middle).fadd(low);
    // Infinite operands make the error a NaN.
    let is_inexact = !x.feq(0.0) & !y.feq(0.0);
    corrected(
        mode,
        nearest,
        nearest.slt(0),
        is_inexact & error.like(0).flt(error),
        is_inexact & error.flt(0),
    )
}

pub(crate) fn add<'b>(mode: RoundMode, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    if mode == RoundMode::NearestEven { x.fadd(y) } else { fma(mode, x, x.like(1.0), y) }
}

pub(crate) fn subtract<'b>(mode: RoundMode, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    if mode == RoundMode::NearestEven { x.fsub(y) } else { add(mode, x, y.fneg()) }
}

pub(crate) fn multiply<'b>(mode: RoundMode, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    match mode {
        RoundMode::NearestEven => x.fmul(y),
        // Each adds the zero that leaves the sign of a zero product alone.
        RoundMode::Down => fma(mode, x, y, x.like(0.0)),
        _ => fma(mode, x, y, x.like(-0.0)),
    }
}

pub(crate) fn divide<'b>(mode: RoundMode, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let nearest = x.fdiv(y);
    if mode == RoundMode::NearestEven {
        return nearest;
    }
    // On their digits alone, the remainder can neither overflow nor underflow.
    let [(x_digits, x_power), (y_digits, y_power)] = [x, y].map(split);
    let remainder = nearest.ldexp(y_power - x_power).fneg().fma(y_digits, x_digits) ^ y.sign();
    corrected(mode, nearest, nearest.slt(0), remainder.like(0).flt(remainder), remainder.flt(0))
}
