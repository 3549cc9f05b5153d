//! The pure, lane-wise operations and their signatures.

use crate::Type::{self, B32, B64, Bool};

crate::named_enum! {
    /// A pure operation that treats each lane alone.
    ///
    /// Its *controlling type* is that of its last operand for `select`, and of its first otherwise. A *primitive*
    /// operation is defined by [`eval`](crate::eval). A *compound* one is defined by its expansion into primitives
    /// ([`passes::expand`](crate::passes::expand)); a GPU may have an instruction for it instead.
    Alu {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        /// Upper half of the unsigned product.
        MulHiU = "umulhi",
        /// Upper half of the signed product.
        MulHiS = "smulhi",
        And = "and",
        Or = "or",
        Xor = "xor",
        /// The count is 32 bits wide, and taken modulo the width, as for all shifts.
        Shl = "shl",
        Lshr = "lshr",
        Ashr = "ashr",
        UMin = "umin",
        UMax = "umax",
        SMin = "smin",
        SMax = "smax",
        Popcount = "popcount",
        /// The width, for zero.
        Clz = "clz",
        /// The width, for zero.
        Ctz = "ctz",
        BitReverse = "bitreverse",
        Eq = "eq",
        ULt = "ult",
        SLt = "slt",
        /// Whether the unsigned sum overflows.
        Carry = "carry",
        /// Condition, value if set, value if clear.
        Select = "select",
        Zext = "zext",
        Sext = "sext",
        Lo = "lo",
        Hi = "hi",
        /// Lower half, upper half.
        Pack = "pack",
        /// Float operations round to nearest even and keep denormals. Which NaN they give is not specified.
        FAdd = "fadd",
        FSub = "fsub",
        FMul = "fmul",
        FDiv = "fdiv",
        Fma = "fma",
        /// Changes the sign bit alone.
        FNeg = "fneg",
        /// Changes the sign bit alone.
        FAbs = "fabs",
        Sqrt = "sqrt",
        Floor = "floor",
        Ceil = "ceil",
        Trunc = "trunc",
        RoundEven = "roundeven",
        FEq = "feq",
        FLt = "flt",
        FLe = "fle",
        /// Whether either operand is a NaN.
        FUnordered = "funordered",
        /// Truncates and saturates; a NaN gives 0.
        FToI32 = "ftoi32",
        /// Truncates and saturates; a NaN gives 0.
        FToU32 = "ftou32",
        I32ToF32 = "i32tof32",
        U32ToF32 = "u32tof32",
        I32ToF64 = "i32tof64",
        U32ToF64 = "u32tof64",
        F32ToF64 = "f32tof64",
        F64ToF32 = "f64tof32",
        /// Reads the lower 16 bits.
        F16ToF32 = "f16tof32",
        /// Clears the upper 16 bits.
        F32ToF16 = "f32tof16",
        /// Compound. A NaN loses to a number, and -0 is less than +0.
        FMin = "fmin",
        /// Compound. A NaN loses to a number, and -0 is less than +0.
        FMax = "fmax",
        /// Compound. Multiplies by two to the power of a signed 32-bit operand, rounding once.
        Ldexp = "ldexp",
        /// Compound. A fused multiply-add of the `f16` values in the operands' lower halves.
        HalfFma = "hfma",
        /// Compound. Within one ulp, with denormals flushed, like the next four.
        Rcp = "rcp",
        /// Compound.
        Rsq = "rsq",
        /// Compound.
        SqrtApprox = "sqrtapprox",
        /// Compound.
        Exp2 = "exp2",
        /// Compound.
        Log2 = "log2",
        /// Compound. The operand counts whole turns.
        Sin = "sin",
        /// Compound. The operand counts whole turns.
        Cos = "cos",
    }
}

impl Alu {
    /// How many primitive operations there are. They come first.
    pub const PRIMITIVES: usize = Alu::FMin as usize;

    /// Operand types and result type under the controlling type `ty`, or `None` if the operation has no such form.
    pub const fn signature(self, ty: Type) -> Option<(&'static [Type], Type)> {
        use Alu::*;
        let same: &'static [Type] = match ty {
            Bool => &[Bool; 3],
            B32 => &[B32; 3],
            B64 => &[B64; 3],
        };
        let (one, two) = (same.split_at(1).0, same.split_at(2).0);
        Some(match (self, ty) {
            (And | Or | Xor, _) => (two, ty),
            (_, Bool) => return None,
            (Select, B32) => (&[Bool, B32, B32], B32),
            (Select, B64) => (&[Bool, B64, B64], B64),
            (
                Add | Sub | Mul | UMin | UMax | SMin | SMax | FAdd | FSub | FMul | FDiv | FMin
                | FMax,
                _,
            ) => (two, ty),
            (Shl | Lshr | Ashr | Ldexp, B32) | (MulHiU | MulHiS, B32) => (two, B32),
            (Shl | Lshr | Ashr | Ldexp, B64) => (&[B64, B32], B64),
            (BitReverse | FNeg | FAbs | Sqrt | Floor | Ceil | Trunc | RoundEven, _) => (one, ty),
            (Popcount | Clz | Ctz | FToI32 | FToU32, _) | (Lo | Hi | F64ToF32, B64) => (one, B32),
            (Eq | ULt | SLt | Carry | FEq | FLt | FLe | FUnordered, _) => (two, Bool),
            (Fma, _) | (HalfFma, B32) => (same, ty),
            (Zext | Sext | I32ToF64 | U32ToF64 | F32ToF64, B32) => (one, B64),
            (Pack, B32) => (two, B64),
            (I32ToF32 | U32ToF32 | F16ToF32 | F32ToF16, B32) => (one, B32),
            (Rcp | Rsq | SqrtApprox | Exp2 | Log2 | Sin | Cos, B32) => (one, B32),
            _ => return None,
        })
    }

    /// Which operand has the controlling type.
    pub const fn controlling_operand(self) -> usize {
        if matches!(self, Alu::Select) { 2 } else { 0 }
    }

    /// Whether the operation is defined by an expansion rather than by [`eval`](crate::eval).
    pub const fn is_compound(self) -> bool {
        self as usize >= Alu::PRIMITIVES
    }

    /// Whether the first two operands may change places.
    pub const fn is_commutative(self) -> bool {
        use Alu::*;
        matches!(
            self,
            Add | Mul | MulHiU | MulHiS | And | Or | Xor | UMin | UMax | SMin | SMax | Eq | Carry
        ) || matches!(self, FAdd | FMul | Fma | FEq | FUnordered | FMin | FMax)
    }
}
