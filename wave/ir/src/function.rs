//! A finished function: immutable, with no dead code, numbered in program order.

use std::ops::{Index, Range};

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use smallvec::{SmallVec, smallvec};

use crate::{Alu, Op, Type};

/// An instruction, and its result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// A basic block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);
entity_impl!(Block, "b");

impl Block {
    /// Where the wave starts. Nothing jumps to it.
    pub const ENTRY: Block = Block(0);
}

pub(crate) type Args = SmallVec<[Value; 4]>;

/// One instruction.
#[derive(Clone, Debug, Hash)]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// The type of its result; `Bool` if it has none.
    pub ty: Type,
    /// Its operands.
    pub args: Args,
    /// Where it is.
    pub block: Block,
    /// Whether the result may differ between lanes.
    pub varying: bool,
    /// The bits that may be set in the result. The others are known to be 0.
    pub ones: u64,
}

crate::named_enum! {
    /// Why a wave stops the whole dispatch.
    Trap {
        /// The kernel asked for it: `abort`, or a failed `assert`.
        Abort = "abort",
        /// It jumped to where there is no code.
        BadJump = "bad_jump",
        /// It reached an instruction that could not be translated.
        Unsupported = "unsupported",
    }
}

/// How a block ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Terminator {
    /// Goes on in another block.
    Jump(Block),
    /// Goes to the first block if the condition is set, else to the second.
    ///
    /// A varying condition counts as set if any lane is, and makes the branch *divergent*: until the two ways meet
    /// again, the first does nothing for lanes outside the condition, and the second does nothing at all. So a part of
    /// the wave may decide it alone. The passes keep a branch divergent only where they can show that.
    Branch(Value, [Block; 2]),
    /// Goes to the block listed for a uniform value, else to the last block.
    Switch(Value, Vec<(u64, Block)>, Block),
    /// Ends the wave.
    Exit,
    /// Stops the dispatch, at the machine instruction with this offset.
    Trap(Trap, u32),
}

impl Terminator {
    /// The blocks that it may go to, each once.
    pub fn successors(&self) -> SmallVec<[Block; 2]> {
        match self {
            Terminator::Jump(target) => smallvec![*target],
            Terminator::Branch(_, [taken, other]) if taken == other => smallvec![*taken],
            Terminator::Branch(_, targets) => SmallVec::from_buf(*targets),
            Terminator::Switch(_, cases, default) => {
                let mut targets: SmallVec<_> =
                    cases.iter().map(|case| case.1).chain([*default]).collect();
                targets.sort_unstable();
                targets.dedup();
                targets
            }
            Terminator::Exit | Terminator::Trap(..) => SmallVec::new(),
        }
    }

    /// The value that decides where it goes.
    pub fn operand(&self) -> Option<Value> {
        match self {
            Terminator::Branch(value, _) | Terminator::Switch(value, ..) => Some(*value),
            _ => None,
        }
    }

    pub(crate) fn map(
        &self,
        value: impl FnOnce(Value) -> Value,
        block: impl Fn(Block) -> Block,
    ) -> Terminator {
        match self {
            Terminator::Jump(target) => Terminator::Jump(block(*target)),
            Terminator::Branch(condition, targets) => {
                Terminator::Branch(value(*condition), targets.map(block))
            }
            Terminator::Switch(key, cases, default) => {
                let cases = cases.iter().map(|&(case, target)| (case, block(target))).collect();
                Terminator::Switch(value(*key), cases, block(*default))
            }
            Terminator::Exit | Terminator::Trap(..) => self.clone(),
        }
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct BlockData {
    pub(crate) values: Range<u32>,
    pub(crate) predecessors: Vec<Block>,
    pub(crate) terminator: Terminator,
}

/// What one wave of a kernel does.
///
/// Blocks are numbered in reverse post-order and values in program order, with each block's phis first. So every
/// operand but a phi's has a lower number than its user, and an edge to a number that is no higher closes a loop.
#[derive(Clone, Debug, Hash)]
pub struct Function {
    pub(crate) wave_size: u32,
    pub(crate) insts: PrimaryMap<Value, Inst>,
    pub(crate) blocks: PrimaryMap<Block, BlockData>,
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

impl Function {
    /// How many lanes a wave has: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        self.wave_size
    }

    /// Every value, in program order.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        self.insts.keys()
    }

    /// Every block, in reverse post-order.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + use<> {
        self.blocks.keys()
    }

