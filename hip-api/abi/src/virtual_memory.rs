//! Virtual memory management.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::{Arc, Weak};

use hip_api::{AddressRange, PhysicalMemory};
use parking_lot::{Mutex, RwLock};

use crate::devices::Context;
use crate::params::{Address, In, Out, require};
use crate::pools::{Access, FILE_DESCRIPTOR, Location, Placement};
use crate::registry::{Handle, new_handle};
use crate::status::{Result, Status};

/// `hipMemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    placement: Placement,
    flags: u32,
}

/// Physical memory, whose handle can be found again for as long as it is mapped.
struct Known {
    memory: Weak<PhysicalMemory>,
    /// One for each time that the handle was given out and not released.
    references: Vec<Arc<PhysicalMemory>>,
    properties: Properties,
}

static MEMORY: Mutex<BTreeMap<Handle, Known>> = Mutex::new(BTreeMap::new());

/// By first address.
static RANGES: RwLock<BTreeMap<u64, Arc<AddressRange>>> = RwLock::new(BTreeMap::new());

fn add(memory: Arc<PhysicalMemory>, properties: Properties) -> Handle {
    let (handle, mut all) = (new_handle(), MEMORY.lock());
    // Forgetting the dead at each doubling keeps the cost of it even.
    if all.len().is_power_of_two() {
        all.retain(|_, known| known.memory.strong_count() != 0);
    }
    all.insert(
        handle,
        Known { memory: Arc::downgrade(&memory), references: vec![memory], properties },
    );
    handle
}

fn find(handle: Handle) -> Result<(Arc<PhysicalMemory>, Properties)> {
    MEMORY
        .lock()
        .get(&handle)
        .and_then(|known| Some((known.memory.upgrade()?, known.properties)))
        .ok_or(Status::InvalidValue)
}

fn range_around(address: Address) -> Result<Arc<AddressRange>> {
    let found = RANGES.read().range(..=address.0).next_back().map(|(_, range)| range.clone());
    found.filter(|range| range.addresses().contains(&address.0)).ok_or(Status::InvalidValue)
}

pub fn granularity(
    out: Out<usize>,
    In(properties): In<Properties>,
    minimum_or_recommended: u32,
) -> Result {
    require(minimum_or_recommended <= 1)?;
    out.give(properties.placement.device()?.mapping_granularity()?)
}

/// The address is only a wish, and is not heeded.
pub fn reserve(out: Out<Address>, size: usize, align: usize, _: Address, flags: u64) -> Result {
    require(flags == 0)?;
    let range =
        AddressRange::reserve(Context::current()?, size, align).map_err(|error| {
            match error.into() {
                Status::InvalidValue if crate::process::major() < 7 => Status::OutOfMemory,
                other => other,
            }
        })?;
    out.set(Address(range.addresses().start));
    RANGES.write().insert(range.addresses().start, Arc::new(range));
    Ok(())
}

pub fn unreserve(address: Address, size: usize) -> Result {
    require(
        range_around(address)?.addresses() == (address.0..address.0.saturating_add(size as u64)),
    )?;
    let range = RANGES.write().remove(&address.0);
    range.map(drop).ok_or(Status::InvalidValue)
}

pub fn create(out: Out<Handle>, size: usize, In(properties): In<Properties>, flags: u64) -> Result {
    require(flags == 0)?;
    let device = properties.placement.device()?;
    if properties.placement.shareable_as > FILE_DESCRIPTOR {
        return Err(Status::NotSupported);
    }
    out.give(add(
        PhysicalMemory::new(device, size, properties.placement.shareable_as == FILE_DESCRIPTOR)?,
        properties,
    ))
}

pub fn release(handle: Handle) -> Result {
    let reference = MEMORY.lock().get_mut(&handle).and_then(|known| known.references.pop());
    reference.map(drop).ok_or(Status::InvalidValue)
}

pub fn retain(out: Out<Handle>, address: Address) -> Result {
    let (memory, mut all) = (range_around(address)?.memory_at(address.0)?, MEMORY.lock());
    let (&handle, known) = all
        .iter_mut()
        .find(|(_, known)| known.memory.as_ptr() == Arc::as_ptr(&memory))
        .ok_or(Status::InvalidValue)?;
    known.references.push(memory);
    out.give(handle)
}

pub fn properties(out: Out<Properties>, handle: Handle) -> Result {
    out.give(find(handle)?.1)
}

pub fn export(out: Out<i32>, handle: Handle, kind: u32, flags: u64) -> Result {
    let (memory, properties) = find(handle)?;
    require(flags == 0 && kind == FILE_DESCRIPTOR && properties.placement.shareable_as == kind)?;
    out.give(memory.export()?.into_raw_fd())
}

/// The descriptor that stands for something shared. HIP 7.1 began to pass it in place of a pointer to it, as CUDA does,
/// and programs do either. No address is so low.
pub(crate) fn descriptor(passed: Address, kind: u32) -> Result<i32> {
    const LOWEST_ADDRESS: u64 = 1 << 16;
    require(kind == FILE_DESCRIPTOR && passed != Address::NULL)?;
    let number = if passed.0 < LOWEST_ADDRESS {
        passed.0 as i32
    } else {
        // SAFETY: then the C caller passes an `int` there.
        unsafe { passed.pointer::<i32>().read_unaligned() }
    };
    // SAFETY: this only asks about the number.
    require(unsafe { libc::fcntl(number, libc::F_GETFD) } >= 0).map(|()| number)
}

pub fn import(out: Out<Handle>, passed: Address, kind: u32) -> Result {
    let device = Context::current()?;
    // SAFETY: it is open, and the C caller keeps it so during the call.
    let memory = PhysicalMemory::import(device, unsafe {
        BorrowedFd::borrow_raw(descriptor(passed, kind)?)
    });
    out.give(add(
        memory?,
        Properties { placement: Placement::on(device.ordinal(), kind), flags: 0 },
    ))
}

pub fn map(address: Address, size: usize, offset: usize, handle: Handle, flags: u64) -> Result {
    require(flags == 0)?;
    Ok(range_around(address)?.map(address.0, size, &find(handle)?.0, offset)?)
}

pub fn unmap(address: Address, size: usize) -> Result {
    Ok(range_around(address)?.unmap(address.0, size)?)
}

/// By `hipMemAccessFlags`.
const ACCESS: [(u32, hip_api::Access); 3] =
    [(0, hip_api::Access::None), (1, hip_api::Access::Read), (3, hip_api::Access::ReadWrite)];

pub fn set_access(address: Address, size: usize, list: Address, count: usize) -> Result {
    require(count != 0)?;
    let range = range_around(address)?;
    // SAFETY: the C caller passes that many.
    for &Access(location, flags) in unsafe { list.slice(count) }? {
        let (_, access) =
            ACCESS.into_iter().find(|row| row.0 == flags).ok_or(Status::InvalidValue)?;
        range.set_access(
            address.0,
            size,
            location.device().map_err(|_| Status::InvalidValue)?,
            access,
        )?;
    }
    Ok(())
}

pub fn access(out: Out<u64>, In(location): In<Location>, address: Address) -> Result {
    let access = range_around(address)?
        .access(address.0, location.device().map_err(|_| Status::InvalidValue)?)?;
    out.give(ACCESS[access as usize].0.into())
}
