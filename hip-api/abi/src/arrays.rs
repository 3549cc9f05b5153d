//! Arrays, and the formats of their texels.
//!
//! Programs read the fields of a `hipMipmappedArray`, and in HIP 5 of a `hipArray`. So their handles are addresses.

use std::ops::Deref;

use amd_common::image::MAX_BUFFER_TEXELS;
use hip_api::{Array, ImageKind, Number, TexelFormat};
use parking_lot::Mutex;

use crate::copies::Extent3;
use crate::devices::{AnyDevice, Context};
use crate::params::{In, Out, Uncaptured, require};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::shim::Plain;
use crate::status::{Result, Status};

const LAYERED: u32 = 1;
pub(crate) const SURFACE: u32 = 2;
const GATHER: u32 = 8;

/// `hipChannelFormatDesc`: the bits of each of four channels, then their kind.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ChannelFormat([i32; 4], i32);

/// By `hipChannelFormatKind`.
const KINDS: [Number; 3] = [Number::Signed, Number::Unsigned, Number::Float];

impl ChannelFormat {
    pub(crate) fn new(format: TexelFormat) -> Self {
        let bits = [0, 1, 2, 3].map(|channel| {
            if channel < format.channels { 8 * format.channel_bytes as i32 } else { 0 }
        });
        Self(bits, KINDS.iter().take_while(|&&kind| kind != format.number).count() as i32)
    }

    pub(crate) fn texels(self) -> Result<TexelFormat> {
        let number = *KINDS.get(self.1 as usize).ok_or(Status::InvalidValue)?;
        let channels = self.0.iter().take_while(|&&bits| bits != 0).count() as u32;
        let format = TexelFormat { channels, channel_bytes: self.0[0] as u32 / 8, number };
        require(format.exists() && Self::new(format).0 == self.0).map(|()| format)
    }
}

pub fn channel_format(x: i32, y: i32, z: i32, w: i32, kind: i32) -> Plain<ChannelFormat> {
    Plain(ChannelFormat([x, y, z, w], kind))
}

/// A `hipArray_Format`, and a number of channels.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DriverFormat {
    pub(crate) code: u32,
    pub(crate) channels: u32,
}

impl DriverFormat {
    const CODES: [(u32, Number, u32); 8] = {
        use Number::{Float, Signed, Unsigned};
        [
            (1, Unsigned, 1),
            (2, Unsigned, 2),
            (3, Unsigned, 4),
            (8, Signed, 1),
            (9, Signed, 2),
            (10, Signed, 4),
            (16, Float, 2),
            (32, Float, 4),
        ]
    };

    pub(crate) fn new(TexelFormat { channels, channel_bytes, number }: TexelFormat) -> Self {
        let found = Self::CODES.into_iter().find(|row| (row.1, row.2) == (number, channel_bytes));
        Self { code: found.map_or(0, |row| row.0), channels }
    }

    pub(crate) fn texels(self) -> Result<TexelFormat> {
        let (_, number, channel_bytes) =
            Self::CODES.into_iter().find(|row| row.0 == self.code).ok_or(Status::InvalidValue)?;
        Some(TexelFormat { channels: self.channels, channel_bytes, number })
            .filter(|format| format.exists())
            .ok_or(Status::InvalidValue)
    }
}

/// `HIP_ARRAY_DESCRIPTOR`.
#[repr(C)]
pub struct Described2D {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) format: DriverFormat,
}

/// `HIP_ARRAY3D_DESCRIPTOR`. An axis that the array lacks has size 0.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Described {
    extent: Extent3,
    format: DriverFormat,
    pub(crate) flags: u32,
}

impl Described {
    fn of(format: ChannelFormat, extent: Extent3, flags: u32) -> Result<Self> {
        Ok(Self { extent, format: DriverFormat::new(format.texels()?), flags })
    }

    fn allocate(&self, levels: u32) -> Result<Array> {
        let Extent3 { width, height, depth } = self.extent;
        let kind = match (height, depth, self.flags & LAYERED) {
            (0, 0, 0) => ImageKind::Line,
            (_, 0, 0) => ImageKind::Plane,
            (1.., _, 0) => ImageKind::Volume,
            (0, 1.., 1..) => ImageKind::Lines,
            (_, 1.., 1..) => ImageKind::Planes,
            _ => return Err(Status::InvalidValue),
        };
        require(
            self.flags & !(LAYERED | SURFACE | GATHER) == 0
                && (self.flags & GATHER == 0 || kind == ImageKind::Plane),
        )?;
        Ok(Array::with_levels(
            Context::current()?,
            self.format.texels()?,
            kind,
            [width, height.max(1), depth.max(1)],
            levels,
        )?)
    }

    /// The struct that programs see. Both kinds have the same start, and `rest` is what follows the size.
    fn visible(&self, array: &Array, rest: [u32; 5]) -> Box<Visible> {
        let Extent3 { width, height, depth } = self.extent;
        let (data, format) = (array.image().address, ChannelFormat::new(array.image().format));
        Box::new(Visible {
            data,
            format,
            kind: self.flags,
            size: [width, height, depth].map(|size| size as u32),
            rest,
        })
    }
}

#[repr(C)]
struct Visible {
    data: u64,
    format: ChannelFormat,
    kind: u32,
    size: [u32; 3],
    rest: [u32; 5],
}

impl Visible {
    fn handle(&self) -> Handle {
        std::ptr::from_ref(self).expose_provenance() as Handle
    }
}

pub struct ArrayObject {
    array: Array,
    pub(crate) described: Described,
    _visible: Box<Visible>,
}

handled!(ArrayObject, InvalidValue);

