//! A wave's state while it is being lifted, and its operands.
//!
//! Everything that gives an instruction its meaning returns `None` for a form that is not supported.

use rustc_hash::FxHashSet;
use wave_decode::{Body, DualHalf, Encoding, Inst, Operand, Regs, Special, sreg};
use wave_ir::{
    Block, Builder, CLOCK_KHZ, CYCLE_KHZ, Expr, Input, LDS_APERTURE, Op, PRIVATE_APERTURE, Segment,
    Type, Value,
};

use crate::Program;
use crate::format::{Format, Kind};
use crate::mode::Mode;
use crate::names::name_of;
use crate::registers::{Register, Registers};
use crate::vector::Valu;

pub(crate) const VCC: Operand = Operand::Scalar(Regs { first: sreg::VCC_LO, count: 2 });

/// Whether an instruction only tells the hardware how to schedule, fetch or count. Its name lacks its first word.
fn is_hint(name: &str) -> bool {
    matches!(
        name,
        "nop"
            | "clause"
            | "delay_alu"
            | "wait_alu"
            | "waitcnt_depctr"
            | "setprio"
            | "wakeup"
            | "version"
            | "icache_inv"
    ) || matches!(
        name,
        "incperflevel" | "decperflevel" | "ttracedata" | "ttracedata_imm" | "pipeflush"
    ) || name.contains("prefetch")
}

pub(crate) struct Wave<'b> {
    pub(crate) b: &'b Builder,
    pub(crate) program: &'b Program<'b>,
    pub(crate) registers: Registers<'b>,
    pub(crate) mode: Mode,
    /// The block that is being appended to.
    pub(crate) block: Block,
    /// The offset of the current instruction.
    pub(crate) pc: u32,
    /// Whether the instruction before it waited for memory.
    pub(crate) just_waited: bool,
    /// Whether it has waited for all its stores since its last access to vector memory.
    pub(crate) has_drained: bool,
    /// Whether it is supported only for some of the values that it may meet.
    pub(crate) may_refuse: bool,
    /// The results of `v_div_fmas`.
    pub(crate) quotients: FxHashSet<Value>,
}

impl<'b> Wave<'b> {
    /// Lifts one instruction that does not end a block.
    pub(crate) fn execute(&mut self, pc: u32, inst: &Inst) -> Option<()> {
        self.pc = pc;
        let (unit, name) = name_of(inst.opcode).split_once('_')?;
        if is_hint(name) {
            return Some(());
        }
        match &inst.body {
            Body::Alu(alu) if unit == "s" && !name.contains("_f32") && !name.ends_with("_f16") => {
                self.scalar(name, alu)
            }
            Body::Alu(alu) => Valu::new(self, alu, inst.encoding()).execute(name),
            Body::Dual(halves) => self.dual(halves),
            Body::Smem(smem) => self.scalar_memory(name, smem),
            Body::Ds(ds) => self.lds(name, ds),
            Body::Flat(flat) => self.flat(unit, name, flat),
            Body::Buffer(buffer) if unit == "buffer" => self.buffer(name, buffer),
            Body::Image(image) => self.image_access(name, image),
            Body::Buffer(_) | Body::Opaque => None,
        }?;
        self.just_waited = name.starts_with("wait");
        self.has_drained = match &inst.body {
            Body::Alu(alu) if self.just_waited => {
                self.has_drained || self.waits_for_stores(name, alu.simm16)
            }
            Body::Flat(_) | Body::Buffer(_) => false,
            _ => self.has_drained,
        };
        Some(())
    }

    fn waits_for_stores(&self, name: &str, counts: i16) -> bool {
        const VMCNT: u16 = 0xc00f;
        match name {
            "waitcnt" => {
                self.program.source.processor.version.major < 10
                    && counts.cast_unsigned() & VMCNT == 0
            }
            _ => name == "waitcnt_vscnt" || name.starts_with("wait_storecnt"),
        }
    }

