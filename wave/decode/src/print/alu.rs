//! The text of ALU instructions.

use std::fmt;

use super::Line;
use super::operand::is_marked;
use crate::shape::{Field, Immediate, Slot, Style, Type, accepts};
use crate::{Alu, Dpp, DppControl, Encoding, Generation, Omod, Operand, Select, Source};

impl Line<'_, '_> {
    pub(super) fn alu(&mut self, alu: &Alu, name: &str) -> fmt::Result {
        self.alu_operands(alu)?;
        match self.form.shape().style {
            Style::TruthTable if alu.simm16 > 10 => write!(self, " bitop3:{:#x}", alu.simm16)?,
            Style::TruthTable => self.number("bitop3", alu.simm16)?,
            _ => {}
        }
        self.half_selects(alu, name)?;
        self.number("cbsz", alu.mfma.cbsz)?;
        self.number("abid", alu.mfma.abid)?;
        if self.form.isa.is_cdna3_or_later() && name.ends_with("f64") && alu.mfma.blgp != 0 {
            self.list("neg", (0..3).map(|bit| alu.mfma.blgp >> bit & 1))?;
        } else {
            self.number("blgp", alu.mfma.blgp)?;
        }
        self.flags(&[
            ("clamp", alu.clamp),
            ("mul:2", alu.omod == Omod::Mul2),
            ("mul:4", alu.omod == Omod::Mul4),
            ("div:2", alu.omod == Omod::Div2),
        ])?;
        if self.form.encoding.is_sdwa() {
            self.sdwa(alu)?;
        }
        alu.dpp.map_or(Ok(()), |dpp| self.dpp(dpp))
    }

    fn alu_operands(&mut self, alu: &Alu) -> fmt::Result {
        let mut sources = alu.sources.iter().copied();
        for &slot in self.form.shape().slots {
            match slot {
                Slot::Imm(Immediate::Optional) if alu.simm16 == 0 => {}
                Slot::Imm(style) => {
                    self.separate()?;
                    self.immediate(style, alu.simm16.cast_unsigned())?;
                }
                Slot::Op(field, accepted, ty) => {
                    let source = match field {
                        Field::Scale0 | Field::Scale1 => alu
                            .mfma
                            .scales
                            .map(|scales| scales[usize::from(field == Field::Scale1)].into()),
                        Field::Dst | Field::VccDst => alu.dst.map(Source::from),
                        Field::Sdst | Field::VccSdst => alu.sdst.map(Source::from),
                        _ => sources.next(),
                    };
                    let source = source.ok_or(fmt::Error)?;
                    self.separate()?;
                    match (field, source.operand, self.form.encoding) {
                        (Field::Constant, Operand::Literal(value), Encoding::Sopk) => {
                            self.literal(value, ty)?
                        }
                        (Field::Constant, Operand::Literal(value), _) => {
                            write!(self, "{value:#x}")?
                        }
                        (_, Operand::Vector(_), _) if accepted & accepts::H != 0 => {
                            let bit = if field == Field::Dst {
                                3
                            } else {
                                alu.sources.len() - sources.len() - 1
                            };
                            self.source(
                                source,
                                ty,
                                [".l", ".h"][usize::from(alu.op_sel >> bit & 1)],
                            )?
                        }
                        _ => self.source(source, ty, "")?,
                    }
                }
            }
        }
        Ok(())
    }

    fn source(&mut self, source: Source, ty: Type, half: &str) -> fmt::Result {
        // A minus sign on a number would read as part of it.
        let is_number = match source.operand {
            Operand::Int(_) | Operand::Float(_) => true,
            Operand::Literal(value) => !is_marked(value, ty),
            _ => false,
        };
        let (before, after) = match source {
            Source { sext: true, .. } => ("sext(", ")"),
            Source { neg: true, abs: true, .. } => ("-|", "|"),
            Source { abs: true, .. } => ("|", "|"),
            Source { neg: true, .. } if is_number => ("neg(", ")"),
            Source { neg: true, .. } => ("-", ""),
            _ => ("", ""),
        };
        write!(self, "{before}")?;
        self.operand(source.operand, ty)?;
        write!(self, "{half}{after}")
    }

