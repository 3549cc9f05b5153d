//! The table of all memory that the runtime knows.

use std::collections::BTreeMap;
use std::ops::Range;

use amd_common::device::Residence;
use parking_lot::RwLock;

use crate::MemoryKind;

/// How some memory came to be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocationKind {
    /// The runtime allocated it.
    Allocated(MemoryKind),
    /// It is the host's own, and kernels may reach it.
    Registered,
    /// It is a `__device__` or `__constant__` variable of a module.
    Variable,
    /// It is the host's storage for a `__managed__` variable.
    ManagedVariable,
    /// A node of a graph allocates it.
    Graph,
    /// It is an [`Array`](crate::Array)'s.
    Array,
    /// It is an [`AddressRange`](crate::AddressRange), where nothing is mapped.
    Reserved,
    /// It is [`PhysicalMemory`](crate::PhysicalMemory), as it is mapped.
    Mapped,
    /// It is another process's device memory.
    Imported,
    /// It is pinned memory for the runtime's own use.
    Internal,
}

/// A range of memory that kernels can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The first byte.
    pub start: u64,
    /// The size in bytes.
    pub size: usize,
    /// The first byte's address for kernels.
    pub device_address: u64,
    /// What the memory is.
    pub kind: AllocationKind,
    /// The ordinal of the device that it belongs to.
    pub device: usize,
    /// Whatever its creator wanted remembered.
    pub flags: u32,
    /// A number that no other allocation of the runtime has had.
    pub id: u64,
}

impl Allocation {
    /// The addresses that the memory covers.
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.size as u64
    }

    /// Whether the host can read and write the memory directly.
    pub fn is_host_visible(&self) -> bool {
        self.residence() == Residence::Shared
    }

    pub(crate) fn residence(&self) -> Residence {
        use AllocationKind::*;
        match self.kind {
            Allocated(MemoryKind::Device)
            | Variable
            | Graph
            | Array
            | Reserved
            | Mapped
            | Imported => Residence::Device,
            Allocated(_) | Registered | ManagedVariable | Internal => Residence::Shared,
        }
    }
}

#[derive(Default)]
pub(crate) struct Allocations(RwLock<Table>);

#[derive(Default)]
struct Table {
    by_start: BTreeMap<u64, Allocation>,
    last_id: u64,
}

impl Table {
    fn overlapping(&self, range: Range<u64>) -> Option<&Allocation> {
        let (_, last) = self.by_start.range(..range.end).next_back()?;
        (last.range().end > range.start).then_some(last)
    }
}

impl Allocations {
    pub fn find(&self, address: u64) -> Option<Allocation> {
        self.0.read().overlapping(address..address.checked_add(1)?).copied()
    }

    pub fn overlaps(&self, range: Range<u64>) -> bool {
        self.0.read().overlapping(range).is_some()
    }

    /// Adds an entry and gives it its id, unless it overlaps another.
    pub fn insert(&self, mut allocation: Allocation) -> Option<Allocation> {
        let mut table = self.0.write();
        if table.overlapping(allocation.range()).is_some() {
            return None;
        }
        table.last_id += 1;
        allocation.id = table.last_id;
        table.by_start.insert(allocation.start, allocation);
        Some(allocation)
    }

    /// Removes an entry, and says whether this call was the one that did.
    pub fn remove(&self, allocation: &Allocation) -> bool {
        let mut table = self.0.write();
        let live = table.by_start.get(&allocation.start) == Some(allocation);
        live && table.by_start.remove(&allocation.start).is_some()
    }

    pub fn of_device(&self, ordinal: usize) -> Vec<Allocation> {
        self.0.read().by_start.values().filter(|entry| entry.device == ordinal).copied().collect()
    }
}
