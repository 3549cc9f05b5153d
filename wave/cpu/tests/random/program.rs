//! Makes random programs in the style of lifted code: registers, merges under EXEC, and masks kept as integers.
//!
//! They have no races. Each wave has its own part of global memory and of LDS, in which its lanes freely communicate.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use wave_ir::{
    Access, Alu, AtomicOp, Axis, Block, Builder, Expr, Function, Input, Op, Segment, Space,
    Terminator, Type, Width,
};
use wave_ir::{LDS_APERTURE, PRIVATE_APERTURE};

/// Of global memory for each wave: the first half to work in, the second for its registers at the end.
const WAVE_BYTES: u32 = 2 * AREA_BYTES;
pub const PRIVATE_BYTES: u32 = 36;
pub const LDS_BYTES: u32 = 1 << 16;
const AREA_BYTES: u32 = 4096;
const WORKGROUPS: u32 = 3;
/// Enough for the most waves that a grid here has.
pub const MEMORY_WORDS: usize = 32 * WAVE_BYTES as usize / 4;
const VECTORS: usize = 6;
const SCALARS: usize = 3;
/// The registers after the vector and scalar ones.
const EXEC: usize = VECTORS + SCALARS;

/// What a program may count on.
#[derive(Clone, Copy)]
pub struct Rules {
    /// Whether lanes that update the same address do so in the order of their numbers.
    pub lanes_take_turns: bool,
}

/// What a program is run with.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    seed: u64,
    /// Of a workgroup.
    pub size: [u32; 3],
}

impl Trial {
    pub fn grid(&self) -> [u32; 3] {
        let [x, y, z] = self.size;
        [x * WORKGROUPS, y, z]
    }

    /// What global memory holds at the start.
    pub fn memory(&self) -> Vec<u32> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        (0..MEMORY_WORDS).map(|_| interesting_word(&mut rng)).collect()
    }

    pub fn kernarg(&self, memory: u64) -> Vec<u8> {
        let mut rng = StdRng::seed_from_u64(!self.seed);
        [memory, rng.random(), rng.random_range(0..1 << 8)].map(u64::to_le_bytes).concat()
    }
}

pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("ANYHIP_TEST_SEEDS") else { return default };
    let (first, end) = text.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn interesting_word(rng: &mut StdRng) -> u32 {
    const EDGES: [u32; 12] = [
        0,
        1,
        31,
        32,
        0x7c00,
        0x0080_0000,
        0x4f00_0000,
        0x7f80_0000,
        0x7fff_ffff,
        0x8000_0000,
        0xcf00_0000,
        !0,
    ];
    match rng.random_range(0..4) {
        0 => *EDGES.choose(rng).unwrap(),
        1 => rng.random_range(0..80),
        2 => rng.random_range(-300.0f32..300.0).to_bits(),
        _ => rng.random(),
    }
}

pub fn generate(seed: u64, rules: Rules) -> (Function, Trial) {
    let mut rng = StdRng::seed_from_u64(seed);
    let sizes = [
        [64, 1, 1],
        [128, 1, 1],
        [100, 1, 1],
        [16, 8, 1],
        [8, 4, 3],
        [48, 3, 1],
        [7, 5, 3],
        [32, 2, 2],
        [1, 70, 1],
    ];
    let trial = Trial { seed, size: *sizes.choose(&mut rng).unwrap() };
    let b = Builder::new(if rng.random() { 32 } else { 64 });
    let mut generator = Generator::start(&b, rng, rules);
    for _ in 0..3 {
        generator.statements(0);
        generator.exchange_between_waves();
    }
    generator.store_registers();
    (b.finish(), trial)
}

struct Generator<'b> {
    b: &'b Builder,
    rng: StdRng,
    rules: Rules,
    block: Block,
    registers: Vec<Expr<'b>>,
    /// The start of the wave's part of global memory.
    area: Expr<'b>,
    pc: u32,
}

