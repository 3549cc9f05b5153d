//! Matrix multiply-adds: MFMA, WMMA and their sparse kin.
//!
//! Each becomes one [`Product`]. What that lacks, such as a rare format, a broadcast or a scale, is done to the factors first.

use wave_decode::{Generation, Isa, Mfma, Operand};
use wave_ir::{Alu, Element, Expr, Op, Product, Type};

use super::Valu;
use super::float::{flushed, with_sign_modifiers};
use crate::bits::{self, pack_halves, packed_field};
use crate::format::Format;
use crate::small_float::{SmallFloat, to_bf16};

/// The format of a factor.
#[derive(Clone, Copy)]
enum Digits {
    Plain(Format),
    /// An `f32` of which only ten bits of the fraction count.
    Xf32,
    Small(SmallFloat),
}

impl Digits {
    fn bits(self) -> u32 {
        match self {
            Digits::Plain(format) => format.bits,
            Digits::Xf32 => 32,
            Digits::Small(format) => format.bits,
        }
    }

    /// The same format in the IR, if it has it.
    fn element(self) -> Option<Element> {
        let Digits::Plain(format) = self else { return None };
        match format {
            Format::F16 => Some(Element::F16),
            Format::BF16 => Some(Element::Bf16),
            Format::F32 => Some(Element::F32),
            Format::F64 => Some(Element::F64),
            _ => (format.bits == 8).then(|| byte_element(format)),
        }
    }

    /// The first `count` elements of `words`, each as an `f32` or an `i32`.
    fn unpack<'b>(self, words: &[Expr<'b>], count: u32) -> Vec<Expr<'b>> {
        let fields = (0..count).map(|k| packed_field(words, k * self.bits(), self.bits()));
        let widen = |x: Expr<'b>| match self {
            Digits::Plain(Format::F16) => x.unary(Alu::F16ToF32),
            Digits::Plain(Format::BF16) => x << 16,
            Digits::Plain(format) => format.extend(x),
            Digits::Xf32 => x & !0x1fff,
            Digits::Small(format) => format.widen(x),
        };
        fields.map(widen).collect()
    }
}

/// The bytes that hold integers of `format`.
fn byte_element(format: Format) -> Element {
    if format.is_signed() { Element::I8 } else { Element::U8 }
}

/// An instruction's shape: what its name says, and how that is spread over the wave.
struct Shape {
    total: Format,
    factors: [Digits; 2],
    is_sparse: bool,
    /// See [`Product`] for these four.
    side: u32,
    blocks: u32,
    parts: u32,
    turn: u32,
    /// How many elements of B a lane has.
    run: u32,
}

/// The lane whose part of B stands in for that of `lane`.
fn lane_of_b(lane: Expr<'_>, pattern: u8) -> Expr<'_> {
    match pattern {
        0 => lane,
        1 => lane & 31,
        2 => lane | 32,
        3 => (lane + 16) & 63,
        _ => (lane & 15) | (u32::from(pattern - 4) * 16),
    }
}

/// `lane` with the field of `width` bits at `offset` and the one above it changing places.
fn with_fields_swapped(lane: Expr<'_>, offset: u32, width: u32) -> Expr<'_> {
    let difference = (lane ^ (lane >> width)).field(offset, width);
    lane ^ (difference << offset) ^ (difference << (offset + width))
}

fn shuffled<'b>(values: &[Expr<'b>], lane: Expr<'b>) -> Vec<Expr<'b>> {
    let shuffle = |value: &Expr<'b>| match value.ty() {
        Type::B64 => value.lo().shuffle(lane).pack(value.hi().shuffle(lane)),
        _ => value.shuffle(lane),
    };
    values.iter().map(shuffle).collect()
}

/// The dense row for a sparse one. Of each four columns it has two, and two bits of `indices` say which each is.
fn spread<'b>(elements: &[Expr<'b>], indices: Expr<'b>, is_float: bool) -> Vec<Expr<'b>> {
    let absent = indices.like(if is_float { Product::HOLE } else { 0 });
    let column = |k: u32| {
        [k / 4 * 2, k / 4 * 2 + 1].into_iter().fold(absent, |other, position| {
            let x = elements[position as usize];
            let x = if is_float { x.unless(x.is_nan(), f64::NAN) } else { x };
            indices.field(2 * position, 2).equals(k % 4).select(x, other)
        })
    };
    (0..2 * elements.len() as u32).map(column).collect()
}

