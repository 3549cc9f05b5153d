//! Exports that host code calls as it would a C library, with no device involved.

use half::f16;

use crate::shim::Plain;

pub fn half_to_float(bits: u16) -> Plain<f32> {
    Plain(f16::from_bits(bits).to_f32())
}

pub fn float_to_half(value: f32) -> Plain<u16> {
    Plain(f16::from_f32(value).to_bits())
}
