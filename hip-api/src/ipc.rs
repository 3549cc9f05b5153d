//! Memory and events that are shared between processes.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use amd_common::device::{Fence, Ipc, IpcName};
use amd_common::shared_file::{self, FileName};
use amd_common::thread::Naps;
use bytemuck::Zeroable;
use memmap2::MmapRaw;

use crate::{
    Allocation, AllocationKind, Device, DeviceError, Error, MemoryError, MemoryKind, Pod, Result,
    Runtime, Stream,
};

/// Names device memory to the other processes of the same user. It is plain bytes, to be sent in any way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct SharedMemoryName {
    name: IpcName,
    size: u64,
    /// Where in the allocation the address was that it was made from.
    offset: u64,
    process: u64,
    /// Tells it from a name of memory that was at the same place before.
    allocation: u64,
}

/// Names an [interprocess](crate::Event::interprocess) event, as [`SharedMemoryName`] does memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct SharedEventName(FileName);

impl Runtime {
    /// Names the device memory at `address`, until it is freed. The first time, this waits until no device is working.
    pub fn share_memory(&self, address: u64) -> Result<SharedMemoryName> {
        let found = self
            .find_allocation(address)
            .filter(|found| found.kind == AllocationKind::Allocated(MemoryKind::Device));
        let Allocation { start, size, device, id, .. } =
            found.ok_or(MemoryError::NotAllocated(address))?;
        let device = self.device(device)?;
        let name = device.check(device.ipc()?.export(start))?;
        Ok(SharedMemoryName {
            name,
            size: size as u64,
            offset: address - start,
            process: std::process::id().into(),
            allocation: id,
        })
    }

    /// Waits for the device, and undoes [`Device::open_shared_memory`].
    ///
    /// # Safety
    /// Nothing uses the memory again.
    pub unsafe fn close_shared_memory(&self, address: u64) -> Result {
        let found =
            self.find_allocation(address).filter(|found| found.kind == AllocationKind::Imported);
        let found = found.ok_or(MemoryError::NotAllocated(address))?;
        // SAFETY: the caller's promise.
        unsafe { self.device(found.device)?.release(&found) }
    }
}

impl Device {
    /// Gives an address here for memory that another process has [shared](Runtime::share_memory).
    pub fn open_shared_memory(&self, shared: &SharedMemoryName) -> Result<u64> {
        if shared.process == std::process::id().into() {
            return Err(Error::OwnName);
        }
        let opened = (shared.offset < shared.size)
            .then(|| self.check(self.ipc()?.import(&shared.name, shared.size as usize)));
        let start = opened.transpose()?.flatten().ok_or(Error::UnknownName)?;
        self.track(start..start + shared.size, start, AllocationKind::Imported, 0)?;
        Ok(start + shared.offset)
    }

    /// Whether it can share memory with other processes.
    pub fn can_share_memory(&self) -> bool {
        self.backend().ipc().is_some()
    }

    fn ipc(&self) -> Result<&dyn Ipc> {
        self.backend()
            .ipc()
            .ok_or_else(|| Error::unsupported("this device cannot share memory between processes"))
    }
}

/// How often an event has been recorded in any process, and the last of those times that has happened.
pub(crate) struct SharedCounts {
    file: File,
    memory: MmapRaw,
}

impl SharedCounts {
    const BYTES: usize = size_of::<[AtomicU64; 2]>();

    pub fn new() -> Result<Arc<Self>> {
        shared_file::create(Self::BYTES).and_then(Self::map).map_err(refused)
    }

    pub fn open(SharedEventName(name): &SharedEventName) -> Result<Arc<Self>> {
        if name.is_ours() {
            return Err(Error::OwnName);
        }
        name.open()
            .and_then(Self::map)
            .ok()
            .filter(|counts| counts.memory.len() == Self::BYTES)
            .ok_or(Error::UnknownName)
    }

    fn map(file: File) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { memory: MmapRaw::map_raw(&file)?, file }))
    }

    pub fn name(&self) -> Result<SharedEventName> {
        FileName::of(&self.file).map(SharedEventName).map_err(refused)
    }

    fn counts(&self) -> &[AtomicU64; 2] {
        // SAFETY: the mapping has that size, and every process uses it so.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    pub fn record(self: &Arc<Self>, stream: &Stream) -> Result {
        let ticket =
            Ticket { number: self.counts()[0].fetch_add(1, AcqRel) + 1, counts: self.clone() };
        // Dropping it counts as happening, so that no other process waits for ever if this fails.
        stream.keep_until_now(Punch(ticket))
    }

    /// The latest record.
    pub fn fence(self: &Arc<Self>) -> Arc<dyn Fence> {
        Arc::new(Ticket { number: self.counts()[0].load(Acquire), counts: self.clone() })
    }
}

struct Ticket {
    counts: Arc<SharedCounts>,
    number: u64,
}

struct Punch(Ticket);

impl Drop for Punch {
    fn drop(&mut self) {
        self.0.counts.counts()[1].fetch_max(self.0.number, AcqRel);
    }
}

impl Fence for Ticket {
    fn is_reached(&self) -> bool {
        self.counts.counts()[1].load(Acquire) >= self.number
    }

    fn wait(&self) -> Result<(), DeviceError> {
        let mut naps = Naps::new();
        while !self.is_reached() {
            naps.take();
        }
        Ok(())
    }

    fn timestamp(&self) -> Option<u64> {
        None
    }
}

fn refused(error: io::Error) -> Error {
    Error::Device(DeviceError::System(format!("an event cannot be shared: {error}").into()))
}
