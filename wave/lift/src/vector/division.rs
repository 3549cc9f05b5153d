//! The three steps that compilers wrap round a Newton iteration to divide.

use wave_ir::{Expr, Type};

use super::Valu;
use super::float::exponent;
use crate::format::Format;
use crate::rounding;

/// The exponent's bias, the power by which operands are scaled, and the quotient's exponent from which they are.
fn limits(ty: Type) -> (i32, i32, i32) {
    if ty == Type::B64 { (1023, 128, 768) } else { (127, 64, 96) }
}

/// `x`, which is one of the other two, scaled so that the iteration meets no denormal; and whether the quotient is.
fn scale<'b>(x: Expr<'b>, denominator: Expr<'b>, numerator: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let (_, power, huge) = limits(x.ty());
    let is_tiny = |x: Expr<'b>| exponent(x).equals(0);
    let [up, down] = [power, -power].map(|power| x.fmul(2f64.powi(power)));
    let (yes, no) = (x.builder().bool(true), x.builder().bool(false));
    let tiny_reciprocal = is_tiny(x.like(1.0).fdiv(denominator));
    let tiny_quotient = is_tiny(numerator.fdiv(denominator));
    // The first case that applies decides.
    let cases = [
        (denominator.feq(0.0) | numerator.feq(0.0), x.like(f64::NAN), no),
        (
            !(exponent(numerator) - exponent(denominator)).slt(huge),
            x.equals(denominator).select(up, x),
            yes,
        ),
        (is_tiny(denominator), up, no),
        (tiny_reciprocal & tiny_quotient, x.equals(denominator).select(down, x), yes),
        (tiny_reciprocal, down, no),
        (tiny_quotient, x.equals(numerator).select(up, x), yes),
        (exponent(numerator).ult(if x.ty() == Type::B64 { 54 } else { 24 }), up, no),
    ];
    cases.into_iter().rev().fold((x, no), |(value, flag), (applies, scaled, is_scaled)| {
        (applies.select(scaled, value), applies.select(is_scaled, flag))
    })
}

impl<'b> Valu<'_, 'b> {
    pub(super) fn division_step(&mut self, step: &str, format: Format) -> Option<()> {
        let [x, y, z] = [self.source(0, format)?, self.source(1, format)?, self.source(2, format)?];
        match step {
            "scale" => {
                let (value, is_scaled) = scale(x, y, z);
                self.write(format.bits, value)?;
                self.write_mask(self.operands.sdst?, is_scaled)
            }
            "fmas" => {
                let (bias, power, _) = limits(format.ty());
                let is_scaled = self.wave.read_mask(crate::wave::VCC)?.within(self.exec);
                let (up, down) = (2f64.powi(power), 2f64.powi(-power));
                // Scaling down may give a denormal. To round only once, set aside what `z` alone would lose.
                let head = z.fmul(down);
                let small = x.fma(y, head.fma(-up, z)).fma(down, head);
                let scaled = exponent(z).ult(bias + 1).select(small, x.fma(y, z).fmul(up));
                let quotient = self.rounded(format, is_scaled.select(scaled, x.fma(y, z)));
                self.wave.quotients.insert(quotient.value());
                self.write(format.bits, quotient)
            }
            "fixup" | "fixup_legacy" => {
                self.keeps_other_half &= step == "fixup";
                let exact = rounding::divide(self.rounding(format), z, y);
                // The whole sequence exists to give the correctly rounded quotient, and without it the rest is dead.
                let estimate = self.plain_source(0, format)?;
                if self.wave.quotients.contains(&estimate.value()) {
                    return self.result(format, exact);
                }
                let is_ordinary = |x: Expr<'b>| x.fabs().flt(f64::INFINITY) & !x.feq(0.0);
                let applies = is_ordinary(y) & is_ordinary(z) & is_ordinary(exact);
                self.result(format, applies.select(x.fabs() | exact.sign(), exact))
            }
            _ => None,
        }
    }
}
