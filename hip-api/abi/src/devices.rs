//! Choosing, configuring and waiting for devices.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use hip_api::offline::NullDevice;
use hip_api::{Device, DeviceInfo, Event};

use crate::arrays::{ArrayObject, Mipmap};
use crate::params::{Out, require};
use crate::pools::DevicePools;
use crate::process::{Devices, Process};
use crate::registry::Handled;
use crate::shim::{Call, Param};
use crate::status::{Result, Status};
use crate::streams::StreamObject;
use crate::textures::TextureObject;

const LIMIT_STACK_SIZE: u32 = 0;
const LIMIT_PRINTF_FIFO_SIZE: u32 = 1;
const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;

const SCHEDULE_MASK: u32 = 0x7;
pub(crate) const ALL_DEVICE_FLAGS: u32 = 0x1f;

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

/// A device, with what only the C API keeps about it.
pub struct Context {
    pub(crate) null_stream: StreamObject,
    pub(crate) pools: OnceLock<DevicePools>,
    flags: AtomicU32,
    /// A bit for each device to which peer access was enabled.
    peers: AtomicU64,
    /// Neither printf nor the device's heap has a cap here, so these two are only remembered.
    printf_fifo_bytes: AtomicUsize,
    heap_bytes: AtomicUsize,
}

impl Context {
    pub(crate) fn new(device: &Device) -> Self {
        Self {
            null_stream: StreamObject::new(device.null_stream()),
            pools: OnceLock::new(),
            flags: AtomicU32::new(0),
            peers: AtomicU64::new(0),
            printf_fifo_bytes: AtomicUsize::new(1 << 20),
            heap_bytes: AtomicUsize::new(8 << 20),
        }
    }

    /// The calling thread's device.
    #[inline]
    pub(crate) fn current() -> Result<&'static Self> {
        Process::get()?.contexts.get(CURRENT.get()).ok_or(Status::NoDevice)
    }

    pub(crate) fn at(ordinal: i32) -> Result<&'static Self> {
        Process::get()?.contexts.get(ordinal as usize).ok_or(Status::InvalidDevice)
    }

    pub(crate) fn of(device: &Device) -> Result<&'static Self> {
        Self::at(device.ordinal() as i32)
    }

    fn remembered_limit(&self, limit: u32) -> Result<&AtomicUsize> {
        match limit {
            LIMIT_PRINTF_FIFO_SIZE => Ok(&self.printf_fifo_bytes),
            LIMIT_MALLOC_HEAP_SIZE => Ok(&self.heap_bytes),
            // AMD takes these for limits that some GPU might have.
            4096..=4098 | 0x8000_0000.. => Err(Status::UnsupportedLimit),
            _ => Err(Status::InvalidValue),
        }
    }
}

impl Deref for Context {
    type Target = Device;

    fn deref(&self) -> &Device {
        self.null_stream.device()
    }
}

/// A device that is given by its ordinal.
pub type Ordinal = &'static Context;

impl Param for Ordinal {
    type C = i32;

    unsafe fn from_c(ordinal: i32, _: Call) -> Result<Self> {
        Context::at(ordinal)
    }
}

/// A device of either kind, for the calls that a null device can answer too.
#[derive(Clone, Copy)]
pub enum AnyDevice {
    Online(&'static Context),
    Null(usize, &'static NullDevice),
}

impl AnyDevice {
    pub(crate) fn current() -> Result<Self> {
        Self::at(CURRENT.get())
    }

    pub(crate) fn at(ordinal: usize) -> Result<Self> {
        let device = match Devices::get()? {
            Devices::Online(process) => process.contexts.get(ordinal).map(Self::Online),
            Devices::Null(devices) => {
                devices.get(ordinal).map(|device| Self::Null(ordinal, device))
            }
        };
        device.ok_or(Status::InvalidDevice)
    }

    pub(crate) fn ordinal(self) -> usize {
        match self {
            Self::Online(device) => device.ordinal(),
            Self::Null(ordinal, _) => ordinal,
        }
    }

    pub(crate) fn info(self) -> &'static DeviceInfo {
        match self {
            Self::Online(device) => device.info(),
            Self::Null(_, device) => device.info(),
        }
    }
}

impl Param for AnyDevice {
    type C = i32;

