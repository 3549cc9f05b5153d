//! Images and samplers, and the descriptors by which instructions know them.
//!
//! The layouts are the hardware's own, for gfx9, gfx10.3, gfx11 and gfx12. Only images whose rows are linear can be described.

/// Some bits of a descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The 32-bit word that holds them.
    pub word: u32,
    /// The lowest bit.
    pub offset: u32,
    /// How many there are.
    pub width: u32,
}

impl Field {
    const fn at(word: u32, offset: u32, width: u32) -> Self {
        Self { word, offset, width }
    }

    fn set(self, words: &mut [u32], value: u32) {
        words[self.word as usize] |= (value & (u32::MAX >> (32 - self.width))) << self.offset;
    }
}

/// The fields of descriptors. Sizes are stored less one.
#[allow(
    missing_docs,
    reason = "AMD's instruction set documents describe them, under much the same names"
)]
pub mod fields {
    use super::Field;

    /// An image's address is stored in units of 256 bytes.
    pub const ADDRESS: [Field; 2] = [Field::at(0, 0, 32), Field::at(1, 0, 8)];
    /// Where each of the four results comes from: 0 and 1 are themselves, and from 4 up they are the channels.
    pub const SELECT: [Field; 4] =
        [Field::at(3, 0, 3), Field::at(3, 3, 3), Field::at(3, 6, 3), Field::at(3, 9, 3)];
    /// It is 0 for linear rows.
    pub const TILING: Field = Field::at(3, 20, 5);
    pub const TYPE: Field = Field::at(3, 28, 4);

    pub const GFX9_FORMAT: [Field; 2] = [Field::at(1, 20, 6), Field::at(1, 26, 4)];
    pub const GFX9_WIDTH: Field = Field::at(2, 0, 14);
    pub const GFX9_PITCH: Field = Field::at(4, 13, 16);

    pub const BUFFER_ADDRESS: [Field; 2] = [Field::at(0, 0, 32), Field::at(1, 0, 16)];
    pub const BUFFER_STRIDE: Field = Field::at(1, 16, 14);
    pub const BUFFER_RECORDS: Field = Field::at(2, 0, 32);
    pub const GFX9_BUFFER_FORMAT: [Field; 2] = [Field::at(3, 15, 4), Field::at(3, 12, 3)];

    pub const ADDRESS_MODE: [Field; 3] =
        [Field::at(0, 0, 3), Field::at(0, 3, 3), Field::at(0, 6, 3)];
    pub const UNNORMALISED: Field = Field::at(0, 15, 1);
    /// It has 8 bits of fraction.
    pub const LEVEL_BIAS: Field = Field::at(2, 0, 14);
    /// For magnifying, then for minifying.
    pub const IS_LINEAR: [Field; 2] = [Field::at(2, 20, 1), Field::at(2, 22, 1)];
    /// None, the nearest level, or both neighbours.
    pub const LEVEL_FILTER: Field = Field::at(2, 26, 2);
    /// Transparent black, opaque black or white.
    pub const BORDER: Field = Field::at(3, 30, 2);

    /// The fields that have moved or grown. For the last four, gfx9 has its own above.
    #[derive(Clone, Copy)]
    pub struct Fields {
        pub height: Field,
        pub depth: Field,
        pub last_level: Field,
        /// The least and the greatest, with 8 bits of fraction.
        pub level_limits: [Field; 2],
        pub format: Field,
        pub buffer_format: Field,
        /// The lowest two bits, and the others.
        pub width: [Field; 2],
        /// It takes the place of the depth in an image of one slice. Otherwise rows are as close as alignment allows.
        pub pitch: Field,
    }

    impl Fields {
        pub const fn of(generation: u8) -> Self {
            let (gfx11, gfx12) = ((generation >= 11) as u32, (generation >= 12) as u32);
            Self {
                height: Field::at(2, 14, 14 + 2 * gfx12),
                depth: Field::at(4, 0, 13 + gfx12),
                last_level: Field::at(3, 16 - gfx12, 4 + gfx12),
                level_limits: [Field::at(1, 0, 12 + gfx12), Field::at(1, 12 + gfx12, 12 + gfx12)],
                format: Field::at(1, 20 - 3 * gfx12, 9 - gfx11),
                buffer_format: Field::at(3, 12, 7 - gfx11),
                width: [Field::at(1, 30, 2), Field::at(2, 0, 12 + 2 * gfx12)],
                pitch: Field::at(4, 0, 14 + 2 * gfx12),
            }
        }
    }
}

/// An image's address is a multiple of this, and so is the pitch of an array's rows.
pub const IMAGE_ALIGN: usize = 256;
/// The most texels along the first two axes.
pub const MAX_IMAGE_EXTENT: usize = 1 << 14;
/// The most slices or layers.
pub const MAX_IMAGE_DEPTH: usize = 1 << 13;
/// The most texels in a [buffer](ImageKind::Buffer).
pub const MAX_BUFFER_TEXELS: usize = i32::MAX as usize;

