//! Virtual memory management: addresses and memory that are allocated apart, and mapped to each other.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use amd_common::device::{Backing, VirtualMemory};
use parking_lot::RwLock;
use smallvec::{SmallVec, smallvec};

use crate::{Access, Allocation, AllocationKind, Device, Error, MemoryError, Result};

/// Device memory with no address. It lasts until it is dropped and no longer mapped.
pub struct PhysicalMemory {
    device: Device,
    backing: Box<dyn Backing>,
}

/// Addresses to which [`PhysicalMemory`] can be mapped. Dropping it waits for every device, and unmaps all of that.
pub struct AddressRange {
    device: Device,
    reserved: Allocation,
}

/// All that is mapped in a runtime's address space, by first address.
#[derive(Default)]
pub(crate) struct Mappings(RwLock<BTreeMap<u64, Mapping>>);

struct Mapping {
    place: Allocation,
    memory: Arc<PhysicalMemory>,
    /// The access of each device by its place in the backend, from each of these addresses to the next.
    access: BTreeMap<u64, SmallVec<[Access; 8]>>,
}

impl Mapping {
    fn access_at(&self, address: u64) -> &[Access] {
        self.access.range(..=address).next_back().map_or(&[], |(_, access)| access)
    }
}

impl Device {
    /// What the addresses and sizes of mapped memory are multiples of, if the device can map any.
    pub fn mapping_granularity(&self) -> Result<usize> {
        Ok(self.virtual_memory()?.granularity())
    }

    fn virtual_memory(&self) -> Result<&dyn VirtualMemory> {
        self.backend()
            .virtual_memory()
            .ok_or_else(|| Error::unsupported("this device has no virtual memory management"))
    }

    fn check_granular(&self, amounts: &[usize], size: usize) -> Result {
        let granularity = self.mapping_granularity()?;
        match amounts.iter().chain([&size]).find(|amount| !amount.is_multiple_of(granularity)) {
            _ if size == 0 => Err(MemoryError::Null.into()),
            Some(&amount) => Err(MemoryError::Misaligned { amount, unit: granularity }.into()),
            None => Ok(()),
        }
    }
}

impl PhysicalMemory {
    /// `size` bytes with unspecified contents. Only memory that `is_shareable` can be [exported](Self::export).
    pub fn new(device: &Device, size: usize, is_shareable: bool) -> Result<Arc<Self>> {
        device.check_granular(&[], size)?;
        Ok(Arc::new(Self {
            backing: device.check(device.virtual_memory()?.create(size, is_shareable))?,
            device: device.clone(),
        }))
    }

    /// The memory that any process has [exported](Self::export).
    pub fn import(device: &Device, file: BorrowedFd) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            backing: device.check(device.virtual_memory()?.import(file))?,
            device: device.clone(),
        }))
    }

    /// A file descriptor that stands for the memory, to pass to another process.
    pub fn export(&self) -> Result<OwnedFd> {
        self.device.check(self.backing.export())
    }

    /// The device that has it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.backing.size()
    }
}

impl AddressRange {
    /// Reserves `size` bytes of addresses for all of a runtime's devices. `align` is 0 or a power of two.
    pub fn reserve(device: &Device, size: usize, align: usize) -> Result<Self> {
        device.check_granular(&[], size)?;
        if align.count_ones() > 1 {
            return Err(MemoryError::Misaligned { amount: align, unit: 1 << align.ilog2() }.into());
        }
        let start = device.check(device.virtual_memory()?.reserve(size, align.max(1)))?;
        let reserved =
            device.track(start..start + size as u64, start, AllocationKind::Reserved, 0)?;
        Ok(Self { device: device.clone(), reserved })
    }

    /// The addresses.
    pub fn addresses(&self) -> Range<u64> {
        self.reserved.range()
    }

    /// Makes `size` bytes of `memory`, from `offset` on, appear at `address`. No device has [access](Self::set_access) yet.
    pub fn map(
        &self,
        address: u64,
        size: usize,
        memory: &Arc<PhysicalMemory>,
        offset: usize,
    ) -> Result {
        let (range, owner) = (self.part(address, size)?, &memory.device);
        owner.check_granular(&[offset], size)?;
        if offset.saturating_add(size) > memory.size() {
            return Err(MemoryError::OutOfBounds(address).into());
        }
        let mut mappings = self.device.shared().mappings.0.write();
        if mappings
            .range(..range.end)
            .next_back()
            .is_some_and(|(_, last)| last.place.range().end > address)
        {
            return Err(MemoryError::AlreadyMapped(address).into());
        }
        owner
            // SAFETY: that was all just checked.
            .check(unsafe { self.device.virtual_memory()?.map(range, &*memory.backing, offset) })?;
        let place = Allocation {
            start: address,
            size,
            device_address: address,
            kind: AllocationKind::Mapped,
            device: owner.ordinal(),
            ..self.reserved
        };
        mappings.insert(
            address,
            Mapping { place, memory: memory.clone(), access: [(address, smallvec![])].into() },
        );
        Ok(())
    }

    /// Waits for every device, and undoes the mappings that exactly cover `size` bytes at `address`.
    pub fn unmap(&self, address: u64, size: usize) -> Result {
        let range = self.part(address, size)?;
        {
            let mappings = self.device.shared().mappings.0.read();
            let covering = covering(&mappings, &range)?;
            if covering[0].place.start != range.start
                || covering[covering.len() - 1].place.range().end != range.end
            {
                return Err(MemoryError::NotMapped(address).into());
            }
        }
        self.unmap_within(range)
    }

