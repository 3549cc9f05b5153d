//! A table-driven decoder of AMD GPU machine code.
#![forbid(unsafe_code)]
#![allow(dead_code)]

mod inst;
mod opcode;
mod operand;
mod tables {
    pub const NAMES: &[&str] = &[];
}

pub use inst::*;
pub use opcode::Opcode;
pub use operand::*;

/// Why some bytes are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The first word belongs to no encoding.
    #[error("the word {0:#010x} belongs to no known encoding")]
    UnknownEncoding(u32),
}

/// Decodes the instruction at the start of `bytes`.
pub fn decode(_isa: Isa, _wave_size: WaveSize, _bytes: &[u8]) -> Result<Inst, DecodeError> {
    Err(DecodeError::UnknownEncoding(0))
}

impl std::fmt::Display for Inst {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.opcode.name())
    }
}