impl<'b> Generator<'b> {
    fn start(b: &'b Builder, rng: StdRng, rules: Rules) -> Generator<'b> {
        let argument = |offset, width: Width| {
            b.inst(Op::Fixed(Segment::Kernarg, offset, width), width.ty(), &[])
        };
        let group = b.input(Input::WorkgroupId(Axis::X));
        let wave = group * b.input(Input::WaveCount) + b.input(Input::WaveId);
        let (lane, exec) = (b.input(Input::LaneId), b.input(Input::Exec));
        let ids = Axis::ALL.iter().map(|&axis| b.input(Input::LocalId(axis)));
        // Lanes that hold no work-item have ids that mean nothing.
        let vectors = ids.map(|id| exec.select(id, 0)).chain([
            lane,
            lane * 3 + wave,
            lane + argument(8, Width::B32),
        ]);
        let registers = vectors
            .chain([argument(12, Width::B32), argument(16, Width::B32), group, exec])
            .collect();
        let area = argument(0, Width::B64) + (wave * WAVE_BYTES).zext();
        let mut this = Generator { b, rng, rules, block: Block::ENTRY, registers, area, pc: 0 };
        for offset in (0..AREA_BYTES).step_by(4 * b.wave_size() as usize) {
            this.access(
                Op::Store,
                Space::Lds,
                Width::B32,
                &[b.bool(true), this.lds_area() + (lane << 2) + offset, lane ^ offset],
            );
        }
        for offset in (0..PRIVATE_BYTES).step_by(4) {
            this.access(
                Op::Store,
                Space::Private,
                Width::B32,
                &[b.bool(true), b.b32(offset), lane + offset],
            );
        }
        this
    }

    fn lds_area(&self) -> Expr<'b> {
        self.b.input(Input::WaveId) * AREA_BYTES
    }

    fn access(
        &mut self,
        op: impl Fn(Access) -> Op,
        space: Space,
        width: Width,
        args: &[Expr<'b>],
    ) -> Expr<'b> {
        self.pc += 4;
        let op = op(Access { space, width, coherent: false, half: None, pc: self.pc });
        self.b.inst(op, if op.has_result() { width.ty() } else { Type::Bool }, args)
    }

