//! Memory accesses: their addresses, the tests that make them safe, and the choice of a way to do them.
//!
//! An access tries up to three ways, each more general than the last: *dense*, for lanes that are evenly spaced and
//! close; *spread*, for any addresses that are safe to try; and the engine's own routine, for anything.

use std::mem::offset_of;

use wave_ir::address::{Extension, Term};
use wave_ir::{Access, Op, Space, Value};

use super::text::{I8, I32, I64, Label, Operand, PTR, Ty};
use super::{Emitter, GROUP, LDS, PRIVATE, WAVE};
use crate::arena::REACH;
use crate::group::{Group, LDS_BYTES};
use crate::jit::host::{self, Lanes, Services};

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
        if let Some(stride) = self.dense_stride(&site) {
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
        let [start, len] =
            [offset_of!(Group, window_start), offset_of!(Group, window_len)].map(|field| {
                let field = self.group_field(I64, field);
                self.text.splat(field, lanes)
            });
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
        let size = self.group_field(I32, offset_of!(Group, private_bytes));
        let size = self.text.splat(size, address.ty.lanes);
        let (inside, byte) = (
            self.text.compare("icmp ult", address, size),
            self.text.with_constant("and", address, 3),
        );
        let fits = self.text.compare("icmp sle", byte, byte.ty.constant(4 - site.bytes()));
        self.text.binary("and", inside, fits)
    }

    /// The start of the slice's first lane's private memory.
    pub(super) fn private_start(&mut self) -> Operand {
        let (stride, wave) =
            (self.group_field(I64, offset_of!(Group, private_stride)), self.text.resize(WAVE, 64));
        let offset = self.text.binary("mul", wave, stride);
        let start = self.text.element(I8, PRIVATE, offset);
        self.text.element(I32, start, self.first_lane)
    }

    /// A pointer from an address in the site's space, which is not private.
    pub(super) fn pointer(&mut self, site: &Site<'_>, address: Operand) -> Operand {
        if site.is_global() {
            return self.text.cast("inttoptr", address, PTR);
        }
        let offset = self.text.resize(address, 64);
        self.text.element(I8, LDS, offset)
    }

    /// Operand `position` of a store or atomic in each lane, as the element type.
    pub(super) fn data(&mut self, site: &Site<'_>, member: Value, position: usize) -> Operand {
        let data = self.vector(self.function[member].args[position]);
        self.text.resize(data, site.element.bits())
    }

    fn through_engine(&mut self, site: &Site<'p>) -> Vec<Operand> {
        let lanes = if site.is_scalar { 1 } else { self.lanes };
        let buffer = self.buffer("lanes", size_of::<Lanes>());
        let fields =
            [offset_of!(Lanes, addresses), offset_of!(Lanes, data), offset_of!(Lanes, expected)];
        let [addresses, data, expected] =
            fields.map(|field| self.text.offset(buffer, field as u64));
        let sums = self.sum(site.address_type().times(lanes), site.terms, 0);
        let sums = self.text.resize(sums, 64);
        self.text.store(sums, addresses);

        let mask =
            if site.is_scalar { self.any_in_slice(site.mask) } else { self.slice_bits(site.mask) };
        let (mask, service) =
            (self.text.resize(mask, 64), self.service(offset_of!(Services, access)));
        let item = self.text.with_constant("mul", WAVE, self.function.wave_size());
        let item = self.text.binary(
            "add",
            item,
            if site.is_scalar { I32.constant(0) } else { self.first_lane },
        );
        let code = I64.constant(host::encode(site.op, site.access));
        let mut results = Vec::new();
        for (&member, &offset) in site.members.iter().zip(&site.offsets) {
            for (position, array) in (2..self.function[member].args.len()).zip([data, expected]) {
                let operand = self.data(site, member, position);
                let operand = self.text.resize(operand, 64);
                self.text.store(operand, array);
            }
            self.text.line(format_args!(
                "call void {service:#}({GROUP}, {buffer}, {code}, {mask}, {item}, {}) cold",
                I64.constant(offset)
            ));
            if site.op.has_result() {
                let loaded = self.text.load(I64.times(lanes), data);
                let loaded = self.text.resize(loaded, site.element.bits());
                results.push(self.text.value(loaded.ty, format_args!("freeze {loaded}")));
            }
        }
        results
    }

    /// Loads an element through each pointer of `mask`.
    pub(super) fn gather(&mut self, element: Ty, pointers: Operand, mask: Operand) -> Operand {
        let ty = element.times(self.lanes);
        let name = format!("masked.gather.{}.{}", ty.suffix(), pointers.ty.suffix());
        self.text.intrinsic(&name, Some(ty), &[pointers, I32.constant(1), mask, ty.constant(0)])
    }
}
