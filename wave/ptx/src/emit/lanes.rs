//! Operations across lanes. With two lanes in each thread, thread `t` has lanes `t` and `t + 32`.

use wave_ir::Type::{B32, B64, Bool};
use wave_ir::{Op, Value};

use super::Emitter;
use super::text::{Reg, make, put};

impl Emitter<'_> {
    pub(super) fn across_lanes(&mut self, value: Value) {
        let (inst, to) = (&self.function[value], self.home(value, 0));
        let source = inst.args[0];
        match inst.op {
            Op::Ballot => {
                let vote = |lane| {
                    let mask = self.read(source, lane);
                    make!(self, B32, "vote.sync.ballot.b32", "{mask}, -1")
                };
                match (0..inst.ty.bits() / 32).map(vote).collect::<Vec<_>>()[..] {
                    [low, high] => put!(self, "mov.b64 {to}, {{{low}, {high}}}"),
                    ref only => self.copy(to, only[0]),
                }
            }
            Op::Any => {
                let mask = self.in_any_own_lane(source);
                put!(self, "vote.sync.any.pred {to}, {mask}, -1");
            }
            Op::LaneBit => {
                for lane in self.lanes_of(value) {
                    let (bits, id) = (self.read(source, 0), self.lane_id(lane));
                    let (ty, kind) = (bits.ty, bits.kind());
                    let shifted = make!(self, ty, "shr.{kind}", "{bits}, {id}");
                    let bit = make!(self, ty, "and.{kind}", "{shifted}, 1");
                    put!(self, "setp.ne.{kind} {}, {bit}, 0", self.home(value, lane));
                }
            }
            _ => {
                for lane in self.lanes_of(value) {
                    let fetched = self.fetch(source, inst.args[1], lane);
                    self.copy(self.home(value, lane), fetched);
                }
            }
        }
    }

    /// What `source` is in the lane that `from` names.
    fn fetch(&mut self, source: Value, from: Value, lane: u32) -> Reg {
        let id = self.read(from, lane);
        if self.lanes_of(source).len() == 1 {
            return self.shuffle(self.read(source, 0), id);
        }
        let [low, high] = [0, 1].map(|lane| self.read(source, lane));
        let half = make!(self, B32, "and.b32", "{id}, 32");
        let is_high = make!(self, Bool, "setp.ne.b32", "{half}, 0");
        if self.function[from].varying {
            let [low, high] = [low, high].map(|source| self.shuffle(source, id));
            return make!(self, B32, "selp.b32", "{high}, {low}, {is_high}");
        }
        let chosen = make!(self, B32, "selp.b32", "{high}, {low}, {is_high}");
        self.shuffle(chosen, id)
    }

    /// Only the lowest five bits of `thread` count.
    fn shuffle(&mut self, source: Reg, thread: impl std::fmt::Display) -> Reg {
        make!(self, B32, "shfl.sync.idx.b32", "{source}, {thread}, 31, -1")
    }

    /// Gives every thread what the first has.
    pub(super) fn broadcast(&mut self, register: Reg) {
        if register.ty == B64 {
            let [low, high] = self.halves(register).map(|half| self.shuffle(half, 0));
            return put!(self, "mov.b64 {register}, {{{low}, {high}}}");
        }
        let first = self.shuffle(register, 0);
        self.copy(register, first);
    }

    pub(super) fn in_any_own_lane(&mut self, mask: Value) -> Reg {
        self.lanes_of(mask).skip(1).fold(self.read(mask, 0), |any, lane| {
            let other = self.read(mask, lane);
            make!(self, Bool, "or.pred", "{any}, {other}")
        })
    }
}
