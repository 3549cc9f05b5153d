//! Gets at a value in the form that its user needs, wherever it is kept.

use std::mem::offset_of;

use wave_ir::{Alu, Input, Op, Segment, Type, Value};

use super::text::{I32, I64, INVARIANT, Operand, PTR, Ty};
use super::{Emitter, FRAME, GROUP, KERNARG, WAVE};
use crate::dispatch::Segments;
use crate::group::Group;
use crate::jit::plan::{Home, Place};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum View {
    /// The value in the slice's first lane.
    First,
    /// The value in each lane of the slice.
    Vector,
    /// A mask as an integer with a bit for each lane of the slice.
    SliceBits,
    /// A mask as an integer with a bit for each lane of the wave.
    WaveBits,
}

impl Emitter<'_> {
    /// Whether `value` is computed as a scalar, for the slice's first lane.
    pub(super) fn is_scalar(&self, value: Value) -> bool {
        self.facts.strides.of(value).is_some()
    }

    fn scalar_type(&self, value: Value) -> Ty {
        Ty::int(self.function[value].ty.bits())
    }

    /// The type in which a slice computes `value`.
    pub(super) fn slice_type(&self, value: Value) -> Ty {
        match self.function[value].ty {
            _ if self.is_scalar(value) => self.scalar_type(value),
            Type::Bool => self.mask_type(),
            _ => self.scalar_type(value).times(self.lanes),
        }
    }

    /// The type of the variable for a uniform value or a mask.
    fn variable_type(&self, value: Value) -> Ty {
        if self.function[value].varying {
            Ty::int(self.function.wave_size())
        } else {
            self.scalar_type(value)
        }
    }

    /// Forgets what was worked out since `mark`, which does not dominate what comes next.
    pub(super) fn forget_since(&mut self, mark: usize) {
        for key in self.known_order.drain(mark..) {
            self.known.remove(&key);
        }
    }

    pub(super) fn view(
        &mut self,
        value: Value,
        view: View,
        make: impl FnOnce(&mut Self) -> Operand,
    ) -> Operand {
        if let Some(&known) = self.known.get(&(value, view)) {
            return known;
        }
        let made = make(self);
        self.known.insert((value, view), made);
        self.known_order.push((value, view));
        made
    }

    /// `value` as a slice computes it.
    pub(super) fn natural(&mut self, value: Value) -> Operand {
        if self.is_scalar(value) { self.first(value) } else { self.vector(value) }
    }

    pub(super) fn first(&mut self, value: Value) -> Operand {
        self.view(value, View::First, |this| {
            let inst = &this.function[value];
            if !this.is_scalar(value)
                && inst.ty != Type::Bool
                && this.facts.home(value) != Home::Floating
            {
                let vector = this.vector(value);
                return this.text.lane(vector, 0);
            }
            match (this.in_slice.get(&value), this.facts.home(value)) {
                (Some(&computed), _) if this.is_scalar(value) => computed,
                (_, Home::Floating) => this.compute_as(value, true),
                _ if !inst.varying => this.variable(value),
                _ if inst.ty == Type::Bool => {
                    let bits = this.slice_bits(value);
                    this.text.resize(bits, 1)
                }
                _ => this.load_lanes(value, 1),
            }
        })
    }

    pub(super) fn vector(&mut self, value: Value) -> Operand {
        self.view(value, View::Vector, |this| {
            let is_stored =
                this.storage.places.contains_key(&value) && !this.in_slice.contains_key(&value);
            if is_stored {
                return this.load_lanes(value, this.lanes);
            }
            if let Some(stride) = this.facts.strides.of(value) {
                let first = this.first(value);
                if this.function[value].ty == Type::Bool {
                    return this.flags_to_mask(first);
                }
                let first = if stride == 0 { first } else { this.text.int(first) };
                let same = this.text.splat(first, this.lanes);
                return if stride == 0 {
                    same
                } else {
                    this.text.binary("add", same, same.ty.ramp(stride))
                };
            }
            if this.facts.home(value) == Home::Floating {
                return this.compute(value);
            }
            this.in_slice.get(&value).copied().unwrap_or_else(|| {
                let bits = this.slice_bits(value);
                this.bits_to_mask(bits)
            })
        })
    }

    fn variable_pointer(&mut self, value: Value) -> Operand {
        let ty = self.variable_type(value);
        *self.variables.entry(value).or_insert_with(|| self.text.alloca(ty, 8))
    }

    pub(super) fn variable(&mut self, value: Value) -> Operand {
        let pointer = self.variable_pointer(value);
        self.text.load(self.variable_type(value), pointer)
    }

    pub(super) fn set_variable(&mut self, value: Value, to: Operand) {
        let (pointer, to) = (self.variable_pointer(value), self.text.int(to));
        self.text.store(to, pointer);
    }

    /// Copies a variable to the frame, if it has to survive a pause.
    pub(super) fn save_variable(&mut self, value: Value) {
        if let Some(&offset) = self.storage.saved.get(&value) {
            let (current, pointer) = (self.variable(value), self.text.offset(FRAME, offset));
            self.text.store(current, pointer);
        }
    }

    pub(super) fn restore_variable(&mut self, value: Value) {
        let pointer = self.text.offset(FRAME, self.storage.saved[&value]);
        let saved = self.text.load(self.variable_type(value), pointer);
        self.set_variable(value, saved);
    }

    /// The address of lane `lane`, or of several, in the array that holds `value`.
    pub(super) fn lane_pointer(&mut self, value: Value, lane: Operand) -> Operand {
        let array = match self.storage.places[&value] {
            Place::Stack(number) => self.stack_arrays[number as usize],
            Place::Frame(offset) => self.text.offset(FRAME, offset),
        };
        self.text.element(self.scalar_type(value), array, lane)
    }

    fn load_lanes(&mut self, value: Value, lanes: u32) -> Operand {
        let pointer = self.lane_pointer(value, self.first_lane);
        self.text.load(self.scalar_type(value).times(lanes), pointer)
    }

    pub(super) fn store_lanes(&mut self, value: Value, vector: Operand) {
        let pointer = self.lane_pointer(value, self.first_lane);
        self.text.store(vector, pointer);
    }

    /// Keeps the slice's part of `value`, if other code needs it. A mask's variable starts the loop as 0.
    pub(super) fn export(&mut self, value: Value) {
        let inst = &self.function[value];
        if !self.storage.escapes(value) {
        } else if !inst.varying {
            let first = self.first(value);
            self.set_variable(value, first);
        } else if inst.ty == Type::Bool {
            let (earlier, bits) = (self.variable(value), self.slice_bits(value));
            let [bits, count] =
                [bits, self.first_lane].map(|narrow| self.text.resize(narrow, earlier.ty.bits()));
            let placed = self.text.binary("shl", bits, count);
            let all = self.text.binary("or", earlier, placed);
            self.set_variable(value, all);
        } else {
            let vector = self.vector(value);
            self.store_lanes(value, vector);
        }
    }

    pub(super) fn clear_mask(&mut self, mask: Value) {
        self.set_variable(mask, self.variable_type(mask).constant(0));
    }

    /// A field of the group, which does not change during a round.
    pub(super) fn group_field(&mut self, ty: Ty, offset: usize) -> Operand {
        let pointer = self.text.offset(GROUP, offset as u64);
        self.text.value(ty, format_args!("load {ty}, {pointer}{INVARIANT}"))
    }

    /// An element of one of the arrays in the group's [`Segments`].
    fn segment(&mut self, ty: Ty, array: usize, segment: Segment) -> Operand {
        self.group_field(ty, offset_of!(Group, segments) + array + 8 * segment as usize)
    }

    /// Computes a pure, lane-wise value for the slice.
    pub(super) fn compute(&mut self, value: Value) -> Operand {
        self.compute_as(value, self.is_scalar(value))
    }

    /// Computes a pure, lane-wise value for the slice's first lane, or for all its lanes.
    fn compute_as(&mut self, value: Value, is_scalar: bool) -> Operand {
        let (inst, ty) = (&self.function[value], self.scalar_type(value));
        match inst.op {
            Op::Const(bits) => ty.constant(bits),
            Op::Input(Input::LaneId) => self.first_lane,
            Op::Input(Input::WaveId) => WAVE,
            Op::Input(Input::WorkgroupId(axis)) => {
                self.group_field(I32, offset_of!(Group, id) + 4 * axis as usize)
            }
            Op::Input(Input::Address(segment)) => {
                self.segment(I64, offset_of!(Segments, addresses), segment)
            }
            Op::Fixed(segment, offset, width) => {
                let start = if segment == Segment::Kernarg {
                    KERNARG
                } else {
                    self.segment(PTR, offset_of!(Segments, contents), segment)
                };
                let (pointer, stored) =
                    (self.text.offset(start, offset), Ty::int(8 * width.bytes()));
                let loaded = self
                    .text
                    .value(stored, format_args!("load {stored}, {pointer}, align 1{INVARIANT}"));
                self.text.resize(loaded, ty.bits())
            }
            Op::LaneBit => {
                let bits = self.first(inst.args[0]);
                let bits = self.slice_of(bits);
                self.bits_to_mask(bits)
            }
            Op::Alu(op) => {
                let operand = |(position, &arg): (usize, &Value)| match (op, position) {
                    _ if is_scalar => self.first(arg),
                    (Alu::Select, 0) => self.condition(arg),
                    _ => self.vector(arg),
                };
                let args: Vec<_> = inst.args.iter().enumerate().map(operand).collect();
                let result = self.text.alu(op, &args);
                if inst.ty == Type::Bool && !is_scalar {
                    self.flags_to_mask(result)
                } else {
                    result
                }
            }
            Op::Undef => ty.constant(0),
            op => unreachable!("`{op}` is not computed lane by lane, or should have been removed"),
        }
    }
}
