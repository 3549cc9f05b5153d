//! Memory accesses: their addresses, the tests that make them safe, and the choice of a way to do them.
//!
//! An access tries up to three ways, each more general than the last: *dense*, for lanes that are evenly spaced and
//! close; *spread*, for any addresses that are safe to try; and the engine's own routine, for anything.

use wave_ir::address::{Extension, Term};
use wave_ir::{Access, Op, Space, Value};

use super::text::{I8, I32, I64, Label, Operand, PTR, Ty};
use super::{Emitter, LDS, PRIVATE_BYTES, STACK, WINDOW_LEN, WINDOW_START};
use crate::arena::REACH;
use crate::group::{LDS_BYTES, MAX_LDS_OFFSET};

/// One machine instruction's accesses, which differ only in their offsets and data.
pub(super) struct Site<'p> {
    pub(super) op: Op,
    pub(super) access: Access,
    pub(super) mask: Value,
    pub(super) terms: &'p [Term],
    /// By ascending offset.
    pub(super) members: Vec<Value>,
    pub(super) offsets: Vec<i64>,
    /// What one lane loads or stores.
    pub(super) element: Ty,
    /// Whether the result is one scalar for the slice.
    pub(super) is_scalar: bool,
}

impl Site<'_> {
    pub(super) fn bytes(&self) -> i64 {
        self.access.width.bytes().into()
    }

    pub(super) fn is_global(&self) -> bool {
        matches!(self.access.space, Space::Global | Space::Flat)
    }

    pub(super) fn is_load(&self) -> bool {
        matches!(self.op, Op::Load(_))
    }

    pub(super) fn address_type(&self) -> Ty {
        if self.is_global() { I64 } else { I32 }
    }
}

/// How a way of doing an access may fail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    Never,
    /// Only for addresses that the engine has to look at.
    Rarely,
    /// For some ordinary addresses or masks.
    Sometimes,
}

/// The next way, for one that may fail.
pub(super) struct Fallback {
    label: Label,
    pub(super) failure: Failure,
}

impl<'p> Emitter<'p> {
    /// Does the bundle of `value`, and gives its results.
    pub(super) fn access(&mut self, value: Value) -> Vec<Operand> {
        let (facts, inst) = (self.facts, &self.function[value]);
        let access = inst.op.access().expect("an access");
        let members = facts.bundle(&value);
        let site = Site {
            op: inst.op,
            access,
            mask: inst.args[0],
            terms: &facts.addresses[&value].terms,
            members: members.to_vec(),
            offsets: members.iter().map(|member| facts.addresses[member].offset).collect(),
            element: Ty::int(8 * access.width.bytes()),
            is_scalar: self.is_scalar(value),
        };

        // What every way needs is worked out before they part.
        if self.is_unoptimised && !site.is_scalar {
            self.slice_bits(site.mask);
        }
        let (done, mark) = (self.text.label(), self.known_order.len());
        let mut outcomes: Vec<(Vec<Operand>, Label)> = Vec::new();
        let mut attempt =
            |this: &mut Self, way: &dyn Fn(&mut Self, &mut Fallback) -> Vec<Operand>| {
                let mut fallback = Fallback { label: this.text.label(), failure: Failure::Never };
                let results = way(this, &mut fallback);
                let results = results
                    .into_iter()
                    .map(|result| this.text.resize(result, access.width.ty().bits()))
                    .collect();
                outcomes.push((results, this.text.current()));
                if outcomes.len() > 1 || fallback.failure != Failure::Never {
                    this.forget_since(mark);
                    this.text.jump(done);
                    this.text.start(if fallback.failure == Failure::Never {
                        done
                    } else {
                        fallback.label
                    });
                }
                fallback.failure
            };
        let mut failure = Failure::Sometimes;
        let is_fixed_slot = access.space == Space::Private && site.terms.is_empty();
        let is_stack_traffic = self.is_unoptimised
            && matches!(access.space, Space::Private | Space::Flat)
            && !is_fixed_slot;
        if is_stack_traffic || access.half.is_some() {
            failure = Failure::Rarely;
        } else if let Some(stride) = self.dense_stride(&site) {
            failure = attempt(self, &|this, fallback| this.dense(&site, stride, fallback));
        }
        if failure == Failure::Sometimes {
            failure = attempt(self, &|this, fallback| this.spread(&site, fallback));
        }
        if failure != Failure::Never {
            attempt(self, &|this, _| this.through_engine(&site));
        }

        if let [(results, _)] = &outcomes[..] {
            return results.clone();
        }
        let arriving = |i: usize| {
            outcomes.iter().map(|(results, from)| (results[i], *from)).collect::<Vec<_>>()
        };
        (0..outcomes[0].0.len()).map(|i| self.text.phi(&arriving(i))).collect()
    }

    /// Goes on only if `condition` holds.
    pub(super) fn guard(&mut self, condition: Operand, failure: Failure, fallback: &mut Fallback) {
        if condition.constant() != Some(1) {
            fallback.failure = fallback.failure.max(failure);
            if failure == Failure::Rarely {
                self.text.expect(condition, fallback.label);
            } else {
                self.text.require(condition, fallback.label);
            }
        }
    }

