//! Matrix multiply-adds, as shuffles and ordinary arithmetic. Each lane sums its own elements of the result.
//!
//! One instruction multiplies some independent *blocks*. The lanes form groups, each as wide as a block's side. A group
//! holds a run of columns of one block of A, with a row in each lane, and the same run of rows of B, with a column in each.

use wave_decode::{Isa, Mfma, Operand};
use wave_ir::{Alu, Expr, Type};

use super::Valu;
use super::float::flushed;
use crate::format::Format;
use crate::small_float::Float8;

/// The format of a factor.
#[derive(Clone, Copy)]
enum Element {
    Plain(Format),
    Bf16,
    /// An `f32` of which only ten bits of the fraction count.
    Xf32,
    Float8(Float8),
}

impl Element {
    fn parse(word: &str) -> Option<Element> {
        match word {
            "bf16" => Some(Element::Bf16),
            "xf32" => Some(Element::Xf32),
            _ => Float8::parse(word)
                .map(Element::Float8)
                .or_else(|| Format::parse(word).map(Element::Plain)),
        }
    }

    fn bits(self) -> u32 {
        match self {
            Element::Plain(format) => format.bits,
            Element::Bf16 => 16,
            Element::Xf32 => 32,
            Element::Float8(_) => 8,
        }
    }
}

/// What an instruction's name says.
struct Product {
    total: Format,
    /// The rows and the columns of a block of the result.
    side: u32,
    /// The columns of A, and the rows of B.
    depth: u32,
    factors: [Element; 2],
}

impl Product {
    /// From such as `f32_32x32x4bf16_1k` or `f32_16x16x32_bf8_fp8`.
    fn parse(name: &str) -> Option<Product> {
        let (total, rest) = name.split_once('_')?;
        let (side, rest) = rest.split_once('x')?;
        let (_, rest) = rest.split_once('x')?;
        let (depth, formats) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let mut formats = formats.split('_').filter_map(Element::parse);
        let first = formats.next()?;
        Some(Product {
            total: Format::parse(total)?,
            side: side.parse().ok()?,
            depth: depth.parse().ok()?,
            factors: [first, formats.next().unwrap_or(first)],
        })
    }

    /// The block and the row of the result that is number `item` of those in the lanes of `group`.
    fn place<'b>(&self, blocks: u32, group: Expr<'b>, item: u32) -> (Expr<'b>, Expr<'b>) {
        let groups = 64 / self.side;
        if self.total == Format::F64 {
            let turn = group + groups * item;
            return (turn & (blocks - 1), turn >> blocks.ilog2());
        }
        // The groups take turns at four rows each.
        let row = ((group + groups * (item / 4)) << 2) + item % 4;
        (row >> self.side.ilog2(), row & (self.side - 1))
    }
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

fn shuffled<'b>(value: Expr<'b>, lane: Expr<'b>) -> Expr<'b> {
    match value.ty() {
        Type::B64 => value.lo().shuffle(lane).pack(value.hi().shuffle(lane)),
        _ => value.shuffle(lane),
    }
}

