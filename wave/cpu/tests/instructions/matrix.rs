//! Matrix multiply-adds, and the floats of 8 bits that came with them.

use wave_decode::{Isa, Opcode};

use crate::number::Float::{F16, F32, F64};
use crate::number::power;
use crate::suite::{Lane, Suite, Want};
use crate::values::Values;

/// gfx942's `fp8` has 3 bits of fraction, and its `bf8` 2.
fn float8(fraction_bits: i32, byte: u64) -> f64 {
    let (bias, size) = (1 << (6 - fraction_bits), byte as i32 & 0x7f);
    let (exponent, fraction) = (size >> fraction_bits, size % (1 << fraction_bits));
    let digits = fraction + if exponent == 0 { 0 } else { 1 << fraction_bits };
    let value = f64::from(digits) * power(exponent.max(1) - bias - fraction_bits);
    match byte & 0xff {
        0x80 => f64::NAN,
        0x81.. => -value,
        _ => value,
    }
}

fn nearest_float8(fraction_bits: i32, x: f64) -> u64 {
    let value = |byte: u64| {
        if byte == 0x80 {
            2.0 * float8(fraction_bits, 0x80 - (1 << fraction_bits))
        } else {
            float8(fraction_bits, byte)
        }
    };
    let rounds_to = |&byte: &u64| {
        let middle = (value(byte) + value(byte + 1)) / 2.0;
        x.abs() < middle || x.abs() == middle && byte % 2 == 0
    };
    (0..0x80)
        .find(rounds_to)
        .map_or(0x80, |byte| if byte != 0 && x < 0.0 { byte | 0x80 } else { byte })
}

fn conversions(suite: &mut Suite) {
    for (name, bits) in [("fp8", 3), ("bf8", 2)] {
        let widened = move |byte| F32.encode(float8(bits, byte));
        suite.values = Values::Integers(32);
        suite.add(1, &format!("v_cvt_f32_{name}_sdwa v8, v0 src0_sel:BYTE_2"), move |lane| {
            Want::Floats(F32, widened(lane.a >> 16).into())
        });
        suite.add(2, &format!("v_cvt_pk_f32_{name} v[8:9], v0"), move |lane| {
            Want::Floats(F32, (widened(lane.a) | widened(lane.a >> 8) << 32).into())
        });
        suite.values = Values::Floats(F32);
        for shift in [0, 16] {
            let code = format!("v_cvt_pk_{name}_f32 v8, v0, -v2 op_sel:[0,0,{}]", shift / 16);
            suite.add(1, &code, move |lane| {
                let [x, y, _] = F32.inputs(lane);
                lane.old as u64 & !(0xffff << shift)
                    | (nearest_float8(bits, x) | nearest_float8(bits, -y) << 8) << shift
            });
        }
    }
}

/// An instruction, with its modifiers.
#[derive(Clone, Copy)]
struct Product {
    name: &'static str,
    side: usize,
    depth: usize,
    blocks: usize,
    formats: [&'static str; 2],
    /// `cbsz`, `abid` and `blgp`.
    controls: [usize; 3],
    is_sparse: bool,
    isa: Isa,
}

impl Product {
    fn new(name: &'static str, isa: Isa) -> Self {
        let mut numbers = name
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|word| word.parse::<usize>().ok())
            .skip(1);
        let (side, depth) = (numbers.next().unwrap(), numbers.nth(1).unwrap());
        let known = ["xf32", "bf16", "f16", "f32", "f64", "i8", "fp8", "bf8"];
        let last = |name: &str| {
            known.into_iter().find(|format| name.trim_end_matches("_1k").ends_with(format))
        };
        let second = last(name).unwrap();
        let first =
            last(&name[..name.len() - 4]).filter(|format| format.ends_with('8')).unwrap_or(second);
        let per_lane: usize = match second {
            "f32" | "f64" => 1,
            "bf16" if isa != Isa::Gfx942 && !name.ends_with("1k") => 2,
            _ => 4,
        };
        let blocks = (64 * per_lane / (side * depth)).max(1);
        let (blocks, is_sparse) =
            (if second == "xf32" { 1 } else { blocks }, name.starts_with("v_smfmac"));
        Self {
            name,
            side,
            depth,
            blocks,
            formats: [first, second],
            controls: [0; 3],
            is_sparse,
            isa,
        }
    }

