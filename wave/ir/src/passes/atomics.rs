//! Turns the compare-and-swap loop of a float `atomicAdd` back into one atomic operation.
//!
//! Of the lanes that share an address only one succeeds in each iteration, so the loop is quadratic in the wave size.

use super::lane_sets::LaneSets;
use super::simplify::conclude;
use crate::{Alu, AtomicOp, Builder, Function, Op, Terminator, Type, Value};

pub(super) fn recover_float_adds(function: Function) -> Function {
    let swaps = function
        .values()
        .filter(|&value| matches!(function[value].op, Op::Atomic(AtomicOp::CompareSwap, _)));
    let loops: Vec<_> = swaps.filter_map(|swap| AddLoop::around(&function, swap)).collect();
    if loops.is_empty() {
        return function;
    }
    let (b, mut sets) = (Builder::edit(&function), LaneSets::new(&function));
    for found in loops {
        let swap = &function[found.swap];
        let failed = sets.diagrams.and_not(sets.of(swap.args[0]), sets.of(found.succeeded));
        if let (Op::Atomic(_, access), true) = (swap.op, failed == Some(sets.of(found.going_on))) {
            // As if every lane's first guess had been right.
            b.place_at(found.guess);
            let args = [swap.args[0], swap.args[1], found.addend].map(|arg| b.get(arg));
            let old = b.inst(Op::Atomic(AtomicOp::FAdd, access), swap.ty, &args);
            b.replace(found.guess, old);
            b.replace(found.swap, old);
            b.terminate(swap.block, Terminator::Jump(found.exit));
        }
    }
    conclude(b)
}

/// A loop of one block that does nothing but try to add to memory.
struct AddLoop {
    swap: Value,
    /// The phi with what memory is believed to hold.
    guess: Value,
    addend: Value,
    succeeded: Value,
    going_on: Value,
    exit: crate::Block,
}

impl AddLoop {
    fn around(function: &Function, swap: Value) -> Option<AddLoop> {
        let block = function[swap].block;
        let (&[_, address, sum, guess], &Terminator::Branch(going_on, [again, exit])) =
            (&function[swap].args[..], function.terminator(block))
        else {
            return None;
        };
        let variant = crate::cfg::variant_values(function, &[block]);
        let [x, y] = function.operands_of(sum, Alu::FAdd)?;
        let addend = [(x, y), (y, x)]
            .into_iter()
            .find(|&(old, addend)| old == guess && !variant.contains(&addend))?
            .1;
        let is_comparison = |&value: &Value| {
            function
                .operands_of(value, Alu::Eq)
                .is_some_and(|pair| pair == [swap, guess] || pair == [guess, swap])
        };
        let succeeded = function.values_in(block).find(is_comparison)?;

        // Any other phi may only hold lanes' results, which does not count the attempts.
        let is_harmless = |(phi, next): (Value, Value)| {
            function[phi].ty == Type::Bool
                || next == swap
                || function.operands_of::<3>(next, Alu::Select).is_some_and(|[_, new, old]| {
                    !variant.contains(&new) || (old == phi && [swap, guess].contains(&new))
                })
        };
        let is_only_a_retry = again == block
            && !variant.contains(&address)
            && function.edge_copies(block, block).any(|copy| copy.0 == guess)
            && function.edge_copies(block, block).all(is_harmless)
            && function.values_in(block).all(|value| {
                value == swap || function[value].op.is_pure() || function[value].op == Op::Phi
            });
        is_only_a_retry.then_some(AddLoop { swap, guess, addend, succeeded, going_on, exit })
    }
}
