//! Number formats, computed the plain way: floats as `f64` and integers as `i128`.

use crate::suite::{Lane, Want};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Float {
    F16,
    F32,
    F64,
}

/// Two to the power `exponent`, for a normal result.
pub fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The `e` for which `2^e <= |x| < 2^(e + 1)`.
pub fn magnitude(x: f64) -> i32 {
    let bits = x.abs().to_bits();
    if bits >> 52 == 0 { -1011 - bits.leading_zeros() as i32 } else { (bits >> 52) as i32 - 1023 }
}

impl Float {
    pub const ALL: [Float; 3] = [Float::F16, Float::F32, Float::F64];

    pub fn bits(self) -> u32 {
        16 << self as u32
    }

    pub fn words(self) -> u32 {
        self.bits().div_ceil(32)
    }

    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn fraction_bits(self) -> i32 {
        [10, 23, 52][self as usize]
    }

    pub fn bias(self) -> i32 {
        [15, 127, 1023][self as usize]
    }

    pub fn value(self, bits: u64) -> f64 {
        match self {
            Float::F16 => {
                let fraction = (bits & 0x3ff) as f64;
                let size = match (bits >> 10 & 31) as i32 {
                    0 => fraction * power(-24),
                    31 if fraction == 0.0 => f64::INFINITY,
                    31 => f64::NAN,
                    exponent => (1024.0 + fraction) * power(exponent - 25),
                };
                if bits & 0x8000 == 0 { size } else { -size }
            }
            Float::F32 => f32::from_bits(bits as u32).into(),
            Float::F64 => f64::from_bits(bits),
        }
    }

    /// The distance between the floats around `x`.
    pub fn ulp(self, x: f64) -> f64 {
        power(magnitude(x).max(1 - self.bias())) * power(-self.fraction_bits())
    }

    /// The bits of the nearest float.
    pub fn encode(self, x: f64) -> u64 {
        match self {
            Float::F16 if x.is_nan() => 0x7e00,
            Float::F16 => {
                let size = x.abs().min(65536.0);
                let steps = (size / self.ulp(size)).round_ties_even() as u64;
                let binade = (magnitude(size).max(-14) + 14) as u64;
                u64::from(x.is_sign_negative()) << 15 | ((binade << 10) + steps)
            }
            Float::F32 => (x as f32).to_bits().into(),
            Float::F64 => x.to_bits(),
        }
    }

    pub fn round(self, x: f64) -> f64 {
        self.value(self.encode(x))
    }

    /// `x` rounded, and turned into a zero if that gives a denormal.
    pub fn flush(self, x: f64) -> f64 {
        let x = self.round(x);
        if x.abs() < power(1 - self.bias()) { 0f64.copysign(x) } else { x }
    }

    /// A fused multiply-add that is still right once it is rounded to this format.
    pub fn fma(self, x: f64, y: f64, z: f64) -> f64 {
        if self == Float::F32 {
            (x as f32).mul_add(y as f32, z as f32).into()
        } else {
            x.mul_add(y, z)
        }
    }

    pub fn inputs(self, lane: Lane<'_>) -> [f64; 3] {
        [lane.a, lane.b, lane.c].map(|bits| self.value(bits))
    }

    /// The nearest float to `x`, in registers that are otherwise zero.
    pub fn want(self, x: f64) -> Want {
        Want::Floats(self, self.encode(x).into())
    }

    /// The same, but a half `keeps` the rest of its register if so told.
    pub fn want_in(self, lane: Lane<'_>, keeps: bool, x: f64) -> Want {
        match self {
            Float::F16 if keeps => Want::Floats(self, lane.keeping_high(self.encode(x)).into()),
            _ => self.want(x),
        }
    }
}

/// The bits of the nearest `bf16`, unless `x` is a NaN.
pub fn to_bf16(x: f64) -> Option<u64> {
    let step = Float::F32.ulp(x.clamp(-f64::MAX, f64::MAX)) * 65536.0;
    (!x.is_nan()).then(|| Float::F32.encode((x / step).round_ties_even() * step) >> 16)
}

/// A NaN loses to a number, and -0 is less than +0.
pub fn min(x: f64, y: f64) -> f64 {
    if y.is_nan() || !x.is_nan() && x.total_cmp(&y).is_le() { x } else { y }
}

pub fn max(x: f64, y: f64) -> f64 {
    -min(-x, -y)
}

/// An integer format.
#[derive(Clone, Copy)]
pub struct Integer {
    pub signed: bool,
    pub bits: u32,
}

impl Integer {
    /// From a name that ends in one such as `i16` or `b32`.
    pub fn of(name: &str) -> Integer {
        let (letter, digits) = name.rsplit('_').next().unwrap().split_at(1);
        Integer { signed: letter == "i", bits: digits.parse().unwrap() }
    }

    pub fn value(self, bits: u64) -> i128 {
        let top = bits << (64 - self.bits);
        if self.signed {
            i128::from(top as i64) >> (64 - self.bits)
        } else {
            (top >> (64 - self.bits)).into()
        }
    }

    pub fn inputs(self, lane: Lane<'_>) -> [i128; 3] {
        [lane.a, lane.b, lane.c].map(|bits| self.value(bits))
    }

    pub fn saturate(self, x: i128) -> i128 {
        let least = -i128::from(self.signed) << (self.bits - 1);
        x.clamp(least, least + (1 << self.bits) - 1)
    }

    pub fn wrap(self, x: i128) -> u64 {
        x as u64 & u64::MAX >> (64 - self.bits)
    }
}
