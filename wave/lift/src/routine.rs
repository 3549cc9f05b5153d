//! One function of machine code, as basic blocks.

use std::collections::{BTreeMap, BTreeSet};

use wave_decode::{Body, Inst, Operand};

use crate::tails::merge_tails;
use crate::targets::resolve_targets;
use crate::{Cause, Gap, Program};

/// What a conditional branch tests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    Scc,
    Vcc,
    Exec,
}

/// Where a computed jump or call goes, as far as the function's own code shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Code(u32),
    /// One of the routine's [choices](Routine::choices).
    Chosen,
    Caller,
    Unknown,
}

/// How a basic block ends. Places are offsets in the code object.
#[derive(Clone)]
pub(crate) enum Exit {
    Goto(u32),
    /// The first place if the condition is not zero, else the second.
    Branch(Condition, [u32; 2]),
    /// A jump to the address in a register pair.
    Jump(Operand, Target),
    /// A call of the address in a register pair, if it is not a direct one, that leaves the way back in another.
    Call {
        address: Option<Operand>,
        target: Target,
        link: Operand,
        next: u32,
    },
    End,
    Abort,
    /// Padding, or no code at all. Compilers leave ways there after calls and traps that do not return.
    Nowhere,
    Invalid(Gap),
}

impl Exit {
    /// How the instruction at `offset` ends its block, if it does.
    pub(crate) fn of(inst: &Inst, offset: u32) -> Option<Exit> {
        let Body::Alu(alu) = &inst.body else { return None };
        let next = offset + u32::from(inst.size);
        let far = next.wrapping_add_signed(4 * i32::from(alu.simm16));
        let source = alu.sources.first().map(|source| source.operand);
        if matches!(inst.opcode.name(), "v_illegal" | "s_code_end") {
            return Some(Exit::Nowhere);
        }
        Some(match inst.opcode.name().strip_prefix("s_")? {
            "branch" => Exit::Goto(far),
            "cbranch_scc1" => Exit::Branch(Condition::Scc, [far, next]),
            "cbranch_scc0" => Exit::Branch(Condition::Scc, [next, far]),
            "cbranch_vccnz" => Exit::Branch(Condition::Vcc, [far, next]),
            "cbranch_vccz" => Exit::Branch(Condition::Vcc, [next, far]),
            "cbranch_execnz" => Exit::Branch(Condition::Exec, [far, next]),
            "cbranch_execz" => Exit::Branch(Condition::Exec, [next, far]),
            "setpc_b64" => Exit::Jump(source?, Target::Unknown),
            "swappc_b64" => {
                Exit::Call { address: source, target: Target::Unknown, link: alu.dst?, next }
            }
            "call_b64" => {
                Exit::Call { address: None, target: Target::Code(far), link: alu.dst?, next }
            }
            "endpgm" => Exit::End,
            // Trap 3 is for a debugger, and does nothing without one.
            "trap" if alu.simm16 != 3 => Exit::Abort,
            _ => return None,
        })
    }

    /// Where it may go on inside the function.
    pub(crate) fn successors(&self) -> impl Iterator<Item = u32> + use<> {
        let places = match *self {
            Exit::Goto(next) | Exit::Jump(_, Target::Code(next)) | Exit::Call { next, .. } => {
                [Some(next), None]
            }
            Exit::Branch(_, places) => places.map(Some),
            _ => [None; 2],
        };
        places.into_iter().flatten()
    }
}

pub(crate) struct BasicBlock {
    /// The instructions before the exit, with their offsets.
    pub(crate) insts: Vec<(u32, Inst)>,
    pub(crate) exit: Exit,
    pub(crate) exit_offset: u32,
}

/// The code that can run from one entry without a call. That includes functions that it ends by jumping to.
pub(crate) struct Routine {
    /// By ascending offset.
    pub(crate) blocks: Vec<(u32, BasicBlock)>,
    pub(crate) size: usize,
    /// The code addresses that it picks between, as Tensile picks an activation function.
    pub(crate) choices: BTreeSet<u32>,
}

impl Routine {
    /// `link` has the way back to its caller.
    pub(crate) fn read(program: &Program<'_>, entry: u32, link: Option<Operand>) -> Routine {
        let (mut blocks, mut choices) = (BTreeMap::new(), BTreeSet::new());
        let mut pending = vec![entry];
        while !pending.is_empty() {
            while let Some(start) = pending.pop() {
                pending.extend(add_block(program, &mut blocks, start).into_iter().flatten());
            }
            if blocks.values().any(|block| matches!(block.exit, Exit::Jump(..) | Exit::Call { .. }))
            {
                choices = resolve_targets(&mut blocks, entry, link);
                pending.extend(
                    blocks
                        .values()
                        .flat_map(|block| block.exit.successors())
                        .filter(|next| !blocks.contains_key(next)),
                );
            }
        }
        merge_tails(&mut blocks);
        let size = blocks.values().map(|block| block.insts.len() + 1).sum();
        Routine { blocks: blocks.into_iter().collect(), size, choices }
    }

    /// The index of the block that starts at `offset`.
    pub(crate) fn block_at(&self, offset: u32) -> usize {
        self.blocks
            .binary_search_by_key(&offset, |block| block.0)
            .expect("every successor starts a block")
    }
}

/// Makes a block start at `start`, by splitting one or by decoding a new one, whose successors it gives.
fn add_block(
    program: &Program<'_>,
    blocks: &mut BTreeMap<u32, BasicBlock>,
    start: u32,
) -> Option<impl Iterator<Item = u32> + use<>> {
    if let Some((&earlier, block)) = blocks.range_mut(..=start).next_back() {
        if earlier == start {
            return None;
        }
        let position = block.insts.partition_point(|inst| inst.0 < start);
        if block.insts.get(position).map_or(block.exit_offset, |inst| inst.0) == start {
            let exit = std::mem::replace(&mut block.exit, Exit::Goto(start));
            let exit_offset = std::mem::replace(&mut block.exit_offset, start);
            let insts = block.insts.split_off(position);
            blocks.insert(start, BasicBlock { insts, exit, exit_offset });
            return None;
        }
    }
    let following = blocks.range(start..).next().map(|block| *block.0);
    let (mut insts, mut offset) = (Vec::new(), start);
    let exit = loop {
        if Some(offset) == following {
            break Exit::Goto(offset);
        }
        if !program.text.holds_code_at(offset) {
            break Exit::Nowhere;
        }
        match program.text.decode(offset).map(|inst| (inst, Exit::of(&inst, offset))) {
            Ok((inst, None)) => {
                insts.push((offset, inst));
                offset += u32::from(inst.size);
            }
            Ok((_, Some(exit))) => break exit,
            Err(error) => break Exit::Invalid(Gap { offset, cause: Cause::Undecodable(error) }),
        }
    };
    let successors = exit.successors();
    blocks.insert(start, BasicBlock { insts, exit, exit_offset: offset });
    Some(successors)
}
