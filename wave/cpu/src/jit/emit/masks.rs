//! Lane masks in their three forms: a flag for a whole slice, a vector, and an integer with a bit for each lane.
//!
//! With AVX-512 a vector is one of `i1`. With AVX2, LLVM would pack those into bytes between blocks, so it is one of
//! `i32` of which only the sign counts, as the instructions take it.

use wave_ir::Value;

use super::Emitter;
use super::text::{I1, I8, I32, Operand, Ty};
use super::values::View;
use crate::jit::host::VectorIsa;

impl Emitter<'_> {
    pub(super) fn mask_type(&self) -> Ty {
        if self.isa == VectorIsa::Avx512 { I1 } else { I32 }.times(self.lanes)
    }

    /// A flag, or the `i1` vector of a comparison, as a mask vector.
    pub(super) fn flags_to_mask(&mut self, flags: Operand) -> Operand {
        let ty = self.mask_type();
        let wide = self.text.sign_extend(flags, ty.bits());
        if flags.ty.lanes == 1 { self.text.splat(wide, self.lanes) } else { wide }
    }

    pub(super) fn bits_to_mask(&mut self, bits: Operand) -> Operand {
        if self.isa == VectorIsa::Avx512 {
            return self.text.cast("bitcast", bits, self.mask_type());
        }
        let mut word = |first: u32| {
            let shifted = self.text.with_constant("lshr", bits, first);
            let word = self.text.resize(shifted, 32);
            self.text.splat(word, bits.ty.bits().min(32))
        };
        let words = if bits.ty.bits() > 32 {
            let (low, high) = (word(0), word(32));
            self.text.shuffle(low, high, 0..64)
        } else {
            word(0)
        };
        let counts = self.text.with_constant("and", words.ty.ramp_from(31, -1), 31);
        self.text.binary("shl", words, counts)
    }

    /// A flag, a mask vector or a vector of `i1` as `lanes` bits.
    pub(super) fn mask_to_bits(&mut self, mask: Operand, lanes: u32) -> Operand {
        if mask.ty.lanes == 1 || mask.constant().is_some() {
            return self.text.sign_extend(mask.scalar(), lanes);
        }
        if self.isa == VectorIsa::Avx512 {
            return self.text.cast("bitcast", mask, Ty::int(lanes));
        }
        // One register at a time is quicker than packing them together first.
        let mask = self.text.sign_extend(mask, 32);
        (0..lanes).step_by(8).fold(Ty::int(lanes).constant(0), |bits, first| {
            let register = self.text.shuffle(mask, mask, first..first + 8);
            let signs = self.signs(register);
            let byte = self.text.cast("bitcast", signs, I8);
            let part = self.text.resize(byte, lanes);
            let placed = self.text.with_constant("shl", part, first);
            self.text.binary("or", bits, placed)
        })
    }

    fn signs(&mut self, mask: Operand) -> Operand {
        match mask.constant() {
            _ if mask.ty.bits() == 1 => mask,
            Some(constant) => I1.times(mask.ty.lanes).constant(constant < 0),
            None => self.text.compare("icmp slt", mask, mask.ty.constant(0)),
        }
    }

    /// `mask` as a vector of `i1`, to be used at once.
    pub(super) fn predicate(&mut self, mask: Value) -> Operand {
        let vector = self.vector(mask);
        self.signs(vector)
    }

    /// `mask` as the condition of a `select`, to be used at once.
    pub(super) fn condition(&mut self, mask: Value) -> Operand {
        if self.is_scalar(mask) { self.first(mask) } else { self.predicate(mask) }
    }

    pub(super) fn slice_bits(&mut self, mask: Value) -> Operand {
        self.view(mask, View::SliceBits, |this| {
            if this.function[mask].varying && !this.in_slice.contains_key(&mask) {
                let bits = this.wave_bits(mask);
                return this.slice_of(bits);
            }
            let natural = this.natural(mask);
            this.mask_to_bits(natural, this.lanes)
        })
    }

    pub(super) fn wave_bits(&mut self, mask: Value) -> Operand {
        self.view(mask, View::WaveBits, |this| {
            if this.function[mask].varying {
                return this.variable(mask);
            }
            let flag = this.first(mask);
            this.mask_to_bits(flag, this.function.wave_size())
        })
    }

    /// The slice's part of an integer with a bit for each lane of the wave.
    pub(super) fn slice_of(&mut self, bits: Operand) -> Operand {
        let (bits, count) =
            (self.text.int(bits), self.text.resize(self.first_lane, bits.ty.bits()));
        let shifted = self.text.binary("lshr", bits, count);
        self.text.resize(shifted, self.lanes)
    }

    /// Whether any lane of the slice is in `mask`.
    pub(super) fn any_in_slice(&mut self, mask: Value) -> Operand {
        self.test_slice(mask, "icmp ne", 0)
    }

    /// Whether every lane of the slice is in `mask`.
    pub(super) fn all_in_slice(&mut self, mask: Value) -> Operand {
        self.test_slice(mask, "icmp eq", -1)
    }

    fn test_slice(&mut self, mask: Value, predicate: &str, against: i32) -> Operand {
        if self.is_scalar(mask) {
            return self.first(mask);
        }
        let bits = self.slice_bits(mask);
        self.text.compare(predicate, bits, bits.ty.constant(against))
    }

    /// Whether the `i1` vector `holds` is set in every lane of `mask`.
    pub(super) fn holds_throughout(&mut self, holds: Operand, mask: Value) -> Operand {
        let (holds, mask) = (self.mask_to_bits(holds, self.lanes), self.slice_bits(mask));
        let both = self.text.binary("and", holds, mask);
        self.text.compare("icmp eq", both, mask)
    }

    /// The `i1` vector with every lane of the slice.
    pub(super) fn full_mask(&self) -> Operand {
        I1.times(self.lanes).constant(1)
    }

    /// A comparison of the lane's number, plus something uniform, with something uniform, as the wave's bits.
    pub(super) fn lane_range(&mut self, comparison: Value) -> Operand {
        let (inst, wave_size) = (&self.function[comparison], self.function.wave_size());
        let (mark, is_signed) = (self.known_order.len(), inst.op == wave_ir::Alu::SLt.into());
        let [x, y] = [0, 1].map(|i| {
            let first = self.first(inst.args[i]);
            let first = self.text.int(first);
            let unsigned =
                self.text.with_constant("xor", first, if is_signed { i32::MIN } else { 0 });
            self.text.resize(unsigned, 64)
        });
        self.forget_since(mark);
        let is_reversed = self.facts.wave_strides.of(inst.args[0]) == Some(0);
        let (moving, first, bound) =
            if is_reversed { (inst.args[1], y, x) } else { (inst.args[0], x, y) };
        let can_wrap = !self.facts.wave_strides.extends_linearly(moving);
        // The lanes whose value is less than `limit` before it wraps.
        let below = |this: &mut Self, limit: Operand| {
            let count = this.text.elementwise("usub.sat", &[limit, first]);
            let count = this.text.elementwise("umin", &[count, count.ty.constant(64)]);
            let bits = this.text.intrinsic(
                "x86.bmi.bzhi.64",
                Some(count.ty),
                &[count.ty.constant(-1), count],
            );
            this.text.resize(bits, wave_size)
        };
        if inst.op == wave_ir::Alu::Eq.into() {
            let lane = self.text.binary("sub", bound, first);
            let lane = self.text.with_constant("and", lane, u32::MAX);
            let (exists, bit) = (
                self.text.compare("icmp ult", lane, lane.ty.constant(64)),
                self.text.binary("shl", lane.ty.constant(1), lane),
            );
            let bits = self.text.select(exists, bit, bit.ty.constant(0));
            return self.text.resize(bits, wave_size);
        }
        let limit = self.text.with_constant("add", bound, is_reversed);
        let mut bits = below(self, limit);
        if can_wrap {
            let (wraps, done) = (self.text.label(), self.text.label());
            let stays = self.text.compare(
                "icmp ule",
                first,
                first.ty.constant((1i64 << 32) - i64::from(wave_size)),
            );
            self.text.expect(stays, wraps);
            let unwrapped = (bits, self.text.current());
            self.text.jump(done);
            self.text.start(wraps);
            let next_limit = self.text.with_constant("add", limit, 1i64 << 32);
            let (before_wrap, before_limit) =
                (below(self, limit.ty.constant(1i64 << 32)), below(self, next_limit));
            let after_wrap = self.text.binary("xor", before_wrap, before_limit);
            let both = self.text.binary("or", bits, after_wrap);
            self.text.jump(done);
            self.text.start(done);
            bits = self.text.phi(&[unwrapped, (both, wraps)]);
        }
        self.text.with_constant("xor", bits, -i32::from(is_reversed))
    }
}
