//! Local simplifications, applied to every instruction as it is made.

use crate::known_bits::{Known, possible_ones};
use crate::{
    Access, Alu, Builder, Expr, Input, LDS_APERTURE, Op, PRIVATE_APERTURE, Segment, Space, Type,
    eval,
};

/// Something simpler that computes the same as `op` on `args`.
pub(crate) fn fold<'b>(b: &'b Builder, op: Op, ty: Type, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    match (op, args) {
        (Op::Alu(op), _) => fold_alu(b, op, ty, args),
        (Op::Merge, &[mask, new, old]) => {
            if new == old || old.op() == Op::Undef {
                return Some(new);
            }
            if mask.known() == Some(0) {
                return Some(old);
            }
            let [earlier_mask, _, older] = old.operands_of(Op::Merge)?;
            (earlier_mask == mask).then(|| mask.merge(new, older))
        }
        (Op::Within, &[mask, value]) => fold_within(mask, value),
        (Op::Ballot, &[mask]) if mask.is_uniform() => {
            Some(mask.select(b.constant(ty, u64::MAX), 0))
        }
        (Op::Ballot, &[mask]) => mask.operands_of(Op::LaneBit).map(|[bits]| bits),
        (Op::LaneBit, &[bits]) => match bits.known() {
            Some(known) if known == 0 || known == bits.ty().ones() => Some(b.bool(known != 0)),
            _ => bits.operands_of(Op::Ballot).map(|[mask]| mask),
        },
        (Op::Any, &[value])
        | (Op::ReadLane | Op::Shuffle, &[value, _])
        | (Op::ReadFirst, &[_, value])
            if value.is_uniform() =>
        {
            Some(value)
        }
        (Op::Shuffle, &[value, lane]) if lane.is_uniform() => Some(value.read_lane(lane)),
        (Op::Shuffle, &[value, lane]) => (lane.op() == Op::Input(Input::LaneId)).then_some(value),
        (Op::Load(_) | Op::Store(_) | Op::Atomic(..), &[mask, ..]) if mask.known() == Some(0) => {
            Some(b.undef(ty))
        }
        (Op::Load(access) | Op::Store(access) | Op::Atomic(_, access), _) => {
            fold_access(b, op, access, ty, args)
        }
        _ => None,
    }
}

fn fold_within<'b>(mask: Expr<'b>, value: Expr<'b>) -> Option<Expr<'b>> {
    if value.is_uniform() {
        return Some(value);
    }
    if value == mask {
        return Some(value.builder().bool(true));
    }
    match (value.op(), value.args().as_slice()) {
        (Op::Merge, &[written, new, _]) if written == mask => Some(new),
        (Op::Alu(Alu::And), &[x, y] | &[y, x]) if y == mask => Some(x),
        _ if mask.known() == Some(1) && value.ty() == Type::Bool => Some(value),
        (Op::Merge | Op::Phi | Op::Within, _) => None,
        _ => (value.ty() != Type::Bool).then_some(value),
    }
}

/// An address as a value and a constant added to it.
fn split_offset(mut address: Expr<'_>) -> (Expr<'_>, u64) {
    let mut offset = 0u64;
    while let Some((rest, constant)) = address.with_constant(Alu::Add) {
        (address, offset) = (rest, offset.wrapping_add(constant));
    }
    (address, offset)
}

/// Turns a load from a read-only segment into a pure value, and finds the space of a flat address.
fn fold_access<'b>(
    b: &'b Builder,
    op: Op,
    access: Access,
    ty: Type,
    args: &[Expr<'b>],
) -> Option<Expr<'b>> {
    let (base, offset) = split_offset(args[1]);
    if let (
        Op::Load(_),
        Op::Input(Input::Address(segment @ (Segment::Kernarg | Segment::Packet))),
    ) = (op, base.op())
    {
        let limit = if segment == Segment::Packet { 64 } else { u64::from(u16::MAX) };
        let offset = u16::try_from(offset)
            .ok()
            .filter(|_| offset + u64::from(access.width.bytes()) <= limit)?;
        return Some(b.inst(Op::Fixed(segment, offset, access.width), ty, &[]));
    }
    if access.space != Space::Flat {
        return None;
    }
    let aperture = base
        .constant()
        .map(|bits| bits >> 32)
        .or_else(|| Some(base.with_constant(Alu::Pack)?.1))?;
    let space = match aperture as u32 {
        LDS_APERTURE => Space::Lds,
        PRIVATE_APERTURE => Space::Private,
        _ => return None,
    };
    let access = Access { space, ..access };
    let op = match op {
        Op::Load(_) => Op::Load(access),
        Op::Atomic(op, _) => Op::Atomic(op, access),
        _ => Op::Store(access),
    };
    let mut args = args.to_vec();
    args[1] = base.lo() + offset;
    Some(b.inst(op, ty, &args))
}

