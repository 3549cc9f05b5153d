//! Memory, pools and events that are shared between processes.

use std::collections::BTreeMap;
use std::os::fd::IntoRawFd;

use amd_common::shared_file;
use hip_api::{AllocationKind, Event, SharedEventName, SharedMemoryName};
use parking_lot::Mutex;

use crate::devices::Context;
use crate::memory::find;
use crate::params::{Address, In, Out, by_value, require};
use crate::pools::{self, FILE_DESCRIPTOR, PoolObject};
use crate::process::Process;
use crate::registry::{Handle, Handled, Ref};
use crate::status::{Result, Status};
use crate::virtual_memory::descriptor;

/// `hipIpcEventHandle_t`.
#[repr(C)]
pub struct EventHandle(SharedEventName, [u8; 48]);

by_value!(SharedMemoryName, EventHandle);

/// What is open, by its address, with how often. A name that is opened again gives the same address.
static OPEN: Mutex<BTreeMap<u64, (SharedMemoryName, usize)>> = Mutex::new(BTreeMap::new());

pub fn share_memory(out: Out<SharedMemoryName>, address: Address) -> Result {
    out.give(Process::get()?.runtime.share_memory(address.0)?)
}

pub fn open_memory(out: Out<Address>, name: SharedMemoryName, flags: u32) -> Result {
    const LAZY_PEER_ACCESS: u32 = 1;
    require(flags == LAZY_PEER_ACCESS || flags == 0 && crate::process::major() < 6)?;
    let (device, mut open) = (Context::current()?, OPEN.lock());
    // A reset closes them too.
    open.retain(|&address, _| {
        find(Address(address)).is_ok_and(|found| found.kind == AllocationKind::Imported)
    });
    let known = open.iter().find(|(_, (known, _))| *known == name).map(|(&address, _)| address);
    let address = known.map_or_else(|| device.open_shared_memory(&name), Ok)?;
    open.entry(address).or_insert((name, 0)).1 += 1;
    out.give(Address(address))
}

pub fn close_memory(address: Address) -> Result {
    let mut open = OPEN.lock();
    let (_, count) = open.get_mut(&address.0).ok_or(Status::InvalidValue)?;
    *count -= 1;
    if *count != 0 {
        return Ok(());
    }
    open.remove(&address.0);
    drop(open);
    // SAFETY: the program gives the memory up.
    Ok(unsafe { Process::get()?.runtime.close_shared_memory(address.0) }?)
}

pub fn share_event(out: Out<EventHandle>, event: Handle) -> Result {
    let event = Event::registry().get(event).map_err(|_| Status::InvalidValue)?;
    out.give(EventHandle(event.shared_name()?, [0; _]))
}

pub fn open_event(out: Out<Handle>, EventHandle(name, _): EventHandle) -> Result {
    out.give(Event::registry().add(Event::open(Context::current()?, &name)?))
}

/// Each allocation of a pool is shared on its own, so the pool's descriptor is of an empty file.
pub fn share_pool(out: Out<i32>, pool: Ref<PoolObject>, kind: u32, flags: u32) -> Result {
    require(pool.is_shareable && kind == FILE_DESCRIPTOR && flags == 0)?;
    out.give(shared_file::create(0).map_err(|_| Status::OperatingSystem)?.into_raw_fd())
}

pub fn open_pool(out: Out<Handle>, passed: Address, kind: u32, flags: u32) -> Result {
    require(flags == 0).and_then(|()| descriptor(passed, kind))?;
    // Nothing can be allocated from it.
    out.give(pools::add(Context::current()?, Some(0), true))
}

pub fn open_from_pool(
    out: Out<Address>,
    pool: Ref<PoolObject>,
    In(name): In<SharedMemoryName>,
) -> Result {
    require(pool.is_shareable)?;
    out.give(Address(pool.pool.device().open_shared_memory(&name)?))
}