impl<'b> Valu<'_, 'b> {
    /// Lifts the instruction whose name, after `v_mfma_` or `v_smfmac_`, is `name`. It ignores EXEC.
    pub(super) fn matrix(&mut self, name: &str, is_sparse: bool) -> Option<()> {
        let product @ Product { total, side, depth, factors } = Product::parse(name)?;
        let dst @ (Operand::Vector(regs) | Operand::Accumulator(regs)) = self.operands.dst? else {
            return None;
        };
        let (words, isa) = (total.bits / 32, self.wave.program.isa);
        let items = u32::from(regs.count) / words;
        let blocks = items * 64 / (side * side);
        let run = depth * side * blocks / 64;

        let Mfma { cbsz, abid, blgp } = self.operands.mfma;
        // Doubles have no broadcasts, and a sparse product uses their fields to choose its indices.
        let (shared_blocks, pattern, negated) = match total {
            Format::F64 => (0, 0, if isa == Isa::Gfx942 { blgp } else { 0 }),
            _ if is_sparse => (0, 0, 0),
            _ => (((1 << cbsz) - 1) & (blocks - 1), blgp, 0),
        };
        let signed = |index: u8, x: Expr<'b>| if negated >> index & 1 != 0 { x.fneg() } else { x };
        let flush = match factors[0] {
            Element::Plain(Format::F32) => self.wave.mode.floats(32)?.flush_inputs,
            element => element.bits() == 16 && isa == Isa::Gfx90a,
        };
        let flushed_sum = |x| if flush && isa != Isa::Gfx942 { flushed(total, x) } else { x };
        let a = self.factors(0, factors[0], if is_sparse { run / 2 } else { run }, flush)?;
        let b = self.factors(1, factors[1], run, flush)?;
        // Two bits say which of four columns an element of A is in.
        let indices = match is_sparse {
            true => Some(
                self.matrix_element(2, 0, Format::U32)?
                    >> if cbsz & 3 == 0 { u32::from(abid) * run } else { 0 },
            ),
            false => None,
        };

        let lane = self.wave.lane_id();
        let mut results = Vec::new();
        for item in 0..items {
            let (block, row) = product.place(blocks, lane >> side.ilog2(), item);
            let block_of_a = (block & !shared_blocks) | (u32::from(abid) & shared_blocks);
            let addend = if is_sparse {
                self.whole_register(dst, item)?
            } else {
                self.matrix_element(2, item, total)?
            };
            let mut sum = flushed_sum(signed(2, addend));
            for part in 0..depth / run {
                let group = |block: Expr<'b>| (block + blocks * part) * side;
                let from_a = group(block_of_a) + row;
                let from_b = lane_of_b(group(block) + (lane & (side - 1)), pattern);
                let of_b = |k: u32| shuffled(signed(1, b[k as usize]), from_b);
                for (k, &x) in (0..).zip(&a) {
                    let y = indices.map_or_else(
                        || of_b(k),
                        |indices| {
                            let (index, first) =
                                (indices.shuffle(from_a).field(2 * k, 2), k / 2 * 4);
                            (1..4).fold(of_b(first), |y, other| {
                                y.unless(index.equals(other), of_b(first + other))
                            })
                        },
                    );
                    let x = shuffled(signed(0, x), from_a);
                    sum = if total.is_float() { x.fma(y, sum) } else { x * y + sum };
                }
            }
            results.push(flushed_sum(sum));
        }
        (0..).zip(results).try_for_each(|(item, sum)| {
            self.wave.write_words(dst, item * words, self.b.bool(true), sum)
        })
    }

    /// Number `item` of the values of `format` in source `index`, in every lane. A constant stands for all of them.
    fn matrix_element(&mut self, index: usize, item: u32, format: Format) -> Option<Expr<'b>> {
        match self.operands.sources.get(index)?.operand {
            registers @ (Operand::Vector(_) | Operand::Accumulator(_)) if format.bits == 64 => {
                Some(
                    self.whole_register(registers, 2 * item)?
                        .pack(self.whole_register(registers, 2 * item + 1)?),
                )
            }
            registers @ (Operand::Vector(_) | Operand::Accumulator(_)) => {
                self.whole_register(registers, item)
            }
            constant => self.wave.read(constant, format),
        }
    }

    /// The `count` factors that each lane has in source `index`, in the format that they are summed in.
    fn factors(
        &mut self,
        index: usize,
        element: Element,
        count: u32,
        flush: bool,
    ) -> Option<Vec<Expr<'b>>> {
        let (bits, word) = (element.bits(), Format::U32.with_bits(element.bits().max(32)));
        let flushed = |format, x| if flush { flushed(format, x) } else { x };
        let factor = |k: u32| {
            let x = self.matrix_element(index, k * bits / word.bits, word)? >> (k * bits % 32);
            Some(match element {
                Element::Plain(Format::F16) => flushed(Format::F16, x).unary(Alu::F16ToF32),
                Element::Plain(format) if format.is_float() => flushed(format, x),
                Element::Plain(format) => format.extend(x),
                Element::Bf16 => flushed(Format::F32, x << 16),
                Element::Xf32 => x & !0x1fff,
                Element::Float8(format) => format.widen(x),
            })
        };
        (0..count).map(factor).collect()
    }
}