    /// The sum of `terms` and `offset`, in the first lane or in each of `lanes`.
    pub(super) fn sum<'t>(
        &mut self,
        ty: Ty,
        terms: impl IntoIterator<Item = &'t Term>,
        offset: i64,
    ) -> Operand {
        // Scalars are added first, so that they are spread over the lanes only once.
        let (mut scalars, mut vectors) = (ty.times(1).constant(0), ty.constant(0));
        for term in terms {
            let is_scalar = ty.lanes == 1 || self.facts.strides.of(term.value) == Some(0);
            let (value, sum) = if is_scalar {
                (self.first(term.value), &mut scalars)
            } else {
                (self.vector(term.value), &mut vectors)
            };
            let value = self.text.int(value);
            let wide = self.text.cast(
                if term.extension == Extension::Sign { "sext" } else { "zext" },
                value,
                sum.ty,
            );
            let scaled = self.text.with_constant("mul", wide, term.scale);
            *sum = self.text.binary("add", *sum, scaled);
        }
        let scalars = self.text.with_constant("add", scalars, offset);
        let scalars = self.text.splat(scalars, ty.lanes);
        self.text.binary("add", vectors, scalars)
    }

    /// The terms of a global address that the arena's guards cannot absorb.
    pub(super) fn base_terms(&self, site: &Site<'p>) -> Vec<&'p Term> {
        let mut reach = REACH - (1 << 33);
        let is_absorbed = |term: &&Term, reach: &mut u64| {
            reach.checked_sub(term.magnitude(self.function)).map(|left| *reach = left).is_some()
        };
        site.terms.iter().filter(|term| !is_absorbed(term, &mut reach)).collect()
    }

    /// Whether a base made of `terms`, in the first lane or in each of `lanes`, is one from which the site is safe to try.
    pub(super) fn is_in_window(
        &mut self,
        site: &Site<'p>,
        terms: &[&'p Term],
        lanes: u32,
    ) -> Operand {
        let offset = if i32::try_from(site.offsets[0]).is_ok() { 0 } else { site.offsets[0] };
        let base = self.sum(I64.times(lanes), terms.iter().copied(), offset);
        let [start, len] = [WINDOW_START, WINDOW_LEN].map(|field| self.text.splat(field, lanes));
        let distance = self.text.binary("sub", base, start);
        self.text.compare("icmp ult", distance, len)
    }

    /// Whether every lane's address is known to be in LDS.
    pub(super) fn stays_in_lds(&self, site: &Site<'_>) -> bool {
        site.members
            .iter()
            .all(|&member| self.function[self.function[member].args[1]].ones < LDS_BYTES.into())
    }

    /// Whether each private `address` lies inside one word of the lane's memory.
    pub(super) fn is_private_word(&mut self, site: &Site<'_>, address: Operand) -> Operand {
        let size = self.text.splat(PRIVATE_BYTES, address.ty.lanes);
        let inside = self.text.compare("icmp ult", address, size);
        if site.members.iter().all(|&member| {
            self.function[self.function[member].args[1]].ones as i64 % site.bytes() == 0
        }) && site.bytes() <= 4
        {
            return inside;
        }
        let byte = self.text.with_constant("and", address, 3);
        let fits = self.text.compare("icmp sle", byte, byte.ty.constant(4 - site.bytes()));
        self.text.binary("and", inside, fits)
    }

    /// The start of the slice's first lane's private memory.
    pub(super) fn private_start(&mut self) -> Operand {
        self.text.element(I32, STACK, self.first_lane)
    }

    /// Asks for the cache lines that the slice would touch, if they are few.
    pub(super) fn prefetch(&mut self, value: Value) {
        const LINE: i64 = 64;
        let address = &self.facts.addresses[&value];
        let span = self
            .likely_stride(&address.terms)
            .and_then(|stride| stride.checked_mul(self.lanes.into()));
        let Some(span @ 1..=512) = span else { return };
        let first = self.sum(I64, &address.terms, address.offset);
        let first = self.text.cast("inttoptr", first, PTR);
        for offset in (0..span).step_by(LINE as usize) {
            let (pointer, [read, keep, data]) =
                (self.text.offset(first, offset), [0, 3, 1].map(|flag| I32.constant(flag)));
            self.text.intrinsic("prefetch.p0", None, &[pointer, read, keep, data]);
        }
    }

    /// The distance between the lanes' addresses that a sum of `terms` has, or probably has.
    pub(super) fn likely_stride(&self, terms: &[Term]) -> Option<i64> {
        let mut strides =
            terms.iter().map(|term| self.facts.likely_stride(term.value)?.checked_mul(term.scale));
        strides.try_fold(0i64, |sum, stride| sum.checked_add(stride?))
    }

    /// The first lane's first address in LDS. It is signed, so that lanes after one below 0 still reach LDS.
    pub(super) fn lds_pointer(&mut self, site: &Site<'_>) -> Operand {
        // Added after the extension, the offset becomes part of the instruction.
        let late = if site.offsets[0].unsigned_abs() < MAX_LDS_OFFSET.into() {
            site.offsets[0]
        } else {
            0
        };
        let address = self.sum(I32, site.terms, site.offsets[0] - late);
        let start = self.text.element(I8, LDS, address);
        self.text.offset(start, late)
    }

    /// Operand `position` of a store or atomic in each lane, as the element type.
    pub(super) fn data(&mut self, site: &Site<'_>, member: Value, position: usize) -> Operand {
        let data = self.vector(self.function[member].args[position]);
        self.text.resize(data, site.element.bits())
    }

    /// Loads an element through each pointer of `mask`.
    pub(super) fn gather(&mut self, element: Ty, pointers: Operand, mask: Operand) -> Operand {
        let ty = element.times(self.lanes);
        let name = format!("masked.gather.{}.{}", ty.suffix(), pointers.ty.suffix());
        self.text.intrinsic(&name, Some(ty), &[pointers, I32.constant(1), mask, ty.constant(0)])
    }
}
