//! Makes every loop that may be waiting for another wave, a stream or the host give way.

use rustc_hash::FxHashSet;

use crate::cfg::{loop_body, variant_values};
use crate::{Access, Block, Builder, Function, Op, Space, Value};

pub(super) fn insert_yields(function: Function) -> Function {
    let headers = function.blocks().filter(|&block| function.is_loop_header(block));
    let waiting: Vec<Block> =
        headers.filter(|&header| may_wait(&function, &loop_body(&function, header))).collect();
    if waiting.is_empty() {
        return function;
    }
    let b = Builder::edit(&function);
    for header in waiting {
        b.append_to(header);
        b.effect(Op::Yield, &[]);
    }
    b.finish()
}

/// Whether the end of the loop depends on something that only others can change.
fn may_wait(function: &Function, body: &[Block]) -> bool {
    let variant = variant_values(function, body);
    let polls = |value: Value| match function[value].op {
        Op::Clock | Op::Atomic(..) | Op::Load(Access { coherent: true, .. }) => true,
        Op::Load(Access { space: Space::Private, .. }) => false,
        Op::Load(_) => !variant.contains(&function[value].args[1]),
        _ => false,
    };
    // Unoptimised code passes everything through the stack, where it cannot be followed.
    let may_hide_poll = || {
        variant.iter().any(|&value| {
            polls(value)
                || function[value].op.access().is_some_and(|access| access.space == Space::Flat)
        })
    };

    let conditions = || body.iter().filter_map(|&block| function.terminator(block).operand());
    let leaves = |block: &&Block| {
        function.successors(**block).iter().any(|next| body.binary_search(next).is_err())
    };
    let latches: Vec<_> =
        function.predecessors(body[0]).iter().filter(|&&from| from >= body[0]).collect();
    // With its only test at its end, a loop's other branches matter only through the phis that they decide.
    let mut all_branches_matter =
        !(latches.len() == 1 && body.iter().filter(leaves).eq(latches.iter().copied()));
    let mut pending: Vec<Value> = match all_branches_matter {
        true => conditions().collect(),
        false => function.terminator(*latches[0]).operand().into_iter().collect(),
    };
    let mut seen = FxHashSet::default();
    let mut reads_stack = false;
    while let Some(value) = pending.pop() {
        if variant.contains(&value) && seen.insert(value) {
            if polls(value) {
                return true;
            }
            reads_stack |=
                function[value].op.access().is_some_and(|access| access.space == Space::Private);
            pending.extend(&function[value].args);
            let is_decided = function[value].op == Op::Phi && function[value].block != body[0];
            if is_decided && !std::mem::replace(&mut all_branches_matter, true) {
                pending.extend(conditions());
            }
        }
    }
    reads_stack && may_hide_poll()
}
