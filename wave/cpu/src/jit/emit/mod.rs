//! Writes a plan as an LLVM module: one function that runs a round of a workgroup.

mod alu;
mod cross_lane;
mod dense;
mod masks;
mod memory;
mod service;
mod slices;
mod spread;
mod text;
mod values;

use std::mem::offset_of;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use wave_ir::address::Address;
use wave_ir::{Block, Function, Op, Space, Terminator, Trap, Value};

use self::service::Handover;
use self::text::{I1, I8, I32, I64, INVARIANT, Label, Operand, PTR, Text};
use self::values::View;
use super::host::{Services, VectorIsa};
use super::loader::ENTRY;
use super::plan::{Facts, Plan, Step, Storage, Trace};
use crate::group::{AT_START, EXITED, Group, PATIENCE, WAITING};

const GROUP: Operand = PTR.named("%group");
const LDS: Operand = PTR.named("%lds");
const FRAMES: Operand = PTR.named("%frames");
const PRIVATE: Operand = PTR.named("%private");
const KERNARG: Operand = PTR.named("%kernarg");
const SERVICES: Operand = PTR.named("%services");
const WINDOW_START: Operand = I64.named("%window_start");
const WINDOW_LEN: Operand = I64.named("%window_len");
const PRIVATE_BYTES: Operand = I32.named("%private_bytes");
const PRIVATE_STRIDE: Operand = I64.named("%private_stride");
const WAVE: Operand = I32.named("%wave");
const FRAME: Operand = PTR.named("%frame");
/// The wave's private memory.
const STACK: Operand = PTR.named("%stack");

/// More accesses through a stack pointer than this mean code built with no optimisation. Fast paths for them all would
/// take LLVM minutes.
const MAX_STACK_ACCESSES: usize = 1000;

/// A module, and what it needs of a workspace.
pub(super) struct Emitted {
    pub(super) text: String,
    pub(super) lines: u32,
    /// The private memory that a lane uses with no test.
    pub(super) private_bytes: u64,
}

/// The module for workgroups of `waves` waves. What `isa` has and `host` lacks, LLVM emulates.
pub(super) fn emit(plan: &Plan<'_>, waves: u32, isa: VectorIsa, host: VectorIsa) -> Emitted {
    let mut text = Text::default();
    let function = plan.facts.function;
    let is_on_stack = |(value, address): &(&Value, &Address)| {
        !address.terms.is_empty()
            && function[**value].op.access().is_some_and(|access| access.space == Space::Private)
    };
    let mut emitter = Emitter {
        is_unoptimised: plan.facts.addresses.iter().filter(is_on_stack).count()
            > MAX_STACK_ACCESSES,
        private_bytes: 0,
        stage_bytes: crate::product::stage_bytes(function),
        function,
        facts: &plan.facts,
        storage: &plan.storage,
        isa,
        lanes: plan.facts.strides.lanes(),
        stack_arrays: plan
            .storage
            .stack
            .iter()
            .map(|bytes| text.alloca(format_args!("[{bytes} x i8]"), 64))
            .collect(),
        labels: function.blocks().map(|_| text.label()).collect(),
        next_wave: text.label(),
        patience: text.alloca(I32, 4),
        paused: text.alloca(I1, 1),
        only_barriers_pause: !function.contains(|op| op.pauses() && op != Op::Barrier),
        text,
        resumptions: Vec::new(),
        variables: FxHashMap::default(),
        buffers: FxHashMap::default(),
        handovers: Vec::new(),
        first_lane: I32.constant(0),
        in_slice: FxHashMap::default(),
        known: FxHashMap::default(),
        known_order: Vec::new(),
    };
    emitter.round(&plan.traces, waves);

    let group = format!("ptr align 64 dereferenceable({}) {GROUP:#}", size_of::<Group>());
    let kernarg = format!("ptr noalias dereferenceable({}) {KERNARG:#}", u16::MAX);
    let signature = format!(
        "define zeroext i1 @{ENTRY}({group}, ptr align 64 {LDS:#}, ptr noalias align 64 {FRAMES:#}, {PRIVATE}, {kernarg}, {SERVICES})"
    );
    let (processor, width) =
        if isa.min(host) == VectorIsa::Avx512 { ("x86-64-v4", 512) } else { ("x86-64-v3", 256) };
    // Without the tuning feature LLVM takes a gather apart into a branch for each lane.
    let attributes = format!(
        r#"nounwind alignstack=64 "stackrealign" null_pointer_is_valid "no-builtins" "target-cpu"="{processor}" "target-features"="+fast-gather" "prefer-vector-width"="{width}" "min-legal-vector-width"="{width}""#
    );
    let lines = emitter.text.lines;
    let handovers: String = emitter
        .handovers
        .iter()
        .enumerate()
        .map(|(number, handover)| handover.define(number))
        .collect();
    let text = text::module(&(emitter.text.function(&signature) + &handovers), &attributes);
    Emitted { text, lines, private_bytes: emitter.private_bytes }
}

