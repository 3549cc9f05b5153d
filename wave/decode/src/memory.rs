//! The fields of the memory encodings.

use crate::reader::Reader;
use crate::shape::{Field, Slot, Type, accepts};
use crate::{Buffer, DecodeError, Ds, Encoding, Flat, Image, Isa, Operand, Regs, Smem, sreg};

type Result<T> = std::result::Result<T, DecodeError>;

impl Reader<'_> {
    /// The operand in `field`, if the opcode has one. `resize` may change its register count, to zero if
    /// this instruction does without it.
    fn resized(
        &mut self,
        field: Field,
        code: u16,
        resize: impl Fn(u8) -> u8,
    ) -> Result<Option<Operand>> {
        for &slot in self.shape.slots {
            if let Slot::Op(found, accepted, Type::B32(count)) = slot
                && found == field
                && resize(count) != 0
            {
                return self.operand(code, accepted, Type::B32(resize(count))).map(Some);
            }
        }
        Ok(None)
    }

    /// The operand in `field`, if the opcode has one.
    fn optional(&mut self, field: Field, code: u16) -> Result<Option<Operand>> {
        self.resized(field, code, |count| count)
    }

    /// A bit that came with gfx90a.
    fn cdna2_flag(&self, shift: u32) -> bool {
        self.isa.is_cdna2_or_later() && self.flag(shift)
    }
}

pub fn smem(reader: &mut Reader) -> Result<Smem> {
    let gfx9 = reader.is_gfx9();
    let (register, offset) = (reader.field(57, 7), reader.signed(32, 21));
    let (register, offset) = match (reader.flag(14), reader.flag(17)) {
        _ if !gfx9 => (Some(register).filter(|&code| code != sreg::NULL.into()), offset),
        (true, true) => (Some(register), offset),
        (true, false) => (Some(register), 0),
        (false, true) => (None, offset),
        (false, false) => (Some(reader.field(32, 7)), 0),
    };
    let data = match reader.shape.slots {
        [Slot::Imm(_), ..] => Some(Operand::Int(reader.small(6, 7).cast_signed())),
        _ => reader.optional(Field::Data0, reader.field(6, 7))?,
    };
    Ok(Smem {
        data,
        base: reader.optional(Field::Base, reader.field(0, 6) * 2)?,
        soffset: register.map_or(Ok(None), |code| reader.optional(Field::Soffset, code))?,
        offset,
        glc: reader.flag(16),
        dlc: !gfx9 && reader.flag(14),
    })
}

pub fn ds(reader: &mut Reader) -> Result<Ds> {
    let accumulators = reader.cdna2_flag(25);
    // The global wave sync instructions keep their data where the others keep the address.
    let address_is_data =
        matches!(reader.shape.slots, [Slot::Op(_, accepted, _)] if accepted & accepts::A != 0);
    Ok(Ds {
        vdst: reader.optional(Field::Dst, reader.vector_code(56, accumulators))?,
        address: reader
            .optional(Field::Address, reader.vector_code(32, accumulators && address_is_data))?,
        data0: reader.optional(Field::Data0, reader.vector_code(40, accumulators))?,
        data1: reader.optional(Field::Data1, reader.vector_code(48, accumulators))?,
        offset: reader.field(0, 16),
        gds: reader.flag(if reader.is_gfx9() { 16 } else { 17 }),
    })
}

pub fn flat(reader: &mut Reader) -> Result<Flat> {
    let gfx9 = reader.is_gfx9();
    // gfx942 loads into LDS by opcodes of their own, and uses the bit to say that scratch has a vector address.
    let lds_bit_is_address = reader.isa == Isa::Gfx942;
    let (glc, lds, accumulators) =
        (reader.flag(16), reader.flag(13) && !lds_bit_is_address, reader.cdna2_flag(55));
    let is_atomic = reader.shape.has(Field::Data0);
    let returns = !lds && (glc || !is_atomic);

    let base = reader.small(48, 7);
    let no_address =
        reader.isa == Isa::Gfx1030 && reader.encoding == Encoding::Scratch && base == sreg::EXEC_HI;
    let no_base = no_address || base == if gfx9 { sreg::EXEC_HI } else { sreg::NULL };
    let address_count = match reader.encoding {
        Encoding::Scratch if lds_bit_is_address => reader.small(13, 1),
        Encoding::Scratch => u8::from(no_base && !no_address),
        Encoding::Global if !no_base => 1,
        _ => 2,
    };
    let offset_width = if gfx9 { 13 } else { 12 };
    Ok(Flat {
        vdst: reader.resized(Field::Dst, reader.vector_code(56, accumulators), |count| {
            count * u8::from(returns)
        })?,
        data: reader.optional(Field::Data0, reader.vector_code(40, accumulators))?,
        address: reader
            .resized(Field::Address, reader.vector_code(32, false), |_| address_count)?,
        saddr: if no_base { None } else { reader.optional(Field::Base, base.into())? },
        offset: match reader.encoding {
            Encoding::Flat => reader.field(0, offset_width).into(),
            _ => reader.signed(0, offset_width),
        },
        glc,
        slc: reader.flag(17),
        dlc: !gfx9 && reader.flag(12),
        scc: reader.cdna2_flag(25),
        lds,
    })
}

pub fn buffer(reader: &mut Reader) -> Result<Buffer> {
    let (gfx9, typed) = (reader.is_gfx9(), reader.encoding == Encoding::Mtbuf);
    let (offen, idxen, lds) = (reader.flag(12), reader.flag(13), !typed && reader.flag(16));
    let accumulators = reader.cdna2_flag(55);
    let tfe = reader.flag(55) && !accumulators;
    let data_count = |count| if lds { 0 } else { count + u8::from(tfe) };
    let address_count = u8::from(offen) + u8::from(idxen);
    Ok(Buffer {
        data: reader.resized(Field::Data0, reader.vector_code(40, accumulators), data_count)?,
        address: reader
            .resized(Field::Address, reader.vector_code(32, false), |_| address_count)?,
        resource: reader.optional(Field::Base, reader.field(48, 5) * 4)?,
        soffset: reader.optional(Field::Soffset, reader.field(56, 8))?,
        offset: reader.field(0, 12).into(),
        format: typed.then(|| reader.small(19, 7)),
        offen,
        idxen,
        glc: reader.flag(14),
        slc: reader.flag(if gfx9 && !typed { 17 } else { 54 }),
        dlc: !gfx9 && reader.flag(15),
        scc: reader.cdna2_flag(if typed { 53 } else { 15 }),
        lds,
        tfe,
    })
}

/// `more` is what follows the first two words: the address registers after the first, if they are not the next ones.
pub fn image(reader: &Reader, more: &[u8]) -> Image {
    let (gfx9, first) = (reader.is_gfx9(), reader.small(32, 8));
    let (data, accumulators) =
        (Regs { first: reader.small(40, 8), count: 1 }, reader.cdna2_flag(16));
    Image {
        data: if accumulators { Operand::Accumulator(data) } else { Operand::Vector(data) },
        address: std::array::from_fn(|word| {
            more.get(word.wrapping_sub(1)).copied().unwrap_or(first.wrapping_add(word as u8))
        }),
        resource: reader.small(48, 5) * 4,
        sampler: reader.small(53, 5) * 4,
        dmask: reader.small(8, 4),
        dim: (!gfx9).then(|| reader.small(3, 3)),
        unorm: reader.flag(12),
        glc: reader.flag(13),
        d16: reader.flag(63),
        is_unusual: reader.flag(15)
            || (reader.flag(16) && !accumulators)
            || reader.flag(17)
            || (!gfx9 && reader.flag(62)),
    }
}
