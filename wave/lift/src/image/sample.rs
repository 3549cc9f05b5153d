//! Sampling: from coordinates that are floats to a weighted sum of texels.

use amd_common::image::AddressMode;
use amd_common::image::fields::*;
use wave_decode::Image;
use wave_ir::{Alu, Expr};

use super::resource::{Descriptor, Resource};
use super::{Address, components};
use crate::registers::Register;
use crate::wave::Wave;

/// Where the level of detail comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Zero,
    /// The address word after the coordinates.
    Given,
    /// The address words before them: how each coordinate changes in one direction, then in another.
    Gradients,
}

/// Positions between texels, and between levels, have this many steps.
const STEPS: f64 = 256.0;

impl<'b> Wave<'b> {
    /// Gives the chosen components. If it `gathers`, it gives the first of them from each of four texels, unweighted.
    pub(super) fn sample(
        &mut self,
        image: &Image,
        resource: Resource<'b>,
        detail: Detail,
        gathers: bool,
    ) -> Option<Vec<Expr<'b>>> {
        let (b, fields) = (self.b, Fields::of(self.descriptor_generation()));
        let (sampler, address) =
            (Descriptor::read(self, image.sampler, 4), Address::read(self, image));
        let modes = ADDRESS_MODE.map(|field| sampler.get(field));
        let is_known = |mode: Expr<'b>| {
            mode.ult(AddressMode::Clamp as u32 + 1) | mode.equals(AddressMode::Border as u32)
        };
        self.require(
            modes.into_iter().fold(sampler.get(BORDER).equals(0), |all, mode| all & is_known(mode)),
        );

        let counts_texels = sampler.get(UNNORMALISED).is_nonzero() | b.bool(image.unorm);
        let scale = |extent: Expr<'b>| extent.unary(Alu::U32ToF32).unless(counts_texels, 1.0);
        let first = if detail == Detail::Gradients { resource.axes * 2 } else { b.b32(0) };
        let layer = address
            .word(first + resource.axes)
            .unary(Alu::RoundEven)
            .unary(Alu::FToU32)
            .umin(resource.size[2] - 1);
        let level = match detail {
            Detail::Zero => b.b32(0),
            Detail::Given => address.word(first + resource.axes + resource.is_layered.to_bit()),
            Detail::Gradients => {
                let squared = |start: Expr<'b>| {
                    (0..3).zip(resource.size).fold(b.b32(0), |sum, (axis, extent)| {
                        let change = address.word(start + axis).fmul(scale(extent));
                        b.b32(axis).ult(resource.axes).select(change.fma(change, sum), sum)
                    })
                };
                squared(b.b32(0)).fmax(squared(resource.axes)).unary(Alu::Log2).fmul(0.5)
            }
        };
        let level = (fixed(level.fmax(-32.0).fmin(32.0))
            + sampler.get(LEVEL_BIAS).sign_extend(LEVEL_BIAS.width))
        .smax(sampler.get(fields.level_limits[0]))
        .umin(sampler.get(fields.level_limits[1]).umin(resource.last_level << 8));
        let blends_levels = sampler.get(LEVEL_FILTER).equals(2) & b.bool(!gathers);
        let level = ((level + 128) & !255)
            .unless(blends_levels, level)
            .unless(sampler.get(LEVEL_FILTER).equals(0), 0);

        // Each round takes one texel. The bits of its number say which neighbour on each axis, and then which level.
        let is_linear = sampler.get(IS_LINEAR[0]).is_nonzero() | b.bool(gathers);
        let corner_bits = is_linear.select(resource.axes, 0);
        let rounds = b.b32(1) << (corner_bits + blends_levels.to_bit());
        let results = if gathers {
            vec![components(image.dmask).next()?; 4]
        } else {
            components(image.dmask).collect()
        };
        self.registers.set(Register::ROUND, b.b32(0));
        (0..4).for_each(|number| self.registers.set(Register::temporary(number), b.b32(0)));
        self.repeat(|wave| {
            let (round, exec) = (wave.registers.get(Register::ROUND), wave.exec());
            let is_coarser = round >> corner_bits;
            let resource = resource.level(((level >> 8) + is_coarser).umin(resource.last_level));
            let mut weight = share(level, is_coarser);
            let mut texel = [b.b32(0), b.b32(0), resource.is_layered.select(layer, 0)];
            for (axis, (index, extent)) in (0..).zip(texel.iter_mut().zip(resource.size)) {
                let (exists, mode, is_next) = (
                    b.b32(axis).ult(resource.axes),
                    modes[axis as usize],
                    is_linear.select(round >> axis & 1, 0),
                );
                let position =
                    fixed(first_period(address.word(first + axis), mode).fmul(scale(extent)))
                        - (is_linear.to_bit() << 7);
                *index =
                    exists.select(bring_inside(position.ashr(8) + is_next, extent, mode), *index);
                weight = weight.unless(exists & is_linear, weight.fmul(share(position, is_next)));
            }
            let (is_inside, place) = resource.locate(texel);
            for (number, &component) in (0..).zip(&results) {
                let value = resource.format.read(
                    component,
                    exec & is_inside,
                    place,
                    wave.texel_access(false),
                );
                let sum = wave.registers.get(Register::temporary(number));
                let sum = match gathers {
                    // It starts from the lower left, and goes round.
                    true => sum.unless(round.equals([2, 3, 1, 0][number as usize]), value),
                    false => weight
                        .fma(value, sum)
                        .unless(weight.equals(0), sum)
                        .unless(rounds.equals(1), value),
                };
                wave.registers.set(Register::temporary(number), sum);
            }
            wave.registers.set(Register::ROUND, round + 1);
            Some((round + 1).ult(rounds))
        })?;
        Some(
            (0..results.len() as u32)
                .map(|number| self.registers.get(Register::temporary(number)))
                .collect(),
        )
    }
}

