//! Copies that C describes by a struct.

use hip_api::{Extent, Place};

use super::{Async, Direction, End, Extent3, Form, PitchedPointer, Transfer, offset};
use crate::arrays::ArrayObject;
use crate::devices::Context;
use crate::params::{Address, In, Out, require};
use crate::pointers::MemoryType;
use crate::registry::{Handle, Handled};
use crate::shim::Call;
use crate::status::{Result, Status};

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
    array: Handle,
    position: [usize; 3],
    pointer: PitchedPointer,
}

impl End3D {
    fn new(place: Place, Extent { width, height, .. }: Extent) -> Self {
        let pitch = place.row_pitch.max(width);
        let height = height.max(place.slice_pitch / pitch.max(1));
        Self {
            array: 0,
            position: [0; 3],
            pointer: PitchedPointer { address: Address(place.address), pitch, width, height },
        }
    }

    fn resolve(&self) -> Result<End> {
        require((self.array == 0) != (self.pointer.address == Address::NULL))?;
        if self.array == 0 {
            if self.pointer.pitch < self.pointer.width {
                return Err(Status::InvalidPitchValue);
            }
            require(self.pointer.pitch < MAX_PITCH || self.pointer.height == 1)?;
            return offset(self.pointer.place(), self.position).map(End::Memory);
        }
        let ([x, y, z], array) = (self.position, ArrayObject::registry().get(self.array)?);
        Ok(End::Array([x.saturating_mul(array.texel_bytes()), y, z], array))
    }
}

/// What devices give as their `memPitch`.
pub(crate) const MAX_PITCH: usize = i32::MAX as usize;

impl Described3D {
    pub(crate) fn new(
        to: Place,
        from: Place,
        extent @ Extent { width, height, depth }: Extent,
    ) -> Self {
        let direction = Direction::between(to.address, from.address);
        Self {
            from: End3D::new(from, extent),
            to: End3D::new(to, extent),
            extent: Extent3 { width, height, depth },
            direction,
        }
    }

    pub(crate) fn linear(to: Address, from: Address, size: usize, direction: Direction) -> Self {
        Self {
            direction,
            ..Self::new(Place::linear(to.0), Place::linear(from.0), Extent::linear(size))
        }
    }

    /// Whether two copies do not state different directions.
    pub(crate) fn agree_on_direction(one: Option<&Self>, other: Option<&Self>) -> bool {
        one.zip(other).is_none_or(|(one, other)| one.direction.0 == other.direction.0)
    }

    /// With an array at either end, the width counts its texels.
    pub(crate) fn transfer(&self) -> Result<Transfer> {
        let (to, from) = (self.to.resolve()?, self.from.resolve()?);
        let unit = to.texel_bytes().or(from.texel_bytes()).unwrap_or(1);
        require(from.texel_bytes().is_none_or(|size| size == unit))?;
        let extent = Extent { width: self.extent.width.saturating_mul(unit), ..self.extent.into() };
        for End3D { position: [x, y, _], pointer, .. } in
            [self.to, self.from].into_iter().filter(|end| end.array == 0 && !extent.is_empty())
        {
            let has_rows = pointer.pitch != 0 || extent.height > 1;
            require(!has_rows || x.saturating_add(extent.width) <= pointer.pitch)?;
            require(extent.depth == 1 || y.saturating_add(extent.height) <= pointer.height)?;
        }
        Ok(Transfer { to, from, extent, direction: self.direction })
    }
}

pub fn described_3d<F: Form>(In(described): In<Described3D>, form: F) -> Result {
    described.transfer()?.submit(form)
}

/// `hipMemcpy3DPeerParms`.
#[repr(C)]
pub struct Peer3D {
    from: End3D,
    from_device: i32,
    to: End3D,
    to_device: i32,
    extent: Extent3,
}

pub fn peer_3d<F: Form>(
    In(Peer3D { from, from_device, to, to_device, extent }): In<Peer3D>,
    form: F,
) -> Result {
    Context::at(from_device).and(Context::at(to_device))?;
    described_3d(In(Described3D { from, to, extent, direction: Direction::ANY }), form)
}