impl<'b> Valu<'_, 'b> {
    /// Lifts the instruction whose name is `v_`, its `family`, and `name`. It ignores EXEC.
    pub(super) fn matrix(&mut self, family: &str, name: &str) -> Option<()> {
        let shape = self.shape(family, name.trim_start_matches("scale_"))?;
        let (isa, lane, wave_size) =
            (self.wave.program.isa, self.wave.lane_id(), self.b.wave_size());
        let (elements, mut a, b) = self.factors(&shape)?;
        // The groups of two instructions take their turns in another order than the IR's.
        if (isa.generation(), wave_size) == (Generation::Gfx12, 64) {
            a = shuffled(&a, with_fields_swapped(lane, 2, 1));
        }
        let home = if shape.total == Format::F64 && shape.side == 4 {
            with_fields_swapped(lane, 2, 2)
        } else {
            lane
        };

        let [side, blocks, parts, turn, words] =
            [shape.side, shape.blocks, shape.parts, shape.turn, a.len() as u32]
                .map(|count| count as u8);
        let has_holes = shape.is_sparse && shape.total.is_float();
        let product = Product { elements, side, blocks, parts, words, turn, has_holes };
        let addends: Vec<_> = (0..product.items(wave_size))
            .map(|item| self.addend(&shape, item))
            .collect::<Option<_>>()?;
        let (is_widened, saturates) =
            (product.ty() != shape.total.ty(), self.operands.clamp && !shape.total.is_float());
        let flush = |x| if self.flushes_sums(&shape) { flushed(shape.total, x) } else { x };
        let start = |&x: &Expr<'b>| match () {
            _ if saturates => x.like(0),
            _ if is_widened => x.unary(Alu::F32ToF64),
            _ => flush(x),
        };
        let c = shuffled(&addends.iter().map(start).collect::<Vec<_>>(), home);

        let name = self.b.inst(Op::Product(product), Type::B32, &[a, b, c].concat());
        let items: Vec<_> = (0..addends.len() as u8)
            .map(|item| self.b.inst(Op::Item(item), product.ty(), &[name]))
            .collect();
        let finish = |(x, addend): (Expr<'b>, Expr<'b>)| match shape.total {
            _ if saturates => bits::saturating(Alu::Add, shape.total, addend, x),
            _ if is_widened => x.unary(Alu::F64ToF32),
            Format::F16 => x.unary(Alu::F32ToF16),
            Format::BF16 => to_bf16(x),
            _ => flush(x),
        };
        let results: Vec<_> = shuffled(&items, home).into_iter().zip(addends).map(finish).collect();
        self.write_matrix(shape.total, &results)
    }

    /// From such as `f32_32x32x4bf16_1k`, `f32_16x16x32_bf8_fp8` or `i32_16x16x16_iu8`.
    fn shape(&self, family: &str, name: &str) -> Option<Shape> {
        let (total, rest) = name.split_once('_')?;
        let (side, rest) = rest.split_once('x')?;
        let (_, rest) = rest.split_once('x')?;
        let (depth, formats) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (total, side, depth) =
            (Format::parse(total)?, side.parse::<u32>().ok()?, depth.parse::<u32>().ok()?);

        let (isa, Mfma { cbsz, blgp, .. }) = (self.wave.program.isa, self.operands.mfma);
        let digits = |index: usize| {
            let mut words = formats.split('_').filter(|word| word.starts_with(char::is_alphabetic));
            let word = match if index == 0 { words.next() } else { words.next_back() }? {
                "xf32" => return Some(Digits::Xf32),
                "f8f6f4" => {
                    ["fp8", "bf8", "fp6", "bf6", "fp4"].get(usize::from([cbsz, blgp][index]))?
                }
                word => word,
            };
            SmallFloat::parse(word, isa)
                .map(Digits::Small)
                .or_else(|| self.factor_format(index, word).map(Digits::Plain))
        };
        let (factors, is_sparse) = ([digits(0)?, digits(1)?], family.starts_with('s'));

        let (Operand::Vector(result) | Operand::Accumulator(result)) = self.operands.dst? else {
            return None;
        };
        let groups = self.b.wave_size() / side;
        let (blocks, parts, turn) = match isa.generation() {
            // Every group has the whole of both factors.
            Generation::Gfx11 => (1, 1, 1),
            // A group has no less than a word of A.
            Generation::Gfx12 => (
                1,
                groups.min((depth * factors[0].bits() / 32) >> u32::from(is_sparse)),
                16 / groups,
            ),
            _ => {
                let blocks = u32::from(result.count) * 32 / total.bits * groups / side;
                (blocks, groups / blocks, if total == Format::F64 { 1 } else { 4 })
            }
        };
        Some(Shape { total, factors, is_sparse, side, blocks, parts, turn, run: depth / parts })
    }

    /// Whether denormal factors count as zero.
    fn flushes_factors(&self, shape: &Shape) -> bool {
        match shape.factors[0] {
            Digits::Plain(Format::F32) => self.wave.mode.floats(32).flush_inputs,
            digits => digits.bits() == 16 && self.wave.program.isa == Isa::Gfx90a,
        }
    }

    fn flushes_sums(&self, shape: &Shape) -> bool {
        self.flushes_factors(shape) && !self.wave.program.isa.is_cdna3_or_later()
    }

    /// Whether source `index` is negated, in its even elements and in its odd ones.
    fn negation(&self, shape: &Shape, index: usize) -> [bool; 2] {
        let masks = match shape.total {
            Format::F64 if self.wave.program.isa.is_cdna3_or_later() => {
                [self.operands.mfma.blgp; 2]
            }
            total if total.is_float() => [self.operands.neg_lo, self.operands.neg_hi],
            _ => [0; 2],
        };
        masks.map(|mask| mask >> index & 1 != 0)
    }

    /// A and B as a product takes them, and their formats.
    #[allow(clippy::type_complexity)]
    fn factors(&mut self, shape: &Shape) -> Option<([Element; 2], Vec<Expr<'b>>, Vec<Expr<'b>>)> {
        let (a, b) = (self.factor_words(shape, 0)?, self.factor_words(shape, 1)?);
        if let ([Some(first), Some(second)], false) =
            (shape.factors.map(Digits::element), shape.is_sparse)
        {
            return Some(([first, second], a, b));
        }
        let mut a = shape.factors[0].unpack(&a, shape.run >> u32::from(shape.is_sparse));
        let b = shape.factors[1].unpack(&b, shape.run);
        if shape.is_sparse {
            let Mfma { cbsz, abid, .. } = self.operands.mfma;
            let set = self.operands.op_sel | if cbsz & 3 == 0 { abid } else { 0 };
            let indices = self.matrix_word(2, 0, Format::U32)? >> (u32::from(set) * shape.run);
            a = spread(&a, indices, shape.total.is_float());
        }
        if let [Digits::Plain(first), Digits::Plain(second)] = shape.factors
            && !shape.total.is_float()
        {
            let pack = |bytes: &[Expr<'b>]| {
                (0..).zip(bytes).fold(self.b.b32(0), |word, (i, &byte): (u32, _)| {
                    word | ((byte & 0xff) << (8 * i))
                })
            };
            let [a, b] = [a, b].map(|elements| elements.chunks(4).map(pack).collect());
            return Some(([first, second].map(byte_element), a, b));
        }
        let Some(scales) = self.operands.mfma.scales else {
            return Some(([Element::F32; 2], a, b));
        };
        // Only a double has room for every scale.
        let mut scaled = |index: usize, elements: Vec<Expr<'b>>| {
            let byte =
                (self.operands.op_sel >> index & 1) + 2 * (self.operands.op_sel_hi >> index & 1);
            let scale = match scales[index] {
                constant @ Operand::Float(_) => self.wave.read(constant, Format::F32)?.field(23, 8),
                operand => {
                    self.whole_operand(operand, 0, Format::U32)?.field(8 * u32::from(byte), 8)
                }
            };
            let factor = scale
                .like(0)
                .pack((scale + (1023 - 127)) << 20)
                .unless(scale.equals(255), f64::NAN);
            Some(elements.into_iter().map(|x| x.unary(Alu::F32ToF64).fmul(factor)).collect())
        };
        Some(([Element::F64; 2], scaled(0, a)?, scaled(1, b)?))
    }

    /// The packed run that each lane has of source `index`.
    fn factor_words(&mut self, shape: &Shape, index: usize) -> Option<Vec<Expr<'b>>> {
        let (digits, isa, lane) =
            (shape.factors[index], self.wave.program.isa, self.wave.lane_id());
        let word = Format::U32.with_bits(digits.bits().max(32));
        let count =
            (shape.run * digits.bits() / word.bits) >> u32::from(shape.is_sparse && index == 0);
        let (Operand::Vector(regs) | Operand::Accumulator(regs)) =
            self.operands.sources.get(index)?.operand
        else {
            return None;
        };
        let mut words: Vec<_> = (0..count.min(regs.count.into()))
            .map(|i| self.matrix_word(index, i, word))
            .collect::<Option<_>>()?;

        let Mfma { cbsz, abid, blgp, .. } = self.operands.mfma;
        if u32::from(regs.count) < count {
            // The rest of the run is in the upper half of the wave.
            words.extend(shuffled(&words, lane + 32));
        } else if isa == Isa::Gfx950 && count == 8 {
            // Each half of the registers has half of the matrix.
            let (group, is_upper) = (lane >> shape.side.ilog2(), !lane.ult(32));
            let piece = |which: u32| {
                let source = (group * 2 + which) * shape.side + (lane & (shape.side - 1));
                let (lower, upper) = (shuffled(&words[..4], source), shuffled(&words[4..], source));
                lower
                    .into_iter()
                    .zip(upper)
                    .map(move |(lower, upper)| is_upper.select(upper, lower))
            };
            words = piece(0).chain(piece(1)).collect();
        } else if shape.total != Format::F64
            && !shape.is_sparse
            && !matches!(digits, Digits::Small(format) if format.bits < 8)
        {
            let shared = (((1 << cbsz) - 1) & (shape.blocks - 1)) * shape.side;
            let of_a = (lane & !shared) | ((u32::from(abid) * shape.side) & shared);
            words = shuffled(&words, if index == 0 { of_a } else { lane_of_b(lane, blgp) });
        }

        let Digits::Plain(format) = digits else { return Some(words) };
        let ([even, odd], flushes) = (self.negation(shape, index), self.flushes_factors(shape));
        let adjust = |x: Expr<'b>| match format {
            Format::F16 if flushes => pack_halves(flushed(format, x), flushed(format, x >> 16)),
            Format::BF16 if flushes => {
                (flushed(Format::F32, x << 16) >> 16) | flushed(Format::F32, x & !0xffff)
            }
            Format::F32 if flushes => flushed(format, x),
            Format::F16 | Format::BF16 => x ^ (u32::from(even) << 15 | u32::from(odd) << 31),
            _ => with_sign_modifiers(format, x, false, even),
        };
        Some(words.into_iter().map(adjust).collect())
    }

    /// How a 16-bit result is kept: how many share a register, and how far up the first one is.
    fn half_layout(&self) -> (u32, u32) {
        if self.wave.generation() == 11 {
            (1, 4 * u32::from(self.operands.op_sel & 4))
        } else {
            (2, 0)
        }
    }

    /// Number `item` of the values that each lane adds, in the format that they are summed in.
    fn addend(&mut self, shape: &Shape, item: u32) -> Option<Expr<'b>> {
        let operand = if shape.is_sparse {
            self.operands.dst?
        } else {
            self.operands.sources.get(2)?.operand
        };
        let (per_word, first) = if shape.total.bits == 16 { self.half_layout() } else { (1, 0) };
        let word = self.whole_operand(operand, item / per_word, shape.total)?;
        let is_constant = !matches!(operand, Operand::Vector(_) | Operand::Accumulator(_));
        let bits = if is_constant { word } else { word >> (first + item % per_word * 16) };
        let [neg, abs] = if shape.is_sparse { [false; 2] } else { self.negation(shape, 2) };
        let bits = with_sign_modifiers(shape.total, bits, abs && shape.total != Format::F64, neg);
        Some(if shape.total.bits == 16 {
            Digits::Plain(shape.total).unpack(&[bits], 1)[0]
        } else {
            bits
        })
    }

    fn write_matrix(&mut self, total: Format, results: &[Expr<'b>]) -> Option<()> {
        let (dst, (per_word, first)) =
            (self.operands.dst?, if total.bits == 16 { self.half_layout() } else { (1, 0) });
        (0..).zip(results.chunks(per_word as usize)).try_for_each(|(index, items)| {
            let value = match *items {
                [low, high] => pack_halves(low, high),
                _ if total.bits == 16 => {
                    (self.whole_register(dst, index)? & !(0xffffu32 << first)) | (items[0] << first)
                }
                _ => items[0],
            };
            self.wave.write_words(dst, index * total.bits.div_ceil(32), self.b.bool(true), value)
        })
    }

    fn matrix_word(&mut self, index: usize, item: u32, format: Format) -> Option<Expr<'b>> {
        self.whole_operand(self.operands.sources.get(index)?.operand, item, format)
    }

    /// Number `item` of the words, or pairs of them, in `operand`, in every lane. A constant stands for all of them.
    fn whole_operand(&mut self, operand: Operand, item: u32, format: Format) -> Option<Expr<'b>> {
        match operand {
            Operand::Vector(_) | Operand::Accumulator(_) if format.bits == 64 => Some(
                self.whole_register(operand, 2 * item)?
                    .pack(self.whole_register(operand, 2 * item + 1)?),
            ),
            Operand::Vector(_) | Operand::Accumulator(_) => self.whole_register(operand, item),
            constant => self.wave.read(constant, format),
        }
    }
}
