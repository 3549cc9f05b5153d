//! Finds where computed jumps and calls go, by following code addresses through registers.

use std::collections::{BTreeMap, BTreeSet};

use wave_decode::{Alu, Body, Inst, Operand};

use crate::names::name_of;
use crate::routine::{BasicBlock, Exit, Target};
use crate::text::Text;

/// Where the lower half of a code address can be kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Scalar(u8),
    Lane { register: u8, lane: i8 },
}

#[derive(Clone, Copy, PartialEq)]
enum Held {
    Address(Target),
    /// Hand-written code works a distance out before it adds it to an address.
    Number(u32),
}

/// The code addresses that registers are known to hold. It is only a guide: the lifted code checks each target.
#[derive(Clone, Default, PartialEq)]
struct Addresses(BTreeMap<Place, Held>);

impl Addresses {
    /// Keeps what is also known in `other`, and says whether that is less. Different code addresses become `choices`.
    fn meet(&mut self, other: &Addresses, choices: &mut BTreeSet<u32>) -> bool {
        use Target::{Chosen, Code};
        let before = self.clone();
        self.0.retain(|place, held| match (*held, other.0.get(place)) {
            (ours, Some(&theirs)) if ours == theirs => true,
            (
                Held::Address(ours @ (Code(_) | Chosen)),
                Some(&Held::Address(theirs @ (Code(_) | Chosen))),
            ) => {
                choices.extend([ours, theirs].into_iter().filter_map(|target| {
                    if let Code(offset) = target { Some(offset) } else { None }
                }));
                *held = Held::Address(Chosen);
                true
            }
            _ => false,
        });
        *self != before
    }

    fn word_of(&self, operand: Operand, word: u8) -> Option<Held> {
        let Operand::Scalar(regs) = operand else { return None };
        self.0.get(&Place::Scalar(regs.first + word)).copied()
    }

    fn value_of(&self, operand: Operand) -> Option<Held> {
        match operand {
            Operand::Literal(value) => Some(Held::Number(value)),
            Operand::Int(value) => Some(Held::Number(value as u32)),
            _ => self.word_of(operand, 0),
        }
    }

    fn held_in(&self, operand: Operand) -> Option<Target> {
        if let Held::Address(target) = self.word_of(operand, 0)? { Some(target) } else { None }
    }

    fn clobber(&mut self, operand: Operand) {
        self.0.retain(|place, _| match (*place, operand) {
            (Place::Scalar(register), Operand::Scalar(regs))
            | (Place::Lane { register, .. }, Operand::Vector(regs)) => {
                register.wrapping_sub(regs.first) >= regs.count
            }
            _ => true,
        });
    }

    /// What an ALU instruction leaves in the first two words of its destination.
    fn computed(&self, name: &str, alu: &Alu, next: u32) -> Option<[Option<Held>; 2]> {
        use Held::{Address, Number};
        let source = |i: usize| alu.sources.get(i).map(|source| source.operand);
        let first = match (name, source(0), source(1)) {
            ("s_getpc_b64", ..) => Address(Target::Code(next)),
            ("s_mov_b32", Some(from), _) => self.word_of(from, 0)?,
            ("s_mov_b64", Some(from), _) => {
                return Some([0, 1].map(|word| self.word_of(from, word)));
            }
            ("s_abs_i32", Some(from), _) if let Number(x) = self.value_of(from)? => {
                Number(x.cast_signed().unsigned_abs())
            }
            ("s_add_u32" | "s_add_i32" | "s_sub_u32" | "s_sub_i32", Some(x), Some(y)) => {
                let op =
                    if name.starts_with("s_add") { u32::wrapping_add } else { u32::wrapping_sub };
                match (self.value_of(x)?, self.value_of(y)?) {
                    (Number(x), Number(y)) => Number(op(x, y)),
                    (Address(Target::Code(x)), Number(y))
                    | (Number(x), Address(Target::Code(y))) => Address(Target::Code(op(x, y))),
                    _ => return None,
                }
            }
            ("v_readlane_b32", Some(Operand::Vector(regs)), Some(Operand::Int(lane))) => {
                *self.0.get(&Place::Lane { register: regs.first, lane })?
            }
            _ => return None,
        };
        Some([Some(first), None])
    }

