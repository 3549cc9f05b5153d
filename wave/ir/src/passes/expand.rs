//! The definition of each compound operation, in primitive ones.
//!
//! The polynomials are minimax fits. Since interpreter and JIT run the same expansion, they agree to the bit.

use std::f64::consts::{LOG2_E, TAU};

use crate::{Alu, Builder, Expr, Function, Op, Type};

/// Replaces every compound operation by its definition.
pub fn expand(function: Function) -> Function {
    expand_where(function, |_| true)
}

/// Replaces the compound operations that are `chosen` by their definitions.
pub fn expand_where(function: Function, chosen: impl Fn(Alu) -> bool) -> Function {
    if !function.contains(|op| matches!(op, Op::Alu(op) if op.is_compound() && chosen(op))) {
        return function;
    }
    let b = Builder::edit(&function);
    for value in function.values() {
        let Op::Alu(op) = function[value].op else { continue };
        let args = b.get(value).args();
        let x = args[0];
        b.place_at(value);
        let definition = match op {
            _ if !chosen(op) => continue,
            Alu::FMin | Alu::FMax => min_or_max(op == Alu::FMin, x, args[1]),
            Alu::Ldexp => ldexp(x, args[1]),
            Alu::HalfFma => half_fma([x, args[1], args[2]].map(|half| half.unary(Alu::F16ToF32))),
            Alu::Rcp => x.like(1.0).fdiv(x.flush_denormal()).flush_denormal(),
            Alu::Rsq => rsq(x),
            Alu::SqrtApprox => x.flush_denormal().unary(Alu::Sqrt),
            Alu::Exp2 => exp2(x),
            Alu::Log2 => log2(x),
            Alu::Sin | Alu::Cos => sin_or_cos(op == Alu::Sin, x),
            _ => continue,
        };
        b.replace(value, definition);
    }
    b.finish()
}

fn min_or_max<'b>(is_min: bool, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let better = if is_min { x.flt(y) } else { y.flt(x) }.select(x, y);
    // Against a number other than zero, that is all there is to it.
    if y.like(0.0).flt(y.fabs()).constant() == Some(1) {
        return better;
    }
    // Equal operands differ at most in the sign of a zero.
    better.unless(x.feq(y), if is_min { x | y } else { x & y }).unless(y.is_nan(), x)
}

fn ldexp<'b>(x: Expr<'b>, exponent: Expr<'b>) -> Expr<'b> {
    let (mantissa_bits, bias) = if x.ty() == Type::B64 { (52, 1023) } else { (23, 127) };
    let power = |exponent: Expr<'b>| {
        let biased = exponent + bias;
        (if x.ty() == Type::B64 { biased.zext() } else { biased }) << mantissa_bits
    };
    let is_normal = |exponent: Expr<'_>| {
        exponent.constant().is_some_and(|bits| (1 - bias..=bias).contains(&(bits as i32)))
    };
    if is_normal(exponent) || exponent.ones() <= bias as u64 {
        return x.fmul(power(exponent));
    }
    if let Some([condition, if_set, if_clear]) = exponent.operands_of(Alu::Select)
        && is_normal(if_set)
        && is_normal(if_clear)
    {
        return x.fmul(condition.select(power(if_set), power(if_clear)));
    }
    // The largest step comes last. An earlier one can then only round where the result is zero anyway.
    let step = |rest: Expr<'b>| rest.smax(1 - bias).smin(bias);
    let last = step(exponent);
    let middle = step(exponent - last);
    let first = step(exponent - last - middle);
    x.fmul(power(first)).fmul(power(middle)).fmul(power(last))
}

