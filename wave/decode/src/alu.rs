//! The fields of the scalar and vector ALU encodings.

use crate::encoding::DPP8_FETCH_INACTIVE;
use crate::reader::{AGPR, LITERAL, Reader, VGPR};
use crate::shape::{Field, Slot, Style, accepts};
use crate::{
    Alu, DecodeError, Dpp, DppControl, DstUnused, Encoding, Mfma, Omod, Select, Source, sreg,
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
    let mut alu = Alu::default();
    if reader.shape.style == Style::Packed {
        alu.op_sel_hi = 0b111;
    }
    let fields = match reader.encoding {
        Encoding::Sop2 | Encoding::Sop1 | Encoding::Sopc | Encoding::Sopk | Encoding::Sopp => {
            scalar(reader)
        }
        Encoding::Vop3 => vop3(reader, &mut alu),
        Encoding::Vop3p if reader.shape.style == Style::Mfma => mfma(reader, &mut alu),
        Encoding::Vop3p => vop3p(reader, &mut alu),
        encoding if encoding.is_sdwa() => sdwa(reader, &mut alu)?,
        encoding if encoding.is_dpp16() => dpp16(reader, &mut alu)?,
        encoding if encoding.is_dpp8() => dpp8(reader, &mut alu),
        _ => short(reader),
    };

    for &slot in reader.shape.slots {
        let Slot::Op(field, accepted, ty) = slot else {
            let in_source = reader.encoding == Encoding::Sopc;
            alu.simm16 =
                if in_source { fields.sources[1] } else { reader.field(0, 16) }.cast_signed();
            continue;
        };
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
    Fields { dst: reader.field(17, 8), sources, ..Fields::default() }
}

/// The operands of the 64-bit vector encodings.
fn long(reader: &Reader) -> Fields {
    let sources = [32, 41, 50].map(|shift| reader.field(shift, 9));
    Fields { dst: reader.field(0, 8), sources, ..Fields::default() }
}

fn omod(reader: &Reader, shift: u32) -> Omod {
    [Omod::None, Omod::Mul2, Omod::Mul4, Omod::Div2][usize::from(reader.field(shift, 2))]
}

fn vop3(reader: &Reader, alu: &mut Alu) -> Fields {
    alu.clamp = reader.flag(15);
    alu.omod = omod(reader, 59);
    let fields = Fields { neg: reader.small(61, 3), ..long(reader) };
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
        return Fields { neg: low, abs: high, ..long(reader) };
    }
    (alu.neg_lo, alu.neg_hi) = (low, high);
    long(reader)
}

fn mfma(reader: &Reader, alu: &mut Alu) -> Fields {
    alu.mfma =
        Mfma { cbsz: reader.small(8, 3), abid: reader.small(11, 4), blgp: reader.small(61, 3) };
    let mut fields = long(reader);
    // In place of an addend, a sparse product has its indices, which are never in an accumulation register.
    let movable = 2 + usize::from(reader.shape.accepts(Field::Src2, accepts::A));
    for (code, accumulator_bit) in fields.sources.iter_mut().zip([59, 60, 15]).take(movable) {
        if *code >= VGPR && reader.flag(accumulator_bit) {
            *code += AGPR - VGPR;
        }
    }
    if reader.flag(15) {
        fields.dst += AGPR;
    }
    fields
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

/// The operands of DPP16 and DPP8.
fn shuffled(reader: &Reader) -> Fields {
    let mut fields = short(reader);
    fields.sources[0] = reader.vector_code(32, false);
    fields
}

fn dpp16(reader: &Reader, alu: &mut Alu) -> Result<Fields, DecodeError> {
    let value = reader.field(40, 9);
    alu.dpp = Some(Dpp {
        control: dpp_control(reader, value).ok_or_else(|| reader.bad("DPP control", value))?,
        row_mask: reader.small(60, 4),
        bank_mask: reader.small(56, 4),
        bound_ctrl: reader.flag(51),
        fetch_inactive: reader.flag(50),
    });
    let per_source = |shift| reader.small(shift, 1) | reader.small(shift + 2, 1) << 1;
    Ok(Fields { neg: per_source(52), abs: per_source(53), ..shuffled(reader) })
}

fn dpp_control(reader: &Reader, value: u16) -> Option<DppControl> {
    use DppControl::*;
    let lanes = reader.small(40, 4);
    let gfx9 = reader.is_gfx9();
    Some(match value {
        0..=0xff => QuadPerm([40, 42, 44, 46].map(|shift| reader.small(shift, 2))),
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

fn dpp8(reader: &Reader, alu: &mut Alu) -> Fields {
    alu.dpp = Some(Dpp {
        control: DppControl::Dpp8(std::array::from_fn(|lane| {
            reader.small(40 + 3 * lane as u32, 3)
        })),
        row_mask: 0xf,
        bank_mask: 0xf,
        bound_ctrl: false,
        fetch_inactive: reader.field(0, 9) == DPP8_FETCH_INACTIVE,
    });
    shuffled(reader)
}
