//! Image instructions, and the buffer instructions that convert texels. What a descriptor says is only known when the
//! kernel runs, so all of it is worked out in the IR, and the result is ordinary loads and stores.

mod resource;
mod sample;
mod texel;

use amd_common::image::fields::{BUFFER_RECORDS, BUFFER_STRIDE};
use wave_decode::{Buffer, Image, Operand};
use wave_ir::{Access, Alu, Expr, Space, Width};

use self::resource::{Descriptor, Resource};
use self::sample::Detail;
use self::texel::TexelFormat;
use crate::bits::pack_halves;
use crate::format::Format;
use crate::registers::Register;
use crate::wave::Wave;

/// The `dim` of an instruction that takes a cube.
const CUBE: u8 = 3;

/// The words of an image instruction's address.
struct Address<'b>([Expr<'b>; 10]);

impl<'b> Address<'b> {
    fn read(wave: &mut Wave<'b>, image: &Image) -> Self {
        let exec = wave.exec();
        Self(std::array::from_fn(|word| {
            wave.registers.get(Register::vector(image.address[word].into())).within(exec)
        }))
    }

    /// Where only the descriptor tells how many axes there are, an index is not a constant.
    fn word(&self, index: Expr<'b>) -> Expr<'b> {
        let possible =
            (0..).zip(self.0).filter(|&(number, _)| u64::from(number) & !index.ones() == 0);
        possible.fold(index.like(0), |other, (number, word): (u32, _)| {
            index.equals(number).select(word, other)
        })
    }
}

/// The numbers of the bits that are set.
fn components(mask: u8) -> impl Iterator<Item = usize> {
    (0..4).filter(move |component| mask >> component & 1 != 0)
}

/// One texel for each lane, and the registers that hold some of its components.
struct Transfer<'b> {
    format: TexelFormat<'b>,
    is_inside: Expr<'b>,
    address: Expr<'b>,
    data: Operand,
    components: u8,
    /// Two components share each register.
    is_packed: bool,
    coherent: bool,
}

impl<'b> Wave<'b> {
    pub(crate) fn image_access(&mut self, name: &str, image: &Image) -> Option<()> {
        if image.is_unusual || image.dmask == 0 {
            return None;
        }
        let (detail, gathers) = match name {
            "load" | "load_mip" | "store" | "store_mip" => return self.index_image(name, image),
            // In compute code, a sample that names no level has no neighbours to take one from.
            "sample" | "sample_lz" => (Detail::Zero, false),
            "sample_l" => (Detail::Given, false),
            "sample_d" => (Detail::Gradients, false),
            "gather4_lz" => (Detail::Zero, true),
            "gather4_l" => (Detail::Given, true),
            _ => return None,
        };
        // Sampling a cube goes on from one face to the next.
        image.dim.is_none_or(|dim| dim != CUBE).then_some(())?;
        let resource = Resource::read(self, image.resource, image.dim);
        let values = self.sample(image, resource, detail, gathers)?;
        self.deliver(image.data, &values, image.d16.then_some(resource.format))
    }

    fn index_image(&mut self, name: &str, image: &Image) -> Option<()> {
        let (b, whole, address) =
            (self.b, Resource::read(self, image.resource, image.dim), Address::read(self, image));
        let level = if name.ends_with("_mip") {
            address.word(whole.axes + whole.is_layered.to_bit())
        } else {
            b.b32(0)
        };
        let [x, y, z] =
            [0, 1, 2].map(|axis| b.b32(axis).ult(whole.axes).select(address.0[axis as usize], 0));
        let (is_inside, address) =
            whole.level(level).locate([x, y, z.unless(whole.is_layered, address.word(whole.axes))]);
        let (is_inside, components, is_packed) =
            (is_inside & !whole.last_level.ult(level), image.dmask, image.d16);
        self.transfer(
            name,
            Transfer {
                format: whole.format,
                is_inside,
                address,
                data: image.data,
                components,
                is_packed,
                coherent: image.policy.is_coherent(),
            },
        )
    }

    /// `name` is like `load_format_d16_xyz`.
    pub(crate) fn formatted_buffer_access(&mut self, name: &str, buffer: &Buffer) -> Option<()> {
        let components = name.split_once("_format_")?.1;
        let (is_packed, components) =
            components.strip_prefix("d16_").map_or((false, components), |rest| (true, rest));
        let Some(Operand::Scalar(resource)) = buffer.resource.filter(|_| {
            "xyzw".starts_with(components) && buffer.idxen && !buffer.lds && !buffer.tfe
        }) else {
            return None;
        };
        let descriptor = Descriptor::read(self, resource.first, 4);
        let format = descriptor.format(self.descriptor_generation(), self.b.bool(true));
        self.require(format.channels.is_nonzero());
        let index = self.read_word(buffer.address?, 0)?;
        let offset = if buffer.offen { self.read_word(buffer.address?, 1)? } else { self.b.b32(0) }
            + buffer.offset;
        let start = descriptor.buffer_address() + self.read(buffer.soffset?, Format::U32)?.zext();
        let address = start + index.zext() * descriptor.get(BUFFER_STRIDE).zext() + offset.zext();
        let (is_inside, components) =
            (index.ult(descriptor.get(BUFFER_RECORDS)), (1 << components.len()) - 1);
        self.transfer(
            name,
            Transfer {
                format,
                is_inside,
                address,
                data: buffer.data?,
                components,
                is_packed,
                coherent: buffer.policy.is_coherent(),
            },
        )
    }

    fn transfer(&mut self, name: &str, transfer: Transfer<'b>) -> Option<()> {
        let Transfer { format, is_inside, address, data, is_packed, .. } = transfer;
        let mask = self.exec() & is_inside;
        if name.starts_with("load") {
            let read = |component| {
                format.read(component, mask, address, self.texel_access(transfer.coherent))
            };
            let values: Vec<_> = components(transfer.components).map(read).collect();
            return self.deliver(data, &values, is_packed.then_some(format));
        }
        let mut values = [self.b.b32(0); 4];
        for (number, component) in (0..).zip(components(transfer.components)) {
            values[component] = self.read_word(data, number >> u32::from(is_packed))?;
            if is_packed {
                let half = values[component] >> (number % 2 * 16);
                values[component] = format
                    .is_integer()
                    .select(format.widen_integer(half), half.unary(Alu::F16ToF32));
            }
        }
        format.write(values, mask, address, self.pc);
        Some(())
    }

    /// Writes results to their registers, two to each if there is a format by which to narrow them.
    fn deliver(
        &mut self,
        data: Operand,
        values: &[Expr<'b>],
        packed_as: Option<TexelFormat<'b>>,
    ) -> Option<()> {
        let exec = self.exec();
        let Some(format) = packed_as else {
            return (0..)
                .zip(values)
                .try_for_each(|(word, &value)| self.write_words(data, word, exec, value));
        };
        let narrow = |&value: &Expr<'b>| {
            format.is_integer().select(value & 0xffff, value.unary(Alu::F32ToF16))
        };
        (0..).zip(values.chunks(2)).try_for_each(|(word, pair)| {
            self.write_words(
                data,
                word,
                exec,
                pack_halves(narrow(&pair[0]), pair.get(1).map_or(exec.builder().b32(0), narrow)),
            )
        })
    }

    fn descriptor_generation(&self) -> u8 {
        self.program.source.device.version.major
    }

    fn texel_access(&self, coherent: bool) -> Access {
        Access { space: Space::Global, width: Width::B32, coherent, half: None, pc: self.pc }
    }
}
