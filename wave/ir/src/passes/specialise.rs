//! Fixes the shape of the workgroup, so that work-item ids become arithmetic on the lane and wave numbers.

use super::simplify::conclude;
use crate::{Block, Builder, Expr, Function, Input, Op};

/// `function` for workgroups of `size` work-items along each axis. No `exec` or `local_id` input is left.
pub fn specialise(function: &Function, size: [u32; 3]) -> Function {
    let b = Builder::edit(function);
    let (wave_size, items) = (function.wave_size(), size.iter().product::<u32>());
    let waves = items.div_ceil(wave_size);
    for value in function.values_in(Block::ENTRY) {
        let Op::Input(input) = function[value].op else { continue };
        b.place_at(value);
        let wave = b.input(Input::WaveId) & (waves.next_power_of_two() - 1);
        let item = (wave * wave_size) | b.input(Input::LaneId);
        let known = match input {
            Input::Exec if items % wave_size == 0 => b.bool(true),
            Input::Exec => item.ult(items),
            Input::WaveCount => b.b32(waves),
            Input::LocalId(axis) => {
                let (faster, [extent, slower @ ..]) = size.split_at(axis as usize) else {
                    continue;
                };
                let row = quotient(item, faster.iter().product());
                match extent {
                    1 => b.b32(0),
                    _ if slower.iter().all(|&extent| extent == 1) => row,
                    _ => remainder(row, *extent),
                }
            }
            _ => continue,
        };
        b.replace(value, known);
    }
    conclude(b)
}

/// Exact for dividends and divisors up to 1024. Powers of two go first, since they keep neighbouring lanes together.
fn quotient(dividend: Expr<'_>, divisor: u32) -> Expr<'_> {
    let (shifted, odd) =
        (dividend >> divisor.trailing_zeros(), divisor >> divisor.trailing_zeros());
    if odd == 1 { shifted } else { (shifted * (1u32 << 20).div_ceil(odd)) >> 20 }
}

fn remainder(dividend: Expr<'_>, divisor: u32) -> Expr<'_> {
    let twos = divisor.trailing_zeros();
    let upper = (dividend >> twos) - quotient(dividend, divisor) * (divisor >> twos);
    ((upper & ((divisor >> twos).next_power_of_two() - 1)) << twos)
        | (dividend & ((1u32 << twos) - 1))
}
