//! The primitive operations in LLVM, on scalars or on vectors alike.

use wave_ir::{Alu, AtomicOp};

use super::text::{Element, I1, Operand, Text};

impl Text {
    /// `op` on operands with equally many lanes; a condition may also be scalar. Floats stay floats until used as bits.
    pub(super) fn alu(&mut self, op: Alu, args: &[Operand]) -> Operand {
        match op {
            Alu::Select => {
                let (x, y) = if args[1].ty == args[2].ty {
                    (args[1], args[2])
                } else {
                    (self.float(args[1]), self.float(args[2]))
                };
                self.select(args[0], x, y)
            }
            Alu::I32ToF32 | Alu::U32ToF32 | Alu::I32ToF64 | Alu::U32ToF64 => {
                let (x, bits) = (self.int(args[0]), if op <= Alu::U32ToF32 { 32 } else { 64 });
                let cast =
                    if matches!(op, Alu::I32ToF32 | Alu::I32ToF64) { "sitofp" } else { "uitofp" };
                self.cast(cast, x, x.ty.of(Element::Float(bits)))
            }
            Alu::F16ToF32 => {
                let bits = self.resize(args[0], 16);
                let half = self.float(bits);
                self.cast("fpext", half, half.ty.of(Element::Float(32)))
            }
            _ => {
                let is_float = op >= Alu::FAdd;
                let args: Vec<_> = args
                    .iter()
                    .map(|&arg| if is_float { self.float(arg) } else { self.int(arg) })
                    .collect();
                if is_float {
                    self.float_alu(op, &args)
                } else {
                    self.integer_alu(op, args[0], args[args.len() - 1])
                }
            }
        }
    }

    fn integer_alu(&mut self, op: Alu, x: Operand, y: Operand) -> Operand {
        let wide = x.ty.of(Element::Int(64));
        match op {
            Alu::Shl | Alu::Lshr | Alu::Ashr => {
                let count = match y.constant() {
                    Some(count) => y.ty.constant(count & i64::from(x.ty.bits() - 1)),
                    None => self.with_constant("and", y, x.ty.bits() - 1),
                };
                let count = self.resize(count, x.ty.bits());
                self.binary(op.name(), x, count)
            }
            Alu::MulHiU | Alu::MulHiS => {
                let [x, y] = [x, y].map(|factor| {
                    self.cast(if op == Alu::MulHiS { "sext" } else { "zext" }, factor, wide)
                });
                let product = self.binary("mul", x, y);
                self.integer_alu(Alu::Hi, product, product)
            }
            Alu::UMin | Alu::UMax | Alu::SMin | Alu::SMax => self.elementwise(op.name(), &[x, y]),
            Alu::BitReverse => self.elementwise(op.name(), &[x]),
            Alu::Popcount | Alu::Clz | Alu::Ctz => {
                let count = match op {
                    Alu::Popcount => self.elementwise("ctpop", &[x]),
                    _ => self.elementwise(
                        if op == Alu::Clz { "ctlz" } else { "cttz" },
                        &[x, I1.constant(0)],
                    ),
                };
                self.resize(count, 32)
            }
            Alu::Eq | Alu::ULt | Alu::SLt => self.compare(&format!("icmp {op}"), x, y),
            Alu::Carry => {
                let sum = self.binary("add", x, y);
                self.compare("icmp ult", sum, x)
            }
            Alu::Zext | Alu::Sext => self.cast(op.name(), x, wide),
            Alu::Lo | Alu::Hi => {
                let shifted = self.with_constant("lshr", x, if op == Alu::Hi { 32 } else { 0 });
                self.resize(shifted, 32)
            }
            Alu::Pack => {
                let [low, high] = [x, y].map(|half| self.resize(half, 64));
                let high = self.with_constant("shl", high, 32);
                self.binary("or", low, high)
            }
            // The rest have LLVM's names.
            _ => self.binary(op.name(), x, y),
        }
    }

    fn float_alu(&mut self, op: Alu, args: &[Operand]) -> Operand {
        let (x, y) = (args[0], args[args.len() - 1]);
        match op {
            Alu::FAdd | Alu::FSub | Alu::FMul | Alu::FDiv => self.binary(op.name(), x, y),
            Alu::FNeg => self.value(x.ty, format_args!("fneg {x}")),
            Alu::FEq => self.compare("fcmp oeq", x, y),
            Alu::FLt => self.compare("fcmp olt", x, y),
            Alu::FLe => self.compare("fcmp ole", x, y),
            Alu::FUnordered => self.compare("fcmp uno", x, y),
            Alu::FToI32 | Alu::FToU32 => self.saturating_conversion(op == Alu::FToI32, x),
            Alu::F32ToF64 => self.cast("fpext", x, x.ty.of(Element::Float(64))),
            Alu::F64ToF32 => self.cast("fptrunc", x, x.ty.of(Element::Float(32))),
            Alu::F32ToF16 => {
                let half = self.cast("fptrunc", x, x.ty.of(Element::Float(16)));
                self.resize(half, 32)
            }
            // The rest have the names of LLVM's intrinsics.
            _ => self.elementwise(op.name(), args),
        }
    }

    /// LLVM has an intrinsic for this, but older versions do it lane by lane.
    fn saturating_conversion(&mut self, signed: bool, x: Operand) -> Operand {
        let ty = x.ty.of(Element::Int(32));
        let (least, most) =
            if signed { (i64::from(i32::MIN), i64::from(i32::MAX)) } else { (0, u32::MAX.into()) };
        let mut result = self.cast(if signed { "fptosi" } else { "fptoui" }, x, ty);
        let cases = [("fcmp oge", most + 1, most), ("fcmp ule", least, least), ("fcmp uno", 0, 0)];
        for &(predicate, bound, value) in &cases[..if signed { 3 } else { 2 }] {
            let bits = if x.ty.bits() == 64 {
                (bound as f64).to_bits()
            } else {
                (bound as f32).to_bits().into()
            };
            let bound = self.float(x.ty.of(Element::Int(x.ty.bits())).constant(bits));
            let applies = self.compare(predicate, x, bound);
            result = self.select(applies, ty.constant(value), result);
        }
        result
    }

    /// What an atomic operation leaves in memory that held `old`; see [`wave_ir::eval_atomic`].
    pub(super) fn atomic_update(
        &mut self,
        op: AtomicOp,
        old: Operand,
        data: Operand,
        expected: Operand,
    ) -> Operand {
        let (takes_data, otherwise) = match op {
            AtomicOp::Swap => return data,
            AtomicOp::CompareSwap => (self.compare("icmp eq", old, expected), old),
            AtomicOp::Inc => {
                let (wraps, next) =
                    (self.compare("icmp uge", old, data), self.with_constant("add", old, 1));
                return self.select(wraps, old.ty.constant(0), next);
            }
            AtomicOp::Dec => {
                let next = self.with_constant("add", old, -1);
                (self.compare("icmp uge", next, data), next)
            }
            AtomicOp::FMin | AtomicOp::FMax => {
                let is_better = self
                    .alu(Alu::FLt, &if op == AtomicOp::FMin { [data, old] } else { [old, data] });
                let is_nan = self.alu(Alu::FUnordered, &[old, old]);
                (self.binary("or", is_better, is_nan), old)
            }
            _ => {
                let result = self.alu(
                    Alu::from_name(op.name()).expect("the rest have the names of operations"),
                    &[old, data],
                );
                return self.int(result);
            }
        };
        self.select(takes_data, data, otherwise)
    }
}
