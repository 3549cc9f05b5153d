//! Operations by name, shared by every encoding and ISA.

use crate::tables::OPCODES;
use crate::{Encoding, Isa};

/// An operation. The same mnemonic is the same `Opcode` in every encoding and ISA.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode(pub(crate) u16);

impl Opcode {
    /// How many opcodes there are.
    pub const COUNT: usize = OPCODES.len();

    /// Every opcode, in the order of [`Opcode::index`].
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    /// The opcode that [`Opcode::name`] calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        OPCODES.binary_search_by_key(&name, |row| row.0).ok().map(|index| Self(index as u16))
    }

    /// A dense index below [`Opcode::COUNT`]. It changes when the tables grow, so do not store it.
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// LLVM's mnemonic, without `_e32`, `_e64`, `_sdwa` or `_dpp`.
    pub fn name(self) -> &'static str {
        OPCODES[self.index()].0
    }

    /// The encodings that it has in `isa`: none if `isa` lacks it.
    pub fn encodings(self, isa: Isa) -> impl Iterator<Item = Encoding> {
        let spellings = OPCODES[self.index()].1.iter();
        spellings
            .filter(move |(isas, ..)| isas >> isa as u8 & 1 != 0)
            .map(|&(_, encoding, ..)| encoding)
    }
}

impl std::fmt::Debug for Opcode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
