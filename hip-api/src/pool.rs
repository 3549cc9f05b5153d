//! Memory pools: allocating and freeing in a stream's order, without waiting for the device.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use amd_common::device::Fence;
use parking_lot::Mutex;

use crate::graph::GraphMemory;
use crate::{
    Allocation, AllocationKind, Device, DeviceError, Error, MemoryError, MemoryKind, Result, Stream,
};

/// How many freed blocks of about the right size are looked at before a new one is allocated.
const MAX_CANDIDATES: usize = 16;

/// Device memory that is reused as soon as the order of streams allows. Clones refer to the same pool, whose
/// allocations outlive it.
#[derive(Clone)]
pub struct MemoryPool(Arc<Owner>);

struct Owner {
    device: Device,
    id: usize,
}

/// How much memory a pool has, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolUsage {
    /// What is allocated from the pool.
    pub used: u64,
    /// That, and what is kept for reuse.
    pub reserved: u64,
}

impl PoolUsage {
    /// The larger of each figure.
    pub(crate) fn max(self, other: Self) -> Self {
        Self { used: self.used.max(other.used), reserved: self.reserved.max(other.reserved) }
    }
}

/// When a stream may be given memory that another has freed. It always may once the host has waited for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reuse {
    /// If it has waited for an event that the other recorded after that.
    pub after_events: bool,
    /// If the other happens to have got that far.
    pub when_done: bool,
}

impl Default for Reuse {
    fn default() -> Self {
        Self { after_events: true, when_done: true }
    }
}

/// All the pools of a device, and of their memory whatever is left after they are dropped.
#[derive(Default)]
pub(crate) struct Pools {
    tables: Mutex<Tables>,
    /// Lets a wait that has nothing to give back skip the lock.
    spare_blocks: AtomicUsize,
    /// How many blocks have been freed, which serves as a clock.
    frees: AtomicU64,
}

#[derive(Default)]
struct Tables {
    pools: HashMap<usize, Pool>,
    /// The pool of each block that is in use, by its address.
    lent: HashMap<u64, usize>,
    last_id: usize,
}

#[derive(Default)]
struct Pool {
    is_dropped: bool,
    limit: u64,
    threshold: u64,
    reuse: Reuse,
    now: PoolUsage,
    peak: PoolUsage,
    /// By size and address.
    spare: BTreeMap<(usize, u64), Spare>,
}

/// A block that is free for the work after `freed`, and so for all once the fence is reached.
struct Spare {
    block: Allocation,
    freed: Moment,
    fence: Arc<dyn Fence>,
    was_awaited: bool,
}

/// A point in a stream's work, as far as it matters to its device's pools.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    stream: u64,
    frees: u64,
}

impl MemoryPool {
    /// A pool that reserves at most `limit` bytes.
    pub fn new(device: &Device, limit: Option<u64>) -> Self {
        let tables = &mut *device.pools().tables.lock();
        tables.last_id += 1;
        let id = tables.last_id;
        tables.pools.insert(id, Pool { limit: limit.unwrap_or(u64::MAX), ..Pool::default() });
        Self(Arc::new(Owner { device: device.clone(), id }))
    }

    /// The device whose memory it is.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Allocates memory for the work that `stream` is given from now on, and for whatever follows that.
    /// It lives until [`Stream::free`] or [`Runtime::free`](crate::Runtime::free). In a capture, this becomes an
    /// [allocation node](crate::Graph::add_allocation).
    pub fn allocate(&self, stream: &Stream, size: usize) -> Result<Allocation> {
        if let Some(address) =
            stream.capture(|graph, after| graph.add_allocation(self.device(), size, after))
        {
            let address = address?;
            return Ok(self
                .device()
                .shared()
                .allocations
                .find(address)
                .ok_or(MemoryError::Unknown(address))?);
        }
        let pools = self.device().pools();
        let block = match self.with(|pool| pool.take_spare(size, stream)) {
            Some(block) => {
                pools.spare_blocks.fetch_sub(1, Relaxed);
                block
            }
            None => self.reserve(size)?,
        };
        let Tables { pools, lent, .. } = &mut *pools.tables.lock();
        let Pool { now, peak, .. } = pools.entry(self.0.id).or_default();
        lent.insert(block.start, self.0.id);
        now.used += block.size as u64;
        *peak = peak.max(*now);
        Ok(block)
    }

