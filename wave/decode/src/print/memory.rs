//! The text of memory instructions.

use std::fmt;

use super::Line;
use crate::reader::field;
use crate::shape::{Field, Immediate, Slot, Style, Type};
use crate::{Buffer, Ds, Flat, Generation, Isa, Operand, Smem};

/// The data and number formats of a typed buffer, by gfx9's numbers.
#[rustfmt::skip]
const DATA_FORMATS: [&str; 16] = [
    "INVALID", "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2", "2_10_10_10", "8_8_8_8",
    "32_32", "16_16_16_16", "32_32_32", "32_32_32_32", "RESERVED_15",
];
const NUMBER_FORMATS: [&str; 8] =
    ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];
/// For each data format, a bit for each number format it goes with. gfx10 numbers those pairs from 1.
const FORMAT_PAIRS: [u8; 15] =
    [0, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0xbf, 0xbf, 0x3f, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0];

impl Line<'_, '_> {
    /// Writes the operand that `find` gives for each slot. An address that is absent is `off`.
    fn memory_operands(&mut self, find: impl Fn(Field) -> Option<Operand>) -> fmt::Result {
        for &slot in self.form.shape().slots {
            let Slot::Op(field, _, ty) = slot else { continue };
            if let Some(operand) = find(field) {
                self.separate()?;
                self.operand(operand, ty)?;
            } else if matches!(field, Field::Address | Field::Base) {
                self.separate()?;
                write!(self, "off")?;
            }
        }
        Ok(())
    }

    pub(super) fn smem(&mut self, smem: &Smem) -> fmt::Result {
        if let Some(Operand::Int(value)) = smem.data {
            self.separate()?;
            self.immediate(Immediate::Small, value.unsigned_abs().into())?;
        }
        self.memory_operands(|field| match field {
            Field::Data0 => smem.data,
            Field::Base => smem.base,
            _ => None,
        })?;
        if smem.base.is_some() {
            self.separate()?;
            self.smem_offset(smem)?;
        }
        self.flags(&[("glc", smem.glc), ("dlc", smem.dlc)])
    }

    fn smem_offset(&mut self, smem: &Smem) -> fmt::Result {
        let has_immediate = match self.form.isa.generation() {
            Generation::Gfx9 => field(self.form.bits, 17, 1) != 0,
            Generation::Gfx10 => smem.offset != 0,
        };
        let (sign, magnitude) =
            (if smem.offset < 0 { "-" } else { "" }, smem.offset.unsigned_abs());
        if let Some(register) = smem.soffset {
            self.operand(register, Type::B32(1))?;
        }
        match (smem.soffset, has_immediate) {
            (Some(_), true) => write!(self, " offset:{sign}{magnitude:#x}"),
            (Some(_), false) => Ok(()),
            (None, true) => write!(self, "{sign}{magnitude:#x}"),
            (None, false) => write!(self, "null"),
        }
    }

    pub(super) fn ds(&mut self, ds: &Ds) -> fmt::Result {
        self.memory_operands(|field| match field {
            Field::Dst => ds.vdst,
            Field::Address => ds.address,
            Field::Data0 => ds.data0,
            _ => ds.data1,
        })?;
        match self.form.shape().style {
            Style::TwoOffsets => {
                self.number("offset0", ds.offset0())?;
                self.number("offset1", ds.offset1())?;
            }
            Style::Swizzle if !matches!(ds.offset, 0 | 0x8100..0xc000) => {
                write!(self, " offset:swizzle(")?;
                self.swizzle(ds.offset)?;
                write!(self, ")")?;
            }
            _ => self.number("offset", ds.offset)?,
        }
        self.flags(&[("gds", ds.gds)])
    }

