//! Lane-wise operations.

use cranelift_entity::EntityRef;
use wave_ir::Alu::{self, *};
use wave_ir::Type::{B32, B64, Bool};
use wave_ir::{Function, Op, Value};

use super::Emitter;
use super::text::{Reg, make, put};

/// For each value, whether something may tell one NaN in it from another.
pub(super) fn read_as_bits(function: &Function) -> Vec<bool> {
    let mut is_read = vec![false; function.values().len()];
    for user in function.values().rev() {
        let sees_bits = match function[user].op {
            Op::Alu(FNeg | FAbs) => is_read[user.index()],
            Op::Alu(FAdd | FSub | FMul | FDiv | Fma | Sqrt | FEq | FLt | FLe | FUnordered) => false,
            Op::Alu(FMin | FMax | Rcp | Rsq | SqrtApprox | Floor | Ceil | Trunc | RoundEven) => {
                false
            }
            _ => true,
        };
        function[user].args.iter().for_each(|arg| is_read[arg.index()] |= sees_bits);
    }
    is_read
}

/// The instruction that does `op` alone, with `#` for the width of its operands.
fn instruction(op: Alu) -> Option<&'static str> {
    Some(match op {
        Add => "add.u#",
        Sub => "sub.u#",
        Mul => "mul.lo.u#",
        MulHiU => "mul.hi.u32",
        MulHiS => "mul.hi.s32",
        UMin => "min.u#",
        UMax => "max.u#",
        SMin => "min.s#",
        SMax => "max.s#",
        Popcount => "popc.b#",
        Clz => "clz.b#",
        BitReverse => "brev.b#",
        Eq => "setp.eq.u#",
        ULt => "setp.lt.u#",
        SLt => "setp.lt.s#",
        Zext => "cvt.u64.u32",
        Sext => "cvt.s64.s32",
        Lo => "cvt.u32.u64",
        // A stated rounding mode keeps the assembler from fusing operations.
        FAdd => "add.rn.f#",
        FSub => "sub.rn.f#",
        FMul => "mul.rn.f#",
        FDiv => "div.rn.f#",
        Fma => "fma.rn.f#",
        Sqrt => "sqrt.rn.f#",
        Floor => "cvt.rmi.f#.f#",
        Ceil => "cvt.rpi.f#.f#",
        Trunc => "cvt.rzi.f#.f#",
        RoundEven => "cvt.rni.f#.f#",
        FEq => "setp.eq.f#",
        FLt => "setp.lt.f#",
        FLe => "setp.le.f#",
        FUnordered => "setp.nan.f#",
        I32ToF32 => "cvt.rn.f32.s32",
        U32ToF32 => "cvt.rn.f32.u32",
        I32ToF64 => "cvt.rn.f64.s32",
        U32ToF64 => "cvt.rn.f64.u32",
        F32ToF64 => "cvt.f64.f32",
        F64ToF32 => "cvt.rn.f32.f64",
        FMin => "min.f#",
        FMax => "max.f#",
        Rcp => "rcp.approx.ftz.f32",
        SqrtApprox => "sqrt.approx.ftz.f32",
        _ => return None,
    })
}

impl Emitter<'_> {
    pub(super) fn alu(&mut self, op: Alu, value: Value, lane: u32) {
        let (args, to) = (&self.function[value].args, self.home(value, lane));
        let operand = |index: usize| self.read(args[index.min(args.len() - 1)], lane);
        let [x, y, z] = [0, 1, 2].map(operand);
        let (ty, bits, kind) = (x.ty, x.ty.bits(), to.kind());
        if let Some(name) = instruction(op) {
            let name = name.replace('#', if ty == B64 { "64" } else { "32" });
            return match args.len() {
                1 => put!(self, "{name} {to}, {x}"),
                2 => put!(self, "{name} {to}, {x}, {y}"),
                _ => put!(self, "{name} {to}, {x}, {y}, {z}"),
            };
        }
        match op {
            And | Or | Xor => put!(self, "{op}.{kind} {to}, {x}, {y}"),
            Shl | Lshr | Ashr => {
                let name = ["shl.b", "shr.u", "shr.s"][op as usize - Shl as usize];
                let count = make!(self, B32, "and.b32", "{y}, {}", bits - 1);
                put!(self, "{name}{bits} {to}, {x}, {count}");
            }
            Ctz => {
                let reversed = make!(self, ty, "brev.{ty}", "{x}");
                put!(self, "clz.{ty} {to}, {reversed}");
            }
            Carry => {
                let sum = make!(self, ty, "add.u{bits}", "{x}, {y}");
                put!(self, "setp.lt.u{bits} {to}, {sum}, {x}");
            }
            Select if x == Reg::TRUE => self.copy(to, y),
            Select => put!(self, "selp.{kind} {to}, {y}, {z}, {x}"),
            Hi => {
                let [_, high] = self.halves(x);
                self.copy(to, high);
            }
            Pack => put!(self, "mov.b64 {to}, {{{x}, {y}}}"),
            // These forms cost nothing, as modifiers of what reads them, but may change a NaN.
            FNeg | FAbs if !self.is_read_as_bits[value.index()] => {
                put!(self, "{}.f{bits} {to}, {x}", if op == FNeg { "neg" } else { "abs" });
            }
            FNeg => put!(self, "xor.{kind} {to}, {x}, {:#x}", 1u64 << (bits - 1)),
            FAbs => put!(self, "and.{kind} {to}, {x}, {:#x}", ty.ones() >> 1),
            FToI32 | FToU32 => {
                put!(self, "cvt.rzi.{}32.f{bits} {to}, {x}", if op == FToI32 { 's' } else { 'u' });
                if ty == B64 {
                    let is_nan = make!(self, Bool, "setp.nan.f64", "{x}, {x}");
                    put!(self, "selp.b32 {to}, 0, {to}, {is_nan}");
                }
            }
            F16ToF32 => {
                put!(self, "cvt.u16.u32 %h0, {x}");
                put!(self, "cvt.f32.f16 {to}, %h0");
            }
            F32ToF16 => {
                put!(self, "cvt.rn.f16.f32 %h0, {x}");
                put!(self, "cvt.u32.u16 {to}, %h0");
            }
            HalfFma => {
                (1..)
                    .zip([x, y, z])
                    .for_each(|(half, word)| put!(self, "cvt.u16.u32 %h{half}, {word}"));
                put!(self, "fma.rn.f16 %h0, %h1, %h2, %h3");
                put!(self, "cvt.u32.u16 {to}, %h0");
            }
            Rsq => self.reciprocal_root(to, x),
            _ => unreachable!("{op} has been expanded"),
        }
    }

    /// The instruction is good to two ulps, and a step of Newton's method makes that one.
    fn reciprocal_root(&mut self, to: Reg, x: Reg) {
        let guess = make!(self, B32, "rsqrt.approx.ftz.f32", "{x}");
        let root = make!(self, B32, "mul.rn.f32", "{x}, {guess}");
        let negative_half = make!(self, B32, "mul.rn.f32", "{guess}, -0.5");
        let error = make!(self, B32, "fma.rn.f32", "{root}, {negative_half}, 0.5");
        let better = make!(self, B32, "fma.rn.f32", "{guess}, {error}, {guess}");
        // That is what becomes of zeroes and infinities.
        let is_nan = make!(self, Bool, "setp.nan.f32", "{better}, {better}");
        put!(self, "selp.b32 {to}, {guess}, {better}, {is_nan}");
    }
}
