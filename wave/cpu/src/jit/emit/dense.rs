//! Accesses whose lanes are evenly spaced and close: plain vector loads and stores, broadcasts and shuffles.

use wave_ir::address::{Extension, Term};
use wave_ir::{Alu, Op, Space, Value};

use super::memory::{Failure, Fallback, Site};
use super::text::{I1, I8, I32, I64, Operand, PTR, Ty};
use super::{Emitter, LDS};
use crate::group::{LDS_BYTES, LDS_SINK};
use crate::jit::host::VectorIsa;

/// The most elements from one lane's to the next that are still loaded whole.
const MAX_INTERLEAVE: i64 = 4;

impl<'p> Emitter<'p> {
    /// The distance between the lanes' addresses, if it is, or probably is, one that has a dense way.
    pub(super) fn dense_stride(&self, site: &Site<'_>) -> Option<i64> {
        let stride = self.likely_stride(site.terms)?;
        let (bytes, first) = (site.bytes(), site.offsets[0]);
        let is_dense = match (site.op, site.access.space) {
            (Op::Atomic(..), _) => false,
            (_, Space::Private) => stride == 0 && bytes == 4,
            (Op::Load(_), _) if stride == 0 => true,
            _ if stride == 0 => site
                .members
                .iter()
                .all(|&member| self.facts.strides.of(self.function[member].args[2]) == Some(0)),
            _ if site.access.coherent
                || stride % bytes != 0
                || !(1..=MAX_INTERLEAVE).contains(&(stride / bytes)) =>
            {
                false
            }
            (Op::Load(_), _) if site.members.len() as i64 * bytes < stride => {
                site.offsets
                    .iter()
                    .all(|offset| (offset - first) % bytes == 0 && offset - first < stride)
                    && (bytes >= 4 || !site.is_global())
            }
            _ => {
                stride == bytes
                    || site
                        .offsets
                        .iter()
                        .copied()
                        .eq((first..first + stride).step_by(bytes as usize))
            }
        };
        is_dense.then_some(stride)
    }

    pub(super) fn dense(
        &mut self,
        site: &Site<'p>,
        stride: i64,
        fallback: &mut Fallback,
    ) -> Vec<Operand> {
        site.terms.iter().for_each(|term| self.guard_stride(site, term, fallback));
        let address = self.sum(site.address_type(), site.terms, site.offsets[0]);
        let distances = site.offsets.iter().map(|offset| offset - site.offsets[0]);
        let pointers: Vec<_> = if site.access.space == Space::Private {
            distances.map(|distance| self.private_row(site, address, distance, fallback)).collect()
        } else {
            let is_safe = if site.is_global() {
                self.is_in_window(site, &self.base_terms(site), 1)
            } else if site.is_load()
                || (self.stays_in_lds(site)
                    && site.terms.iter().all(|term| self.is_scalar(term.value)))
            {
                I1.constant(1)
            } else {
                let span = site.offsets[site.offsets.len() - 1] - site.offsets[0]
                    + stride * i64::from(self.lanes - 1);
                self.text.compare(
                    "icmp ult",
                    address,
                    I32.constant((i64::from(LDS_BYTES) - span).max(0)),
                )
            };
            self.guard(is_safe, Failure::Rarely, fallback);
            let start = if site.is_global() {
                self.text.cast("inttoptr", address, PTR)
            } else {
                self.lds_pointer(site)
            };
            distances.map(|distance| self.text.offset(start, distance)).collect()
        };

        if stride == 0 && site.access.space != Space::Private {
            return site
                .members
                .iter()
                .zip(pointers)
                .filter_map(|(&member, pointer)| self.scalar_access(site, member, pointer))
                .collect();
        }
        let is_interleaved = stride > site.bytes();
        // Only whole words can be masked without AVX-512, and only memory that other threads use needs a mask.
        let can_mask = !is_interleaved
            && (site.bytes() >= 4 || self.isa == VectorIsa::Avx512 || !site.is_global());
        if !can_mask && (site.is_global() || !site.is_load()) {
            let is_full = self.all_in_slice(site.mask);
            self.guard(is_full, Failure::Sometimes, fallback);
        }
        let is_masked = can_mask && self.function.constant(site.mask) != Some(1);
        match (site.is_load(), is_interleaved) {
            (true, true) => self.load_interleaved(site, pointers[0], stride),
            (true, false) => pointers
                .into_iter()
                .map(|pointer| self.load_row(site, pointer, is_masked))
                .collect(),
            (false, true) => self.store_interleaved(site, pointers[0]),
            (false, false) => {
                for (&member, pointer) in site.members.iter().zip(pointers) {
                    let data = self.data(site, member, 2);
                    self.store_row(site, data, pointer, is_masked);
                }
                Vec::new()
            }
        }
    }