/// The product is exact in `f32`. Rounding the sum to odd there makes the second rounding harmless.
fn half_fma([x, y, addend]: [Expr<'_>; 3]) -> Expr<'_> {
    let product = x.fmul(y);
    let sum = product.fadd(addend);
    let addend_part = sum.fsub(product);
    let error = product.fsub(sum.fsub(addend_part)).fadd(addend.fsub(addend_part));
    let toward_zero = sum - ((sum ^ error) >> 31);
    sum.unless(error.like(0.0).flt(error.fabs()), toward_zero | 1).unary(Alu::F32ToF16)
}

/// Taking the root last halves the first rounding error.
fn rsq(x: Expr<'_>) -> Expr<'_> {
    let least = x.like(f64::from(f32::MIN_POSITIVE));
    // A reciprocal could be a denormal, and short of digits. Four times it overflows only for the least normal number.
    let (quotient, most) = (x.like(4.0).fdiv(x), x.like(f64::from(f32::MAX)));
    let root = quotient.unless(most.flt(quotient), most).unary(Alu::Sqrt).fmul(0.5);
    let nan_if_negative = x.fle(least.fneg()).select(x.like(-1), 0);
    root.unless(x.flt(least), x.sign() | f64::INFINITY | nan_if_negative)
}

/// Horner's rule, from the highest coefficient.
fn polynomial<'b>(x: Expr<'b>, coefficients: &[f64]) -> Expr<'b> {
    coefficients[1..]
        .iter()
        .fold(x.like(coefficients[0]), |sum, &coefficient| sum.fma(x, coefficient))
}

fn exp2(x: Expr<'_>) -> Expr<'_> {
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f64 = 12_582_912.0;
    const FIT: [f64; 7] =
        [1.53533606e-4, 1.33988749e-3, 9.61843737e-3, 5.55033247e-2, 0.240226479, 0.693147203, 1.0];
    let rounded = x.fadd(ROUNDER);
    let result = polynomial(x.fsub(rounded.fsub(ROUNDER)), &FIT) + (rounded << 23);
    x.flt(128.0).select(result, x.fadd(f64::INFINITY)).unless(x.flt(-126.0), 0)
}

fn log2(x: Expr<'_>) -> Expr<'_> {
    const SQRT_HALF: u32 = 0x3f35_04f3;
    // Of log2(1 + f) / f, less the nearest `f32` to log2(e).
    const FIT: [f64; 10] = [
        -0.112973356,
        0.187825904,
        -0.190612891,
        0.204296164,
        -0.23963657,
        0.288585262,
        -0.360696425,
        0.480897901,
        -0.721347352,
        2.02203807e-8,
    ];
    let exponent = (x - SQRT_HALF).ashr(23);
    let fraction = (x - (exponent << 23)).fsub(1.0);
    let whole = exponent.unary(Alu::I32ToF32);
    // The leading term goes in with what its rounding lost, since it may cancel most of the exponent.
    let leading = fraction.fma(LOG2_E, whole);
    let lost = fraction.fma(LOG2_E, whole.fsub(leading));
    let result = leading.fadd(polynomial(fraction, &FIT).fma(fraction, lost));
    let result = x.flt(f64::INFINITY).select(result, x).unless(x.flt(0.0), f64::NAN);
    result.unless(x.fabs().flt(f64::from(f32::MIN_POSITIVE)), f64::NEG_INFINITY)
}

fn sin_or_cos(is_sin: bool, turns: Expr<'_>) -> Expr<'_> {
    // Of sin(2 pi t) / t in t squared, less the nearest `f32` to 2 pi. The peak is exactly 1, and is never passed.
    const FIT: [f64; 5] = [39.7656174, -76.5813964, 81.6024851, -41.3416807, -2.01657209e-7];
    let whole = turns.unary(Alu::RoundEven);
    let part = turns.fsub(whole);
    let size = part.fabs();
    let quarter = if is_sin {
        let folded =
            size.unless(size.like(0.25).flt(size), size.like(0.5).fsub(size)) | part.sign();
        folded.unless(turns.feq(0.0), turns)
    } else {
        size.like(0.25).fsub(size)
    };
    let magnitude = quarter.fabs();
    magnitude.fma(TAU, polynomial(quarter.fmul(quarter), &FIT).fmul(magnitude)) | quarter.sign()
}
