//! Matrix multiply-adds, with each element where the ISA manuals put it.
//!
//! A is the first words of the inputs, B starts at the ninth, and C at the seventh.

use wave_decode::{Isa, Opcode};

use crate::number::Float::{F16, F32, F64};
use crate::number::{Integer, power, to_bf16};
use crate::small::{Digits, copy_inputs, input_bits, span};
use crate::suite::{Lane, Suite, Target, Want};
use crate::values::Values;

const OPEN_FORMATS: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];

/// An instruction, with its modifiers.
#[derive(Clone, Copy)]
struct Product {
    name: &'static str,
    target: Target,
    side: usize,
    depth: usize,
    blocks: usize,
    total: Digits,
    formats: [Digits; 2],
    is_sparse: bool,
    /// `cbsz`, `abid` and `blgp`. WMMA has `neg_lo`, `op_sel` and `neg_hi` there, or `clamp` for the last.
    controls: [usize; 3],
}

impl Product {
    fn new(name: &'static str, target: Target) -> Self {
        let mut numbers = name
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|word| word.parse::<usize>().ok())
            .skip(1);
        let (side, depth) = (numbers.next().unwrap(), numbers.nth(1).unwrap());
        let known = ["xf32", "bf16", "f16", "f32", "f64", "i8", "iu8", "iu4", "fp8", "bf8"];
        let last = |name: &str| {
            known.into_iter().find(|format| name.trim_end_matches("_1k").ends_with(format))
        };
        let second = last(name).unwrap_or("fp8");
        let first =
            last(&name[..name.len() - 4]).filter(|format| format.ends_with('8')).unwrap_or(second);
        let per_lane: usize = match second {
            "f32" | "f64" | "xf32" => 1,
            "bf16" if target.isa == Isa::Gfx90a && !name.ends_with("1k") => 2,
            _ => 4,
        };
        Self {
            name,
            target,
            side,
            depth,
            blocks: (64 * per_lane / (side * depth)).max(1),
            total: Digits(
                name.split('_').find(|word| known.contains(word) || *word == "i32").unwrap(),
                target.isa,
            ),
            formats: [first, second].map(|format| Digits(format, target.isa)),
            is_sparse: name.starts_with("v_s"),
            controls: [0; 3],
        }
    }

    fn items(self) -> usize {
        self.side * self.side * self.blocks / self.target.lanes
    }

    /// How far apart the items of the result are, and where the first is, in bits.
    fn item_layout(self) -> (usize, usize) {
        if self.target.generation() == 11 {
            (32, 4 * self.controls[1])
        } else {
            (self.total.bits(), 0)
        }
    }

    /// The first lane of the group that has column `k` of A or row `k` of B, and its place in those lanes.
    /// A sparse A counts as if it had all its columns.
    fn factor_home(self, which: usize, block: usize, k: usize) -> (usize, usize) {
        let (Self { side, depth, blocks, .. }, bits) = (self, self.formats[which].bits());
        let stored_bits = (depth * bits) >> usize::from(self.is_sparse && which == 0);
        // Runs of some length are dealt to the groups in turn.
        let dealt =
            |run: usize, groups: usize| (k / run % groups, k / run / groups * run + k % run);
        let (group, place) = match (self.target.generation(), self.target.lanes) {
            (9, _) => {
                let groups = 64 / side / blocks;
                let (part, place) = dealt(
                    (depth / groups).min(if stored_bits / groups == 256 {
                        128 / bits
                    } else {
                        depth
                    }),
                    groups,
                );
                (block + blocks * part, place)
            }
            (11, _) => (0, k),
            (_, 32) if bits == 16 => dealt(depth / 4, 2),
            (_, lanes) if lanes == 32 || stored_bits == 64 => dealt(depth / 2, 2),
            _ if bits == 16 => dealt(depth / 4, 4),
            _ => ([0, 2, 1, 3][k / (depth / 4)], k % (depth / 4)),
        };
        (group * side, place)
    }

    /// How many bits a lane has of a factor.
    fn factor_bits(self, which: usize) -> usize {
        let places = (0..self.depth).map(|k| self.factor_home(which, 0, k).1);
        ((places.max().unwrap() + 1) * self.formats[which].bits())
            >> usize::from(self.is_sparse && which == 0)
    }

    /// The lane and the item that an element of the result is.
    fn home(self, block: usize, i: usize, j: usize) -> (usize, usize) {
        let groups = self.target.lanes / 16;
        match (self.target.generation(), self.total.bits(), self.side) {
            (11, ..) => (16 * (i % groups) + j, i / groups),
            (12, ..) if groups == 2 => (16 * (i / 8) + j, i % 8),
            (12, ..) => (32 * (i / 4 % 2) + 16 * (i / 8) + j, i % 4),
            (_, 64, 4) => (16 * i + 4 * block + j, 0),
            (_, 64, _) => (16 * (i % 4) + j, i / 4),
            (.., 4) => (4 * block + j, i),
            (.., 16) => (16 * (i / 4) + j, 4 * block + i % 4),
            _ => (32 * (i / 4 % 2) + j, 16 * block + 4 * (i / 8) + i % 4),
        }
    }

    /// Whether a source is negated in its even elements and in its odd ones. For integers, whether it is signed.
    fn signs(self, source: usize) -> [bool; 2] {
        let [first, _, last] = self.controls;
        let masks = if !self.target.is_gfx9() {
            [first, last]
        } else {
            [last * usize::from(self.total.0 == "f64"); 2]
        };
        masks.map(|mask| mask >> source & 1 != 0)
    }

    /// The element at `place` in the lane's part of A or of B.
    fn factor(self, lane: Lane<'_>, which: usize, place: usize) -> f64 {
        let (format, signs) = (self.formats[which], self.signs(which));
        let bits = input_bits(lane, 256 * which + place * format.bits(), format.bits());
        let value = match format.0 {
            "f16" if format.1 == Isa::Gfx90a => F16.flush(F16.value(bits)),
            "bf16" if format.1 == Isa::Gfx90a => F32.flush(format.value(bits)),
            "xf32" => F32.value(bits & !0x1fff),
            "f64" => F64.value(bits),
            "i8" | "iu8" | "iu4" => {
                return Integer { signed: format.0 == "i8" || signs[0], bits: format.bits() as u32 }
                    .value(bits) as f64;
            }
            _ => format.value(bits),
        };
        if signs[place % 2] { -value } else { value }
    }

    /// The two factors of each product in an element of the result, in the order in which we sum them.
    fn terms(self, lane: Lane<'_>, block: usize, i: usize) -> Vec<(f64, f64)> {
        let (Self { side, controls: [cbsz, abid, blgp], .. }, j) = (self, lane.id % self.side);
        let broadcasts = self.blocks > 1 && self.total.0 != "f64";
        let mut columns: Vec<_> = (0..self.depth).collect();
        if self.target.generation() == 12 {
            columns.sort_by_key(|&k| self.factor_home(0, 0, k));
        }
        let term = |k: usize| {
            let (group, mut in_a) = self.factor_home(
                0,
                if broadcasts { (block >> cbsz << cbsz) + abid } else { block },
                k,
            );
            let of_a = lane.wave.lane(group + i);
            if self.is_sparse {
                let indices = u64::from(sparse_indices(of_a.d as u32))
                    >> (abid * 2 * self.factor_bits(0) / self.formats[0].bits());
                in_a = (in_a / 4 * 2..)
                    .take(2)
                    .find(|place| indices >> (2 * place) & 3 == k as u64 % 4)?;
            }
            let (group, in_b) = self.factor_home(1, block, k);
            let at = group + j;
            let patterns = [
                at,
                at % 32,
                at % 32 + 32,
                (at + 16) % 64,
                at % 16,
                at % 16 + 16,
                at % 16 + 32,
                at % 16 + 48,
            ];
            let of_b = lane.wave.lane(patterns[if broadcasts { blgp } else { 0 }]);
            // A has the second byte of its scale's register, and B the third.
            let scale = |row: usize, at: u32| match self.name.contains("scale") {
                true => Some(lane.wave.lane(k / 32 * side + row).d >> at & 0xff)
                    .filter(|&byte| byte < 255)
                    .map_or(f64::NAN, |byte| power(byte as i32 - 127)),
                false => 1.0,
            };
            Some((
                self.factor(of_a, 0, in_a) * scale(i, 8),
                self.factor(of_b, 1, in_b) * scale(j, 16),
            ))
        };
        columns.into_iter().filter_map(term).collect()
    }

    /// The bits of an item of the lane's result, unless they are a NaN.
    fn result(self, lane: Lane<'_>, item: usize) -> Option<u64> {
        let mut rows = (0..self.blocks).flat_map(|block| (0..self.side).map(move |i| (block, i)));
        let (block, i) = rows
            .find(|&(block, i)| self.home(block, i, lane.id % self.side) == (lane.id, item))
            .unwrap();
        let (terms, (stride, first)) = (self.terms(lane, block, i).into_iter(), self.item_layout());
        let addend = input_bits(lane, 192 + first + item * stride, self.total.bits());
        if self.total.0 == "i32" {
            let exact = terms.fold(i128::from(addend as i32), |sum, (x, y)| sum + (x * y) as i128);
            let saturates = !self.target.is_gfx9() && self.controls[2] != 0;
            return Some(Integer::of("i32").wrap(if saturates {
                Integer::of("i32").saturate(exact)
            } else {
                exact
            }));
        }
        let [neg, abs] = if self.is_sparse { [false; 2] } else { self.signs(2) };
        let addend =
            if self.total.0 == "f64" { F64.value(addend) } else { self.total.value(addend) };
        let addend = if abs && self.total.0 != "f64" { addend.abs() } else { addend }
            * if neg { -1.0 } else { 1.0 };
        let stored = |x| {
            if self.target.isa == Isa::Gfx90a && self.formats[0].bits() == 16 {
                F32.flush(x)
            } else {
                x
            }
        };
        let precision =
            if self.total.0 == "f64" || self.name.contains("scale") { F64 } else { F32 };
        let sum = Some(stored(terms.fold(stored(addend), |sum, (x, y)| precision.fma(x, y, sum))))
            .filter(|sum| !sum.is_nan())?;
        match self.total.0 {
            "bf16" => to_bf16(sum),
            _ => Some([F16, F32, F64][self.total.bits().ilog2() as usize - 4].encode(sum)),
        }
    }

    fn modifiers(self) -> String {
        let list = |bits: usize| format!("[{},{},{}]", bits & 1, bits >> 1 & 1, bits >> 2);
        let [first, second, third] = self.controls;
        let selection = match second {
            0 => String::new(),
            _ if self.target.is_gfx9() => format!("abid:{second}"),
            _ if self.is_sparse => format!("index_key:{second}"),
            _ => format!("op_sel:{}", list(second)),
        };
        match (self.target.is_gfx9(), self.total.0) {
            _ if self.name.contains("scale") => {
                format!(", v6, v6 op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:{first} blgp:{third}")
            }
            _ if first | third == 0 => selection,
            (true, "f64") => format!("neg:{}", list(third)),
            (true, _) => format!("cbsz:{first} {selection} blgp:{third}"),
            (false, "i32") => format!("{selection} neg_lo:{} clamp", list(first)),
            (false, _) => format!("{selection} neg_lo:{} neg_hi:{}", list(first), list(third)),
        }
    }

    /// Checks up to four words from across the result.
    fn add_to(self, suite: &mut Suite) {
        let ((stride, first), file) =
            (self.item_layout(), if self.target.is_gfx9() { 'a' } else { 'v' });
        let (words, base) =
            (self.items() * stride / 32, if self.target.is_gfx9() { 0 } else { 40 });
        let mut before = copy_inputs(24, 8, 8) + &copy_inputs(40, 6, words);
        before += "v_and_b32 v32, 0x33333333, v6; v_and_b32 v33, 0x88888888, v6; v_or_b32 v33, 0x44444444, v33
            v_lshlrev_b32 v34, 2, v32; v_xor_b32 v33, v33, v34; v_or_b32 v32, v32, v33;";
        before.extend(
            (0..words)
                .filter(|_| file == 'a')
                .map(|word| format!("v_accvgpr_write_b32 a{word}, v{};", 40 + word)),
        );
        let sums = span(file, base, 32 * words);
        let (a, b, c) = (
            span('v', 0, self.factor_bits(0)),
            span('v', 24, self.factor_bits(1)),
            if self.is_sparse { "v32" } else { &sums },
        );
        let code = format!("{} {sums}, {a}, {b}, {c} {}", self.name, self.modifiers());

        let checked =
            if stride == 64 { [0, 1, 6, 7] } else { [0, 5, 14, 27] }.map(|word| word % words);
        let read = if file == 'a' { "v_accvgpr_read_b32" } else { "v_mov_b32" };
        let after: String = (8..)
            .zip(checked)
            .map(|(to, word)| format!("{read} v{to}, {file}{};", base + word))
            .collect();
        suite.values = Values::Factors(self.formats[0].bits().max(8) as u32);
        suite.add_staged(4, [&before, &code, &after], move |lane| {
            let word = |word: usize| match (stride, self.total.bits()) {
                (64, _) => Some(
                    self.result(lane, word / 2).unwrap_or(f64::NAN.to_bits()) >> (32 * (word % 2))
                        & 0xffff_ffff,
                ),
                (_, 32) => Some(self.result(lane, word).unwrap_or(0x7fc0_0000)),
                (16, _) => {
                    Some(self.result(lane, 2 * word)? | self.result(lane, 2 * word + 1)? << 16)
                }
                _ => Some(
                    input_bits(lane, 192 + 32 * word, 32) & !(0xffff << first)
                        | self.result(lane, word)? << first,
                ),
            };
            let bits = checked
                .iter()
                .rev()
                .try_fold(0, |bits, &index| Some(bits << 32 | u128::from(word(index)?)));
            match (bits, self.total.0) {
                (None, _) => Want::Anything,
                (Some(bits), "f32") => Want::Floats(F32, bits),
                (Some(bits), "f64") => Want::Floats(F64, bits),
                (Some(bits), _) => Want::Bits(bits),
            }
        });
    }
}

