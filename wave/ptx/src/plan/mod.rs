//! What is decided about a function before any PTX is written.

mod bundles;
mod divergence;
mod order;

use rustc_hash::FxHashSet;
use wave_ir::{Function, Op, Space, Value};

pub(crate) use self::bundles::Bundles;
pub(crate) use self::divergence::Divergence;

pub(crate) struct Plan {
    /// How many lanes each thread stands for.
    pub lanes: u32,
    /// Whether waves may be watching memory for each other's stores.
    pub polls: bool,
    /// The instructions before which the threads of the warp wait for each other.
    pub syncs: FxHashSet<Value>,
    /// The stores and atomic operations before which the wave's earlier ones must be seen by all.
    pub releases: FxHashSet<Value>,
    /// The uniform values that threads could find different, and so take from the first.
    pub broadcasts: FxHashSet<Value>,
    pub bundles: Bundles,
    pub divergence: Divergence,
}

impl Plan {
    pub(crate) fn new(function: &Function) -> Plan {
        let is_coherent_load = |op| matches!(op, Op::Load(access) if access.coherent);
        let polls = function
            .contains(|op| is_coherent_load(op) || matches!(op, Op::Yield | Op::Sleep | Op::Fence));
        let may_change = |value: &Value| match function[*value].op {
            _ if function[*value].varying => false,
            Op::Load(access) => access.coherent || polls && access.space == Space::Lds,
            op => op == Op::Clock,
        };
        let broadcasts: FxHashSet<_> = function.values().filter(may_change).collect();
        let syncs = order::syncs(function);
        let needs_wave = |value: Value| {
            matches!(function[value].op, Op::Ballot | Op::Any | Op::ReadLane | Op::Shuffle)
                || syncs.contains(&value)
                || broadcasts.contains(&value)
        };
        let needs_warp = |value: Value| needs_wave(value) || function[value].op == Op::Barrier;
        let mut divergence = Divergence::new(function, needs_warp);
        let is_together = function.values().any(needs_wave)
            || function.blocks().any(|block| divergence.votes(function, block));
        let lanes = if is_together { function.wave_size() / 32 } else { 1 };
        if lanes == 1 {
            divergence.learn_masks(function);
        }
        let (releases, bundles) = (order::releases(function), Bundles::new(function));
        Plan { lanes, polls, syncs, releases, broadcasts, bundles, divergence }
    }
}