    fn reserve(&self, size: usize) -> Result<Allocation> {
        // Or a program that never waits would keep every size that it ever used.
        let to_keep = |_, pool: &Pool| if pool.reuse.when_done { pool.threshold } else { u64::MAX };
        self.device().pools().release(self.device(), to_keep);
        let claim = || {
            let fits = |pool: &mut Pool| {
                pool.now
                    .reserved
                    .checked_add(size as u64)
                    .filter(|&total| total <= pool.limit)
                    .map(|total| pool.now.reserved = total)
            };
            self.with(fits).ok_or(Error::Device(DeviceError::OutOfMemory { requested: size }))?;
            self.device()
                .allocate(MemoryKind::Device, size, 0)
                .inspect_err(|_| self.with(|pool| pool.now.reserved -= size as u64))
        };
        claim().or_else(|_| {
            self.trim_to(0);
            claim()
        })
    }

    /// Gives back memory that no work can still be using, while more than `bytes` are reserved.
    pub fn trim_to(&self, bytes: u64) {
        self.device()
            .pools()
            .release(self.device(), |id, _| if id == self.0.id { bytes } else { u64::MAX });
    }

    /// How much the pool may keep reserved when the host waits for the device. At first it is 0.
    pub fn release_threshold(&self) -> u64 {
        self.with(|pool| pool.threshold)
    }

    /// Sets the [`release_threshold`](Self::release_threshold).
    pub fn set_release_threshold(&self, bytes: u64) {
        self.with(|pool| pool.threshold = bytes);
    }

    /// When it hands memory from one stream to another.
    pub fn reuse(&self) -> Reuse {
        self.with(|pool| pool.reuse)
    }

    /// Sets the rules of [`reuse`](Self::reuse).
    pub fn set_reuse(&self, reuse: Reuse) {
        self.with(|pool| pool.reuse = reuse);
    }

    /// How much it has now.
    pub fn usage(&self) -> PoolUsage {
        self.with(|pool| pool.now)
    }

    /// The most that it has had.
    pub fn peak_usage(&self) -> PoolUsage {
        self.with(|pool| pool.peak)
    }

    /// Replaces the [`peak_usage`](Self::peak_usage), to measure afresh.
    pub fn set_peak_usage(&self, peak: PoolUsage) {
        self.with(|pool| pool.peak = peak);
    }

    fn with<T>(&self, act: impl FnOnce(&mut Pool) -> T) -> T {
        act(self.device().pools().tables.lock().pools.entry(self.0.id).or_default())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Self { device, id } = self;
        device
            .pools()
            .tables
            .lock()
            .pools
            .entry(*id)
            .and_modify(|pool| (pool.is_dropped, pool.threshold) = (true, 0));
        device.pools().release(device, |_, pool| pool.threshold);
    }
}

impl Pool {
    fn take_spare(&mut self, size: usize, stream: &Stream) -> Option<Allocation> {
        let mut close = self
            .spare
            .range((size, 0)..=(size.saturating_add(size / 8), u64::MAX))
            .take(MAX_CANDIDATES);
        let (&key, _) = close.find(|(_, spare)| {
            let is_before = |seen: &Moment| {
                seen.stream == spare.freed.stream && seen.frees >= spare.freed.frees
            };
            (spare.freed.stream == stream.number() || spare.was_awaited)
                || (self.reuse.when_done && spare.fence.is_reached())
                || (self.reuse.after_events && stream.followed.lock().iter().any(is_before))
        })?;
        self.spare.remove(&key).map(|spare| spare.block)
    }
}

impl Pools {
    /// Takes a block back at a stream's present point, and says whether it was from a pool.
    fn take_back(&self, block: Allocation, stream: &Stream) -> Result<bool> {
        if !self.tables.lock().lent.contains_key(&block.start) {
            return Ok(false);
        }
        let (fence, tables) = (stream.fence(false)?, &mut *self.tables.lock());
        let pool = tables.lent.remove(&block.start).and_then(|id| tables.pools.get_mut(&id));
        let pool = pool.ok_or(MemoryError::NotAllocated(block.start))?;
        pool.now.used -= block.size as u64;
        let freed = Moment {
            stream: stream.number(),
            frees: stream.device().pools().frees.fetch_add(1, Relaxed) + 1,
        };
        pool.spare
            .insert((block.size, block.start), Spare { block, freed, fence, was_awaited: false });
        self.spare_blocks.fetch_add(1, Relaxed);
        Ok(true)
    }

