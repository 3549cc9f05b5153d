//! Accesses with an address for each lane: gathers, scatters and atomics.

use wave_ir::address::{Extension, Term};
use wave_ir::{AtomicOp, Op, Space, Value};

use super::memory::{Failure, Fallback, Site};
use super::text::{I1, I8, I32, I64, Operand, PTR, Ty};
use super::{Emitter, LDS};
use crate::group::{LDS_BYTES, LDS_SINK};
use crate::jit::host::VectorIsa;

/// Each lane's address is `base` plus its signed index times the size of `unit`.
#[derive(Clone, Copy)]
struct Spread {
    base: Operand,
    unit: Ty,
    indices: Operand,
}

/// The size of the largest vector.
const BUFFER_BYTES: usize = 64 * 8;

impl<'p> Emitter<'p> {
    pub(super) fn spread(&mut self, site: &Site<'p>, fallback: &mut Fallback) -> Vec<Operand> {
        // Every test comes before the first store.
        let spreads: Vec<_> = match site.access.space {
            Space::Global | Space::Flat => {
                let spread = self.global_spread(site, fallback);
                site.offsets
                    .iter()
                    .map(|&offset| Spread { base: self.text.offset(spread.base, offset), ..spread })
                    .collect()
            }
            Space::Lds => {
                site.offsets.iter().map(|&offset| self.lds_spread(site, offset, fallback)).collect()
            }
            Space::Private => site
                .offsets
                .iter()
                .map(|&offset| self.private_spread(site, offset, fallback))
                .collect(),
        };
        let access = |(&member, spread)| match site.op {
            Op::Load(_) => Some(self.spread_load(site, spread)),
            Op::Atomic(op, _) => Some(self.atomic(site, op, member, spread)),
            _ => {
                self.spread_store(site, member, spread);
                None
            }
        };
        site.members.iter().zip(spreads).filter_map(access).collect()
    }

    fn global_spread(&mut self, site: &Site<'p>, fallback: &mut Fallback) -> Spread {
        let is_fixed = |term: &&Term| self.facts.strides.of(term.value) == Some(0);
        let (fixed, moving): (Vec<_>, Vec<_>) = site.terms.iter().partition(is_fixed);
        let base_terms = self.base_terms(site);
        let is_safe = if base_terms.iter().all(is_fixed) {
            self.is_in_window(site, &base_terms, 1)
        } else {
            let each = self.is_in_window(site, &base_terms, self.lanes);
            self.holds_throughout(each, site.mask)
        };
        self.guard(is_safe, Failure::Rarely, fallback);
        if matches!(site.op, Op::Atomic(..)) {
            let addresses = self.sum(I64.times(self.lanes), site.terms, site.offsets[0]);
            let low_bits = self.text.resize(addresses, site.bytes().ilog2());
            let each = self.text.compare("icmp eq", low_bits, low_bits.ty.constant(0));
            let is_aligned = self.holds_throughout(each, site.mask);
            self.guard(is_aligned, Failure::Rarely, fallback);
        }

        let (unit, indices, bias) = match moving[..] {
            [
                &Term {
                    value,
                    extension: extension @ (Extension::Sign | Extension::Zero),
                    scale: scale @ (1 | 2 | 4 | 8),
                },
            ] => {
                // The processor's indices are signed, so an unsigned one counts from the middle of its range.
                let bias = if extension == Extension::Zero {
                    self.function[value].ones as i64 & 1 << 31
                } else {
                    0
                };
                let indices = self.vector(value);
                let indices = self.text.int(indices);
                (
                    Ty::int(8 * scale as u32),
                    self.text.with_constant("xor", indices, bias),
                    bias * scale,
                )
            }
            _ => (I8, self.sum(I64.times(self.lanes), moving, 0), 0),
        };
        let base = self.sum(I64, fixed, bias);
        Spread { base: self.text.cast("inttoptr", base, PTR), unit, indices }
    }

    fn lds_spread(&mut self, site: &Site<'_>, offset: i64, fallback: &mut Fallback) -> Spread {
        let mut indices = self.sum(I32.times(self.lanes), site.terms, offset);
        if !site.is_load() && !self.stays_in_lds(site) {
            let inside = self.text.compare("icmp ult", indices, indices.ty.constant(LDS_BYTES));
            if matches!(site.op, Op::Atomic(..)) {
                let all_inside = self.holds_throughout(inside, site.mask);
                self.guard(all_inside, Failure::Rarely, fallback);
            } else {
                indices = self.text.select(inside, indices, indices.ty.constant(LDS_SINK));
            }
        }
        Spread { base: LDS, unit: I8, indices }
    }

    fn private_spread(&mut self, site: &Site<'_>, offset: i64, fallback: &mut Fallback) -> Spread {
        let addresses = self.sum(I32.times(self.lanes), site.terms, offset);
        let each = self.is_private_word(site, addresses);
        let is_safe = self.holds_throughout(each, site.mask);
        self.guard(is_safe, Failure::Rarely, fallback);
        let (word, byte) = (
            self.text.with_constant("and", addresses, !3),
            self.text.with_constant("and", addresses, 3),
        );
        let row = self.text.with_constant("mul", word, self.function.wave_size());
        let column = self.text.binary("add", byte, byte.ty.ramp(4));
        Spread {
            base: self.private_start(),
            unit: I8,
            indices: self.text.binary("add", row, column),
        }
    }

    /// Puts a vector where its lanes can be read one by one.
    fn spill(&mut self, name: &'static str, vector: Operand) -> Operand {
        let buffer = self.buffer(name, BUFFER_BYTES);
        self.text.store(vector, buffer);
        buffer
    }

