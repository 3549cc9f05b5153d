//! Integer operations that scalar and vector instructions share.

use wave_ir::{Alu, Expr};

use crate::format::Format;

/// The bitwise operation with this name.
pub(crate) fn logic<'b>(name: &str, x: Expr<'b>, y: Expr<'b>) -> Option<Expr<'b>> {
    Some(match name {
        "and" => x & y,
        "or" => x | y,
        "xor" => x ^ y,
        "nand" => !(x & y),
        "nor" => !(x | y),
        "xnor" => !(x ^ y),
        "andn1" => !x & y,
        "andn2" => x & !y,
        "orn1" => !x | y,
        "orn2" => x | !y,
        _ => return None,
    })
}

/// The shift with this name.
pub(crate) fn shift(name: &str) -> Option<Alu> {
    [("lshl", Alu::Shl), ("lshr", Alu::Lshr), ("ashr", Alu::Ashr)]
        .into_iter()
        .find(|op| op.0 == name)
        .map(|op| op.1)
}

/// The sum with a carry in, and the carry out.
pub(crate) fn add_with_carry<'b>(
    x: Expr<'b>,
    y: Expr<'b>,
    carry: Expr<'b>,
) -> (Expr<'b>, Expr<'b>) {
    (x + y + carry.to_bit(), x.carry(y) | (x + y).carry(carry.to_bit()))
}

/// The difference with a borrow in, and the borrow out.
pub(crate) fn subtract_with_borrow<'b>(
    x: Expr<'b>,
    y: Expr<'b>,
    borrow: Expr<'b>,
) -> (Expr<'b>, Expr<'b>) {
    (x - y - borrow.to_bit(), x.ult(y) | (x - y).ult(borrow.to_bit()))
}

/// `x + y` or `x - y` as `op` says, and whether that overflows as a signed number.
pub(crate) fn with_signed_overflow<'b>(op: Alu, x: Expr<'b>, y: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let result = x.binary(op, y);
    let signs_allow_it = if op == Alu::Add { !(x ^ y) } else { x ^ y };
    (result, (signs_allow_it & (x ^ result)).slt(0))
}

/// The lowest `width` bits set, for a width below that of `like`.
pub(crate) fn low_mask<'b>(like: Expr<'b>, width: Expr<'b>) -> Expr<'b> {
    (like.like(1) << width) - 1
}

/// The field of `width` bits at `offset`, extended as `format` says. The width is less than the format's.
pub(crate) fn extract<'b>(
    format: Format,
    value: Expr<'b>,
    offset: Expr<'b>,
    width: Expr<'b>,
) -> Expr<'b> {
    if !format.is_signed() {
        return (value >> offset) & low_mask(value, width);
    }
    let spare = width.like(format.bits) - width;
    (value.ashr(offset) << spare).ashr(spare).unless(width.equals(0), 0)
}

/// How many zeroes `op` counts in `value`, or -1 if it has no bit set.
pub(crate) fn find_bit(op: Alu, value: Expr<'_>) -> Expr<'_> {
    value.unary(op).unless(value.equals(0), -1)
}

/// How many leading bits equal the sign, or -1 if all do.
pub(crate) fn find_sign_change(value: Expr<'_>) -> Expr<'_> {
    find_bit(Alu::Clz, value ^ value.ashr(value.ty().bits() - 1))
}

pub(crate) fn multiply_high<'b>(format: Format, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    x.binary(if format.is_signed() { Alu::MulHiS } else { Alu::MulHiU }, y)
}

/// Two 16-bit values in one word.
pub(crate) fn pack_halves<'b>(low: Expr<'b>, high: Expr<'b>) -> Expr<'b> {
    (low & 0xffff) | (high << 16)
}

/// The `width` bits from `offset` on in a run of words, with junk above them.
pub(crate) fn packed_field<'b>(words: &[Expr<'b>], offset: u32, width: u32) -> Expr<'b> {
    let (word, shift) = (offset as usize / 32, offset % 32);
    let low = words[word] >> shift;
    if shift + width > 32 { low | (words[word + 1] << (32 - shift)) } else { low }
}

/// One step of the hardware's pseudo-random generator.
pub(crate) fn next_random(state: Expr<'_>) -> Expr<'_> {
    (state << 1) ^ (state.ashr(31) & 197)
}

/// `x + y` or `x - y` in 32 bits, or the nearest number that fits.
pub(crate) fn saturating<'b>(op: Alu, format: Format, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    if format.is_signed() {
        let (result, overflows) = with_signed_overflow(op, x, y);
        return result.unless(overflows, x.ashr(31) ^ i32::MAX);
    }
    if op == Alu::Add { x + y.umin(!x) } else { x - y.umin(x) }
}
