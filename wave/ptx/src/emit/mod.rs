//! Writes a planned function as PTX: its frame, its control flow, and what each instruction becomes.

mod alu;
mod atomics;
mod inputs;
mod lanes;
mod memory;
mod text;

use std::mem::offset_of;
use std::ops::Range;

use wave_ir::Type::{B32, B64, Bool};
use wave_ir::{Axis, Block, CLOCK_KHZ, Function, Input, Op, Segment, Terminator, Value};

use self::text::{Reg, Text, make, put};
use crate::numbers::{Numbers, WIDEST};
use crate::plan::Plan;
use crate::{ENTRY, Header, LEAST_CAPABILITY, Module, Report, Stop, Variant};

/// The 32-bit registers of a multiprocessor.
const REGISTERS: u32 = 64 << 10;
/// Where an access goes that is past the end of private memory.
const STACK_OVERFLOW: &str = "overflow";

struct Emitter<'a> {
    function: &'a Function,
    plan: &'a Plan,
    numbers: &'a Numbers,
    variant: &'a Variant,
    text: Text,
    block: Block,
    /// Whether a global address may point into the parameter, which only generic loads can read.
    reads_parameter: bool,
    /// For each value, whether anything but float arithmetic reads it.
    is_read_as_bits: Vec<bool>,
}

pub(crate) fn module(
    function: &Function,
    plan: &Plan,
    numbers: &Numbers,
    variant: &Variant,
) -> Module {
    let mut text = Text::default();
    text.registers = 1 + function.values().len() as u32 * plan.lanes;
    let mut emitter = Emitter {
        function,
        plan,
        numbers,
        variant,
        text,
        block: Block::ENTRY,
        reads_parameter: function.contains(|op| {
            matches!(op, Op::Input(Input::Address(Segment::Kernarg | Segment::Packet)))
        }),
        is_read_as_bits: alu::read_as_bits(function),
    };
    put!(emitter, "setp.eq.b32 {}, 0, 0", Reg::TRUE);
    function.blocks().for_each(|block| emitter.block(block));
    emitter.text.place(STACK_OVERFLOW);
    emitter.stop(Stop::StackOverflow, 0);

    let items: u32 = variant.workgroup.iter().product();
    let threads = items.next_multiple_of(function.wave_size()) / plan.lanes;
    let limit = match variant.is_cooperative {
        true => format!(".maxnreg {}", REGISTERS / Variant::RESIDENT_THREADS * plan.lanes),
        false => format!(".maxntid {threads}"),
    };
    let parameter_bytes =
        (size_of::<Header>() as u32 + variant.kernarg_bytes).next_multiple_of(WIDEST);
    let private_bytes = emitter.private_bytes().max(WIDEST) * plan.lanes;
    let ([major, minor], entry) = (LEAST_CAPABILITY, ENTRY.to_string_lossy());
    let Text { lines, cold_lines, registers, .. } = emitter.text;
    let text = format!(
        ".version 8.1
.target sm_{major}{minor}
.address_size 64
.extern .shared .align {WIDEST} .b8 lds[];
.visible .entry {entry}(.param .align {WIDEST} .b8 launch[{parameter_bytes}]) {limit}
{{
\t.reg .pred %p<{registers}>;
\t.reg .b32 %r<{registers}>;
\t.reg .b64 %d<{registers}>;
\t.reg .b16 %h<4>;
\t.local .align {WIDEST} .b8 private[{private_bytes}];
{lines}{cold_lines}}}
"
    );
    Module { text, threads }
}

