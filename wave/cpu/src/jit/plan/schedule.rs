//! Cuts the code into steps for the whole wave and slice loops, as few of those as the order of things allows.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;
use wave_ir::cfg::Joins;
use wave_ir::{Alu, Op, Type, Value};

use super::hazards;
use super::regions::{ends_slices, needs_whole_wave};
use super::{Facts, Home, Item, Region, Step, Trace};

/// The most accesses that one slice loop tests each new store against.
const MAX_ACCESSES: usize = 512;

/// Gives each value its home, and gives the traces.
pub(super) fn schedule(facts: &mut Facts<'_>) -> Vec<Trace> {
    let function = facts.function;
    let joins = Joins::new(function);
    let mut scheduler = Scheduler { facts, steps: Vec::new(), open: Open::default() };
    let mut is_taken = vec![false; function.blocks().len()];
    let mut traces = Vec::new();
    for first in function.blocks() {
        if is_taken[first.index()] {
            continue;
        }
        let mut last = first;
        loop {
            let values: Vec<_> = scheduler.facts.placed_in(last).collect();
            values.into_iter().for_each(|value| scheduler.add_value(value));
            let Some(region) = Region::after(scheduler.facts, &joins, last) else {
                break;
            };
            region
                .blocks
                .iter()
                .chain([&region.join])
                .for_each(|block| is_taken[block.index()] = true);
            last = region.join;
            scheduler.add_region(region);
        }
        scheduler.close();
        traces.push(Trace { first, steps: std::mem::take(&mut scheduler.steps), last });
    }
    traces
}

/// The slice loop that is being filled.
#[derive(Default)]
struct Open {
    number: u32,
    items: Vec<Item>,
    /// Its shared accesses, and whether each repeats.
    accesses: Vec<(Value, bool)>,
    /// Steps for the whole wave that have to come after it.
    later: Vec<Value>,
    is_later: FxHashSet<Value>,
}

struct Scheduler<'a, 'f> {
    facts: &'a mut Facts<'f>,
    steps: Vec<Step>,
    open: Open,
}

impl Scheduler<'_, '_> {
    fn close(&mut self) {
        let Open { number, items, later, .. } = std::mem::take(&mut self.open);
        self.open.number = number + 1;
        self.steps.extend((!items.is_empty()).then_some(Step::Slices(number, items)));
        self.steps.extend(later.into_iter().map(Step::Wave));
    }

    /// Whether computing `value` reads something of the open loop, and whether something that comes after it.
    fn dependences(&self, visit: impl FnOnce(&Facts<'_>, &mut dyn FnMut(Value))) -> (bool, bool) {
        let (mut on_loop, mut on_later) = (false, false);
        visit(self.facts, &mut |source| {
            on_loop |= self.facts.home(source) == Home::Slices(self.open.number);
            on_later |= self.open.is_later.contains(&source);
        });
        (on_loop, on_later)
    }

    fn conflicts(&self, access: Value, repeats: bool) -> bool {
        let Open { accesses, later, .. } = &self.open;
        let earlier = accesses.iter().copied().chain(later.iter().map(|&value| (value, false)));
        hazards::is_shared(self.facts, access)
            && (accesses.len() > MAX_ACCESSES
                || earlier.into_iter().any(|(other, again)| {
                    hazards::conflict(self.facts, other, access, repeats || again)
                }))
    }

    fn add_value(&mut self, value: Value) {
        let inst = &self.facts.function[value];
        let (on_loop, on_later) =
            self.dependences(|facts, mut visit| facts.visit_operands(value, &mut visit));
        let conflicts = self.conflicts(value, false);
        // Logic on masks that are already integers stays in integers.
        let is_mask_logic = inst.ty == Type::Bool
            && (matches!(inst.op, Op::LaneBit | Op::Alu(Alu::And | Alu::Or | Alu::Xor))
                || self.facts.is_lane_range(value));
        if !inst.varying
            || needs_whole_wave(inst.op)
            || self.facts.permutations.contains_key(&value)
            || (is_mask_logic && (on_later || !on_loop))
        {
            if ends_slices(inst.op) || matches!(inst.op, Op::Scatter | Op::Product(_)) {
                self.close();
            } else if on_loop || on_later || conflicts {
                self.open.is_later.extend(self.facts.bundle(&value));
                return self.open.later.push(value);
            }
            return self.steps.push(Step::Wave(value));
        }

        let whole = self.facts.whole_operand(value);
        if on_later
            || conflicts
            || whole
                .is_some_and(|operand| self.facts.home(operand) == Home::Slices(self.open.number))
        {
            self.close();
        }
        for member in self.facts.bundle(&value).to_vec() {
            self.facts.homes[member.index()] = Home::Slices(self.open.number);
        }
        self.open.accesses.extend(hazards::is_shared(self.facts, value).then_some((value, false)));
        self.open.items.push(Item::Value(value));
    }

    fn add_region(&mut self, region: Region) {
        let (_, on_later) = self.dependences(|facts, mut visit| {
            region.values(facts).for_each(|value| facts.visit_operands(value, &mut visit));
            let conditions =
                region.sources().filter_map(|block| facts.function.terminator(block).operand());
            conditions.for_each(|condition| facts.visit_sources(condition, &mut visit));
        });
        let accesses: Vec<_> = region
            .shared_accesses(self.facts)
            .map(|value| (value, region.repeats(self.facts, value)))
            .collect();
        if on_later || accesses.iter().any(|&(access, repeats)| self.conflicts(access, repeats)) {
            self.close();
        }
        for value in region.values(self.facts).collect::<Vec<_>>() {
            self.facts.homes[value.index()] = Home::Slices(self.open.number);
        }
        self.open.accesses.extend(accesses);
        self.open.items.push(Item::Region(region));
    }
}
