//! The text of the immediates of SOPP, SOPK and SOPC.

use std::fmt;

use super::Line;
use crate::reader::field;
use crate::shape::Immediate;
use crate::{Generation, Isa};

impl Line<'_, '_> {
    pub(super) fn immediate(&mut self, style: Immediate, value: u16) -> fmt::Result {
        match style {
            Immediate::Decimal | Immediate::Optional => write!(self, "{value}"),
            Immediate::Small if value <= 64 => write!(self, "{value}"),
            Immediate::Waitcnt => self.waitcnt(value),
            Immediate::Depctr => self.depctr(value),
            Immediate::Hwreg => self.hwreg(value),
            Immediate::Sendmsg => self.sendmsg(value),
            Immediate::GprIdx if value < 16 => self.gpr_idx(value),
            Immediate::Version if value & 0x1f00 == 0 => self.version(value),
            _ => write!(self, "{value:#x}"),
        }
    }

    /// Writes the counters that are below their maximum, or all of them if none is.
    fn counters(
        &mut self,
        counters: impl Iterator<Item = (&'static str, u16, u32)> + Clone,
    ) -> fmt::Result {
        let waits = |&(_, count, width): &(&str, u16, u32)| count != (1 << width) - 1;
        let show_all = !counters.clone().any(|counter| waits(&counter));
        let shown = counters.filter(|counter| show_all || waits(counter));
        self.join(
            " ",
            shown.map(|(name, count, _)| fmt::from_fn(move |f| write!(f, "{name}({count})"))),
        )
    }

    fn waitcnt(&mut self, value: u16) -> fmt::Result {
        let at = |shift, width| field(value.into(), shift, width);
        let lgkm_width = if self.form.isa.generation() == Generation::Gfx9 { 4 } else { 6 };
        let counters = [
            ("vmcnt", at(0, 4) | at(14, 2) << 4, 6),
            ("expcnt", at(4, 3), 3),
            ("lgkmcnt", at(8, lgkm_width), lgkm_width),
        ];
        self.counters(counters.into_iter())
    }

    fn depctr(&mut self, value: u16) -> fmt::Result {
        const COUNTERS: [(&str, u32, u32); 7] = [
            ("depctr_hold_cnt", 7, 1),
            ("depctr_sa_sdst", 0, 1),
            ("depctr_va_vdst", 12, 4),
            ("depctr_va_sdst", 9, 3),
            ("depctr_va_ssrc", 8, 1),
            ("depctr_va_vcc", 1, 1),
            ("depctr_vm_vsrc", 2, 3),
        ];
        let (counters, unnamed_bits) = match self.form.isa {
            Isa::Gfx1010 => (&COUNTERS[1..], 0xe0),
            _ => (&COUNTERS[..], 0x60),
        };
        if value & unnamed_bits != 0 {
            return write!(self, "{value:#x}");
        }
        self.counters(
            counters
                .iter()
                .map(|&(name, shift, width)| (name, field(value.into(), shift, width), width)),
        )
    }

    fn hwreg(&mut self, value: u16) -> fmt::Result {
        let (id, offset, width) = (value & 63, value >> 6 & 31, (value >> 11) + 1);
        match hwreg_name(self.form.isa, id) {
            Some(name) => write!(self, "hwreg(HW_REG_{name}")?,
            None => write!(self, "hwreg({id}")?,
        }
        if (offset, width) != (0, 32) {
            write!(self, ", {offset}, {width}")?;
        }
        write!(self, ")")
    }

    fn sendmsg(&mut self, value: u16) -> fmt::Result {
        let (id, operation, stream) = (value & 15, value >> 4 & 7, value >> 8 & 3);
        match (message_name(self.form.isa, id), id, operation, stream) {
            (Some(name), 2 | 3, 1..=3, _) => {
                let operation = ["CUT", "EMIT", "EMIT_CUT"][usize::from(operation) - 1];
                write!(self, "sendmsg(MSG_{name}, GS_OP_{operation}, {stream})")
            }
            (Some(name), 3, 0, 0) => write!(self, "sendmsg(MSG_{name}, GS_OP_NOP)"),
            (Some(name), 15, 1 | 2 | 4, 0) => {
                let operation =
                    ["ECC_ERR_INTERRUPT", "REG_RD", "TTRACE_PC"][operation.ilog2() as usize];
                write!(self, "sendmsg(MSG_{name}, SYSMSG_OP_{operation})")
            }
            (Some(name), 1 | 4..15, 0, 0) => write!(self, "sendmsg(MSG_{name})"),
            _ if value & !0x37f == 0 => write!(self, "sendmsg({id}, {operation}, {stream})"),
            _ => write!(self, "{value}"),
        }
    }

    fn gpr_idx(&mut self, value: u16) -> fmt::Result {
        write!(self, "gpr_idx(")?;
        self.join(",", named_bits(value, &["SRC0", "SRC1", "SRC2", "DST"]))?;
        write!(self, ")")
    }

    fn version(&mut self, value: u16) -> fmt::Result {
        let flags = value >> 13;
        let mut open = flags.count_ones().saturating_sub(1) as usize;
        write!(self, "{:(<open$}", "")?;
        match value & 0xff {
            0 => write!(self, "UC_VERSION_GFX7"),
            4 => write!(self, "UC_VERSION_GFX10"),
            6 => write!(self, "UC_VERSION_GFX11"),
            9 => write!(self, "UC_VERSION_GFX12"),
            number => write!(self, "{number}"),
        }?;
        for flag in named_bits(flags, &["W64", "W32", "MDP"]) {
            write!(self, "|UC_VERSION_{flag}_BIT{}", if open > 0 { ")" } else { "" })?;
            open = open.saturating_sub(1);
        }
        Ok(())
    }
}

/// The names of the bits that are set, lowest first.
fn named_bits(bits: u16, names: &'static [&str]) -> impl Iterator<Item = &'static str> {
    names.iter().enumerate().filter(move |(bit, _)| bits >> bit & 1 != 0).map(|(_, name)| *name)
}

fn hwreg_name(isa: Isa, id: u16) -> Option<&'static str> {
    use Generation::{Gfx9, Gfx10};
    Some(match (id, isa.generation()) {
        (1, _) => "MODE",
        (2, _) => "STATUS",
        (3, _) => "TRAPSTS",
        (4, Gfx9) => "HW_ID",
        (5, _) => "GPR_ALLOC",
        (6, _) => "LDS_ALLOC",
        (7, _) => "IB_STS",
        (15, _) => "SH_MEM_BASES",
        (16, _) => "TBA_LO",
        (17, _) => "TBA_HI",
        (18, _) => "TMA_LO",
        (19, _) => "TMA_HI",
        (20..=24, _) if isa == Isa::Gfx942 => [
            "XCC_ID",
            "SQ_PERF_SNAPSHOT_DATA",
            "SQ_PERF_SNAPSHOT_DATA1",
            "SQ_PERF_SNAPSHOT_PC_LO",
            "SQ_PERF_SNAPSHOT_PC_HI",
        ][usize::from(id - 20)],
        (20, Gfx10) => "FLAT_SCR_LO",
        (21, Gfx10) => "FLAT_SCR_HI",
        (22, _) if isa == Isa::Gfx1010 => "XNACK_MASK",
        (23, Gfx10) => "HW_ID1",
        (24, Gfx10) => "HW_ID2",
        (25, Gfx10) => "POPS_PACKER",
        (29, _) if isa == Isa::Gfx1030 => "SHADER_CYCLES",
        _ => return None,
    })
}

fn message_name(isa: Isa, id: u16) -> Option<&'static str> {
    Some(match id {
        1 => "INTERRUPT",
        2 => "GS",
        3 => "GS_DONE",
        4 => "SAVEWAVE",
        5 => "STALL_WAVE_GEN",
        6 => "HALT_WAVES",
        7 => "ORDERED_PS_DONE",
        8 => "EARLY_PRIM_DEALLOC",
        9 => "GS_ALLOC_REQ",
        10 => "GET_DOORBELL",
        11 if isa.generation() >= Generation::Gfx10 => "GET_DDID",
        15 => "SYSMSG",
        _ => return None,
    })
}
