//! The fields of the scalar and vector ALU encodings.

use crate::encoding::DPP8_FETCH_INACTIVE;
use crate::reader::{AGPR, LITERAL, Reader, VGPR};
use crate::shape::{Field, Slot, Style, Type, accepts};
use crate::{
    Alu, DecodeError, Dpp, DppControl, DstUnused, DualHalf, Encoding, Generation, Omod, Operand,
    Regs, Select, Source, sreg,
};

/// The operand fields of an encoding, before the shape says which of them the opcode has.
#[derive(Default)]
struct Fields {
    /// A register number, in the file that the shape names, or else an accumulation register's code.
    dst: u16,
    sdst: u16,
    sources: [u16; 3],
    selects: [Select; 3],
    /// A bit for each source.
    neg: u8,
    abs: u8,
    sext: u8,
}

pub fn read(reader: &mut Reader) -> Result<Alu, DecodeError> {
    let (mut alu, encoding) = (Alu::default(), reader.encoding);
    if reader.shape.style == Style::Packed {
        alu.op_sel_hi = 0b111;
    }
    let mut fields = match encoding {
        Encoding::Sop2 | Encoding::Sop1 | Encoding::Sopc | Encoding::Sopk | Encoding::Sopp => {
            scalar(reader)
        }
        Encoding::Vop3px => scaled_mfma(reader, &mut alu)?,
        _ if reader.shape.style == Style::Mfma => mfma(reader, &mut alu, 0),
        _ if encoding.is_vop3() => vop3(reader, &mut alu),
        _ if encoding.is_vop3p() => vop3p(reader, &mut alu),
        _ if encoding.is_sdwa() => sdwa(reader, &mut alu)?,
        _ => short(reader),
    };
    let is_long = encoding.is_vop3() || encoding.is_vop3p();
    if encoding.is_dpp16() || encoding.is_dpp8() {
        let last_word = if is_long { 64 } else { 32 };
        fields.sources[0] = reader.vector_code(last_word, false);
        alu.dpp = Some(if encoding.is_dpp8() {
            dpp8(reader, last_word)
        } else {
            dpp16(reader, last_word)?
        });
    }
    if !is_long && reader.generation() >= Generation::Gfx11 {
        alu.op_sel = fields.take_halves(reader);
    }
    fill_operands(reader, &fields, alu)
}

/// Both operations of a VOPD instruction. They share any literal.
pub fn dual<'a>(
    first: &mut Reader<'a>,
    mut second: Reader<'a>,
) -> Result<[DualHalf; 2], DecodeError> {
    let half = |reader: &mut Reader, dst, shift| {
        let sources = [reader.field(shift, 9), reader.vector_code(shift + 9, false), 0];
        let mut alu =
            fill_operands(reader, &Fields { dst, sources, ..Fields::default() }, Alu::default())?;
        if reader.opcode.name() == "v_dual_cndmask_b32" {
            alu.sources.push(reader.operand(sreg::VCC_LO.into(), accepts::S, Type::Mask)?.into());
        }
        let dst = Operand::Vector(Regs { first: dst as u8, count: 1 });
        Ok(DualHalf {
            opcode: reader.opcode,
            dst,
            sources: alu.sources,
            shape_index: reader.form.shape_index,
        })
    };
    // One result goes to an even register and one to an odd one.
    let destinations = [first.field(56, 8), first.field(49, 7) << 1 | u16::from(!first.flag(56))];
    let halves = [half(first, destinations[0], 0)?, half(&mut second, destinations[1], 32)?];
    first.has_literal |= second.has_literal;
    Ok(halves)
}

impl Fields {
    /// In the 32-bit encodings, the top bit of a 16-bit register's number picks its half. Gives those bits as `op_sel`.
    fn take_halves(&mut self, reader: &Reader) -> u8 {
        let take = |code: &mut u16, field, is_vector: bool| {
            let is_high = is_vector && *code & 0x80 != 0 && reader.shape.accepts(field, accepts::H);
            *code -= u16::from(is_high) << 7;
            u8::from(is_high)
        };
        let [first, second, _] = &mut self.sources;
        let first_is_vector = *first >= VGPR;
        // `v_fmamk` has its constant in between.
        let second_position =
            1 + u8::from(matches!(reader.shape.slots, [_, _, Slot::Op(Field::Constant, ..), _]));
        take(first, Field::Src0, first_is_vector)
            | take(second, Field::Src1, true) << second_position
            | take(&mut self.dst, Field::Dst, true) << 3
    }
}