    fn swizzle(&mut self, pattern: u16) -> fmt::Result {
        let at = |shift, width| field(pattern.into(), shift, width);
        let (and, or, xor) = (at(0, 5), at(5, 5), at(10, 5));
        let (only_xor, group) = (and == 31 && or == 0, 32 - and);
        match pattern {
            0xe000.. => write!(self, "FFT,{and}"),
            0xc000.. => write!(self, "ROTATE,{},{or}", at(10, 1)),
            0x8000.. => {
                write!(self, "QUAD_PERM,{},{},{},{}", at(0, 2), at(2, 2), at(4, 2), at(6, 2))
            }
            _ if only_xor && xor.is_power_of_two() => write!(self, "SWAP,{xor}"),
            _ if only_xor && xor != 0 && (xor + 1).is_power_of_two() => {
                write!(self, "REVERSE,{}", xor + 1)
            }
            _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
                write!(self, "BROADCAST,{group},{or}")
            }
            _ => {
                // For each bit of the lane number: forced to 0, preserved, inverted or forced to 1.
                let (from_zero, from_one) = (or ^ xor, (and | or) ^ xor);
                let effect = |bit: u16| {
                    ['0', 'p', 'i', '1']
                        [usize::from((from_zero >> bit & 1) << 1 | from_one >> bit & 1)]
                };
                write!(self, "BITMASK_PERM,\"")?;
                self.join("", (0..5).rev().map(effect))?;
                write!(self, "\"")
            }
        }
    }

    pub(super) fn flat(&mut self, flat: &Flat) -> fmt::Result {
        self.memory_operands(|field| match field {
            Field::Dst => flat.vdst,
            Field::Address => flat.address,
            Field::Data0 => flat.data,
            _ => flat.saddr,
        })?;
        self.number("offset", flat.offset)?;
        let Flat { glc, slc, dlc, scc, lds, .. } = *flat;
        self.cache_policy([glc, slc, dlc, scc])?;
        self.flags(&[("lds", lds)])
    }

    fn cache_policy(&mut self, [glc, slc, dlc, scc]: [bool; 4]) -> fmt::Result {
        match self.form.isa {
            Isa::Gfx942 => self.flags(&[("sc0", glc), ("nt", slc), ("sc1", scc)]),
            _ => self.flags(&[("glc", glc), ("slc", slc), ("dlc", dlc), ("scc", scc)]),
        }
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer) -> fmt::Result {
        self.memory_operands(|field| match field {
            Field::Data0 => buffer.data,
            Field::Address => buffer.address,
            Field::Base => buffer.resource,
            _ => buffer.soffset,
        })?;
        buffer.format.map_or(Ok(()), |format| self.buffer_format(format.into()))?;
        let Buffer { idxen, offen, glc, slc, dlc, scc, lds, tfe, .. } = *buffer;
        self.flags(&[("idxen", idxen), ("offen", offen)])?;
        self.number("offset", buffer.offset)?;
        // buffer_store_lds_dword, which always has `lds`, writes it first.
        let lds_first = !self.form.shape().uses_bit(16);
        self.flags(&[("lds", lds && lds_first)])?;
        self.cache_policy([glc, slc, dlc, scc])?;
        self.flags(&[("lds", lds && !lds_first), ("tfe", tfe)])
    }

    fn buffer_format(&mut self, format: usize) -> fmt::Result {
        const DEFAULT: usize = 1;
        if format == DEFAULT {
            return Ok(());
        }
        if self.form.isa.generation() == Generation::Gfx9 {
            let (data, number) = (DATA_FORMATS[format & 15], NUMBER_FORMATS[format >> 4]);
            return match (format & 15, format >> 4) {
                (_, 0) => write!(self, " format:[BUF_DATA_FORMAT_{data}]"),
                (DEFAULT, _) => write!(self, " format:[BUF_NUM_FORMAT_{number}]"),
                _ => write!(self, " format:[BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{number}]"),
            };
        }
        let mut pairs = DATA_FORMATS.iter().zip(FORMAT_PAIRS).flat_map(|(data, numbers)| {
            (0..8)
                .filter(move |bit| numbers >> bit & 1 != 0)
                .map(move |bit| (data, NUMBER_FORMATS[bit]))
        });
        match format.checked_sub(1).map(|index| pairs.nth(index)) {
            None => write!(self, " format:[BUF_FMT_INVALID]"),
            Some(Some((data, number))) => write!(self, " format:[BUF_FMT_{data}_{number}]"),
            Some(None) => write!(self, " format:{format}"),
        }
    }
}
