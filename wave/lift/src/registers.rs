//! The register file as SSA values.
//!
//! Blocks are lifted in reverse post-order, each from a copy of its predecessors' files. A register that differs
//! between them gets a phi on first use, and so does any register at a loop header, whose other ways in are to come.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use wave_decode::sreg;
use wave_ir::{Block, Builder, Expr, Type, Value};

/// A 32-bit register, or one of the few that the lifter keeps in another type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Register(u16);

impl Register {
    /// A mask. It is first so that it has each block's first phi, which is where the passes look for it.
    pub(crate) const EXEC: Register = Register(0);
    pub(crate) const SCC: Register = Register(1);
    /// Where the last computed jump goes, as a distance from the code object's address.
    pub(crate) const DESTINATION: Register = Register(2);
    pub(crate) const M0: Register = Register::scalar(sreg::M0 as u32);
    /// Counts the rounds of a loop inside an instruction.
    pub(crate) const ROUND: Register = Register(3);
    const FIRST_SCALAR: u16 = 4;
    const FIRST_VECTOR: u16 = Register::FIRST_SCALAR + 128;
    const FIRST_TEMPORARY: u16 = Register::FIRST_VECTOR + 512;
    const COUNT: usize = Register::FIRST_TEMPORARY as usize + 4;

    /// One of four vector registers for what such a loop carries.
    pub(crate) const fn temporary(number: u32) -> Register {
        Register(Register::FIRST_TEMPORARY + (number % 4) as u16)
    }

    pub(crate) const fn scalar(number: u32) -> Register {
        Register(Register::FIRST_SCALAR + (number % 128) as u16)
    }

    /// Accumulation registers are numbered from 256.
    pub(crate) const fn vector(number: u32) -> Register {
        Register(Register::FIRST_VECTOR + (number % 512) as u16)
    }

    fn ty(self) -> Type {
        match self {
            Register::EXEC | Register::SCC => Type::Bool,
            Register::DESTINATION => Type::B64,
            _ => Type::B32,
        }
    }

    fn is_uniform(self) -> bool {
        (1..Register::FIRST_VECTOR).contains(&self.0)
    }
}

/// What a register holds. It is one word, since whole files are copied and compared for every block.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Content(u32);

impl Content {
    const UNWRITTEN: Content = Content(u32::MAX);
    const JOINED: u32 = 1 << 31;

    fn value(value: Value) -> Content {
        Content(value.as_u32())
    }

    /// Whatever the register held on entering `block`, which depends on the way in.
    fn joined_at(block: Block) -> Content {
        Content(Content::JOINED | block.as_u32())
    }
}

type File = [Content; Register::COUNT];

pub(crate) struct Registers<'b> {
    b: &'b Builder,
    file: Rc<File>,
    /// For each block that still needs them, its predecessors' files in the builder's order.
    arriving: FxHashMap<Block, Vec<Rc<File>>>,
    phis: FxHashMap<(Block, Register), Expr<'b>>,
    /// Those of `phis` that lack their operands.
    pending: Vec<(Block, Register)>,
}

impl<'b> Registers<'b> {
    pub(crate) fn new(b: &'b Builder) -> Registers<'b> {
        let file = Rc::new([Content::UNWRITTEN; Register::COUNT]);
        Registers {
            b,
            file,
            arriving: FxHashMap::default(),
            phis: FxHashMap::default(),
            pending: Vec::new(),
        }
    }

    pub(crate) fn get(&mut self, register: Register) -> Expr<'b> {
        self.value_of(register, self.file[usize::from(register.0)])
    }

    pub(crate) fn set(&mut self, register: Register, value: Expr<'b>) {
        Rc::make_mut(&mut self.file)[usize::from(register.0)] = Content::value(value.value());
    }

    /// Hands the current file to `successor`, which the current block has just become a predecessor of.
    pub(crate) fn pass_to(&mut self, successor: Block) {
        self.arriving.entry(successor).or_default().push(self.file.clone());
    }

    /// Starts on a loop header.
    pub(crate) fn enter_loop(&mut self, header: Block) {
        self.file = Rc::new([Content::joined_at(header); Register::COUNT]);
        self.get(Register::EXEC);
    }

    /// Starts on a block whose predecessors are all done. Says whether there are any.
    pub(crate) fn enter(&mut self, block: Block) -> bool {
        let Some(files) = self.arriving.get(&block) else { return false };
        self.file = files[0].clone();
        for other in &files[1..] {
            for (content, &other) in Rc::make_mut(&mut self.file).iter_mut().zip(other.iter()) {
                *content = if *content == other { other } else { Content::joined_at(block) };
            }
        }
        if files.len() == 1 {
            self.arriving.remove(&block);
        }
        self.get(Register::EXEC);
        true
    }

    /// Gives the phis their operands, once every block is done.
    pub(crate) fn fill_phis(mut self) {
        let arriving = std::mem::take(&mut self.arriving);
        while let Some(key @ (block, register)) = self.pending.pop() {
            let files = arriving.get(&block).into_iter().flatten();
            let (b, phi) = (self.b, self.phis[&key]);
            b.set_phi(
                phi,
                files.map(|file| self.value_of(register, file[usize::from(register.0)])),
            );
        }
    }

    fn value_of(&mut self, register: Register, content: Content) -> Expr<'b> {
        if content == Content::UNWRITTEN {
            return self.b.undef(register.ty());
        }
        let Some(block) = content.0.checked_sub(Content::JOINED).map(Block::from_u32) else {
            return self.b.get(Value::from_u32(content.0));
        };
        *self.phis.entry((block, register)).or_insert_with(|| {
            self.pending.push((block, register));
            self.b.phi(block, register.ty(), register.is_uniform())
        })
    }
}
