//! Whether two accesses may share a slice loop.
//!
//! The hardware does one access for all lanes before it starts the next, and code may rely on that with no barrier to
//! show for it. In a slice loop, one slice does both before the next does either. That is the same only if the second
//! access of one lane cannot touch what the first access of another does.

use std::ops::Range;

use wave_ir::address::Extension;
use wave_ir::{Access, Alu, AtomicOp, Block, Op, Space, Value};

use super::Facts;

/// Whether `value` touches memory that other lanes can.
pub(super) fn is_shared(facts: &Facts<'_>, value: Value) -> bool {
    facts.function[value].op.access().is_some_and(|access| access.space != Space::Private)
}

/// Whether the order of the shared accesses `x` and `y` among lanes may matter. If they `repeat`, their addresses
/// may be different each time.
pub(super) fn conflict(facts: &Facts<'_>, x: Value, y: Value, repeat: bool) -> bool {
    let (x_op, y_op) = (facts.function[x].op, facts.function[y].op);
    let (Some(first), Some(second)) = (x_op.access(), y_op.access()) else { return false };
    let may_overlap =
        first.space == second.space || first.space == Space::Flat || second.space == Space::Flat;
    // A coherent load may be what tells the wave that other memory is ready.
    let is_ordered = x_op.has_effect() || y_op.has_effect();
    let is_one_instruction =
        first.pc == second.pc && x_op.has_result() == y_op.has_result() && !repeat;
    if !may_overlap
        || !is_ordered
        || is_one_instruction
        || commute(facts, x, y)
        || share_one_lane(facts, x, y)
    {
        return false;
    }
    let are_apart = extent(facts, x)
        .zip(extent(facts, y))
        .is_some_and(|(x, y)| x.end <= y.start || y.end <= x.start);
    first.coherent
        || second.coherent
        || first.space != second.space
        || !(are_apart || (!repeat && stay_in_lane(facts, x, y)))
}

/// Whether both are the same kind of atomic update, which gives the same in any order, and nothing reads their results.
fn commute(facts: &Facts<'_>, x: Value, y: Value) -> bool {
    use AtomicOp::*;
    let is_blind = |value: Value| facts.use_counts[value.as_u32() as usize] == 0;
    matches!(
        (facts.function[x].op, facts.function[y].op),
        (Op::Atomic(op @ (Add | Sub | SMin | UMin | SMax | UMax | And | Or | Xor), first), Op::Atomic(other, second))
            if op == other && first.width == second.width && is_blind(x) && is_blind(y)
    )
}

/// Whether both are done by the same lane alone, as under `if (threadIdx.x == 0)`.
fn share_one_lane(facts: &Facts<'_>, x: Value, y: Value) -> bool {
    let [first, second] = [x, y].map(|access| sole_lane(facts, facts.function[access].args[0], 4));
    first.is_some() && first == second
}

/// A comparison that picks out one fixed lane, and that `mask` lies within.
fn sole_lane(facts: &Facts<'_>, mask: Value, depth: u32) -> Option<Value> {
    let function = facts.function;
    if let Some(parts) = function.operands_of::<2>(mask, Alu::And) {
        return parts.into_iter().find_map(|part| sole_lane(facts, part, depth.checked_sub(1)?));
    }
    let [id, wanted] = function.operands_of(mask, Alu::Eq)?;
    // A value that floats on inputs alone is the same each time round a loop.
    let mut is_fixed = function.constant(wanted).is_some();
    facts.visit_sources(id, &mut |source| is_fixed &= function[source].block == Block::ENTRY);
    (is_fixed && facts.wave_strides.of(id) == Some(1)).then_some(mask)
}

/// The offsets from its terms that the bundle of `value` touches.
fn offsets(facts: &Facts<'_>, value: Value) -> Option<Range<i64>> {
    let bytes = facts.function[value].op.access()?.width.bytes();
    let (first, last) = facts.bundle(&value).first().zip(facts.bundle(&value).last())?;
    Some(facts.addresses[first].offset..facts.addresses[last].offset.checked_add(bytes.into())?)
}

/// The part of LDS that the bundle of `value` stays in.
fn extent(facts: &Facts<'_>, value: Value) -> Option<Range<i64>> {
    let Some(Access { space: Space::Lds, .. }) = facts.function[value].op.access() else {
        return None;
    };
    let mut extent = offsets(facts, value).filter(|offsets| offsets.start >= 0)?;
    for term in &facts.addresses[&value].terms {
        extent.end += i64::from(
            u16::try_from(term.magnitude(facts.function)).ok().filter(|_| term.scale > 0)?,
        );
    }
    Some(extent)
}

/// Whether each lane has a part of memory to itself, in which both accesses stay.
fn stay_in_lane(facts: &Facts<'_>, x: Value, y: Value) -> bool {
    let terms = &facts.addresses[&x].terms;
    let mut moving = terms.iter().filter(|term| facts.wave_strides.of(term.value) != Some(0));
    let (Some(term), None) = (moving.next(), moving.next()) else { return false };
    // Far enough from wrapping round onto another lane's part.
    let fits = |stride: &i64| {
        stride.unsigned_abs() < 1 << 20
            && (term.extension == Extension::None || term.scale.unsigned_abs() < 1 << 20)
    };
    let stride = facts
        .wave_strides
        .of(term.value)
        .and_then(|stride| stride.checked_mul(term.scale))
        .filter(fits);
    let span = offsets(facts, x)
        .zip(offsets(facts, y))
        .map(|(x, y)| x.end.max(y.end).abs_diff(x.start.min(y.start)));
    *terms == facts.addresses[&y].terms
        && stride.zip(span).is_some_and(|(stride, span)| span <= stride.unsigned_abs())
}
