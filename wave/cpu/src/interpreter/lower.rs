//! From IR to the interpreter's steps.

use cranelift_entity::EntityRef;
use wave_ir::{Alu, Block, Function, Op, Terminator, Type, Value};

use super::{CHUNK_LANES, Next, Program, Run, Slot, Step, alu, steps};
use crate::group::WAITING;
use crate::product;
use crate::slots::{self, Lifetime, Request};

/// The size of a value: its type, and how many chunks it has.
type Class = (Type, u32);

fn class(function: &Function, value: Value) -> Class {
    let inst = &function[value];
    (
        inst.ty,
        if inst.varying && inst.ty != Type::Bool {
            function.wave_size() / CHUNK_LANES as u32
        } else {
            1
        },
    )
}

fn chunk_bytes(ty: Type) -> u32 {
    if ty == Type::Bool { 8 } else { ty.bits() / 8 * CHUNK_LANES as u32 }
}

fn lifetimes(function: &Function) -> Vec<Lifetime> {
    // A block has a position for its start, one for each instruction, and one for its end.
    let start = |block: Block| function.value_range(block).start + 2 * block.as_u32();
    let end = |block: Block| function.value_range(block).end + 2 * block.as_u32() + 1;
    let mut lifetimes = vec![Lifetime::default(); function.values().len()];
    let mut loops = Vec::new();
    for block in function.blocks() {
        for (value, position) in function.values_in(block).zip(start(block) + 1..) {
            let inst = &function[value];
            lifetimes[value.index()].begin(if inst.op == Op::Phi {
                start(block)
            } else {
                position
            });
            for (edge, arg) in inst.args.iter().enumerate() {
                lifetimes[arg.index()].read_at(if inst.op == Op::Phi {
                    end(function.predecessors(block)[edge])
                } else {
                    position
                });
            }
        }
        if let Some(operand) = function.terminator(block).operand() {
            lifetimes[operand.index()].read_at(end(block));
        }
        loops.extend(
            function
                .successors(block)
                .into_iter()
                .filter(|&next| next <= block)
                .map(|next| start(next)..end(block)),
        );
    }
    slots::extend_over_loops(&mut lifetimes, loops);
    lifetimes
}

fn copy((ty, chunks): Class, result: Slot, source: Slot) -> Step {
    Step { run: steps::routine(Op::Phi, ty), op: Op::Phi, chunks, result, args: [source; 4] }
}

/// Hands out the parts of a frame.
#[derive(Default)]
struct Frame {
    size: u32,
}

impl Frame {
    fn add(&mut self, (ty, chunks): Class) -> Slot {
        let offset = self.size.next_multiple_of(chunk_bytes(ty));
        self.size = offset + chunks * chunk_bytes(ty);
        Slot { offset, stride: if chunks == 1 { 0 } else { chunk_bytes(ty) } }
    }
}

struct Lowering<'f> {
    function: &'f Function,
    slots: Vec<Slot>,
    /// Room for any one value, to break a cycle of copies.
    spare: u32,
    /// Where matrix products have their operands.
    stage: u32,
    /// A block's first run has the block's number.
    runs: Vec<Run>,
}

impl Program {
    /// Prepares `function`, which is verified and has no compound operation.
    pub(crate) fn new(function: &Function) -> Program {
        let known = |value: Value| {
            function.constant(value).or((function[value].op == Op::Undef).then_some(0))
        };
        let mut frame = Frame::default();
        let mut constants = Vec::new();
        let mut slots = vec![Slot::default(); function.values().len()];
        for (value, bits) in function.values().filter_map(|value| Some((value, known(value)?))) {
            let ty = function[value].ty;
            slots[value.index()] = frame.add((ty, 1));
            constants.resize(slots[value.index()].offset as usize, 0);
            match ty {
                Type::Bool => constants.extend(bits.wrapping_neg().to_le_bytes()),
                _ => constants
                    .extend(bits.to_le_bytes()[..ty.bits() as usize / 8].repeat(CHUNK_LANES)),
            }
        }

        let requests: Vec<_> =
            (function.values().zip(lifetimes(function)).zip(slots::heirs(function)))
                .map(|((value, lifetime), heir)| {
                    let needs_slot = known(value).is_none() && function[value].op.has_result();
                    needs_slot.then(|| Request { lifetime, class: class(function, value), heir })
                })
                .collect();
        let (assigned, classes) = slots::assign(&requests);
        let places: Vec<Slot> = classes.into_iter().map(|class| frame.add(class)).collect();
        for (slot, assigned) in slots.iter_mut().zip(assigned) {
            *slot = assigned.map_or(*slot, |assigned| places[assigned as usize]);
        }

        let spare = frame.add((Type::B64, function.wave_size() / CHUNK_LANES as u32)).offset;
        let stage = frame.size.next_multiple_of(64);
        frame.size = stage + product::stage_bytes(function) as u32;
        let runs =
            function.blocks().map(|_| Run { steps: Box::default(), next: Next::Exit }).collect();
        let mut lowering = Lowering { function, slots, spare, stage, runs };
        function.blocks().for_each(|block| lowering.block(block));
        let pauses = function.contains(Op::pauses);
        Program {
            runs: lowering.runs,
            constants,
            frame_bytes: frame.size.next_multiple_of(64) as usize,
            pauses,
        }
    }
}

