//! Slice loops, and the control flow inside them.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use wave_ir::{Block, Op, Terminator, Type, Value};

use super::Emitter;
use super::text::{I32, Operand, Ty};
use crate::jit::plan::{Item, Region};

/// A slice loop is written out in full if all its copies together have no more instructions than this.
const UNROLL_LIMIT: usize = 48;

impl Emitter<'_> {
    pub(super) fn is_worth_unrolling(&self, instructions: usize) -> bool {
        instructions * (self.function.wave_size() / self.lanes) as usize <= UNROLL_LIMIT
    }

    pub(super) fn for_each_slice(&mut self, unroll: bool, mut body: impl FnMut(&mut Self)) {
        let mut slice = |this: &mut Self, first_lane| {
            let mark = this.known_order.len();
            this.first_lane = first_lane;
            body(this);
            this.first_lane = I32.constant(0);
            this.in_slice.clear();
            this.forget_since(mark);
        };
        let wave_size = self.function.wave_size();
        if unroll || self.lanes == wave_size {
            return (0..wave_size)
                .step_by(self.lanes as usize)
                .for_each(|lane| slice(self, I32.constant(lane)));
        }
        let ([head, latch, done], entry) =
            ([(); 3].map(|()| self.text.label()), self.text.current());
        self.text.jump(head);
        self.text.start(head);
        let next = self.text.declare(I32);
        let first_lane = self.text.phi(&[(I32.constant(0), entry), (next, latch)]);
        slice(self, first_lane);
        self.text.jump(latch);
        self.text.start(latch);
        self.text.define(next, format_args!("add nuw nsw {first_lane}, {}", self.lanes));
        let is_last = self.text.compare("icmp eq", next, I32.constant(wave_size));
        self.text.branch(is_last, done, head);
        self.text.start(done);
    }

    pub(super) fn slice_loop(&mut self, items: &[Item]) {
        let facts = self.facts;
        let (mut values, mut size) = (Vec::new(), 0);
        for item in items {
            match item {
                Item::Value(value) => values.extend(facts.bundle(value)),
                Item::Region(region) => {
                    values.extend(region.values(facts));
                    size += UNROLL_LIMIT;
                }
            }
        }
        // An access brings tests and a slow path.
        size += values
            .iter()
            .map(|value| if facts.addresses.contains_key(value) { 4 } else { 1 })
            .sum::<usize>();
        values.retain(|&value| self.storage.escapes(value));
        for &mask in values.iter().filter(|&&value| {
            facts.function[value].varying && facts.function[value].ty == Type::Bool
        }) {
            self.clear_mask(mask);
        }
        self.for_each_slice(self.is_worth_unrolling(size), |this| {
            for item in items {
                match item {
                    Item::Value(value) => {
                        this.lane_step(*value);
                        facts.bundle(value).iter().for_each(|&member| this.export(member));
                    }
                    Item::Region(region) => {
                        this.region(region);
                        region.values(facts).for_each(|value| this.export(value));
                    }
                }
            }
        });
        values.into_iter().for_each(|value| self.save_variable(value));
    }

    fn lane_step(&mut self, value: Value) {
        let results = match self.function[value].op {
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => self.access(value),
            Op::Item(item) => vec![self.item(value, item)],
            Op::Shuffle => vec![self.shuffle(value)],
            Op::Prefetch => return self.prefetch(value),
            _ => vec![self.compute(value)],
        };
        self.in_slice.extend(self.facts.bundle(&value).iter().copied().zip(results));
    }

    fn region(&mut self, region: &Region) {
        let (facts, function) = (self.facts, self.function);
        let targets = || region.blocks.iter().copied().chain([region.join]);
        targets().for_each(|block| self.labels[block.index()] = self.text.label());
        let phis = region.values(facts).filter(|&value| function[value].op == Op::Phi);
        let cells: FxHashMap<Value, (Ty, Operand)> = phis
            .map(|phi| (phi, (self.slice_type(phi), self.text.alloca(self.slice_type(phi), 64))))
            .collect();

        let mark = self.known_order.len();
        self.leave_region_block(region.head, &cells);
        for block in targets() {
            self.forget_since(mark);
            self.text.start(self.labels[block.index()]);
            for (phi, &(ty, cell)) in
                function.phis(block).filter_map(|phi| Some((phi, cells.get(&phi)?)))
            {
                let current = self.text.load(ty, cell);
                self.in_slice.insert(phi, current);
            }
            if block != region.join {
                facts.placed_in(block).for_each(|value| self.lane_step(value));
                self.leave_region_block(block, &cells);
            }
        }
    }

    /// A phi's cell is read only at the start of its block, so it can be set whichever way the branch goes.
    fn leave_region_block(&mut self, block: Block, cells: &FxHashMap<Value, (Ty, Operand)>) {
        let (facts, terminator) = (self.facts, self.function.terminator(block));
        for (phi, source) in
            terminator.successors().into_iter().flat_map(|target| facts.edge_copies(block, target))
        {
            let source = if self.is_scalar(phi) { self.first(source) } else { self.vector(source) };
            let source = self.text.int(source);
            self.text.store(source, cells[&phi].1);
        }
        match *terminator {
            Terminator::Jump(target) => self.text.jump(self.labels[target.index()]),
            Terminator::Branch(condition, targets) => {
                let (any, [taken, other]) = (
                    self.any_in_slice(condition),
                    targets.map(|target| self.labels[target.index()]),
                );
                self.text.branch(any, taken, other);
            }
            Terminator::Trap(trap, pc) => self.trap(trap, pc),
            Terminator::Switch(..) | Terminator::Exit => {
                unreachable!("regions have no such terminator")
            }
        }
    }
}
