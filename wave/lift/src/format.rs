//! The number formats that instruction names end in.

use wave_ir::{Expr, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Float,
    /// The upper half of an `f32`.
    Brain,
    Signed,
    /// Also plain bits.
    Unsigned,
}

/// Such as `f32`, `i16`, `u24` or `b64`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    pub(crate) kind: Kind,
    pub(crate) bits: u32,
}

impl Format {
    pub(crate) const BF16: Format = Format { kind: Kind::Brain, bits: 16 };
    pub(crate) const F16: Format = Format { kind: Kind::Float, bits: 16 };
    pub(crate) const F32: Format = Format { kind: Kind::Float, bits: 32 };
    pub(crate) const F64: Format = Format { kind: Kind::Float, bits: 64 };
    pub(crate) const I16: Format = Format { kind: Kind::Signed, bits: 16 };
    pub(crate) const I32: Format = Format { kind: Kind::Signed, bits: 32 };
    pub(crate) const U8: Format = Format { kind: Kind::Unsigned, bits: 8 };
    pub(crate) const U32: Format = Format { kind: Kind::Unsigned, bits: 32 };

    pub(crate) fn parse(word: &str) -> Option<Format> {
        if word == "bf16" {
            return Some(Format::BF16);
        }
        let (letter, digits) = word.split_at_checked(1)?;
        let kind = match letter {
            "f" => Kind::Float,
            "i" => Kind::Signed,
            "u" | "b" => Kind::Unsigned,
            _ => return None,
        };
        Some(Format { kind, bits: digits.parse().ok().filter(|bits| (1..=64).contains(bits))? })
    }

    /// A name without its last word, and the format that the word names.
    pub(crate) fn split(name: &str) -> Option<(&str, Format)> {
        let (stem, word) = name.rsplit_once('_')?;
        Some((stem, Format::parse(word)?))
    }

    pub(crate) fn ty(self) -> Type {
        if self.bits == 64 { Type::B64 } else { Type::B32 }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::Brain)
    }

    pub(crate) fn is_signed(self) -> bool {
        self.kind == Kind::Signed
    }

    /// The same kind in another width.
    pub(crate) fn with_bits(self, bits: u32) -> Format {
        Format { bits, kind: if self.is_float() { Kind::Float } else { self.kind } }
    }

    /// An integer of this format in the low bits of `value`, extended to all of them.
    pub(crate) fn extend(self, value: Expr<'_>) -> Expr<'_> {
        if self.is_signed() { value.sign_extend(self.bits) } else { value.field(0, self.bits) }
    }

    /// The nearest integer of this format to the signed `value`, which is wider.
    pub(crate) fn saturate(self, value: Expr<'_>) -> Expr<'_> {
        let limit = 1i64 << (self.bits - u32::from(self.is_signed()));
        value.smax(if self.is_signed() { -limit } else { 0 }).smin(limit - 1)
    }

    pub(crate) fn min<'b>(self, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
        match self.kind {
            Kind::Float | Kind::Brain => x.fmin(y),
            Kind::Signed => x.smin(y),
            Kind::Unsigned => x.umin(y),
        }
    }

    pub(crate) fn max<'b>(self, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
        match self.kind {
            Kind::Float | Kind::Brain => x.fmax(y),
            Kind::Signed => x.smax(y),
            Kind::Unsigned => x.umax(y),
        }
    }

    /// The comparison that an instruction's name spells as `relation`.
    pub(crate) fn compare<'b>(self, relation: &str, x: Expr<'b>, y: Expr<'b>) -> Option<Expr<'b>> {
        let less = |x: Expr<'b>, y| match self.kind {
            Kind::Float | Kind::Brain => x.flt(y),
            Kind::Signed => x.slt(y),
            Kind::Unsigned => x.ult(y),
        };
        let at_most = |x: Expr<'b>, y| if self.is_float() { x.fle(y) } else { !less(y, x) };
        Some(match relation {
            "f" | "t" | "tru" => x.builder().bool(relation != "f"),
            "lt" => less(x, y),
            "gt" => less(y, x),
            "le" => at_most(x, y),
            "ge" => at_most(y, x),
            "eq" if self.is_float() => x.feq(y),
            "eq" => x.equals(y),
            "lg" if self.is_float() => less(x, y) | less(y, x),
            "lg" | "ne" => !x.equals(y),
            "u" => x.binary(wave_ir::Alu::FUnordered, y),
            "o" => !x.binary(wave_ir::Alu::FUnordered, y),
            _ => !self.compare(relation.strip_prefix('n')?, x, y)?,
        })
    }
}
