//! Allocating, registering and freeing memory.

use hip_api::{Allocation, AllocationKind, MemoryKind};

use crate::copies::{Extent3, PitchedPointer};
use crate::devices::Context;
use crate::params::{Address, Out, Uncaptured, require};
use crate::process::Process;
use crate::status::{Result, Status};

/// Rows of pitched memory start at multiples of this, as does every allocation.
pub(crate) const ALIGNMENT: usize = 256;

const SIGNAL_MEMORY: u32 = 2;
const LAST_DEVICE_FLAG: u32 = 4;
const HOST_COHERENCE_FLAGS: u32 = 0xc000_0000;
const ALL_HOST_FLAGS: u32 = 0xe000_0007;
const ALL_REGISTER_FLAGS: u32 = 0xf;
pub(crate) const NON_COHERENT: u32 = 0x8000_0000;
pub(crate) const ATTACH_GLOBAL: u32 = 1;
pub(crate) const ATTACH_HOST: u32 = 2;

fn allocate(out: Out<Address>, kind: MemoryKind, size: usize, flags: u32) -> Result {
    out.set(Address::NULL);
    let device = Context::current()?;
    Process::get()?.runtime.check_uncaptured()?;
    if size != 0 {
        out.set(Address(device.allocate(kind, size, flags)?.start));
    }
    Ok(())
}

pub(crate) fn find(address: Address) -> Result<Allocation> {
    Process::get()?.runtime.find_allocation(address.0).ok_or(Status::InvalidValue)
}

pub fn device(out: Out<Address>, size: usize) -> Result {
    allocate(out, MemoryKind::Device, size, 0)
}

pub fn device_with_flags(out: Out<Address>, size: usize, flags: u32) -> Result {
    require(flags <= LAST_DEVICE_FLAG)?;
    // The host reads and writes a signal.
    require(flags != SIGNAL_MEMORY || size == size_of::<u64>())?;
    allocate(
        out,
        if flags == SIGNAL_MEMORY { MemoryKind::Host } else { MemoryKind::Device },
        size,
        flags,
    )
}

pub fn host(out: Out<Address>, size: usize) -> Result {
    host_with_flags(out, size, 0)
}

pub fn host_with_flags(out: Out<Address>, size: usize, flags: u32) -> Result {
    require(flags & !ALL_HOST_FLAGS == 0 && flags & HOST_COHERENCE_FLAGS != HOST_COHERENCE_FLAGS)?;
    allocate(out, MemoryKind::Host, size, flags)
}

pub fn managed(out: Out<Address>, size: usize, flags: u32) -> Result {
    require(size != 0 && matches!(flags, ATTACH_GLOBAL | ATTACH_HOST))?;
    allocate(out, MemoryKind::Managed, size, flags)
}

pub fn pitched(out: Out<Address>, pitch: Out<usize>, width: usize, rows: usize) -> Result {
    pitch.set(pitch_for(width)?);
    device(out, pitch_for(width)?.saturating_mul(rows))
}

pub fn pitched_3d(out: Out<PitchedPointer>, extent: Extent3) -> Result {
    let Extent3 { width, height, depth } = extent;
    let pitch = pitch_for(width)?;
    out.set(PitchedPointer { address: Address::NULL, pitch, width, height });
    // SAFETY: the address is the struct's first field.
    device(unsafe { out.cast() }, pitch.saturating_mul(height).saturating_mul(depth))
}

fn pitch_for(width: usize) -> Result<usize> {
    width.checked_next_multiple_of(ALIGNMENT).ok_or(Status::OutOfMemory)
}

pub fn free(address: Address, _: Uncaptured) -> Result {
    let runtime = &Process::get()?.runtime;
    if address != Address::NULL {
        // SAFETY: the program gives the memory up.
        unsafe { runtime.free(address.0) }?;
    }
    Ok(())
}

pub fn free_host(address: Address, call: Uncaptured) -> Result {
    require(address == Address::NULL || find(address)?.is_host_visible())?;
    free(address, call)
}

pub fn register(address: Address, size: usize, flags: u32, _: Uncaptured) -> Result {
    require(flags & !ALL_REGISTER_FLAGS == 0)?;
    // SAFETY: the program keeps the memory mapped until it unregisters it.
    unsafe { Context::current()?.register_host(address.0, size, flags) }?;
    Ok(())
}

pub fn unregister(address: Address, _: Uncaptured) -> Result {
    if find(address.non_null()?).is_ok_and(|found| found.kind == AllocationKind::ManagedVariable) {
        return Err(Status::HostMemoryNotRegistered);
    }
    // SAFETY: the program gives the registration up.
    Ok(unsafe { Process::get()?.runtime.unregister_host(address.0) }?)
}

pub fn usage(free: Option<Out<u64>>, total: Option<Out<u64>>) -> Result {
    let usage = Context::current()?.memory_usage();
    Out::offer(free, usage.free);
    Out::offer(total, usage.total);
    Ok(())
}