    fn step(&mut self, offset: u32, inst: &Inst) {
        let name = name_of(inst.opcode);
        let written = match &inst.body {
            Body::Alu(alu) => {
                if let ("v_writelane_b32", Some(Operand::Vector(regs)), [value, lane]) =
                    (name, alu.dst, &alu.sources[..])
                    && let Operand::Int(lane) = lane.operand
                {
                    let (place, held) = (
                        Place::Lane { register: regs.first, lane },
                        self.word_of(value.operand, 0),
                    );
                    self.0.remove(&place);
                    return self.0.extend(held.map(|target| (place, target)));
                }
                let words =
                    self.computed(name, alu, offset + u32::from(inst.size)).unwrap_or_default();
                alu.dst.into_iter().chain(alu.sdst).for_each(|operand| self.clobber(operand));
                if let Some(Operand::Scalar(regs)) = alu.dst {
                    let places = (regs.first..).map(Place::Scalar);
                    self.0
                        .extend(places.zip(words).filter_map(|(place, word)| Some((place, word?))));
                }
                None
            }
            Body::Dual([first, second]) => {
                self.clobber(first.dst);
                Some(second.dst)
            }
            Body::Smem(smem) => smem.data,
            Body::Ds(ds) => ds.vdst,
            Body::Flat(flat) => flat.vdst,
            Body::Buffer(buffer) => buffer.data.filter(|_| !name.contains("store")),
            Body::Image(_) | Body::Opaque => None,
        };
        written.into_iter().for_each(|operand| self.clobber(operand));
    }
}

/// Follows code addresses through the function, to fill in the targets of its jumps and calls. Gives its choices.
pub(crate) fn resolve_targets(
    blocks: &mut BTreeMap<u32, BasicBlock>,
    entry: u32,
    link: Option<Operand>,
) -> BTreeSet<u32> {
    let (mut at_entry, mut choices) = (Addresses::default(), BTreeSet::new());
    if let Some(Operand::Scalar(regs)) = link {
        at_entry.0.insert(Place::Scalar(regs.first), Held::Address(Target::Caller));
    }
    let mut known = BTreeMap::from([(entry, at_entry)]);
    let mut pending = BTreeSet::from([entry]);
    while let Some(start) = pending.pop_first() {
        let Some(block) = blocks.get_mut(&start) else { continue };
        let mut addresses = known[&start].clone();
        block.insts.iter().for_each(|(offset, inst)| addresses.step(*offset, inst));
        match &mut block.exit {
            Exit::Jump(address, target) => {
                *target = addresses
                    .held_in(*address)
                    .filter(|&held| held != Target::Chosen)
                    .unwrap_or(Target::Unknown)
            }
            Exit::Call { address, target, link, .. } => {
                if let Some(address) = address {
                    *target = addresses
                        .held_in(*address)
                        .filter(|&held| held != Target::Caller)
                        .unwrap_or(Target::Unknown);
                }
                addresses.clobber(*link);
            }
            _ => {}
        }
        for next in block.exit.successors() {
            let is_new = !known.contains_key(&next);
            if known.entry(next).or_insert_with(|| addresses.clone()).meet(&addresses, &mut choices)
                || is_new
            {
                pending.insert(next);
            }
        }
    }
    choices
}

/// The offsets of functions whose address the code object may take: by a relocation, or by `s_getpc` and an addition.
/// A function that is called at once counts only `with_callees`.
pub(crate) fn address_taken_functions(
    text: &Text<'_>,
    relocated: &[u64],
    with_callees: bool,
) -> BTreeSet<u32> {
    /// A function's address is worked out, and perhaps called, within so many instructions.
    const REACH: usize = 12;
    let mut found: BTreeSet<u32> =
        relocated.iter().filter_map(|&offset| offset.try_into().ok()).collect();
    // Every SOP1 instruction starts with this byte, and most words do not.
    for start in text.words_ending_in(0xbe) {
        let with_offset = |offset: u32| Some((offset, text.decode(offset).ok()?));
        let first = with_offset(start).filter(|(_, inst)| inst.opcode.name() == "s_getpc_b64");
        let mut addresses = Addresses::default();
        let mut sum = None;
        for (offset, inst) in std::iter::successors(first, |(offset, inst)| {
            with_offset(offset + u32::from(inst.size))
        })
        .take(REACH)
        {
            addresses.step(offset, &inst);
            if let (None, "s_add_u32", Body::Alu(Alu { dst: Some(dst), .. })) =
                (sum, name_of(inst.opcode), inst.body)
            {
                sum = addresses.held_in(dst);
            }
            if let Some(exit) = Exit::of(&inst, offset) {
                let used = match exit {
                    Exit::Jump(address, _) => Some(address),
                    Exit::Call { address, .. } => address.filter(|_| !with_callees),
                    _ => None,
                };
                sum = sum.filter(|&sum| {
                    used.and_then(|address| addresses.held_in(address)) != Some(sum)
                });
                break;
            }
        }
        if let Some(Target::Code(offset)) = sum {
            found.insert(offset);
        }
    }
    found.retain(|&offset| text.holds_code_at(offset));
    found
}