/// Two different columns of each four, as the code before a sparse product picks them.
fn sparse_indices(random: u32) -> u32 {
    let first = random & 0x3333_3333;
    first | (first << 2 ^ (random & 0x8888_8888 | 0x4444_4444))
}

pub fn cases(suite: &mut Suite) {
    let target = suite.target;
    let is_product = |name: &&str| {
        ["mfma_", "mfmac", "wmma"].iter().any(|part| name.contains(part))
            && !name.contains("ld_scale")
    };
    for (turn, name) in Opcode::all()
        .filter(|&opcode| target.has(opcode))
        .map(Opcode::name)
        .filter(is_product)
        .enumerate()
    {
        let product = Product::new(name, target);
        if name.ends_with("f8f6f4") {
            for [a, b] in [[0, 1], [1, 4], [2, 0], [4, 3]] {
                let formats = [a, b].map(|number| Digits(OPEN_FORMATS[number], target.isa));
                Product { formats, controls: [a, 0, b], ..product }.add_to(suite);
            }
            continue;
        }
        product.add_to(suite);
        let has_second_set =
            product.is_sparse && 2 * product.factor_bits(0) / product.formats[0].bits() <= 16;
        let (key, bits) = (usize::from(has_second_set), product.formats[0].bits());
        let controls = match (target.generation(), product.total.0) {
            (9, "f64") if target.isa.is_cdna3_or_later() => [0, 0, 5],
            (9, _) if has_second_set => [0, 1, 0],
            (9, _) if product.blocks > 1 && bits < 64 => {
                [product.blocks.ilog2().min(2) as usize, 1, turn % 8]
            }
            (9, _) => continue,
            (_, "i32") => [1 + turn % 3, key, 1],
            _ if bits == 8 => [if product.is_sparse { 0 } else { 4 }, key, 0],
            _ if product.is_sparse => [1, key, 2],
            (11, "f16" | "bf16") => [5, 4, 6],
            _ => [5, 0, 6],
        };
        Product { controls, ..product }.add_to(suite);
    }
}
