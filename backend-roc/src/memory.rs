//! Memory: whose it is, and which GPUs have been let into it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;

use amd_common::device::{DeviceError, MemoryKind, MemoryUsage};
use parking_lot::RwLock;
use smallvec::SmallVec;

use crate::agent::Gpu;
use crate::backend::System;
use crate::hsa::{Agent, Pool, fetch, hsa};

type Result<T = ()> = std::result::Result<T, DeviceError>;

/// Ordinals of GPUs.
type Gpus = SmallVec<[usize; 2]>;

/// An allocation from one of ROCr's pools, which is freed when dropped.
pub struct Block {
    pub address: u64,
    pub size: usize,
}

impl Block {
    fn new(pool: Pool, size: usize) -> Result<Self> {
        // ROCr rounds the size up without looking.
        isize::try_from(size).map_err(|_| DeviceError::OutOfMemory { requested: size })?;
        let mut address = 0;
        // SAFETY: the pool allows allocation.
        unsafe { (hsa().hsa_amd_memory_pool_allocate)(pool, size, 0, &mut address) }
            .or_no_memory(size, "allocate")?;
        Ok(Self { address, size })
    }

    /// Memory that only this GPU reaches.
    pub fn on_gpu(gpu: &Gpu, size: usize) -> Result<Self> {
        Self::new(gpu.pool, size)
    }

    /// Memory that the host and every GPU reach.
    pub fn on_host(system: &System, pool: Pool, size: usize) -> Result<Self> {
        let block = Self::new(pool, size)?;
        block.allow(system.gpus.iter().map(|gpu| gpu.agent)).map(|()| block)
    }

    /// The agents replace those that were allowed before.
    fn allow(&self, agents: impl Iterator<Item = Agent>) -> Result {
        let agents: SmallVec<[Agent; 8]> = agents.collect();
        // SAFETY: the list has that length, and the block is live.
        unsafe {
            (hsa().hsa_amd_agents_allow_access)(
                agents.len() as u32,
                agents.as_ptr(),
                ptr::null(),
                self.address,
            )
        }
        .or_no_memory(self.size, "map memory to a GPU")
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block is live, and its owner is done with it.
        let _ = unsafe { (hsa().hsa_amd_memory_pool_free)(self.address) };
    }
}

/// All the memory that callers have been given.
pub struct Ledger(RwLock<Tables>);

struct Tables {
    /// By first address.
    entries: BTreeMap<u64, Entry>,
    /// For each GPU, those that are let into all of its memory.
    peers: Vec<Gpus>,
}

struct Entry {
    end: u64,
    memory: Memory,
}

enum Memory {
    Device {
        block: Block,
        owner: usize,
        guests: Gpus,
    },
    Variable {
        owner: usize,
    },
    Pinned {
        _block: Block,
    },
    /// The host's own, which GPUs may see at another address.
    Registered {
        for_gpus: u64,
    },
}

impl Ledger {
    pub fn new(gpus: usize) -> Self {
        Self(RwLock::new(Tables { entries: BTreeMap::new(), peers: vec![Gpus::new(); gpus] }))
    }
}

impl Tables {
    fn overlapping(&self, range: Range<u64>) -> Option<(u64, &Entry)> {
        let (&start, last) = self.entries.range(..range.end).next_back()?;
        (last.end > range.start).then_some((start, last))
    }

    fn find(&self, address: u64) -> Option<(u64, &Memory)> {
        self.overlapping(address..address + 1).map(|(start, entry)| (start, &entry.memory))
    }
}

impl System {
    pub fn allocate(&self, gpu: &Gpu, kind: MemoryKind, size: usize) -> Result<u64> {
        // Without page migration, managed memory is pinned memory, as it is in AMD's runtime.
        let is_local = kind == MemoryKind::Device;
        let block = if is_local {
            Block::on_gpu(gpu, size)
        } else {
            Block::on_host(self, self.host.pinned, size)
        }?;
        let (start, mut tables) = (block.address, self.ledger.0.write());
        let mut memory = match is_local {
            true => Memory::Device { block, owner: gpu.ordinal, guests: Gpus::new() },
            false => Memory::Pinned { _block: block },
        };
        tables.peers[gpu.ordinal].iter().try_for_each(|&peer| self.admit(&mut memory, peer))?;
        tables.entries.insert(start, Entry { end: start + size as u64, memory });
        Ok(start)
    }

