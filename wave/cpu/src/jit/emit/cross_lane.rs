//! Operations across lanes. Their sources are complete in memory, from an earlier slice loop.

use std::mem::offset_of;

use wave_ir::{Op, Product, Type, Value};

use super::Emitter;
use super::text::{I1, I32, I64, Operand, Ty};
use crate::jit::host::{self, Services};
use crate::product;

impl Emitter<'_> {
    /// `source` in `lanes`, which is one lane's number or a vector of them.
    fn read_lanes(&mut self, source: Value, lanes: Operand) -> Operand {
        if !self.function[source].varying {
            let same = self.first(source);
            return self.text.splat(same, lanes.ty.lanes);
        }
        let lanes = self.text.resize(lanes, 32);
        let lanes = self.text.with_constant("and", lanes, self.function.wave_size() - 1);
        let pointers = self.lane_pointer(source, lanes);
        if lanes.ty.lanes == 1 {
            self.text.load(I32, pointers)
        } else {
            self.gather(I32, pointers, self.full_mask())
        }
    }

    /// One of the operations that give a uniform value.
    pub(super) fn across_wave(&mut self, value: Value) -> Operand {
        let inst = &self.function[value];
        if inst.op == Op::ReadLane {
            let lane = self.first(inst.args[1]);
            return self.read_lanes(inst.args[0], lane);
        }
        let bits = self.wave_bits(inst.args[0]);
        match inst.op {
            Op::Ballot => bits,
            Op::Any => self.text.compare("icmp ne", bits, bits.ty.constant(0)),
            _ => {
                let lane = self.text.elementwise("cttz", &[bits, I1.constant(0)]);
                self.read_lanes(inst.args[1], lane)
            }
        }
    }

    pub(super) fn shuffle(&mut self, value: Value) -> Operand {
        let args = &self.function[value].args;
        let lanes = if self.is_scalar(value) { self.first(args[1]) } else { self.vector(args[1]) };
        self.read_lanes(args[0], lanes)
    }

    /// A shuffle of the whole wave by a fixed pattern.
    pub(super) fn permute(&mut self, value: Value, pattern: &[u32]) {
        let [source, result] = [self.function[value].args[0], value]
            .map(|array| self.lane_pointer(array, I32.constant(0)));
        let ty = I32.times(self.function.wave_size());
        let all = self.text.load(ty, source);
        let permuted = self.text.shuffle(all, all, pattern.iter().copied());
        self.text.store(permuted, result);
    }

    pub(super) fn scatter(&mut self, value: Value) {
        let (args, wave_size) = (&self.function[value].args, self.function.wave_size());
        let whole = I32.times(wave_size);
        let [data, targets, results] = [(); 3].map(|()| self.text.alloca(whole, 64));
        self.for_each_slice(false, |this| {
            for (array, arg) in [(data, args[1]), (targets, args[2])] {
                let (vector, pointer) =
                    (this.vector(arg), this.text.element(I32, array, this.first_lane));
                this.text.store(vector, pointer);
            }
        });
        self.text.store(whole.constant(0), results);
        let senders = self.wave_bits(args[0]);
        self.for_each_lane(senders, |this, lane| {
            let [sent, target] = [data, targets].map(|array| this.array_element(I32, array, lane));
            let target = this.text.with_constant("and", target, wave_size - 1);
            let pointer = this.text.element(I32, results, target);
            this.text.store(sent, pointer);
        });
        let (received, place) =
            (self.text.load(whole, results), self.lane_pointer(value, I32.constant(0)));
        self.text.store(received, place);
    }

    /// Where the slice's lanes of the value at `offset` in the stage are.
    fn staged(&mut self, ty: Type, offset: usize) -> Operand {
        let stage = self.buffer("stage", self.stage_bytes);
        let array = self.text.offset(stage, offset as u64);
        self.text.element(Ty::int(ty.bits()), array, self.first_lane)
    }

    pub(super) fn product(&mut self, value: Value, product: Product) {
        let (args, wave_size) = (&self.function[value].args, self.function.wave_size());
        self.for_each_slice(false, |this| {
            for (index, &arg) in args.iter().enumerate() {
                let place = this
                    .staged(product.ty(), product::operand_offset(product.ty(), wave_size, index));
                let vector = this.vector(arg);
                this.text.store(vector, place);
            }
        });
        let (service, stage) =
            (self.text.service(offset_of!(Services, multiply)), self.staged(product.ty(), 0));
        let code = I64.constant(host::encode_product(product));
        self.text.line(format_args!("call void {service:#}({code}, i32 {wave_size}, {stage})"));
    }

    pub(super) fn item(&mut self, value: Value, item: u8) -> Operand {
        let Op::Product(product) = self.function[self.function[value].args[0]].op else {
            unreachable!("the verifier checks that an item is of a product")
        };
        let place = self
            .staged(product.ty(), product::item_offset(product, self.function.wave_size(), item));
        self.text.load(self.slice_type(value), place)
    }

    pub(super) fn array_element(&mut self, ty: Ty, array: Operand, index: Operand) -> Operand {
        let pointer = self.text.element(ty, array, index);
        self.text.load(ty, pointer)
    }

    /// A loop over the set bits of `bits`, from the lowest.
    pub(super) fn for_each_lane(&mut self, bits: Operand, body: impl FnOnce(&mut Self, Operand)) {
        let [head, latch, done] = [(); 3].map(|()| self.text.label());
        let bits = self.text.resize(bits, 64);
        let (is_empty, entry) =
            (self.text.compare("icmp eq", bits, bits.ty.constant(0)), self.text.current());
        self.text.branch(is_empty, done, head);
        self.text.start(head);
        let rest = self.text.declare(bits.ty);
        let left = self.text.phi(&[(bits, entry), (rest, latch)]);
        let lane = self.text.elementwise("cttz", &[left, I1.constant(1)]);
        body(self, lane);
        self.text.jump(latch);
        self.text.start(latch);
        let lower = self.text.with_constant("add", left, -1);
        self.text.define(rest, format_args!("and {left}, {lower:#}"));
        let is_empty = self.text.compare("icmp eq", rest, rest.ty.constant(0));
        self.text.branch(is_empty, done, head);
        self.text.start(done);
    }
}
