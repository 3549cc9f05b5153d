//! Chooses how many lanes a slice has.

use cranelift_entity::EntityRef;
use wave_ir::strides::Strides;
use wave_ir::{Function, Op};

use super::host::VectorIsa;

/// Two registers for each value hide much of the arithmetic's latency. Four hide more, if they do not spill.
pub(super) fn slice_lanes(function: &Function, size: [u32; 3], isa: VectorIsa) -> u32 {
    let widest = if isa == VectorIsa::Avx512 || is_one_long_chain(function) { 32 } else { 16 };
    // A slice that stays in one row of the workgroup has addresses that are evenly spaced.
    let row = if size[1] * size[2] == 1 { widest } else { 1 << size[0].trailing_zeros() };
    if row < 8 { widest } else { row.min(widest) }
}

/// Whether there is much arithmetic for each access, on few values at a time.
fn is_one_long_chain(function: &Function) -> bool {
    const MOST_LIVE_WORDS: i32 = 5;
    const LEAST_STEPS_PER_ACCESS: usize = 12;
    let strides = Strides::new(function, 16);
    let vectors = || {
        function
            .values()
            .filter(|&value| strides.of(value).is_none() && function[value].op.has_result())
    };
    let mut last_use: Vec<_> = function.values().collect();
    for user in function.values() {
        function[user].args.iter().for_each(|arg| last_use[arg.index()] = user.max(*arg));
    }
    let mut changes = vec![0; last_use.len()];
    for value in vectors() {
        let words = function[value].ty.bits().div_ceil(32) as i32;
        changes[value.index()] += words;
        changes[last_use[value.index()].index()] -= words;
    }
    let live = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live)
    });
    let crowded = live.filter(|&live| live > MOST_LIVE_WORDS).count();
    let steps = vectors().filter(|&value| matches!(function[value].op, Op::Alu(_))).count();
    let accesses = function.values().filter(|&value| function[value].op.access().is_some()).count();
    crowded * 4 < steps && steps >= LEAST_STEPS_PER_ACCESS * accesses
}