/// A float in whole steps. Device code counts on this rounding, even when it wants the nearest texel.
fn fixed(value: Expr<'_>) -> Expr<'_> {
    value.fmul(STEPS).fmax(-1e9).fmin(1e9).unary(Alu::RoundEven).unary(Alu::FToI32)
}

/// The weight of the lower of the two neighbours of a position in steps, or if `is_upper` is 1 of the other.
fn share<'b>(position: Expr<'b>, is_upper: Expr<'b>) -> Expr<'b> {
    let steps = position & 255;
    is_upper
        .is_nonzero()
        .select(steps, position.like(256) - steps)
        .unary(Alu::U32ToF32)
        .fmul(1.0 / STEPS)
}

/// Takes whole repeats of the image off a coordinate.
fn first_period<'b>(coordinate: Expr<'b>, mode: Expr<'b>) -> Expr<'b> {
    let period = mode.equals(AddressMode::Mirror as u32).select(mode.like(2.0), 1.0);
    let repeats = coordinate.fdiv(period).unary(Alu::Floor).fmul(period);
    coordinate.unless(mode.ult(AddressMode::Clamp as u32), coordinate.fsub(repeats))
}

/// The texel that an index stands for. If the image repeats, the index is at most 1 outside the first period.
fn bring_inside<'b>(index: Expr<'b>, extent: Expr<'b>, mode: Expr<'b>) -> Expr<'b> {
    let is = |wanted: AddressMode| mode.equals(wanted as u32);
    let period = extent << is(AddressMode::Mirror).to_bit();
    let wrapped =
        index.unless(index.slt(0), index + period).unless(!index.slt(period), index - period);
    let repeated = wrapped.unless(!wrapped.ult(extent), period - 1 - wrapped);
    repeated
        .unless(is(AddressMode::Clamp), index.smin(extent - 1).smax(0))
        .unless(is(AddressMode::Border), index)
}