    /// # Safety
    /// The memory stays mapped until it is [released](Self::release).
    pub unsafe fn register(&self, range: Range<u64>) -> Result<u64> {
        let mut tables = self.ledger.0.write();
        if tables.overlapping(range.clone()).is_some() {
            return Err(DeviceError::System("the memory is pinned already".into()));
        }
        let size = (range.end - range.start) as usize;
        // SAFETY: the caller's promise. With no list of agents, it is for all.
        let for_gpus = fetch("pin the memory", |out| unsafe {
            (hsa().hsa_amd_memory_lock_to_pool)(
                range.start,
                size,
                ptr::null(),
                0,
                self.host.pinned,
                0,
                out,
            )
        })?;
        tables
            .entries
            .insert(range.start, Entry { end: range.end, memory: Memory::Registered { for_gpus } });
        Ok(for_gpus)
    }

    pub fn note_variable(&self, gpu: &Gpu, range: Range<u64>) {
        self.ledger.0.write().entries.insert(
            range.start,
            Entry { end: range.end, memory: Memory::Variable { owner: gpu.ordinal } },
        );
    }

    /// Frees, unpins or forgets what starts at `address`.
    ///
    /// # Safety
    /// No GPU uses it again.
    pub unsafe fn release(&self, address: u64) {
        let entry = self.ledger.0.write().entries.remove(&address);
        if let Some(Entry { memory: Memory::Registered { .. }, .. }) = entry {
            // SAFETY: it was locked once.
            let _ = unsafe { (hsa().hsa_amd_memory_unlock)(address) };
        }
    }

    pub fn memory_usage(&self, gpu: &Gpu) -> MemoryUsage {
        let total = gpu.info.total_memory;
        let ours = |entry: &Entry| match &entry.memory {
            Memory::Device { block, owner, .. } if *owner == gpu.ordinal => block.size as u64,
            _ => 0,
        };
        let estimate =
            || total.saturating_sub(self.ledger.0.read().entries.values().map(ours).sum());
        MemoryUsage { free: gpu.free_memory().unwrap_or_else(estimate).min(total), total }
    }

    /// Where GPUs see some pinned or registered memory.
    pub fn address_for_gpus(&self, address: u64) -> u64 {
        match self.ledger.0.read().find(address) {
            Some((start, Memory::Registered { for_gpus })) => for_gpus + (address - start),
            _ => address,
        }
    }

    /// The GPU that has this device memory.
    pub fn owner(&self, address: u64) -> Option<&Gpu> {
        match self.ledger.0.read().find(address)?.1 {
            Memory::Device { owner, .. } | Memory::Variable { owner } => Some(&self.gpus[*owner]),
            _ => None,
        }
    }

    /// Lets `guest` into all that `owner` has allocated and will allocate.
    pub fn add_peer(&self, owner: &Gpu, guest: &Gpu) -> Result {
        let tables = &mut *self.ledger.0.write();
        let is_owned = |entry: &&mut Entry| matches!(entry.memory, Memory::Device { owner: found, .. } if found == owner.ordinal);
        tables
            .entries
            .values_mut()
            .filter(is_owned)
            .try_for_each(|entry| self.admit(&mut entry.memory, guest.ordinal))?;
        let peers = &mut tables.peers[owner.ordinal];
        peers.extend(Some(guest.ordinal).filter(|guest| !peers.contains(guest)));
        Ok(())
    }

    /// Lets `guest` into the allocation that holds `address`, if that can be done.
    pub fn try_admit(&self, address: u64, guest: &Gpu) -> bool {
        let mut tables = self.ledger.0.write();
        let Some((_, Entry { memory, .. })) = tables.entries.range_mut(..=address).next_back()
        else {
            return false;
        };
        matches!(memory, Memory::Device { owner, .. } if guest.can_reach(&self.gpus[*owner]))
            && self.admit(memory, guest.ordinal).is_ok()
    }

    fn admit(&self, memory: &mut Memory, guest: usize) -> Result {
        if let Memory::Device { block, owner, guests } = memory
            && !guests.contains(&guest)
        {
            block.allow(guests.iter().chain([&*owner, &guest]).map(|&gpu| self.gpus[gpu].agent))?;
            guests.push(guest);
        }
        Ok(())
    }
}
