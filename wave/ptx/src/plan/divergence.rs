//! Which branches on a mask each thread takes for itself. For the others the warp votes, and stays together.

use std::cmp::Reverse;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wave_ir::cfg::{Dominators, Joins, region_between};
use wave_ir::{Alu, Block, Function, Terminator, Type, Value};

/// How many of the masks that make up a condition are followed.
const MAX_CONJUNCTS: usize = 16;

pub(crate) struct Divergence {
    /// For each block, whether its branch is taken by each thread alone.
    is_alone: Vec<bool>,
    dominators: Dominators,
    /// Masks that are set for every thread that has come through certain blocks.
    set_from: FxHashMap<Value, SmallVec<[Block; 1]>>,
}

impl Divergence {
    pub(super) fn new(function: &Function, needs_warp: impl Fn(Value) -> bool) -> Divergence {
        let joins = Joins::new(function);
        let heads = function.blocks().filter(|&block| function.is_divergent(block));
        let region =
            |head| joins.after(head).map(|join| (head, region_between(function, head, join), join));
        let mut regions: Vec<_> = heads.filter_map(region).collect();
        regions.sort_by_key(|(_, blocks, _)| Reverse(blocks.len()));

        let needs_warp: Vec<_> =
            function.blocks().map(|block| function.values_in(block).any(&needs_warp)).collect();
        let mut is_alone = vec![false; function.blocks().len()];
        for (head, blocks, join) in regions {
            // The warp must agree on every uniform value once it is together again.
            let leaves_trace = |phi: Value| {
                let edges = function.predecessors(join).iter().zip(&function[phi].args);
                let mut arriving = edges
                    .filter(|&(from, _)| *from == head || blocks.binary_search(from).is_ok())
                    .map(|edge| edge.1);
                !function[phi].varying
                    && arriving.next().is_some_and(|first| arriving.any(|other| other != first))
            };
            if !blocks.iter().any(|block| needs_warp[block.index()])
                && !function.phis(join).any(leaves_trace)
            {
                blocks.iter().chain([&head]).for_each(|block| is_alone[block.index()] = true);
            }
        }
        Divergence {
            is_alone,
            dominators: Dominators::new(function),
            set_from: FxHashMap::default(),
        }
    }

    /// Whether the branch that ends `block` needs a vote.
    pub(crate) fn votes(&self, function: &Function, block: Block) -> bool {
        function.is_divergent(block) && !self.is_alone[block.index()]
    }

    /// Whether `mask` is known to be set for every thread that runs `block`.
    pub(crate) fn is_set(&self, mask: Value, block: Block) -> bool {
        let dominates = |&from: &Block| self.dominators.dominates(from, block);
        self.set_from.get(&mask).is_some_and(|blocks| blocks.iter().any(dominates))
    }

    /// Notes what a thread that is one lane knows from the branches that it has taken.
    pub(super) fn learn_masks(&mut self, function: &Function) {
        for block in function.blocks() {
            let mut masks = match *function.predecessors(block) {
                [from] => self.set_on_edge(function, from, block),
                _ => Vec::new(),
            };
            masks.extend(function.phis(block).filter(|&phi| {
                let mut edges = function.predecessors(block).iter().zip(&function[phi].args);
                function[phi].ty == Type::Bool
                    && edges.all(|(&from, &arg)| {
                        function.constant(arg) == Some(1)
                            || self.is_set(arg, from)
                            || self.set_on_edge(function, from, block).contains(&arg)
                    })
            }));
            masks.into_iter().for_each(|mask| self.set_from.entry(mask).or_default().push(block));
        }
    }

    fn set_on_edge(&self, function: &Function, from: Block, to: Block) -> Vec<Value> {
        let mut masks = match *function.terminator(from) {
            Terminator::Branch(mask, [taken, _]) if taken == to && !self.votes(function, from) => {
                vec![mask]
            }
            _ => Vec::new(),
        };
        for next in 0..MAX_CONJUNCTS {
            let parts = masks.get(next).and_then(|&mask| function.operands_of::<2>(mask, Alu::And));
            masks.extend(parts.into_iter().flatten());
        }
        masks
    }
}
