//! Exports that host code calls as it would a C library, with no device involved.

use half::f16;

use crate::shim::Plain;

/// `hipChannelFormatDesc`: the bits of each of four channels, then their kind.
#[derive(Default)]
#[repr(C)]
pub struct ChannelFormat([i32; 5]);

pub fn channel_format(x: i32, y: i32, z: i32, w: i32, kind: i32) -> Plain<ChannelFormat> {
    Plain(ChannelFormat([x, y, z, w, kind]))
}

pub fn half_to_float(bits: u16) -> Plain<f32> {
    Plain(f16::from_bits(bits).to_f32())
}

pub fn float_to_half(value: f32) -> Plain<u16> {
    Plain(f16::from_f32(value).to_bits())
}
