//! How aligned and how large each value can be. NVIDIA's GPUs fault at a misaligned address or one past the end of shared
//! memory, and AMD's do not, so an access is tested as it runs unless this shows that there is no need.

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};
use wave_ir::{Alu, Function, Input, Op, Segment, Space, Value};

/// The most bytes that one instruction moves, and so the most alignment that matters.
pub(crate) const WIDEST: u32 = 16;

pub(crate) struct Numbers {
    /// How many of its lowest bits are clear.
    zeros: Vec<u32>,
    largest: Vec<u64>,
}

impl Numbers {
    /// `promises` gives the clear bits of some arguments, by their offsets.
    pub(crate) fn new(function: &Function, promises: &FxHashMap<u16, u8>) -> Numbers {
        let zeros = vec![WIDEST.ilog2(); function.values().len()];
        let mut this = Numbers { zeros, largest: Vec::new() };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in function.values() {
                let zeros = this.infer_zeros(function, value, promises);
                let zeros = zeros.max(function[value].ones.trailing_zeros());
                changed |= zeros < this.zeros[value.index()];
                this.zeros[value.index()] = zeros.min(this.zeros[value.index()]);
            }
        }
        for value in function.values() {
            let bound = this.infer_largest(function, value);
            let bound = bound.filter(|&bound| bound <= function[value].ones);
            this.largest.push(bound.unwrap_or(function[value].ones));
        }
        this
    }

    /// A power of two, up to [`WIDEST`], that divides `value`.
    pub(crate) fn alignment(&self, value: Value) -> u32 {
        1 << self.zeros[value.index()]
    }

    pub(crate) fn largest(&self, value: Value) -> u64 {
        self.largest[value.index()]
    }

    fn infer_zeros(&self, function: &Function, value: Value, promises: &FxHashMap<u16, u8>) -> u32 {
        use Alu::*;
        let inst = &function[value];
        let operands = inst.args.iter().map(|arg| self.zeros[arg.index()]);
        let first = operands.clone().next().unwrap_or(0);
        match inst.op {
            Op::Fixed(Segment::Kernarg, offset, _) => {
                promises.get(&offset).map_or(0, |&n| n.into())
            }
            Op::Input(Input::Address(_)) => WIDEST.ilog2(),
            Op::Phi | Op::Alu(Add | Sub | Or | Xor | UMin | UMax | SMin | SMax) => {
                operands.min().unwrap_or(0)
            }
            Op::Alu(Select) => operands.skip(1).min().unwrap_or(0),
            Op::Alu(And) => operands.max().unwrap_or(0),
            Op::Alu(Mul) => operands.sum(),
            Op::Alu(Shl) => {
                first + function.constant(inst.args[1]).map_or(0, |n| n as u32 % inst.ty.bits())
            }
            Op::Alu(Zext | Sext | Lo | Pack) | Op::ReadLane | Op::Shuffle => first,
            _ => 0,
        }
    }

    fn infer_largest(&self, function: &Function, value: Value) -> Option<u64> {
        let inst = &function[value];
        let Op::Alu(op) = inst.op else { return None };
        let operand = |index: usize| self.largest(inst.args[index]);
        let count = || Some(function.constant(inst.args[1])? as u32 % inst.ty.bits());
        match op {
            Alu::Add | Alu::Or | Alu::Xor => operand(0).checked_add(operand(1)),
            Alu::Mul => operand(0).checked_mul(operand(1)),
            Alu::Shl => operand(0).checked_mul(1 << count()?),
            Alu::Lshr => Some(operand(0) >> count()?),
            Alu::And | Alu::UMin => Some(operand(0).min(operand(1))),
            Alu::Select => Some(operand(1).max(operand(2))),
            Alu::Zext | Alu::Lo => Some(operand(0)),
            _ => None,
        }
    }
}

/// The offsets of the arguments to which global addresses add their indices.
pub(crate) fn pointer_arguments(function: &Function) -> Vec<u16> {
    let is_global =
        |&value: &Value| function[value].op.access().is_some_and(|it| it.space == Space::Global);
    let mut pending: Vec<_> =
        function.values().filter(is_global).map(|access| function[access].args[1]).collect();
    let (mut seen, mut offsets) = (FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        let args = &function[value].args;
        match function[value].op {
            _ if !seen.insert(value) => {}
            Op::Fixed(Segment::Kernarg, offset, _) => offsets.push(offset),
            Op::Phi | Op::Alu(Alu::Add) => pending.extend(args),
            Op::Alu(Alu::Select) => pending.extend(&args[1..]),
            Op::Alu(Alu::Sub | Alu::Pack | Alu::Lo | Alu::And) => pending.push(args[0]),
            _ => {}
        }
    }
    offsets.sort_unstable();
    offsets.dedup();
    offsets
}
