//! The one definition of each primitive operation, shared by constant folding and the interpreter.

use half::f16;

use crate::{Alu, AtomicOp, Type};

/// The operations that come in both widths.
macro_rules! eval_at_width {
    ($name:ident, $unsigned:ty, $signed:ty, $float:ty) => {
        #[inline(always)]
        fn $name(op: Alu, a: $unsigned, b: $unsigned, c: $unsigned) -> $unsigned {
            let (x, y, z) =
                (<$float>::from_bits(a), <$float>::from_bits(b), <$float>::from_bits(c));
            match op {
                Alu::Add => a.wrapping_add(b),
                Alu::Sub => a.wrapping_sub(b),
                Alu::Mul => a.wrapping_mul(b),
                Alu::And => a & b,
                Alu::Or => a | b,
                Alu::Xor => a ^ b,
                Alu::Shl => a.wrapping_shl(b as u32),
                Alu::Lshr => a.wrapping_shr(b as u32),
                Alu::Ashr => (a as $signed).wrapping_shr(b as u32) as $unsigned,
                Alu::UMin => a.min(b),
                Alu::UMax => a.max(b),
                Alu::SMin => (a as $signed).min(b as $signed) as $unsigned,
                Alu::SMax => (a as $signed).max(b as $signed) as $unsigned,
                Alu::Popcount => a.count_ones().into(),
                Alu::Clz => a.leading_zeros().into(),
                Alu::Ctz => a.trailing_zeros().into(),
                Alu::BitReverse => a.reverse_bits(),
                Alu::Eq => (a == b).into(),
                Alu::ULt => (a < b).into(),
                Alu::SLt => ((a as $signed) < (b as $signed)).into(),
                Alu::Carry => (a.wrapping_add(b) < a).into(),
                Alu::Select => std::hint::select_unpredictable(a != 0, b, c),
                Alu::FAdd => (x + y).to_bits(),
                Alu::FSub => (x - y).to_bits(),
                Alu::FMul => (x * y).to_bits(),
                Alu::FDiv => (x / y).to_bits(),
                Alu::Fma => x.mul_add(y, z).to_bits(),
                Alu::FNeg => (-x).to_bits(),
                Alu::FAbs => x.abs().to_bits(),
                Alu::Sqrt => x.sqrt().to_bits(),
                Alu::Floor => x.floor().to_bits(),
                Alu::Ceil => x.ceil().to_bits(),
                Alu::Trunc => x.trunc().to_bits(),
                Alu::RoundEven => x.round_ties_even().to_bits(),
                Alu::FEq => (x == y).into(),
                Alu::FLt => (x < y).into(),
                Alu::FLe => (x <= y).into(),
                Alu::FUnordered => (x.is_nan() | y.is_nan()).into(),
                Alu::FToI32 => (x as i32 as u32).into(),
                Alu::FToU32 => (x as u32).into(),
                _ => unreachable!("compound operations are expanded before they are evaluated"),
            }
        }
    };
}
eval_at_width!(eval32, u32, i32, f32);
eval_at_width!(eval64, u64, i64, f64);

/// The result of the primitive operation `op` under the controlling type `ty`.
///
/// Operands and result are zero-extended, and operands that `op` lacks are ignored. With constant `op` and `ty` this
/// inlines to the one operation.
#[inline(always)]
pub fn eval(op: Alu, ty: Type, a: u64, b: u64, c: u64) -> u64 {
    let (a32, b32) = (a as u32, b as u32);
    match op {
        Alu::MulHiU => (u64::from(a32) * u64::from(b32)) >> 32,
        Alu::MulHiS => (i64::from(a32 as i32) * i64::from(b32 as i32)) as u64 >> 32,
        Alu::Zext | Alu::Lo => a32.into(),
        Alu::Sext => a32 as i32 as u64,
        Alu::Hi => a >> 32,
        Alu::Pack => u64::from(a32) | b << 32,
        Alu::I32ToF32 => (a32 as i32 as f32).to_bits().into(),
        Alu::U32ToF32 => (a32 as f32).to_bits().into(),
        Alu::I32ToF64 => f64::from(a32 as i32).to_bits(),
        Alu::U32ToF64 => f64::from(a32).to_bits(),
        Alu::F32ToF64 => f64::from(f32::from_bits(a32)).to_bits(),
        Alu::F64ToF32 => (f64::from_bits(a) as f32).to_bits().into(),
        Alu::F16ToF32 => f16::from_bits(a as u16).to_f32().to_bits().into(),
        Alu::F32ToF16 => f16::from_f32(f32::from_bits(a32)).to_bits().into(),
        _ if matches!(ty, Type::B64) => eval64(op, a, b, c),
        _ => eval32(op, a32, b32, c as u32).into(),
    }
}

/// What the atomic operation `op` leaves in memory that held `old`.
#[inline(always)]
pub fn eval_atomic(op: AtomicOp, ty: Type, old: u64, data: u64, expected: u64) -> u64 {
    let binary = |op, a, b| eval(op, ty, a, b, 0);
    let data_if = |condition: bool| if condition { data } else { old };
    let old_is_nan = || binary(Alu::FUnordered, old, old) != 0;
    match op {
        AtomicOp::Swap => data,
        AtomicOp::CompareSwap => data_if(old == expected),
        AtomicOp::Add => binary(Alu::Add, old, data),
        AtomicOp::Sub => binary(Alu::Sub, old, data),
        AtomicOp::SMin => binary(Alu::SMin, old, data),
        AtomicOp::UMin => binary(Alu::UMin, old, data),
        AtomicOp::SMax => binary(Alu::SMax, old, data),
        AtomicOp::UMax => binary(Alu::UMax, old, data),
        AtomicOp::And => old & data,
        AtomicOp::Or => old | data,
        AtomicOp::Xor => old ^ data,
        AtomicOp::Inc if old >= data => 0,
        AtomicOp::Inc => old + 1,
        AtomicOp::Dec if old == 0 || old > data => data,
        AtomicOp::Dec => old - 1,
        AtomicOp::FAdd => binary(Alu::FAdd, old, data),
        AtomicOp::FMin => data_if(old_is_nan() || binary(Alu::FLt, data, old) != 0),
        AtomicOp::FMax => data_if(old_is_nan() || binary(Alu::FLt, old, data) != 0),
    }
}
