//! Control-flow analyses: order, dominators, loops and regions.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use crate::{Block, Function, Terminator, Value};

const NONE: usize = usize::MAX;

/// The nodes reachable from `root` in reverse post-order. Where there is a choice, lower numbers come first.
pub fn reverse_post_order<I: IntoIterator<Item = usize>>(
    count: usize,
    root: usize,
    successors: impl Fn(usize) -> I,
) -> Vec<usize> {
    let mut seen = vec![false; count];
    let mut order = Vec::new();
    let mut stack = vec![(root, false)];
    while let Some((node, finished)) = stack.pop() {
        if finished {
            order.push(node);
        } else if !std::mem::replace(&mut seen[node], true) {
            stack.push((node, true));
            let first = stack.len();
            stack.extend(
                successors(node).into_iter().filter(|&next| !seen[next]).map(|next| (next, false)),
            );
            stack[first..].sort_unstable();
        }
    }
    order.reverse();
    order
}

/// Each node's immediate dominator, by Cooper, Harvey and Kennedy's method. The root, `order[0]`, is its own.
fn immediate_dominators<I: IntoIterator<Item = usize>>(
    count: usize,
    order: &[usize],
    predecessors: impl Fn(usize) -> I,
) -> Vec<usize> {
    let mut rank = vec![NONE; count];
    order.iter().enumerate().for_each(|(position, &node)| rank[node] = position);
    let mut parents = vec![NONE; count];
    parents[order[0]] = order[0];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &node in &order[1..] {
            let common_ancestor = |mut a: usize, mut b: usize| {
                while a != b {
                    if rank[a] > rank[b] { a = parents[a] } else { b = parents[b] }
                }
                a
            };
            let known = predecessors(node).into_iter().filter(|&from| parents[from] != NONE);
            let parent = known.reduce(common_ancestor).unwrap_or(NONE);
            changed |= std::mem::replace(&mut parents[node], parent) != parent;
        }
    }
    parents
}

/// The dominator tree.
pub struct Dominators {
    parents: Vec<usize>,
    /// Each block's subtree as a range of a pre-order numbering.
    spans: Vec<(usize, usize)>,
}

impl Dominators {
    /// Finds the dominators of `function`.
    pub fn new(function: &Function) -> Dominators {
        let count = function.blocks().len();
        let order: Vec<_> = (0..count).collect();
        let predecessors =
            |block| function.predecessors(Block::new(block)).iter().map(|from| from.index());
        let parents = immediate_dominators(count, &order, predecessors);

        let mut sizes = vec![1; count];
        (1..count).rev().for_each(|block| sizes[parents[block]] += sizes[block]);
        let mut spans = vec![(0, 1); count];
        for block in 1..count {
            let start = spans[parents[block]].1;
            spans[parents[block]].1 += sizes[block];
            spans[block] = (start, start + 1);
        }
        Dominators { parents, spans }
    }

    /// The immediate dominator; the entry block is its own.
    pub fn parent(&self, block: Block) -> Block {
        Block::new(self.parents[block.index()])
    }

    /// Whether every path to `below` goes through `above`, which may be the same block.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, end) = self.spans[above.index()];
        (start..end).contains(&self.spans[below.index()].0)
    }
}

/// Where the paths from each block meet again. Paths that end in a trap do not count.
pub struct Joins(Vec<usize>);

impl Joins {
    /// Finds the post-dominators of `function`.
    pub fn new(function: &Function) -> Joins {
        let end = function.blocks().len();
        let exits = |block: Block| *function.terminator(block) == Terminator::Exit;
        let order = reverse_post_order(end + 1, end, |node| -> Vec<usize> {
            if node == end {
                return function.blocks().filter(|&block| exits(block)).map(Block::index).collect();
            }
            function.predecessors(Block::new(node)).iter().map(|from| from.index()).collect()
        });
        Joins(immediate_dominators(end + 1, &order, |node| {
            let block = Block::new(node);
            function
                .successors(block)
                .into_iter()
                .map(Block::index)
                .chain(exits(block).then_some(end))
        }))
    }

    /// The immediate post-dominator of `block`.
    pub fn after(&self, block: Block) -> Option<Block> {
        Some(self.0[block.index()]).filter(|&join| join < self.0.len() - 1).map(Block::new)
    }
}

fn flood<I: IntoIterator<Item = Block>>(
    start: impl IntoIterator<Item = Block>,
    next: impl Fn(Block) -> I,
) -> Vec<Block> {
    let mut seen = FxHashSet::default();
    let mut pending: Vec<Block> = start.into_iter().collect();
    while let Some(block) = pending.pop() {
        if seen.insert(block) {
            pending.extend(next(block));
        }
    }
    let mut blocks: Vec<Block> = seen.into_iter().collect();
    blocks.sort_unstable();
    blocks
}

/// The blocks that can run after leaving `head` and before reaching `join`, in ascending order.
pub fn region_between(function: &Function, head: Block, join: Block) -> Vec<Block> {
    let onward = |block| function.successors(block).into_iter().filter(move |&next| next != join);
    flood(onward(head), onward)
}

/// The blocks of the loop that closes at `header`, in ascending order.
pub fn loop_body(function: &Function, header: Block) -> Vec<Block> {
    flood([header], |block| {
        function.predecessors(block).iter().copied().filter(move |&from| from >= header)
    })
}

/// The values of `blocks`, which ascend, that can change from one visit to the next without leaving them.
pub fn variant_values(function: &Function, blocks: &[Block]) -> FxHashSet<Value> {
    let mut variant = FxHashSet::default();
    for value in blocks.iter().flat_map(|&block| function.values_in(block)) {
        let inst = &function[value];
        if !inst.op.is_pure() || inst.args.iter().any(|arg| variant.contains(arg)) {
            variant.insert(value);
        }
    }
    variant
}