    fn bits(self) -> usize {
        self.formats[0].trim_start_matches(char::is_alphabetic).parse().unwrap()
    }

    /// How many elements of B a lane has.
    fn run(self) -> usize {
        self.depth * self.side * self.blocks / 64
    }

    fn result_words(self) -> usize {
        self.side * self.side * self.blocks / 64 * self.bits().div_ceil(32)
    }

    /// Element `k` of a lane's part of A, which is `a`, or of B, which is `b` and `c`.
    fn factor(self, lane: Lane<'_>, which: usize, k: usize) -> f64 {
        let bits = ([lane.a.into(), u128::from(lane.c) << 64 | u128::from(lane.b)][which]
            >> (k * self.bits())) as u64;
        let flushes = self.isa == Isa::Gfx90a;
        match self.formats[which] {
            "f16" if flushes => F16.flush(F16.value(bits)),
            "bf16" if flushes => F32.flush(F32.value(bits << 16)),
            "f16" => F16.value(bits),
            "bf16" => F32.value(bits << 16),
            "f32" => F32.value(bits),
            "xf32" => F32.value(bits & !0x1fff),
            "f64" => F64.value(bits),
            "i8" => (bits as i8).into(),
            "fp8" => float8(3, bits),
            _ => float8(2, bits),
        }
    }

    /// The lane and the place in it of an element of the result, as the ISA manual has them.
    fn home(self, block: usize, i: usize, j: usize) -> (usize, usize) {
        match (self.bits(), self.side) {
            (64, 4) => (16 * i + 4 * block + j, 0),
            (64, _) => (16 * (i % 4) + j, i / 4),
            (_, 4) => (4 * block + j, i),
            (_, 16) => (16 * (i / 4) + j, 4 * block + i % 4),
            _ => (32 * (i / 4 % 2) + j, 16 * block + 4 * (i / 8) + i % 4),
        }
    }

    /// The result at `place` in the lane, with `d` as its addend and the old result as the indices of a sparse product.
    fn result(self, lane: Lane<'_>, place: usize) -> u64 {
        let (Self { side, blocks, controls: [cbsz, abid, blgp], .. }, run, j) =
            (self, self.run(), lane.id % self.side);
        let mut rows = (0..blocks).flat_map(|block| (0..side).map(move |i| (block, i)));
        let (block, i) =
            rows.find(|&(block, i)| self.home(block, i, j) == (lane.id, place)).unwrap();
        let is_double = self.bits() == 64;
        let terms = (0..self.depth).step_by(1 + usize::from(self.is_sparse)).map(|k| {
            let first_lane = |block: usize| side * (block + blocks * (k / run));
            let of_a = lane.wave.lane(
                first_lane(if cbsz == 0 { block } else { (block >> cbsz << cbsz) + abid }) + i,
            );
            let at = first_lane(block) + j;
            let of_b = lane.wave.lane(
                [
                    at,
                    at % 32,
                    at % 32 + 32,
                    (at + 16) % 64,
                    at % 16,
                    at % 16 + 16,
                    at % 16 + 32,
                    at % 16 + 48,
                ][if is_double { 0 } else { blgp }],
            );
            let k = k % run;
            let (in_a, in_b) = match self.is_sparse {
                true => (k / 2, k / 4 * 4 + (of_a.old >> (abid * run + k) & 3) as usize),
                false => (k, k),
            };
            (self.factor(of_a, 0, in_a), self.factor(of_b, 1, in_b))
        });
        let sign = |source: usize| if blgp >> source & 1 != 0 { -1.0 } else { 1.0 };
        let stored =
            |x| if self.isa == Isa::Gfx90a && self.bits() == 16 { F32.flush(x) } else { x };
        match self.formats[0] {
            "i8" => terms
                .fold(lane.d as i32, |sum, (x, y)| sum.wrapping_add((x * y) as i32))
                .cast_unsigned()
                .into(),
            "f64" => terms
                .fold(sign(2) * F64.value(lane.d), |sum, (x, y)| {
                    (sign(0) * x).mul_add(sign(1) * y, sum)
                })
                .to_bits(),
            _ => F32.encode(stored(
                terms.fold(stored(F32.value(lane.d)), |sum, (x, y)| F32.fma(x, y, sum)),
            )),
        }
    }

