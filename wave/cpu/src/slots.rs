//! Shares storage among values whose lifetimes do not overlap.
//!
//! Time is a position in the code, laid out so that every definition comes before its uses, and only loops go back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// From the position where a value is written to the last one where it may be read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lifetime {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Lifetime {
    pub(crate) fn begin(&mut self, position: u32) {
        *self = Lifetime { start: position, end: self.end.max(position) };
    }

    pub(crate) fn read_at(&mut self, position: u32) {
        self.end = self.end.max(position);
    }
}

/// Keeps each value that is live at the start of one of `loops` until that loop's end.
pub(crate) fn extend_over_loops(lifetimes: &mut [Lifetime], mut loops: Vec<Range<u32>>) {
    loops.sort_unstable_by_key(|range| range.start);
    for lifetime in lifetimes {
        let mut next = loops.partition_point(|range| range.start <= lifetime.start);
        while let Some(range) = loops.get(next).filter(|range| range.start <= lifetime.end) {
            lifetime.read_at(range.end);
            next += 1;
        }
    }
}

/// A value that needs storage.
pub(crate) struct Request<Class> {
    pub(crate) lifetime: Lifetime,
    /// Only values of the same class share.
    pub(crate) class: Class,
    /// A request that this value is copied to or from, and that should have its slot after it.
    pub(crate) heir: Option<usize>,
}

/// The slot of each request, and the class of each slot. A value may take the slot of an operand that dies with it.
pub(crate) fn assign<Class: Copy + Eq + std::hash::Hash>(
    requests: &[Option<Request<Class>>],
) -> (Vec<Option<u32>>, Vec<Class>) {
    let mut order: Vec<_> = requests
        .iter()
        .enumerate()
        .filter_map(|(index, request)| Some((index, request.as_ref()?)))
        .collect();
    order.sort_by_key(|(_, request)| request.lifetime.start);

    let (mut slots, mut classes) = (vec![None; requests.len()], Vec::new());
    let mut free: FxHashMap<Class, Vec<u32>> = FxHashMap::default();
    let mut active = BinaryHeap::new();
    for (index, request) in order {
        // Phis of one block start together, and must not take each other's slots.
        while let Some(&Reverse((end, start, old, slot))) = active.peek()
            && end <= request.lifetime.start
            && start < request.lifetime.start
        {
            active.pop();
            let class = classes[slot as usize];
            let heir = requests[old as usize].as_ref().and_then(|old: &Request<Class>| old.heir);
            match heir.filter(|&heir| {
                slots[heir].is_none()
                    && requests[heir].as_ref().is_some_and(|heir| heir.class == class)
            }) {
                Some(heir) => slots[heir] = Some(slot),
                None => free.entry(class).or_default().push(slot),
            }
        }
        let slot = *slots[index].get_or_insert_with(|| {
            free.get_mut(&request.class).and_then(Vec::pop).unwrap_or_else(|| {
                classes.push(request.class);
                classes.len() as u32 - 1
            })
        });
        active.push(Reverse((request.lifetime.end, request.lifetime.start, index as u32, slot)));
    }
    (slots, classes)
}

/// For each value, the one that should inherit its slot so that a phi costs no copy.
pub(crate) fn heirs(function: &wave_ir::Function) -> Vec<Option<usize>> {
    let mut heirs = vec![None; function.values().len()];
    for phi in function.blocks().flat_map(|block| function.phis(block)) {
        for &arg in &function[phi].args {
            let (earlier, later) = (arg.min(phi), arg.max(phi));
            heirs[earlier.as_u32() as usize] = Some(later.as_u32() as usize);
        }
    }
    heirs
}
