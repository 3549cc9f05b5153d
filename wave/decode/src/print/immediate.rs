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
            Immediate::Delay => self.delay(value),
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
        let [vm, exp, lgkm] = match self.form.isa.generation() {
            Generation::Gfx9 => [(at(0, 4) | at(14, 2) << 4, 6), (at(4, 3), 3), (at(8, 4), 4)],
            Generation::Gfx10 => [(at(0, 4) | at(14, 2) << 4, 6), (at(4, 3), 3), (at(8, 6), 6)],
            _ => [(at(10, 6), 6), (at(0, 3), 3), (at(4, 6), 6)],
        };
        let counters =
            [("vmcnt", vm.0, vm.1), ("expcnt", exp.0, exp.1), ("lgkmcnt", lgkm.0, lgkm.1)];
        self.counters(counters.into_iter())
    }

    fn delay(&mut self, value: u16) -> fmt::Result {
        const CAUSES: &str = "VALU_DEP_1 VALU_DEP_2 VALU_DEP_3 VALU_DEP_4 TRANS32_DEP_1 TRANS32_DEP_2 TRANS32_DEP_3 \
            FMA_ACCUM_CYCLE_1 SALU_CYCLE_1 SALU_CYCLE_2 SALU_CYCLE_3";
        const SKIPS: &str = "NEXT SKIP_1 SKIP_2 SKIP_3 SKIP_4";
        if value & 0x7ff == 0 {
            return write!(self, "0");
        }
        let parts =
            [("instid0", 0, 4, CAUSES), ("instskip", 4, 3, SKIPS), ("instid1", 7, 4, CAUSES)];
        let shown = parts.into_iter().filter_map(|(part, shift, width, names)| {
            let name = names
                .split(' ')
                .nth(usize::from(field(value.into(), shift, width)).checked_sub(1)?);
            Some(fmt::from_fn(move |f| write!(f, "{part}({})", name.unwrap_or("invalid"))))
        });
        self.join(" | ", shown)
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
            Isa::Gfx1012 => (&COUNTERS[1..], 0xe0),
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
        if self.form.isa.generation() >= Generation::Gfx11 {
            return match message_name(self.form.isa, value & 0xff) {
                Some(name) => write!(self, "sendmsg(MSG_{name})"),
                None if value < 0x100 => write!(self, "sendmsg({value}, 0, 0)"),
                None => write!(self, "{value}"),
            };
        }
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
    use Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
    let run = |first: u16, names: &'static str| names.split(' ').nth(usize::from(id - first));
    match (id, isa.generation()) {
        (1 | 2, Gfx12) => run(1, "WAVE_MODE WAVE_STATUS"),
        (4..=7, Gfx12) => run(4, "WAVE_STATE_PRIV WAVE_GPR_ALLOC WAVE_LDS_ALLOC IB_STS"),
        (10..=12, Gfx12) => run(10, "PERF_SNAPSHOT_DATA PERF_SNAPSHOT_PC_LO PERF_SNAPSHOT_PC_HI"),
        (15 | 16, Gfx12) => run(15, "PERF_SNAPSHOT_DATA1 PERF_SNAPSHOT_DATA2"),
        (17..=19, Gfx12) => run(17, "WAVE_EXCP_FLAG_PRIV WAVE_EXCP_FLAG_USER WAVE_TRAP_CTRL"),
        (20 | 21, Gfx12) => run(20, "WAVE_SCRATCH_BASE_LO WAVE_SCRATCH_BASE_HI"),
        (23 | 24, Gfx12) => run(23, "WAVE_HW_ID1 WAVE_HW_ID2"),
        (26, Gfx12) => Some("WAVE_SCHED_MODE"),
        (29.., Gfx12) => {
            run(29, "SHADER_CYCLES_LO SHADER_CYCLES_HI WAVE_DVGPR_ALLOC_LO WAVE_DVGPR_ALLOC_HI")
        }
        (_, Gfx12) => None,
        (1..=3 | 5..=7, _) | (4, Gfx9) => {
            run(1, "MODE STATUS TRAPSTS HW_ID GPR_ALLOC LDS_ALLOC IB_STS")
        }
        (15, _) | (16..=19, Gfx9 | Gfx10) => run(15, "SH_MEM_BASES TBA_LO TBA_HI TMA_LO TMA_HI"),
        (18 | 19, Gfx11) => run(18, "PERF_SNAPSHOT_PC_LO PERF_SNAPSHOT_PC_HI"),
        (20.., _) if isa.is_cdna3_or_later() => run(
            20,
            "XCC_ID SQ_PERF_SNAPSHOT_DATA SQ_PERF_SNAPSHOT_DATA1 SQ_PERF_SNAPSHOT_PC_LO SQ_PERF_SNAPSHOT_PC_HI",
        ),
        (20 | 21, Gfx10 | Gfx11) => run(20, "FLAT_SCR_LO FLAT_SCR_HI"),
        (22, _) if isa == Isa::Gfx1012 => Some("XNACK_MASK"),
        (23 | 24, Gfx11) | (23..=25, Gfx10) => run(23, "HW_ID1 HW_ID2 POPS_PACKER"),
        (27, Gfx11) => Some("PERF_SNAPSHOT_DATA"),
        (29, Gfx10 | Gfx11) if isa != Isa::Gfx1012 => Some("SHADER_CYCLES"),
        _ => None,
    }
}

fn message_name(isa: Isa, id: u16) -> Option<&'static str> {
    use Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
    Some(match (id, isa.generation()) {
        (1, _) => "INTERRUPT",
        (2, Gfx9 | Gfx10) => "GS",
        (2, _) => "HS_TESSFACTOR",
        (3, Gfx9 | Gfx10) => "GS_DONE",
        (3, _) => "DEALLOC_VGPRS",
        (4, Gfx9 | Gfx10) => "SAVEWAVE",
        (5, Gfx9 | Gfx10 | Gfx11) => "STALL_WAVE_GEN",
        (6, Gfx9 | Gfx10 | Gfx11) => "HALT_WAVES",
        (7, Gfx9 | Gfx10) => "ORDERED_PS_DONE",
        (8, Gfx9 | Gfx10) => "EARLY_PRIM_DEALLOC",
        (9, _) => "GS_ALLOC_REQ",
        (10, Gfx9 | Gfx10) => "GET_DOORBELL",
        (11, Gfx10) => "GET_DDID",
        (15, Gfx9 | Gfx10) => "SYSMSG",
        (128, _) => "RTN_GET_DOORBELL",
        (129, _) => "RTN_GET_DDID",
        (130, _) => "RTN_GET_TMA",
        (131, _) => "RTN_GET_REALTIME",
        (132, _) => "RTN_SAVE_WAVE",
        (133, _) => "RTN_GET_TBA",
        (134, _) => "RTN_GET_TBA_TO_PC",
        (135, Gfx12) => "RTN_GET_SE_AID_ID",
        _ => return None,
    })
}
