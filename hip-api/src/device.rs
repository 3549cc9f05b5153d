//! One device: its memory, its streams and its faults.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};

use amd_common::device::OnlineDevice;
use parking_lot::Mutex;

use crate::graph::GraphHeap;
use crate::offline::NullDevice;
use crate::order::Queues;
use crate::pool::Pools;
use crate::runtime::Shared;
use crate::{
    Allocation, AllocationKind, CaptureError, DeviceError, DeviceInfo, Error, FaultKind,
    MemoryError, MemoryKind, MemoryUsage, OnFault, Result, Stream, StreamKind,
};

const DEFAULT_STACK_BYTES: u32 = 1024;

/// A device that has memory and runs kernels. Clones refer to the same device.
#[derive(Clone)]
pub struct Device(Arc<State>);

struct State {
    id: DeviceId,
    ordinal: usize,
    /// Its ordinal among all the backend's devices, visible or not.
    place: usize,
    info: DeviceInfo,
    queues: Queues,
    pools: Pools,
    graph_heap: GraphHeap,
    backend: Box<dyn OnlineDevice>,
    shared: Arc<Shared>,
    stack_bytes: AtomicU32,
    fault_reported: Mutex<bool>,
}

pub(crate) struct WeakDevice(Weak<State>);

/// Tells a device from all others in the process, without keeping it alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DeviceId(u64);

impl Device {
    pub(crate) fn new(
        ordinal: usize,
        place: usize,
        backend: Box<dyn OnlineDevice>,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Ok(Self(Arc::new(State {
            id: DeviceId(NEXT_ID.fetch_add(1, Relaxed)),
            ordinal,
            place,
            info: backend.info().clone(),
            queues: Queues::new(backend.create_queue().map_err(Error::Device)?),
            pools: Pools::default(),
            graph_heap: GraphHeap::default(),
            backend,
            shared,
            stack_bytes: AtomicU32::new(DEFAULT_STACK_BYTES),
            fault_reported: Mutex::new(false),
        })))
    }

    /// The device's place among its runtime's.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// The device's fixed properties.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The null device for the same target, which is what compiles for this one.
    pub fn offline(&self) -> NullDevice {
        self.0.shared.compiler.device(self.info().target)
    }

    /// How much memory the device has, and how much is free.
    pub fn memory_usage(&self) -> MemoryUsage {
        self.0.backend.memory_usage()
    }

    /// Whether this device's kernels could be let into another's memory.
    pub fn can_access(&self, peer: &Self) -> bool {
        self.0.id != peer.0.id
            && Arc::ptr_eq(&self.0.shared, &peer.0.shared)
            && self.0.backend.can_reach(peer.0.place)
    }

    /// Lets this device's kernels into all the memory that a peer has allocated and will allocate.
    /// Copies between devices work without it.
    pub fn enable_access(&self, peer: &Self) -> Result {
        match self.can_access(peer) {
            true => self.check(self.0.backend.reach(peer.0.place)),
            false => Err(Error::NoPeerAccess { device: self.ordinal(), peer: peer.ordinal() }),
        }
    }

    /// Bytes of stack per work-item, for kernels whose need the compiler could not bound.
    pub fn stack_bytes(&self) -> u32 {
        self.0.stack_bytes.load(Relaxed)
    }

    /// Sets [`stack_bytes`](Self::stack_bytes) for later launches.
    pub fn set_stack_bytes(&self, requested: usize) -> Result {
        let limit = self.info().max_private_bytes;
        let bytes = u32::try_from(requested).ok().filter(|&bytes| bytes <= limit);
        self.0.stack_bytes.store(bytes.ok_or(Error::StackTooLarge { requested, limit })?, Relaxed);
        Ok(())
    }

    /// The device's [null stream](StreamKind::Null).
    pub fn null_stream(&self) -> Stream {
        Stream::new(self.clone(), self.0.queues.null().clone())
    }