    /// Lifts two operations so that the second does not see the result of the first.
    fn dual(&mut self, [first, second]: &[DualHalf; 2]) -> Option<()> {
        let execute = |wave: &mut Self, half: &DualHalf| {
            Valu::new(wave, &(*half).into(), Encoding::Vopd)
                .execute(name_of(half.opcode).strip_prefix("v_")?)
        };
        let register = Wave::vector_register(first.dst, 0)?;
        let before = self.registers.get(register);
        execute(self, first)?;
        let after = self.registers.get(register);
        self.registers.set(register, before);
        execute(self, second)?;
        self.registers.set(register, after);
        Some(())
    }

    pub(crate) fn generation(&self) -> u8 {
        self.program.source.processor.version.major
    }

    pub(crate) fn exec(&mut self) -> Expr<'b> {
        self.registers.get(Register::EXEC)
    }

    pub(crate) fn lane_id(&self) -> Expr<'b> {
        self.b.input(Input::LaneId)
    }

    /// The count of the shader's own clock, which runs at [`CYCLE_KHZ`].
    pub(crate) fn cycles(&self) -> Expr<'b> {
        self.b.inst(Op::Clock, Type::B64, &[]) * (CYCLE_KHZ / CLOCK_KHZ)
    }

    pub(crate) fn image(&self) -> Expr<'b> {
        self.b.input(Input::Address(Segment::Image))
    }

    /// Which half of EXEC the scalar register `number` is, if it is one.
    fn exec_half(&self, number: u32) -> Option<u32> {
        number.checked_sub(sreg::EXEC_LO.into()).filter(|half| half * 32 < self.b.wave_size())
    }

    pub(crate) fn scalar_register(&mut self, number: u32) -> Expr<'b> {
        match (self.exec_half(number), self.b.ballot_type()) {
            (None, _) => self.registers.get(Register::scalar(number)),
            (Some(0), Type::B64) => self.exec().ballot().lo(),
            (Some(_), Type::B64) => self.exec().ballot().hi(),
            (Some(_), _) => self.exec().ballot(),
        }
    }

    pub(crate) fn set_scalar_register(&mut self, number: u32, value: Expr<'b>) {
        let bits = match (self.exec_half(number), self.b.ballot_type()) {
            (None, _) => return self.registers.set(Register::scalar(number), value),
            (Some(0), Type::B64) => value.pack(self.exec().ballot().hi()),
            (Some(_), Type::B64) => self.exec().ballot().lo().pack(value),
            (Some(_), _) => value,
        };
        self.registers.set(Register::EXEC, bits.lane_bit());
    }

    /// The register that holds word `word` of a vector operand.
    pub(crate) fn vector_register(operand: Operand, word: u32) -> Option<Register> {
        match operand {
            Operand::Vector(regs) => Some(Register::vector(u32::from(regs.first) + word)),
            Operand::Accumulator(regs) => {
                Some(Register::vector(256 + u32::from(regs.first) + word))
            }
            _ => None,
        }
    }

    /// Word `word` of a register operand, for the lanes that are switched on.
    pub(crate) fn read_word(&mut self, operand: Operand, word: u32) -> Option<Expr<'b>> {
        Some(match operand {
            Operand::Scalar(Regs { first: sreg::NULL, .. }) => self.b.b32(0),
            Operand::Scalar(regs) => self.scalar_register(u32::from(regs.first) + word),
            _ => self.registers.get(Wave::vector_register(operand, word)?).within(self.exec()),
        })
    }

    /// One or two words of a register operand, from word `word` on.
    pub(crate) fn read_words(&mut self, operand: Operand, word: u32, ty: Type) -> Option<Expr<'b>> {
        let low = self.read_word(operand, word)?;
        Some(if ty == Type::B64 { low.pack(self.read_word(operand, word + 1)?) } else { low })
    }

    /// The bits of any operand. The format decides what a constant means.
    pub(crate) fn read(&mut self, operand: Operand, format: Format) -> Option<Expr<'b>> {
        let ty = format.ty();
        let aperture = |upper: u32, lower: u32| {
            if ty == Type::B64 { u64::from(upper) << 32 | u64::from(lower) } else { lower.into() }
        };
        let bits = match (operand, format.kind, format.bits) {
            (Operand::Int(value), ..) => value as u64,
            (Operand::Float(value), Kind::Brain, _) => (value.bits32() >> 16).into(),
            (Operand::Float(value), Kind::Float, 16) => value.bits16().into(),
            (Operand::Float(value), _, 64) => value.bits64(),
            (Operand::Float(value), ..) => value.bits32().into(),
            (Operand::Literal(value), Kind::Float, 64) => u64::from(value) << 32,
            (Operand::Literal(value), Kind::Signed, _) => value as i32 as u64,
            (Operand::Literal(value), ..) => value.into(),
            (Operand::Special(Special::SharedBase), ..) => aperture(LDS_APERTURE, 0),
            (Operand::Special(Special::SharedLimit), ..) => aperture(LDS_APERTURE, u32::MAX),
            (Operand::Special(Special::PrivateBase), ..) => aperture(PRIVATE_APERTURE, 0),
            (Operand::Special(Special::PrivateLimit), ..) => aperture(PRIVATE_APERTURE, u32::MAX),
            (Operand::Special(special), ..) => {
                let flag = match special {
                    Special::Scc => self.registers.get(Register::SCC),
                    Special::Execz => !self.exec().any(),
                    Special::Vccz => !self.read_mask(VCC)?.any(),
                    _ => return None,
                };
                return Some(flag.select(self.b.constant(ty, 1), 0));
            }
            _ => return self.read_words(operand, 0, ty),
        };
        Some(self.b.constant(ty, bits))
    }

    /// The bits of an operand that is not a vector register.
    pub(crate) fn read_uniform(&mut self, operand: Operand, ty: Type) -> Option<Expr<'b>> {
        let format = Format::U32.with_bits(ty.bits());
        Wave::vector_register(operand, 0).is_none().then(|| self.read(operand, format))?
    }

    pub(crate) fn read_mask(&mut self, operand: Operand) -> Option<Expr<'b>> {
        Some(self.read_uniform(operand, self.b.ballot_type())?.lane_bit())
    }

    /// Writes one or two words of a scalar operand, from word `word` on.
    pub(crate) fn write_scalar_words(
        &mut self,
        operand: Operand,
        word: u32,
        value: Expr<'b>,
    ) -> Option<()> {
        let Operand::Scalar(regs) = operand else { return None };
        let number = u32::from(regs.first) + word;
        match value.ty() {
            _ if regs.first == sreg::NULL => {}
            ty if ty == self.b.ballot_type() && self.exec_half(number) == Some(0) => {
                self.registers.set(Register::EXEC, value.lane_bit());
            }
            Type::B64 => {
                self.set_scalar_register(number, value.lo());
                self.set_scalar_register(number + 1, value.hi());
            }
            _ => self.set_scalar_register(number, value),
        }
        Some(())
    }

    pub(crate) fn write_uniform(&mut self, operand: Operand, value: Expr<'b>) -> Option<()> {
        self.write_scalar_words(operand, 0, value)
    }

    pub(crate) fn merge_into(&mut self, register: Register, mask: Expr<'b>, value: Expr<'b>) {
        let merged = mask.merge(value, self.registers.get(register));
        self.registers.set(register, merged);
    }

    /// Writes one or two words of a vector operand, from word `word` on, in the lanes of `mask`.
    pub(crate) fn write_words(
        &mut self,
        operand: Operand,
        word: u32,
        mask: Expr<'b>,
        value: Expr<'b>,
    ) -> Option<()> {
        if value.ty() == Type::B64 {
            self.write_words(operand, word, mask, value.lo())?;
            return self.write_words(operand, word + 1, mask, value.hi());
        }
        self.merge_into(Wave::vector_register(operand, word)?, mask, value);
        Some(())
    }
}
