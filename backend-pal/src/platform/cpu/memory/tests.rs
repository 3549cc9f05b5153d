use std::collections::{BTreeMap, BTreeSet};
use std::{fs, ptr, slice};

use rand::prelude::*;
use rustix::mm::{self, MapFlags, ProtFlags};

use super::*;

const MIB: usize = 1 << 20;

/// An allocator over a range of its own, which stays reserved until the tests end.
fn allocator(limit: usize) -> (Allocator, Range<usize>) {
    let (size, flags) = (256 << 30, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: the mapping is new, and only the allocator gets it.
    unsafe {
        let start = mm::mmap_anonymous(ptr::null_mut(), size, ProtFlags::empty(), flags).unwrap();
        let range = start.expose_provenance()..start.addr() + size;
        (Allocator::new(range.clone(), limit), range)
    }
}

fn bytes<'a>(address: usize, size: usize) -> &'a mut [u8] {
    // SAFETY: the tests pass only parts of live allocations.
    unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), size) }
}

/// The accessible mappings that start in `range`, as the system sees them.
fn mappings(range: &Range<usize>) -> Vec<Range<usize>> {
    let parse = |line: &str| {
        let (start, end) = line.split_once(" rw")?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter_map(parse).filter(|mapping| range.contains(&mapping.start)).collect()
}

#[test]
fn live_allocations_are_aligned_disjoint_and_keep_their_contents() {
    let mut rng = StdRng::seed_from_u64(3);
    let (mut allocator, _) = allocator(8 << 30);
    let (mut ends, mut live) = (BTreeMap::new(), Vec::new());
    for round in 0..20_000 {
        if live.len() > rng.random_range(0..600) {
            let (address, size, mark) = live.swap_remove(rng.random_range(0..live.len()));
            assert_eq!(bytes(address, size)[size - 1], mark);
            ends.remove(&address);
            allocator.free(address);
            continue;
        }
        let bits = if round % 64 == 0 { 23 } else { rng.random_range(1..19) };
        let size = rng.random_range(1..1 << bits);
        let (address, align) = match rng.random_range(0..8) {
            0 => (allocator.allocate_zeroed(size, HUGE_PAGE), HUGE_PAGE),
            1 | 2 => (allocator.allocate_pages(size), if size < PAGE { ALIGN } else { PAGE }),
            _ => (allocator.allocate(size), ALIGN),
        };
        let address = address.unwrap();
        assert_eq!(address % align, 0);
        assert!(ends.range(..address + size).next_back().is_none_or(|(_, &end)| end <= address));
        let last = &mut bytes(address, size)[size - 1];
        assert!(align != HUGE_PAGE || *last == 0);
        *last = round as u8 | 1;
        ends.insert(address, address + size);
        live.push((address, size, *last));
    }
    live.into_iter().for_each(|(address, ..)| allocator.free(address));
    assert_eq!(allocator.used(), 0);
}

#[test]
fn the_limit_holds_and_a_refusal_loses_nothing() {
    let (mut allocator, _) = allocator(64 * MIB);
    let first = allocator.allocate(48 * MIB).unwrap();
    for size in [17 * MIB, 1 << 50, usize::MAX - 300, usize::MAX] {
        assert_eq!(allocator.allocate(size), None);
        assert_eq!(allocator.allocate_zeroed(size, PAGE), None);
    }
    allocator.free(first);
    assert!(allocator.allocate(64 * MIB).is_some());
}

#[test]
fn large_blocks_have_gaps_around_them_and_fault_once_freed() {
    let (mut allocator, range) = allocator(8 << 30);
    let accessible = |address| mappings(&range).iter().any(|mapping| mapping.contains(&address));
    for size in [4 * MIB, 512 * MIB] {
        let [address, _neighbour] = [size; 2].map(|size| allocator.allocate(size).unwrap());
        assert!(accessible(address) && accessible(address + size + ALIGN - 1));
        assert!(!accessible(address - MIB) && !accessible(address + size + 2 * PAGE));
        allocator.free(address);
        assert!(!accessible(address));
    }
}

#[test]
fn a_freed_block_is_reused_with_its_pages() {
    let (mut allocator, _) = allocator(8 << 30);
    for size in [MAX_SMALL + 1, 100_000, MIB, 8 * MIB] {
        let address = allocator.allocate(size).unwrap();
        bytes(address, 1)[0] = 9;
        allocator.free(address);
        assert_eq!(allocator.allocate(size), Some(address));
        assert_eq!(bytes(address, 1)[0], 9);
    }
}

#[test]
fn equal_arrays_start_in_different_cache_sets() {
    let (mut allocator, _) = allocator(8 << 30);
    for size in [16 << 10, MIB, 64 * MIB] {
        let offsets: BTreeSet<_> =
            (0..8).map(|_| allocator.allocate(size).unwrap() % PAGE).collect();
        assert_eq!(offsets.len(), 8, "{size}");
    }
}

#[test]
fn many_allocations_take_few_mappings_and_give_them_back() {
    let (mut allocator, range) = allocator(64 << 30);
    let sizes = [300, MAX_SMALL + 1].into_iter().cycle().take(200_000);
    let addresses: Vec<_> = sizes.map(|size| allocator.allocate(size).unwrap()).collect();
    let (even, odd): (Vec<_>, Vec<_>) = (0..addresses.len()).partition(|index| index / 2 % 2 == 0);
    even.into_iter().for_each(|index| allocator.free(addresses[index]));
    assert!(mappings(&range).len() < 10_000);
    odd.into_iter().for_each(|index| allocator.free(addresses[index]));
    assert!(mappings(&range).len() <= MAX_CACHED_BLOCKS + 2);
}