impl ArrayObject {
    fn add(array: Array, described: Described) -> Handle {
        let visible = described.visible(
            &array,
            [described.format.code, described.format.channels, 0, 0, described.flags],
        );
        let handle = visible.handle();
        Self::registry().add_as(handle, Self { array, described, _visible: visible });
        handle
    }

    pub(crate) fn find(handle: Handle) -> Result<Ref<Self>> {
        Self::registry().get(handle).map_err(|_| Status::InvalidHandle)
    }

    pub(crate) fn texel_bytes(&self) -> usize {
        self.image().format.bytes()
    }
}

impl Deref for ArrayObject {
    type Target = Array;

    fn deref(&self) -> &Array {
        &self.array
    }
}

pub fn create_3d(out: Out<Handle>, In(described): In<Described>, _: Uncaptured) -> Result {
    out.give(ArrayObject::add(described.allocate(1)?, described))
}

pub fn create_2d(
    out: Out<Handle>,
    In(Described2D { width, height, format }): In<Described2D>,
    call: Uncaptured,
) -> Result {
    create_3d(
        out,
        In(Described { extent: Extent3 { width, height, depth: 0 }, format, flags: 0 }),
        call,
    )
}

pub fn allocate_3d(
    out: Out<Handle>,
    In(format): In<ChannelFormat>,
    extent: Extent3,
    flags: u32,
    call: Uncaptured,
) -> Result {
    create_3d(out, In(Described::of(format, extent, flags)?), call)
}

pub fn allocate_2d(
    out: Out<Handle>,
    format: In<ChannelFormat>,
    width: usize,
    height: usize,
    flags: u32,
    call: Uncaptured,
) -> Result {
    allocate_3d(out, format, Extent3 { width, height, depth: 0 }, flags, call)
}

pub fn free(handle: Handle, _: Uncaptured) -> Result {
    require(handle != 0)?;
    // A texture may keep the memory, but the call waits all the same.
    Ok(ArrayObject::registry()
        .remove(handle)
        .map_err(|_| Status::ContextIsDestroyed)?
        .device()
        .drain()?)
}

pub fn describe_3d(out: Option<Out<Described>>, array: Handle) -> Result {
    let array = ArrayObject::find(array)?;
    out.ok_or(Status::InvalidValue)?.give(array.described)
}

pub fn describe_2d(out: Option<Out<Described2D>>, array: Handle) -> Result {
    let Described { extent: Extent3 { width, height, .. }, format, .. } =
        ArrayObject::find(array)?.described;
    out.ok_or(Status::InvalidValue)?.give(Described2D { width, height, format })
}

pub fn info(
    format: Option<Out<ChannelFormat>>,
    extent: Option<Out<Extent3>>,
    flags: Option<Out<u32>>,
    array: Handle,
) -> Result {
    let array = ArrayObject::find(array)?;
    Out::offer(format, ChannelFormat::new(array.image().format));
    Out::offer(extent, array.described.extent);
    Out::offer(flags, array.described.flags);
    Ok(())
}

pub fn format(out: Out<ChannelFormat>, array: Handle) -> Result {
    info(Some(out), None, None, array)
}

pub fn max_linear_width(out: Out<usize>, In(format): In<ChannelFormat>, _: AnyDevice) -> Result {
    format.texels().and_then(|_| out.give(MAX_BUFFER_TEXELS))
}

/// An array with levels of detail.
pub struct Mipmap {
    pub(crate) array: Array,
    described: Described,
    /// The handle of each level that was asked for, or 0.
    levels: Mutex<Vec<Handle>>,
    _visible: Box<Visible>,
}

handled!(Mipmap, InvalidValue);

impl Drop for Mipmap {
    fn drop(&mut self) {
        let is_ours = |level: &ArrayObject, number| {
            self.array.level(number).is_ok_and(|ours| ours.image() == level.image())
        };
        for (number, &handle) in (0..).zip(&*self.levels.lock()) {
            // The program may have freed a level, whose handle may then have become another array's.
            if ArrayObject::find(handle).is_ok_and(|level| is_ours(&level, number)) {
                let _ = ArrayObject::registry().remove(handle);
            }
        }
    }
}

pub fn create_mipmap(
    out: Out<Handle>,
    In(described): In<Described>,
    levels: u32,
    _: Uncaptured,
) -> Result {
    let (array, DriverFormat { code, channels }) = (described.allocate(levels)?, described.format);
    let visible = described.visible(&array, [0, levels - 1, described.flags, code, channels]);
    let handle = visible.handle();
    Mipmap::registry().add_as(
        handle,
        Mipmap { array, described, levels: vec![0; levels as usize].into(), _visible: visible },
    );
    out.give(handle)
}

pub fn allocate_mipmap(
    out: Out<Handle>,
    In(format): In<ChannelFormat>,
    extent: Extent3,
    levels: u32,
    flags: u32,
    call: Uncaptured,
) -> Result {
    create_mipmap(out, In(Described::of(format, extent, flags)?), levels, call)
}

pub fn free_mipmap(handle: Handle, _: Uncaptured) -> Result {
    Ok(Mipmap::registry().remove(handle)?.array.device().drain()?)
}

pub fn level(out: Out<Handle>, mipmap: Handle, number: u32) -> Result {
    let mipmap = Mipmap::registry().get(mipmap).map_err(|_| Status::InvalidHandle)?;
    let (level, whole) = (mipmap.array.level(number)?, mipmap.described.extent);
    let handle = &mut mipmap.levels.lock()[number as usize];
    if !ArrayObject::find(*handle).is_ok_and(|known| known.image() == level.image()) {
        let [width, height, depth] = level.image().size;
        let extent =
            Extent3 { width, height: height.min(whole.height), depth: depth.min(whole.depth) };
        *handle = ArrayObject::add(level, Described { extent, ..mipmap.described });
    }
    out.give(*handle)
}