impl Emitter<'_> {
    /// Where the thread keeps `value` for one of its lanes.
    fn home(&self, value: Value, lane: u32) -> Reg {
        let inst = &self.function[value];
        let lane = if inst.varying { lane } else { 0 };
        Reg { ty: inst.ty, number: 1 + value.as_u32() * self.plan.lanes + lane }
    }

    fn read(&self, value: Value, lane: u32) -> Reg {
        let is_set = self.function[value].ty == Bool
            && (self.function.constant(value) == Some(1)
                || self.plan.divergence.is_set(value, self.block));
        if is_set { Reg::TRUE } else { self.home(value, lane) }
    }

    /// Those of the thread's lanes for which `value` is computed.
    fn lanes_of(&self, value: Value) -> Range<u32> {
        0..if self.function[value].varying { self.plan.lanes } else { 1 }
    }

    fn copy(&mut self, to: Reg, from: Reg) {
        put!(self, "mov.{} {to}, {from}", to.kind());
    }

    fn both(&mut self, mask: Reg, condition: Reg) -> Reg {
        if mask == Reg::TRUE {
            condition
        } else {
            make!(self, Bool, "and.pred", "{mask}, {condition}")
        }
    }

    fn halves(&mut self, value: Reg) -> [Reg; 2] {
        let [low, high] = [B32; 2].map(|ty| self.text.register(ty));
        put!(self, "mov.b64 {{{low}, {high}}}, {value}");
        [low, high]
    }

    fn block(&mut self, block: Block) {
        self.block = block;
        self.text.place(block);
        for value in self.function.values_in(block) {
            if self.plan.releases.contains(&value) {
                self.fence();
            }
            if self.plan.syncs.contains(&value) {
                put!(self, "bar.warp.sync -1");
            }
            self.instruction(value);
            if self.plan.broadcasts.contains(&value) {
                self.broadcast(self.home(value, 0));
            }
        }
        self.terminator();
    }

    fn instruction(&mut self, value: Value) {
        let (inst, to) = (&self.function[value], self.home(value, 0));
        let lanes = self.lanes_of(value);
        match inst.op {
            // What is known of other values' bits takes an undefined one for 0.
            Op::Const(_) | Op::Undef => match (inst.ty, self.function.constant(value).unwrap_or(0))
            {
                (Bool, bit) => put!(self, "setp.ne.b32 {to}, {bit}, 0"),
                (_, bits) => put!(self, "mov.{} {to}, {bits:#x}", to.kind()),
            },
            Op::Input(input) => {
                lanes.for_each(|lane| self.input(self.home(value, lane), input, lane))
            }
            Op::Fixed(segment, offset, width) => self.fixed(to, segment, offset.into(), width),
            Op::Alu(op) => lanes.for_each(|lane| self.alu(op, value, lane)),
            Op::Ballot | Op::LaneBit | Op::Any | Op::ReadLane | Op::Shuffle => {
                self.across_lanes(value)
            }
            Op::Load(access) | Op::Store(access) => {
                if let Some(members) = self.plan.bundles.at(value) {
                    lanes.for_each(|lane| self.transfer(access, members, lane));
                }
            }
            Op::Atomic(op, access) => lanes.for_each(|lane| self.atomic(op, access, value, lane)),
            Op::Fence => self.fence(),
            Op::Barrier => put!(self, "bar.sync 0"),
            // Waves that wait for the host must leave the bus to those that have something to send.
            Op::Sleep => put!(
                self,
                "nanosleep.u32 {}",
                if self.variant.hostcall.is_some() { 2048 } else { 32 }
            ),
            Op::Clock => {
                let nanoseconds = make!(self, B64, "mov.u64", "%globaltimer");
                put!(self, "div.u64 {to}, {nanoseconds}, {}", 1_000_000 / CLOCK_KHZ);
            }
            // Phis are copies on edges, and the hardware lets every warp make progress.
            Op::Phi | Op::Yield | Op::Prefetch => {}
            Op::Merge | Op::Within | Op::ReadFirst | Op::Scatter | Op::Product(_) | Op::Item(_) => {
                unreachable!("the passes leave no {:?}", inst.op)
            }
        }
    }

    /// The IR does not say who is to see the order, so it may be the host.
    fn fence(&mut self) {
        put!(self, "fence.acq_rel.sys");
    }

    fn terminator(&mut self) {
        match *self.function.terminator(self.block) {
            Terminator::Jump(target) => self.go_to(target),
            Terminator::Branch(condition, [taken, other]) => {
                let votes = self.plan.divergence.votes(self.function, self.block);
                let mut holds = self.in_any_own_lane(condition);
                if votes {
                    holds = make!(self, Bool, "vote.sync.any.pred", "{holds}, -1");
                }
                self.go_if(holds, votes || !self.function[condition].varying, taken);
                self.go_to(other);
            }
            Terminator::Switch(key, ref cases, default) => {
                let key = self.read(key, 0);
                let kind = key.kind();
                for &(case, target) in cases {
                    let matches = make!(self, Bool, "setp.eq.{kind}", "{key}, {case:#x}");
                    self.go_if(matches, true, target);
                }
                self.go_to(default);
            }
            Terminator::Exit => put!(self, "ret"),
            Terminator::Trap(trap, offset) => self.stop(Stop::Trap(trap), offset),
        }
    }

    fn go_if(&mut self, condition: Reg, is_uniform: bool, target: Block) {
        let (onward, manner) = (self.text.label(), if is_uniform { ".uni" } else { "" });
        put!(self, "@!{condition} bra{manner} {onward}");
        self.go_to(target);
        self.text.place(onward);
    }

    /// Phis may read each other, so all their new values are taken before any is given.
    fn go_to(&mut self, target: Block) {
        let mut copies = Vec::new();
        for (phi, value) in self.function.edge_copies(self.block, target) {
            for lane in self.lanes_of(phi) {
                let (to, from) = (self.home(phi, lane), self.read(value, lane));
                let kept = self.text.register(to.ty);
                self.copy(kept, from);
                copies.push((to, kept));
            }
        }
        copies.into_iter().for_each(|(to, from)| self.copy(to, from));
        put!(self, "bra.uni {target}");
    }

    fn stop(&mut self, stop: Stop, offset: u32) {
        let report = self.header(B64, offset_of!(Header, report));
        let tag = self.header(B32, offset_of!(Header, tag));
        let [x, y, z] = [Axis::X, Axis::Y, Axis::Z].map(|axis| self.workgroup_id(axis));
        put!(
            self,
            "st.volatile.global.v4.b32 [{report}+{}], {{{x}, {y}, {z}, 0}}",
            offset_of!(Report, workgroup)
        );
        put!(self, "st.volatile.global.v4.b32 [{report}], {{{}, {tag}, {offset}, 0}}", stop.code());
        self.fence();
        put!(self, "trap");
    }
}