/// `HIP_MEMCPY3D`, whose sizes had 32 bits before HIP 6.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Driver3D<Size> {
    from: DriverEnd<Size>,
    to: DriverEnd<Size>,
    extent: [Size; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DriverEnd<Size> {
    position: [Size; 3],
    level: Size,
    memory_type: u32,
    host: Address,
    device: Address,
    array: Handle,
    pitch: Size,
    height: Size,
}

impl<Size: Copy + Into<u64>> Driver3D<Size> {
    pub(crate) fn transfer(&self) -> Result<Transfer> {
        let size = |size: Size| size.into() as usize;
        let [width, height, depth] = self.extent.map(size);
        let resolve = |end: &DriverEnd<Size>| {
            let position @ [x, y, _] = end.position.map(size);
            let address = match MemoryType::from_number(end.memory_type)? {
                MemoryType::Array => {
                    return Ok(End::Array(position, ArrayObject::registry().get(end.array)?));
                }
                MemoryType::Host => end.host,
                _ => end.device,
            };
            let given_or = |given, tight| if size(given) == 0 { tight } else { size(given) };
            let (pitch, rows) = (
                given_or(end.pitch, x.saturating_add(width)),
                given_or(end.height, y.saturating_add(height)),
            );
            require(
                x.saturating_add(width) <= pitch
                    && (size(end.pitch) < MAX_PITCH)
                    && (depth <= 1 || y.saturating_add(height) <= rows),
            )?;
            offset(PitchedPointer { address, pitch, width, height: rows }.place(), position)
                .map(End::Memory)
        };
        Ok(Transfer {
            to: resolve(&self.to)?,
            from: resolve(&self.from)?,
            extent: Extent { width, height, depth },
            direction: Direction::ANY,
        })
    }
}

impl Driver3D<u64> {
    pub(crate) fn new(to: Place, from: Place, extent: Extent) -> Self {
        let end = |place| {
            let PitchedPointer { address, pitch, height, .. } = End3D::new(place, extent).pointer;
            let (memory_type, pitch, height) =
                (MemoryType::Unified.number(), pitch as u64, height as u64);
            DriverEnd {
                position: [0; 3],
                level: 0,
                memory_type,
                host: Address::NULL,
                device: address,
                array: 0,
                pitch,
                height,
            }
        };
        Self {
            from: end(from),
            to: end(to),
            extent: [extent.width, extent.height, extent.depth].map(|size| size as u64),
        }
    }
}

pub fn driver_3d<F: Form>(described: Out<u8>, form: F, call: Call) -> Result {
    // SAFETY: the C caller passes the layout of its version.
    unsafe {
        match call.major {
            5 => described.cast::<Driver3D<u32>>().get().transfer(),
            _ => described.cast::<Driver3D<u64>>().get().transfer(),
        }
    }?
    .submit(form)
}

/// `hip_Memcpy2D`.
#[repr(C)]
pub struct Described2D {
    from: End2D,
    to: End2D,
    width: u64,
    height: u64,
}

#[repr(C)]
struct End2D {
    x: u64,
    y: u64,
    memory_type: u32,
    host: Address,
    device: Address,
    array: Handle,
    pitch: u64,
}

pub fn described_2d<F: Form>(
    In(Described2D { from, to, width, height }): In<Described2D>,
    form: F,
) -> Result {
    let end = |End2D { x, y, memory_type, host, device, array, pitch }| DriverEnd {
        position: [x, y, 0],
        level: 0,
        memory_type,
        host,
        device,
        array,
        pitch,
        height: 0,
    };
    Driver3D { from: end(from), to: end(to), extent: [width, height, 1] }.transfer()?.submit(form)
}

/// Queues each of `count` copies, and tells the caller which one fails.
fn batch(
    count: usize,
    failed: Option<Out<usize>>,
    form: Async,
    make: impl Fn(usize) -> Result<Transfer>,
) -> Result {
    require(count != 0)?;
    let tell = |index| failed.iter().for_each(|failed| failed.set(index));
    tell(usize::MAX);
    let operations = (0..count).map(|index| {
        make(index)
            .and_then(|copy| copy.operation(form.stream().device()))
            .inspect_err(|_| tell(index))
    });
    // SAFETY: the program keeps the memory valid for as long as HIP asks.
    operations
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .try_for_each(|copy| Ok(unsafe { form.stream().enqueue(copy) }?))
}

/// The attributes are hints on where memory is and on when it may be read.
#[expect(clippy::too_many_arguments, reason = "HIP's signature")]
pub fn linear_batch(
    to: Address,
    from: Address,
    sizes: Address,
    count: usize,
    _attributes: Address,
    _firsts: Address,
    _kinds: usize,
    failed: Option<Out<usize>>,
    form: Async,
) -> Result {
    // SAFETY: the C caller passes that many of each.
    let (to, from, sizes) = unsafe { (to.slice(count)?, from.slice(count)?, sizes.slice(count)?) };
    batch(count, failed, form, |index| {
        Described3D::linear(to[index], from[index], sizes[index], Direction::ANY).transfer()
    })
}

/// `hipMemcpy3DBatchOp`.
#[repr(C)]
struct Batched3D {
    from: Operand,
    to: Operand,
    extent: Extent3,
    hints: [u32; 2],
}

/// `hipMemcpy3DOperand`: an address with the texels in its rows and the rows in its slices, or an array with a position.
#[repr(C)]
struct Operand {
    kind: u32,
    object: u64,
    numbers: [usize; 3],
}

pub fn batch_3d(
    count: usize,
    list: Address,
    failed: Option<Out<usize>>,
    flags: u64,
    form: Async,
) -> Result {
    const POINTER: u32 = 1;
    const ARRAY: u32 = 2;
    require(flags == 0)?;
    // SAFETY: the C caller passes that many.
    let list = unsafe { list.slice::<Batched3D>(count) }?;
    batch(count, failed, form, |index| {
        let Batched3D { from, to, extent, .. } = &list[index];
        let array = [from, to]
            .into_iter()
            .find(|end| end.kind == ARRAY)
            .map(|end| ArrayObject::registry().get(end.object));
        let unit = array.transpose()?.map_or(1, |array| array.texel_bytes());
        let end = |&Operand { kind, object, numbers: numbers @ [row, rows, _] }| {
            let (pitch, height) =
                (row.max(extent.width).saturating_mul(unit), rows.max(extent.height));
            match kind {
                POINTER => Ok(End3D {
                    array: 0,
                    position: [0; 3],
                    pointer: PitchedPointer { address: Address(object), pitch, width: 0, height },
                }),
                ARRAY => Ok(End3D {
                    array: object,
                    position: numbers,
                    pointer: PitchedPointer::default(),
                }),
                _ => Err(Status::InvalidValue),
            }
        };
        Described3D { from: end(from)?, to: end(to)?, extent: *extent, direction: Direction::ANY }
            .transfer()
    })
}
