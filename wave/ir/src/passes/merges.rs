//! Removes the merges that no lane can observe.
//!
//! Every vector instruction keeps the old value in lanes that are switched off, but nearly every read is by lanes that
//! were on. Each `within` becomes the simplest value that is right in its lanes, and most merges die.

use rustc_hash::FxHashMap;

use super::bdd::Bdd;
use super::lane_sets::LaneSets;
use super::simplify::conclude;
use crate::{Alu, Builder, Expr, Function, Op, Terminator, Type, Value};

/// How many copies of one phi may serve different lanes, before one that serves all is made.
const MAX_PHI_VARIANTS: usize = 3;
/// How many partial writes to look behind. The rest of a longer chain is kept as it is.
const MAX_PARTIAL_WRITES: usize = 32;
/// How many levels of mask logic to simplify.
pub(super) const MASK_DEPTH: u32 = 3;

pub(super) fn drop_merges(function: Function) -> Function {
    let b = Builder::edit(&function);
    let sets = LaneSets::new(&function);
    sets.share_equal_masks(&b);
    let mut reader = Reader {
        function: &function,
        b: &b,
        sets,
        variants: FxHashMap::default(),
        pending: Vec::new(),
    };
    for value in function.values() {
        let inst = &function[value];
        if inst.op == Op::Within && b.get(value).value() == value {
            let (lanes, register) = (reader.sets.of(inst.args[0]), inst.args[1]);
            let read = match inst.ty {
                Type::Bool => reader.sets.restrict(&b, register, lanes, MASK_DEPTH),
                _ => reader.read(register, lanes),
            };
            b.replace(value, read);
        } else if inst.op == Op::Merge {
            b.place_at(value);
            b.replace(value, b.alu(Alu::Select, &b.get(value).args()));
        }
    }
    while let Some((variant, phi, lanes)) = reader.pending.pop() {
        let args: Vec<_> = (0..function[phi].args.len())
            .map(|edge| reader.read_on_edge(phi, edge, lanes))
            .collect();
        b.set_phi(variant, args);
    }
    conclude(b)
}

struct Reader<'a> {
    function: &'a Function,
    b: &'a Builder,
    sets: LaneSets<'a>,
    /// The copies of each phi, with the lanes in which each is right.
    variants: FxHashMap<Value, Vec<(Bdd, Expr<'a>)>>,
    /// Copies that lack their operands, with their phi and lanes.
    pending: Vec<(Expr<'a>, Value, Bdd)>,
}

impl<'a> Reader<'a> {
    /// A value that equals `register` in `lanes`.
    fn read(&mut self, mut register: Value, mut lanes: Bdd) -> Expr<'a> {
        let mut partial_writes = Vec::new();
        let oldest = loop {
            let inst = &self.function[register];
            match (inst.op, &inst.args[..]) {
                _ if lanes == Bdd::FALSE => break self.b.undef(inst.ty),
                (Op::Merge, &[mask, new, old]) if partial_writes.len() < MAX_PARTIAL_WRITES => {
                    let rest = self.sets.diagrams.and_not(lanes, self.sets.of(mask));
                    if rest == Some(Bdd::FALSE) {
                        break self.b.get(new);
                    }
                    if rest != Some(lanes) {
                        partial_writes.push(register);
                    }
                    (register, lanes) = (old, rest.unwrap_or(lanes));
                }
                (Op::Phi, _) if inst.varying => break self.variant(register, lanes),
                _ => break self.b.get(register),
            }
        };
        partial_writes.into_iter().rev().fold(oldest, |old, write| {
            let args = &self.function[write].args;
            self.b.place_at(write);
            self.b.get(args[0]).select(self.b.get(args[1]), old)
        })
    }

    /// A copy of `phi` that is right at least in `lanes`.
    fn variant(&mut self, phi: Value, lanes: Bdd) -> Expr<'a> {
        let inst = &self.function[phi];
        let mut bound = self.sets.above(lanes, inst.block);
        for mask in self.sets.mask_phis(inst.block) {
            if self.sets.covers(mask, lanes) {
                bound = self.sets.diagrams.and(bound, self.sets.of(mask)).unwrap_or(bound);
            }
        }
        let variants = self.variants.entry(phi).or_default();
        if variants.len() >= MAX_PHI_VARIANTS && variants.iter().all(|variant| variant.0 != bound) {
            bound = Bdd::TRUE;
        }
        if let Some(&(_, variant)) = variants.iter().find(|variant| variant.0 == bound) {
            return variant;
        }
        let variant = self.b.phi(inst.block, inst.ty, false);
        variants.push((bound, variant));
        self.pending.push((variant, phi, bound));
        variant
    }

    /// The operand for the edge with this index of the copy of `phi` that is right in `lanes`.
    fn read_on_edge(&mut self, phi: Value, edge: usize, lanes: Bdd) -> Expr<'a> {
        let block = self.function[phi].block;
        let mut needed = self.sets.above(lanes, block);
        for mask in self.sets.mask_phis(block) {
            if self.sets.covers(mask, lanes) {
                needed = self
                    .sets
                    .diagrams
                    .and(needed, self.sets.of(self.function[mask].args[edge]))
                    .unwrap_or(needed);
            }
        }
        // A branch goes its second way only when no lane is in its condition.
        if let Terminator::Branch(condition, [_, other]) =
            *self.function.terminator(self.function.predecessors(block)[edge])
            && other == block
            && self.function[condition].varying
        {
            needed = self.sets.diagrams.and_not(needed, self.sets.of(condition)).unwrap_or(needed);
        }
        self.read(self.function[phi].args[edge], needed)
    }
}
