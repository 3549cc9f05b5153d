//! Hints about managed memory. That is wherever it is used, so they are checked and remembered, and no more.

use std::collections::BTreeMap;

use hip_api::{Allocation, AllocationKind, MemoryKind, StreamKind};
use parking_lot::Mutex;

use crate::devices::Context;
use crate::memory::{ATTACH_GLOBAL, ATTACH_HOST, NON_COHERENT, find};
use crate::params::{Address, Out, require};
use crate::pools::Location;
use crate::status::{Result, Status};
use crate::streams::StreamArg;

const CPU: i32 = -1;
const NOWHERE: i32 = -2;
const PAGE: u64 = 4096;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Hints {
    /// The id of the allocation that they are about. Those of an earlier one at the same address do not count.
    allocation: u64,
    is_read_mostly: bool,
    is_coarse: bool,
    preferred: Option<i32>,
    prefetched: Option<i32>,
    /// A bit for each device, after one for the CPU.
    users: u128,
}

/// What holds from each address to the next.
static HINTS: Mutex<BTreeMap<u64, Hints>> = Mutex::new(BTreeMap::new());

/// The whole pages around some bytes of one allocation.
struct Pages {
    allocation: Allocation,
    start: u64,
    end: u64,
}

impl Pages {
    fn find(address: Address, size: usize) -> Result<Self> {
        let allocation = find(address)?;
        let all = allocation.range();
        require(size != 0 && size as u64 <= all.end - address.0)?;
        Ok(Self {
            allocation,
            start: (address.0 - address.0 % PAGE).max(all.start),
            end: (address.0 + size as u64).next_multiple_of(PAGE).min(all.end),
        })
    }

    fn at(&self, all: &BTreeMap<u64, Hints>, address: u64) -> Hints {
        let found = all.range(..=address).next_back().map(|(_, &hints)| hints);
        found
            .filter(|hints| hints.allocation == self.allocation.id)
            .unwrap_or(Hints { allocation: self.allocation.id, ..Hints::default() })
    }

    fn each(&self, all: &BTreeMap<u64, Hints>) -> Vec<(u64, Hints)> {
        let starts =
            all.range(self.start + 1..self.end.max(self.start + 1)).map(|(&start, _)| start);
        [self.start].into_iter().chain(starts).map(|start| (start, self.at(all, start))).collect()
    }

    fn change(&self, change: impl Fn(&mut Hints)) -> Result {
        let all = &mut *HINTS.lock();
        let (after, mut last) = (self.at(all, self.end), None);
        all.entry(self.end).or_insert(after);
        for (start, mut hints) in self.each(all) {
            change(&mut hints);
            if last.replace(hints) == Some(hints) {
                all.remove(&start)
            } else {
                all.insert(start, hints)
            };
        }
        Ok(())
    }
}

fn checked(device: i32) -> Result<i32> {
    if device == CPU { Ok(CPU) } else { Context::at(device).map(|_| device) }
}

pub fn prefetch(address: Address, size: usize, device: i32, _: StreamArg) -> Result {
    let (pages, device) = (Pages::find(address, size)?, checked(device)?);
    pages.change(|hints| hints.prefetched = Some(device))
}

pub fn advise(address: Address, size: usize, advice: u32, device: i32) -> Result {
    // Only advice on a preferred location and on who accesses the memory names a device.
    let (pages, device) = (
        Pages::find(address, size)?,
        if matches!(advice, 3 | 5 | 6) { checked(device)? } else { CPU },
    );
    require(pages.allocation.is_host_visible())?;
    match advice {
        1 | 2 => pages.change(|hints| hints.is_read_mostly = advice == 1),
        3 | 4 => pages.change(|hints| hints.preferred = (advice == 3).then_some(device)),
        5 => pages.change(|hints| hints.users |= 1 << (device + 1)),
        6 => pages.change(|hints| hints.users &= !(1 << (device + 1))),
        100 | 101 => pages.change(|hints| hints.is_coarse = advice == 100),
        _ => Err(Status::InvalidValue),
    }
}