    /// Whether a block has been freed already, although it is still allocated.
    pub fn is_spare(&self, block: &Allocation) -> bool {
        self.spare_blocks.load(Relaxed) != 0
            && self
                .tables
                .lock()
                .pools
                .values()
                .any(|pool| pool.spare.contains_key(&(block.size, block.start)))
    }

    /// Notes that a block has gone back to the backend, unless that was done by [`release`](Self::release).
    pub fn forget(&self, block: &Allocation) {
        let (tables, size) = (&mut *self.tables.lock(), block.size as u64);
        if let Some(pool) =
            tables.lent.remove(&block.start).and_then(|id| tables.pools.get_mut(&id))
        {
            pool.now = PoolUsage { used: pool.now.used - size, reserved: pool.now.reserved - size };
        }
    }

    /// Brings each pool down towards its threshold, now that the host has waited.
    #[inline]
    pub fn release_excess(&self, device: &Device) {
        if self.spare_blocks.load(Relaxed) != 0 {
            self.release(device, |_, pool| pool.threshold);
            for pool in self.tables.lock().pools.values_mut().filter(|pool| !pool.reuse.when_done) {
                pool.spare
                    .values_mut()
                    .for_each(|spare| spare.was_awaited = spare.fence.is_reached());
            }
        }
    }

    /// Gives back all that no work can still be using, and says whether there was anything.
    pub fn release_all(&self, device: &Device) -> bool {
        self.release(device, |_, _| 0)
    }

    fn release(&self, device: &Device, to_keep: impl Fn(usize, &Pool) -> u64) -> bool {
        let mut released = Vec::new();
        self.tables.lock().pools.retain(|&id, pool| {
            let to_keep = to_keep(id, pool);
            if pool.now.reserved > to_keep {
                pool.spare.retain(|_, Spare { block, fence, .. }| {
                    let goes = pool.now.reserved > to_keep && fence.is_reached();
                    if goes {
                        pool.now.reserved -= block.size as u64;
                        released.push(*block);
                    }
                    !goes
                });
            }
            !pool.is_dropped || pool.now.reserved != 0
        });
        self.spare_blocks.fetch_sub(released.len(), Relaxed);
        // SAFETY: the blocks were freed, and the work before that is done.
        released.iter().filter(|block| unsafe { device.discard(block) }).count() != 0
    }
}

impl Stream {
    #[inline]
    pub(crate) fn moment(&self) -> Moment {
        Moment { stream: self.number(), frees: self.device().pools().frees.load(Relaxed) }
    }

    /// Notes that the stream's later work comes after a moment of another. Only the last few are kept.
    pub(crate) fn follow(&self, moment: Moment) {
        if moment.frees != 0 {
            let mut followed = self.followed.lock();
            followed.truncate(MAX_CANDIDATES);
            followed.insert(0, moment);
        }
    }

    /// Frees memory once the work queued so far is done. If it is not from a [`MemoryPool`] or a graph, this waits.
    ///
    /// # Safety
    /// Only that work, and work that it follows, still uses the memory. No [`Buffer`](crate::Buffer) owns it.
    pub unsafe fn free(&self, runtime: &crate::Runtime, address: u64) -> Result {
        if let Some(captured) =
            self.capture(|graph, after| Ok((graph.add_free(self.device(), address, after)?, ())))
        {
            return captured;
        }
        let block = runtime.find_allocation(address).filter(|block| block.start == address);
        let block = block.ok_or(MemoryError::NotAllocated(address))?;
        if block.kind == AllocationKind::Graph {
            let memory = GraphMemory::find(self.device(), address)?;
            return memory.free().and_then(|()| self.keep_until_now(memory));
        }
        if runtime.device(block.device)?.pools().take_back(block, self)? {
            return Ok(());
        }
        self.synchronize_alone()?;
        // SAFETY: the caller's promise, and that work is done.
        unsafe { runtime.free(address) }
    }
}