/// How the bits of a channel are read, by the hardware's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// As a float from 0 to 1.
    Unorm = 0,
    /// As a float from -1 to 1.
    Snorm = 1,
    /// As an unsigned integer.
    Unsigned = 4,
    /// As a signed integer.
    Signed = 5,
    /// As the float of 16 or 32 bits that they are.
    Float = 7,
    /// Like `Unorm`, but the first three channels are then made linear.
    Srgb = 9,
}

/// One arrangement of channels that the hardware has.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// How many channels there are.
    pub channels: u32,
    /// The size of each.
    pub channel_bytes: u32,
    /// Its number on gfx9.
    pub gfx9: u32,
    /// Its numbers on gfx10, and on later generations. See [`Layout::unified`].
    unified: [u32; 2],
}

impl Layout {
    /// From gfx10 on there is one number for a layout and a [`Number`]. This is the one for `Unsigned`, and the others
    /// lie around it in the same order, but with no gap before `Float`.
    pub fn unified(self, generation: u8) -> u32 {
        self.unified[usize::from(generation > 10)]
    }

    /// The one for `Srgb`.
    pub fn unified_srgb(self, generation: u8) -> Option<u32> {
        (self.channel_bytes == 1)
            .then(|| self.channels.ilog2() + if generation > 10 { 64 } else { 128 })
    }
}

/// All whose channels are equal.
pub const LAYOUTS: [Layout; 9] = {
    const fn layout(channels: u32, channel_bytes: u32, gfx9: u32, unified: [u32; 2]) -> Layout {
        Layout { channels, channel_bytes, gfx9, unified }
    }
    [
        layout(1, 1, 1, [5, 5]),
        layout(1, 2, 2, [11, 11]),
        layout(2, 1, 3, [18, 18]),
        layout(1, 4, 4, [20, 20]),
        layout(2, 2, 5, [27, 27]),
        layout(4, 1, 10, [60, 46]),
        layout(2, 4, 11, [62, 48]),
        layout(4, 2, 12, [69, 55]),
        layout(4, 4, 14, [75, 61]),
    ]
};

/// What a texel is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    /// 1, 2 or 4.
    pub channels: u32,
    /// 1, 2 or 4.
    pub channel_bytes: u32,
    /// What a channel means.
    pub number: Number,
}

impl TexelFormat {
    /// The size of a texel.
    pub const fn bytes(self) -> usize {
        self.channels as usize * self.channel_bytes as usize
    }

    /// Whether GPUs have such a format.
    pub fn exists(self) -> bool {
        self.layout().is_some()
    }

    fn layout(self) -> Option<Layout> {
        let suits = match self.number {
            Number::Unorm | Number::Snorm => self.channel_bytes < 4,
            Number::Unsigned | Number::Signed => true,
            Number::Float => self.channel_bytes > 1,
            Number::Srgb => self.channel_bytes == 1,
        };
        LAYOUTS.into_iter().find(|layout| {
            suits && (layout.channels, layout.channel_bytes) == (self.channels, self.channel_bytes)
        })
    }

    /// The channels' type and order as HSA numbers them, which device code reads from beside the descriptor.
    pub fn hsa_numbers(self) -> [u32; 2] {
        let first = match self.number {
            Number::Snorm => 0,
            Number::Unorm | Number::Srgb => 2,
            Number::Signed => 8,
            Number::Unsigned => 11,
            Number::Float => 13,
        };
        let order = match self.channels {
            1 => 1,
            2 => 3,
            _ if self.number == Number::Srgb => 14,
            _ => 8,
        };
        [first + self.channel_bytes.ilog2(), order]
    }
}

/// The axes of an image, by the hardware's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    /// One axis, which is only ever indexed.
    Buffer = 0,
    /// One axis.
    Line = 8,
    /// Two axes.
    Plane = 9,
    /// Three axes.
    Volume = 10,
    /// Layers with one axis.
    Lines = 12,
    /// Layers with two axes.
    Planes = 13,
}

/// Memory that is seen as texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// The first texel's address for kernels.
    pub address: u64,
    /// What a texel is.
    pub format: TexelFormat,
    /// Which axes there are.
    pub kind: ImageKind,
    /// The width, the height, and the depth or the number of layers. What it lacks is 1.
    pub size: [usize; 3],
    /// Bytes from one row to the next. Slices follow each other with no gap.
    pub row_pitch: usize,
    /// How many levels of detail there are. See [`level`](Self::level).
    pub levels: u32,
}

impl Image {
    /// One level of detail, as an image of its own. Each is half the size of the last, and has its closest pitch.
    ///
    /// Where a level starts is a sum with a closed form, so that an instruction can find it without a loop. That leaves
    /// gaps. The level past the last starts where the image ends.
    pub fn level(&self, level: u32) -> Self {
        let [width, height, depth] = self.size;
        let halved = |extent: usize| (extent >> level).max(1);
        let rows_before = (2 * (height - (height >> level)) + level as usize) * depth;
        Self {
            address: self.address + (rows_before * self.row_pitch) as u64,
            size: [
                halved(width),
                halved(height),
                if self.kind == ImageKind::Volume { halved(depth) } else { depth },
            ],
            row_pitch: (halved(width) * self.format.bytes()).next_multiple_of(IMAGE_ALIGN),
            levels: 1,
            ..*self
        }
    }