    /// Makes sure that `term` goes up by its likely stride in every lane of the mask.
    fn guard_stride(&mut self, site: &Site<'_>, term: &Term, fallback: &mut Fallback) {
        let strides = &self.facts.strides;
        let stride = self.facts.likely_stride(term.value).unwrap_or_default();
        let first = self.first(term.value);
        let first = self.text.int(first);
        if self.facts.piecewise.contains_key(&term.value) {
            self.guard_piece(term.value, fallback);
        } else if !self.is_scalar(term.value) {
            let (actual, same) = (self.vector(term.value), self.text.splat(first, self.lanes));
            let (actual, expected) =
                (self.text.int(actual), self.text.binary("add", same, same.ty.ramp(stride)));
            let matches = self.text.compare("icmp eq", actual, expected);
            let all_match = self.holds_throughout(matches, site.mask);
            self.guard(all_match, Failure::Sometimes, fallback);
        }
        if term.extension != Extension::None && stride != 0 && !strides.extends_linearly(term.value)
        {
            let (sign, least, most) = if term.extension == Extension::Sign {
                ('s', i32::MIN.into(), i32::MAX.into())
            } else {
                ('u', 0, u32::MAX.into())
            };
            let span = stride * i64::from(self.lanes - 1);
            let (relation, bound): (_, i64) =
                if stride > 0 { ("le", most - span) } else { ("ge", least - span) };
            let does_not_wrap =
                self.text.compare(&format!("icmp {sign}{relation}"), first, I32.constant(bound));
            self.guard(
                if (least..=most).contains(&bound) { does_not_wrap } else { I1.constant(0) },
                Failure::Rarely,
                fallback,
            );
        }
    }

    /// Makes sure that all lanes of the slice are on the piece of the piecewise linear `value` that was assumed.
    fn guard_piece(&mut self, value: Value, fallback: &mut Fallback) {
        let (facts, inst) = (self.facts, &self.function[value]);
        let Some(&stride) = facts.piecewise.get(&value) else { return };
        inst.args.iter().for_each(|&arg| self.guard_piece(arg, fallback));
        let holds = match inst.op {
            Op::Alu(Alu::Select) => {
                let bits = self.slice_bits(inst.args[0]);
                let [all, none] = [(1, -1), (2, 0)].map(|(arm, wanted)| {
                    match facts.likely_stride(inst.args[arm]) == Some(stride) {
                        true => self.text.compare("icmp eq", bits, bits.ty.constant(wanted)),
                        false => I1.constant(0),
                    }
                });
                self.text.binary("or", all, none)
            }
            // Between two lanes that are both unclamped, with no wrap, so are the others.
            Op::Alu(op @ (Alu::UMin | Alu::UMax | Alu::SMin | Alu::SMax)) => {
                let (moving, limit) =
                    if facts.likely_stride(inst.args[0]) == Some(stride) { (0, 1) } else { (1, 0) };
                let [first, limit] = [moving, limit].map(|i| {
                    let first = self.first(inst.args[i]);
                    let first = self.text.int(first);
                    if matches!(op, Alu::SMin | Alu::SMax) {
                        self.text.sign_extend(first, 64)
                    } else {
                        self.text.resize(first, 64)
                    }
                });
                let last =
                    self.text.with_constant("add", first, stride * i64::from(self.lanes - 1));
                let (low, high) = if stride > 0 { (first, last) } else { (last, first) };
                let (least, most) = match op {
                    Alu::UMin => (I64.constant(0), limit),
                    Alu::SMin => (I64.constant(i32::MIN), limit),
                    Alu::UMax => (limit, I64.constant(u32::MAX)),
                    _ => (limit, I64.constant(i32::MAX)),
                };
                let (above, below) = (
                    self.text.compare("icmp sge", low, least),
                    self.text.compare("icmp sle", high, most),
                );
                self.text.binary("and", above, below)
            }
            _ => return,
        };
        self.guard(holds, Failure::Sometimes, fallback);
    }

    /// Where the slice's lanes have the private word at `address + distance`, side by side.
    fn private_row(
        &mut self,
        site: &Site<'_>,
        address: Operand,
        distance: i64,
        fallback: &mut Fallback,
    ) -> Operand {
        let address = self.text.with_constant("add", address, distance);
        match u32::try_from(site.offsets[0] + distance) {
            Ok(slot) if site.terms.is_empty() && slot % 4 == 0 => {
                self.private_bytes = self.private_bytes.max(u64::from(slot) + 4)
            }
            _ => {
                let is_word = self.is_private_word(site, address);
                self.guard(is_word, Failure::Rarely, fallback);
            }
        }
        let (start, offset) = (
            self.private_start(),
            self.text.with_constant("mul", address, self.function.wave_size()),
        );
        self.text.element(I8, start, offset)
    }

