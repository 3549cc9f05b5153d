//! The generated tables, and an index into them that is built at compile time.

#[rustfmt::skip]
mod opcodes;
#[rustfmt::skip]
mod shapes;

pub use opcodes::OPCODES;
pub use shapes::SHAPES;

use crate::{Encoding, Isa, Opcode};

/// One way to encode an opcode: the ISAs that have it (a bit for each of [`Isa::ALL`]), the encoding,
/// the opcode number, and the index of the shape.
pub type Spelling = (u16, Encoding, u16, u16);

/// The opcode with this number, and the index of its shape.
pub fn find(isa: Isa, encoding: Encoding, number: u16) -> Option<(Opcode, u16)> {
    let numbers = STARTS[encoding as usize]..STARTS[encoding as usize + 1];
    let &(opcode, shape) = INDEX[isa as usize][numbers].get(usize::from(number))?;
    (opcode != VACANT).then_some((Opcode(opcode), shape))
}

const VACANT: u16 = u16::MAX;

/// `for` over every spelling, which constants cannot use.
macro_rules! for_each_spelling {
    ($opcode:ident, $spelling:pat => $body:block) => {
        let mut $opcode = 0;
        while $opcode < OPCODES.len() {
            let mut rest = OPCODES[$opcode].1;
            while let [$spelling, tail @ ..] = rest {
                $body
                rest = tail;
            }
            $opcode += 1;
        }
    };
}

/// Where the opcode numbers of each encoding start in a row of [`INDEX`]; the last is the row's length.
const STARTS: [usize; Encoding::COUNT + 1] = {
    let mut starts = [0; Encoding::COUNT + 1];
    for_each_spelling!(opcode, (_, encoding, number, _) => {
        let length = &mut starts[*encoding as usize + 1];
        if *length <= *number as usize {
            *length = *number as usize + 1;
        }
    });
    let mut next = 1;
    while next < starts.len() {
        starts[next] += starts[next - 1];
        next += 1;
    }
    starts
};

/// For each ISA, the opcode and shape of every opcode number.
static INDEX: [[(u16, u16); STARTS[Encoding::COUNT]]; Isa::ALL.len()] = {
    let mut index = [[(VACANT, 0); STARTS[Encoding::COUNT]]; Isa::ALL.len()];
    for_each_spelling!(opcode, (isas, encoding, number, shape) => {
        let key = STARTS[*encoding as usize] + *number as usize;
        let mut isas = *isas;
        while isas != 0 {
            index[isas.trailing_zeros() as usize][key] = (opcode as u16, *shape);
            isas &= isas - 1;
        }
    });
    index
};