struct Emitter<'p> {
    function: &'p Function,
    facts: &'p Facts<'p>,
    storage: &'p Storage,
    isa: VectorIsa,
    /// Of a slice.
    lanes: u32,
    is_unoptimised: bool,
    text: Text,
    private_bytes: u64,
    /// The room that matrix products need.
    stage_bytes: usize,

    stack_arrays: Vec<Operand>,
    /// Where each block starts.
    labels: Vec<Label>,
    next_wave: Label,
    /// Where a wave goes on after each pause. The first has state 1.
    resumptions: Vec<Label>,
    patience: Operand,
    /// Whether a wave has paused in this round, other than to wait until the engine lets it go on.
    paused: Operand,
    /// If so, every barrier is complete after a round, and the next round follows with no return to the engine.
    only_barriers_pause: bool,
    /// The stack slot of each uniform value and mask of the whole wave. LLVM turns them into registers.
    variables: FxHashMap<Value, Operand>,
    /// Stack memory for one instruction at a time.
    buffers: FxHashMap<&'static str, Operand>,
    handovers: Vec<Handover>,

    /// The number of the current slice's first lane; 0 outside slice loops.
    first_lane: Operand,
    /// What the current slice has computed.
    in_slice: FxHashMap<Value, Operand>,
    /// Views of values that are available here, and the order in which they became so.
    known: FxHashMap<(Value, View), Operand>,
    known_order: Vec<(Value, View)>,
}