    unsafe fn from_c(ordinal: i32, _: Call) -> Result<Self> {
        Self::at(ordinal as usize)
    }
}

pub fn init(flags: u32) -> Result {
    require(flags == 0)?;
    Devices::get().map(drop)
}

/// The last release of each major version, which is the one whose behaviour is followed.
pub fn version(out: Out<i32>, call: Call) -> Result {
    let (minor, patch) = match call.major {
        5 => (7, 31921),
        6 => (4, 43484),
        _ => (2, 53211),
    };
    out.give(i32::from(call.major) * 10_000_000 + minor * 100_000 + patch)
}

pub fn count(out: Out<i32>) -> Result {
    out.set(0);
    out.give(match Devices::get()? {
        Devices::Online(process) => process.contexts.len(),
        Devices::Null(devices) => devices.len(),
    } as i32)
}

pub fn current(out: Out<i32>) -> Result {
    by_ordinal(out, AnyDevice::current()?)
}

pub fn by_ordinal(out: Out<i32>, device: AnyDevice) -> Result {
    out.give(device.ordinal() as i32)
}

pub fn set_current(device: AnyDevice) -> Result {
    CURRENT.set(device.ordinal());
    Ok(())
}

pub fn synchronize(_: Call) -> Result {
    // A null device never has any work.
    let AnyDevice::Online(device) = AnyDevice::current()? else { return Ok(()) };
    Ok(device.synchronize()?)
}

pub fn reset(_: Call) -> Result {
    let AnyDevice::Online(device) = AnyDevice::current()? else { return Ok(()) };
    StreamObject::registry().remove_if(|stream| stream.device().ordinal() == device.ordinal());
    Event::registry().remove_if(|event| event.device().ordinal() == device.ordinal());
    TextureObject::registry()
        .remove_if(|object| object.texture.device().ordinal() == device.ordinal());
    Mipmap::registry().remove_if(|mipmap| mipmap.array.device().ordinal() == device.ordinal());
    ArrayObject::registry().remove_if(|array| array.device().ordinal() == device.ordinal());
    // SAFETY: a program that resets a device gives up all its memory.
    unsafe { device.reset() };
    device.flags.store(0, Relaxed);
    device.peers.store(0, Relaxed);
    Ok(())
}

pub fn flags(out: Out<u32>) -> Result {
    out.give(Context::current()?.flags.load(Relaxed))
}

pub fn set_flags(flags: u32) -> Result {
    require(flags & !ALL_DEVICE_FLAGS == 0 && (flags & SCHEDULE_MASK).count_ones() <= 1)?;
    Context::current()?.flags.store(flags & SCHEDULE_MASK, Relaxed);
    Ok(())
}

pub fn limit(out: Out<usize>, limit: u32) -> Result {
    let device = Context::current()?;
    out.give(match limit {
        LIMIT_STACK_SIZE => device.stack_bytes() as usize,
        _ => device.remembered_limit(limit)?.load(Relaxed),
    })
}

pub fn set_limit(limit: u32, value: usize) -> Result {
    let device = Context::current()?;
    match limit {
        LIMIT_STACK_SIZE => device.set_stack_bytes(value)?,
        _ => device.remembered_limit(limit)?.store(value, Relaxed),
    }
    Ok(())
}

/// A preference for how to split a cache that AMD GPUs do not split.
pub fn prefer_cache(preference: u32) -> Result {
    require(preference <= 3)
}

pub fn cache_preference(out: Out<u32>) -> Result {
    out.give(0)
}

/// A choice of bank size, which is always four bytes.
pub fn prefer_bank_size(preference: u32) -> Result {
    require(preference <= 2)
}

pub fn bank_size(out: Out<u32>) -> Result {
    const FOUR_BYTES: u32 = 1;
    out.give(FOUR_BYTES)
}

pub fn can_access_peer(out: Out<i32>, device: AnyDevice, peer: AnyDevice) -> Result {
    out.give(match (device, peer) {
        (AnyDevice::Online(device), AnyDevice::Online(peer)) => device.can_access(peer).into(),
        _ => 0,
    })
}

pub fn enable_peer_access(peer: Ordinal, flags: u32) -> Result {
    require(flags == 0)?;
    let (peers, bit) = peer_bit(peer)?;
    Context::current()?.enable_access(peer)?;
    if peers.fetch_or(bit, Relaxed) & bit == 0 {
        Ok(())
    } else {
        Err(Status::PeerAccessAlreadyEnabled)
    }
}

pub fn disable_peer_access(peer: Ordinal) -> Result {
    let (peers, bit) = peer_bit(peer)?;
    if peers.fetch_and(!bit, Relaxed) & bit != 0 {
        Ok(())
    } else {
        Err(Status::PeerAccessNotEnabled)
    }
}

fn peer_bit(peer: Ordinal) -> Result<(&'static AtomicU64, u64)> {
    let device = Context::current()?;
    if device.ordinal() == peer.ordinal() {
        return Err(Status::InvalidDevice);
    }
    Ok((&device.peers, 1 << peer.ordinal()))
}
