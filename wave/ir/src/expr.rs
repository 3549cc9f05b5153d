//! Values of a function in the making, as handles that read like arithmetic.

use smallvec::SmallVec;

use crate::{Alu, Block, Builder, Inst, Op, Type, Value};

/// A value in a [`Builder`]. Operators and methods add instructions at the builder's cursor.
///
/// The operators are those of unsigned integers; float arithmetic has methods of its own.
#[derive(Clone, Copy)]
pub struct Expr<'b> {
    pub(crate) builder: &'b Builder,
    pub(crate) value: Value,
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// An [`Expr`], or a number that becomes a constant of whichever type is needed.
pub trait Operand<'b>: Copy {
    /// The operand as a value of type `ty`.
    fn into_expr(self, builder: &'b Builder, ty: Type) -> Expr<'b>;
}

impl<'b> Operand<'b> for Expr<'b> {
    fn into_expr(self, _: &'b Builder, _: Type) -> Expr<'b> {
        self
    }
}

macro_rules! integer_operands {
    ($($integer:ty),*) => {$(
        impl<'b> Operand<'b> for $integer {
            fn into_expr(self, builder: &'b Builder, ty: Type) -> Expr<'b> {
                builder.constant(ty, self as u64)
            }
        }
    )*};
}
integer_operands!(i32, u32, i64, u64);

impl<'b> Operand<'b> for f64 {
    fn into_expr(self, builder: &'b Builder, ty: Type) -> Expr<'b> {
        builder.constant(
            ty,
            if ty == Type::B64 { self.to_bits() } else { (self as f32).to_bits().into() },
        )
    }
}

/// Looking at a value.
impl<'b> Expr<'b> {
    fn read<T>(self, field: impl FnOnce(&Inst) -> T) -> T {
        field(&self.builder.draft.borrow().insts[self.value].inst)
    }

    /// The builder that it belongs to.
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// Its number.
    pub fn value(self) -> Value {
        self.value
    }

    /// The operation that gives it.
    pub fn op(self) -> Op {
        self.read(|inst| inst.op)
    }

    /// Its type.
    pub fn ty(self) -> Type {
        self.read(|inst| inst.ty)
    }

    /// Where it is computed.
    pub fn block(self) -> Block {
        self.read(|inst| inst.block)
    }

    /// Whether it is known to be the same in every lane.
    pub fn is_uniform(self) -> bool {
        self.read(|inst| !inst.varying)
    }

    /// The bits that may be set.
    pub fn ones(self) -> u64 {
        self.read(|inst| inst.ones)
    }

    /// Its bits, if it is a constant.
    pub fn constant(self) -> Option<u64> {
        self.read(|inst| if let Op::Const(bits) = inst.op { Some(bits) } else { None })
    }

    /// Its bits, if it is a constant or may be taken for one.
    pub(crate) fn known(self) -> Option<u64> {
        if self.op() == Op::Undef { Some(0) } else { self.constant() }
    }

    /// Its operands.
    pub fn args(self) -> SmallVec<[Expr<'b>; 4]> {
        self.read(|inst| inst.args.iter().map(|&arg| self.builder.get(arg)).collect())
    }

    /// Its operands, if it is the result of `op`.
    pub fn operands_of<const N: usize>(self, op: impl Into<Op>) -> Option<[Expr<'b>; N]> {
        self.read(|inst| {
            (inst.op == op.into()).then(|| std::array::from_fn(|i| self.builder.get(inst.args[i])))
        })
    }

    /// `(x, c)` if it is `op(x, c)` with a constant `c`.
    pub fn with_constant(self, op: Alu) -> Option<(Expr<'b>, u64)> {
        let [x, c] = self.operands_of(op)?;
        Some((x, c.constant()?))
    }
}

impl From<Alu> for Op {
    fn from(op: Alu) -> Op {
        Op::Alu(op)
    }
}

macro_rules! unary_methods {
    ($($method:ident $op:ident),*) => {$(
        #[doc = concat!("See [`Alu::", stringify!($op), "`].")]
        pub fn $method(self) -> Expr<'b> {
            self.unary(Alu::$op)
        }
    )*};
}

macro_rules! binary_methods {
    ($($method:ident $op:ident),*) => {$(
        #[doc = concat!("See [`Alu::", stringify!($op), "`].")]
        pub fn $method(self, other: impl Operand<'b>) -> Expr<'b> {
            self.binary(Alu::$op, other)
        }
    )*};
}

/// Computing with a value.
impl<'b> Expr<'b> {
    unary_methods!(zext Zext, sext Sext, lo Lo, hi Hi, fneg FNeg, fabs FAbs, popcount Popcount);
    binary_methods!(umin UMin, umax UMax, smin SMin, smax SMax, ashr Ashr, equals Eq, ult ULt, slt SLt, carry Carry);
    binary_methods!(fadd FAdd, fsub FSub, fmul FMul, fdiv FDiv, fmin FMin, fmax FMax, feq FEq, flt FLt, fle FLe);
    binary_methods!(pack Pack, ldexp Ldexp);

    /// `operand` as a value of the same type as this one.
    pub fn like(self, operand: impl Operand<'b>) -> Expr<'b> {
        operand.into_expr(self.builder, self.ty())
    }

    /// An operation on this value alone.
    pub fn unary(self, op: Alu) -> Expr<'b> {
        self.builder.alu(op, &[self])
    }

    /// An operation on this value and another.
    pub fn binary(self, op: Alu, other: impl Operand<'b>) -> Expr<'b> {
        let ty = if matches!(op, Alu::Shl | Alu::Lshr | Alu::Ashr | Alu::Ldexp) {
            Type::B32
        } else {
            self.ty()
        };
        self.builder.alu(op, &[self, other.into_expr(self.builder, ty)])
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Operand<'b>, addend: impl Operand<'b>) -> Expr<'b> {
        self.builder.alu(Alu::Fma, &[self, self.like(factor), self.like(addend)])
    }

    /// Whether it is a NaN.
    pub fn is_nan(self) -> Expr<'b> {
        self.binary(Alu::FUnordered, self)
    }

    /// Whether any bit is set.
    pub fn is_nonzero(self) -> Expr<'b> {
        !self.equals(0)
    }

    /// `if_set` where this condition holds, else `if_clear`.
    pub fn select(self, if_set: Expr<'b>, if_clear: impl Operand<'b>) -> Expr<'b> {
        let if_clear = if_set.like(if_clear);
        if if_set.ty() == Type::Bool {
            return (self & if_set) | (!self & if_clear);
        }
        self.builder.alu(Alu::Select, &[self, if_set, if_clear])
    }

    /// This value, but `other` where `condition` holds.
    pub fn unless(self, condition: Expr<'b>, other: impl Operand<'b>) -> Expr<'b> {
        condition.select(self.like(other), self)
    }

    /// This condition as a 32-bit 1 or 0.
    pub fn to_bit(self) -> Expr<'b> {
        self.select(self.builder.b32(1), 0)
    }

    /// `width` bits from `offset` up.
    pub fn field(self, offset: u32, width: u32) -> Expr<'b> {
        (self >> offset) & (u64::MAX >> (64 - width))
    }

    /// The lowest `width` bits, with the highest of them repeated above.
    pub fn sign_extend(self, width: u32) -> Expr<'b> {
        let spare = self.ty().bits() - width;
        (self << spare).ashr(spare)
    }

    /// The sign bit alone, in place.
    pub fn sign(self) -> Expr<'b> {
        self & (1u64 << (self.ty().bits() - 1))
    }

    /// This float, with a denormal turned into a zero of the same sign.
    pub fn flush_denormal(self) -> Expr<'b> {
        let least_normal =
            if self.ty() == Type::B64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        self.unless(self.fabs().flt(least_normal), self.sign())
    }

    /// See [`Op::Merge`]; this is the mask.
    pub fn merge(self, new: Expr<'b>, old: Expr<'b>) -> Expr<'b> {
        self.builder.inst(Op::Merge, new.ty(), &[self, new, old])
    }

    /// See [`Op::Within`].
    pub fn within(self, mask: Expr<'b>) -> Expr<'b> {
        self.builder.inst(Op::Within, self.ty(), &[mask, self])
    }

    /// See [`Op::Ballot`].
    pub fn ballot(self) -> Expr<'b> {
        self.builder.inst(Op::Ballot, self.builder.ballot_type(), &[self])
    }

    /// See [`Op::LaneBit`].
    pub fn lane_bit(self) -> Expr<'b> {
        self.builder.inst(Op::LaneBit, Type::Bool, &[self])
    }

    /// See [`Op::Any`].
    pub fn any(self) -> Expr<'b> {
        self.builder.inst(Op::Any, Type::Bool, &[self])
    }

    /// See [`Op::ReadLane`].
    pub fn read_lane(self, lane: impl Operand<'b>) -> Expr<'b> {
        self.builder.inst(Op::ReadLane, self.ty(), &[self, lane.into_expr(self.builder, Type::B32)])
    }

    /// See [`Op::ReadFirst`].
    pub fn read_first(self, mask: Expr<'b>) -> Expr<'b> {
        self.builder.inst(Op::ReadFirst, self.ty(), &[mask, self])
    }

    /// See [`Op::Shuffle`].
    pub fn shuffle(self, lane: Expr<'b>) -> Expr<'b> {
        self.builder.inst(Op::Shuffle, self.ty(), &[self, lane])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> std::ops::$trait<T> for Expr<'b> {
            type Output = Expr<'b>;

            fn $method(self, other: T) -> Expr<'b> {
                self.binary(Alu::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Shl shl Shl, Shr shr Lshr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl<'b> std::ops::Not for Expr<'b> {
    type Output = Expr<'b>;

    fn not(self) -> Expr<'b> {
        self ^ u64::MAX
    }
}
