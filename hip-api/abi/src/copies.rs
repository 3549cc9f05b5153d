//! Copies and fills. Each handler serves a blocking export and an asynchronous one.

use std::marker::PhantomData;

use hip_api::{Device, Extent, Operation, Pattern, Place, Stream};

use crate::devices::Ordinal;
use crate::params::{Address, In, Out, by_value, require};
use crate::pointers::MemoryType;
use crate::process::Process;
use crate::registration::Variable;
use crate::registry::{Handle, Ref};
use crate::shim::{Call, Param};
use crate::status::{Result, Status};
use crate::streams::{self, StreamArg};

/// The last parameter of a copy or fill: which stream takes it, and whether the call blocks.
pub trait Form {
    const BLOCKS: bool;

    fn stream(&self) -> &Stream;
}

/// A [`Form`] that takes the C argument `C`.
pub struct OnStream<C, const BLOCKS: bool>(StreamArg, PhantomData<C>);

/// A blocking call on the default stream.
pub type Blocking = OnStream<(), true>;
/// A blocking call on a given stream.
pub type BlockingOn = OnStream<Handle, true>;
/// An asynchronous call on a given stream.
pub type Async = OnStream<Handle, false>;

impl<C, const BLOCKS: bool> Form for OnStream<C, BLOCKS> {
    const BLOCKS: bool = BLOCKS;

    fn stream(&self) -> &Stream {
        &self.0
    }
}

impl<const BLOCKS: bool> Param for OnStream<Handle, BLOCKS> {
    type C = Handle;

    unsafe fn from_c(handle: Handle, call: Call) -> Result<Self> {
        Ok(Self(StreamArg::resolve(handle, call)?, PhantomData))
    }
}

impl Param for Blocking {
    type C = ();

    unsafe fn from_c((): (), call: Call) -> Result<Self> {
        Ok(Self(StreamArg::resolve(streams::DEFAULT, call)?, PhantomData))
    }
}

/// `hipMemcpyKind`. The addresses decide the direction, so this only has to be plausible.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Direction(u32);

impl Direction {
    const HOST_TO_HOST: u32 = 0;
    const DEFAULT: u32 = 4;
    const WITHOUT_COMPUTE_UNITS: u32 = 1024;

    const ANY: Self = Self(Self::DEFAULT);

    pub(crate) fn copy(
        self,
        device: &Device,
        to: Place,
        from: Place,
        extent: Extent,
    ) -> Result<Operation> {
        if self.0 > Self::DEFAULT && self.0 != Self::WITHOUT_COMPUTE_UNITS {
            return Err(Status::InvalidMemcpyDirection);
        }
        let copy = Operation::copy(device, to, from, extent)?;
        let names_device = !matches!(self.0, Self::HOST_TO_HOST | Self::DEFAULT);
        require(!(names_device && copy.copies_only_pageable_memory())).map(|()| copy)
    }
}

/// `hipExtent`, and `hipPos` too.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent3 {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) depth: usize,
}

impl From<Extent3> for Extent {
    fn from(Extent3 { width, height, depth }: Extent3) -> Self {
        Self { width, height, depth }
    }
}

/// `hipPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PitchedPointer {
    pub(crate) address: Address,
    pub(crate) pitch: usize,
    pub(crate) width: usize,
    pub(crate) height: usize,
}

impl PitchedPointer {
    fn place(self) -> Place {
        let slice_pitch = self.pitch.saturating_mul(self.height);
        Place { address: self.address.0, row_pitch: self.pitch, slice_pitch }
    }
}

by_value!(Direction, Extent3, PitchedPointer);

/// Moves a place along each axis. One that overflows lands where no copy is allowed.
fn offset(place: Place, [x, y, z]: [usize; 3]) -> Result<Place> {
    let steps = [x, y.saturating_mul(place.row_pitch), z.saturating_mul(place.slice_pitch)];
    let start = Address(place.address).non_null()?.0;
    Ok(Place {
        address: steps.iter().fold(start, |at, &step| at.saturating_add(step as u64)),
        ..place
    })
}

fn submit<F: Form>(operation: Operation, form: F) -> Result {
    let stream = form.stream();
    // SAFETY: the program keeps the memory valid for as long as HIP asks, which is what these ask.
    Ok(unsafe { if F::BLOCKS { stream.run(operation) } else { stream.enqueue(operation) } }?)
}

