//! The verifier. It checks that:
//!
//! - the wave has 32 or 64 lanes;
//! - nothing jumps to the entry block, every other block is reached from an earlier one, and the lists of predecessors
//!   match the terminators;
//! - phis come first in their block, with one operand for each predecessor;
//! - every operand exists, has a result, and is computed before each visit to its use;
//! - operands and results have the types that the operation takes and gives;
//! - operands that must be uniform are;
//! - the items of a product follow it.

use cranelift_entity::EntityRef;

use crate::Type::{B32, B64, Bool};
use crate::cfg::Dominators;
use crate::{AtomicOp, Block, Function, Op, Terminator, Type, Value, Width};

/// A broken rule of the IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(String);

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(VerifyError(format!($($message)*)));
        }
    };
}

/// Checks every rule of the IR.
pub fn verify(function: &Function) -> Result<(), VerifyError> {
    verify_shape(function)?;
    let dominators = Dominators::new(function);
    let usable = |value: Value, block| {
        function[value].op.has_result() && dominators.dominates(function[value].block, block)
    };

    for block in function.blocks() {
        let (predecessors, phis) = (function.predecessors(block), function.phis(block).count());
        let mut last_product = None;
        for (position, value) in function.values_in(block).enumerate() {
            let inst = &function[value];
            match inst.op {
                Op::Product(product) => last_product = Some((value, product)),
                Op::Item(item) => ensure!(
                    last_product.is_some_and(|(name, product)| {
                        inst.args[..] == [name]
                            && inst.ty == product.ty()
                            && u32::from(item) < product.items(function.wave_size)
                    }),
                    "{value} is no item of the product before it"
                ),
                op => last_product = last_product.filter(|_| !op.pauses()),
            }
            if inst.op == Op::Phi {
                ensure!(position < phis, "the phi {value} follows another kind of instruction");
                ensure!(
                    inst.args.len() == predecessors.len(),
                    "{value} needs one operand for each predecessor"
                );
            }
            for (i, &arg) in inst.args.iter().enumerate() {
                let available = if inst.op == Op::Phi {
                    usable(arg, predecessors[i])
                } else {
                    arg < value && usable(arg, block)
                };
                ensure!(available, "{value} uses {arg}, which is not available there");
            }
            let types: Vec<Type> = inst.args.iter().map(|&arg| function[arg].ty).collect();
            ensure!(
                is_well_typed(inst.op, inst.ty, &types, function.wave_size),
                "{value} has the wrong types"
            );
            if matches!(inst.op, Op::LaneBit | Op::ReadLane) {
                let last = inst.args[inst.args.len() - 1];
                ensure!(!function[last].varying, "{value} needs {last} to be uniform");
            }
        }
        if let Some(operand) = function.terminator(block).operand() {
            ensure!(
                usable(operand, block),
                "{block} ends on {operand}, which is not available there"
            );
            let inst = &function[operand];
            let is_branch = matches!(function.terminator(block), Terminator::Branch(..));
            ensure!(
                is_branch == (inst.ty == Bool),
                "{block} ends on {operand}, which has the wrong type"
            );
            ensure!(
                is_branch || !inst.varying,
                "{block} switches on {operand}, which is not uniform"
            );
        }
    }
    Ok(())
}

/// Checks what the analyses need before they can run at all.
pub(crate) fn verify_shape(function: &Function) -> Result<(), VerifyError> {
    ensure!(
        matches!(function.wave_size, 32 | 64),
        "a wave has 32 or 64 lanes, not {}",
        function.wave_size
    );
    ensure!(function.blocks().len() > 0, "there is no block");
    let mut predecessors = vec![Vec::new(); function.blocks().len()];
    for block in function.blocks() {
        for next in function.successors(block) {
            ensure!(
                next != Block::ENTRY && next.index() < predecessors.len(),
                "{block} cannot go to {next}"
            );
            predecessors[next.index()].push(block);
        }
    }
    for (block, expected) in function.blocks().zip(&predecessors).skip(1) {
        ensure!(
            expected.first().is_some_and(|&first| first < block),
            "{block} is not reached from an earlier block"
        );
        ensure!(function.predecessors(block) == expected, "{block} has the wrong predecessors");
    }
    let mut missing = None;
    function.for_each_use(|value, _| {
        missing = missing.or(Some(value).filter(|&value| !function.insts.is_valid(value)))
    });
    missing.map_or(Ok(()), |value| Err(VerifyError(format!("{value} does not exist"))))
}

fn is_well_typed(op: Op, ty: Type, args: &[Type], wave_size: u32) -> bool {
    let bits = if wave_size == 64 { B64 } else { B32 };
    let is = |operands: &[Type], result| args == operands && ty == result;
    match op {
        Op::Const(value) => args.is_empty() && value <= ty.ones(),
        Op::Undef => args.is_empty(),
        Op::Input(input) => is(&[], input.ty()),
        Op::Fixed(_, _, width) => is(&[], width.ty()),
        Op::Phi => args.iter().all(|&arg| arg == ty),
        Op::Alu(op) => (args.get(op.controlling_operand()))
            .and_then(|&controlling| op.signature(controlling))
            .is_some_and(|(operands, result)| is(operands, result)),
        Op::Merge => ty != Bool && args == [Bool, ty, ty],
        Op::Within => args == [Bool, ty],
        Op::Ballot => is(&[Bool], bits),
        Op::LaneBit => is(&[bits], Bool),
        Op::Any => is(&[Bool], Bool),
        Op::ReadLane | Op::Shuffle => is(&[B32, B32], B32),
        Op::ReadFirst => is(&[Bool, B32], B32),
        Op::Scatter => is(&[Bool, B32, B32], B32),
        Op::Product(product) => {
            let count = 2 * usize::from(product.words) + product.items(wave_size) as usize;
            product.is_valid(wave_size) && is(&vec![product.ty(); count], B32)
        }
        Op::Item(_) => args == [B32],
        Op::Load(access) => is(&[Bool, access.space.address_type()], access.width.ty()),
        Op::Store(access) => is(&[Bool, access.space.address_type(), access.width.ty()], Bool),
        Op::Atomic(op, access) => {
            let operands = [Bool, access.space.address_type(), ty, ty];
            let count = if op == AtomicOp::CompareSwap { 4 } else { 3 };
            access.width >= Width::B32 && is(&operands[..count], access.width.ty())
        }
        Op::Fence | Op::Barrier | Op::Yield | Op::Sleep => is(&[], Bool),
        Op::Prefetch => is(&[Bool, B64], Bool),
        Op::Clock => is(&[], B64),
    }
}
