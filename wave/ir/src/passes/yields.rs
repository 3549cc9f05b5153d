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

/// Whether a branch of the loop depends on something that only others can change.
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

    let mut seen = FxHashSet::default();
    let mut pending: Vec<Value> =
        body.iter().filter_map(|&block| function.terminator(block).operand()).collect();
    let mut reads_stack = false;
    while let Some(value) = pending.pop() {
        if variant.contains(&value) && seen.insert(value) {
            if polls(value) {
                return true;
            }
            reads_stack |=
                function[value].op.access().is_some_and(|access| access.space == Space::Private);
            pending.extend(&function[value].args);
        }
    }
    reads_stack && may_hide_poll()
}
