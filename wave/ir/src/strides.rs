//! How each value changes from one lane to the next, within aligned *slices* of the wave.

use cranelift_entity::EntityRef;

use crate::known_bits::{Known, above, possible_ones, up_to};
use crate::{Alu, Function, Input, Op, Space, Type, Value};

/// In each slice, lane `i` has the first lane's value plus `i * stride`, wrapping at the type's width.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Linear {
    stride: i64,
    /// The bits that may be set in the first lane.
    first: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    /// Nothing has reached it yet.
    Open,
    Linear(Linear),
    Irregular,
}

/// The stride of each value that has one.
pub struct Strides<'f> {
    function: &'f Function,
    lanes: u32,
    patterns: Vec<Pattern>,
    likely: Vec<Option<i64>>,
}

impl<'f> Strides<'f> {
    /// Analyses `function` for slices of `lanes` lanes, a power of two.
    pub fn new(function: &'f Function, lanes: u32) -> Strides<'f> {
        let count = function.values().len();
        let mut this = Strides {
            function,
            lanes,
            patterns: vec![Pattern::Open; count],
            likely: Vec::with_capacity(count),
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in function.values() {
                let pattern = this.infer(value);
                changed |= std::mem::replace(&mut this.patterns[value.index()], pattern) != pattern;
            }
        }
        for value in function.values() {
            let likely = this.of(value).or_else(|| this.guess(value));
            this.likely.push(likely);
        }
        this
    }

    /// How many lanes a slice has.
    pub fn lanes(&self) -> u32 {
        self.lanes
    }

    /// What each lane adds to the one before, if that is always the same.
    pub fn of(&self, value: Value) -> Option<i64> {
        self.linear(value).map(|linear| linear.stride)
    }

    /// The stride that `value` probably has in most slices, such as that of an index before it was clamped.
    pub fn likely(&self, value: Value) -> Option<i64> {
        self.likely[value.index()]
    }

    /// Whether the 32-bit `value` has a stride, and keeps it when it is extended to 64 bits.
    pub fn extends_linearly(&self, value: Value) -> bool {
        // Neighbours that both lie in the lower half of the range cannot be on opposite sides of a wrap.
        let is_small = self.function[value].ones >> 31 == 0;
        self.linear(value).is_some_and(|linear| {
            is_small || self.lane_bits(linear).is_some_and(|bits| bits >> 31 == 0)
        })
    }

    fn linear(&self, value: Value) -> Option<Linear> {
        match self.patterns[value.index()] {
            Pattern::Linear(linear) => Some(linear),
            Pattern::Open => Some(Linear { stride: 0, first: 0 }),
            Pattern::Irregular => None,
        }
    }

    /// The bits in which the lanes of a slice differ, if the first lane has none of them set, so that nothing carries.
    fn lane_bits(&self, linear: Linear) -> Option<u64> {
        let span = u64::try_from(linear.stride).ok()?.checked_mul(u64::from(self.lanes - 1))?;
        Some(up_to(span) & above(linear.stride.trailing_zeros()))
            .filter(|bits| bits & linear.first == 0)
    }

    fn infer(&self, value: Value) -> Pattern {
        let inst = &self.function[value];
        let constant_in_slice = Pattern::Linear(Linear { stride: 0, first: inst.ones });
        match inst.op {
            Op::Undef => Pattern::Open,
            _ if !inst.varying => constant_in_slice,
            Op::Input(Input::LaneId) => {
                Pattern::Linear(Linear { stride: 1, first: inst.ones & !u64::from(self.lanes - 1) })
            }
            Op::Phi => {
                let arriving =
                    inst.args.iter().chain([&value]).map(|arg| self.patterns[arg.index()]);
                arriving.fold(Pattern::Open, |all, next| match (all, next) {
                    (pattern, Pattern::Open) | (Pattern::Open, pattern) => pattern,
                    // Only the alignment is kept, so that loops settle at once.
                    (Pattern::Linear(x), Pattern::Linear(y)) if x.stride == y.stride => {
                        let first = above((x.first | y.first).trailing_zeros()) & inst.ones;
                        Pattern::Linear(Linear { first, ..x })
                    }
                    _ => Pattern::Irregular,
                })
            }
            Op::Load(access)
                if matches!(access.space, Space::Global | Space::Lds)
                    && self.of(inst.args[1]) == Some(0) =>
            {
                constant_in_slice
            }
            Op::Shuffle if self.of(inst.args[1]) == Some(0) => constant_in_slice,
            Op::Alu(op) => self.infer_alu(op, value).map_or(Pattern::Irregular, Pattern::Linear),
            _ => Pattern::Irregular,
        }
    }

    fn infer_alu(&self, op: Alu, value: Value) -> Option<Linear> {
        let (function, inst) = (self.function, &self.function[value]);
        let mut operands = [Linear { stride: 0, first: 0 }; 3];
        let mut known = [Known::default(); 3];
        for (i, &arg) in inst.args.iter().enumerate() {
            operands[i] = self.linear(arg)?;
            known[i] =
                Known { ones: operands[i].first, constant: function.constant(arg).is_some() };
        }
        let [x, y, z] = operands;
        let ty = function[inst.args[0]].ty;
        let constant = inst.args.get(1).and_then(|&arg| function.constant(arg));
        let count = constant.map(|count| count as u32 % ty.bits());
        let [x_ones, y_ones] =
            [0, 1].map(|i| inst.args.get(i).map_or(0, |&arg| function[arg].ones));
        let stride = match op {
            _ if operands.iter().all(|operand| operand.stride == 0) => 0,
            Alu::Add => x.stride.wrapping_add(y.stride),
            Alu::Or | Alu::Xor if x_ones & y_ones == 0 => x.stride.wrapping_add(y.stride),
            Alu::Or | Alu::Xor => {
                let (moving, other_ones) = [(x, y, y_ones), (y, x, x_ones)]
                    .into_iter()
                    .find(|way| way.1.stride == 0)
                    .map(|way| (way.0, way.2))?;
                (self.lane_bits(moving)? & other_ones == 0).then_some(moving.stride)?
            }
            Alu::Sub => x.stride.wrapping_sub(y.stride),
            Alu::Mul => x.stride.wrapping_mul(constant? as i64),
            Alu::Shl => x.stride << count?,
            Alu::And => match (self.lane_bits(x)?, constant?) {
                (bits, mask) if bits & mask == 0 => 0,
                (bits, mask) => (bits & !mask == 0).then_some(x.stride)?,
            },
            Alu::Lshr | Alu::Ashr => {
                match (self.lane_bits(x).filter(|&bits| bits <= ty.ones() >> 1)?, count?) {
                    (bits, count) if bits >> count == 0 => 0,
                    (_, count) => {
                        (x.stride.trailing_zeros() >= count).then_some(x.stride >> count)?
                    }
                }
            }
            Alu::Zext | Alu::Sext | Alu::Pack
                if y.stride == 0 && self.extends_linearly(inst.args[0]) =>
            {
                x.stride
            }
            Alu::Lo => x.stride,
            Alu::Select if y.stride == z.stride => y.stride,
            // A whole slice is on one side of a bound that is aligned to it.
            Alu::ULt | Alu::SLt if y.stride == 0 => {
                let span = up_to(self.lane_bits(x)?);
                (span <= ty.ones() >> 1 && y_ones & span == 0).then_some(0)?
            }
            _ => return None,
        };
        let first = possible_ones(inst.op, inst.ty, function.wave_size(), known) & inst.ones;
        Some(Linear {
            stride: if inst.ty == Type::Bool { 0 } else { inst.ty.signed(stride as u64) },
            first,
        })
    }

    fn guess(&self, value: Value) -> Option<i64> {
        let inst = &self.function[value];
        let operand = |i: usize| self.likely(inst.args[i]);
        let constant = || self.function.constant(inst.args[1]);
        let steeper = |x: Option<i64>, y: Option<i64>| {
            Some(std::cmp::max_by_key(x?, y?, |stride| stride.unsigned_abs()))
        };
        let stride = match inst.op {
            Op::Phi => inst
                .args
                .iter()
                .filter(|&&arg| arg < value)
                .map(|&arg| self.likely(arg))
                .reduce(steeper)??,
            Op::Load(_) => operand(1).filter(|&stride| {
                stride == 0 && inst.op.access().is_some_and(|access| access.space != Space::Private)
            })?,
            Op::Alu(Alu::Add | Alu::Or) => operand(0)?.wrapping_add(operand(1)?),
            Op::Alu(Alu::Sub) => operand(0)?.wrapping_sub(operand(1)?),
            Op::Alu(Alu::Mul) if operand(0)? != 0 || operand(1)? != 0 => {
                operand(0)?.wrapping_mul(constant()? as i64)
            }
            Op::Alu(Alu::Shl) if operand(0)? != 0 => operand(0)? << (constant()? % 64),
            Op::Alu(Alu::Select) => steeper(operand(1), operand(2))?,
            Op::Alu(Alu::And)
                if constant().is_some_and(|mask| mask < u64::from(self.lanes - 1)) =>
            {
                return None;
            }
            Op::Alu(Alu::And | Alu::Xor | Alu::UMin | Alu::UMax | Alu::SMin | Alu::SMax) => {
                steeper(operand(0), operand(1))?
            }
            Op::Alu(Alu::Zext | Alu::Sext | Alu::Lo | Alu::Pack) => operand(0)?,
            // What is left is mostly part of a division, whose result seldom changes between neighbours.
            Op::Alu(_) => inst
                .args
                .iter()
                .all(|&arg| self.likely(arg).is_some() || self.function[arg].ty == Type::Bool)
                .then_some(0)?,
            _ => return None,
        };
        Some(inst.ty.signed(stride as u64))
    }
}