    /// The instructions of `block`, phis first.
    pub fn values_in(
        &self,
        block: Block,
    ) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + Clone + use<> {
        self.blocks[block].values.clone().map(Value)
    }

    /// The numbers of the values of `block`.
    pub fn value_range(&self, block: Block) -> Range<u32> {
        self.blocks[block].values.clone()
    }

    /// The phis of `block`.
    pub fn phis(&self, block: Block) -> impl Iterator<Item = Value> {
        self.values_in(block).take_while(|&value| self[value].op == Op::Phi)
    }

    /// Each phi of `to`, with the value that it takes when coming from `from`.
    pub fn edge_copies(&self, from: Block, to: Block) -> impl Iterator<Item = (Value, Value)> {
        let edge = self.predecessors(to).binary_search(&from).expect("the edge exists");
        self.phis(to).map(move |phi| (phi, self[phi].args[edge]))
    }

    /// The blocks that may go to `block`, in ascending order.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.blocks[block].predecessors
    }

    /// The blocks that `block` may go to.
    pub fn successors(&self, block: Block) -> SmallVec<[Block; 2]> {
        self.terminator(block).successors()
    }

    /// How `block` ends.
    pub fn terminator(&self, block: Block) -> &Terminator {
        &self.blocks[block].terminator
    }

    /// Whether `block` ends in a branch on a varying condition.
    pub fn is_divergent(&self, block: Block) -> bool {
        self.terminator(block).operand().is_some_and(|condition| self[condition].varying)
    }

    /// Whether a loop closes at `block`.
    pub fn is_loop_header(&self, block: Block) -> bool {
        self.predecessors(block).last().is_some_and(|&last| last >= block)
    }

    /// The bits of `value`, if it is a constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The operands of `value`, if it is the result of `op`.
    pub fn operands_of<const N: usize>(&self, value: Value, op: Alu) -> Option<[Value; N]> {
        let inst = &self[value];
        (inst.op == Op::Alu(op)).then(|| std::array::from_fn(|i| inst.args[i]))
    }

    /// Whether any instruction satisfies `test`.
    pub fn contains(&self, test: impl Fn(Op) -> bool) -> bool {
        self.insts.values().any(|inst| test(inst.op))
    }

    /// Calls `visit` with each use of a value and the block that uses it. A phi uses its operands in its own block.
    pub fn for_each_use(&self, mut visit: impl FnMut(Value, Block)) {
        for inst in self.insts.values() {
            inst.args.iter().for_each(|&arg| visit(arg, inst.block));
        }
        for (block, data) in &self.blocks {
            data.terminator.operand().into_iter().for_each(|operand| visit(operand, block));
        }
    }

    /// How often each value is used, by its number.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.insts.len()];
        self.for_each_use(|value, _| counts[value.index()] += 1);
        counts
    }

    /// Marks `seeds`, and then every instruction for which `follows` holds that has a marked operand.
    pub fn mark_forward(
        &self,
        seeds: impl Fn(&Inst) -> bool,
        follows: impl Fn(&Inst) -> bool,
    ) -> Vec<bool> {
        let mut marked: Vec<bool> = self.insts.values().map(seeds).collect();
        let followers: Vec<_> = self.insts.iter().filter(|(_, inst)| follows(inst)).collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (value, inst) in &followers {
                if !marked[value.index()] && inst.args.iter().any(|arg| marked[arg.index()]) {
                    (marked[value.index()], changed) = (true, true);
                }
            }
        }
        marked
    }

    /// Works out which values are varying: only those that something makes so.
    pub(crate) fn infer_uniformity(&mut self) {
        let varying =
            self.mark_forward(|inst| inst.op.is_varying(false), |inst| inst.op.is_varying(true));
        self.insts.values_mut().zip(varying).for_each(|(inst, varying)| inst.varying = varying);
    }
}
