//! Turns 64-bit operations of which only halves are used into 32-bit ones.
//!
//! Compilers use the 64-bit multiply-add for 32-bit index arithmetic, and load pairs of unrelated words together.

use cranelift_entity::EntityRef;

use crate::{Access, Alu, Builder, Expr, Function, Op, Type, Width};

const MAX_DEPTH: u32 = 4;

pub(super) fn narrow(function: Function) -> Function {
    let is_half = |op| matches!(op, Op::Alu(Alu::Lo | Alu::Hi));
    let mut whole_uses = function.use_counts();
    let halves: Vec<_> = function.values().filter(|&value| is_half(function[value].op)).collect();
    halves.iter().for_each(|&half| whole_uses[function[half].args[0].index()] -= 1);

    let b = Builder::edit(&function);
    let mut changed = false;
    for half in halves {
        let whole = b.get(function[half].args[0]);
        let is_low = function[half].op == Op::Alu(Alu::Lo);
        b.place_at(whole.value());
        let narrow = match whole.op() {
            Op::Load(access) if !access.coherent && whole_uses[whole.value().index()] == 0 => {
                let (args, access) = (whole.args(), Access { width: Width::B32, ..access });
                Some(b.inst(
                    Op::Load(access),
                    Type::B32,
                    &[args[0], args[1] + if is_low { 0 } else { 4 }],
                ))
            }
            _ if whole.is_uniform() => None,
            _ if is_low => low_half(whole, 0),
            _ => high_half_of_product(whole),
        };
        if let Some(narrow) = narrow {
            b.replace(half, narrow);
            changed = true;
        }
    }
    if changed { b.finish() } else { function }
}

/// The lower half of `whole`, if it can be computed from values that are already narrow.
fn low_half(whole: Expr<'_>, depth: u32) -> Option<Expr<'_>> {
    let args = whole.args();
    match whole.op() {
        Op::Alu(Alu::Zext | Alu::Sext | Alu::Pack) => Some(args[0]),
        _ if whole.is_uniform() => Some(whole.lo()),
        _ if depth == MAX_DEPTH => None,
        Op::Alu(op @ (Alu::Add | Alu::Sub | Alu::Mul)) => {
            Some(low_half(args[0], depth + 1)?.binary(op, low_half(args[1], depth + 1)?))
        }
        Op::Alu(Alu::Shl) if args[1].ones() < 32 => Some(low_half(args[0], depth + 1)? << args[1]),
        _ => None,
    }
}

fn high_half_of_product(whole: Expr<'_>) -> Option<Expr<'_>> {
    let [x, y] = whole.operands_of(Alu::Mul)?;
    ((x.ones() | y.ones()) >> 32 == 0).then(|| x.lo().binary(Alu::MulHiU, y.lo()))
}
