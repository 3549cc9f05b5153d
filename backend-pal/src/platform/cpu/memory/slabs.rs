//! Small allocations: equal slots in shared slabs, with no system call in the usual case.
//!
//! All bookkeeping is out of kernels' reach, so a stray store cannot corrupt it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::ALIGN;
use super::pages::{HUGE_PAGE, PAGE, Pages, Span};

/// The largest allocation that belongs in a slab.
pub(super) const MAX_SMALL: usize = 64 << 10;

/// Slabs are aligned to their size, so an address leads to its slab.
const SLAB: usize = HUGE_PAGE;

#[derive(Default)]
pub(super) struct Slabs {
    by_start: FxHashMap<usize, Slab>,
    /// For each slot size, the starts of the slabs that have room.
    with_room: FxHashMap<usize, BTreeSet<usize>>,
}

struct Slab {
    span: Span,
    slot_size: usize,
    /// Slots from this one on have never been used.
    fresh: u16,
    freed: Vec<u16>,
}

impl Slab {
    fn is_full(&self) -> bool {
        // The slack at the end keeps a slight over-read of the last slot as harmless as any other.
        self.freed.is_empty() && (usize::from(self.fresh) + 1) * self.slot_size + ALIGN > SLAB
    }
}

/// The slot for `size` bytes: one of four sizes per doubling. Where that is a number of pages and
/// need not stay so, it is padded, so that equal arrays do not compete for the same cache sets.
pub(super) fn slot_size(size: usize, page_aligned: bool) -> usize {
    let unit = if page_aligned { PAGE } else { ALIGN };
    let slot = size.max(1).next_multiple_of((size.next_power_of_two() / 8).max(unit));
    if slot.is_multiple_of(PAGE) && !page_aligned { slot + ALIGN } else { slot }
}

impl Slabs {
    pub fn allocate(&mut self, slot_size: usize, pages: &mut Pages) -> Option<usize> {
        let with_room = self.with_room.entry(slot_size).or_default();
        if with_room.is_empty() {
            let span = pages.acquire(SLAB, SLAB)?;
            with_room.insert(span.start());
            self.by_start
                .insert(span.start(), Slab { span, slot_size, fresh: 0, freed: Vec::new() });
        }
        let start = *with_room.first()?;
        let slab = self.by_start.get_mut(&start)?;
        let slot = slab.freed.pop().unwrap_or_else(|| {
            slab.fresh += 1;
            slab.fresh - 1
        });
        if slab.is_full() {
            with_room.remove(&start);
        }
        Some(start + usize::from(slot) * slot_size)
    }

    /// The slab that holds `address`.
    pub fn span_of(&self, address: usize) -> Option<&Span> {
        self.by_start.get(&(address - address % SLAB)).map(|slab| &slab.span)
    }

    /// Frees a slot and returns its size, unless `address` is in no slab.
    pub fn free(&mut self, address: usize, pages: &mut Pages) -> Option<usize> {
        let start = address - address % SLAB;
        let slab = self.by_start.get_mut(&start)?;
        let slot_size = slab.slot_size;
        let with_room = self.with_room.get_mut(&slot_size)?;
        if slab.is_full() {
            with_room.insert(start);
        }
        slab.freed.push(((address - start) / slot_size) as u16);
        // The last slab of a size stays, for the allocation that is likely to follow.
        if slab.freed.len() == usize::from(slab.fresh) && with_room.len() > 1 {
            with_room.remove(&start);
            pages.release(self.by_start.remove(&start)?.span);
        }
        Some(slot_size)
    }
}