pub fn attribute(out: Out<i32>, room: usize, which: u32, address: Address, size: usize) -> Result {
    const ACCESSED_BY: u32 = 3;
    const COHERENCY: u32 = 100;
    const INDETERMINATE: i32 = 2;
    require(room != 0 && room.is_multiple_of(4) && (room == 4 || which == ACCESSED_BY))?;
    let pages = Pages::find(address, size)?;
    let (each, Allocation { kind, flags, .. }) = (pages.each(&HINTS.lock()), pages.allocation);
    let is_managed = matches!(
        kind,
        AllocationKind::Allocated(MemoryKind::Managed) | AllocationKind::ManagedVariable
    );
    require(is_managed || which == COHERENCY)?;
    let common = |read: &dyn Fn(Hints) -> i32, otherwise| {
        Some(read(each[0].1))
            .filter(|&first| each.iter().all(|&(_, hints)| read(hints) == first))
            .unwrap_or(otherwise)
    };
    out.set(match which {
        1 => common(&|hints| hints.is_read_mostly.into(), 0),
        2 => common(&|hints| hints.preferred.unwrap_or(NOWHERE), NOWHERE),
        4 => common(&|hints| hints.prefetched.unwrap_or(NOWHERE), NOWHERE),
        COHERENCY => {
            let is_coarse = if pages.allocation.is_host_visible() {
                flags & NON_COHERENT != 0
            } else {
                flags == 0
            };
            common(&|hints| (is_coarse || hints.is_coarse).into(), INDETERMINATE)
        }
        ACCESSED_BY => {
            let users = each.iter().fold(u128::MAX, |users, (_, hints)| users & hints.users);
            let devices = (0..127).chain([CPU]).filter(|device| users >> (device + 1) & 1 != 0);
            // SAFETY: the C caller gives that much room.
            unsafe { out.set_each(devices.chain(std::iter::repeat(NOWHERE)).take(room / 4)) };
            return Ok(());
        }
        _ => return Err(Status::InvalidValue),
    });
    Ok(())
}

pub fn attributes(
    outs: Address,
    rooms: Address,
    which: Address,
    count: usize,
    address: Address,
    size: usize,
) -> Result {
    require(count != 0)?;
    // SAFETY: the C caller passes that many of each, and each of the first is where a result goes.
    let (outs, rooms, which) =
        unsafe { (Out::list(outs, count)?, rooms.slice(count)?, which.slice(count)?) };
    outs.into_iter()
        .zip(rooms)
        .zip(which)
        .try_for_each(|((out, &room), &which)| attribute(out, room, which, address, size))
}

fn ordinal_of(location: Location) -> Result<i32> {
    const HOST_KINDS: std::ops::RangeInclusive<u32> = 2..=4;
    require(location.kind == Location::DEVICE || HOST_KINDS.contains(&location.kind))?;
    Ok(if location.kind == Location::DEVICE { location.id } else { CPU })
}

pub fn prefetch_to(
    address: Address,
    size: usize,
    location: Location,
    flags: u32,
    stream: StreamArg,
) -> Result {
    require(flags == 0)?;
    prefetch(address, size, ordinal_of(location)?, stream)
}

pub fn advise_for(address: Address, size: usize, advice: u32, location: Location) -> Result {
    advise(address, size, advice, ordinal_of(location)?)
}

/// Every stream may use managed memory at any time.
pub fn attach(stream: StreamArg, address: Address, size: usize, flags: u32) -> Result {
    const ATTACH_SINGLE: u32 = 4;
    let is_single = flags == ATTACH_SINGLE && stream.kind() != StreamKind::Null;
    require(is_single || matches!(flags, ATTACH_GLOBAL | ATTACH_HOST))?;
    require([0, find(address)?.size].contains(&size))
}
