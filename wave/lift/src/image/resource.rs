//! What an image's descriptor says, and where that puts each texel.

use amd_common::image::fields::*;
use amd_common::image::{Field, IMAGE_ALIGN, ImageKind};
use wave_ir::Expr;

use super::CUBE;
use super::texel::TexelFormat;
use crate::wave::Wave;

/// A descriptor's words.
pub(super) struct Descriptor<'b>(Vec<Expr<'b>>);

impl<'b> Descriptor<'b> {
    pub fn read(wave: &mut Wave<'b>, first: u8, words: u32) -> Self {
        Self((0..words).map(|word| wave.scalar_register(u32::from(first) + word)).collect())
    }

    pub fn get(&self, Field { word, offset, width }: Field) -> Expr<'b> {
        if width == 32 { self.0[word as usize] } else { self.0[word as usize].field(offset, width) }
    }

    /// The format of an image's descriptor, or of a buffer's.
    pub fn format(&self, generation: u8, is_buffer: Expr<'b>) -> TexelFormat<'b> {
        let (select, either) = (SELECT.map(|field| self.get(field)), |buffer, image| {
            is_buffer.select(self.get(buffer), self.get(image))
        });
        let fields = Fields::of(generation);
        match generation {
            9 => TexelFormat::gfx9(
                either(GFX9_BUFFER_FORMAT[0], GFX9_FORMAT[0]),
                either(GFX9_BUFFER_FORMAT[1], GFX9_FORMAT[1]),
                select,
            ),
            _ => TexelFormat::unified(
                generation,
                either(fields.buffer_format, fields.format),
                select,
            ),
        }
    }

    pub fn buffer_address(&self) -> Expr<'b> {
        self.get(BUFFER_ADDRESS[0]).pack(self.get(BUFFER_ADDRESS[1]))
    }
}

/// An image, as [`amd_common::image::Image`] lays it out.
#[derive(Clone, Copy)]
pub(super) struct Resource<'b> {
    pub format: TexelFormat<'b>,
    /// How many coordinates there are, without the layer.
    pub axes: Expr<'b>,
    pub is_layered: Expr<'b>,
    pub size: [Expr<'b>; 3],
    pub last_level: Expr<'b>,
    address: Expr<'b>,
    row_pitch: Expr<'b>,
}

impl<'b> Resource<'b> {
    /// `dim` is as in [`wave_decode::Image`]. A buffer counts as a line, and the faces of a cube as layers. Descriptors of
    /// cubes, of several samples and of tiled memory are refused when they are met.
    pub fn read(wave: &mut Wave<'b>, first: u8, dim: Option<u8>) -> Self {
        use ImageKind::{Line, Lines, Plane, Planes, Volume};
        let (b, descriptor, generation) =
            (wave.b, Descriptor::read(wave, first, 8), wave.descriptor_generation());
        let fields = Fields::of(generation);
        let (get, is_buffer) = (|field| descriptor.get(field), descriptor.get(TYPE).ult(4));
        let is = |found: Expr<'b>, kinds: &[ImageKind]| {
            (b.b32(kinds.iter().map(|&kind| 1 << kind as u32).sum()) >> found & 1).is_nonzero()
        };
        let (format, stored) =
            (descriptor.format(generation, is_buffer), get(TYPE).unless(is_buffer, Line as u32));
        let kind = dim.map_or(stored, |dim| {
            b.b32(if dim == CUBE { Planes as u32 } else { Line as u32 + u32::from(dim) })
        });
        let has_slices = is(stored, &[Volume, Lines, Planes]);
        let (width, pitch) = match generation {
            9 => (get(GFX9_WIDTH), get(GFX9_PITCH)),
            _ => (
                get(fields.width[1]) << 2 | get(fields.width[0]),
                get(fields.pitch).unless(has_slices, 0),
            ),
        };
        let is_known = is(kind, &[Line, Plane, Volume, Lines, Planes])
            & is(stored, &[Line, Plane, Volume, Lines, Planes]);
        wave.require(is_known & format.channels.is_nonzero() & (is_buffer | get(TILING).equals(0)));
        Self {
            format,
            axes: is(kind, &[Line, Lines]).select(b.b32(1), is(kind, &[Volume]).to_bit() + 2),
            is_layered: is(kind, &[Lines, Planes]),
            size: [
                (width + 1).unless(is_buffer, get(BUFFER_RECORDS)),
                // ROCr leaves a height of -1 in what has none.
                (get(fields.height) + 1).unless(is(stored, &[Line, Lines]), 1),
                has_slices.select(get(fields.depth) + 1, 1),
            ],
            last_level: get(fields.last_level).unless(is_buffer, 0),
            address: (get(ADDRESS[0]).pack(get(ADDRESS[1])) << 8)
                .unless(is_buffer, descriptor.buffer_address()),
            row_pitch: ((pitch + 1) * format.bytes())
                .unless(pitch.equals(0), closest_pitch(width + 1, format)),
        }
    }

    /// One level of detail, which may differ between lanes.
    pub fn level(self, level: Expr<'b>) -> Self {
        let ([width, height, depth], halved) =
            (self.size, |extent: Expr<'b>| (extent >> level).umax(1));
        let rows_before = ((height - (height >> level)) * 2 + level) * depth;
        Self {
            address: self.address + rows_before.zext() * self.row_pitch.zext(),
            size: [halved(width), halved(height), halved(depth).unless(self.is_layered, depth)],
            row_pitch: self
                .row_pitch
                .unless(level.is_nonzero(), closest_pitch(halved(width), self.format)),
            ..self
        }
    }

    /// Whether there is a texel at a column, row and slice, and its address.
    pub fn locate(self, [x, y, z]: [Expr<'b>; 3]) -> (Expr<'b>, Expr<'b>) {
        let [width, height, depth] = self.size;
        let address = self.address
            + (z * height + y).zext() * self.row_pitch.zext()
            + (x * self.format.bytes()).zext();
        (x.ult(width) & y.ult(height) & z.ult(depth), address)
    }
}

fn closest_pitch<'b>(width: Expr<'b>, format: TexelFormat<'b>) -> Expr<'b> {
    let slack = IMAGE_ALIGN as u32 - 1;
    (width * format.bytes() + slack) & !slack
}