fn copy<F: Form>(to: Place, from: Place, extent: Extent, direction: Direction, form: F) -> Result {
    let (device, runtime) = (form.stream().device(), &Process::get()?.runtime);
    let copy = direction.copy(device, to, from, extent)?;
    if F::BLOCKS && runtime.devices().len() > 1 {
        // A blocking copy also follows the null stream of any other device whose memory it touches.
        let ends = [to, from].into_iter().filter_map(|end| runtime.find_allocation(end.address));
        for end in ends.filter(|end| end.device != device.ordinal() && !end.is_host_visible()) {
            runtime.device(end.device)?.null_stream().synchronize()?;
        }
    }
    submit(copy, form)
}

pub fn linear<F: Form>(
    to: Address,
    from: Address,
    size: usize,
    direction: Direction,
    form: F,
) -> Result {
    copy(Place::linear(to.0), Place::linear(from.0), Extent::linear(size), direction, form)
}

pub fn undirected<F: Form>(to: Address, from: Address, size: usize, form: F) -> Result {
    linear(to, from, size, Direction::ANY, form)
}

pub fn peer<F: Form>(
    to: Address,
    _: Ordinal,
    from: Address,
    _: Ordinal,
    size: usize,
    form: F,
) -> Result {
    undirected(to, from, size, form)
}

#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn pitched<F: Form>(
    to: Address,
    to_pitch: usize,
    from: Address,
    from_pitch: usize,
    width: usize,
    height: usize,
    direction: Direction,
    form: F,
) -> Result {
    let (to, from) = (Place::pitched(to.0, to_pitch), Place::pitched(from.0, from_pitch));
    copy(to, from, Extent { width, height, depth: 1 }, direction, form)
}

/// `hip_Memcpy2D`.
#[repr(C)]
pub struct Described2D {
    from: End2D,
    to: End2D,
    width: usize,
    height: usize,
}

#[repr(C)]
struct End2D {
    x: usize,
    y: usize,
    memory_type: u32,
    host: Address,
    device: Address,
    array: Address,
    pitch: usize,
}

impl End2D {
    fn place(&self, width: usize, call: Call) -> Result<Place> {
        let address = chosen(self.memory_type, self.host, self.device, call)?;
        let pitch = if self.pitch == 0 { width.saturating_add(self.x) } else { self.pitch };
        offset(Place::pitched(address.0, pitch), [self.x, self.y, 0])
    }
}

/// The address that a driver-style description means.
fn chosen(memory_type: u32, host: Address, device: Address, call: Call) -> Result<Address> {
    match MemoryType::from_number(memory_type, call)? {
        MemoryType::Host => Ok(host),
        MemoryType::Array => Err(Status::NotSupported),
        _ => Ok(device),
    }
}

pub fn described_2d<F: Form>(In(described): In<Described2D>, form: F, call: Call) -> Result {
    let Described2D { from, to, width, height } = described;
    let (to, from) = (to.place(width, call)?, from.place(width, call)?);
    copy(to, from, Extent { width, height, depth: 1 }, Direction::ANY, form)
}

/// `HIP_MEMCPY3D`, whose sizes had 32 bits before HIP 6.
#[repr(C)]
struct Driver3D<Size> {
    from: DriverEnd<Size>,
    to: DriverEnd<Size>,
    extent: [Size; 3],
}

#[repr(C)]
struct DriverEnd<Size> {
    position: [Size; 3],
    level: Size,
    memory_type: u32,
    host: Address,
    device: Address,
    array: Address,
    pitch: Size,
    height: Size,
}

impl<Size: Copy + Into<u64>> Driver3D<Size> {
    fn copy(&self, form: impl Form, call: Call) -> Result {
        let size = |size: Size| size.into() as usize;
        let [width, height, depth] = self.extent.map(size);
        let place = |end: &DriverEnd<Size>| {
            let given_or = |given, tight| if size(given) == 0 { tight } else { size(given) };
            let address = chosen(end.memory_type, end.host, end.device, call)?;
            let pointer = PitchedPointer {
                address,
                pitch: given_or(end.pitch, width),
                width,
                height: given_or(end.height, height),
            };
            offset(pointer.place(), end.position.map(size))
        };
        copy(
            place(&self.to)?,
            place(&self.from)?,
            Extent { width, height, depth },
            Direction::ANY,
            form,
        )
    }
}

pub fn driver_3d<F: Form>(described: Out<u8>, form: F, call: Call) -> Result {
    // SAFETY: the C caller passes the layout of its version.
    unsafe {
        match call.major {
            5 => described.cast::<Driver3D<u32>>().get().copy(form, call),
            _ => described.cast::<Driver3D<u64>>().get().copy(form, call),
        }
    }
}