impl Lowering<'_> {
    fn add_run(&mut self, steps: Vec<Step>, next: Next) -> u32 {
        self.runs.push(Run { steps: steps.into(), next });
        self.runs.len() as u32 - 1
    }

    fn block(&mut self, block: Block) {
        let function = self.function;
        let (mut run, mut steps) = (block.index(), Vec::new());
        for value in function.values_in(block) {
            match function[value].op {
                Op::Const(_) | Op::Undef | Op::Phi | Op::Prefetch => {}
                op if op.pauses() => {
                    let rest = self.add_run(Vec::new(), Next::Exit);
                    let next = match op {
                        Op::Barrier => Next::Pause(rest | WAITING),
                        Op::Sleep => Next::Pause(rest),
                        _ => Next::Yield(rest),
                    };
                    self.runs[run] = Run { steps: std::mem::take(&mut steps).into(), next };
                    run = rest as usize;
                }
                op @ Op::Product(_) => {
                    steps.extend(function[value].args.iter().enumerate().map(|(index, arg)| {
                        let ty = function[*arg].ty;
                        let place = self
                            .staged(ty, product::operand_offset(ty, function.wave_size(), index));
                        copy(
                            (ty, function.wave_size() / CHUNK_LANES as u32),
                            place,
                            self.slots[arg.index()],
                        )
                    }));
                    let stage = self.staged(Type::B32, 0);
                    steps.push(Step {
                        run: steps::routine(op, Type::B32),
                        op,
                        chunks: 0,
                        result: stage,
                        args: [stage; 4],
                    });
                }
                Op::Item(item)
                    if let Op::Product(product) = function[function[value].args[0]].op =>
                {
                    let place = self.staged(
                        product.ty(),
                        product::item_offset(product, function.wave_size(), item),
                    );
                    steps.push(copy(class(function, value), self.slots[value.index()], place));
                }
                _ => steps.push(self.step(value)),
            }
        }
        let next = match *function.terminator(block) {
            Terminator::Jump(target) => {
                steps.extend(self.copies(block, target));
                Next::Jump(target.as_u32())
            }
            Terminator::Branch(condition, targets) => Next::Branch(
                self.slots[condition.index()],
                targets.map(|target| self.edge(block, target)),
            ),
            Terminator::Switch(key, ref cases, default) => {
                let mut cases: Box<[_]> =
                    cases.iter().map(|&(case, target)| (case, self.edge(block, target))).collect();
                cases.sort_unstable();
                Next::Switch(
                    self.slots[key.index()],
                    function[key].ty == Type::B64,
                    cases,
                    self.edge(block, default),
                )
            }
            Terminator::Exit => Next::Exit,
            Terminator::Trap(trap, pc) => Next::Trap(trap, pc),
        };
        self.runs[run] = Run { steps: steps.into(), next };
    }

    fn staged(&self, ty: Type, offset: usize) -> Slot {
        Slot { offset: self.stage + offset as u32, stride: chunk_bytes(ty) }
    }

    fn step(&self, value: Value) -> Step {
        let inst = &self.function[value];
        let (op, operands) = match inst.op {
            Op::Merge => (Op::Alu(Alu::Select), &inst.args[..]),
            Op::Within => (Op::Phi, &inst.args[1..]),
            op => (op, &inst.args[..]),
        };
        let controlling = |op: Alu| self.function[operands[op.controlling_operand()]].ty;
        let run = match op {
            Op::Alu(op) if controlling(op) != Type::Bool => alu::routine(op, controlling(op)),
            _ => steps::routine(op, inst.ty),
        };
        let args = std::array::from_fn(|i| {
            operands.get(i).map_or(Slot::default(), |arg| self.slots[arg.index()])
        });
        let chunks = if inst.varying { self.function.wave_size() / CHUNK_LANES as u32 } else { 1 };
        Step { run, op, chunks, result: self.slots[value.index()], args }
    }

    /// The run to go to for the edge from `from` to `to`.
    fn edge(&mut self, from: Block, to: Block) -> u32 {
        let copies = self.copies(from, to);
        if copies.is_empty() { to.as_u32() } else { self.add_run(copies, Next::Jump(to.as_u32())) }
    }

    /// Steps that set the phis of `to` as if all at once.
    fn copies(&self, from: Block, to: Block) -> Vec<Step> {
        let moves = self.function.edge_copies(from, to);
        let mut pending: Vec<_> = moves
            .map(|(phi, source)| {
                (class(self.function, phi), self.slots[phi.index()], self.slots[source.index()])
            })
            .filter(|(_, result, source)| result != source)
            .collect();
        let mut steps = Vec::new();
        while let Some(&(class, blocked, _)) = pending.first() {
            match pending
                .iter()
                .position(|&(_, result, _)| pending.iter().all(|other| other.2 != result))
            {
                Some(ready) => {
                    let (class, result, source) = pending.swap_remove(ready);
                    steps.push(copy(class, result, source));
                }
                None => {
                    let spare = Slot { offset: self.spare, ..blocked };
                    steps.push(copy(class, spare, blocked));
                    pending
                        .iter_mut()
                        .filter(|other| other.2 == blocked)
                        .for_each(|other| other.2 = spare);
                }
            }
        }
        steps
    }
}
