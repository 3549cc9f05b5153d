//! Keeps a branch divergent only where a part of the wave may really decide it alone.
//!
//! The lifter makes every branch on EXEC divergent. These passes turn it into a vote of the whole wave if the code that
//! it guards reaches other lanes, or leaves a trace in scalar registers. Masks that the guarded code computes are taken
//! to matter only in its own lanes, as they do in everything that a compiler emits.

use cranelift_entity::EntityRef;

use super::bdd::Bdd;
use super::lane_sets::LaneSets;
use crate::cfg::{Joins, region_between, variant_values};
use crate::{Block, Builder, Function, Op, Terminator, Value};

/// A divergent branch, and the blocks up to where its ways meet.
struct Region {
    head: Block,
    mask: Value,
    targets: [Block; 2],
    blocks: Vec<Block>,
    join: Block,
}

impl Region {
    fn contains(&self, block: Block) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }
}

fn has_divergent_branch(function: &Function) -> bool {
    function.blocks().any(|block| function.is_divergent(block))
}

/// The edits that turn into a vote each divergent branch that `is_safe` rejects, if there is one.
fn demote(function: &Function, mut is_safe: impl FnMut(&Region) -> bool) -> Option<Builder> {
    let joins = Joins::new(function);
    let mut edits = None;
    for head in function.blocks() {
        if let Terminator::Branch(mask, targets) = *function.terminator(head)
            && function[mask].varying
        {
            let region = |join| Region {
                head,
                mask,
                targets,
                blocks: region_between(function, head, join),
                join,
            };
            if !joins.after(head).is_some_and(|join| is_safe(&region(join))) {
                let b = edits.get_or_insert_with(|| Builder::edit(function));
                b.append_to(head);
                b.terminate(head, Terminator::Branch(b.get(mask).any().value(), targets));
            }
        }
    }
    edits
}

/// Demotes branches whose code may write registers or memory in lanes outside their mask. Needs the merges.
pub(super) fn demote_leaky_branches(function: Function) -> Function {
    if !has_divergent_branch(&function) {
        return function;
    }
    let mut sets = LaneSets::new(&function);
    let edits = demote(&function, |region| {
        skips_to_join(&function, region) && is_contained(&function, &mut sets, region)
    });
    edits.map_or(function, Builder::finish)
}

/// Whether the branch's second way does nothing.
fn skips_to_join(function: &Function, region: &Region) -> bool {
    let mut way = std::iter::successors(Some(region.targets[1]), |&block| {
        match *function.terminator(block) {
            Terminator::Jump(next) if function.values_in(block).len() == 0 => Some(next),
            _ => None,
        }
    });
    way.by_ref().take(region.blocks.len() + 1).any(|block| block == region.join)
}

fn is_contained(function: &Function, sets: &mut LaneSets<'_>, region: &Region) -> bool {
    let guarded = sets.of(region.mask);
    // Once round a loop, the mask's lanes are known by the phi that carries them.
    let header = region.blocks.first().copied().filter(|&first| first <= region.head);
    let carrier = header.and_then(|header| {
        sets.mask_phis(header).find(|&phi| {
            let edges = function.predecessors(header).iter().zip(&function[phi].args);
            let mut returning = edges.filter(|(from, _)| region.contains(**from));
            returning.all(|(_, &arg)| sets.covers(region.mask, sets.of(arg)))
        })
    });
    let after_wrapping = carrier.map_or(Bdd::FALSE, |phi| sets.of(phi));

    let taken = region.targets[0];
    region.blocks.iter().all(|&block| {
        let before_wrapping = taken > region.head && sets.dominators.dominates(taken, block);
        let bound = if header.is_none() || before_wrapping { guarded } else { after_wrapping };
        function.values_in(block).all(|value| match function[value].op {
            Op::Merge | Op::Store(_) | Op::Atomic(..) => {
                sets.diagrams.implies(sets.of(function[value].args[0]), bound)
            }
            op => op != Op::Barrier,
        })
    })
}

/// Demotes branches after which a uniform value tells other lanes whether, or how often, they were taken.
pub(super) fn demote_counting_branches(function: Function) -> Function {
    if !has_divergent_branch(&function) {
        return function;
    }
    let mut uses = vec![Vec::new(); function.values().len()];
    for user in function.values() {
        function[user].args.iter().for_each(|arg| uses[arg.index()].push(Use::Inst(user)));
    }
    for block in function.blocks() {
        function
            .terminator(block)
            .operand()
            .into_iter()
            .for_each(|operand| uses[operand.index()].push(Use::End(block)));
    }
    let mut sets = None;
    let edits = demote(&function, |region| {
        let differs = |phi: &Value| {
            let edges = function.predecessors(region.join).iter().zip(&function[*phi].args);
            let mut arriving = edges
                .filter(|&(&from, _)| from == region.head || region.contains(from))
                .map(|edge| edge.1);
            !function[*phi].varying
                && arriving.next().is_some_and(|first| arriving.any(|other| other != first))
        };
        let tells_whether = function.phis(region.join).filter(differs).any(|phi| {
            let sets = sets.get_or_insert_with(|| LaneSets::new(&function));
            !uses[phi.index()]
                .iter()
                .all(|&at| is_only_for_next_round(&function, sets, region, phi, at))
        });
        let escapes = |value: &Value| {
            !function[*value].varying
                && uses[value.index()].iter().any(|at| !region.contains(at.block(&function)))
        };
        let tells_how_often = region.contains(region.head)
            && variant_values(&function, &region.blocks).iter().any(escapes);
        !tells_whether && !tells_how_often
    });
    edits.map_or(function, Builder::finish)
}

#[derive(Clone, Copy)]
enum Use {
    Inst(Value),
    End(Block),
}

impl Use {
    fn block(self, function: &Function) -> Block {
        match self {
            Use::Inst(user) => function[user].block,
            Use::End(block) => block,
        }
    }
}

/// Whether `at` takes `value` round a loop that only the region's own lanes go on with. That is what becomes of the
/// counter of a loop with a `break`: a part of the wave that skips the rest of the body has no more use for it.
fn is_only_for_next_round(
    function: &Function,
    sets: &mut LaneSets<'_>,
    region: &Region,
    value: Value,
    at: Use,
) -> bool {
    let Use::Inst(user) = at else { return false };
    let edges = function.predecessors(function[user].block).iter().zip(&function[user].args);
    function[user].op == Op::Phi
        && edges.filter(|(_, arg)| **arg == value).all(|(&from, _)| {
            match *function.terminator(from) {
                Terminator::Branch(going_on, [taken, _])
                    if taken == function[user].block && taken <= region.head =>
                {
                    function[going_on].varying && sets.covers(region.mask, sets.of(going_on))
                }
                _ => false,
            }
        })
}
