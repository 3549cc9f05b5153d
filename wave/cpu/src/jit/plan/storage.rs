//! Finds the values that are used outside their slice loop or across a pause, and gives them memory.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use wave_ir::{Block, Type, Value};

use super::{Facts, Home, Item, Step, Trace};
use crate::slots::{self, Lifetime, Request};

/// The most stack that lane values may take. The rest go to the frame.
const MAX_STACK_BYTES: u32 = 32 << 10;

/// Memory that holds a value for every lane of the wave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::jit) enum Place {
    /// The array with this number on the stack, which waves share.
    Stack(u32),
    /// This offset in the wave's frame.
    Frame(u32),
}

#[derive(Default)]
pub(in crate::jit) struct Storage {
    /// For each value, whether code outside its slice loop reads it.
    escapes: Vec<bool>,
    /// Where lane values that escape, or belong to the whole wave, are kept. Masks and uniform values are variables.
    pub(in crate::jit) places: FxHashMap<Value, Place>,
    /// The size of each array on the stack.
    pub(in crate::jit) stack: Vec<u32>,
    /// The frame offset of each variable that has to survive a pause.
    pub(in crate::jit) saved: FxHashMap<Value, u32>,
    /// The variables to restore after each pause.
    pub(in crate::jit) restored: FxHashMap<Value, Vec<Value>>,
    pub(in crate::jit) frame_bytes: u32,
}

/// Walks the code in the order in which it is written, noting when values are made and used.
struct Timeline<'a> {
    facts: &'a Facts<'a>,
    now: u32,
    /// The slice loop that it is in.
    within: Home,
    lifetimes: Vec<Lifetime>,
    escapes: Vec<bool>,
    /// When each block starts and ends.
    spans: Vec<(u32, u32)>,
    pauses: Vec<(u32, Value)>,
}

impl Timeline<'_> {
    fn read(&mut self, source: Value) {
        self.lifetimes[source.index()].read_at(self.now);
        self.escapes[source.index()] |= self.facts.home(source) != self.within;
    }

    fn value(&mut self, value: Value) {
        self.now += 1;
        self.facts.visit_operands(value, &mut |source| self.read(source));
        self.facts
            .bundle(&value)
            .iter()
            .for_each(|member| self.lifetimes[member.index()].begin(self.now));
    }

    fn enter(&mut self, block: Block) {
        self.now += 1;
        self.spans[block.index()].0 = self.now;
        self.facts.function.phis(block).for_each(|phi| self.lifetimes[phi.index()].begin(self.now));
    }

    fn leave(&mut self, block: Block) {
        let facts = self.facts;
        self.now += 1;
        self.spans[block.index()].1 = self.now;
        let copied = facts
            .function
            .successors(block)
            .into_iter()
            .flat_map(|next| facts.edge_copies(block, next))
            .map(|copy| copy.1);
        for value in copied.chain(facts.function.terminator(block).operand()) {
            facts.visit_sources(value, &mut |source| self.read(source));
        }
    }

    fn slices(&mut self, number: u32, items: &[Item]) {
        let facts = self.facts;
        let mut read_whole = Vec::new();
        self.within = Home::Slices(number);
        for item in items {
            match item {
                Item::Value(value) => {
                    self.value(*value);
                    read_whole.extend(facts.whole_operand(*value));
                }
                Item::Region(region) => {
                    self.leave(region.head);
                    for &block in &region.blocks {
                        self.enter(block);
                        facts.placed_in(block).for_each(|value| self.value(value));
                        self.leave(block);
                    }
                    self.enter(region.join);
                }
            }
        }
        self.within = Home::Wave;
        // The last slice still reads the first one's lanes.
        self.now += 1;
        read_whole.into_iter().for_each(|source| self.read(source));
    }

    fn trace(&mut self, trace: &Trace) {
        self.enter(trace.first);
        for step in &trace.steps {
            match *step {
                Step::Slices(number, ref items) => self.slices(number, items),
                Step::Wave(value) => {
                    self.value(value);
                    if self.facts.function[value].op.pauses() {
                        self.pauses.push((self.now, value));
                    }
                }
            }
        }
        self.leave(trace.last);
    }

    /// The pauses that `value` lives through.
    fn pauses_during(&self, value: Value) -> &[(u32, Value)] {
        let Lifetime { start, end } = self.lifetimes[value.index()];
        let later = &self.pauses[self.pauses.partition_point(|pause| pause.0 <= start)..];
        &later[..later.partition_point(|pause| pause.0 < end)]
    }
}