    fn exec(&self) -> Expr<'b> {
        self.registers[EXEC]
    }

    fn scalar(&mut self) -> Expr<'b> {
        match self.rng.random_range(0..=SCALARS) {
            SCALARS => self.b.b32(interesting_word(&mut self.rng)),
            number => self.registers[VECTORS + number],
        }
    }

    fn whole_vector(&mut self) -> Expr<'b> {
        self.registers[self.rng.random_range(0..VECTORS)]
    }

    fn word(&mut self) -> Expr<'b> {
        if self.rng.random_ratio(1, 4) {
            self.scalar()
        } else {
            self.whole_vector().within(self.exec())
        }
    }

    fn condition(&mut self) -> Expr<'b> {
        let (x, y) = (self.word(), self.word());
        match self.rng.random_range(0..4) {
            0 => (x & 1).equals(0),
            1 => (x & 63).ult(self.rng.random_range(0..5) * 16),
            2 => x.slt(y),
            _ => !x.flt(y),
        }
    }

    fn operand(&mut self, ty: Type, is_uniform: bool) -> Expr<'b> {
        let word = |this: &mut Self| if is_uniform { this.scalar() } else { this.word() };
        match ty {
            Type::Bool => word(self).ult(word(self)),
            Type::B32 => word(self),
            Type::B64 if self.rng.random() => word(self).pack(word(self)),
            Type::B64 => word(self)
                .unary(*[Alu::Zext, Alu::Sext, Alu::I32ToF64].choose(&mut self.rng).unwrap()),
        }
    }

    fn write(&mut self, value: Expr<'b>) {
        match value.ty() {
            Type::Bool => self.write(value.to_bit()),
            Type::B64 => [value.lo(), value.hi()].into_iter().for_each(|half| self.write(half)),
            Type::B32 => {
                let number = self.rng.random_range(0..VECTORS);
                self.registers[number] = self.exec().merge(value, self.registers[number]);
            }
        }
    }

    fn write_scalar(&mut self, value: Expr<'b>) {
        self.registers[VECTORS + self.rng.random_range(0..SCALARS)] = match value.ty() {
            Type::Bool => value.to_bit(),
            Type::B32 => value,
            Type::B64 => value.lo() ^ value.hi(),
        };
    }

    fn arithmetic(&mut self, is_uniform: bool) -> Expr<'b> {
        loop {
            let op = *Alu::ALL.choose(&mut self.rng).unwrap();
            let Some((operands, _)) =
                op.signature(if self.rng.random_ratio(1, 4) { Type::B64 } else { Type::B32 })
            else {
                continue;
            };
            let args: Vec<_> = operands.iter().map(|&ty| self.operand(ty, is_uniform)).collect();
            let result = self.b.alu(op, &args);
            // Which NaN an operation gives is not specified.
            return match op {
                Alu::F32ToF16 | Alu::HalfFma => {
                    result.unless(result.unary(Alu::F16ToF32).is_nan(), 0x7e00)
                }
                Alu::FToI32 | Alu::FToU32 => result,
                _ if op >= Alu::FAdd && result.ty() != Type::Bool => {
                    result.unless(result.is_nan(), 7.0)
                }
                _ => result,
            };
        }
    }

    /// The kind of arithmetic that indices are made of, which the passes and the analysis of strides look for.
    fn index_arithmetic(&mut self) {
        let (x, y, small) = (self.word(), self.word(), self.rng.random_range(0..6u32));
        let value = match self.rng.random_range(0..9) {
            0 => x + self.scalar(),
            1 => (x << small) | (y & ((1u32 << small) - 1)),
            2 => x >> small,
            3 => x & ((1u32 << (small + 2)) - 1),
            4 => x.smax(x.like(0)).smin(y),
            5 => (x.zext() * y.zext() + self.operand(Type::B64, false)).lo(),
            6 => x.like(0).pack(x).ashr(32 - small),
            7 => (x + y).pack(self.word() + self.word() + x.carry(y).to_bit()) + 1,
            _ => (x - y).pack(self.word() - self.word() - x.ult(y).to_bit()) >> small,
        };
        self.write(value);
    }

    fn across_lanes(&mut self) {
        let (source, exec) = (self.whole_vector(), self.exec());
        match self.rng.random_range(0..7) {
            0 => {
                let lanes = self.word();
                self.write(source.shuffle(lanes));
            }
            1 => {
                let (lane, distance) = (self.b.input(Input::LaneId), self.rng.random_range(0..40));
                let lanes =
                    if self.rng.random() { lane ^ distance } else { (lane + distance).umin(50) };
                self.write(source.shuffle(lanes));
            }
            2 => {
                let lane = self.scalar();
                self.write_scalar(source.read_lane(lane));
            }
            3 => self.write_scalar(exec.any().select(source.read_first(exec), 0)),
            4 => {
                let mask = self.condition() & exec;
                self.write_scalar(mask.ballot());
            }
            5 => {
                let (lane, value, number) =
                    (self.rng.random_range(0..3), self.scalar(), self.rng.random_range(0..VECTORS));
                self.registers[number] =
                    self.b.input(Input::LaneId).equals(lane).merge(value, self.registers[number]);
                let other = self.rng.random_range(0..3);
                self.write_scalar(self.registers[number].read_lane(other));
            }
            _ => {
                let lanes = self.word();
                self.write(self.b.inst(Op::Scatter, Type::B32, &[exec, source, lanes]));
            }
        }
    }

    /// An element's number, below 128. If `distinct`, no two lanes have the same.
    fn index(&mut self, distinct: bool) -> Expr<'b> {
        let lane = self.b.input(Input::LaneId);
        match self.rng.random_range(0..if distinct { 4 } else { 7 }) {
            0 => lane,
            1 => lane + (self.scalar() & 63),
            2 => lane ^ self.rng.random_range(0..64),
            3 => (lane * 5 + self.scalar()) & 127,
            4 => self.scalar() & 127,
            5 => (lane + (self.scalar() & 63)).umin(70),
            _ => self.word() & 127,
        }
    }

    /// An address in `space` for up to `count` accesses of `width`.
    fn address(
        &mut self,
        space: Space,
        width: Width,
        count: u32,
        distinct: bool,
        aligned: bool,
    ) -> Expr<'b> {
        let size = width.bytes() * (count + self.rng.random_range(0..2)).min(3).max(count);
        let skew = if !aligned && self.rng.random_ratio(1, 8) {
            1
        } else {
            width.bytes() * self.rng.random_range(0..4)
        };
        match space {
            Space::Private => {
                let word = if self.rng.random() { self.scalar() } else { self.word() };
                (word & 12)
                    + self.rng.random_range(0..if aligned { 1 } else { 4 }) * width.bytes().min(2)
            }
            Space::Lds if !aligned && self.rng.random_ratio(1, 12) => {
                self.index(distinct) * size - 64 * 1024 - 4096
            }
            Space::Lds => self.lds_area() + self.index(distinct) * size + skew,
            Space::Global => {
                // A bias near a wrap shows whether the index is extended as it should be.
                let (index, bias) = (
                    self.index(distinct),
                    *[0, 0, -64, i32::MAX - 127, i32::MIN].choose(&mut self.rng).unwrap(),
                );
                let is_signed = bias == -64 || self.rng.random();
                let (wide, bias) = if is_signed {
                    ((index + bias).sext(), i64::from(bias))
                } else {
                    ((index + bias).zext(), (bias as u32).into())
                };
                self.area + wide * size + (i64::from(skew) - bias * i64::from(size))
            }
            Space::Flat => {
                let global = self.address(Space::Global, width, count, distinct, aligned);
                let (inner, aperture) =
                    *[(Space::Lds, LDS_APERTURE), (Space::Private, PRIVATE_APERTURE)]
                        .choose(&mut self.rng)
                        .unwrap();
                let local = self.address(inner, width, count, distinct, true).pack(aperture);
                if self.rng.random() { global } else { self.condition().select(global, local) }
            }
        }
    }

    fn memory(&mut self) {
        let space =
            *[Space::Global, Space::Global, Space::Lds, Space::Lds, Space::Private, Space::Flat]
                .choose(&mut self.rng)
                .unwrap();
        let width = *[Width::B8, Width::B16, Width::B32, Width::B32, Width::B32, Width::B64]
            .choose(&mut self.rng)
            .unwrap();
        let most = if matches!(space, Space::Private | Space::Flat) || width == Width::B64 {
            2
        } else {
            4
        };
        let count = if self.rng.random_ratio(1, 3) { self.rng.random_range(1..=most) } else { 1 };
        let (exec, kind) = (self.exec(), self.rng.random_range(0..7));
        if kind == 0 && width >= Width::B32 {
            let integers = &AtomicOp::ALL[..AtomicOp::FAdd as usize];
            let op = *integers.choose(&mut self.rng).unwrap();
            let address = self.address(space, width, 1, !self.rules.lanes_take_turns, true);
            let args =
                [exec, address, self.operand(width.ty(), false), self.operand(width.ty(), false)];
            let count = if op == AtomicOp::CompareSwap { 4 } else { 3 };
            let old = self.access(|access| Op::Atomic(op, access), space, width, &args[..count]);
            if self.rng.random() {
                self.write(old);
            }
            return;
        }
        let is_store = kind < 4;
        let (address, pc) = (self.address(space, width, count, is_store, false), self.pc);
        for piece in 0..count {
            self.pc = pc;
            let address = address + piece * width.bytes();
            if is_store {
                let data = self.operand(width.ty(), false);
                self.access(Op::Store, space, width, &[exec, address, data]);
            } else {
                let loaded = self.access(Op::Load, space, width, &[exec, address]);
                self.write(loaded);
            }
        }
    }

    fn statements(&mut self, depth: u32) {
        // Some stretches have nothing that keeps the slices of a wave together.
        let is_plain = self.rng.random();
        for _ in 0..self.rng.random_range(2..7) {
            match self.rng.random_range(0..if depth < 3 { 20 } else { 16 }) {
                0..4 => self.index_arithmetic(),
                4..9 => {
                    let value = self.arithmetic(false);
                    self.write(value);
                }
                9..16 if is_plain && depth > 0 => self.index_arithmetic(),
                9 => {
                    let value = self.arithmetic(true);
                    self.write_scalar(value);
                }
                10 => self.across_lanes(),
                11..16 => self.memory(),
                16 => self.divergent_if(depth + 1),
                17 => self.divergent_loop(depth + 1),
                18 => self.uniform_if(depth + 1),
                _ => self.uniform_loop(depth + 1),
            }
        }
    }

    fn go_to(&mut self, block: Block, terminator: Terminator) {
        self.b.terminate(self.block, terminator);
        self.b.append_to(block);
        self.block = block;
    }

    /// A phi in `block` for each register.
    fn phis(&self, block: Block) -> Vec<Expr<'b>> {
        let phi = |number: usize| {
            self.b.phi(
                block,
                self.registers[number].ty(),
                (VECTORS..EXEC).contains(&number) || number > EXEC,
            )
        };
        (0..self.registers.len()).map(phi).collect()
    }

    /// Runs `body` only if `condition` is set.
    fn guarded(&mut self, condition: Expr<'b>, body: impl FnOnce(&mut Self)) {
        if condition.constant().is_some() || condition.op() == Op::Undef {
            return;
        }
        let (inside, join, before) =
            (self.b.add_block(), self.b.add_block(), self.registers.clone());
        self.go_to(inside, Terminator::Branch(condition.value(), [inside, join]));
        body(self);
        self.go_to(join, Terminator::Jump(join));
        let phis = self.phis(join);
        phis.iter()
            .zip(before.iter().zip(&self.registers))
            .for_each(|(&phi, (&skipped, &done))| self.b.set_phi(phi, [skipped, done]));
        self.registers = phis;
    }

    /// Runs `body` until the condition that it gives is clear.
    fn repeat(&mut self, body: impl FnOnce(&mut Self) -> Expr<'b>) {
        let (header, before) = (self.b.add_block(), self.registers.clone());
        self.go_to(header, Terminator::Jump(header));
        let phis = self.phis(header);
        self.registers.clone_from(&phis);
        let (again, exit) = (body(self), self.b.add_block());
        self.go_to(exit, Terminator::Branch(again.value(), [header, exit]));
        phis.iter()
            .zip(before.iter().zip(&self.registers))
            .for_each(|(&phi, (&first, &next))| self.b.set_phi(phi, [first, next]));
    }

    fn set_exec(&mut self, bits: Expr<'b>) {
        self.registers[EXEC] = bits.lane_bit();
    }

    fn masked(&mut self, depth: u32) {
        if self.rng.random_ratio(3, 4) {
            self.guarded(self.exec(), |this| this.statements(depth))
        } else {
            self.statements(depth)
        }
    }

    fn divergent_if(&mut self, depth: u32) {
        let (before, chosen) = (self.exec().ballot(), (self.condition() & self.exec()).ballot());
        self.set_exec(before & chosen);
        let mut others = self.exec().ballot() ^ before;
        self.masked(depth);
        if self.rng.random() {
            let first = self.exec().ballot();
            self.set_exec(others & !first);
            others = first;
            self.masked(depth);
        }
        self.set_exec(self.exec().ballot() | others);
    }

    fn divergent_loop(&mut self, depth: u32) {
        let limit = self.word() & 3;
        self.registers.extend([self.b.constant(self.b.ballot_type(), 0), self.b.b32(0)]);
        let (departed, count) = (self.registers.len() - 2, self.registers.len() - 1);
        self.repeat(|this| {
            this.statements(depth);
            let leaves = !this.registers[count].ult(limit) | (this.condition() & this.condition());
            this.registers[count] = this.registers[count] + 1;
            this.registers[departed] = this.registers[departed] | (leaves & this.exec()).ballot();
            this.set_exec(this.exec().ballot() & !this.registers[departed]);
            this.exec()
        });
        self.set_exec(self.exec().ballot() | self.registers[departed]);
        self.registers.truncate(departed);
    }

    fn uniform_if(&mut self, depth: u32) {
        let condition = match self.rng.random_range(0..3) {
            0 => (self.scalar() & 1).equals(0),
            1 => ((self.scalar() & 2).equals(0).ballot() & self.exec().ballot()).is_nonzero(),
            _ => (self.condition() & self.exec()).any(),
        };
        self.guarded(condition, |this| this.statements(depth));
    }

    fn uniform_loop(&mut self, depth: u32) {
        let (limit, count) = (self.scalar() & 3, self.registers.len());
        self.registers.push(self.b.b32(0));
        self.repeat(|this| {
            this.statements(depth);
            let (number, step) = (this.rng.random_range(0..VECTORS), this.scalar());
            this.registers[number] = this
                .exec()
                .merge(this.registers[number].within(this.exec()) + step, this.registers[number]);
            this.registers[count] = this.registers[count] + 1;
            this.registers[count].ult(limit + 1)
        });
        self.registers.truncate(count);
    }

    /// Between two barriers, reads from the first wave's LDS.
    fn exchange_between_waves(&mut self) {
        if self.rng.random_ratio(1, 3) {
            self.b.effect(Op::Barrier, &[]);
            let address = self.index(false) << 2;
            let value = self.access(Op::Load, Space::Lds, Width::B32, &[self.exec(), address]);
            self.write(value);
            self.b.effect(Op::Barrier, &[]);
        } else if self.rng.random_ratio(1, 6) {
            self.b.effect(Op::Yield, &[]);
        }
    }

    fn store_registers(&mut self) {
        let start = self.area + (self.b.input(Input::LaneId) << 2).zext() + AREA_BYTES;
        for number in 0..EXEC {
            // Leaving scalars out lets branches that change them stay divergent.
            if number < VECTORS || self.rng.random_ratio(1, 3) {
                let (exec, value) = (self.exec(), self.registers[number]);
                self.access(
                    Op::Store,
                    Space::Global,
                    Width::B32,
                    &[exec, start + 256 * number as u32, value.within(exec)],
                );
            }
        }
    }
}
