//! The free parts of a range of addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Best fit with coalescing, in logarithmic time.
#[derive(Default)]
pub(super) struct Extents {
    /// The end of each free extent, by its start.
    ends: BTreeMap<usize, usize>,
    /// The length and start of each.
    by_length: BTreeSet<(usize, usize)>,
}

impl Extents {
    pub fn new(range: Range<usize>) -> Self {
        let mut extents = Self::default();
        extents.insert(range);
        extents
    }

    /// Takes `length` addresses that start at a multiple of `align`.
    pub fn take(&mut self, length: usize, align: usize) -> Option<Range<usize>> {
        let fits = |&&(free, start): &&(usize, usize)| {
            start.next_multiple_of(align) + length <= start + free
        };
        let tightest = self.by_length.range((length, 0)..).next().filter(fits);
        let &(free, first) =
            tightest.or_else(|| self.by_length.range((length + align, 0)..).next())?;
        let start = first.next_multiple_of(align);
        self.remove(first..first + free);
        self.insert(first..start);
        self.insert(start + length..first + free);
        Some(start..start + length)
    }

    pub fn give_back(&mut self, mut range: Range<usize>) {
        if let Some((&start, &end)) = self.ends.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(start..end);
            range.start = start;
        }
        if let Some(&end) = self.ends.get(&range.end) {
            self.remove(range.end..end);
            range.end = end;
        }
        self.insert(range);
    }

    fn insert(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.by_length.insert((range.len(), range.start));
        }
    }

    fn remove(&mut self, range: Range<usize>) {
        self.ends.remove(&range.start);
        self.by_length.remove(&(range.len(), range.start));
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn everything_given_back_coalesces() {
        let mut rng = StdRng::seed_from_u64(2);
        let mut extents = Extents::new(5..100_000);
        let mut taken: Vec<_> = (0..500)
            .map(|_| {
                let align = 1 << rng.random_range(0..6);
                let range = extents.take(rng.random_range(1..100), align).unwrap();
                assert_eq!(range.start % align, 0);
                range
            })
            .collect();
        taken.shuffle(&mut rng);
        taken.into_iter().for_each(|range| extents.give_back(range));
        assert_eq!(extents.take(99_995, 1), Some(5..100_000));
        assert_eq!(extents.take(1, 1), None);
    }
}