impl Storage {
    pub(super) fn new(facts: &Facts<'_>, traces: &[Trace]) -> Storage {
        let function = facts.function;
        let count = function.values().len();
        let (lifetimes, escapes, spans) = (
            vec![Lifetime::default(); count],
            vec![false; count],
            vec![(0, 0); function.blocks().len()],
        );
        let mut timeline = Timeline {
            facts,
            now: 0,
            within: Home::Wave,
            lifetimes,
            escapes,
            spans,
            pauses: Vec::new(),
        };
        traces.iter().for_each(|trace| timeline.trace(trace));
        let edges = function
            .blocks()
            .flat_map(|from| function.successors(from).into_iter().map(move |to| (from, to)));
        let loops = edges
            .map(|(from, to)| timeline.spans[to.index()].0..timeline.spans[from.index()].1)
            .filter(|span| !span.is_empty());
        let loops = loops.collect();
        slots::extend_over_loops(&mut timeline.lifetimes, loops);

        let mut this = Storage::default();
        let is_kept = |value: &Value| {
            function[*value].op.has_result()
                && (facts.home(*value) == Home::Wave || timeline.escapes[value.index()])
        };
        let is_array = |value: Value| function[value].varying && function[value].ty != Type::Bool;
        let heirs = slots::heirs(function);
        let mut in_frame: Vec<_> = function
            .values()
            .map(|value| is_kept(&value) && !timeline.pauses_during(value).is_empty())
            .collect();
        for (value, heir) in
            heirs.iter().enumerate().filter_map(|(value, heir)| Some((value, (*heir)?)))
        {
            let either = in_frame[value] || in_frame[heir];
            (in_frame[value], in_frame[heir]) = (either, either);
        }
        let requests: Vec<_> = (function.values().zip(heirs))
            .map(|(value, heir)| {
                let class =
                    (function.wave_size() * function[value].ty.bits() / 8, in_frame[value.index()]);
                (is_kept(&value) && is_array(value)).then_some(Request {
                    lifetime: timeline.lifetimes[value.index()],
                    class,
                    heir,
                })
            })
            .collect();
        let (assigned, classes) = slots::assign(&requests);
        let places: Vec<_> =
            classes.into_iter().map(|(bytes, in_frame)| this.add_array(bytes, in_frame)).collect();
        this.places = function
            .values()
            .zip(assigned)
            .filter_map(|(value, slot)| Some((value, places[slot? as usize])))
            .collect();

        for value in function.values().filter(|value| is_kept(value) && !is_array(*value)) {
            for &(_, pause) in timeline.pauses_during(value) {
                this.restored.entry(pause).or_default().push(value);
                this.saved.entry(value).or_insert_with(|| {
                    this.frame_bytes += 8;
                    this.frame_bytes - 8
                });
            }
        }
        this.frame_bytes = this.frame_bytes.next_multiple_of(64);
        this.escapes = timeline.escapes;
        this
    }

    pub(in crate::jit) fn escapes(&self, value: Value) -> bool {
        self.escapes[value.index()]
    }

    fn add_array(&mut self, bytes: u32, in_frame: bool) -> Place {
        if in_frame || self.stack.iter().sum::<u32>() + bytes > MAX_STACK_BYTES {
            self.frame_bytes += bytes;
            return Place::Frame(self.frame_bytes - bytes);
        }
        self.stack.push(bytes);
        Place::Stack(self.stack.len() as u32 - 1)
    }
}
