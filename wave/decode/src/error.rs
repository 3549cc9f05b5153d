//! The ways in which bytes fail to be an instruction.

use crate::{Encoding, Isa, Opcode};

/// Why some bytes are not an instruction. `word` is always the first 32 bits of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DecodeError {
    #[error("the code ends {available} bytes into an instruction of at least {needed}")]
    Truncated { needed: usize, available: usize },
    #[error("the word {word:#010x} belongs to no {} encoding", isa.name())]
    UnknownEncoding { isa: Isa, word: u32 },
    #[error("{} has no {encoding} opcode {number} (word {word:#010x})", isa.name())]
    UnknownOpcode { isa: Isa, encoding: Encoding, number: u16, word: u32 },
    #[error("{} cannot take the {field} {value:#x} (word {word:#010x})", opcode.name())]
    BadField { opcode: Opcode, field: &'static str, value: u128, word: u32 },
}
