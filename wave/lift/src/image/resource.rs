//! What an image's descriptor says, and where that puts each texel.

use amd_common::image::fields::*;
use amd_common::image::{Field, IMAGE_ALIGN, ImageKind};
use wave_ir::Expr;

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

    /// The format, given the fields that this kind of descriptor has for it on gfx9 and on gfx10.
    pub fn format(
        &self,
        generation: u8,
        [code, number]: [Field; 2],
        unified: Field,
    ) -> TexelFormat<'b> {
        let select = SELECT.map(|field| self.get(field));
        match generation {
            9 => TexelFormat::gfx9(self.get(code), self.get(number), select),
            _ => TexelFormat::gfx10(self.get(unified), select),
        }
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
    /// `dim` is as in [`wave_decode::Image`]. Cubes, several samples and tiled memory are refused when they are met.
    pub fn read(wave: &mut Wave<'b>, first: u8, dim: Option<u8>) -> Self {
        let (descriptor, generation) = (Descriptor::read(wave, first, 8), wave.generation());
        let (get, format) = (
            |field| descriptor.get(field),
            descriptor.format(generation, GFX9_FORMAT, GFX10_FORMAT),
        );
        let is = |found: Expr<'b>, kinds: &[ImageKind]| {
            (wave.b.b32(kinds.iter().map(|&kind| 1 << kind as u32).sum()) >> found & 1).is_nonzero()
        };
        use ImageKind::{Line, Lines, Plane, Planes, Volume};
        let (stored, kind) =
            (get(TYPE), dim.map_or(get(TYPE), |dim| wave.b.b32(8 + u32::from(dim))));
        let has_slices = is(stored, &[Volume, Lines, Planes]);
        let width = (if generation == 9 {
            get(GFX9_WIDTH)
        } else {
            get(GFX10_WIDTH[1]) << 2 | get(GFX10_WIDTH[0])
        }) + 1;
        let row_pitch = match generation {
            9 => (get(GFX9_PITCH) + 1) * format.bytes(),
            _ => closest_pitch(width, format).unless(
                !has_slices & get(GFX10_PITCH).is_nonzero(),
                (get(GFX10_PITCH) + 1) * format.bytes(),
            ),
        };
        let resource = Self {
            format,
            axes: is(kind, &[Line, Lines]).select(wave.b.b32(1), is(kind, &[Volume]).to_bit() + 2),
            is_layered: is(kind, &[Lines, Planes]),
            size: [
                width,
                (get(HEIGHT) + 1).unless(is(stored, &[Line, Lines]), 1),
                has_slices.select(get(DEPTH) + 1, 1),
            ],
            last_level: get(LAST_LEVEL),
            address: get(ADDRESS[0]).pack(get(ADDRESS[1])) << 8,
            row_pitch,
        };
        let is_known = is(kind, &[Line, Plane, Volume, Lines, Planes])
            & is(stored, &[Line, Plane, Volume, Lines, Planes]);
        wave.require(is_known & format.channels.is_nonzero() & get(TILING).equals(0));
        resource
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