    /// One load for all lanes, or one store of what they all store.
    fn scalar_access(
        &mut self,
        site: &Site<'_>,
        member: Value,
        mut pointer: Operand,
    ) -> Option<Operand> {
        if (site.is_global() || !site.is_load()) && self.function.constant(site.mask) != Some(1) {
            // With no lane to do it for, it goes where it does no harm.
            let (any, nowhere) = (self.any_in_slice(site.mask), self.text.offset(LDS, LDS_SINK));
            pointer = self.text.select(any, pointer, nowhere);
        }
        if !site.is_load() {
            let data = self.first(self.function[member].args[2]);
            let data = self.text.resize(data, site.element.bits());
            self.text.store(data, pointer);
            return None;
        }
        let volatile = if site.access.coherent { "volatile " } else { "" };
        let value = self.text.value(
            site.element,
            format_args!("load {volatile}{}, {pointer}, align 1", site.element),
        );
        Some(self.text.splat(value, if site.is_scalar { 1 } else { self.lanes }))
    }

    fn masked_load(&mut self, ty: Ty, pointer: Operand, mask: Operand) -> Operand {
        let name = format!("masked.load.{}.{}", ty.suffix(), PTR.suffix());
        self.text.intrinsic(&name, Some(ty), &[pointer, I32.constant(1), mask, ty.constant(0)])
    }

    fn load_row(&mut self, site: &Site<'_>, pointer: Operand, is_masked: bool) -> Operand {
        let ty = site.element.times(self.lanes);
        if is_masked && site.is_global() {
            let mask = self.predicate(site.mask);
            return self.masked_load(ty, pointer, mask);
        }
        self.text.load(ty, pointer)
    }

    fn store_row(&mut self, site: &Site<'_>, data: Operand, pointer: Operand, is_masked: bool) {
        if !is_masked {
            return self.text.store(data, pointer);
        }
        if !site.is_global() {
            let (mask, old) = (self.condition(site.mask), self.text.load(data.ty, pointer));
            let blended = self.text.select(mask, data, old);
            return self.text.store(blended, pointer);
        }
        // A masked store is slow on many processors, even when the mask is full.
        let (partial, done, mark) = (self.text.label(), self.text.label(), self.known_order.len());
        let is_full = self.all_in_slice(site.mask);
        self.text.require(is_full, partial);
        self.text.store(data, pointer);
        self.text.jump(done);
        self.text.start(partial);
        let (mask, name) = (
            self.predicate(site.mask),
            format!("masked.store.{}.{}", data.ty.suffix(), PTR.suffix()),
        );
        self.text.intrinsic(&name, None, &[data, pointer, I32.constant(1), mask]);
        self.text.jump(done);
        self.text.start(done);
        self.forget_since(mark);
    }

    fn load_interleaved(&mut self, site: &Site<'_>, pointer: Operand, stride: i64) -> Vec<Operand> {
        let (ways, lanes) = ((stride / site.bytes()) as u32, self.lanes);
        let positions: Vec<_> = site
            .offsets
            .iter()
            .map(|offset| ((offset - site.offsets[0]) / site.bytes()) as u32)
            .collect();
        let (ty, used) = (
            site.element.times(ways * lanes),
            ways * (lanes - 1) + positions[positions.len() - 1] + 1,
        );
        let all = if used < ty.lanes && site.is_global() {
            // What follows the last lane's last element may be on a page that is missing.
            let mask = self.text.compare(
                "icmp ult",
                I32.times(ty.lanes).ramp(1),
                I32.times(ty.lanes).constant(used),
            );
            self.masked_load(ty, pointer, mask)
        } else {
            self.text.load(ty, pointer)
        };
        positions
            .into_iter()
            .map(|position| {
                self.text.shuffle(all, all, (0..lanes).map(|lane| lane * ways + position))
            })
            .collect()
    }

    fn store_interleaved(&mut self, site: &Site<'_>, pointer: Operand) -> Vec<Operand> {
        let (ways, lanes) = (site.members.len() as u32, self.lanes);
        let mut parts: Vec<_> =
            site.members.iter().map(|&member| self.data(site, member, 2)).collect();
        while parts.len() > 2 {
            parts = parts
                .chunks(2)
                .map(|pair| {
                    self.text.shuffle(pair[0], pair[pair.len() - 1], 0..2 * pair[0].ty.lanes)
                })
                .collect();
        }
        let all = self.text.shuffle(
            parts[0],
            parts[1],
            (0..lanes * ways).map(|i| i % ways * lanes + i / ways),
        );
        self.text.store(all, pointer);
        Vec::new()
    }
}
