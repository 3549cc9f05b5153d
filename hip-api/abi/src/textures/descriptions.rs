//! The structs that describe a texture, in the runtime's style and in the driver's.

use hip_api::{AddressMode, Filter, Image, ImageKind, Number, Sampler, TexelFormat, Texture};

use crate::arrays::{ArrayObject, ChannelFormat, DriverFormat, Mipmap};
use crate::devices::Context;
use crate::params::require;
use crate::registry::{Handle, Handled};
use crate::status::{Result, Status};

pub(super) const ARRAY: u32 = 0;
pub(super) const MIPMAP: u32 = 1;
pub(super) const LINEAR: u32 = 2;
pub(super) const PITCHED: u32 = 3;

pub(super) const READ_AS_INTEGER: u32 = 1;
pub(super) const NORMALISED_COORDINATES: u32 = 2;
pub(super) const SRGB: u32 = 0x10;

/// `hipResourceDesc`, with its union flattened: an array has only an `object`, and linear memory only the first size.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Resource {
    pub(super) kind: u32,
    pub(super) object: u64,
    pub(super) format: ChannelFormat,
    /// Bytes; or the width, the height and the pitch.
    pub(super) sizes: [usize; 3],
}

/// `HIP_RESOURCE_DESC`.
#[derive(Default)]
#[repr(C)]
pub struct DriverResource {
    kind: u32,
    object: u64,
    format: DriverFormat,
    sizes: [usize; 3],
    reserved: [u32; 22],
    flags: u32,
}

impl TryFrom<DriverResource> for Resource {
    type Error = Status;

    fn try_from(
        DriverResource { kind, object, format, sizes, .. }: DriverResource,
    ) -> Result<Self> {
        let format = if matches!(kind, LINEAR | PITCHED) {
            ChannelFormat::new(format.texels()?)
        } else {
            ChannelFormat::default()
        };
        Ok(Self { kind, object, format, sizes })
    }
}

impl From<Resource> for DriverResource {
    fn from(Resource { kind, object, format, sizes }: Resource) -> Self {
        Self {
            kind,
            object,
            format: format.texels().map(DriverFormat::new).unwrap_or_default(),
            sizes,
            ..Self::default()
        }
    }
}

impl Resource {
    pub(super) fn array(&self) -> Option<Handle> {
        (self.kind == ARRAY).then_some(self.object)
    }

    pub(super) fn texture(&self, reading: &Reading, view: Option<&View>) -> Result<Texture> {
        let array = match self.kind {
            ARRAY => (**ArrayObject::registry().get(self.object)?).clone(),
            MIPMAP => require(reading.is_normalised != 0)
                .and(Mipmap::registry().get(self.object))?
                .array
                .clone(),
            LINEAR | PITCHED if view.is_none() => return self.over_memory(reading),
            _ => return Err(Status::InvalidValue),
        };
        let format = view.map_or(Ok(None), View::format)?.unwrap_or(array.image().format);
        Ok(Texture::reading_as(&array, reading.format(format), &reading.sampler()?)?)
    }

    fn over_memory(&self, reading: &Reading) -> Result<Texture> {
        let (format, [first, height, row_pitch]) =
            (reading.format(self.format.texels()?), self.sizes);
        let (kind, size) = match self.kind {
            LINEAR => (ImageKind::Buffer, [first / format.bytes(), 1, 1]),
            _ => (ImageKind::Plane, [first, height, 1]),
        };
        let image = Image { address: self.object, format, kind, size, row_pitch, levels: 1 };
        Texture::over(Context::current()?, &image, &reading.sampler()?).map_err(|error| match error
            .into()
        {
            Status::InvalidPitchValue => Status::InvalidValue,
            other => other,
        })
    }
}

/// What both styles have to say about levels of detail.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Detail {
    /// It only refines gradients' footprints, and is ignored.
    pub max_anisotropy: u32,
    pub filter: u32,
    pub bias: f32,
    pub limits: [f32; 2],
}

/// `hipTextureDesc`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Reading {
    pub(super) address_modes: [u32; 3],
    pub(super) filter: u32,
    pub(super) as_float: u32,
    pub(super) is_srgb: u32,
    /// As on AMD's GPUs, the border is zero whatever this says.
    pub(super) border: [f32; 4],
    pub(super) is_normalised: u32,
    pub(super) detail: Detail,
}

