//! Finds the control flow that each slice can go through alone.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use wave_ir::cfg::{Joins, region_between, variant_values};
use wave_ir::{Block, Op, Terminator, Value};

use super::Facts;
use super::hazards;

/// The blocks between the end of `head` and the start of `join`, with no other way in or out but by a trap.
pub(in crate::jit) struct Region {
    pub(in crate::jit) head: Block,
    pub(in crate::jit) blocks: Vec<Block>,
    pub(in crate::jit) join: Block,
}

/// Whether `op` needs all lanes of the wave to be in step.
pub(super) fn needs_whole_wave(op: Op) -> bool {
    matches!(op, Op::Ballot | Op::Any | Op::ReadLane | Op::ReadFirst | Op::Scatter | Op::Product(_))
        || ends_slices(op)
}

/// Whether nothing may move across `op`.
pub(super) fn ends_slices(op: Op) -> bool {
    op.pauses() || matches!(op, Op::Fence | Op::Clock)
}

impl Region {
    /// The smallest region that starts at the end of `head`, if slices can go through it alone.
    pub(super) fn after(facts: &Facts<'_>, joins: &Joins, head: Block) -> Option<Region> {
        let function = facts.function;
        // A region's blocks are numbered between its head and its join, so no edge into them may come from outside.
        let (mut scanned, mut furthest_source) = (head, head);
        let mut join = head;
        while furthest_source >= join {
            join = joins.after(join).filter(|&next| next > join)?;
            while scanned < join {
                scanned = Block::new(scanned.index() + 1);
                let sources = function.predecessors(scanned);
                furthest_source = furthest_source.max(sources[sources.len() - 1]);
                if sources[0] < head {
                    return None;
                }
            }
        }
        let region = Region { head, blocks: region_between(function, head, join), join };
        (region.is_closed(facts)
            && region.is_lane_wise(facts)
            && !region.leaks_own_count(facts)
            && !region.has_hazard(facts))
        .then_some(region)
    }

    /// The values that it computes, phis too, and those of its join.
    pub(in crate::jit) fn values<'a>(
        &'a self,
        facts: &'a Facts<'_>,
    ) -> impl Iterator<Item = Value> + 'a {
        let inside = self.blocks.iter().flat_map(|&block| facts.function.values_in(block));
        inside.chain(facts.function.phis(self.join)).filter(|&value| facts.is_placed(value))
    }

    /// The blocks whose terminators it holds.
    pub(in crate::jit) fn sources(&self) -> impl Iterator<Item = Block> {
        [self.head].into_iter().chain(self.blocks.iter().copied())
    }

    pub(super) fn shared_accesses<'a>(
        &'a self,
        facts: &'a Facts<'_>,
    ) -> impl Iterator<Item = Value> + 'a {
        self.blocks
            .iter()
            .flat_map(|&block| facts.placed_in(block))
            .filter(|&value| hazards::is_shared(facts, value))
    }

    /// Whether a block that can run more than once holds `value`.
    pub(super) fn repeats(&self, facts: &Facts<'_>, value: Value) -> bool {
        let (function, block) = (facts.function, facts.function[value].block);
        self.blocks
            .iter()
            .any(|&header| header <= block && function.predecessors(header).last() >= Some(&block))
    }

    fn is_closed(&self, facts: &Facts<'_>) -> bool {
        let is_inside =
            |block: &Block| *block == self.head || self.blocks.binary_search(block).is_ok();
        self.blocks.first().is_none_or(|&first| first > self.head)
            && self
                .blocks
                .iter()
                .chain([&self.join])
                .all(|&block| facts.function.predecessors(block).iter().all(is_inside))
    }

    fn is_lane_wise(&self, facts: &Facts<'_>) -> bool {
        let function = facts.function;
        let is_simple = |block| {
            !matches!(function.terminator(block), Terminator::Switch(..) | Terminator::Exit)
        };
        // Each slice could find something else there, and the wave must have one answer.
        let polls_once = |value: Value| {
            !function[value].varying
                && matches!(function[value].op, Op::Load(access) if access.coherent)
        };
        self.sources().all(is_simple)
            && !self.values(facts).any(polls_once)
            && self.values(facts).any(|value| function[value].varying)
            && self.values(facts).all(|value| {
                !needs_whole_wave(function[value].op) && function[value].op != Op::Shuffle
            })
    }

    /// Whether a uniform value that may differ between slices, because they went different ways, is used outside.
    fn leaks_own_count(&self, facts: &Facts<'_>) -> bool {
        let function = facts.function;
        if !self.sources().any(|block| function.is_divergent(block)) {
            return false;
        }
        let all = || {
            self.blocks
                .iter()
                .flat_map(|&block| function.values_in(block))
                .chain(function.phis(self.join))
        };
        let variant = variant_values(function, &self.blocks);
        let is_suspect = |value: &Value| {
            !function[*value].varying
                && (variant.contains(value) || function[*value].block == self.join)
        };
        let mut outside: FxHashMap<Value, u32> = all()
            .filter(is_suspect)
            .map(|value| (value, facts.use_counts[value.index()]))
            .collect();
        let operands = self.sources().filter_map(|block| function.terminator(block).operand());
        for used in all().flat_map(|value| function[value].args.iter().copied()).chain(operands) {
            outside.entry(used).and_modify(|count| *count -= 1);
        }
        outside.values().any(|&count| count > 0)
    }

    fn has_hazard(&self, facts: &Facts<'_>) -> bool {
        let ordered =
            self.shared_accesses(facts).filter(|&value| facts.function[value].op.has_effect());
        ordered.map(|x| (x, self.repeats(facts, x))).any(|(x, repeats)| {
            self.shared_accesses(facts).any(|y| hazards::conflict(facts, x, y, repeats))
        })
    }
}