fn fold_alu<'b>(b: &'b Builder, op: Alu, ty: Type, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let mut known = [Known { ones: 0, constant: true }; 3];
    for (known, arg) in known.iter_mut().zip(args) {
        *known = arg.known().map_or(Known { ones: arg.ones(), constant: false }, |ones| Known {
            ones,
            constant: true,
        });
    }
    if known.iter().all(|known| known.constant) && !op.is_compound() {
        let [x, y, z] = known.map(|known| known.ones);
        return Some(b.constant(ty, eval(op, args[op.controlling_operand()].ty(), x, y, z)));
    }
    if possible_ones(op.into(), ty, 0, known) == 0 {
        return Some(b.constant(ty, 0));
    }
    match *args {
        [x] => fold_unary(op, x),
        [x, y] => {
            let (x, y) = if op.is_commutative() && x.known().is_some() { (y, x) } else { (x, y) };
            y.known().and_then(|c| fold_with_constant(op, x, c)).or_else(|| fold_binary(op, x, y))
        }
        [condition, x, y] if op == Alu::Select => fold_select(condition, x, y),
        _ => None,
    }
}

fn fold_unary(op: Alu, x: Expr<'_>) -> Option<Expr<'_>> {
    if let Op::Fixed(segment, offset, crate::Width::B64) = x.op()
        && matches!(op, Alu::Lo | Alu::Hi)
    {
        let offset = if op == Alu::Hi { offset + 4 } else { offset };
        return Some(x.builder().inst(
            Op::Fixed(segment, offset, crate::Width::B32),
            Type::B32,
            &[],
        ));
    }
    let Op::Alu(inner) = x.op() else { return None };
    match (op, inner, x.args().as_slice()) {
        (Alu::Lo, Alu::Zext | Alu::Sext | Alu::Pack, &[half, ..])
        | (Alu::Hi, Alu::Pack, &[_, half]) => Some(half),
        (Alu::Hi, Alu::Sext, &[half]) => Some(half.ashr(31)),
        (Alu::FNeg, Alu::FNeg, &[y]) => Some(y),
        (Alu::FAbs, Alu::FNeg | Alu::FAbs, &[y]) => Some(y.fabs()),
        (Alu::F32ToF16, Alu::F16ToF32, &[y]) => Some(y & 0xffff),
        (Alu::F16ToF32, Alu::And, &[y, mask]) if mask.constant() == Some(0xffff) => {
            Some(y.unary(op))
        }
        _ => None,
    }
}

/// `x`, less any part of it that cannot set one of the `wanted` bits.
fn without_irrelevant_part(x: Expr<'_>, wanted: u64) -> Option<Expr<'_>> {
    match x.operands_of(Alu::Or)? {
        [kept, dropped] | [dropped, kept] if dropped.ones() & wanted == 0 => Some(kept),
        _ => None,
    }
}

fn fold_with_constant(op: Alu, x: Expr<'_>, c: u64) -> Option<Expr<'_>> {
    let (b, ty) = (x.builder(), x.ty());
    let count = c as u32 % ty.bits();
    let is_non_negative = ty.signed(x.ones()) >= 0;
    match op {
        Alu::Add | Alu::Sub | Alu::Or | Alu::Xor | Alu::UMax if c == 0 => Some(x),
        Alu::Sub if ty == Type::B64 => Some(x + c.wrapping_neg()),
        Alu::Shl | Alu::Lshr | Alu::Ashr if count == 0 => Some(x),
        Alu::Carry if x.ones().checked_add(c).is_some_and(|sum| sum <= ty.ones()) => {
            Some(b.bool(false))
        }
        Alu::Mul if c.is_power_of_two() => Some(x << c.trailing_zeros()),
        Alu::UMin if x.ones() <= c => Some(x),
        Alu::UMax if x.ones() <= c => Some(x.like(c)),
        Alu::ULt if x.ones() < c || c == 0 => Some(b.bool(c != 0)),
        Alu::SLt if is_non_negative && ty.signed(c) > x.ones() as i64 => Some(b.bool(true)),
        Alu::Or if c == ty.ones() => Some(x.like(c)),
        Alu::Xor => x.with_constant(Alu::Xor).map(|(y, inner)| y ^ (inner ^ c)),
        Alu::And if c == 0 => Some(x.like(0)),
        Alu::And if x.ones() & !c == 0 => Some(x),
        Alu::And => {
            let merged = x.with_constant(Alu::And).map(|(y, inner)| y & (inner & c));
            merged.or_else(|| Some(without_irrelevant_part(x, c)? & c)).or_else(|| {
                // A field of a packed word: drop the other fields before they are shifted.
                let (packed, count) = x.with_constant(Alu::Lshr)?;
                Some(
                    (without_irrelevant_part(packed, c << (count % u64::from(ty.bits())))?
                        >> count)
                        & c,
                )
            })
        }
        Alu::Shl => {
            let (y, earlier) = x.with_constant(Alu::Shl)?;
            let total = count + earlier as u32 % ty.bits();
            (total < ty.bits()).then(|| y << total)
        }
        Alu::Ashr if is_non_negative => Some(x >> count),
        Alu::Lshr | Alu::Ashr => fold_right_shift(op, x, count),
        Alu::Eq if c & !x.ones() != 0 => Some(b.bool(false)),
        Alu::Eq => {
            let [condition, if_set, if_clear] = x.operands_of(Alu::Select)?;
            Some(
                condition
                    .select(b.bool(if_set.constant()? == c), b.bool(if_clear.constant()? == c)),
            )
        }
        Alu::Pack if c == 0 => Some(x.zext()),
        _ => None,
    }
}

fn fold_right_shift(op: Alu, x: Expr<'_>, count: u32) -> Option<Expr<'_>> {
    let ty = x.ty();
    // A scaled index is often made by shifting it down from the upper half.
    if let Some([low, index]) = x.operands_of(Alu::Pack)
        && low.known() == Some(0)
        && count <= 32
    {
        return Some(if op == Alu::Ashr { index.sext() } else { index.zext() } << (32 - count));
    }
    if let Some((y, up)) = x.with_constant(Alu::Shl)
        && op == Alu::Lshr
        && (u64::from(count)..u64::from(ty.bits())).contains(&up)
        && y.ones() & !(ty.ones() >> up) == 0
    {
        return Some(y << (up - u64::from(count)));
    }
    Some(without_irrelevant_part(x, u64::MAX << count)?.binary(op, count))
}

fn fold_binary<'b>(op: Alu, x: Expr<'b>, y: Expr<'b>) -> Option<Expr<'b>> {
    let b = x.builder();
    match op {
        Alu::And
        | Alu::Or
        | Alu::UMin
        | Alu::UMax
        | Alu::SMin
        | Alu::SMax
        | Alu::FMin
        | Alu::FMax
            if x == y =>
        {
            Some(x)
        }
        Alu::Sub | Alu::Xor if x == y => Some(x.like(0)),
        Alu::Sub => {
            let ((x_base, x_offset), (y_base, y_offset)) = (split_offset(x), split_offset(y));
            (x_base == y_base).then(|| x.like(x_offset.wrapping_sub(y_offset)))
        }
        Alu::Eq | Alu::ULt | Alu::SLt if x == y => Some(b.bool(op == Alu::Eq)),
        Alu::And => [(x, y), (y, x)].into_iter().find_map(|(inner, other)| {
            inner.operands_of::<2>(Alu::And)?.contains(&other).then_some(inner)
        }),
        Alu::Add => [(x, y), (y, x)].into_iter().find_map(|(difference, other)| {
            let [whole, part] = difference.operands_of(Alu::Sub)?;
            (part == other).then_some(whole)
        }),
        Alu::Pack => fold_pack(x, y),
        _ => None,
    }
}

fn fold_pack<'b>(low: Expr<'b>, high: Expr<'b>) -> Option<Expr<'b>> {
    use crate::Width::{B32, B64};
    if let (Op::Fixed(segment, offset, B32), Op::Fixed(other, next, B32)) = (low.op(), high.op()) {
        let adjacent = segment == other && offset.checked_add(4) == Some(next);
        return adjacent
            .then(|| low.builder().inst(Op::Fixed(segment, offset, B64), Type::B64, &[]));
    }
    if high.with_constant(Alu::Ashr) == Some((low, 31)) {
        return Some(low.sext());
    }
    let ([whole], [same]) = (low.operands_of(Alu::Lo)?, high.operands_of(Alu::Hi)?);
    (whole == same).then_some(whole)
}

fn fold_select<'b>(condition: Expr<'b>, x: Expr<'b>, y: Expr<'b>) -> Option<Expr<'b>> {
    if let Some(known) = condition.known() {
        return Some(if known != 0 { x } else { y });
    }
    if x == y || y.op() == Op::Undef {
        return Some(x);
    }
    if x.op() == Op::Undef {
        return Some(y);
    }
    if let Some((negated, 1)) = condition.with_constant(Alu::Xor) {
        return Some(negated.select(y, x));
    }
    match (x.operands_of(Alu::Select), y.operands_of(Alu::Select)) {
        (Some([inner, x, _]), _) if inner == condition => Some(condition.select(x, y)),
        (_, Some([inner, _, y])) if inner == condition => Some(condition.select(x, y)),
        _ => None,
    }
}
