//! Copies and fills. Each handler serves a blocking export and an asynchronous one.

mod arrays;
mod described;
mod fills;

use std::marker::PhantomData;

use hip_api::{AllocationKind, Device, Extent, Operation, OperationView, Place, Stream};

pub use self::arrays::*;
pub use self::described::*;
pub use self::fills::*;
use crate::arrays::ArrayObject;
use crate::devices::Ordinal;
use crate::memory::find;
use crate::params::{Address, by_value, require};
use crate::pointers::is_synchronous;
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

impl<F: Form> Form for &F {
    const BLOCKS: bool = F::BLOCKS;

    fn stream(&self) -> &Stream {
        F::stream(self)
    }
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
    const HOST_TO_DEVICE: u32 = 1;
    const DEVICE_TO_HOST: u32 = 2;
    const DEVICE_TO_DEVICE: u32 = 3;
    const DEFAULT: u32 = 4;
    const WITHOUT_COMPUTE_UNITS: u32 = 1024;

    const ANY: Self = Self(Self::DEFAULT);

    /// The direction that says what these addresses are.
    fn between(to: u64, from: u64) -> Self {
        let on_device =
            |address| u32::from(find(Address(address)).is_ok_and(|found| !found.is_host_visible()));
        Self(2 * on_device(from) + on_device(to))
    }

    /// Refuses a copy that is said to be between devices, if only one end is known memory.
    pub(crate) fn check(self, to: Address, from: Address) -> Result {
        require(self.0 != Self::DEVICE_TO_DEVICE || find(to).is_ok() == find(from).is_ok())
    }

    /// Refuses a direction that cannot end in a variable.
    pub(crate) fn to_device(self) -> Result<Self> {
        self.other_than(Self::DEVICE_TO_HOST)
    }

    /// Refuses a direction that cannot start in one.
    pub(crate) fn out_of_device(self) -> Result<Self> {
        self.other_than(Self::HOST_TO_DEVICE)
    }

    fn other_than(self, wrong: u32) -> Result<Self> {
        if [Self::HOST_TO_HOST, wrong].contains(&self.0) {
            Err(Status::InvalidMemcpyDirection)
        } else {
            Ok(self)
        }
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
#[derive(Clone, Copy, Default)]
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

/// Moves a place along each axis. One that leaves its allocation lands where no copy is allowed.
fn offset(place: Place, [x, y, z]: [usize; 3]) -> Result<Place> {
    let steps = [x, y.saturating_mul(place.row_pitch), z.saturating_mul(place.slice_pitch)];
    let start = Address(place.address).non_null()?.0;
    let address = steps.iter().fold(start, |at, &step| at.saturating_add(step as u64));
    // Mappings that follow each other are one memory, and the copy itself checks for gaps.
    let home = find(Address(start)).ok().filter(|home| home.kind != AllocationKind::Mapped);
    let stays = home.is_none_or(|home| home.range().contains(&address));
    Ok(Place { address: if stays { address } else { u64::MAX }, ..place })
}

#[inline]
fn submit<F: Form>(operation: Operation, form: F) -> Result {
    let stream = form.stream();
    if !F::BLOCKS {
        // SAFETY: the program keeps the memory valid for as long as HIP asks, which is what this asks.
        return Ok(unsafe { stream.enqueue(operation) }?);
    }
    let always_waits = matches!(operation.view(), OperationView::Copy { to, .. } | OperationView::Fill { to, .. } if is_synchronous(to.address));
    // SAFETY: likewise.
    unsafe { stream.run(operation) }?;
    if always_waits { Ok(stream.synchronize_alone()?) } else { Ok(()) }
}

/// One end of a copy.
pub(crate) enum End {
    Memory(Place),
    /// The byte, the row and the slice where it starts.
    Array([usize; 3], Ref<ArrayObject>),
}

impl End {
    #[inline]
    fn place(&self, extent: Extent) -> Result<Place> {
        match self {
            Self::Memory(place) => Ok(*place),
            Self::Array(position, array) => Ok(array.place(*position, extent)?),
        }
    }

    fn texel_bytes(&self) -> Option<usize> {
        if let Self::Array(_, array) = self { Some(array.texel_bytes()) } else { None }
    }
}

/// Any copy, however C spells it.
pub(crate) struct Transfer {
    to: End,
    from: End,
    extent: Extent,
    direction: Direction,
}

impl Transfer {
    #[inline]
    pub fn operation(&self, device: &Device) -> Result<Operation> {
        let Direction(direction) = self.direction;
        if direction > Direction::DEFAULT && direction != Direction::WITHOUT_COMPUTE_UNITS {
            return Err(Status::InvalidMemcpyDirection);
        }
        let copy = Operation::copy(
            device,
            self.to.place(self.extent)?,
            self.from.place(self.extent)?,
            self.extent,
        )?;
        let names_device = !matches!(direction, Direction::HOST_TO_HOST | Direction::DEFAULT);
        require(!(names_device && copy.copies_only_pageable_memory())).map(|()| copy)
    }

    #[inline]
    fn submit<F: Form>(self, form: F) -> Result {
        let (device, runtime) = (form.stream().device(), &Process::get()?.runtime);
        let copy = self.operation(device)?;
        if F::BLOCKS && runtime.devices().len() > 1 {
            // A blocking copy also follows the null stream of any other device whose memory it touches.
            let ends = [&self.to, &self.from]
                .into_iter()
                .filter_map(|end| runtime.find_allocation(end.place(self.extent).ok()?.address));
            for end in ends.filter(|end| end.device != device.ordinal() && !end.is_host_visible()) {
                runtime.device(end.device)?.null_stream().synchronize()?;
            }
        }
        submit(copy, form)
    }
}

fn copy(to: Place, from: Place, extent: Extent, direction: Direction, form: impl Form) -> Result {
    Transfer { to: End::Memory(to), from: End::Memory(from), extent, direction }.submit(form)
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

/// For the calls whose names say that a device has at least one end.
pub fn undirected<F: Form>(to: Address, from: Address, size: usize, form: F) -> Result {
    linear(to, from, size, Direction(Direction::DEVICE_TO_DEVICE), form)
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
    require(to_pitch.max(from_pitch) < MAX_PITCH)?;
    if width > to_pitch.min(from_pitch) && height != 0 {
        return Err(Status::InvalidPitchValue);
    }
    let (to, from) = (Place::pitched(to.0, to_pitch), Place::pitched(from.0, from_pitch));
    copy(to, from, Extent { width, height, depth: 1 }, direction, form)
}

pub fn to_symbol<F: Form>(
    symbol: Ref<Variable>,
    from: Address,
    size: usize,
    offset: usize,
    direction: Direction,
    form: F,
) -> Result {
    linear(
        symbol.part(form.stream().device(), size, offset)?,
        from,
        size,
        direction.to_device()?,
        form,
    )
}

pub fn from_symbol<F: Form>(
    to: Address,
    symbol: Ref<Variable>,
    size: usize,
    offset: usize,
    direction: Direction,
    form: F,
) -> Result {
    linear(
        to,
        symbol.part(form.stream().device(), size, offset)?,
        size,
        direction.out_of_device()?,
        form,
    )
}
