//! Floats of 8, 6 and 4 bits: conversions, scaled and stochastic ones too, and dot products.

use wave_decode::{Isa, Opcode};

use crate::number::Float::{F16, F32};
use crate::number::{power, to_bf16};
use crate::suite::{Lane, Suite, Want};
use crate::values::Values;

/// A format by its name, as the ISA has it.
#[derive(Clone, Copy)]
pub struct Digits(pub &'static str, pub Isa);

impl Digits {
    pub fn bits(self) -> usize {
        self.0.trim_start_matches(char::is_alphabetic).parse().unwrap()
    }

    pub fn value(self, bits: u64) -> f64 {
        let (sign, is_old) = (1 << (self.bits() - 1), self.1 == Isa::Gfx942);
        let size = (bits & (sign - 1)) as i32;
        let (fraction_bits, bias) = match self.0 {
            "f16" => return F16.value(bits),
            "bf16" => return F32.value(bits << 16),
            "f32" => return F32.value(bits),
            "fp8" | "bf8" if is_old && bits & 0xff == 0x80 => return f64::NAN,
            "fp8" if !is_old && size == 0x7f => return f64::NAN,
            "bf8" if !is_old && size > 0x7c => return f64::NAN,
            "bf8" if !is_old && size == 0x7c => return F16.value(bits << 8),
            "fp8" => (3, 7 + i32::from(is_old)),
            "bf8" => (2, 15 + i32::from(is_old)),
            "fp6" => (3, 1),
            "bf6" => (2, 3),
            _ => (1, 1),
        };
        let (exponent, fraction) = (size >> fraction_bits, size % (1 << fraction_bits));
        let digits = fraction + if exponent == 0 { 0 } else { 1 << fraction_bits };
        f64::from(digits)
            * power(exponent.max(1) - bias - fraction_bits)
            * if bits & sign == 0 { 1.0 } else { -1.0 }
    }

    /// The bits for `x`, found by search: the nearest, or the farther from zero if the seed's share of a step carries it there.
    fn encode(self, x: f64, seed: Option<u32>) -> Option<u64> {
        match (self.0, seed) {
            _ if x.is_nan() => return None,
            ("f32", _) => return Some(F32.encode(x)),
            ("f16", None) => return Some(F16.encode(x)),
            ("bf16", None) => return to_bf16(x),
            _ => {}
        }
        let sign = 1 << (self.bits() - 1);
        let count = |test: &dyn Fn(f64) -> bool| {
            (0..self.bits()).rev().map(|bit| 1 << bit).fold(0, |count, step| {
                if count + step <= sign && test(self.value(count + step - 1)) {
                    count + step
                } else {
                    count
                }
            })
        };
        let (largest, below) =
            (count(&f64::is_finite) - 1, count(&|value| value.is_finite() && value <= x.abs()) - 1);
        let step = if below == largest {
            self.value(below) - self.value(below - 1)
        } else {
            self.value(below + 1) - self.value(below)
        };
        let share = (x.abs() - self.value(below)) / step;
        // The seed counts for no more bits than the single has below the step.
        let fineness = F32.ulp(1.0) / (self.value(count(&|value| value <= 1.0)) - 1.0);
        let goes_up = match seed {
            Some(seed) => {
                (share / fineness).floor() + (f64::from(seed) * power(-32) / fineness).floor()
                    >= 1.0 / fineness
            }
            None => share > 0.5 || share == 0.5 && below % 2 == 1,
        };
        let size = (below + u64::from(goes_up)).min(if self.bits() < 8 { largest } else { sign });
        let is_unsigned = self.1 == Isa::Gfx942 && (size == 0 || size == sign);
        Some(size | if x.is_sign_negative() && !is_unsigned { sign } else { 0 })
    }
}

/// The `bits` from `offset` on in the lane's twelve words of input, which repeat.
pub fn input_bits(lane: Lane<'_>, offset: usize, bits: usize) -> u64 {
    let word = |index: usize| u128::from(lane.wave.inputs[lane.id][index % 6]);
    ((word(offset / 64) | word(offset / 64 + 1) << 64) >> (offset % 64)) as u64
        & u64::MAX >> (64 - bits)
}

/// Code that puts `count` of those words, from word `first` on, in the registers from `register` on.
pub fn copy_inputs(register: usize, first: usize, count: usize) -> String {
    let source = |word: usize| if word % 12 < 8 { word % 12 } else { word % 12 + 4 };
    (0..count)
        .map(|word| format!("v_mov_b32 v{}, v{};", register + word, source(first + word)))
        .collect()
}

pub fn span(file: char, first: usize, bits: usize) -> String {
    format!("{file}[{first}:{}]", first + bits.div_ceil(32) - 1)
}

/// Adds a case for any conversion that has a small format or a seed. Its sources are the inputs in order, and it picks the last
/// part of any register that it takes or gives a part of.
fn conversion(suite: &mut Suite, name: &'static str) {
    let (words, isa) = (name.split('_').collect::<Vec<_>>(), suite.target.isa);
    let [to, from] = [2, 1].map(|back| Digits(words[words.len() - back], isa));
    let (is_scaled, is_stochastic) = (words.contains(&"scalef32"), words.contains(&"sr"));
    let count = if name.contains("pk32") || name.contains("pk16") {
        32
    } else {
        1 + usize::from(words.contains(&"pk"))
    };
    let (taken, given) = (count * from.bits(), count * to.bits());
    let sources = if name.contains("2xpk") || count == 2 && from.0 == "f32" && !is_stochastic {
        2
    } else {
        1
    };

    let mut operands = vec![span('v', 56, given)];
    operands
        .extend((0..sources).map(|source| span('v', 24 + source * taken / 64, taken / sources)));
    operands.extend(
        is_stochastic.then(|| "v6".into()).into_iter().chain(is_scaled.then(|| "v23".into())),
    );
    let skipped = if from.bits() <= 8 && taken < 32 { 32 - taken } else { 0 };
    let select = match (taken - taken.min(32) + skipped, given) {
        (24, _) if isa == Isa::Gfx1200 => "byte_sel:3".into(),
        (_, 8) if isa == Isa::Gfx1200 => "byte_sel:3".into(),
        (24, _) if !is_scaled => "src0_sel:BYTE_3".into(),
        (16, 64) if !is_scaled && isa != Isa::Gfx1200 => "src0_sel:WORD_1".into(),
        _ if skipped == 0 && given >= 32 => String::new(),
        _ => {
            let mut bits = vec![skipped > 0, skipped == 24, given == 8]
                [..if given == 8 { 3 } else { operands.len() - 1 }]
                .to_vec();
            bits.push(given < 32);
            format!("op_sel:{:?}", bits.into_iter().map(u8::from).collect::<Vec<_>>())
        }
    };
    // The scale's exponent is from 120 to 135, and the rest of it does not count.
    let before = copy_inputs(24, 0, taken.div_ceil(32))
        + "v_mov_b32 v56, v8; v_and_b32 v23, 0x87ffffff, v7; v_add3_u32 v23, v23, s42, 0";
    let (checked, last) = (given.div_ceil(32).min(4), given.div_ceil(32).saturating_sub(4));
    let after: String = (0..checked)
        .map(|word| format!("v_mov_b32 v{}, v{};", 8 + word, 56 + last + word))
        .collect();
    suite.values = if from.bits() <= 8 {
        Values::Integers(32)
    } else {
        Values::Floats(if from.0 == "f16" { F16 } else { F32 })
    };
    suite.is_compiled = count < 32;
    let code = format!(
        "s_mov_b32 s42, 0x3c000000; {before}; {name} {} {select}; {after}",
        operands.join(", ")
    );
    suite.add(checked as u32, &code, move |lane| {
        let scale = if is_scaled { (lane.d >> 55 & 15) as i32 - 7 } else { 0 };
        let mut seed = lane.d as u32;
        let mut bits = if given < 32 { lane.old & ((1 << (32 - given)) - 1) } else { 0 };
        for index in 0..count {
            let position = index / sources + index % sources * count / sources;
            let x = from.value(input_bits(lane, skipped + position * from.bits(), from.bits()));
            let element = to.encode(
                x * power(if from.bits() <= 8 { scale } else { -scale }),
                is_stochastic.then_some(seed),
            );
            let Some(element) = element.map(u128::from) else { return Want::Anything };
            let offset =
                (32usize.saturating_sub(given) + index * to.bits()) as i32 - 32 * last as i32;
            bits |= if offset < 0 {
                element.unbounded_shr(offset.unsigned_abs())
            } else {
                element << offset
            };
            seed = seed << 1 ^ ((seed >> 31) * 197);
        }
        Want::Bits(bits)
    });
}

pub fn cases(suite: &mut Suite) {
    let target = suite.target;
    for name in Opcode::all().filter(|&opcode| target.has(opcode)).map(Opcode::name) {
        if name.starts_with("v_cvt")
            && ["fp8", "bf8", "scale", "_sr_"].iter().any(|part| name.contains(part))
        {
            conversion(suite, name);
        } else if let Some((first, second)) =
            name.strip_prefix("v_dot4_f32_").and_then(|formats| formats.split_once('_'))
        {
            suite.values = Values::Integers(32);
            suite.add(1, &format!("{name} v8, v0, v2, v4 neg_lo:[0,0,1]"), move |lane| {
                let factor =
                    |format, word: u64, at: u32| Digits(format, target.isa).value(word >> at);
                F32.want([0, 8, 16, 24].into_iter().fold(-F32.value(lane.c), |sum, at| {
                    F32.fma(factor(first, lane.a, at), factor(second, lane.b, at), sum)
                }))
            });
        }
    }
}
