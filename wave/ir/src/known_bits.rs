//! Which bits of a result may be set.

use crate::{Alu, Input, MAX_WORKGROUP_SIZE, Op, Type};

/// What is known of an operand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Known {
    /// The bits that may be set.
    pub(crate) ones: u64,
    /// Whether all of them are.
    pub(crate) constant: bool,
}

/// The bits that a number up to `max` may have.
pub(crate) fn up_to(max: u64) -> u64 {
    u64::MAX.checked_shr(max.leading_zeros()).unwrap_or(0)
}

/// Every bit but the lowest `zeros`.
pub(crate) fn above(zeros: u32) -> u64 {
    u64::MAX.checked_shl(zeros).unwrap_or(0)
}

/// The bits that may be set in the result of `op`, which is not a phi.
pub(crate) fn possible_ones(op: Op, ty: Type, wave_size: u32, [a, b, c]: [Known; 3]) -> u64 {
    let count = b.ones as u32 % ty.bits();
    let ones = match op {
        Op::Const(bits) => bits,
        Op::Undef => 0,
        Op::Input(Input::LaneId) => u64::from(wave_size - 1),
        Op::Input(Input::LocalId(_)) => u64::from(MAX_WORKGROUP_SIZE - 1),
        Op::Input(Input::WaveId) => u64::from(MAX_WORKGROUP_SIZE / wave_size - 1),
        Op::Fixed(_, _, width) => width.ones(),
        Op::Load(access) => access.width.ones(),
        Op::Merge | Op::Alu(Alu::Select) => b.ones | c.ones,
        Op::Within | Op::ReadFirst | Op::Scatter => b.ones,
        Op::ReadLane | Op::Shuffle => a.ones,
        Op::Alu(op) => match op {
            Alu::And => a.ones & b.ones,
            Alu::Or | Alu::Xor | Alu::UMax | Alu::SMin | Alu::SMax => a.ones | b.ones,
            Alu::UMin => (a.ones | b.ones) & up_to(a.ones.min(b.ones)),
            Alu::Add if a.ones & b.ones == 0 => a.ones | b.ones,
            Alu::Add => {
                up_to(a.ones.saturating_add(b.ones)) & above((a.ones | b.ones).trailing_zeros())
            }
            Alu::Sub => above((a.ones | b.ones).trailing_zeros()),
            Alu::Mul => {
                up_to(a.ones.saturating_mul(b.ones))
                    & above(a.ones.trailing_zeros() + b.ones.trailing_zeros())
            }
            Alu::MulHiU => up_to((a.ones * b.ones) >> 32),
            Alu::Shl if b.constant => a.ones << count,
            Alu::Shl => above(a.ones.trailing_zeros()),
            Alu::Lshr if b.constant => a.ones >> count,
            Alu::Lshr => up_to(a.ones),
            Alu::Ashr if b.constant => (ty.signed(a.ones) >> count) as u64,
            Alu::Popcount | Alu::Clz | Alu::Ctz => 127,
            Alu::Zext | Alu::Lo => a.ones,
            Alu::Sext => Type::B32.signed(a.ones) as u64,
            Alu::Hi => a.ones >> 32,
            Alu::Pack => a.ones | b.ones << 32,
            Alu::FAbs => a.ones & ty.ones() >> 1,
            Alu::F32ToF16 | Alu::HalfFma => 0xffff,
            _ => u64::MAX,
        },
        _ => u64::MAX,
    };
    if ty == Type::Bool { 1 } else { ones & ty.ones() }
}
