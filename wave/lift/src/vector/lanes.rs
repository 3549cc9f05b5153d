//! Instructions that look at other lanes.

use wave_decode::{Dpp, DppControl, Operand};
use wave_ir::{Expr, Type};

use super::Valu;
use crate::format::Format;
use crate::wave::Wave;

/// Entry `index` of a table of small numbers, each of `width` bits.
fn look_up<'b>(table: &[u8], width: u32, index: Expr<'b>) -> Expr<'b> {
    let packed = table.iter().rev().fold(0u32, |packed, &entry| packed << width | u32::from(entry));
    (index.like(packed) >> (index * width)).field(0, width)
}

/// The lane that each lane reads, and whether it has one to read.
fn dpp_lanes(control: DppControl, lane: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let (row, column, always) = (lane & !15, lane & 15, lane.builder().bool(true));
    match control {
        DppControl::QuadPerm(table) => ((lane & !3) | look_up(&table, 2, lane & 3), always),
        DppControl::Dpp8(table) => ((lane & !7) | look_up(&table, 3, lane & 7), always),
        DppControl::RowShl(count) => (lane + u32::from(count), column.ult(16 - u32::from(count))),
        DppControl::RowShr(count) => (lane - u32::from(count), !column.ult(u32::from(count))),
        DppControl::RowRor(count) => (row | ((lane - u32::from(count)) & 15), always),
        DppControl::WaveShl => (lane + 1, lane.ult(63)),
        DppControl::WaveRol => (lane + 1, always),
        DppControl::WaveShr => (lane - 1, lane.is_nonzero()),
        DppControl::WaveRor => (lane - 1, always),
        DppControl::RowMirror => (lane ^ 15, always),
        DppControl::RowHalfMirror => (lane ^ 7, always),
        DppControl::RowBcast15 => (row - 1, !lane.ult(16)),
        DppControl::RowBcast31 => (lane.like(31), !lane.ult(32)),
        DppControl::RowShare(column) => (row | u32::from(column), always),
        DppControl::RowXmask(mask) => (lane ^ u32::from(mask), always),
    }
}

impl<'b> Valu<'_, 'b> {
    /// Every lane's value of a register, whether the lane is on or not.
    pub(super) fn whole_register(&mut self, operand: Operand, word: u32) -> Option<Expr<'b>> {
        Some(self.wave.registers.get(Wave::vector_register(operand, word)?))
    }

    /// `operand` as read from `lanes`. A lane that has no valid source gets zero, or else stops writing.
    fn gather(
        &mut self,
        operand: Operand,
        ty: Type,
        (lanes, exists): (Expr<'b>, Expr<'b>),
        reads_inactive: bool,
        zero_fills: bool,
    ) -> Option<Expr<'b>> {
        let is_active = ((!self.exec.ballot() >> lanes) & 1).equals(0);
        let is_valid = if reads_inactive { exists } else { exists & is_active };
        let mut word = |word| {
            let register = self.whole_register(operand, word)?;
            let value =
                if reads_inactive { register } else { register.within(self.exec) }.shuffle(lanes);
            Some(if zero_fills { is_valid.select(value, 0) } else { value })
        };
        let value = if ty == Type::B64 { word(0)?.pack(word(1)?) } else { word(0)? };
        if !zero_fills {
            self.writers = self.writers & is_valid;
        }
        Some(value)
    }

    pub(super) fn dpp_source(&mut self, dpp: Dpp, operand: Operand, ty: Type) -> Option<Expr<'b>> {
        let lane = self.wave.lane_id();
        let enabled =
            |mask: u8, group: Expr<'b>| ((lane.like(u32::from(!mask & 15)) >> group) & 1).equals(0);
        self.writers = self.writers
            & enabled(dpp.row_mask, lane >> 4)
            & enabled(dpp.bank_mask, lane.field(2, 2));
        let zero_fills = dpp.bound_ctrl || matches!(dpp.control, DppControl::Dpp8(_));
        self.gather(operand, ty, dpp_lanes(dpp.control, lane), dpp.fetch_inactive, zero_fills)
    }

    pub(super) fn permute_lanes(&mut self, stem: &str) -> Option<()> {
        let (dst, source, lane) =
            (self.operands.dst?, self.operands.sources.first()?.operand, self.wave.lane_id());
        let column = match stem {
            "permlane64" if self.b.wave_size() == 32 => return Some(()),
            "permlane64" => {
                let value = self.whole_register(source, 0)?.shuffle(lane ^ 32);
                return self.write(32, value);
            }
            // The upper of each two rows or halves of the destination changes places with the lower of the source's.
            "permlane16_swap" | "permlane32_swap" => {
                let size = if stem == "permlane16_swap" { 16 } else { 32 };
                let is_lower = (lane & size).equals(0);
                let upper = self.whole_register(dst, 0)?.shuffle(lane ^ size);
                let lower = self.whole_register(source, 0)?.shuffle(lane ^ size);
                self.wave.write_words(dst, 0, self.exec & !is_lower, lower)?;
                return self.wave.write_words(source, 0, self.exec & is_lower, upper);
            }
            "permlane16_var" | "permlanex16_var" => self.plain_source(1, Format::U32)?,
            _ => {
                let mut word = |index: usize| {
                    self.wave.read_uniform(self.operands.sources.get(index)?.operand, Type::B32)
                };
                (word(1)?.pack(word(2)?) >> (lane << 2)).lo()
            }
        };
        let row = (lane & !15) ^ if stem.starts_with("permlanex") { 16 } else { 0 };
        let (lanes, flags) = ((row | (column & 15), self.b.bool(true)), self.operands.op_sel);
        let value = self.gather(source, Type::B32, lanes, flags & 1 != 0, flags & 2 != 0)?;
        self.write(32, value)
    }

    pub(super) fn across_lanes(&mut self, stem: &str) -> Option<()> {
        let (dst, lane) = (self.operands.dst?, self.wave.lane_id());
        let operand = |index: usize| self.operands.sources.get(index).map(|source| source.operand);
        let (first, second) = (operand(0)?, operand(1));
        match stem {
            "readlane" => {
                let value = self
                    .whole_register(first, 0)?
                    .read_lane(self.wave.read_uniform(second?, Type::B32)?);
                self.wave.write_uniform(dst, value)
            }
            "readfirstlane" => {
                let value = self.source(0, Format::U32)?.read_first(self.exec);
                self.wave.write_uniform(dst, value)
            }
            "writelane" => {
                let target = self.wave.read_uniform(second?, Type::B32)? & (self.b.wave_size() - 1);
                let value = self.wave.read_uniform(first, Type::B32)?;
                self.wave.write_words(dst, 0, lane.equals(target), value)
            }
            "mbcnt_lo_u32" | "mbcnt_hi_u32" => {
                let (mask, sum) = (self.source(0, Format::U32)?, self.source(1, Format::U32)?);
                let below =
                    if stem == "mbcnt_lo_u32" { lane.umin(32) } else { lane - lane.umin(32) };
                // With every bit set, the two halves add up to the lane's number, which the builder sees.
                let lower_bits = (!(mask.like(-1) << below)).unless(below.equals(32), -1);
                let count = if mask.constant() == Some(u32::MAX.into()) {
                    below
                } else {
                    (mask & lower_bits).popcount()
                };
                self.write(32, count + sum)
            }
            _ => None,
        }
    }
}
