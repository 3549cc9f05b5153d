//! The inputs that cases run on: every pair of edge values, then seeded random ones.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::number::Float;

/// The kind of number that each input is filled with, side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Values {
    Integers(u32),
    /// Integers for a wave of one lane.
    Scalars(u32),
    Floats(Float),
    /// Singles, with `a` then spread evenly over all bit patterns. Its lower half takes every value.
    Dense,
    /// For long sums, which edge values would nearly always make NaNs: a few waves of any bits, then waves in which no float of
    /// this width is large.
    Factors(u32),
}

impl Values {
    fn bits(self) -> u32 {
        match self {
            Values::Integers(bits) | Values::Scalars(bits) | Values::Factors(bits) => bits,
            Values::Floats(float) => float.bits(),
            Values::Dense => 32,
        }
    }

    fn float(self) -> Option<Float> {
        match self {
            Values::Floats(float) => Some(float),
            Values::Dense => Some(Float::F32),
            _ => None,
        }
    }

    fn edges(self) -> Vec<u64> {
        let sign = 1u64 << (self.bits() - 1);
        let Some(float) = self.float() else {
            let small =
                [0, 1, 2, 8, 15, 16, 31, 32, 63, 64, 0x80, 0xff, 0x7f_ffff, 0x80_0000, 0xffff_ffff];
            return [&small[..], &[sign - 1, sign, sign + 1, !0, !1]].concat();
        };
        let (infinity, one, normal) =
            (float.encode(f64::INFINITY), float.encode(1.0), 1 << float.fraction_bits());
        let patterns =
            [0, 1, normal - 1, normal, one - 1, one + 1, infinity - 1, infinity, infinity + 1];
        let numbers =
            [0.25, 0.5, 1.0, 1.5, 2.5, 32768.0, 2147483648.0, f64::NAN].map(|x| float.encode(x));
        patterns.into_iter().chain(numbers).flat_map(|bits| [bits, bits | sign]).collect()
    }

    fn random(self, rng: &mut StdRng) -> u64 {
        let bits: u64 = rng.random();
        match (self.float(), rng.random_range(0..3)) {
            (_, 0) => bits,
            (None, 1) => bits >> rng.random_range(0..64),
            (None, _) => bits & 0x0f0f_0f0f_003f_0f3f,
            // Short fractions make ties, and close exponents make sums cancel.
            (Some(float), kind) => {
                let short = bits & !0 << rng.random_range(0..float.fraction_bits());
                let exponent = float.encode(f64::INFINITY);
                let near_one =
                    ((float.bias() + rng.random_range(-6..12)) as u64) << float.fraction_bits();
                if kind == 1 { short } else { short & !exponent | near_one }
            }
        }
    }

    /// The inputs of some lanes, in a multiple of 64. See [`Wave::inputs`](crate::suite::Wave::inputs).
    pub fn generate(self) -> Vec<[u64; 6]> {
        let (mut rng, edges, bits) = (StdRng::seed_from_u64(1), self.edges(), self.bits());
        let (count, ones) = (edges.len(), u64::MAX >> (64 - bits));
        let lanes = match self {
            Values::Scalars(_) => 768,
            Values::Integers(_) | Values::Factors(_) => 1024,
            Values::Floats(_) => 4096,
            Values::Dense => 1 << 17,
        };
        let mut inputs = vec![[0; 6]; lanes];
        for (lane, inputs) in inputs.iter_mut().enumerate() {
            for input in &mut *inputs {
                for at in (0..64).step_by(bits as usize) {
                    let is_edge = rng.random_ratio(1, 4);
                    let value = if is_edge {
                        *edges.choose(&mut rng).unwrap()
                    } else {
                        self.random(&mut rng)
                    };
                    *input |= (value & ones) << at;
                }
            }
            if let Values::Factors(_) = self {
                let tame = !((u64::MAX / ones) << (bits - 2));
                *inputs =
                    inputs.map(|input| if lane < 128 { input } else { rng.random::<u64>() & tame });
            } else if lane < count * count {
                for (input, edge) in inputs.iter_mut().zip([lane % count, lane / count]) {
                    *input = *input & !ones | edges[edge] & ones;
                }
            } else if self == Values::Dense {
                inputs[0] = (lane as u64).wrapping_mul(0x9e37_79b1);
            }
        }
        inputs
    }
}
