//! From a draft to a finished function.

use cranelift_entity::{EntityRef, PrimaryMap};

use crate::builder::Draft;
use crate::cfg::reverse_post_order;
use crate::function::BlockData;
use crate::{Block, Function, Inst, Op, Terminator, Value};

const NONE: u32 = u32::MAX;

/// The reachable blocks, as chains of blocks that always follow each other.
struct Chains {
    /// The draft's blocks in their final order.
    order: Vec<Block>,
    /// For each draft block, the final block that it becomes part of.
    chain: Vec<u32>,
    /// For each draft block, which of its listed predecessors still go to it, by ascending final block.
    edges: Vec<Vec<usize>>,
}

impl Chains {
    fn new(draft: &Draft) -> Chains {
        let successors: Vec<_> =
            draft.blocks.values().map(|block| block.terminator.successors()).collect();
        let order = reverse_post_order(successors.len(), 0, |block| {
            successors[block].iter().map(|next| next.index())
        });
        let order: Vec<_> = order.into_iter().map(Block::new).collect();
        let mut chain = vec![NONE; successors.len()];
        order.iter().for_each(|block| chain[block.index()] = 0);

        let mut edges = vec![Vec::new(); successors.len()];
        for &block in &order {
            let listed = draft.blocks[block].predecessors.iter().enumerate();
            let live = listed.filter(|(_, from)| {
                chain[from.index()] != NONE && successors[from.index()].contains(&block)
            });
            edges[block.index()] = live.map(|(edge, _)| edge).collect();
        }
        for pair in order.windows(2) {
            let continues = edges[pair[1].index()].len() == 1
                && draft.blocks[pair[0]].terminator == Terminator::Jump(pair[1]);
            chain[pair[1].index()] = chain[pair[0].index()] + u32::from(!continues);
        }
        for &block in &order {
            edges[block.index()]
                .sort_by_key(|&edge| chain[draft.blocks[block].predecessors[edge].index()]);
        }
        Chains { order, chain, edges }
    }

    fn block(&self, block: Block) -> Block {
        Block::from_u32(self.chain[block.index()])
    }
}

struct Layout {
    draft: Draft,
    chains: Chains,
}

impl Layout {
    /// What stands for `value`, looking through phis that have one edge left.
    fn resolve(&self, mut value: Value) -> Value {
        loop {
            value = self.draft.resolve(value);
            let inst = &self.draft.insts[value].inst;
            match self.chains.edges[inst.block.index()][..] {
                [edge] if inst.op == Op::Phi => value = inst.args[edge],
                _ => return value,
            }
        }
    }

    /// Leaves `value` with its final operands.
    fn settle(&mut self, value: Value) -> &Inst {
        let inst = &self.draft.insts[value].inst;
        let args = if inst.op == Op::Phi {
            self.chains.edges[inst.block.index()]
                .iter()
                .map(|&edge| self.resolve(inst.args[edge]))
                .collect()
        } else {
            inst.args.iter().map(|&arg| self.resolve(arg)).collect()
        };
        let inst = &mut self.draft.insts[value].inst;
        inst.args = args;
        inst
    }

    /// The values that matter, by draft block, each block's in its intended order.
    fn live_values(&mut self) -> Vec<Vec<Value>> {
        let is_root = |&value: &Value| {
            let inst = &self.draft.insts[value].inst;
            inst.op.has_effect()
                && self.chains.chain[inst.block.index()] != NONE
                && self.draft.resolve(value) == value
        };
        let mut pending: Vec<Value> = self.draft.insts.keys().filter(is_root).collect();
        let operands = self
            .chains
            .order
            .iter()
            .filter_map(|&block| self.draft.blocks[block].terminator.operand());
        pending.extend(operands.map(|operand| self.resolve(operand)));

        let mut live = vec![false; self.draft.insts.len()];
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut live[value.index()], true) {
                pending.extend(self.settle(value).args.iter().filter(|arg| !live[arg.index()]));
            }
        }
        let mut by_block = vec![Vec::new(); self.draft.blocks.len()];
        for (value, draft) in self.draft.insts.iter().filter(|(value, _)| live[value.index()]) {
            by_block[draft.inst.block.index()].push(value);
        }
        for values in &mut by_block {
            values.sort_by_key(|&value| {
                (self.draft.insts[value].inst.op != Op::Phi, self.draft.insts[value].order)
            });
        }
        by_block
    }
}

pub(crate) fn lay_out(draft: Draft) -> Function {
    let mut layout = Layout { chains: Chains::new(&draft), draft };
    let by_block = layout.live_values();
    let Layout { draft, chains } = &layout;

    let mut numbers = vec![NONE; draft.insts.len()];
    let mut insts = PrimaryMap::<Value, Inst>::with_capacity(by_block.iter().map(Vec::len).sum());
    let mut blocks = PrimaryMap::<Block, BlockData>::new();
    let mut pending = Vec::new();
    for &old in &chains.order {
        let block = chains.block(old);
        if block == blocks.next_key() {
            let listed = &draft.blocks[old].predecessors;
            let predecessors =
                chains.edges[old.index()].iter().map(|&edge| chains.block(listed[edge])).collect();
            let start = insts.len() as u32;
            blocks.push(BlockData {
                values: start..start,
                predecessors,
                terminator: Terminator::Exit,
            });
        }
        pending.extend(by_block[old.index()].iter().rev());
        while let Some(&value) = pending.last() {
            let inst: &Inst = &draft.insts[value].inst;
            let missing =
                inst.args.iter().find(|arg| inst.op != Op::Phi && numbers[arg.index()] == NONE);
            if let Some(&operand) = missing {
                pending.push(operand);
            } else if pending.pop().is_some() && numbers[value.index()] == NONE {
                numbers[value.index()] = insts.push(Inst { block, ..inst.clone() }).as_u32();
            }
        }
        let number = |value| Value::from_u32(numbers[layout.resolve(value).index()]);
        blocks[block].terminator =
            draft.blocks[old].terminator.map(number, |target| chains.block(target));
        blocks[block].values.end = insts.len() as u32;
    }
    for arg in insts.values_mut().flat_map(|inst| &mut inst.args) {
        *arg = Value::from_u32(numbers[arg.index()]);
    }
    let mut function = Function { wave_size: draft.wave_size, insts, blocks };
    function.infer_uniformity();
    function
}
