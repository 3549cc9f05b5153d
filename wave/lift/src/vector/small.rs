//! Conversions to and from floats of 8, 6 and 4 bits: of one element or of many, scaled or not, and rounded by chance or not.

use wave_ir::{Expr, Type};

use super::Valu;
use super::float::{exponent, with_sign_modifiers};
use crate::bits::{next_random, packed_field};
use crate::format::Format;
use crate::small_float::SmallFloat;

/// What an instruction's name says before its formats.
#[derive(Default)]
struct Manner {
    is_scaled: bool,
    is_stochastic: bool,
    /// How many elements there are.
    count: u32,
}

impl<'b> Valu<'_, 'b> {
    /// Lifts the instruction whose name, after `v_cvt_`, is `name`.
    pub(super) fn convert_small(&mut self, name: &str) -> Option<()> {
        let words: Vec<_> = name.split('_').collect();
        let (adverbs, &[to, from]) = words.split_last_chunk()?;
        let mut manner = Manner { count: 1, ..Manner::default() };
        for &adverb in adverbs {
            match adverb {
                "scalef32" => manner.is_scaled = true,
                "sr" => manner.is_stochastic = true,
                "pk" => manner.count = 2,
                "pk32" | "2xpk16" => manner.count = 32,
                _ => return None,
            }
        }
        let isa = self.wave.program.isa;
        match SmallFloat::parse(from, isa) {
            Some(from) => self.widen_small(&manner, Format::parse(to)?, from),
            None => {
                self.narrow_to_small(&manner, SmallFloat::parse_any(to, isa)?, Format::parse(from)?)
            }
        }
    }

    /// The biased exponent in the last source, which is all that counts of a scale.
    fn scale(&mut self, manner: &Manner) -> Option<Expr<'b>> {
        let last = self.operands.sources.len() - 1;
        Some(if manner.is_scaled {
            exponent(self.plain_source(last, Format::F32)?)
        } else {
            self.b.b32(127)
        })
    }

    /// The first `count` words of source `index`.
    fn source_words(&mut self, index: usize, count: u32, format: Format) -> Option<Vec<Expr<'b>>> {
        let operand = self.operands.sources[index].operand;
        match count {
            1 => Some(vec![self.plain_source(index, format)?]),
            _ => (0..count).map(|word| self.wave.read_word(operand, word)).collect(),
        }
    }

    /// Writes elements of `bits` each. If they are less than a word, they replace the part of it with number `part`.
    fn write_packed(&mut self, elements: &[Expr<'b>], bits: u32, part: u8) -> Option<()> {
        let total = bits * elements.len() as u32;
        let mut words = vec![self.b.b32(0); total.div_ceil(32) as usize];
        for (offset, &element) in (0..).step_by(bits as usize).zip(elements) {
            let (word, shift) = (offset as usize / 32, offset % 32);
            words[word] = words[word] | (element << shift);
            if shift + bits > 32 {
                words[word + 1] = element >> (32 - shift);
            }
        }
        if total < 32 {
            let shift = total * u32::from(part);
            words[0] = (self.old_result(Type::B32)? & !(((1u32 << total) - 1) << shift))
                | (words[0] << shift);
        }
        (0..).zip(words).try_for_each(|(index, word)| {
            self.wave.write_words(self.operands.dst?, index, self.writers, word)
        })
    }

    fn widen_small(&mut self, manner: &Manner, to: Format, from: SmallFloat) -> Option<()> {
        let (total, op_sel) = (from.bits * manner.count, self.operands.op_sel);
        // Which part of the source it takes. Those that are not scaled have the two bits the other way round.
        let part = match total {
            8 if !manner.is_scaled => (op_sel & 1) << 1 | op_sel >> 1 & 1,
            8 => op_sel & 3,
            16 => op_sel & 1,
            _ => 0,
        };
        let words = match total {
            ..=32 => vec![self.source_bits(0, Format::U32)? >> (total * u32::from(part))],
            _ => self.source_words(0, total / 32, Format::U32)?,
        };
        let scale = self.scale(manner)?;
        let element = |index| {
            let value =
                from.widen(packed_field(&words, index * from.bits, from.bits)).ldexp(scale - 127);
            self.rounded(to, value.unless(scale.equals(255), f64::NAN))
        };
        let elements: Vec<_> = (0..manner.count).map(element).collect();
        self.write_packed(&elements, to.bits, op_sel >> 3)
    }

    fn narrow_to_small(&mut self, manner: &Manner, to: SmallFloat, from: Format) -> Option<()> {
        let sources = self.operands.sources.len()
            - usize::from(manner.is_scaled)
            - usize::from(manner.is_stochastic);
        let mut values = vec![self.exec; manner.count as usize];
        if manner.count == 1 {
            values[0] = self.source_bits(0, from)?;
        } else {
            // With two sources, their elements take turns.
            for (index, source) in self.operands.sources.iter().enumerate().take(sources) {
                let words =
                    self.source_words(index, manner.count * from.bits / 32 / sources as u32, from)?;
                for (offset, value) in (0..)
                    .step_by(from.bits as usize)
                    .zip(values[index..].iter_mut().step_by(sources))
                {
                    *value = with_sign_modifiers(
                        from,
                        packed_field(&words, offset, from.bits),
                        source.abs,
                        source.neg,
                    );
                }
            }
        }
        let mut seed = if manner.is_stochastic {
            Some(self.plain_source(sources, Format::U32)?)
        } else {
            None
        };
        let (scale, saturates) = (self.scale(manner)?, self.wave.mode.saturates_overflow());
        for value in &mut values {
            let number = self.number(from, *value).unless(scale.equals(255), f64::NAN);
            *value = to.narrow(number, scale.like(127) - scale, seed, saturates);
            seed = seed.map(next_random);
        }
        let part = self.operands.op_sel >> if to.bits * manner.count == 8 { 2 } else { 3 };
        self.write_packed(&values, to.bits, part)
    }
}
