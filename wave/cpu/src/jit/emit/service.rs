//! Accesses that are left to the engine. Each kind has a small function that hands its operands over, which keeps the
//! slow path of every access down to one call.

use std::mem::offset_of;

use super::memory::Site;
use super::text::{I32, I64, Operand, Text, Ty};
use super::{Emitter, GROUP, SERVICES, WAVE};
use crate::jit::host::{self, Lanes, Services};

/// What tells one such function from another.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Handover {
    address: Ty,
    data: Ty,
    /// How many of data and expected value it takes.
    operands: usize,
}

impl Handover {
    /// Its definition as function `number`.
    pub(super) fn define(self, number: usize) -> String {
        let mut text = Text::default();
        let [code, mask, offset] = ["%code", "%mask", "%offset"].map(|name| I64.named(name));
        let (item, address) = (I32.named("%item"), self.address.named("%address"));
        let operands = &["%data", "%expected"].map(|name| self.data.named(name))[..self.operands];

        let buffer = text.alloca(format_args!("[{} x i8]", size_of::<Lanes>()), 64);
        let fields =
            [offset_of!(Lanes, addresses), offset_of!(Lanes, data), offset_of!(Lanes, expected)];
        let arrays = fields.map(|field| text.offset(buffer, field as u64));
        let addresses =
            if address.ty.lanes == 1 { text.splat(address, self.data.lanes) } else { address };
        for (&operand, array) in [addresses].iter().chain(operands).zip(arrays) {
            let wide = text.resize(operand, 64);
            text.store(wide, array);
        }
        let service = text.service(offset_of!(Services, access));
        text.line(format_args!(
            "call void {service:#}({GROUP}, {buffer}, {code}, {mask}, {item}, {offset})"
        ));
        let results = text.load(I64.times(self.data.lanes), arrays[1]);
        let results = text.resize(results, self.data.bits());
        let results = text.value(results.ty, format_args!("freeze {results}"));
        text.line(format_args!("ret {results}"));

        let parameters =
            list([GROUP, SERVICES, code, mask, item, offset, address].iter().chain(operands));
        text.function(&format!(
            "define internal fastcc {} @engine{number}({parameters}) noinline cold",
            self.data
        ))
    }
}

fn list<'o>(operands: impl Iterator<Item = &'o Operand>) -> String {
    operands.map(Operand::to_string).collect::<Vec<_>>().join(", ")
}

impl Text {
    /// The address of the service at this offset in [`Services`].
    pub(super) fn service(&mut self, offset: usize) -> Operand {
        let pointer = self.offset(SERVICES, offset as u64);
        self.load(super::text::PTR, pointer)
    }
}

impl<'p> Emitter<'p> {
    pub(super) fn through_engine(&mut self, site: &Site<'p>) -> Vec<Operand> {
        let lanes = if site.is_scalar { 1 } else { self.lanes };
        let is_one_address =
            site.terms.iter().all(|term| self.facts.strides.of(term.value) == Some(0));
        let address = self.sum(
            site.address_type().times(if is_one_address { 1 } else { lanes }),
            site.terms,
            0,
        );
        let mask =
            if site.is_scalar { self.any_in_slice(site.mask) } else { self.slice_bits(site.mask) };
        let mask = self.text.resize(mask, 64);
        let item = self.text.with_constant("mul", WAVE, self.function.wave_size());
        let item = self.text.binary("add", item, self.first_lane);
        let code = I64.constant(host::encode(site.op, site.access));

        let operands = self.function[site.members[0]].args.len() - 2;
        let handover = Handover { address: address.ty, data: site.element.times(lanes), operands };
        let number =
            self.handovers.iter().position(|&known| known == handover).unwrap_or_else(|| {
                self.handovers.push(handover);
                self.handovers.len() - 1
            });
        let mut call = |(&member, &offset)| {
            let operands: Vec<_> =
                (2..2 + operands).map(|position| self.data(site, member, position)).collect();
            let arguments = list(
                [GROUP, SERVICES, code, mask, item, I64.constant(offset), address]
                    .iter()
                    .chain(&operands),
            );
            self.text.value(
                handover.data,
                format_args!("call fastcc {} @engine{number}({arguments})", handover.data),
            )
        };
        site.members
            .iter()
            .zip(&site.offsets)
            .map(&mut call)
            .filter(|_| site.op.has_result())
            .collect()
    }
}
