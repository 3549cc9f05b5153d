//! Integer arithmetic, bit operations and moves.

use wave_decode::Alu as Operands;
use wave_ir::{Alu, Expr};

use super::{DESTINATION, Valu};
use crate::bits;
use crate::format::Format;
use crate::registers::Register;

/// The integer operations that also come in packed form, on extended operands.
pub(super) fn arithmetic<'b>(
    stem: &str,
    format: Format,
    operands: &[Expr<'b>],
) -> Option<Expr<'b>> {
    Some(match (stem, operands) {
        ("add", &[x, y]) => x + y,
        ("sub", &[x, y]) | ("subrev", &[y, x]) => x - y,
        ("mul_lo", &[x, y]) => x * y,
        ("mad", &[x, y, z]) => x * y + z,
        ("lshlrev" | "lshrrev" | "ashrrev", &[count, x]) => {
            let count = if format.bits == 16 { count & 15 } else { count };
            x.binary(bits::shift(&stem[..4])?, count)
        }
        _ => return super::float::extremum(stem, format, operands),
    })
}

/// The [`arithmetic`] on halves that can saturate, as a signed number for [`Valu::rounded`] to narrow.
pub(super) fn clamped<'b>(stem: &str, format: Format, operands: &[Expr<'b>]) -> Option<Expr<'b>> {
    let value = arithmetic(stem, format, operands).filter(|_| format.bits == 16)?;
    match stem {
        // A product of two unsigned halves can pass for a negative number.
        "mad" if !format.is_signed() => Some(value.umin(0xffff)),
        "add" | "sub" | "subrev" | "mad" => Some(value),
        _ => None,
    }
}

/// One byte of `v_perm`'s result: a byte of the pair, a byte's sign spread out, or a constant.
fn permuted_byte<'b>(high: Expr<'b>, low: Expr<'b>, selector: Expr<'b>) -> Expr<'b> {
    let word = |which: u32| (selector & which).equals(0).select(low, high);
    let byte = word(4) >> (selector << 3);
    let sign = (word(2) << (((selector & 1) ^ 1) << 4)).ashr(31);
    let constant = selector.equals(12).select(selector.like(0), 0xff);
    selector.ult(8).select(byte, selector.ult(12).select(sign, constant)) & 0xff
}

/// The low word of `high:low` shifted right by up to 31.
fn funnel<'b>(high: Expr<'b>, low: Expr<'b>, count: Expr<'b>) -> Expr<'b> {
    (low >> count) | ((high << 1) << !count)
}

/// The bitwise function whose results, for operands from all clear to all set, are the bits of `table`.
fn by_truth_table<'b>(table: u8, operands: &[Expr<'b>]) -> Expr<'b> {
    let (first, half) = (operands[0], 1 << (operands.len() - 1));
    let all = (1 << half) - 1;
    let (if_clear, if_set) = (table & all, table >> half & all);
    let of_rest = |table: u8| match table {
        0 => first.like(0),
        _ if table == all => first.like(-1),
        _ => by_truth_table(table, &operands[1..]),
    };
    match (if_clear, if_set) {
        _ if if_clear == if_set => of_rest(if_clear),
        _ if if_clear ^ if_set == all => first ^ of_rest(if_clear),
        _ if if_set == all => first | of_rest(if_clear),
        _ => (first & of_rest(if_set)) | (!first & of_rest(if_clear)),
    }
}

/// `x`, without the bytes that are zero in `y`.
fn masked_by<'b>(x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    [0, 8, 16, 24]
        .into_iter()
        .fold(x, |x, offset| x.unless(y.field(offset, 8).equals(0), x & !(0xffu32 << offset)))
}

/// The sum of the distances between the fields of `x` and `y`.
fn sum_of_distances<'b>(width: u32, x: Expr<'b>, y: Expr<'b>, sum: Expr<'b>) -> Expr<'b> {
    (0..32).step_by(width as usize).fold(sum, |sum, offset| {
        let (x, y) = (x.field(offset, width), y.field(offset, width));
        sum + (x.umax(y) - x.umin(y))
    })
}

