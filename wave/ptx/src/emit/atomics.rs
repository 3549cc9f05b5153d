//! Atomic operations: one instruction where PTX has it, and otherwise a loop around a compare-and-swap.

use wave_ir::AtomicOp::{self, *};
use wave_ir::Type::{B32, Bool};
use wave_ir::{Access, Space, Value};

use super::Emitter;
use super::memory::{Place, state_space};
use super::text::{Reg, When, make, put};

/// From 2⁻¹⁰⁰ up, an addend swamps any denormal, and cancels to none.
const LEAST_SAFE_ADDEND: &str = "0f0D800000";

#[derive(Clone, Copy)]
struct Update {
    op: AtomicOp,
    space: Space,
    place: Place,
    /// Gets what was there before.
    old: Reg,
    data: Reg,
    expected: Reg,
}

impl Update {
    /// What the name of an `atom` instruction starts with.
    fn atom(&self) -> &'static str {
        if self.space == Space::Lds { "atom.shared" } else { "atom.sys.global" }
    }
}

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, op: AtomicOp, access: Access, value: Value, lane: u32) {
        let (place, mut mask) = self.locate(access, value, lane, access.width.bytes());
        let (args, old) = (&self.function[value].args, self.home(value, lane));
        let [data, expected] = [2, args.len() - 1].map(|index| self.read(args[index], lane));
        let update = Update { op, space: access.space, place, old, data, expected };
        let (ty, bits) = (old.ty, old.ty.bits());
        put!(self, "mov.{ty} {old}, 0");
        let (name, data) = match op {
            _ if access.space == Space::Private => return self.update_alone(&update, mask),
            CompareSwap => {
                return put!(
                    self,
                    "{}{}.cas.{ty} {old}, {place}, {expected}, {data}",
                    When(mask),
                    update.atom()
                );
            }
            FAdd if ty == B32 && access.space == Space::Global => {
                // The instruction flushes denormals.
                let size = make!(self, B32, "abs.f32", "{data}");
                let is_small = make!(self, Bool, "setp.lt.f32", "{size}, {LEAST_SAFE_ADDEND}");
                let is_large = make!(self, Bool, "not.pred", "{is_small}");
                let careful = self.both(mask, is_small);
                self.seldom(careful, |this| this.update_in_loop(&update, Reg::TRUE));
                mask = self.both(mask, is_large);
                ("add.f", data)
            }
            FAdd => ("add.f", data),
            Sub => ("add.u", make!(self, ty, "neg.s{bits}", "{data}")),
            Swap => ("exch.b", data),
            Inc if ty == B32 => ("inc.u", data),
            Dec if ty == B32 => ("dec.u", data),
            _ => match binary(op) {
                Some(name) => (name, data),
                None => return self.update_in_loop(&update, mask),
            },
        };
        put!(self, "{}{}.{name}{bits} {old}, {place}, {data}", When(mask), update.atom());
    }

    /// Private memory is aligned only to words.
    fn update_alone(&mut self, update: &Update, mask: Reg) {
        let words = |this: &mut Self, value: Reg| {
            if value.ty == B32 { vec![value] } else { this.halves(value).into() }
        };
        let (old, places) = (words(self, update.old), [update.place, update.place.after(4)]);
        for (word, place) in old.iter().zip(places) {
            put!(self, "{}ld.local.b32 {word}, {place}", When(mask));
        }
        if let [low, high] = old[..] {
            put!(self, "mov.b64 {}, {{{low}, {high}}}", update.old);
        }
        let new = self.updated(update);
        for (word, place) in words(self, new).into_iter().zip(places) {
            put!(self, "{}st.local.b32 {place}, {word}", When(mask));
        }
    }

    fn update_in_loop(&mut self, update: &Update, mask: Reg) {
        let (Update { place, old, .. }, ty, atom) = (*update, update.old.ty, update.atom());
        let (again, done) = (self.text.label(), self.text.label());
        put!(self, "@!{mask} bra {done}");
        put!(self, "ld.volatile{}.{ty} {old}, {place}", state_space(update.space));
        self.text.place(again);
        let new = self.updated(update);
        let changes_nothing = make!(self, Bool, "setp.eq.{ty}", "{new}, {old}");
        put!(self, "@{changes_nothing} bra {done}");
        let found = make!(self, ty, "{atom}.cas.{ty}", "{place}, {old}, {new}");
        let failed = make!(self, Bool, "setp.ne.{ty}", "{found}, {old}");
        self.copy(old, found);
        put!(self, "@{failed} bra {again}");
        self.text.place(done);
    }

    /// See [`wave_ir::eval_atomic`].
    fn updated(&mut self, &Update { op, old, data, expected, .. }: &Update) -> Reg {
        let (ty, bits) = (old.ty, old.ty.bits());
        if let Some(name) = binary(op) {
            return make!(self, ty, "{name}{bits}", "{old}, {data}");
        }
        let (takes_data, otherwise) = match op {
            Swap => return data,
            FAdd => return make!(self, ty, "add.rn.f{bits}", "{old}, {data}"),
            Inc => {
                let wraps = make!(self, Bool, "setp.ge.u{bits}", "{old}, {data}");
                let next = make!(self, ty, "add.u{bits}", "{old}, 1");
                return make!(self, ty, "selp.{ty}", "0, {next}, {wraps}");
            }
            Dec => {
                let next = make!(self, ty, "sub.u{bits}", "{old}, 1");
                (make!(self, Bool, "setp.ge.u{bits}", "{next}, {data}"), next)
            }
            CompareSwap => (make!(self, Bool, "setp.eq.{ty}", "{old}, {expected}"), old),
            _ => {
                let (is_nan, test) = (
                    make!(self, Bool, "setp.nan.f{bits}", "{old}, {old}"),
                    if op == FMin { "lt" } else { "gt" },
                );
                (make!(self, Bool, "setp.{test}.or.f{bits}", "{data}, {old}, {is_nan}"), old)
            }
        };
        make!(self, ty, "selp.{ty}", "{data}, {otherwise}, {takes_data}")
    }
}

/// The integer instruction that does `op`, less its width.
fn binary(op: AtomicOp) -> Option<&'static str> {
    Some(match op {
        Add => "add.u",
        Sub => "sub.u",
        SMin => "min.s",
        UMin => "min.u",
        SMax => "max.s",
        UMax => "max.u",
        And => "and.b",
        Or => "or.b",
        Xor => "xor.b",
        _ => return None,
    })
}
