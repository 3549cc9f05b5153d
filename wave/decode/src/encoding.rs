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
    Vop3Dpp,
    Vop3Dpp8,
    Vop3p,
    Vop3pDpp,
    Vop3pDpp8,
    /// A matrix instruction after two words that give it its scales.
    Vop3px,
    Vopd,
    Smem,
    Ds,
    Flat,
    Scratch,
    Global,
    Mubuf,
    Mtbuf,
    /// On gfx12 this is VIMAGE, and only has what does not sample.
    Mimg,
    Vsample,
    Exp,
    Ldsdir,
    Vinterp,
    Vintrp,
}

use Encoding::*;

/// DPP8 has two markers in the place of source 0. This one also fetches from inactive lanes.
pub(crate) const DPP8_FETCH_INACTIVE: u16 = 234;

impl Encoding {
    pub(crate) const COUNT: usize = Vintrp as usize + 1;

    /// The encoding of the instruction that `bits` start with.
    pub(crate) fn of(isa: Isa, bits: u128) -> Option<Self> {
        use Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
        let (generation, at) = (isa.generation(), |shift, width| field(bits, shift, width));
        let short = |[plain, sdwa, dpp, dpp8]: [Self; 4]| match at(0, 9) {
            249 if generation <= Gfx10 => sdwa,
            250 => dpp,
            233 | DPP8_FETCH_INACTIVE if generation >= Gfx10 => dpp8,
            _ => plain,
        };
        let long = |[plain, dpp, dpp8]: [Self; 3]| match at(32, 9) {
            250 if generation >= Gfx11 => dpp,
            233 | DPP8_FETCH_INACTIVE if generation >= Gfx11 => dpp8,
            _ => plain,
        };
        let segment = |shift| [Flat, Scratch, Global].get(usize::from(at(shift, 2))).copied();
        Some(match at(23, 9) {
            0x000..0x0f8 => short([Vop2, Vop2Sdwa, Vop2Dpp, Vop2Dpp8]),
            0x0f8..0x0fc => short([Vopc, VopcSdwa, VopcDpp, VopcDpp8]),
            0x0fc..0x100 => short([Vop1, Vop1Sdwa, Vop1Dpp, Vop1Dpp8]),
            0x100..0x160 => Sop2,
            0x160..0x17d => Sopk,
            0x17d => Sop1,
            0x17e => Sopc,
            0x17f => Sopp,
            0x1a7
                if isa == Isa::Gfx950
                    && at(16, 7) == 44
                    && matches!(at(80, 16), 0xd3ad | 0xd3ae)
                    && at(75, 4) == 1 =>
            {
                Vop3px
            }
            0x1a7 if generation == Gfx9 => Vop3p,
            0x198 if generation >= Gfx10 => long([Vop3p, Vop3pDpp, Vop3pDpp8]),
            0x19a | 0x19b if generation >= Gfx11 => Vinterp,
            0x19c | 0x19d if generation >= Gfx11 => Ldsdir,
            _ => match (at(26, 6), generation) {
                (0b110000, Gfx9) | (0b111101, Gfx10 | Gfx11 | Gfx12) => Smem,
                (0b110101, Gfx9) | (0b110010, Gfx10) => Vintrp,
                (0b110100, Gfx9) | (0b110101, _) => long([Vop3, Vop3Dpp, Vop3Dpp8]),
                (0b110010, Gfx11 | Gfx12) => Vopd,
                (0b110001, Gfx9) | (0b111110, Gfx10 | Gfx11 | Gfx12) => Exp,
                (0b110110, _) => Ds,
                (0b111011, Gfx12) => segment(24)?,
                (0b110001, Gfx12) => [Mubuf, Mtbuf][usize::from(at(21, 1))],
                (0b110100, Gfx12) => Mimg,
                (0b111001, Gfx12) => Vsample,
                (_, Gfx12) => return None,
                (0b110111, _) => segment(if generation == Gfx11 { 16 } else { 14 })?,
                (0b111000, _) => Mubuf,
                (0b111010, _) => Mtbuf,
                (0b111100, _) => Mimg,
                _ => return None,
            },
        })
    }