impl<'b> Valu<'_, 'b> {
    pub(super) fn integer(&mut self, stem: &str, format: Format) -> Option<()> {
        let stem = match stem {
            "mad_legacy" => {
                self.keeps_other_half = false;
                "mad"
            }
            _ => stem,
        };
        // These came with the generation that began to keep the other half.
        self.keeps_other_half |= matches!(stem, "add" | "sub") && format == Format::I16;
        match stem {
            "add_co" | "addc_co" | "add_co_ci" => self.with_carry(Alu::Add, false),
            "sub_co" | "subb_co" | "sub_co_ci" => self.with_carry(Alu::Sub, false),
            "subrev_co" | "subbrev_co" | "subrev_co_ci" => self.with_carry(Alu::Sub, true),
            "mad_u64" | "mad_i64" => self.wide_multiply_add(format),
            "lshl_add" if format.bits == 64 => {
                let shifted = self.source(0, format)? << (self.source(1, Format::U32)? & 7);
                let sum = shifted + self.source(2, format)?;
                self.write(64, sum)
            }
            "cndmask" => {
                let (if_clear, if_set) =
                    (self.source_bits(0, format)?, self.source_bits(1, format)?);
                let chosen = self.mask_source(2)?.select(if_set, if_clear);
                self.write(format.bits, chosen)
            }
            "swap" => {
                let (old, new) = (self.accumulator(format)?, self.source(0, format)?);
                self.write(format.bits, new)?;
                let reversed = Operands {
                    dst: Some(self.operands.sources[0].operand),
                    op_sel: (self.operands.op_sel & 1) << DESTINATION,
                    ..Operands::default()
                };
                Valu::new(self.wave, &reversed, self.encoding).write(format.bits, old)
            }
            "qsad_pk_u16" | "mqsad_pk_u16" | "mqsad_u32" => self.sliding_distances(stem),
            "movrels" | "movreld" | "movrelsd" => {
                let indexed =
                    u8::from(stem != "movreld") | u8::from(stem != "movrels") << DESTINATION;
                self.indexing = Some((indexed, self.wave.registers.get(Register::M0)));
                self.integer("mov", format)
            }
            _ => {
                let (width, value) = self.integer_value(stem, format)?;
                self.result(format.with_bits(width), value)
            }
        }
    }

    /// The width and value of an instruction that has one plain result.
    fn integer_value(&mut self, stem: &str, format: Format) -> Option<(u32, Expr<'b>)> {
        // Which sources have the format in the name. The others are whole words.
        let narrow = match stem {
            "mad_u32" | "mad_i32" => 0..2,
            "sad" | "sad_hi" | "msad" | "lerp" | "sat_pk_u8" => 0..0,
            _ if stem.ends_with("rev") && format.bits == 64 => 1..2,
            _ => 0..3,
        };
        let mut sources = [self.exec; 3];
        for (index, source) in sources.iter_mut().enumerate().take(self.operands.sources.len()) {
            *source =
                self.source(index, if narrow.contains(&index) { format } else { Format::U32 })?;
        }
        let sources = &sources[..self.operands.sources.len()];
        let word = match (stem, sources) {
            ("add", &[x, y]) if self.operands.clamp && format.bits == 32 => {
                bits::saturating(Alu::Add, format, x, y)
            }
            ("sub", &[x, y]) | ("subrev", &[y, x]) if self.operands.clamp && format.bits == 32 => {
                bits::saturating(Alu::Sub, format, x, y)
            }
            _ if self.operands.clamp => return Some((16, clamped(stem, format, sources)?)),
            ("ashr_pk_i8" | "ashr_pk_u8", &[x, y, count]) => {
                let byte = Format::parse(&stem[8..])?;
                let [low, high] = [x, y].map(|x| byte.saturate(x.ashr(count)) & 0xff);
                return Some((16, low | (high << 8)));
            }
            // From gfx11 on, the count is half a register.
            ("alignbit" | "alignbyte", &[high, low, count]) if self.operands.op_sel & !4 == 0 => {
                let count = count >> (4 * u32::from(self.operands.op_sel));
                funnel(high, low, if stem == "alignbyte" { count << 3 } else { count })
            }
            _ if self.operands.op_sel != 0 && format.bits != 16 => return None,
            ("mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov", &[x]) => {
                return Some((format.bits, x));
            }
            ("not", &[x]) => return Some((format.bits, !x)),
            ("and" | "or" | "xor" | "xnor", &[x, y]) => {
                return Some((format.bits, bits::logic(stem, x, y)?));
            }
            ("bitop3", &[x, y, z]) => {
                return Some((format.bits, by_truth_table(self.operands.simm16 as u8, &[x, y, z])));
            }
            ("prng", &[x]) => bits::next_random(x),
            ("bfrev", &[x]) => x.unary(Alu::BitReverse),
            ("ffbh", &[x]) if format.is_signed() => bits::find_sign_change(x),
            ("ffbh", &[x]) => bits::find_bit(Alu::Clz, x),
            ("ffbl", &[x]) => bits::find_bit(Alu::Ctz, x),
            ("bcnt_u32", &[x, y]) => x.popcount() + y,
            ("bfm", &[width, offset]) => bits::low_mask(width, width) << offset,
            ("mul_u32" | "mul_i32", &[x, y]) => x * y,
            ("mul_hi" | "mul_hi_u32" | "mul_hi_i32", &[x, y]) => bits::multiply_high(format, x, y),
            ("mad_u32" | "mad_i32", &[x, y, z]) => x * y + z,
            ("add3", &[x, y, z]) => x + y + z,
            ("or3", &[x, y, z]) => x | y | z,
            ("xor3", &[x, y, z]) => x ^ y ^ z,
            ("xad", &[x, y, z]) => (x ^ y) + z,
            ("and_or", &[x, y, z]) => (x & y) | z,
            ("lshl_or", &[x, y, z]) => (x << y) | z,
            ("lshl_add", &[x, y, z]) => (x << y) + z,
            ("add_lshl", &[x, y, z]) => (x + y) << z,
            ("bfe", &[x, offset, width]) => bits::extract(format, x, offset, width & 31),
            ("bfi", &[mask, x, y]) => (mask & x) | (!mask & y),
            ("perm", &[high, low, selectors]) => {
                [0, 8, 16, 24].into_iter().fold(self.b.b32(0), |word, offset| {
                    word | (permuted_byte(high, low, selectors.field(offset, 8)) << offset)
                })
            }
            ("sad", &[x, y, sum]) => sum_of_distances(format.bits, x, y, sum),
            ("msad", &[x, y, sum]) => sum_of_distances(8, masked_by(x, y), y, sum),
            ("sat_pk_u8", &[x]) => {
                let [low, high] = [x, x >> 16].map(|half| Format::U8.saturate(format.extend(half)));
                return Some((
                    if self.wave.generation() >= 11 { 16 } else { 32 },
                    low | (high << 8),
                ));
            }
            ("sad_hi", &[x, y, sum]) => (sum_of_distances(8, x, y, x.like(0)) << 16) + sum,
            ("lerp", &[x, y, round]) => {
                [0, 8, 16, 24].into_iter().fold(self.b.b32(0), |word, offset| {
                    word | (((x.field(offset, 8) + y.field(offset, 8) + round.field(offset, 1))
                        >> 1)
                        << offset)
                })
            }
            _ => return Some((format.bits, arithmetic(stem, format, sources)?)),
        };
        Some((32, word))
    }

    /// The sums of the distances between the bytes of a word and each run of four bytes in two words.
    fn sliding_distances(&mut self, stem: &str) -> Option<()> {
        let (window, reference) =
            (self.source(0, Format::U32.with_bits(64))?, self.source(1, Format::U32)?);
        let (dst, addends) = (
            self.operands.dst?,
            self.operands.sources.get(2).filter(|_| !self.operands.clamp)?.operand,
        );
        let distance = |place: u32, sum| {
            let bytes = (window >> (8 * place)).lo();
            sum_of_distances(
                8,
                if stem.starts_with('m') { masked_by(bytes, reference) } else { bytes },
                reference,
                sum,
            )
        };
        let words: Vec<_> = if stem.ends_with("u32") {
            (0..4)
                .map(|place| Some(distance(place, self.wave.read_word(addends, place)?)))
                .collect::<Option<_>>()?
        } else {
            let sums = self.source(2, Format::U32.with_bits(64))?;
            let half = |place| distance(place, (sums >> (16 * place)).lo());
            vec![bits::pack_halves(half(0), half(1)), bits::pack_halves(half(2), half(3))]
        };
        (0..)
            .zip(words)
            .try_for_each(|(index, word)| self.wave.write_words(dst, index, self.writers, word))
    }

    fn with_carry(&mut self, op: Alu, reversed: bool) -> Option<()> {
        let (x, y) = (self.source(0, Format::U32)?, self.source(1, Format::U32)?);
        let (x, y) = if reversed { (y, x) } else { (x, y) };
        let carry = if self.operands.sources.len() == 3 {
            self.mask_source(2)?
        } else {
            self.b.bool(false)
        };
        let (value, carry) = if op == Alu::Add {
            bits::add_with_carry(x, y, carry)
        } else {
            bits::subtract_with_borrow(x, y, carry)
        };
        self.write(
            32,
            if self.operands.clamp {
                value.unless(carry, -i32::from(op == Alu::Add))
            } else {
                value
            },
        )?;
        self.write_mask(self.operands.sdst?, carry)
    }

    fn wide_multiply_add(&mut self, format: Format) -> Option<()> {
        let extend = if format.is_signed() { Alu::Sext } else { Alu::Zext };
        let product = self.source(0, format)?.unary(extend) * self.source(1, format)?.unary(extend);
        let addend = self.source(2, format.with_bits(64)).filter(|_| !self.operands.clamp)?;
        // The flag is bit 64 of the sum.
        let flag = product.carry(addend)
            ^ if format.is_signed() { (product ^ addend).slt(0) } else { self.b.bool(false) };
        self.write(64, product + addend)?;
        self.write_mask(self.operands.sdst?, flag)
    }
}
