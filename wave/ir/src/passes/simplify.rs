//! Constant folding, sharing of equal values, and removal of needless phis and branches.

use rustc_hash::FxHashMap;

use crate::function::Args;
use crate::{Builder, Expr, Function, Op, Value};

/// Each round can expose more, but ever less.
const MAX_ROUNDS: usize = 8;

/// Simplifies until nothing much changes.
pub fn simplify(mut function: Function) -> Function {
    for _ in 0..MAX_ROUNDS {
        let (simpler, settled) = simplify_once(&function);
        function = simpler;
        if settled {
            break;
        }
    }
    function
}

/// Finishes a pass's edits and cleans up after them.
pub(super) fn conclude(builder: Builder) -> Function {
    simplify(builder.finish())
}

fn simplify_once(function: &Function) -> (Function, bool) {
    let b = Builder::edit(function);
    b.reserve(function.values().len());
    let phis: Vec<Value> =
        function.values().filter(|&value| function[value].op == Op::Phi).collect();
    while remove_trivial_phis(&b, &phis) {}

    let mut settled = true;
    let mut phis_by_operands = FxHashMap::default();
    for block in function.blocks() {
        phis_by_operands.clear();
        for value in function.values_in(block) {
            let phi = b.get(value);
            if function[value].op != Op::Phi {
                b.revisit(value);
            } else if phi.value() == value {
                let operands: Args = phi.args().iter().map(|arg| arg.value()).collect();
                let twin = *phis_by_operands.entry(operands).or_insert(phi);
                b.refresh_phi(phi);
                b.replace(value, sole_operand(phi).unwrap_or(twin));
            }
        }
        settled &= !b.terminate(block, function.terminator(block).clone());
    }
    // A loop's phi is visited before the values that come round to it.
    settled &= !remove_trivial_phis(&b, &phis);
    let simpler = b.finish();
    let uniform_phis =
        |f: &Function| f.values().filter(|&v| f[v].op == Op::Phi && !f[v].varying).count();
    settled &= uniform_phis(&simpler) <= uniform_phis(function);
    (simpler, settled)
}

fn remove_trivial_phis(b: &Builder, phis: &[Value]) -> bool {
    let mut removed = false;
    for &value in phis {
        let phi = b.get(value);
        if phi.value() == value
            && let Some(operand) = sole_operand(phi)
        {
            b.replace(value, operand);
            removed = true;
        }
    }
    removed
}

/// The one value that `phi` can have.
fn sole_operand(phi: Expr<'_>) -> Option<Expr<'_>> {
    let (b, args) = (phi.builder(), phi.args());
    let mut defined = args.iter().copied().filter(|&arg| arg != phi && arg.op() != Op::Undef);
    let Some(first) = defined.next() else { return Some(b.undef(phi.ty())) };
    (defined.all(|arg| arg == first) && b.is_available_before(first, phi.block())).then_some(first)
}
