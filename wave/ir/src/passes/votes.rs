//! Removes votes whose outcome does not depend on the lanes.
//!
//! Compilers branch on a uniform condition by masking it with EXEC and asking whether any lane is left. Where EXEC is
//! known not to be empty, that is the condition itself.

use cranelift_entity::EntityRef;

use super::bdd::Bdd;
use super::lane_sets::LaneSets;
use super::merges::MASK_DEPTH;
use super::simplify::conclude;
use crate::{Alu, Block, Builder, Expr, Function, Input, Op, Terminator, Value};

/// How many of the nearest facts to try.
const MAX_FACTS: usize = 48;

pub(super) fn drop_votes(function: Function) -> Function {
    let b = Builder::edit(&function);
    let mut occupancy = Occupancy::new(&function);
    occupancy.sets.share_equal_masks(&b);
    for block in function.blocks() {
        for value in function.values_in(block).filter(|&value| function[value].op == Op::Any) {
            if let Some(outcome) = occupancy.outcome(&b, function[value].args[0], block) {
                b.replace(value, outcome);
            }
        }
        if let Terminator::Branch(mask, targets) = *function.terminator(block)
            && function[mask].varying
            && let Some(outcome) = occupancy.outcome(&b, mask, block)
        {
            b.terminate(block, Terminator::Branch(outcome.value(), targets));
        }
    }
    conclude(b)
}

/// A mask that has a lane, in all blocks below the one that states it.
struct Fact {
    mask: Value,
    /// Phis are assumed to have one until an edge fails to show it.
    holds: bool,
    /// The nearest fact above.
    next: Option<usize>,
}

/// Which masks are known to have a lane, where.
struct Occupancy<'f> {
    function: &'f Function,
    sets: LaneSets<'f>,
    facts: Vec<Fact>,
    /// Each block's nearest fact.
    nearest: Vec<Option<usize>>,
    exec: Option<Value>,
}

/// The mask that the edge from `from` to `to` shows to have a lane.
fn shown_by_edge(function: &Function, from: Block, to: Block) -> Option<Value> {
    let Terminator::Branch(condition, [taken, _]) = *function.terminator(from) else { return None };
    let mask =
        if function[condition].op == Op::Any { function[condition].args[0] } else { condition };
    (taken == to && function[mask].varying).then_some(mask)
}

impl<'f> Occupancy<'f> {
    fn new(function: &'f Function) -> Occupancy<'f> {
        let exec = function.values().find(|&value| function[value].op == Op::Input(Input::Exec));
        let mut this = Occupancy {
            function,
            sets: LaneSets::new(function),
            facts: Vec::new(),
            nearest: vec![None],
            exec,
        };
        let mut assumed = Vec::new();
        for block in function.blocks().skip(1) {
            let above = this.nearest[this.sets.dominators.parent(block).index()];
            let mask = match *function.predecessors(block) {
                [from] => shown_by_edge(function, from, block),
                _ => this.sets.mask_phis(block).next().inspect(|_| assumed.push(this.facts.len())),
            };
            this.nearest.push(mask.map(|_| this.facts.len()).or(above));
            this.facts.extend(mask.map(|mask| Fact { mask, holds: true, next: above }));
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &fact in &assumed {
                if this.facts[fact].holds && !this.is_occupied_on_every_edge(this.facts[fact].mask)
                {
                    (this.facts[fact].holds, changed) = (false, true);
                }
            }
        }
        this
    }

    fn is_occupied_on_every_edge(&mut self, phi: Value) -> bool {
        let (function, block) = (self.function, self.function[phi].block);
        function.predecessors(block).iter().zip(&function[phi].args).all(|(&from, &arg)| {
            let shown = shown_by_edge(function, from, block).map(|mask| self.sets.of(mask));
            shown.is_some_and(|lanes| self.sets.covers(arg, lanes)) || self.is_occupied(arg, from)
        })
    }

    fn is_occupied(&mut self, mask: Value, block: Block) -> bool {
        let chain =
            std::iter::successors(self.nearest[block.index()], |&fact| self.facts[fact].next);
        let known = chain
            .take(MAX_FACTS)
            .map(|fact| &self.facts[fact])
            .filter(|fact| fact.holds)
            .map(|fact| fact.mask);
        let mut known: Vec<Bdd> = known.chain(self.exec).map(|mask| self.sets.of(mask)).collect();
        known.retain(|&lanes| lanes != Bdd::FALSE);
        known.into_iter().any(|lanes| self.sets.covers(mask, lanes))
    }

    /// Whether any lane of `mask` is set in `block`, as a uniform value that takes no vote.
    fn outcome<'b>(&mut self, b: &'b Builder, mask: Value, block: Block) -> Option<Expr<'b>> {
        if self.is_occupied(mask, block) {
            return Some(b.bool(true));
        }
        let [x, y] = self.function.operands_of(mask, Alu::And)?;
        [(x, y), (y, x)].into_iter().find_map(|(exec, condition)| {
            let rest = self.sets.restrict(b, condition, self.sets.of(exec), MASK_DEPTH);
            (rest.is_uniform() && self.is_occupied(exec, block)).then_some(rest)
        })
    }
}
