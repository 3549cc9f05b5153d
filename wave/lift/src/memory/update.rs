//! The atomic operations that the IR lacks, which become loops around a compare-and-swap.

use wave_ir::{Alu, Expr};

use crate::bits::pack_halves;
use crate::small_float::to_bf16;

/// What becomes of a word.
#[derive(Clone, Copy)]
pub(super) enum Update {
    AddHalves,
    AddBf16s,
    /// Stops at zero.
    SubtractClamped,
    /// Leaves alone what is too small.
    SubtractIfAble,
    SubtractFromData,
}

impl Update {
    /// From what follows `atomic_` or `ds_` in an instruction's name.
    pub(super) fn parse(name: &str) -> Option<Update> {
        Some(match &*name.replace("_rtn", "") {
            "pk_add_f16" => Update::AddHalves,
            "pk_add_bf16" => Update::AddBf16s,
            "csub" | "csub_u32" => Update::SubtractClamped,
            "cond_sub_u32" => Update::SubtractIfAble,
            "rsub_u32" => Update::SubtractFromData,
            _ => return None,
        })
    }

    pub(super) fn apply<'b>(self, old: Expr<'b>, data: Expr<'b>) -> Expr<'b> {
        let on_halves = |add: fn(Expr<'b>, Expr<'b>) -> Expr<'b>| {
            pack_halves(add(old, data), add(old >> 16, data >> 16))
        };
        match self {
            Update::AddHalves => on_halves(|x, y| {
                x.unary(Alu::F16ToF32).fadd(y.unary(Alu::F16ToF32)).unary(Alu::F32ToF16)
            }),
            Update::AddBf16s => on_halves(|x, y| to_bf16((x << 16).fadd(y << 16))),
            Update::SubtractClamped => old - data.umin(old),
            Update::SubtractIfAble => old.ult(data).select(old, old - data),
            Update::SubtractFromData => data - old,
        }
    }
}