fn fill_operands(reader: &mut Reader, fields: &Fields, mut alu: Alu) -> Result<Alu, DecodeError> {
    for &slot in reader.shape.slots {
        let Slot::Op(field, accepted, mut ty) = slot else {
            alu.simm16 = match reader.encoding {
                Encoding::Sopc => fields.sources[1],
                Encoding::Sop1 => fields.sources[0],
                _ => reader.field(0, 16),
            }
            .cast_signed();
            continue;
        };
        if reader.shape.style == Style::Mfma && reader.opcode.name().ends_with("f8f6f4") {
            let words = |format| match format {
                2 | 3 => 6,
                4 => 4,
                _ => 8,
            };
            match field {
                Field::Src0 => ty = Type::B32(words(alu.mfma.cbsz)),
                Field::Src1 => ty = Type::B32(words(alu.mfma.blgp)),
                _ => {}
            }
        }
        let mut operand = |code| reader.operand(code, accepted, ty);
        let vcc = sreg::VCC_LO.into();
        match field {
            Field::Dst if accepted & accepts::S != 0 || fields.dst >= AGPR => {
                alu.dst = Some(operand(fields.dst)?)
            }
            Field::Dst => alu.dst = Some(operand(VGPR + fields.dst)?),
            Field::VccDst => alu.dst = Some(operand(vcc)?),
            Field::Sdst => alu.sdst = Some(operand(fields.sdst)?),
            Field::VccSdst => alu.sdst = Some(operand(vcc)?),
            Field::VccSrc => alu.sources.push(operand(vcc)?.into()),
            Field::Constant => alu.sources.push(operand(LITERAL)?.into()),
            Field::Scale0 | Field::Scale1 => {}
            _ => {
                let index = field as usize - Field::Src0 as usize;
                let [neg, abs, sext] =
                    [fields.neg, fields.abs, fields.sext].map(|mask| mask >> index & 1 != 0);
                let is_integer = accepted & accepts::X != 0;
                alu.sources.push(Source {
                    operand: operand(fields.sources[index])?,
                    select: fields.selects[index],
                    sext: sext || (neg && is_integer),
                    abs,
                    neg: neg && !is_integer,
                });
            }
        }
    }
    Ok(alu)
}

fn scalar(reader: &Reader) -> Fields {
    let dst = reader.field(16, 7);
    let first = if reader.encoding == Encoding::Sopk { dst } else { reader.field(0, 8) };
    Fields { dst, sources: [first, reader.field(8, 8), 0], ..Fields::default() }
}

/// VOP1, VOP2 and VOPC, which are also the first word of SDWA and DPP.
fn short(reader: &Reader) -> Fields {
    let sources = [reader.field(0, 9), reader.vector_code(9, false), 0];
    let per_source = |shift| {
        if reader.encoding.is_dpp16() {
            reader.small(shift, 1) | reader.small(shift + 2, 1) << 1
        } else {
            0
        }
    };
    Fields {
        dst: reader.field(17, 8),
        sources,
        neg: per_source(52),
        abs: per_source(53),
        ..Fields::default()
    }
}

/// The operands of a 64-bit vector encoding that starts at bit `start`.
fn long(reader: &Reader, start: u32) -> Fields {
    let sources = [32, 41, 50].map(|shift| reader.field(start + shift, 9));
    Fields { dst: reader.field(start, 8), sources, ..Fields::default() }
}

fn omod(reader: &Reader, shift: u32) -> Omod {
    [Omod::None, Omod::Mul2, Omod::Mul4, Omod::Div2][usize::from(reader.field(shift, 2))]
}

fn vop3(reader: &Reader, alu: &mut Alu) -> Fields {
    if reader.shape.style == Style::TruthTable {
        alu.op_sel = reader.small(11, 4);
        alu.simm16 =
            (reader.small(59, 2) << 6 | reader.small(8, 3) << 3 | reader.small(61, 3)).into();
        return long(reader, 0);
    }
    alu.clamp = reader.flag(15);
    alu.omod = omod(reader, 59);
    let fields = Fields { neg: reader.small(61, 3), ..long(reader, 0) };
    if reader.shape.has(Field::Sdst) {
        return Fields { sdst: reader.field(8, 7), ..fields };
    }
    alu.op_sel = reader.small(11, 4);
    Fields { abs: reader.small(8, 3), ..fields }
}

fn vop3p(reader: &Reader, alu: &mut Alu) -> Fields {
    alu.clamp = reader.flag(15);
    alu.op_sel = reader.small(11, 3);
    if reader.shape.uses_bit(59) {
        alu.op_sel_hi = reader.small(59, 2) | reader.small(14, 1) << 2;
    }
    let (low, high) = (reader.small(61, 3), reader.small(8, 3));
    if reader.shape.style == Style::Mix {
        return Fields { neg: low, abs: high, ..long(reader, 0) };
    }
    (alu.neg_lo, alu.neg_hi) = (low, high);
    long(reader, 0)
}

