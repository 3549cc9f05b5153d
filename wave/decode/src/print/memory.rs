//! The text of memory instructions.

use std::fmt;

use super::Line;
use crate::reader::field;
use crate::shape::{Field, Slot, Style, Type};
use crate::{Buffer, Ds, Flat, Generation, Operand, Policy, Smem};

/// The data and number formats of a typed buffer, by gfx9's numbers.
#[rustfmt::skip]
const DATA_FORMATS: [&str; 16] = [
    "INVALID", "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2", "2_10_10_10", "8_8_8_8",
    "32_32", "16_16_16_16", "32_32_32", "32_32_32_32", "RESERVED_15",
];
const NUMBER_FORMATS: [&str; 8] =
    ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];
/// For each data format, a bit for each number format it goes with: on gfx10, and later. Those pairs are numbered from 1.
const FORMAT_PAIRS: [[u8; 15]; 2] = [
    [0, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0xbf, 0xbf, 0x3f, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0],
    [0, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0x80, 0x80, 0x33, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0],
];

/// The kind of access that the instruction `name` is, and the hint's name for that kind; empty if it has none.
fn temporal_hint(hint: u8, scope: u8, name: &str) -> (&'static str, &'static str) {
    let (kind, names) = if name.contains("atomic") {
        let cascade = |name| if scope >= 2 { name } else { "" };
        (
            "ATOMIC",
            [
                "",
                "RETURN",
                "NT",
                "NT_RETURN",
                cascade("CASCADE_RT"),
                cascade("CASCADE_RT"),
                cascade("CASCADE_NT"),
                cascade("CASCADE_NT"),
            ],
        )
    } else if name.contains("store") {
        (
            "STORE",
            [
                "",
                "NT",
                "HT",
                if scope == 3 { "BYPASS" } else { "WB" },
                "NT_RT",
                "RT_NT",
                "NT_HT",
                "NT_WB",
            ],
        )
    } else {
        (
            "LOAD",
            [
                "",
                "NT",
                "HT",
                if scope == 3 { "BYPASS" } else { "LU" },
                "NT_RT",
                "RT_NT",
                "NT_HT",
                "",
            ],
        )
    };
    (kind, names[usize::from(hint)])
}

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

    pub(super) fn smem(&mut self, smem: &Smem, name: &str) -> fmt::Result {
        self.memory_operands(|field| match field {
            Field::Data0 => smem.data,
            Field::Base => smem.base,
            _ => None,
        })?;
        if smem.base.is_some() {
            self.separate()?;
            self.smem_offset(smem)?;
        }
        self.policy(smem.policy, name)
    }

    fn smem_offset(&mut self, smem: &Smem) -> fmt::Result {
        let has_immediate = match self.form.isa.generation() {
            Generation::Gfx9 => self.form.first_word >> 17 & 1 != 0,
            Generation::Gfx12 => true,
            _ => smem.offset != 0,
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

    pub(super) fn flat(&mut self, flat: &Flat, name: &str) -> fmt::Result {
        self.memory_operands(|field| match field {
            Field::Dst => flat.vdst,
            Field::Address => flat.address,
            Field::Data0 => flat.data,
            _ => flat.saddr,
        })?;
        self.number("offset", flat.offset)?;
        self.policy(flat.policy, name)?;
        self.flags(&[("lds", flat.lds)])
    }

    fn policy(&mut self, policy: Policy, name: &str) -> fmt::Result {
        match policy {
            Policy::Bits { glc, slc, scc, .. }
                if self.form.isa.is_cdna3_or_later() && !name.starts_with("s_") =>
            {
                self.flags(&[("sc0", glc), ("nt", slc), ("sc1", scc)])
            }
            Policy::Bits { glc, slc, dlc, scc } => {
                self.flags(&[("glc", glc), ("slc", slc), ("dlc", dlc), ("scc", scc)])
            }
            Policy::Scoped { hint, scope } => {
                match temporal_hint(hint, scope, name) {
                    _ if hint == 0 => Ok(()),
                    (_, "") => write!(
                        self,
                        " th:{}{hint:#x}",
                        if name.contains("atomic") { "TH_ATOMIC_" } else { "" }
                    ),
                    (kind, hint) => write!(self, " th:TH_{kind}_{hint}"),
                }?;
                self.flags(&[
                    ("scope:SCOPE_SE", scope == 1),
                    ("scope:SCOPE_DEV", scope == 2),
                    ("scope:SCOPE_SYS", scope == 3),
                ])
            }
        }
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer, name: &str) -> fmt::Result {
        self.memory_operands(|field| match field {
            Field::Data0 => buffer.data,
            Field::Address => buffer.address,
            Field::Base => buffer.resource,
            _ => buffer.soffset,
        })?;
        buffer.format.map_or(Ok(()), |format| self.buffer_format(format.into()))?;
        let Buffer { idxen, offen, policy, lds, tfe, .. } = *buffer;
        self.flags(&[("idxen", idxen), ("offen", offen)])?;
        self.number("offset", buffer.offset)?;
        // buffer_store_lds_dword, which always has `lds`, writes it first.
        let lds_first = !self.form.shape().uses_bit(16);
        self.flags(&[("lds", lds && lds_first)])?;
        self.policy(policy, name)?;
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
        let mut pairs = DATA_FORMATS
            .iter()
            .zip(FORMAT_PAIRS[usize::from(self.form.isa.generation() >= Generation::Gfx11)])
            .flat_map(|(data, numbers)| {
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
