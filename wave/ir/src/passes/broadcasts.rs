//! Lets all waves read a shared variable before one of them writes it again.
//!
//! Much code has one thread fetch something, store it in LDS, and pass a barrier, after which all threads read it. Often
//! no second barrier comes before the next such store. On a GPU the others have long since read the variable by the time
//! that the next fetch is back. Waves that take turns would not have, so the writer first gives way.

use cranelift_entity::EntityRef;

use crate::address::Address;
use crate::{Builder, Function, Op, Space, Value};

pub(super) fn wait_for_readers(function: Function) -> Function {
    if !function.contains(|op| op == Op::Barrier) {
        return function;
    }
    let variable = |value: Value| {
        let access = function[value].op.access().filter(|access| access.space == Space::Lds)?;
        let address = Address::of(&function, function[value].args[1]);
        address
            .terms
            .is_empty()
            .then(|| address.offset..address.offset + i64::from(access.width.bytes()))
    };
    let stores = function.values().filter(|&value| matches!(function[value].op, Op::Store(_)));
    let overtakes = |&store: &Value| {
        let Some(written) = variable(store) else { return false };
        since_barrier(&function, store).any(|earlier| {
            matches!(function[earlier].op, Op::Load(_))
                && function[earlier].args[0] != function[store].args[0]
                && variable(earlier)
                    .is_some_and(|read| read.start < written.end && written.start < read.end)
        })
    };
    let mut edits = None;
    for store in stores.filter(overtakes) {
        let b = edits.get_or_insert_with(|| Builder::edit(&function));
        b.place_before(store);
        b.effect(Op::Sleep, &[]);
    }
    edits.map_or(function, Builder::finish)
}

/// The instructions that may run before `value` with no barrier in between.
fn since_barrier(function: &Function, value: Value) -> impl Iterator<Item = Value> {
    let mut is_seen = vec![false; function.blocks().len()];
    let mut pending = vec![(function[value].block, Some(value))];
    let next_run = move || {
        let (block, end) = pending.pop()?;
        let before = function
            .values_in(block)
            .rev()
            .filter(move |&earlier| end.is_none_or(|end| earlier < end));
        if !before.clone().any(|earlier| function[earlier].op == Op::Barrier) {
            let unseen = function
                .predecessors(block)
                .iter()
                .filter(|from| !std::mem::replace(&mut is_seen[from.index()], true));
            pending.extend(unseen.map(|&from| (from, None)));
        }
        Some(before.take_while(|&earlier| function[earlier].op != Op::Barrier))
    };
    std::iter::from_fn(next_run).flatten()
}
