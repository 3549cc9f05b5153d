//! Fills.

use hip_api::{Extent, Operation, Pattern, Place};

use super::{Extent3, Form, PitchedPointer, submit};
use crate::params::Address;
use crate::status::{Result, Status};

fn fill(to: Place, pattern: Pattern, extent: Extent, form: impl Form) -> Result {
    let fill = Operation::fill(form.stream().device(), to, pattern, extent);
    submit(fill.map_err(|_| Status::InvalidValue)?, form)
}

/// The value is an `int` in `hipMemset` and a byte in `hipMemsetD8`; only its low byte counts.
pub fn fill_8<F: Form>(to: Address, value: u32, count: usize, form: F) -> Result {
    fill_rows(Place::linear(to.0), Pattern::U8(value as u8), count, 1, form)
}

pub fn fill_16<F: Form>(to: Address, value: u16, count: usize, form: F) -> Result {
    fill_rows(Place::linear(to.0), Pattern::U16(value), count, 1, form)
}

pub fn fill_32<F: Form>(to: Address, value: u32, count: usize, form: F) -> Result {
    fill_rows(Place::linear(to.0), Pattern::U32(value), count, 1, form)
}

pub fn fill_2d<F: Form>(
    to: Address,
    pitch: usize,
    value: u32,
    width: usize,
    height: usize,
    form: F,
) -> Result {
    let to = PitchedPointer { address: to, pitch, width, height };
    fill_3d(to, value, Extent3 { width, height, depth: 1 }, form)
}

pub fn fill_3d<F: Form>(to: PitchedPointer, value: u32, extent: Extent3, form: F) -> Result {
    fill(to.place(), Pattern::U8(value as u8), extent.into(), form)
}

/// Fills rows of `count` patterns.
fn fill_rows(to: Place, pattern: Pattern, count: usize, height: usize, form: impl Form) -> Result {
    fill(
        to,
        pattern,
        Extent { width: count.saturating_mul(pattern.size()), height, depth: 1 },
        form,
    )
}

pub fn fill_2d_16<F: Form>(
    to: Address,
    pitch: usize,
    value: u16,
    count: usize,
    height: usize,
    form: F,
) -> Result {
    fill_rows(Place::pitched(to.0, pitch), Pattern::U16(value), count, height, form)
}

pub fn fill_2d_32<F: Form>(
    to: Address,
    pitch: usize,
    value: u32,
    count: usize,
    height: usize,
    form: F,
) -> Result {
    fill_rows(Place::pitched(to.0, pitch), Pattern::U32(value), count, height, form)
}
