//! Memory pools, and allocating in a stream's order.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use hip_api::{Device, MemoryPool, PoolUsage, Reuse};

use crate::devices::{Context, Ordinal};
use crate::params::{Address, In, Out, require};
use crate::process::Process;
use crate::registry::{Handle, Handled, Ref, handled};
use crate::status::{Result, Status};
use crate::streams::StreamHandle;

const PINNED: u32 = 1;
/// The one `hipMemAllocationHandleType` of this system.
pub(crate) const FILE_DESCRIPTOR: u32 = 1;
const READ_WRITE: u32 = 3;

const AFTER_EVENTS: u32 = 1;
const WHEN_DONE: u32 = 2;
const MAY_ADD_WAITS: u32 = 3;
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_PEAK: u32 = 6;
const USED: u32 = 7;
const USED_PEAK: u32 = 8;

/// A pool, with what only the C API keeps about it.
pub struct PoolObject {
    pub(crate) pool: MemoryPool,
    /// It gives leave to make one stream wait for another, which is never done. So it is just remembered.
    may_add_waits: AtomicI32,
    /// A bit for each device that was given access.
    guests: AtomicU64,
    pub(crate) is_shareable: bool,
}

handled!(PoolObject, InvalidValue, cached);

/// `hipMemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub(crate) kind: u32,
    pub(crate) id: i32,
}

crate::params::by_value!(Location);

impl Location {
    pub(crate) const DEVICE: u32 = 1;

    pub(crate) fn device(self) -> Result<&'static Context> {
        require(self.kind == Self::DEVICE)?;
        Context::at(self.id)
    }
}

/// How the properties of a pool and those of physical memory both start.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Placement {
    kind: u32,
    pub shareable_as: u32,
    location: Location,
    security: Address,
}

impl Placement {
    pub fn on(device: usize, shareable_as: u32) -> Self {
        let location = Location { kind: Location::DEVICE, id: device as i32 };
        Self { kind: PINNED, shareable_as, location, security: Address::NULL }
    }

    pub fn device(&self) -> Result<&'static Context> {
        require(self.kind == PINNED)?;
        self.location.device().map_err(|_| Status::InvalidValue)
    }
}

/// `hipMemPoolProps`. Before HIP 6 the size was reserved, and so 0.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub(crate) placement: Placement,
    max_size: u64,
    reserved: [u64; 7],
}

impl Properties {
    pub(crate) fn on(device: usize) -> Self {
        Self { placement: Placement::on(device, 0), max_size: 0, reserved: [0; 7] }
    }
}

/// `hipMemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Access(pub Location, pub u32);

impl Access {
    /// Lets a device into some of the memory of `owner`, and with that into the rest too.
    pub fn grant(self, owner: &Device) -> Result<&'static Context> {
        let guest = self.0.device()?;
        match self.1 {
            0 => return Err(Status::InvalidDevice),
            1 | READ_WRITE if guest.ordinal() == owner.ordinal() => {}
            1 | READ_WRITE => guest.enable_access(owner)?,
            _ => return Err(Status::InvalidValue),
        }
        Ok(guest)
    }
}

/// A device's default pool, and the one that it allocates from now.
pub(crate) struct DevicePools {
    default: Handle,
    current: AtomicU64,
}