    /// Checks four words from across the result.
    fn add_to(self, suite: &mut Suite) {
        let (words, width) = (self.result_words(), self.bits().div_ceil(32));
        let span = |file, first: usize, bits: usize| {
            format!("{file}[{first}:{}]", first + bits.div_ceil(32) - 1)
        };
        let (sums, run) = (span('a', 0, 32 * words), self.run() * self.bits());
        let before: String = (0..words)
            .map(|word| format!("v_accvgpr_write_b32 a{word}, v{};", 6 + word % width))
            .collect();
        let (a, c) = if self.is_sparse {
            (span('v', 0, run / 2), "v12")
        } else {
            (span('v', 0, run), &*sums)
        };
        let [cbsz, abid, blgp] = self.controls;
        let controls = match self.bits() {
            _ if self.controls == [0; 3] => String::new(),
            64 => format!("neg:[{},{},{}]", blgp & 1, blgp >> 1 & 1, blgp >> 2),
            _ if self.is_sparse => format!("abid:{abid}"),
            _ => format!("cbsz:{cbsz} abid:{abid} blgp:{blgp}"),
        };
        let code = format!("{} {sums}, {a}, {}, {c} {controls}", self.name, span('v', 24, run));
        let before =
            before + "v_mov_b32 v24, v2; v_mov_b32 v25, v3; v_mov_b32 v26, v4; v_mov_b32 v27, v5";
        let places: Vec<_> = (0..4 / width)
            .map(|i| [0, 5, 14, 27][if width == 2 { 3 * i } else { i }] % (words / width))
            .collect();
        let after: String = (0..4)
            .map(|word| {
                format!(
                    "v_accvgpr_read_b32 v{}, a{};",
                    8 + word,
                    places[word / width] * width + word % width
                )
            })
            .collect();
        suite.values = match self.formats[0] {
            "f16" => Values::Floats(F16),
            "f32" | "xf32" | "bf16" => Values::Floats(F32),
            "f64" => Values::Floats(F64),
            _ => Values::Integers(32),
        };
        suite.is_compiled = self.side * self.depth <= 256 && self.side < 32;
        suite.add_staged(4, [&before, &code, &after], move |lane| {
            let bits = places.iter().rev().fold(0, |bits, &place| {
                bits << (32 * width) | u128::from(self.result(lane, place))
            });
            if self.formats[0] == "i8" {
                Want::Bits(bits)
            } else {
                Want::Floats([F32, F64][width - 1], bits)
            }
        });
    }
}

pub fn cases(suite: &mut Suite) {
    conversions(suite);
    let target = suite.target;
    let opcodes =
        Opcode::all().filter(|&opcode| opcode.name().contains("mfma") && target.has(opcode));
    for (turn, opcode) in opcodes.enumerate() {
        let product = Product::new(opcode.name(), target.isa);
        product.add_to(suite);
        let controls = match product.bits() {
            64 if target.isa == Isa::Gfx942 => [0, 0, 5],
            _ if product.is_sparse && product.side == 16 => [0, 1, 0],
            ..64 if product.blocks > 1 => [product.blocks.ilog2().min(2) as usize, 1, turn % 8],
            _ => continue,
        };
        Product { controls, ..product }.add_to(suite);
    }
}
