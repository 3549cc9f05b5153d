//! Finds the lane masks in scalar registers, and computes them as masks instead of as integers.

use cranelift_entity::EntityRef;

use super::simplify::conclude;
use crate::{Alu, Builder, Expr, Function, Op, Type, Value};

/// The operands through which each bit of the result of `op` comes from the same bit.
fn bitwise_operands(op: Op, args: &[Value]) -> &[Value] {
    match op {
        Op::Phi | Op::Alu(Alu::And | Alu::Or | Alu::Xor) => args,
        Op::Alu(Alu::Select) => &args[1..],
        _ => &[],
    }
}

pub(super) fn recover_masks(function: Function) -> Function {
    let is_bitwise =
        |inst: &crate::Inst| !inst.varying && !bitwise_operands(inst.op, &inst.args).is_empty();
    let from_ballot = function.mark_forward(|inst| inst.op == Op::Ballot, is_bitwise);
    // Each value that takes an integer for a mask, with that integer.
    let readers: Vec<(Value, Value)> = (function.values())
        .filter_map(|value| match (function[value].op, &function[value].args[..]) {
            (Op::LaneBit, &[bits]) => Some((value, bits)),
            (Op::Alu(Alu::Eq), &[bits, zero])
                if from_ballot[bits.index()] && function.constant(zero) == Some(0) =>
            {
                Some((value, bits))
            }
            _ => None,
        })
        .collect();
    if readers.is_empty() {
        return function;
    }

    let mut wanted = vec![false; function.values().len()];
    let mut pending: Vec<Value> = readers.iter().map(|&(_, bits)| bits).collect();
    while let Some(bits) = pending.pop() {
        if !std::mem::replace(&mut wanted[bits.index()], true) {
            pending.extend(bitwise_operands(function[bits].op, &function[bits].args));
        }
    }
    let wanted = || function.values().filter(|value| wanted[value.index()]);

    let b = Builder::edit(&function);
    let mut masks: Vec<Expr<'_>> = vec![b.undef(Type::Bool); function.values().len()];
    for bits in wanted().filter(|&bits| function[bits].op != Op::Undef) {
        let inst = &function[bits];
        let mask = |operand: usize| masks[inst.args[operand].index()];
        b.place_at(bits);
        masks[bits.index()] = match inst.op {
            Op::Phi => b.phi(inst.block, Type::Bool, false),
            Op::Alu(op @ (Alu::And | Alu::Or | Alu::Xor)) => mask(0).binary(op, mask(1)),
            Op::Alu(Alu::Select) => b.get(inst.args[0]).select(mask(1), mask(2)),
            _ => b.get(bits).lane_bit(),
        };
    }
    for phi in wanted().filter(|&bits| function[bits].op == Op::Phi) {
        b.set_phi(masks[phi.index()], function[phi].args.iter().map(|arg| masks[arg.index()]));
    }
    for (reader, bits) in readers {
        let mask = masks[bits.index()];
        b.place_at(reader);
        b.replace(reader, if function[reader].op == Op::LaneBit { mask } else { !mask.any() });
    }
    conclude(b)
}