impl DevicePools {
    fn of(device: &'static Context) -> &'static Self {
        device.pools.get_or_init(|| {
            let default = add(device, None, false);
            Self { default, current: default.into() }
        })
    }
}

pub(crate) fn add(device: &Context, limit: Option<u64>, is_shareable: bool) -> Handle {
    let (pool, guests) = (MemoryPool::new(device, limit), (1 << device.ordinal()).into());
    PoolObject::registry().add(PoolObject { pool, may_add_waits: 1.into(), guests, is_shareable })
}

pub fn create(out: Out<Handle>, In(properties): In<Properties>) -> Result {
    require(properties.placement.shareable_as <= FILE_DESCRIPTOR)?;
    let limit = Some(properties.max_size).filter(|&size| size != 0);
    out.give(add(
        properties.placement.device()?,
        limit,
        properties.placement.shareable_as == FILE_DESCRIPTOR,
    ))
}

pub fn destroy(handle: Handle) -> Result {
    let pools = DevicePools::of(Context::of(PoolObject::registry().get(handle)?.pool.device())?);
    require(handle != pools.default)?;
    let _ = pools.current.compare_exchange(handle, pools.default, Relaxed, Relaxed);
    PoolObject::registry().remove(handle).map(drop)
}

pub fn default(out: Out<Handle>, device: Ordinal) -> Result {
    out.give(DevicePools::of(device).default)
}

pub fn current(out: Out<Handle>, ordinal: i32) -> Result {
    out.give(
        DevicePools::of(Context::at(ordinal).map_err(|_| Status::InvalidValue)?)
            .current
            .load(Relaxed),
    )
}

pub fn set_current(ordinal: i32, handle: Handle) -> Result {
    let device = Context::at(ordinal).map_err(|_| Status::InvalidValue)?;
    if PoolObject::registry().get(handle)?.pool.device().ordinal() != device.ordinal() {
        return Err(Status::InvalidDevice);
    }
    DevicePools::of(device).current.store(handle, Relaxed);
    Ok(())
}

pub fn allocate(out: Out<Address>, size: usize, StreamHandle(stream): StreamHandle) -> Result {
    let handle = DevicePools::of(Context::of(stream.device())?).current.load(Relaxed);
    allocate_from(out, size, PoolObject::registry().get(handle)?, StreamHandle(stream))
}

pub fn allocate_from(
    out: Out<Address>,
    size: usize,
    pool: Ref<PoolObject>,
    StreamHandle(stream): StreamHandle,
) -> Result {
    out.set(Address::NULL);
    if size != 0 {
        out.set(Address(pool.pool.allocate(&stream, size)?.start));
    }
    Ok(())
}

pub fn free(address: Address, StreamHandle(stream): StreamHandle) -> Result {
    // SAFETY: the program gives the memory up at this point of the stream.
    Ok(unsafe { stream.free(&Process::get()?.runtime, address.non_null()?.0) }?)
}

pub fn trim(pool: Ref<PoolObject>, bytes: u64) -> Result {
    pool.pool.trim_to(bytes);
    Ok(())
}

pub fn attribute(object: Ref<PoolObject>, which: u32, out: Out<i32>) -> Result {
    let pool = &object.pool;
    let bytes = match which {
        AFTER_EVENTS => return out.give(pool.reuse().after_events.into()),
        WHEN_DONE => return out.give(pool.reuse().when_done.into()),
        MAY_ADD_WAITS => return out.give(object.may_add_waits.load(Relaxed)),
        RELEASE_THRESHOLD => pool.release_threshold(),
        RESERVED => pool.usage().reserved,
        RESERVED_PEAK => pool.peak_usage().reserved,
        USED => pool.usage().used,
        USED_PEAK => pool.peak_usage().used,
        _ => return Err(Status::InvalidValue),
    };
    // SAFETY: for these the C caller gives room for 64 bits.
    unsafe { out.cast() }.give(bytes)
}

pub fn set_attribute(object: Ref<PoolObject>, which: u32, value: Out<i32>) -> Result {
    let (pool, peak) = (&object.pool, object.pool.peak_usage());
    if let AFTER_EVENTS..=MAY_ADD_WAITS = which {
        // SAFETY: for these the C caller passes an `int`.
        match (which, unsafe { value.get() }) {
            (AFTER_EVENTS, value) => {
                pool.set_reuse(Reuse { after_events: value != 0, ..pool.reuse() })
            }
            (WHEN_DONE, value) => pool.set_reuse(Reuse { when_done: value != 0, ..pool.reuse() }),
            (_, value) => object.may_add_waits.store(value, Relaxed),
        }
        return Ok(());
    }
    require(matches!(which, RELEASE_THRESHOLD | RESERVED_PEAK | USED_PEAK))?;
    // SAFETY: and for these 64 bits.
    match (which, unsafe { value.cast().get() }) {
        (RELEASE_THRESHOLD, bytes) => pool.set_release_threshold(bytes),
        (RESERVED_PEAK, 0) => pool.set_peak_usage(PoolUsage { reserved: 0, ..peak }),
        (USED_PEAK, 0) => pool.set_peak_usage(PoolUsage { used: 0, ..peak }),
        _ => return Err(Status::InvalidValue),
    }
    Ok(())
}

pub fn access(out: Out<u32>, pool: Ref<PoolObject>, In(location): In<Location>) -> Result {
    let guest = location.device().map_err(|_| Status::InvalidValue)?;
    out.give(if pool.guests.load(Relaxed) >> guest.ordinal() & 1 != 0 { READ_WRITE } else { 0 })
}

pub fn set_access(pool: Ref<PoolObject>, list: Address, count: usize) -> Result {
    if count > Process::get()?.contexts.len() {
        return Err(Status::InvalidDevice);
    }
    // SAFETY: the C caller passes that many.
    for access in unsafe { list.non_null()?.slice::<Access>(count) }? {
        pool.guests.fetch_or(1 << access.grant(pool.pool.device())?.ordinal(), Relaxed);
    }
    Ok(())
}
