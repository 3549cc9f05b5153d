//! Keeps 16-byte accesses whole where a kernel relies on that.
//!
//! The hardware does not tear them, and look-back scans publish a value and its flag in one. A coherent 16-byte load is
//! the sign of that. The stores carry no sign, so in such a kernel all are kept whole.

use cranelift_entity::PrimaryMap;

use crate::address::Address;
use crate::{Access, Function, Half, Inst, Op, Space, Value, Width};

pub(super) fn pair_wide_accesses(mut function: Function) -> Function {
    let accesses: Vec<_> =
        function.values().filter(|&value| function[value].op.access().is_some()).collect();
    let is_next = |first, second| {
        let [first, second] = [first, second].map(|address| Address::of(&function, address));
        first.terms == second.terms && first.offset.wrapping_add(8) == second.offset
    };
    let is_pair = |pair: &&[Value]| {
        let [first, second] = [&function[pair[0]], &function[pair[1]]];
        let is_wide = |access: Access| {
            access.width == Width::B64 && matches!(access.space, Space::Global | Space::Flat)
        };
        (first.op, first.block) == (second.op, second.block)
            && matches!(first.op, Op::Load(access) | Op::Store(access) if is_wide(access))
            && first.op.has_effect()
            && first.varying
            && is_next(first.args[1], second.args[1])
    };
    let pairs: Vec<_> = accesses.windows(2).filter(is_pair).collect();
    if pairs.iter().any(|pair| function[pair[0]].op.has_result()) {
        for pair in pairs {
            mark(&mut function.insts, pair[0], Half::Lower);
            mark(&mut function.insts, pair[1], Half::Upper);
        }
    }
    function
}

fn mark(insts: &mut PrimaryMap<Value, Inst>, value: Value, half: Half) {
    if let Op::Load(access) | Op::Store(access) = &mut insts[value].op {
        access.half = Some(half);
    }
}