fn mfma(reader: &Reader, alu: &mut Alu, start: u32) -> Fields {
    let small = |shift, width| reader.small(start + shift, width);
    (alu.mfma.cbsz, alu.mfma.abid, alu.mfma.blgp) = (small(8, 3), small(11, 4), small(61, 3));
    let mut fields = long(reader, start);
    // In place of an addend, a sparse product has its indices, which are never in an accumulation register.
    let movable = 2 + usize::from(reader.shape.accepts(Field::Src2, accepts::A));
    for (code, accumulator_bit) in fields.sources.iter_mut().zip([59, 60, 15]).take(movable) {
        if *code >= VGPR && reader.flag(start + accumulator_bit) {
            *code += AGPR - VGPR;
        }
    }
    if reader.flag(start + 15) {
        fields.dst += AGPR;
    }
    fields
}

fn scaled_mfma(reader: &mut Reader, alu: &mut Alu) -> Result<Fields, DecodeError> {
    let fields = mfma(reader, alu, 64);
    // Here that field only marks the instruction as scaled.
    alu.mfma.abid = 0;
    (alu.op_sel, alu.op_sel_hi) = (reader.small(11, 2), reader.small(59, 2));
    let mut scale = |shift| {
        reader.operand(reader.field(shift, 9), accepts::S | accepts::V | accepts::C, Type::B32(1))
    };
    alu.mfma.scales = Some([scale(32)?, scale(41)?]);
    Ok(fields)
}

fn sdwa(reader: &Reader, alu: &mut Alu) -> Result<Fields, DecodeError> {
    let select = |shift| {
        use Select::*;
        if !reader.shape.uses_bit(shift) {
            return Ok(Dword);
        }
        let value = reader.field(shift, 3);
        let all = [Byte0, Byte1, Byte2, Byte3, Word0, Word1, Dword];
        all.get(usize::from(value)).copied().ok_or_else(|| reader.bad("SDWA select", value))
    };
    let source =
        |shift, scalar_bit| reader.field(shift, 8) + if reader.flag(scalar_bit) { 0 } else { VGPR };
    let per_source = |shift| reader.small(shift, 1) | reader.small(shift + 8, 1) << 1;

    let mut fields = Fields {
        sources: [source(32, 55), source(9, 63), 0],
        selects: [select(48)?, select(56)?, Select::Dword],
        sext: per_source(51),
        neg: per_source(52),
        abs: per_source(53),
        ..short(reader)
    };
    if reader.encoding == Encoding::VopcSdwa {
        fields.dst = if reader.flag(47) { reader.field(40, 7) } else { sreg::VCC_LO.into() };
        return Ok(fields);
    }
    alu.dst_sel = select(40)?;
    alu.dst_unused = match reader.field(43, 2) {
        0 => DstUnused::Pad,
        1 => DstUnused::Sext,
        2 => DstUnused::Preserve,
        value => return Err(reader.bad("SDWA dst_unused", value)),
    };
    alu.clamp = reader.flag(45);
    alu.omod = omod(reader, 46);
    Ok(fields)
}

/// `word` is the bit at which the word that DPP adds starts.
fn dpp16(reader: &Reader, word: u32) -> Result<Dpp, DecodeError> {
    let value = reader.field(word + 8, 9);
    Ok(Dpp {
        control: dpp_control(reader, value).ok_or_else(|| reader.bad("DPP control", value))?,
        row_mask: reader.small(word + 28, 4),
        bank_mask: reader.small(word + 24, 4),
        bound_ctrl: reader.flag(word + 19),
        fetch_inactive: reader.flag(word + 18),
    })
}

fn dpp_control(reader: &Reader, value: u16) -> Option<DppControl> {
    use DppControl::*;
    let lanes = value as u8 & 15;
    let gfx9 = reader.is_gfx9();
    Some(match value {
        0..=0xff => QuadPerm([0, 2, 4, 6].map(|shift| value as u8 >> shift & 3)),
        0x101..=0x10f => RowShl(lanes),
        0x111..=0x11f => RowShr(lanes),
        0x121..=0x12f => RowRor(lanes),
        0x130 if gfx9 => WaveShl,
        0x134 if gfx9 => WaveRol,
        0x138 if gfx9 => WaveShr,
        0x13c if gfx9 => WaveRor,
        0x140 => RowMirror,
        0x141 => RowHalfMirror,
        0x142 if gfx9 => RowBcast15,
        0x143 if gfx9 => RowBcast31,
        0x150..=0x15f if !gfx9 || reader.isa.is_cdna2_or_later() => RowShare(lanes),
        0x160..=0x16f if !gfx9 => RowXmask(lanes),
        _ => return None,
    })
}

fn dpp8(reader: &Reader, word: u32) -> Dpp {
    Dpp {
        control: DppControl::Dpp8(std::array::from_fn(|lane| {
            reader.small(word + 8 + 3 * lane as u32, 3)
        })),
        row_mask: 0xf,
        bank_mask: 0xf,
        bound_ctrl: false,
        fetch_inactive: reader.field(word - 32, 9) == DPP8_FETCH_INACTIVE,
    }
}
