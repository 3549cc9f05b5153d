//! Memory instructions: what moves between registers and memory, whichever unit works out the address.

mod buffer;
mod flat;
mod gws;
mod lds;
mod scalar;
mod transpose;
mod update;

pub(crate) use buffer::SCRATCH_RESOURCE;
use wave_decode::{Isa, Operand, Policy};
use wave_ir::{Access, AtomicOp, Expr, Op, Space, Type, Width};

use self::update::Update;
use crate::bits::pack_halves;
use crate::format::Format;
use crate::registers::Register;
use crate::wave::Wave;

/// The part of a register that a narrow value has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole,
    Low,
    High,
}

/// What a load or store moves, for each lane.
#[derive(Clone, Copy)]
struct Transfer {
    bytes: u32,
    signed: bool,
    part: Part,
}

impl Transfer {
    /// From the end of an instruction's name, such as `dwordx2`, `sbyte_d16_hi`, `d16_hi_i8` or `b128`.
    fn parse(name: &str) -> Option<Transfer> {
        let name = name.trim_start_matches("addtid_");
        let around = |mark: &str| {
            name.strip_prefix(mark).or(name.strip_suffix(mark)).map(|size| size.trim_matches('_'))
        };
        let (size, part) = match (around("d16_hi"), around("d16")) {
            (Some(size), _) => (size, Part::High),
            (_, Some(size)) => (size, Part::Low),
            _ => (name, Part::Whole),
        };
        let bytes = match size {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            "dword" => 4,
            _ => match size.strip_prefix("dwordx") {
                Some(words) => 4 * words.parse::<u32>().ok()?,
                None => size.strip_prefix('b')?.parse::<u32>().ok()? / 8,
            },
        };
        Some(Transfer { bytes, signed: matches!(size, "sbyte" | "sshort" | "i8" | "i16"), part })
    }

    /// The offset and width of each of the IR's accesses that make it up.
    fn pieces(self, widest: Width) -> impl Iterator<Item = (u32, Width)> {
        let step = widest.bytes();
        (0..self.bytes).step_by(step as usize).map(move |offset| {
            let bytes = (self.bytes - offset).min(step);
            (offset, Width::ALL[bytes.ilog2() as usize])
        })
    }
}

/// One place that an instruction may reach, and the lanes that reach it there.
#[derive(Clone, Copy)]
struct Place<'b> {
    space: Space,
    mask: Expr<'b>,
    address: Expr<'b>,
}

/// What an instruction does at its address.
#[derive(Clone, Copy)]
enum Action {
    Load {
        transfer: Transfer,
        into: Operand,
        word: u32,
        coherent: bool,
    },
    /// Each lane's words go to LDS, in order, from `m0` and this offset on.
    LoadToLds {
        transfer: Transfer,
        offset: i32,
    },
    Update {
        update: Update,
        data: Operand,
        into: Option<Operand>,
    },
    Store {
        transfer: Transfer,
        from: Operand,
    },
    Atomic {
        op: AtomicOp,
        width: Width,
        data: Operand,
        expected: Option<(Operand, u32)>,
        into: Option<Operand>,
    },
}

impl Action {
    /// From the name of a flat, global, scratch or buffer instruction, after its first word, and its cache policy.
    fn parse(
        name: &str,
        data: Option<Operand>,
        into: Option<Operand>,
        policy: Policy,
        offset: i32,
    ) -> Option<Action> {
        Some(match name.split_once('_')? {
            ("load", size) => match (Transfer::parse(size.trim_start_matches("lds_"))?, into) {
                (transfer, Some(into)) => {
                    Action::Load { transfer, into, word: 0, coherent: policy.is_coherent() }
                }
                (transfer @ Transfer { part: Part::Whole, .. }, None) => {
                    Action::LoadToLds { transfer, offset }
                }
                _ => return None,
            },
            ("store", size) => Action::Store { transfer: Transfer::parse(size)?, from: data? },
            ("atomic", name) if let Some(update) = Update::parse(name) => {
                Action::Update { update, data: data?, into: into.filter(|_| policy.returns()) }
            }
            ("atomic", name) => {
                let (op, width) = match name.split_once('_') {
                    None => (AtomicOp::from_name(name)?, Width::B32),
                    Some((op, "x2")) => (AtomicOp::from_name(op)?, Width::B64),
                    Some((op, format)) => typed_atomic(op, Format::parse(format)?)?,
                };
                let expected = (op == AtomicOp::CompareSwap).then_some((data?, width.bytes() / 4));
                Action::Atomic {
                    op,
                    width,
                    data: data?,
                    expected,
                    into: into.filter(|_| policy.returns()),
                }
            }
            _ => return None,
        })
    }
}

