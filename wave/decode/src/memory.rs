//! The fields of the memory encodings.

use crate::Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
use crate::reader::Reader;
use crate::shape::{Field, Slot, Type, accepts};
use crate::{
    Buffer, DecodeError, Ds, Encoding, Flat, Image, Isa, Operand, Policy, Regs, Smem, sreg,
};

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
            if let Slot::Op(found, accepted, ty) = slot
                && found == field
                && let count = self.register_count(ty)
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

    /// The policy of a vector memory instruction. Before gfx12 its bits are at `glc`, `slc`, `dlc` and `scc`.
    fn policy(&self, [glc, slc, dlc, scc]: [u32; 4]) -> Policy {
        if self.generation() == Gfx12 {
            return Policy::Scoped { hint: self.small(52, 3), scope: self.small(50, 2) };
        }
        let dlc = !self.is_gfx9() && self.flag(dlc);
        Policy::Bits { glc: self.flag(glc), slc: self.flag(slc), dlc, scc: self.cdna2_flag(scc) }
    }
}

pub fn smem(reader: &mut Reader) -> Result<Smem> {
    let generation = reader.generation();
    let (register, offset) =
        (reader.field(57, 7), reader.signed(32, if generation == Gfx12 { 24 } else { 21 }));
    let (register, offset) = match (reader.flag(14), reader.flag(17)) {
        _ if generation != Gfx9 => {
            (Some(register).filter(|&code| reader.unswapped(code) != sreg::NULL.into()), offset)
        }
        (true, true) => (Some(register), offset),
        (true, false) => (Some(register), 0),
        (false, true) => (None, offset),
        (false, false) => (Some(reader.field(32, 7)), 0),
    };
    let bits = |glc, dlc| Policy::Bits { glc, slc: false, dlc, scc: false };
    Ok(Smem {
        data: reader.optional(Field::Data0, reader.field(6, 7))?,
        base: reader.optional(Field::Base, reader.field(0, 6) * 2)?,
        soffset: register.map_or(Ok(None), |code| reader.optional(Field::Soffset, code))?,
        offset,
        policy: match generation {
            Gfx9 => bits(reader.flag(16), false),
            Gfx10 => bits(reader.flag(16), reader.flag(14)),
            Gfx11 => bits(reader.flag(14), reader.flag(13)),
            Gfx12 => Policy::Scoped { hint: reader.small(23, 2), scope: reader.small(21, 2) },
        },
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
    let generation = reader.generation();
    let [dst, data, address, base] =
        if generation == Gfx12 { [32, 55, 64, 0] } else { [56, 40, 32, 48] };
    // The bit that says whether scratch has a vector address. Before there was one, bit 13 meant a load into LDS.
    let has_address = match generation {
        Gfx9 | Gfx10 => reader.isa.is_cdna3_or_later().then_some(13),
        Gfx11 => Some(55),
        Gfx12 => Some(49),
    };
    let policy =
        reader.policy(if generation == Gfx11 { [14, 15, 13, 0] } else { [16, 17, 12, 25] });
    let (lds, accumulators) = (has_address.is_none() && reader.flag(13), reader.cdna2_flag(55));
    let is_atomic = reader.shape.has(Field::Data0);
    let returns = !lds && (policy.returns() || !is_atomic);

    let base = reader.field(base, 7);
    let no_address = reader.isa == Isa::Gfx1030
        && reader.encoding == Encoding::Scratch
        && base == sreg::EXEC_HI.into();
    let no_base = no_address
        || reader.unswapped(base)
            == if generation == Gfx9 { sreg::EXEC_HI } else { sreg::NULL }.into();
    let address_count = match reader.encoding {
        Encoding::Scratch => {
            u8::from(has_address.map_or(no_base && !no_address, |bit| reader.flag(bit)))
        }
        Encoding::Global if !no_base => 1,
        _ => 2,
    };
    let offset_width = if generation == Gfx10 { 12 } else { 13 };
    Ok(Flat {
        vdst: reader.resized(Field::Dst, reader.vector_code(dst, accumulators), |count| {
            count * u8::from(returns)
        })?,
        data: reader.optional(Field::Data0, reader.vector_code(data, accumulators))?,
        address: reader
            .resized(Field::Address, reader.vector_code(address, false), |_| address_count)?,
        saddr: if no_base { None } else { reader.optional(Field::Base, base)? },
        offset: match reader.encoding {
            _ if generation == Gfx12 => reader.signed(72, 24),
            Encoding::Flat => reader.field(0, offset_width).into(),
            _ => reader.signed(0, offset_width),
        },
        policy,
        lds,
    })
}

pub fn buffer(reader: &mut Reader) -> Result<Buffer> {
    let (generation, typed) = (reader.generation(), reader.encoding == Encoding::Mtbuf);
    let [offen, idxen, tfe] = match generation {
        Gfx9 | Gfx10 => [12, 13, 55],
        Gfx11 => [54, 55, 53],
        Gfx12 => [62, 63, 22],
    }
    .map(|bit| reader.flag(bit));
    let (data, address, resource, soffset, offset, format) = match generation {
        Gfx12 => (32, 64, reader.field(41, 7), reader.field(0, 7), reader.signed(72, 24), 55),
        _ => (40, 32, reader.field(48, 5) * 4, reader.field(56, 8), reader.field(0, 12).into(), 19),
    };
    let (lds, accumulators) =
        (!typed && generation <= Gfx10 && reader.flag(16), reader.cdna2_flag(55));
    let tfe = tfe && !accumulators;
    let data_count = |count| if lds { 0 } else { count + u8::from(tfe) };
    let address_count = u8::from(offen) + u8::from(idxen);
    Ok(Buffer {
        data: reader.resized(Field::Data0, reader.vector_code(data, accumulators), data_count)?,
        address: reader
            .resized(Field::Address, reader.vector_code(address, false), |_| address_count)?,
        resource: reader.optional(Field::Base, resource)?,
        soffset: reader.optional(Field::Soffset, soffset)?,
        offset,
        format: typed.then(|| reader.small(format, 7)),
        offen,
        idxen,
        policy: reader.policy(match generation {
            Gfx11 => [14, 12, 13, 0],
            Gfx9 if !typed => [14, 17, 0, 15],
            _ => [14, 54, 15, 53],
        }),
        lds,
        tfe,
    })
}

/// `more` is what follows the first two words: address registers, where they are not simply the next ones.
pub fn image(reader: &Reader, more: &[u8]) -> Image {
    let (generation, samples) = (reader.generation(), reader.encoding == Encoding::Vsample);
    let (first, last) = ([reader.small(32, 8)], [reader.small(56, 8)]);
    let listed: [&[u8]; 2] = match generation {
        Gfx12 if samples => [more, &[]],
        Gfx12 => [more, &last],
        _ => [&first, more],
    };
    // After the last register that is listed come the next ones.
    let (mut listed, mut next) = (listed.into_iter().flatten(), 0u8);
    let address = std::array::from_fn(|_| {
        next = listed.next().copied().unwrap_or(next.wrapping_add(1));
        next
    });
    let accumulators = reader.cdna2_flag(16);
    let data = Regs { first: reader.small(if generation == Gfx12 { 32 } else { 40 }, 8), count: 1 };
    let (dim, unorm, d16, unusual): (_, _, _, &[u32]) = match generation {
        Gfx9 if accumulators => (None, 12, 63, &[15, 17]),
        Gfx9 => (None, 12, 63, &[15, 16, 17]),
        Gfx10 => (Some(3), 12, 63, &[15, 16, 17, 62]),
        Gfx11 => (Some(2), 7, 17, &[15, 16, 53, 54]),
        Gfx12 if samples => (Some(0), 13, 5, &[3, 4, 6, 40]),
        Gfx12 => (Some(0), 13, 5, &[4, 6, 55]),
    };
    let (resource, sampler, dmask) = match generation {
        Gfx12 => (reader.small(41, 7), reader.small(55, 7), reader.small(22, 4)),
        Gfx11 => (reader.small(48, 5) * 4, reader.small(58, 5) * 4, reader.small(8, 4)),
        _ => (reader.small(48, 5) * 4, reader.small(53, 5) * 4, reader.small(8, 4)),
    };
    Image {
        data: if accumulators { Operand::Accumulator(data) } else { Operand::Vector(data) },
        address,
        resource,
        sampler,
        dmask,
        dim: dim.map(|shift| reader.small(shift, 3)),
        unorm: reader.flag(unorm),
        policy: reader.policy(if generation == Gfx11 { [14, 12, 13, 0] } else { [13, 25, 7, 7] }),
        d16: reader.flag(d16),
        is_unusual: unusual.iter().any(|&bit| reader.flag(bit)),
    }
}
