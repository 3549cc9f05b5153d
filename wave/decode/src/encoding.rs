//! Tells the encodings apart, and finds the length and opcode number of each.

use std::fmt;

use crate::reader::field;
use crate::{Generation, Isa};

/// A bit layout of instructions. The SDWA and DPP forms count apart, since they have opcodes of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Encoding {
    Sop2,
    Sopk,
    Sop1,
    Sopc,
    Sopp,
    Vop1,
    Vop1Sdwa,
    Vop1Dpp,
    Vop1Dpp8,
    Vop2,
    Vop2Sdwa,
    Vop2Dpp,
    Vop2Dpp8,
    Vopc,
    VopcSdwa,
    VopcDpp,
    VopcDpp8,
    Vop3,
    Vop3p,
    Smem,
    Ds,
    Flat,
    Scratch,
    Global,
    Mubuf,
    Mtbuf,
    Mimg,
    Exp,
    Vintrp,
}

use Encoding::*;

/// DPP8 has two markers in the place of source 0. This one also fetches from inactive lanes.
pub(crate) const DPP8_FETCH_INACTIVE: u16 = 234;

impl Encoding {
    pub(crate) const COUNT: usize = Vintrp as usize + 1;

    /// The encoding that an instruction starting with `word` has.
    pub(crate) fn of(isa: Isa, word: u32) -> Option<Self> {
        use Generation::{Gfx9, Gfx10};
        let generation = isa.generation();
        let extended = |[plain, sdwa, dpp, dpp8]: [Self; 4]| match field(word.into(), 0, 9) {
            249 => sdwa,
            250 => dpp,
            233 | DPP8_FETCH_INACTIVE if generation >= Gfx10 => dpp8,
            _ => plain,
        };
        Some(match word >> 23 {
            0x000..0x0f8 => extended([Vop2, Vop2Sdwa, Vop2Dpp, Vop2Dpp8]),
            0x0f8..0x0fc => extended([Vopc, VopcSdwa, VopcDpp, VopcDpp8]),
            0x0fc..0x100 => extended([Vop1, Vop1Sdwa, Vop1Dpp, Vop1Dpp8]),
            0x100..0x160 => Sop2,
            0x160..0x17d => Sopk,
            0x17d => Sop1,
            0x17e => Sopc,
            0x17f => Sopp,
            0x1a7 if generation == Gfx9 => Vop3p,
            0x198 if generation == Gfx10 => Vop3p,
            _ => match (word >> 26, generation) {
                (0b110000, Gfx9) | (0b111101, Gfx10) => Smem,
                (0b110100, Gfx9) | (0b110101, Gfx10) => Vop3,
                (0b110101, Gfx9) | (0b110010, Gfx10) => Vintrp,
                (0b110001, Gfx9) | (0b111110, Gfx10) => Exp,
                (0b110110, _) => Ds,
                (0b110111, _) => *[Flat, Scratch, Global].get(word as usize >> 14 & 3)?,
                (0b111000, _) => Mubuf,
                (0b111010, _) => Mtbuf,
                (0b111100, _) => Mimg,
                _ => return None,
            },
        })
    }

    /// The length in bytes, without a literal.
    pub(crate) fn size(self, isa: Isa, word: u32) -> u8 {
        match self {
            Sop2 | Sopk | Sop1 | Sopc | Sopp | Vop1 | Vop2 | Vopc | Vintrp => 4,
            Mimg if isa.generation() >= Generation::Gfx10 => 8 + 4 * field(word.into(), 1, 2) as u8,
            _ => 8,
        }
    }

    pub(crate) fn opcode_number(self, isa: Isa, bits: u64) -> u16 {
        let gfx10 = isa.generation() >= Generation::Gfx10;
        let at = |shift, width| field(bits, shift, width);
        match self {
            Sop2 => at(23, 7),
            Sopk => at(23, 5),
            Sop1 => at(8, 8),
            Sopc | Sopp | Vop3p => at(16, 7),
            Vop1 | Vop1Sdwa | Vop1Dpp | Vop1Dpp8 => at(9, 8),
            Vop2 | Vop2Sdwa | Vop2Dpp | Vop2Dpp8 => at(25, 6),
            Vopc | VopcSdwa | VopcDpp | VopcDpp8 => at(17, 8),
            Vop3 => at(16, 10),
            Smem => at(18, 8),
            Ds | Mubuf if gfx10 => at(18, 8),
            Mtbuf if gfx10 => at(16, 3) | at(53, 1) << 3,
            Mimg if gfx10 => at(18, 7) | at(0, 1) << 7,
            Ds => at(17, 8),
            Mtbuf => at(15, 4),
            Flat | Scratch | Global | Mubuf | Mimg => at(18, 7),
            Exp => 0,
            Vintrp => at(16, 2),
        }
    }

    pub(crate) fn is_sdwa(self) -> bool {
        matches!(self, Vop1Sdwa | Vop2Sdwa | VopcSdwa)
    }

    pub(crate) fn is_dpp16(self) -> bool {
        matches!(self, Vop1Dpp | Vop2Dpp | VopcDpp)
    }

    pub(crate) fn is_dpp8(self) -> bool {
        matches!(self, Vop1Dpp8 | Vop2Dpp8 | VopcDpp8)
    }
}

/// The name in AMD's manuals, such as `VOP3P` or `VOP2 SDWA`.
impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}").replace("Sdwa", " Sdwa").replace("Dpp", " Dpp");
        f.write_str(&name.to_uppercase())
    }
}