    /// Creates a stream. There is only one null stream, so asking for that kind returns it.
    pub fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        if kind == StreamKind::Null {
            return Ok(self.null_stream());
        }
        let queue = self.check(self.0.backend.create_queue())?;
        Ok(Stream::new(self.clone(), self.0.queues.add(queue, kind)))
    }

    /// The fault that stopped the device, if any. It stays until [`reset`](Self::reset).
    pub fn status(&self) -> Result {
        self.check(self.0.backend.status())
    }

    /// Waits for every stream. As in HIP, this is an error while any stream is being captured.
    pub fn synchronize(&self) -> Result {
        self.0.shared.captures.forbid_all(CaptureError::Unsupported)?;
        self.drain()
    }

    /// Waits for all the work that was really queued, whatever is being captured.
    pub fn drain(&self) -> Result {
        self.0.queues.finish(|_| true);
        self.0.pools.release_excess(self);
        self.status()
    }

    /// Allocates memory that lives until [`Runtime::free`](crate::Runtime::free).
    /// [`Buffer`](crate::Buffer) is the owning form.
    pub fn allocate(&self, kind: MemoryKind, size: usize, flags: u32) -> Result<Allocation> {
        self.allocate_as(kind, size, AllocationKind::Allocated(kind), flags)
    }

    pub(crate) fn allocate_as(
        &self,
        kind: MemoryKind,
        size: usize,
        role: AllocationKind,
        flags: u32,
    ) -> Result<Allocation> {
        self.status()?;
        if size == 0 {
            return Err(MemoryError::Null.into());
        }
        let allocate = || self.0.backend.allocate(kind, size);
        let start = self.check(allocate().or_else(|error| {
            if self.0.pools.release_all(self) { allocate() } else { Err(error) }
        }))?;
        let range = start..start + size as u64;
        self.track(range, start, role, flags).inspect_err(|_| {
            // SAFETY: nobody else has seen the address.
            unsafe { self.0.backend.free(start) }
        })
    }

    /// Lets kernels reach the host's own memory.
    ///
    /// # Safety
    /// The memory stays mapped, and kernels may write it, until it is
    /// [unregistered](crate::Runtime::unregister_host).
    pub unsafe fn register_host(&self, start: u64, size: usize, flags: u32) -> Result<Allocation> {
        // SAFETY: the caller makes the same promises.
        unsafe { self.register(start, size, AllocationKind::Registered, flags) }
    }

    /// Registers the storage of a `__managed__` variable, which outlasts a [`reset`](Self::reset).
    ///
    /// # Safety
    /// As for [`register_host`](Self::register_host).
    pub unsafe fn register_managed_variable(&self, start: u64, size: usize) -> Result<Allocation> {
        // SAFETY: the caller makes the same promises.
        unsafe { self.register(start, size, AllocationKind::ManagedVariable, 0) }
    }

    unsafe fn register(
        &self,
        start: u64,
        size: usize,
        kind: AllocationKind,
        flags: u32,
    ) -> Result<Allocation> {
        if start == 0 || size == 0 {
            return Err(MemoryError::Null.into());
        }
        let range = start..start.checked_add(size as u64).ok_or(MemoryError::OutOfBounds(start))?;
        if !is_mapped(&range) {
            return Err(MemoryError::NotMapped(start).into());
        }
        if self.0.shared.allocations.overlaps(range.clone()) {
            return Err(MemoryError::AlreadyRegistered(start).into());
        }
        // SAFETY: the callers promise that the memory stays mapped.
        let device_address = self.check(unsafe { self.0.backend.register_host(range.clone()) })?;
        self.track(range.clone(), device_address, kind, flags)
            .inspect_err(|_| self.0.backend.unregister_host(range))
    }

    /// Waits for the device, frees its memory and forgets its fault. Modules stay loaded.
    ///
    /// # Safety
    /// None of the device's allocations, buffers or registrations is used again.
    pub unsafe fn reset(&self) {
        // The fault is printed here if it was not before, and then it is what we are here to
        // forget.
        let _ = self.drain();
        self.0.pools.release_all(self);
        self.0.graph_heap.clear();
        self.0.backend.reset();
        *self.0.fault_reported.lock() = false;
        self.0.stack_bytes.store(DEFAULT_STACK_BYTES, Relaxed);
        for allocation in self.0.shared.allocations.of_device(self.ordinal()) {
            if let AllocationKind::Allocated(_)
            | AllocationKind::Registered
            | AllocationKind::Imported = allocation.kind
            {
                // SAFETY: the caller promises that the memory is done with.
                unsafe { self.discard(&allocation) };
            }
        }
    }

    pub(crate) fn track(
        &self,
        range: Range<u64>,
        device_address: u64,
        kind: AllocationKind,
        flags: u32,
    ) -> Result<Allocation> {
        let (start, size, device) =
            (range.start, (range.end - range.start) as usize, self.ordinal());
        let entry = Allocation { start, size, device_address, kind, device, flags, id: 0 };
        Ok(self.0.shared.allocations.insert(entry).ok_or(MemoryError::AlreadyRegistered(start))?)
    }

    /// Waits for the device, and then gives memory back even if there was a fault.
    ///
    /// # Safety
    /// Nothing but work already queued on this device uses the memory.
    pub(crate) unsafe fn release(&self, allocation: &Allocation) -> Result {
        if self.0.pools.is_spare(allocation) {
            return Err(MemoryError::NotAllocated(allocation.start).into());
        }
        let status = self.drain();
        // SAFETY: that work has now finished.
        match unsafe { self.discard(allocation) } {
            true => status,
            false => Err(MemoryError::NotAllocated(allocation.start).into()),
        }
    }

    /// Gives memory back at once, unless another caller was first.
    ///
    /// # Safety
    /// Nothing uses the memory.
    pub(crate) unsafe fn discard(&self, allocation: &Allocation) -> bool {
        let first = self.0.shared.allocations.remove(allocation);
        match allocation.kind {
            _ if !first => {}
            AllocationKind::Registered | AllocationKind::ManagedVariable => {
                self.0.backend.unregister_host(allocation.range())
            }
            AllocationKind::Variable => {}
            _ => {
                self.0.pools.forget(allocation);
                // SAFETY: the entry was live, so the allocation is too.
                unsafe { self.0.backend.free(allocation.start) }
            }
        }
        first
    }

    /// Every result of the backend passes through here, so that no fault goes unreported.
    #[inline]
    pub(crate) fn check<T>(&self, result: Result<T, DeviceError>) -> Result<T> {
        result.map_err(|error| self.report(error))
    }

    #[cold]
    fn report(&self, error: DeviceError) -> Error {
        if let DeviceError::Fault { kind, message } = &error {
            // Held while printing, so that no other thread aborts before the sentence is out.
            let mut reported = self.0.fault_reported.lock();
            if !std::mem::replace(&mut *reported, true) {
                crate::notify(message);
            }
            // An instruction that we cannot run is our gap, not a bug that a GPU would abort on.
            if self.0.shared.on_fault == OnFault::Abort && *kind != FaultKind::IllegalInstruction {
                std::process::abort();
            }
        }
        Error::Device(error)
    }

    /// Checks that `what`, which belongs to the device `owner`, can be used on this one.
    pub(crate) fn owns(&self, owner: DeviceId, what: &'static str) -> Result {
        if owner == self.0.id { Ok(()) } else { Err(Error::WrongDevice(what)) }
    }

    pub(crate) fn id(&self) -> DeviceId {
        self.0.id
    }

    pub(crate) fn place(&self) -> usize {
        self.0.place
    }

    pub(crate) fn downgrade(&self) -> WeakDevice {
        WeakDevice(Arc::downgrade(&self.0))
    }

    /// Those of its runtime's devices that are still alive, itself included.
    pub(crate) fn siblings(&self) -> impl Iterator<Item = Self> {
        self.0
            .shared
            .devices
            .get()
            .into_iter()
            .flatten()
            .filter_map(|device| device.0.upgrade().map(Self))
    }

    pub(crate) fn drain_all(&self) -> Result {
        self.siblings().map(|device| device.drain()).fold(Ok(()), Result::and)
    }

    pub(crate) fn graph_heap(&self) -> &GraphHeap {
        &self.0.graph_heap
    }

    pub(crate) fn backend(&self) -> &dyn OnlineDevice {
        &*self.0.backend
    }

    pub(crate) fn pools(&self) -> &Pools {
        &self.0.pools
    }

    pub(crate) fn queues(&self) -> &Queues {
        &self.0.queues
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }
}

/// Whether the process has memory at all these addresses.
fn is_mapped(range: &Range<u64>) -> bool {
    let start = range.start - range.start % rustix::param::page_size() as u64;
    // SAFETY: with this flag the call changes nothing, and takes any address.
    unsafe {
        rustix::mm::msync(
            start as *mut _,
            (range.end - start) as usize,
            rustix::mm::MsyncFlags::ASYNC,
        )
    }
    .is_ok()
}