    /// The length in bytes, without a literal.
    pub(crate) fn size(self, isa: Isa, word: u32) -> u8 {
        match (self, isa.generation()) {
            (Sop2 | Sopk | Sop1 | Sopc | Sopp | Vop1 | Vop2 | Vopc | Vintrp | Ldsdir, _) => 4,
            (Vop3Dpp | Vop3Dpp8 | Vop3pDpp | Vop3pDpp8, _) => 12,
            (Flat | Scratch | Global | Mubuf | Mtbuf | Mimg | Vsample, Generation::Gfx12) => 12,
            (Vop3px, _) => 16,
            (Mimg, Generation::Gfx10) => 8 + 4 * field(word.into(), 1, 2) as u8,
            (Mimg, Generation::Gfx11) => 8 + 4 * field(word.into(), 0, 1) as u8,
            _ => 8,
        }
    }

    /// For VOPD, that of the first operation.
    pub(crate) fn opcode_number(self, isa: Isa, bits: u128) -> u16 {
        use Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
        let at = |shift, width| field(bits, shift, width);
        match (self, isa.generation()) {
            (Sop2, _) => at(23, 7),
            (Sopk, _) => at(23, 5),
            (Sop1, _) => at(8, 8),
            (Sopc | Sopp | Vop3p | Vop3pDpp | Vop3pDpp8 | Vinterp, _) => at(16, 7),
            (Vop1 | Vop1Sdwa | Vop1Dpp | Vop1Dpp8, _) => at(9, 8),
            (Vop2 | Vop2Sdwa | Vop2Dpp | Vop2Dpp8, _) => at(25, 6),
            (Vopc | VopcSdwa | VopcDpp | VopcDpp8, _) => at(17, 8),
            (Vop3 | Vop3Dpp | Vop3Dpp8, _) => at(16, 10),
            (Vop3px, _) => at(80, 7),
            (Vopd, _) => at(22, 4),
            (Smem, Gfx12) => at(13, 6),
            (Mubuf | Mtbuf, Gfx12) => at(14, 7),
            (Flat | Scratch | Global | Mimg, Gfx12) | (Vsample, _) => at(14, 8),
            (Ds, Gfx9) => at(17, 8),
            (Smem | Ds, _) | (Mubuf, Gfx10) | (Mubuf | Mimg, Gfx11) => at(18, 8),
            (Mtbuf, Gfx10) => at(16, 3) | at(53, 1) << 3,
            (Mimg, Gfx10) => at(18, 7) | at(0, 1) << 7,
            (Mtbuf, _) => at(15, 4),
            (Flat | Scratch | Global | Mubuf | Mimg, _) => at(18, 7),
            (Exp, _) => 0,
            (Ldsdir, _) => at(20, 2),
            (Vintrp, _) => at(16, 2),
        }
    }

    /// Whether it is VOP3, with or without DPP.
    pub(crate) fn is_vop3(self) -> bool {
        matches!(self, Vop3 | Vop3Dpp | Vop3Dpp8)
    }

    /// Whether it is VOP3P, with or without DPP.
    pub fn is_vop3p(self) -> bool {
        matches!(self, Vop3p | Vop3pDpp | Vop3pDpp8)
    }

    pub(crate) fn is_sdwa(self) -> bool {
        matches!(self, Vop1Sdwa | Vop2Sdwa | VopcSdwa)
    }

    pub(crate) fn is_dpp16(self) -> bool {
        matches!(self, Vop1Dpp | Vop2Dpp | VopcDpp | Vop3Dpp | Vop3pDpp)
    }

    pub(crate) fn is_dpp8(self) -> bool {
        matches!(self, Vop1Dpp8 | Vop2Dpp8 | VopcDpp8 | Vop3Dpp8 | Vop3pDpp8)
    }
}

/// The name in AMD's manuals, such as `VOP3P` or `VOP2 SDWA`.
impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}").replace("Sdwa", " Sdwa").replace("Dpp", " Dpp");
        f.write_str(&name.to_uppercase())
    }
}