/// `HIP_TEXTURE_DESC`.
#[repr(C)]
pub struct DriverReading {
    address_modes: [u32; 3],
    filter: u32,
    flags: u32,
    detail: Detail,
    border: [f32; 4],
    reserved: [u32; 12],
}

impl From<DriverReading> for Reading {
    fn from(
        DriverReading { address_modes, filter, flags, detail, border, .. }: DriverReading,
    ) -> Self {
        let [as_integer, is_normalised, is_srgb] = [READ_AS_INTEGER, NORMALISED_COORDINATES, SRGB]
            .map(|flag| u32::from(flags & flag != 0));
        Self {
            address_modes,
            filter,
            as_float: 1 - as_integer,
            is_srgb,
            border,
            is_normalised,
            detail,
        }
    }
}

impl From<Reading> for DriverReading {
    fn from(reading @ Reading { address_modes, filter, border, detail, .. }: Reading) -> Self {
        Self { address_modes, filter, flags: reading.flags(), detail, border, reserved: [0; _] }
    }
}

impl Reading {
    pub(super) fn flags(&self) -> u32 {
        let flags = [
            (self.as_float == 0, READ_AS_INTEGER),
            (self.is_normalised != 0, NORMALISED_COORDINATES),
            (self.is_srgb != 0, SRGB),
        ];
        flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).sum()
    }

    /// This is the one place where integers become floats from 0 to 1. Those of 32 bits never do.
    fn format(&self, stored: TexelFormat) -> TexelFormat {
        let number = match stored.number {
            _ if self.as_float == 0 || stored.channel_bytes == 4 => stored.number,
            Number::Unsigned
                if self.is_srgb != 0 && (stored.channels, stored.channel_bytes) == (4, 1) =>
            {
                Number::Srgb
            }
            Number::Unsigned => Number::Unorm,
            Number::Signed => Number::Snorm,
            other => other,
        };
        TexelFormat { number, ..stored }
    }

    fn sampler(&self) -> Result<Sampler> {
        use AddressMode::{Border, Clamp, Mirror, Wrap};
        let mode = |axis: usize| {
            [Wrap, Clamp, Mirror, Border].get(self.address_modes[axis] as usize).copied()
        };
        let filter = |number: u32| [Filter::Nearest, Filter::Linear].get(number as usize).copied();
        Ok(Sampler {
            is_normalised: self.is_normalised != 0,
            // Programs leave what their image has no use for unset.
            address_modes: [0, 1, 2].map(|axis| mode(axis).unwrap_or_default()),
            filter: filter(self.filter).ok_or(Status::InvalidValue)?,
            level_filter: filter(self.detail.filter).unwrap_or_default(),
            level_bias: self.detail.bias,
            // As in AMD's runtime, a limit of 0 is none.
            level_limits: [
                self.detail.limits[0],
                if self.detail.limits[1] == 0.0 { f32::MAX } else { self.detail.limits[1] },
            ],
        })
    }
}

/// `hipResourceViewDesc`, and the start of `HIP_RESOURCE_VIEW_DESC`. As in AMD's runtime, only the format counts.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct View {
    format: u32,
    size: [usize; 3],
    levels: [u32; 2],
    layers: [u32; 2],
}

impl View {
    /// Each comes with one, two and four channels. The compressed formats follow.
    const FORMATS: [(Number, u32); 8] = {
        use Number::{Float, Signed, Unsigned};
        [
            (Unsigned, 1),
            (Signed, 1),
            (Unsigned, 2),
            (Signed, 2),
            (Unsigned, 4),
            (Signed, 4),
            (Float, 2),
            (Float, 4),
        ]
    };

    pub(super) fn of(format: TexelFormat) -> Self {
        let index = Self::FORMATS
            .iter()
            .take_while(|&&row| row != (format.number, format.channel_bytes))
            .count();
        Self { format: 1 + 3 * index as u32 + format.channels.ilog2(), ..Self::default() }
    }

    fn format(&self) -> Result<Option<TexelFormat>> {
        let Some(index) = self.format.checked_sub(1) else { return Ok(None) };
        let &(number, channel_bytes) =
            Self::FORMATS.get(index as usize / 3).ok_or(Status::NotSupported)?;
        Ok(Some(TexelFormat { channels: 1 << (index % 3), channel_bytes, number }))
    }
}
