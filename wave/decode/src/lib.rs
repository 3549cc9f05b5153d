//! A table-driven decoder of AMD GPU machine code, and a disassembler that agrees with LLVM's.
//!
//! ```
//! use wave_decode::{Body, Isa, WaveSize, decode};
//!
//! let inst = decode(Isa::Gfx1030, WaveSize::Wave32, &0x0200_0501_u32.to_le_bytes())?;
//! assert_eq!(inst.opcode.name(), "v_cndmask_b32");
//! assert_eq!(inst.to_string(), "v_cndmask_b32_e32 v0, v1, v2, vcc_lo");
//! assert!(matches!(inst.body, Body::Alu(alu) if alu.sources.len() == 3));
//! # Ok::<(), wave_decode::DecodeError>(())
//! ```
//!
//! Decoding allocates nothing and takes three steps:
//!
//! 1. `encoding` tells from the first word which encoding and opcode number this is.
//! 2. `tables` maps those to an [`Opcode`] and a *shape*: the operands in assembly order, their widths, and
//!    which modifier bits the opcode lacks.
//! 3. `alu` or `memory` reads the fields that the shape asks for into a [`Body`].
//!
//! `generator/generate.py` writes the tables by probing LLVM's disassembler. A new ISA needs its name there
//! and in [`Isa`]. A new generation also needs its field positions, in `generator/layouts.py` and in the
//! three modules above that read bits.
#![forbid(unsafe_code)]

mod alu;
mod encoding;
mod error;
mod inst;
mod isa;
mod memory;
mod opcode;
mod operand;
mod print;
mod reader;
mod shape;
mod tables;

pub use encoding::Encoding;
pub use error::DecodeError;
pub use inst::*;
pub use isa::*;
pub use opcode::Opcode;
pub use operand::*;

use reader::{Reader, word_at};
use shape::{Form, Style};

/// Decodes the instruction at the start of `bytes`.
pub fn decode(isa: Isa, wave_size: WaveSize, bytes: &[u8]) -> Result<Inst, DecodeError> {
    let word = word_at(bytes, 0)?;
    let bits = u128::from_le_bytes(
        bytes
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|i| bytes.get(i).copied().unwrap_or(0))),
    );
    let encoding = Encoding::of(isa, bits).ok_or(DecodeError::UnknownEncoding { isa, word })?;
    let size = encoding.size(isa, word);
    word_at(bytes, size - 4)?;
    let bits = bits & u128::MAX >> (128 - 8 * size.min(16));

    let open = |number| {
        let unknown = DecodeError::UnknownOpcode { isa, encoding, number, word };
        let (opcode, shape_index) = tables::find(isa, encoding, number).ok_or(unknown)?;
        let form = Form { isa, encoding, shape_index, first_word: word };
        Reader::new(opcode, form, wave_size, bits, bytes, size)
    };
    let mut reader = open(encoding.opcode_number(isa, bits))?;
    let body = match encoding {
        Encoding::Mimg | Encoding::Vsample => {
            Body::Image(memory::image(&reader, &bytes[8..size.into()]))
        }
        _ if reader.shape.style == Style::Opaque => Body::Opaque,
        Encoding::Vopd => {
            let second = open(reader.field(17, 5))?;
            Body::Dual(alu::dual(&mut reader, second)?)
        }
        Encoding::Smem => Body::Smem(memory::smem(&mut reader)?),
        Encoding::Ds => Body::Ds(memory::ds(&mut reader)?),
        Encoding::Flat | Encoding::Scratch | Encoding::Global => {
            Body::Flat(memory::flat(&mut reader)?)
        }
        Encoding::Mubuf | Encoding::Mtbuf => Body::Buffer(memory::buffer(&mut reader)?),
        _ => Body::Alu(alu::read(&mut reader)?),
    };
    Ok(Inst { opcode: reader.opcode, size: reader.size(), body, form: reader.form })
}