    /// Decides what a device may do with `size` mapped bytes at `address`. Taking access away waits for every device.
    pub fn set_access(&self, address: u64, size: usize, device: &Device, access: Access) -> Result {
        let (range, place) = (self.part(address, size)?, device.place());
        let mappings = &self.device.shared().mappings.0;
        let exceeds = |mapping: &&Mapping| {
            mapping.access.values().any(|all| all.get(place).is_some_and(|&had| had > access))
        };
        if covering(&mappings.read(), &range)?.iter().any(exceeds) {
            self.device.drain_all()?;
        }
        for (_, mapping) in mappings
            .write()
            .range_mut(..range.end)
            .rev()
            .take_while(|(_, mapping)| mapping.place.range().end > range.start)
        {
            let (start, mut end) =
                (range.start.max(mapping.place.start), range.end.min(mapping.place.range().end));
            for border in [start, end] {
                mapping.access.insert(border, mapping.access_at(border).into());
            }
            for (&first, all) in mapping.access.range_mut(start..end).rev() {
                all.resize(all.len().max(place + 1), Access::None);
                all[place] = access;
                // SAFETY: it is mapped, and work that might need more has ended.
                device.check(unsafe { device.virtual_memory()?.set_access(first..end, all) })?;
                end = first;
            }
        }
        Ok(())
    }

    /// What a device may do at a mapped address.
    pub fn access(&self, address: u64, device: &Device) -> Result<Access> {
        self.with_mapping(address, |mapping| {
            mapping.access_at(address).get(device.place()).copied().unwrap_or_default()
        })
    }

    /// The memory at a mapped address.
    pub fn memory_at(&self, address: u64) -> Result<Arc<PhysicalMemory>> {
        self.with_mapping(address, |mapping| mapping.memory.clone())
    }

    fn with_mapping<T>(&self, address: u64, read: impl FnOnce(&Mapping) -> T) -> Result<T> {
        Ok(read(
            covering(
                &self.device.shared().mappings.0.read(),
                &(address..address.saturating_add(1)),
            )?[0],
        ))
    }

    fn part(&self, address: u64, size: usize) -> Result<Range<u64>> {
        self.device.check_granular(&[address as usize], size)?;
        match self.addresses().contains(&address) && size as u64 <= self.addresses().end - address {
            true => Ok(address..address + size as u64),
            false => Err(MemoryError::OutOfBounds(address).into()),
        }
    }

    fn unmap_within(&self, range: Range<u64>) -> Result {
        let (backend, mappings) = (self.device.virtual_memory()?, &self.device.shared().mappings.0);
        if mappings.read().range(range.clone()).next().is_none() {
            return Ok(());
        }
        let status = self.device.drain_all();
        // SAFETY: each was mapped as a whole, and what was queued has ended.
        mappings
            .write()
            .extract_if(range, |_, _| true)
            .for_each(|(_, mapping)| unsafe { backend.unmap(mapping.place.range()) });
        status
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        let _ = self.unmap_within(self.addresses());
        self.device.shared().allocations.remove(&self.reserved);
        // SAFETY: nothing is mapped any more.
        let _ = self
            .device
            .virtual_memory()
            .map(|backend| unsafe { backend.unreserve(self.addresses()) });
    }
}

impl Mappings {
    pub fn find(&self, address: u64) -> Option<Allocation> {
        Some(covering(&self.0.read(), &(address..address + 1)).ok()?[0].place)
    }

    /// The mappings that hold `size` bytes at `address`, as one, if some device has that access to each byte.
    pub fn covering(
        &self,
        address: u64,
        size: usize,
        needed: Access,
    ) -> Result<Allocation, MemoryError> {
        let (mappings, range) = (self.0.read(), address..address.saturating_add(size as u64));
        let covering = covering(&mappings, &range)?;
        for mapping in &covering {
            let inside =
                range.start.max(mapping.place.start)..range.end.min(mapping.place.range().end);
            let mut parts = mapping
                .access
                .range(inside.clone())
                .map(|(_, all)| &all[..])
                .chain([mapping.access_at(inside.start)]);
            if !parts.all(|all| all.iter().any(|&access| access >= needed)) {
                return Err(MemoryError::NoAccess(address));
            }
        }
        Ok(Allocation {
            size: covering.iter().map(|mapping| mapping.place.size).sum(),
            ..covering[0].place
        })
    }
}

/// The mappings that hold a range that is not empty, in order, if they leave no gap.
fn covering<'a>(
    mappings: &'a BTreeMap<u64, Mapping>,
    range: &Range<u64>,
) -> Result<Vec<&'a Mapping>, MemoryError> {
    let (mut found, mut next) = (Vec::new(), range.start);
    while found.is_empty() || next < range.end {
        let holder = mappings
            .range(..=next)
            .next_back()
            .filter(|(_, mapping)| mapping.place.range().contains(&next));
        let (_, mapping) = holder.ok_or(MemoryError::NotMapped(next))?;
        found.push(mapping);
        next = mapping.place.range().end;
    }
    Ok(found)
}