/// `hipMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Described3D {
    from: End3D,
    to: End3D,
    extent: Extent3,
    direction: Direction,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct End3D {
    array: Address,
    position: [usize; 3],
    pointer: PitchedPointer,
}

impl End3D {
    fn place(&self) -> Result<Place> {
        match self.array {
            Address::NULL => offset(self.pointer.place(), self.position),
            _ => Err(Status::NotSupported),
        }
    }
}

impl Described3D {
    pub(crate) fn new(to: Place, from: Place, Extent { width, height, depth }: Extent) -> Self {
        let end = |place: Place| {
            let pitch = place.row_pitch.max(width);
            let pointer = PitchedPointer {
                address: Address(place.address),
                pitch,
                width,
                height: height.max(place.slice_pitch / pitch),
            };
            End3D { array: Address::NULL, position: [0; 3], pointer }
        };
        Self {
            from: end(from),
            to: end(to),
            extent: Extent3 { width, height, depth },
            direction: Direction::ANY,
        }
    }

    pub(crate) fn operation(&self, device: &Device) -> Result<Operation> {
        self.direction.copy(device, self.to.place()?, self.from.place()?, self.extent.into())
    }
}

pub fn described_3d<F: Form>(In(described): In<Described3D>, form: F) -> Result {
    let Described3D { from, to, extent, direction } = described;
    copy(to.place()?, from.place()?, extent.into(), direction, form)
}

pub fn to_symbol<F: Form>(
    symbol: Ref<Variable>,
    from: Address,
    size: usize,
    offset: usize,
    direction: Direction,
    form: F,
) -> Result {
    linear(symbol.part(form.stream().device(), size, offset)?, from, size, direction, form)
}

pub fn from_symbol<F: Form>(
    to: Address,
    symbol: Ref<Variable>,
    size: usize,
    offset: usize,
    direction: Direction,
    form: F,
) -> Result {
    linear(to, symbol.part(form.stream().device(), size, offset)?, size, direction, form)
}

fn fill(to: Place, pattern: Pattern, extent: Extent, form: impl Form) -> Result {
    submit(Operation::fill(form.stream().device(), to, pattern, extent)?, form)
}

/// The value is an `int` in `hipMemset` and a byte in `hipMemsetD8`; only its low byte counts.
pub fn fill_8<F: Form>(to: Address, value: u32, count: usize, form: F) -> Result {
    fill(Place::linear(to.0), Pattern::U8(value as u8), Extent::linear(count), form)
}

pub fn fill_16<F: Form>(to: Address, value: u16, count: usize, form: F) -> Result {
    fill(Place::linear(to.0), Pattern::U16(value), Extent::linear(count.saturating_mul(2)), form)
}

pub fn fill_32<F: Form>(to: Address, value: u32, count: usize, form: F) -> Result {
    fill(Place::linear(to.0), Pattern::U32(value), Extent::linear(count.saturating_mul(4)), form)
}

pub fn fill_2d<F: Form>(
    to: Address,
    pitch: usize,
    value: u32,
    width: usize,
    height: usize,
    form: F,
) -> Result {
    let to = PitchedPointer { address: to, pitch, width, height };
    fill_3d(to, value, Extent3 { width, height, depth: 1 }, form)
}

pub fn fill_3d<F: Form>(to: PitchedPointer, value: u32, extent: Extent3, form: F) -> Result {
    fill(to.place(), Pattern::U8(value as u8), extent.into(), form)
}

/// Fills rows of `count` patterns.
fn fill_rows(to: Place, pattern: Pattern, count: usize, height: usize, form: impl Form) -> Result {
    fill(
        to,
        pattern,
        Extent { width: count.saturating_mul(pattern.size()), height, depth: 1 },
        form,
    )
}

pub fn fill_2d_16<F: Form>(
    to: Address,
    pitch: usize,
    value: u16,
    count: usize,
    height: usize,
    form: F,
) -> Result {
    fill_rows(Place::pitched(to.0, pitch), Pattern::U16(value), count, height, form)
}

pub fn fill_2d_32<F: Form>(
    to: Address,
    pitch: usize,
    value: u32,
    count: usize,
    height: usize,
    form: F,
) -> Result {
    fill_rows(Place::pitched(to.0, pitch), Pattern::U32(value), count, height, form)
}
