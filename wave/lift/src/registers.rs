//! The register file as SSA values.
//!
//! Blocks are lifted in reverse post-order, each from a copy of its predecessors' files. Where ways join, registers that
//! differ get a phi. At a loop header the other ways in are still to come, so a register gets its phi on first use.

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
    const FIRST_SCALAR: u16 = 3;
    const FIRST_VECTOR: u16 = Register::FIRST_SCALAR + 128;
    const COUNT: usize = Register::FIRST_VECTOR as usize + 512;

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Unwritten,
    Value(Value),
    /// Whatever the register held on entering this loop header.
    EntryOf(Block),
}

type File = [Content; Register::COUNT];

pub(crate) struct Registers<'b> {
    b: &'b Builder,
    file: Rc<File>,
    /// For each block that still needs them, its predecessors' files in the builder's order.
    arriving: FxHashMap<Block, Vec<Rc<File>>>,
    loop_phis: FxHashMap<(Block, Register), Expr<'b>>,
    /// Those of `loop_phis` that lack their operands.
    pending: Vec<(Block, Register)>,
}

impl<'b> Registers<'b> {
    pub(crate) fn new(b: &'b Builder) -> Registers<'b> {
        let file = Rc::new([Content::Unwritten; Register::COUNT]);
        Registers {
            b,
            file,
            arriving: FxHashMap::default(),
            loop_phis: FxHashMap::default(),
            pending: Vec::new(),
        }
    }

    pub(crate) fn get(&mut self, register: Register) -> Expr<'b> {
        self.value_of(register, self.file[usize::from(register.0)])
    }

    pub(crate) fn set(&mut self, register: Register, value: Expr<'b>) {
        Rc::make_mut(&mut self.file)[usize::from(register.0)] = Content::Value(value.value());
    }

    /// Hands the current file to `successor`, which the current block has just become a predecessor of.
    pub(crate) fn pass_to(&mut self, successor: Block) {
        self.arriving.entry(successor).or_default().push(self.file.clone());
    }

    /// Starts on a loop header.
    pub(crate) fn enter_loop(&mut self, header: Block) {
        self.file = Rc::new([Content::EntryOf(header); Register::COUNT]);
        self.get(Register::EXEC);
    }

    /// Starts on a block whose predecessors are all done. Says whether there are any.
    pub(crate) fn enter(&mut self, block: Block) -> bool {
        let Some(files) = self.arriving.remove(&block) else { return false };
        self.file = files[0].clone();
        for index in
            (0..Register::COUNT).filter(|&i| files[1..].iter().any(|file| file[i] != files[0][i]))
        {
            let register = Register(index as u16);
            let phi = self.b.phi(block, register.ty(), register.is_uniform());
            self.fill(phi, register, &files);
            self.set(register, phi);
        }
        true
    }

    /// Gives the loops' phis their operands, once every block is done.
    pub(crate) fn close_loops(mut self) {
        let arriving = std::mem::take(&mut self.arriving);
        while let Some(key @ (header, register)) = self.pending.pop() {
            self.fill(
                self.loop_phis[&key],
                register,
                arriving.get(&header).map_or(&[], Vec::as_slice),
            );
        }
    }

    fn fill(&mut self, phi: Expr<'b>, register: Register, files: &[Rc<File>]) {
        let operands: Vec<_> = files
            .iter()
            .map(|file| self.value_of(register, file[usize::from(register.0)]))
            .collect();
        self.b.set_phi(phi, operands);
    }

    fn value_of(&mut self, register: Register, content: Content) -> Expr<'b> {
        match content {
            Content::Unwritten => self.b.undef(register.ty()),
            Content::Value(value) => self.b.get(value),
            Content::EntryOf(header) => {
                *self.loop_phis.entry((header, register)).or_insert_with(|| {
                    self.pending.push((header, register));
                    self.b.phi(header, register.ty(), register.is_uniform())
                })
            }
        }
    }
}
