//! Loads and stores. Each is as wide as its address allows, by proof or by a test.

use std::fmt;
use std::mem::offset_of;

use smallvec::SmallVec;
use wave_ir::Type::{B32, B64, Bool};
use wave_ir::{Access, Alu, Space, Value, Width};

use super::text::{Reg, When, make, put};
use super::{Emitter, STACK_OVERFLOW};
use crate::Header;
use crate::numbers::WIDEST;

/// An address as PTX takes it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    base: Reg,
    offset: i64,
}

impl Place {
    pub(super) fn after(self, bytes: u32) -> Place {
        Place { offset: self.offset + i64::from(bytes), ..self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}+{}]", self.base, self.offset)
    }
}

/// One lane's load or store.
struct Transfer {
    is_load: bool,
    /// What follows `ld` or `st`.
    manner: String,
    place: Place,
    /// One register for each four bytes, or for fewer.
    words: SmallVec<[Reg; 4]>,
    bytes: u32,
}

impl Emitter<'_> {
    /// How far apart the private memory of the thread's lanes is.
    pub(super) fn private_bytes(&self) -> u32 {
        self.variant.private_bytes.next_multiple_of(WIDEST)
    }

    /// Where an access of so many bytes goes, and the predicate under which it is done.
    pub(super) fn locate(
        &mut self,
        access: Access,
        value: Value,
        lane: u32,
        bytes: u32,
    ) -> (Place, Reg) {
        let (mask, address) = (self.function[value].args[0], self.function[value].args[1]);
        let (root, offset) = self.split_offset(address);
        let (mask, root, whole) =
            (self.read(mask, lane), self.read(root, lane), self.read(address, lane));
        let largest = self.numbers.largest(address);
        match access.space {
            Space::Lds => {
                let start = make!(self, B32, "mov.u32", "lds");
                let place = Place { base: make!(self, B32, "add.u32", "{root}, {start}"), offset };
                if largest < self.variant.lds_bytes.into() {
                    return (place, mask);
                }
                let end = self.header(B32, offset_of!(Header, lds_bytes));
                let is_inside = make!(self, Bool, "setp.lt.u32", "{whole}, {end}");
                (place, self.both(mask, is_inside))
            }
            Space::Private => {
                let starts = (self.variant.private_bytes + 1).saturating_sub(bytes);
                if largest >= starts.into() {
                    let is_outside = make!(self, Bool, "setp.ge.u32", "{whole}, {starts}");
                    let overflows = self.both(mask, is_outside);
                    put!(self, "@{overflows} bra {STACK_OVERFLOW}");
                }
                let start = make!(self, B32, "mov.u32", "private");
                let base = make!(self, B32, "add.u32", "{root}, {start}");
                (Place { base, offset }.after(lane * self.private_bytes()), mask)
            }
            Space::Global | Space::Flat => (Place { base: root, offset }, mask),
        }
    }

    /// `address` as a value plus a constant that an instruction can hold.
    fn split_offset(&self, address: Value) -> (Value, i64) {
        let function = self.function;
        let is_disjoint = |&[x, y]: &[Value; 2]| function[x].ones & function[y].ones == 0;
        let sum = function.operands_of(address, Alu::Add);
        let sum = sum.or(function.operands_of(address, Alu::Or).filter(is_disjoint));
        let split = sum.and_then(|[x, y]| Some((x, function[y].ty.signed(function.constant(y)?))));
        split.filter(|(_, offset)| offset.unsigned_abs() < 1 << 20).unwrap_or((address, 0))
    }

    /// Has the threads for which `condition` holds run some code that is kept out of the way.
    pub(super) fn seldom(&mut self, condition: Reg, code: impl FnOnce(&mut Self)) {
        let (there, back) = (self.text.label(), self.text.label());
        put!(self, "@{condition} bra {there}");
        self.text.place(back);
        self.text.switch();
        self.text.place(there);
        code(self);
        put!(self, "bra {back}");
        self.text.switch();
    }

    pub(super) fn transfer(&mut self, access: Access, members: &[Value], lane: u32) {
        let (first, bytes) = (members[0], access.width.bytes() * members.len() as u32);
        let is_load = self.function[first].op.has_result();
        let (place, mask) = self.locate(access, first, lane, bytes);
        let mut words = SmallVec::new();
        for &member in members {
            if is_load {
                // A register that is written only under a predicate would stay live round every loop.
                words.extend(
                    (0..access.width.bytes().div_ceil(4)).map(|_| make!(self, B32, "mov.b32", "0")),
                );
                continue;
            }
            match self.read(self.function[member].args[2], lane) {
                data @ Reg { ty: B64, .. } => words.extend(self.halves(data)),
                data => words.push(data),
            }
        }
        let transfer =
            Transfer { is_load, manner: self.manner(access, is_load), place, words, bytes };
        self.by_alignment(&transfer, mask, self.function[first].args[1], lane);
        for (index, &member) in members.iter().enumerate().filter(|_| is_load) {
            let (to, words) = (self.home(member, lane), &transfer.words);
            match access.width {
                Width::B64 => {
                    put!(self, "mov.b64 {to}, {{{}, {}}}", words[2 * index], words[2 * index + 1])
                }
                _ => self.copy(to, words[index]),
            }
        }
    }

    fn manner(&self, access: Access, is_load: bool) -> String {
        let is_watched = match access.space {
            Space::Private => false,
            Space::Global if is_load => access.coherent,
            _ => self.plan.polls,
        };
        let is_generic = access.space == Space::Global && is_load && self.reads_parameter;
        let space = if is_generic { "" } else { state_space(access.space) };
        format!("{}{space}", if is_watched { ".volatile" } else { "" })
    }

    fn by_alignment(&mut self, transfer: &Transfer, mut mask: Reg, address: Value, lane: u32) {
        let (proven, word) = (self.numbers.alignment(address), transfer.bytes.min(4));
        if proven < word {
            let (aligned, others) = self.test_alignment(mask, address, lane, word);
            self.seldom(others, |this| this.by_bytes(transfer));
            mask = aligned;
        }
        if proven.max(word) < transfer.bytes {
            let (aligned, others) = self.test_alignment(mask, address, lane, transfer.bytes);
            self.in_pieces(transfer, others, word);
            mask = aligned;
        }
        self.in_pieces(transfer, mask, transfer.bytes);
    }

    /// Splits `mask` by whether `address` is a multiple of `bytes`.
    fn test_alignment(&mut self, mask: Reg, address: Value, lane: u32, bytes: u32) -> (Reg, Reg) {
        // Accesses at different offsets can then share the test.
        let (root, offset) = self.split_offset(address);
        let mut root = self.read(root, lane);
        if root.ty == B64 {
            root = make!(self, B32, "cvt.u32.u64", "{root}");
        }
        let low = make!(self, B32, "and.b32", "{root}, {}", bytes - 1);
        let wanted = (-offset).rem_euclid(bytes.into());
        let is_aligned = make!(self, Bool, "setp.eq.u32", "{low}, {wanted}");
        let is_not = make!(self, Bool, "not.pred", "{is_aligned}");
        (self.both(mask, is_aligned), self.both(mask, is_not))
    }

    fn in_pieces(&mut self, transfer: &Transfer, mask: Reg, bytes: u32) {
        for (index, words) in (0..).zip(transfer.words.chunks(bytes.div_ceil(4) as usize)) {
            let (form, data) = match words {
                [a, b, c, d] => (".v4.b32", format!("{{{a}, {b}, {c}, {d}}}")),
                [a, b] => (".v2.b32", format!("{{{a}, {b}}}")),
                _ => ([".u8", ".u16", ".b32"][bytes.ilog2() as usize], words[0].to_string()),
            };
            self.piece(transfer, mask, index * bytes, form, data);
        }
    }

    fn by_bytes(&mut self, transfer: &Transfer) {
        for index in 0..transfer.bytes {
            let (word, shift) = (transfer.words[index as usize / 4], index % 4 * 8);
            let byte = self.text.register(B32);
            if !transfer.is_load {
                put!(self, "shr.u32 {byte}, {word}, {shift}");
            }
            self.piece(transfer, Reg::TRUE, index, ".u8", byte);
            if transfer.is_load {
                put!(self, "bfi.b32 {word}, {byte}, {word}, {shift}, 8");
            }
        }
    }

    fn piece(
        &mut self,
        transfer: &Transfer,
        mask: Reg,
        at: u32,
        form: &str,
        data: impl fmt::Display,
    ) {
        let place = transfer.place.after(at);
        let (when, manner) = (When(mask), &transfer.manner);
        match transfer.is_load {
            true => put!(self, "{when}ld{manner}{form} {data}, {place}"),
            false => put!(self, "{when}st{manner}{form} {place}, {data}"),
        }
    }
}

pub(super) fn state_space(space: Space) -> &'static str {
    match space {
        Space::Global | Space::Flat => ".global",
        Space::Lds => ".shared",
        Space::Private => ".local",
    }
}