/// The atomic operation whose name leaves it to the format to say what kind of number it takes.
fn typed_atomic(name: &str, format: Format) -> Option<(AtomicOp, Width)> {
    let prefix = match name {
        _ if format.is_float() => "f",
        "min" | "max" if format.is_signed() => "s",
        "min" | "max" => "u",
        _ => "",
    };
    let width =
        [Width::B32, Width::B64].into_iter().find(|width| width.bytes() * 8 == format.bits)?;
    Some((AtomicOp::from_name(&format!("{prefix}{name}"))?, width))
}

impl<'b> Wave<'b> {
    /// Does `action`, in pieces no wider than `widest`. `locate` gives the places of the piece with an offset and width.
    /// A lane that reaches none of them reads 0.
    fn access<const N: usize>(
        &mut self,
        action: Action,
        widest: Width,
        locate: impl Fn(u32, Width) -> [Place<'b>; N],
    ) -> Option<()> {
        let (b, exec, pc) = (self.b, self.exec(), self.pc);
        let may_release = self.program.source.marks_releases
            && self.has_drained
            && !matches!(action, Action::Load { .. } | Action::LoadToLds { .. });
        let in_lanes = |lanes: Expr<'b>,
                        offset,
                        width: Width,
                        coherent,
                        op: &dyn Fn(Access) -> Op,
                        data: &[Expr<'b>]| {
            locate(offset, width).into_iter().fold(b.constant(width.ty(), 0), |elsewhere, place| {
                let coherent = coherent || may_release;
                let op = op(Access { space: place.space, width, coherent, half: None, pc });
                let args: Vec<_> =
                    [place.mask & lanes, place.address].iter().chain(data).copied().collect();
                if !op.has_result() {
                    b.effect(op, &args);
                    return elsewhere;
                }
                place.mask.within(exec).select(b.inst(op, width.ty(), &args), elsewhere)
            })
        };
        let at_every_place =
            |offset, width, coherent, op: &dyn Fn(Access) -> Op, data: &[Expr<'b>]| {
                in_lanes(b.bool(true), offset, width, coherent, op, data)
            };
        let load = |transfer: Transfer, offset, width, coherent| {
            let value = at_every_place(offset, width, coherent, &Op::Load, &[]);
            if transfer.signed { value.sign_extend(8 * transfer.bytes) } else { value }
        };
        match action {
            Action::Load { transfer, into, word, coherent } => {
                // That is how a sequentially consistent load is written, and hosts let it pass earlier stores.
                if coherent && self.just_waited {
                    b.effect(Op::Fence, &[]);
                }
                for (offset, width) in transfer.pieces(widest) {
                    let value = load(transfer, offset, width, coherent);
                    let value = match transfer.part {
                        Part::Whole => value,
                        Part::Low if self.has_register_ecc() => value & 0xffff,
                        Part::High if self.has_register_ecc() => value << 16,
                        Part::Low => (self.read_word(into, 0)? & !0xffff) | (value & 0xffff),
                        Part::High => pack_halves(self.read_word(into, 0)?, value),
                    };
                    self.write_words(into, word + offset / 4, exec, value)?;
                }
            }
            Action::LoadToLds { transfer, offset } => {
                let (m0, stride) =
                    (self.registers.get(Register::M0), transfer.bytes.next_power_of_two().max(4));
                let base =
                    if self.program.isa == Isa::Gfx950 { m0.field(0, 18) } else { m0 & 0xffff };
                let access = Access {
                    space: Space::Lds,
                    width: Width::B32,
                    coherent: false,
                    half: None,
                    pc,
                };
                let pieces = transfer
                    .pieces(Width::B32)
                    .map(|(piece, width)| (piece, load(transfer, piece, width, false)));
                for (piece, value) in pieces.collect::<Vec<_>>() {
                    b.effect(
                        Op::Store(access),
                        &[exec, base + offset + self.lane_id() * stride + piece, value],
                    );
                }
            }
            Action::Update { update, data, into } => {
                let (data, [seen, is_pending]) =
                    (self.read_word(data, 0)?, [0, 1].map(Register::temporary));
                self.registers.set(seen, b.b32(0));
                self.registers.set(is_pending, exec.to_bit());
                self.repeat(|wave| {
                    let (guess, lanes) =
                        (wave.registers.get(seen), wave.registers.get(is_pending).is_nonzero());
                    let swap = |access| Op::Atomic(AtomicOp::CompareSwap, access);
                    let found = in_lanes(
                        lanes,
                        0,
                        Width::B32,
                        false,
                        &swap,
                        &[update.apply(guess, data), guess],
                    );
                    let failed = lanes & !found.equals(guess);
                    wave.registers.set(seen, failed.select(found, guess));
                    wave.registers.set(is_pending, failed.to_bit());
                    Some(failed.any())
                })?;
                let old = self.registers.get(seen);
                into.map_or(Some(()), |into| self.write_words(into, 0, exec, old))?;
            }
            Action::Store { transfer, from } => {
                for (offset, width) in transfer.pieces(widest) {
                    let data = self.read_words(from, offset / 4, width.ty())?
                        >> if transfer.part == Part::High { 16 } else { 0 };
                    at_every_place(offset, width, false, &Op::Store, &[data]);
                }
            }
            Action::Atomic { op, width, data, expected, into } => {
                let operands = [(data, 0)].into_iter().chain(expected);
                let operands: Option<Vec<_>> = operands
                    .map(|(operand, word)| self.read_words(operand, word, width.ty()))
                    .collect();
                let old =
                    at_every_place(0, width, false, &|access| Op::Atomic(op, access), &operands?);
                into.map_or(Some(()), |into| self.write_words(into, 0, exec, old))?;
            }
        }
        Some(())
    }

    /// Does `action` at `address` in `space`, in every lane that is on.
    fn access_at(&mut self, action: Action, space: Space, address: Expr<'b>) -> Option<()> {
        let mask = self.exec();
        // The words of private memory are not next to each other.
        let widest = if space == Space::Private { Width::B32 } else { Width::B64 };
        self.access(action, widest, |offset, _| [Place { space, mask, address: address + offset }])
    }

    /// Whether loads write whole registers, as they do with SRAM ECC. It is on unless the code was built to need it off,
    /// which the ELF header at the start of the image says. Compilers allow for either, but hand-written code does not.
    fn has_register_ecc(&self) -> bool {
        const FLAGS: usize = 48;
        const SRAMECC_ON_OR_ANY: u32 = 0x400;
        let flags = self.program.source.image.get(FLAGS..).and_then(<[u8]>::first_chunk);
        flags.is_some_and(|&flags| u32::from_le_bytes(flags) & SRAMECC_ON_OR_ANY != 0)
    }

    /// A 32-bit operand, or 0 if there is none.
    fn offset_from(&mut self, operand: Option<Operand>) -> Option<Expr<'b>> {
        operand.map_or(Some(self.b.b32(0)), |operand| self.read(operand, Format::U32))
    }

    /// The 48-bit address at the start of a buffer resource.
    fn resource_base(&mut self, resource: Operand) -> Option<Expr<'b>> {
        Some(self.read_words(resource, 0, Type::B64)? & 0xffff_ffff_ffffu64)
    }
}
