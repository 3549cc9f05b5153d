//! Texels: their formats, which only a descriptor tells, and reading and writing their channels.

use amd_common::image::{LAYOUTS, Number};
use wave_ir::{Access, Alu, Builder, Expr, Op, Space, Type, Width};

#[derive(Clone, Copy)]
pub(super) struct TexelFormat<'b> {
    /// It is 0 for a format that is not supported.
    pub channels: Expr<'b>,
    channel_bytes: Expr<'b>,
    number: Expr<'b>,
    /// See [`SELECT`](amd_common::image::fields::SELECT).
    select: [Expr<'b>; 4],
}

impl<'b> TexelFormat<'b> {
    pub fn gfx9(code: Expr<'b>, number: Expr<'b>, select: [Expr<'b>; 4]) -> Self {
        Self::among(
            code.builder(),
            select,
            LAYOUTS.map(|layout| (code.equals(layout.gfx9), number)),
        )
    }

    pub fn unified(generation: u8, code: Expr<'b>, select: [Expr<'b>; 4]) -> Self {
        let cases = LAYOUTS.map(|layout| {
            let number = code - layout.unified(generation) + Number::Unsigned as u32;
            let (least, most) = (
                if layout.channel_bytes == 4 { 4 } else { 0 },
                if layout.channel_bytes == 1 { 5 } else { 6 },
            );
            let is_srgb = code.equals(layout.unified_srgb(generation).unwrap_or(u32::MAX));
            let known = number
                .unless(number.equals(6), Number::Float as u32)
                .unless(is_srgb, Number::Srgb as u32);
            ((number - least).ult(most + 1 - least) | is_srgb, known)
        });
        Self::among(code.builder(), select, cases)
    }

    /// `cases` has for each of the layouts whether it is that one, and then the number.
    fn among(
        b: &'b Builder,
        select: [Expr<'b>; 4],
        cases: [(Expr<'b>, Expr<'b>); LAYOUTS.len()],
    ) -> Self {
        let none = Self { channels: b.b32(0), channel_bytes: b.b32(1), number: b.b32(0), select };
        let found =
            LAYOUTS.into_iter().zip(cases).fold(none, |other, (layout, (is_it, number))| Self {
                channels: other.channels.unless(is_it, layout.channels),
                channel_bytes: other.channel_bytes.unless(is_it, layout.channel_bytes),
                number: is_it.select(number, other.number),
                select,
            });
        use Number::*;
        Self {
            channels: found
                .is_any([Unorm, Snorm, Unsigned, Signed, Float, Srgb])
                .select(found.channels, 0),
            ..found
        }
    }

    pub fn bytes(self) -> Expr<'b> {
        self.channels * self.channel_bytes
    }

    pub fn is_integer(self) -> Expr<'b> {
        self.is_any([Number::Unsigned, Number::Signed])
    }

    /// The integer in the lower half of a word.
    pub fn widen_integer(self, half: Expr<'b>) -> Expr<'b> {
        self.is_any([Number::Signed]).select(half.sign_extend(16), half & 0xffff)
    }

    fn is_any<const N: usize>(self, numbers: [Number; N]) -> Expr<'b> {
        let set = numbers.into_iter().map(|number| 1u32 << number as u32).sum();
        (self.number.builder().b32(set) >> self.number & 1).is_nonzero()
    }

    /// The bits of a word that a channel does not fill, whether it has a sign, and its greatest value as a float.
    fn range(self) -> (Expr<'b>, Expr<'b>, Expr<'b>) {
        let (b, is_signed) = (self.number.builder(), self.is_any([Number::Snorm, Number::Signed]));
        let spare = b.b32(32) - self.channel_bytes * 8;
        (spare, is_signed, (b.b32(u32::MAX) >> (spare + is_signed.to_bit())).unary(Alu::U32ToF32))
    }

    /// Result `component` of the texel at `address`. In the lanes outside `mask`, every channel is zero.
    pub fn read(
        self,
        component: usize,
        mask: Expr<'b>,
        address: Expr<'b>,
        access: Access,
    ) -> Expr<'b> {
        let (b, source) = (mask.builder(), self.select[component]);
        let channel = source - 4;
        // Whatever its size, a channel lies in one aligned word, which is as safe to read as the channel is.
        let (place, mask) =
            (address + (channel * self.channel_bytes).zext(), mask & channel.ult(self.channels));
        let word = mask.select(b.inst(Op::Load(access), Type::B32, &[mask, place & !3u64]), 0);
        let (spare, is_signed, greatest) = self.range();
        let top = (word >> ((place.lo() & 3) * 8)) << spare;
        let bits = is_signed.select(top.ashr(spare), top >> spare);
        let fraction = bits.unary(Alu::I32ToF32).fdiv(greatest).fmax(-1.0);
        let curve = power(fraction.fadd(0.055).fdiv(1.055), 2.4)
            .unless(fraction.fle(0.04045), fraction.fdiv(12.92));
        let fraction = fraction.unless(self.is_any([Number::Srgb]) & channel.ult(3), curve);
        let float = bits.unless(self.channel_bytes.equals(2), bits.unary(Alu::F16ToF32));
        let value =
            fraction.unless(self.is_any([Number::Float]), float).unless(self.is_integer(), bits);
        value.unless(source.equals(1), self.is_integer().select(b.b32(1), 1.0))
    }

    /// Writes each channel that the texel has.
    pub fn write(self, values: [Expr<'b>; 4], mask: Expr<'b>, address: Expr<'b>, pc: u32) {
        let (b, (spare, is_signed, greatest)) = (mask.builder(), self.range());
        for (channel, value) in (0..).zip(values) {
            let curve = power(value, 1.0 / 2.4)
                .fma(1.055, -0.055)
                .unless(value.fle(0.003_130_8), value.fmul(12.92));
            let fraction = value
                .unless(self.is_any([Number::Srgb]) & b.bool(channel < 3), curve)
                .unless(value.is_nan(), 0);
            let fraction = fraction.fmax(is_signed.select(b.b32((-1f32).to_bits()), 0)).fmin(1.0);
            let normalised = fraction.fmul(greatest).unary(Alu::RoundEven).unary(Alu::FToI32);
            let most = b.b32(u32::MAX) >> (spare + is_signed.to_bit());
            let integer = is_signed.select(value.smin(most).smax(!most), value.umin(most));
            let float = value.unless(self.channel_bytes.equals(2), value.unary(Alu::F32ToF16));
            let bits = normalised
                .unless(self.is_any([Number::Float]), float)
                .unless(self.is_integer(), integer);
            for width in [Width::B8, Width::B16, Width::B32] {
                let mask = mask
                    & b.b32(channel).ult(self.channels)
                    & self.channel_bytes.equals(width.bytes());
                let access =
                    Access { space: Space::Global, width, coherent: false, half: None, pc };
                b.effect(Op::Store(access), &[mask, address + channel * width.bytes(), bits]);
            }
        }
    }
}

fn power(base: Expr<'_>, exponent: f64) -> Expr<'_> {
    base.unary(Alu::Log2).fmul(exponent).unary(Alu::Exp2)
}