    /// A loop over the site's lanes. Its body gets each lane's number and pointer, and may give a result.
    fn lane_by_lane(
        &mut self,
        site: &Site<'_>,
        spread: Spread,
        body: impl FnOnce(&mut Self, Operand, Operand) -> Option<Operand>,
    ) -> Operand {
        let (indices, results) =
            (self.spill("indices", spread.indices), self.buffer("results", BUFFER_BYTES));
        let bits = self.slice_bits(site.mask);
        self.for_each_lane(bits, |this, lane| {
            let index = this.array_element(spread.indices.ty.times(1), indices, lane);
            let pointer = this.text.element(spread.unit, spread.base, index);
            if let Some(result) = body(this, lane, pointer) {
                let place = this.text.element(site.element, results, lane);
                this.text.store(result, place);
            }
        });
        let results = self.text.load(site.element.times(self.lanes), results);
        self.text.value(results.ty, format_args!("freeze {results}"))
    }

    fn spread_load(&mut self, site: &Site<'_>, spread: Spread) -> Operand {
        let is_lds = site.access.space == Space::Lds;
        if is_lds || (site.bytes() >= 4 && !site.access.coherent) {
            // Every lane's LDS address is good, and there is room to read a whole word there.
            let mask = if is_lds { self.full_mask() } else { self.predicate(site.mask) };
            let pointers = self.text.element(spread.unit, spread.base, spread.indices);
            let words = self.gather(Ty::int(site.element.bits().max(32)), pointers, mask);
            return self.text.resize(words, site.element.bits());
        }
        let ty = site.element;
        self.lane_by_lane(site, spread, |this, _, pointer| {
            Some(this.text.value(ty, format_args!("load volatile {ty}, {pointer}, align 1")))
        })
    }

    fn spread_store(&mut self, site: &Site<'_>, member: Value, spread: Spread) {
        let data = self.data(site, member, 2);
        if self.function.constant(site.mask) == Some(1)
            || (self.isa == VectorIsa::Avx512 && site.bytes() >= 4)
        {
            let (mask, pointers) = (
                self.predicate(site.mask),
                self.text.element(spread.unit, spread.base, spread.indices),
            );
            let name = format!("masked.scatter.{}.{}", data.ty.suffix(), pointers.ty.suffix());
            self.text.intrinsic(&name, None, &[data, pointers, I32.constant(1), mask]);
            return;
        }
        let data = self.spill("data", data);
        self.lane_by_lane(site, spread, |this, lane, pointer| {
            let value = this.array_element(site.element, data, lane);
            this.text.store(value, pointer);
            None
        });
    }

    fn atomic(&mut self, site: &Site<'_>, op: AtomicOp, member: Value, spread: Spread) -> Operand {
        let last = self.function[member].args.len() - 1;
        let arrays = [("data", 2), ("expected", last)].map(|(name, position)| {
            let operand = self.data(site, member, position);
            self.spill(name, operand)
        });
        let operands = |this: &mut Self, lane| {
            arrays.map(|array| this.array_element(site.element, array, lane))
        };
        let update_in_place = |this: &mut Self, lane, pointer| {
            let ([data, expected], old) =
                (operands(this, lane), this.text.load(site.element, pointer));
            let new = this.text.atomic_update(op, old, data, expected);
            this.text.store(new, pointer);
            Some(old)
        };
        if !site.is_global() {
            return self.lane_by_lane(site, spread, update_in_place);
        }
        if site.terms.iter().all(|term| self.facts.strides.of(term.value) == Some(0)) {
            // All lanes update a copy, and one locked instruction publishes that.
            let (any, copy) = (self.any_in_slice(site.mask), self.text.alloca(site.element, 8));
            let nowhere = self.text.offset(LDS, LDS_SINK);
            let pointer = self.text.select(any, spread.base, nowhere);
            let mut results = I1.constant(0);
            self.exchange_until_done(site.element, pointer, |this, old| {
                this.text.store(old, copy);
                results = this
                    .lane_by_lane(site, spread, |this, lane, _| update_in_place(this, lane, copy));
                this.text.load(site.element, copy)
            });
            return results;
        }
        self.lane_by_lane(site, spread, |this, lane, pointer| {
            let [data, expected] = operands(this, lane);
            Some(match op {
                AtomicOp::Add | AtomicOp::Sub => this
                    .text
                    .value(data.ty, format_args!("atomicrmw {op} {pointer}, {data} seq_cst")),
                _ => this.exchange_until_done(site.element, pointer, |this, old| {
                    this.text.atomic_update(op, old, data, expected)
                }),
            })
        })
    }

    /// Replaces what is at `pointer` by `update` of it, atomically, and gives what was there.
    fn exchange_until_done(
        &mut self,
        ty: Ty,
        pointer: Operand,
        update: impl FnOnce(&mut Self, Operand) -> Operand,
    ) -> Operand {
        let (again, done) = (self.text.label(), self.text.label());
        self.text.jump(again);
        self.text.start(again);
        let old = self.text.value(
            ty,
            format_args!("load atomic {ty}, {pointer} seq_cst, align {}", ty.bits() / 8),
        );
        let new = update(self, old);
        // An update that changes nothing needs no lock.
        let changes = self.text.compare("icmp ne", new, old);
        self.text.require(changes, done);
        let outcome =
            self.text.value(I1, format_args!("cmpxchg {pointer}, {old}, {new} seq_cst seq_cst"));
        let succeeded =
            self.text.value(I1, format_args!("extractvalue {{ {ty}, i1 }} {outcome:#}, 1"));
        self.text.branch(succeeded, done, again);
        self.text.start(done);
        old
    }
}
