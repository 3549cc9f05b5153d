//! Moves global memory away from the addresses that the kernel has for it.

use smallvec::SmallVec;

use super::simplify::conclude;
use crate::{Builder, Function, Input, Segment, Space};

/// `function` with [`Segment::View`] added to the address of each global and flat access. Run it last:
/// afterwards a flat address no longer shows its aperture.
pub fn displace(function: &Function) -> Function {
    let b = Builder::edit(function);
    let view = b.input(Input::Address(Segment::View));
    for value in function.values() {
        let inst = &function[value];
        if inst
            .op
            .access()
            .is_some_and(|access| matches!(access.space, Space::Global | Space::Flat))
        {
            b.place_at(value);
            let mut args: SmallVec<[_; 4]> = inst.args.iter().map(|&arg| b.get(arg)).collect();
            args[1] = args[1] + view;
            b.replace(value, b.inst(inst.op, inst.ty, &args));
        }
    }
    conclude(b)
}