    /// The modifiers that have a bit for each source.
    fn half_selects(&mut self, alu: &Alu, name: &str) -> fmt::Result {
        let style = self.form.shape().style;
        let sources = (1 << alu.sources.len()) - 1;
        let encoding = self.form.encoding;
        let shown = match style {
            Style::Permlane if self.form.isa.generation() == Generation::Gfx9 => {
                return self.flags(&[
                    ("bound_ctrl:1", alu.op_sel & 2 != 0),
                    ("fi:1", alu.op_sel & 1 != 0),
                ]);
            }
            Style::Permlane => 0b11,
            _ if name == "v_cndmask_b16" => 0,
            Style::ByteSelect if alu.sources.len() == 1 => {
                return self.number("byte_sel", alu.op_sel >> 1 | (alu.op_sel & 1) << 1);
            }
            Style::ByteSelect => return self.number("byte_sel", alu.op_sel >> 2),
            Style::Wmma if !self.form.shape().accepts(Field::Src2, accepts::C) => {
                self.number("index_key", alu.op_sel)?;
                return self
                    .per_source(&[("neg_lo", alu.neg_lo, 0), ("neg_hi", alu.neg_hi, 0)], sources);
            }
            Style::Mfma if encoding == Encoding::Vop3px => {
                return self.per_source(
                    &[("op_sel", alu.op_sel, 0), ("op_sel_hi", alu.op_sel_hi, 0b111)],
                    sources,
                );
            }
            // Stochastic rounding picks a byte of the result with two bits.
            _ if encoding.is_vop3() => {
                let has_third = self.form.shape().uses_bit(13) || name == "v_fmac_f16";
                let has_result =
                    alu.dst.is_some() && !(name.starts_with("v_cmp") && alu.dpp.is_some());
                sources | u8::from(has_third) << 2 | u8::from(has_result) << 3
            }
            _ if encoding.is_vop3p() => sources,
            _ => 0,
        };
        let has_idle_selects = style == Style::Wmma && self.form.shape().uses_bit(59);
        let modifiers = [
            ("op_sel", alu.op_sel, 0),
            (
                "op_sel_hi",
                alu.op_sel_hi,
                if style == Style::Packed || has_idle_selects { 0b111 } else { 0 },
            ),
            ("neg_lo", alu.neg_lo, 0),
            ("neg_hi", alu.neg_hi, 0),
        ];
        self.per_source(&modifiers, shown)
    }

    /// Writes the `shown` bits of each modifier in which they differ from its default.
    fn per_source(&mut self, modifiers: &[(&str, u8, u8)], shown: u8) -> fmt::Result {
        for &(name, bits, default) in modifiers {
            if (bits ^ default) & shown != 0 {
                self.list(
                    name,
                    (0..4).filter(|bit| shown >> bit & 1 != 0).map(|bit| bits >> bit & 1),
                )?;
            }
        }
        Ok(())
    }

    fn sdwa(&mut self, alu: &Alu) -> fmt::Result {
        let name = |select: Select| {
            ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"][select as usize]
        };
        if self.form.encoding != Encoding::VopcSdwa
            && alu.dst.is_some()
            && self.form.shape().uses_bit(40)
        {
            let unused = ["PAD", "SEXT", "PRESERVE"][alu.dst_unused as usize];
            write!(self, " dst_sel:{} dst_unused:UNUSED_{unused}", name(alu.dst_sel))?;
        }
        let mut sources = alu.sources.iter().take(2).enumerate();
        sources
            .try_for_each(|(index, source)| write!(self, " src{index}_sel:{}", name(source.select)))
    }

    fn dpp(&mut self, dpp: Dpp) -> fmt::Result {
        let gfx9 = self.form.isa.generation() == Generation::Gfx9;
        match dpp.control {
            DppControl::QuadPerm(lanes) => self.list("quad_perm", lanes),
            DppControl::Dpp8(lanes) => self.list("dpp8", lanes),
            DppControl::RowShl(lanes) => write!(self, " row_shl:{lanes}"),
            DppControl::RowShr(lanes) => write!(self, " row_shr:{lanes}"),
            DppControl::RowRor(lanes) => write!(self, " row_ror:{lanes}"),
            DppControl::WaveShl => write!(self, " wave_shl:1"),
            DppControl::WaveRol => write!(self, " wave_rol:1"),
            DppControl::WaveShr => write!(self, " wave_shr:1"),
            DppControl::WaveRor => write!(self, " wave_ror:1"),
            DppControl::RowMirror => write!(self, " row_mirror"),
            DppControl::RowHalfMirror => write!(self, " row_half_mirror"),
            DppControl::RowBcast15 => write!(self, " row_bcast:15"),
            DppControl::RowBcast31 => write!(self, " row_bcast:31"),
            DppControl::RowShare(lane) if gfx9 => write!(self, " row_newbcast:{lane}"),
            DppControl::RowShare(lane) => write!(self, " row_share:{lane}"),
            DppControl::RowXmask(mask) => write!(self, " row_xmask:{mask}"),
        }?;
        if self.form.encoding.is_dpp16() {
            write!(self, " row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask)?;
        }
        self.flags(&[("bound_ctrl:1", dpp.bound_ctrl), ("fi:1", dpp.fetch_inactive)])
    }
}