    /// The descriptor for a GPU of this generation, followed by the words that only device code reads.
    pub fn descriptor(&self, generation: u8) -> Option<[u32; 12]> {
        use fields::*;
        let (layout, number) = (self.format.layout()?, self.format.number as u32);
        let unified = match self.format.number {
            Number::Srgb => layout.unified_srgb(generation)?,
            _ => layout.unified(generation) + number.min(6) - Number::Unsigned as u32,
        };
        let ([width, height, depth], pitch) = (
            self.size.map(|extent| extent as u32 - 1),
            (self.row_pitch / self.format.bytes()) as u32 - 1,
        );
        let (mut words, fields) = ([0; 12], Fields::of(generation));
        let mut set = |field: Field, value: u32| field.set(&mut words, value);
        for (channel, field) in (0..).zip(SELECT) {
            set(field, if channel < layout.channels { 4 + channel } else { (channel == 3).into() });
        }
        if self.kind == ImageKind::Buffer {
            set(BUFFER_ADDRESS[0], self.address as u32);
            set(BUFFER_ADDRESS[1], (self.address >> 32) as u32);
            set(BUFFER_STRIDE, self.format.bytes() as u32);
            set(BUFFER_RECORDS, width + 1);
            match generation {
                _ if self.format.number == Number::Srgb => return None,
                9 => GFX9_BUFFER_FORMAT
                    .into_iter()
                    .zip([layout.gfx9, number])
                    .for_each(|(field, value)| set(field, value)),
                10..=12 => set(fields.buffer_format, unified),
                _ => return None,
            }
        } else {
            set(ADDRESS[0], (self.address >> 8) as u32);
            set(ADDRESS[1], (self.address >> 40) as u32);
            set(fields.height, height);
            set(fields.last_level, self.levels - 1);
            set(TYPE, self.kind as u32);
            let has_slices = !matches!(self.kind, ImageKind::Line | ImageKind::Plane);
            let rest = match generation {
                9 => [
                    (GFX9_FORMAT[0], layout.gfx9),
                    (GFX9_FORMAT[1], number),
                    (GFX9_WIDTH, width),
                    (GFX9_PITCH, pitch),
                ],
                10..=12 => [
                    (fields.format, unified),
                    (fields.width[0], width),
                    (fields.width[1], width >> 2),
                    (fields.pitch, if has_slices { 0 } else { pitch }),
                ],
                _ => return None,
            };
            rest.into_iter()
                .chain([(fields.depth, depth)])
                .for_each(|(field, value)| set(field, value));
        }
        let [channel_type, order] = self.format.hsa_numbers();
        words[8..11].copy_from_slice(&[channel_type, order, width + 1]);
        Some(words)
    }
}

/// What a coordinate outside an image reads, by the hardware's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    /// The image repeats.
    Wrap = 0,
    /// It repeats, every other time backwards.
    Mirror = 1,
    /// The nearest texel.
    #[default]
    Clamp = 2,
    /// Zero.
    Border = 6,
}

/// How values between texels, or between levels, are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    /// From the nearest.
    #[default]
    Nearest,
    /// From the neighbours, by their distances.
    Linear,
}

/// How an image is read at coordinates that are floats.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler {
    /// Whether coordinates run from 0 to 1 and not to the size. Only then can an image repeat.
    pub is_normalised: bool,
    /// For each axis.
    pub address_modes: [AddressMode; 3],
    /// Between texels.
    pub filter: Filter,
    /// Between levels.
    pub level_filter: Filter,
    /// What is added to the level of detail.
    pub level_bias: f32,
    /// The least and the greatest level that is used.
    pub level_limits: [f32; 2],
}

impl Sampler {
    /// The descriptor for an image with this many levels, on a GPU of this generation.
    pub fn descriptor(&self, levels: u32, generation: u8) -> [u32; 4] {
        use fields::*;
        let (mut words, fields) = ([0; 4], Fields::of(generation));
        for (field, mode) in ADDRESS_MODE.into_iter().zip(self.address_modes) {
            let repeats = matches!(mode, AddressMode::Wrap | AddressMode::Mirror);
            field.set(
                &mut words,
                if repeats && !self.is_normalised { AddressMode::Clamp } else { mode } as u32,
            );
        }
        UNNORMALISED.set(&mut words, (!self.is_normalised).into());
        IS_LINEAR.into_iter().for_each(|field| field.set(&mut words, self.filter as u32));
        if levels > 1 {
            let fixed = |level: f32, least: f32| (level.clamp(least, 15.0) * 256.0) as i32 as u32;
            fields.level_limits[0].set(&mut words, fixed(self.level_limits[0], 0.0));
            fields.level_limits[1].set(&mut words, fixed(self.level_limits[1], 0.0));
            LEVEL_BIAS.set(&mut words, fixed(self.level_bias, -16.0));
            LEVEL_FILTER.set(&mut words, 1 + self.level_filter as u32);
        }
        words
    }
}