impl Emitter<'_> {
    fn round(&mut self, traces: &[Trace], waves: u32) {
        let [first, head, last, done] = [(); 4].map(|()| self.text.label());
        let fields = [
            (WINDOW_START, offset_of!(Group, window_start)),
            (WINDOW_LEN, offset_of!(Group, window_len)),
            (PRIVATE_BYTES, offset_of!(Group, private_bytes)),
            (PRIVATE_STRIDE, offset_of!(Group, private_stride)),
        ];
        for (name, offset) in fields {
            let pointer = self.text.offset(GROUP, offset as u64);
            self.text.define(name, format_args!("load {}, {pointer}{INVARIANT}", name.ty));
        }
        self.text.jump(first);
        traces.iter().for_each(|trace| self.trace(trace));

        self.text.start(self.next_wave);
        let next = self.text.value(I32, format_args!("add nuw nsw {WAVE}, 1"));
        let is_last = self.text.compare("icmp eq", next, I32.constant(waves));
        self.text.branch(is_last, last, head);

        self.text.start(first);
        self.text.store(I1.constant(0), self.paused);
        self.text.jump(head);
        self.text.start(head);
        self.text
            .define(WAVE, format_args!("phi i32 [0, {first}], [{next:#}, {}]", self.next_wave));
        let pauses = !self.resumptions.is_empty();
        let offset =
            self.text.with_constant("mul", WAVE, if pauses { self.storage.frame_bytes } else { 0 });
        self.text.define(FRAME, format_args!("getelementptr i8, {FRAMES}, {offset}"));
        let wave = self.text.resize(WAVE, 64);
        let offset = self.text.binary("mul", wave, PRIVATE_STRIDE);
        self.text.define(STACK, format_args!("getelementptr i8, {PRIVATE}, {offset}"));
        let start = self.labels[Block::ENTRY.index()];
        if pauses {
            self.text.store(I32.constant(PATIENCE), self.patience);
            let pointer = self.state_pointer();
            let state = self.text.load(I32, pointer);
            let cases = [(AT_START.into(), start)]
                .into_iter()
                .chain((1..).zip(self.resumptions.iter().copied()));
            self.text.switch(state, self.next_wave, cases);
        } else {
            self.text.jump(start);
        }

        self.text.start(last);
        let paused = self.text.load(I1, self.paused);
        if self.only_barriers_pause {
            self.text.branch(paused, first, done);
            self.text.start(done);
        }
        self.text.line(format_args!("ret {paused}"));
    }

    fn state_pointer(&mut self) -> Operand {
        let states = self.text.offset(GROUP, offset_of!(Group, states) as u64);
        self.text.element(I32, states, WAVE)
    }

    fn stop_wave(&mut self, state: u32) {
        let pointer = self.state_pointer();
        self.text.store(I32.constant(state), pointer);
        self.text.jump(self.next_wave);
    }

    fn buffer(&mut self, name: &'static str, bytes: usize) -> Operand {
        *self
            .buffers
            .entry(name)
            .or_insert_with(|| self.text.alloca(format_args!("[{bytes} x {I8}]"), 64))
    }

    fn trace(&mut self, trace: &Trace) {
        self.text.start(self.labels[trace.first.index()]);
        self.forget_since(0);
        for step in &trace.steps {
            match step {
                Step::Wave(value) => self.wave_step(*value),
                Step::Slices(_, items) => self.slice_loop(items),
            }
        }
        self.leave_trace(trace.last);
    }

    fn wave_step(&mut self, value: Value) {
        let inst = &self.function[value];
        let results = match inst.op {
            op if op.pauses() => return self.pause(value),
            Op::Fence => return self.text.line(format_args!("fence seq_cst")),
            Op::Scatter => return self.scatter(value),
            Op::Product(product) => return self.product(value, product),
            Op::Load(_) => self.access(value),
            Op::Clock => {
                let clock = self.text.service(offset_of!(Services, clock));
                vec![self.text.value(I64, format_args!("call i64 {clock:#}()"))]
            }
            Op::Ballot | Op::Any | Op::ReadLane | Op::ReadFirst => vec![self.across_wave(value)],
            Op::Shuffle if inst.varying => {
                return self.permute(value, &self.facts.permutations[&value]);
            }
            Op::Shuffle => vec![self.first(inst.args[0])],
            Op::LaneBit => vec![self.first(inst.args[0])],
            _ if self.facts.is_lane_range(value) => vec![self.lane_range(value)],
            Op::Alu(op) if inst.varying => {
                let [x, y] = [0, 1].map(|i| self.wave_bits(inst.args[i]));
                vec![self.text.alu(op, &[x, y])]
            }
            _ => vec![self.compute(value)],
        };
        for (&member, result) in self.facts.bundle(&value).iter().zip(results) {
            self.set_variable(member, result);
            self.save_variable(member);
        }
    }

    fn pause(&mut self, value: Value) {
        let (resume, onward) = (self.text.label(), self.text.label());
        self.resumptions.push(resume);
        let state = self.resumptions.len() as u32;
        let op = self.function[value].op;
        if op == Op::Yield {
            let (before, give_way) = (self.text.load(I32, self.patience), self.text.label());
            let after = self.text.with_constant("add", before, -1);
            self.text.store(after, self.patience);
            let has_patience = self.text.compare("icmp ne", before, I32.constant(0));
            self.text.expect(has_patience, give_way);
            self.text.jump(onward);
            self.text.start(give_way);
        }
        if op == Op::Barrier && !self.only_barriers_pause {
            self.stop_wave(state | WAITING);
        } else {
            self.text.store(I1.constant(1), self.paused);
            self.stop_wave(state);
        }
        self.text.start(resume);
        self.storage
            .restored
            .get(&value)
            .into_iter()
            .flatten()
            .for_each(|&variable| self.restore_variable(variable));
        self.text.jump(onward);
        self.text.start(onward);
        self.forget_since(0);
    }

    fn leave_trace(&mut self, block: Block) {
        let terminator = self.function.terminator(block);
        let edges: Vec<_> =
            terminator.successors().into_iter().map(|target| (target, self.text.label())).collect();
        let edge =
            |target: Block| edges.iter().find(|edge| edge.0 == target).expect("a successor").1;
        match *terminator {
            Terminator::Jump(target) => self.text.jump(edge(target)),
            Terminator::Branch(condition, [taken, other]) => {
                let bits = self.wave_bits(condition);
                let any = self.text.compare("icmp ne", bits, bits.ty.constant(0));
                self.text.branch(any, edge(taken), edge(other));
            }
            Terminator::Switch(key, ref cases, default) => {
                let key = self.first(key);
                let key = self.text.int(key);
                self.text.switch(
                    key,
                    edge(default),
                    cases.iter().map(|&(case, target)| (case, edge(target))),
                );
            }
            Terminator::Exit if self.function.contains(Op::pauses) => self.stop_wave(EXITED),
            Terminator::Exit => self.text.jump(self.next_wave),
            Terminator::Trap(trap, pc) => self.trap(trap, pc),
        }
        let mark = self.known_order.len();
        for (target, label) in edges {
            self.text.start(label);
            self.set_wave_phis(block, target);
            self.text.jump(self.labels[target.index()]);
            self.forget_since(mark);
        }
    }

    fn trap(&mut self, trap: Trap, pc: u32) {
        let service = self.text.service(offset_of!(Services, trap));
        self.text.line(format_args!(
            "call void {service:#}(i32 {}, {}) cold noreturn\n unreachable",
            trap as u32,
            I32.constant(pc)
        ));
    }

    /// Sets the phis of `to`, which starts a trace, reading all their sources first.
    fn set_wave_phis(&mut self, from: Block, to: Block) {
        let places = &self.storage.places;
        let copies = self.facts.edge_copies(from, to).filter(|(phi, source)| phi != source);
        let (mut arrays, variables): (Vec<_>, Vec<_>) =
            copies.partition(|(phi, _)| places.contains_key(phi));
        arrays.retain(|(phi, source)| places.get(phi) != places.get(source));
        if !arrays.is_empty() {
            self.for_each_slice(self.is_worth_unrolling(arrays.len()), |this| {
                let vectors: Vec<_> =
                    arrays.iter().map(|&(_, source)| this.vector(source)).collect();
                arrays
                    .iter()
                    .zip(vectors)
                    .for_each(|(&(phi, _), vector)| this.store_lanes(phi, vector));
            });
        }
        let read = |&(phi, source): &(Value, Value)| {
            if self.function[phi].varying { self.wave_bits(source) } else { self.first(source) }
        };
        let sources: Vec<_> = variables.iter().map(read).collect();
        for (&(phi, _), source) in variables.iter().zip(sources) {
            self.set_variable(phi, source);
            self.save_variable(phi);
        }
    }
}
