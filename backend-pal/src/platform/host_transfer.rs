//! Copies and fills by the host. One core cannot saturate memory, so large ones are shared among threads.

use std::ops::Range;
use std::{ptr, slice, thread};

use amd_common::device::{Extent, Pattern, Region};

/// The least work that repays starting a thread.
const BYTES_PER_THREAD: usize = 4 << 20;

/// Past this many threads, memory is the limit.
const MAX_THREADS: usize = 8;

/// # Safety
/// The host may read every row of `from` and write every row of `to`.
pub(super) unsafe fn copy(to: Region, from: Region, extent: Extent, threads: usize) {
    // Overlap is the program's mistake, but within one row it still behaves as `memmove`.
    let overlapping = to.address.abs_diff(from.address) < extent.width as u64;
    share(extent, if overlapping { 1 } else { threads }, |row, bytes| {
        let (to, from) = (locate(to, row, bytes.start), locate(from, row, bytes.start));
        // SAFETY: both are parts of rows that the caller vouches for.
        unsafe { ptr::copy(from, to, bytes.len()) }
    });
}

/// # Safety
/// The host may write every row of `to`.
pub(super) unsafe fn fill(to: Region, pattern: Pattern, extent: Extent, threads: usize) {
    share(extent, threads, |row, bytes| {
        let start = locate(to, row, bytes.start);
        // SAFETY: this is part of a row that the caller vouches for, and no other thread has it.
        pattern.fill(unsafe { slice::from_raw_parts_mut(start, bytes.len()) });
    });
}

/// A row's index within its slice, and the slice's index.
type Row = (usize, usize);

fn locate(region: Region, (y, z): Row, x: usize) -> *mut u8 {
    let offset = z * region.slice_pitch + y * region.row_pitch + x;
    ptr::with_exposed_provenance_mut(region.address as usize + offset)
}

/// Calls `work` on parts of rows that together cover `extent` once. Each part starts at a multiple
/// of every pattern's size.
fn share(extent: Extent, threads: usize, work: impl Fn(Row, Range<usize>) + Sync) {
    let Extent { width, height, depth } = extent;
    let rows = height * depth;
    let parts = (width * rows / BYTES_PER_THREAD).min(threads).clamp(1, MAX_THREADS);
    let run_part = |part: usize| {
        if rows >= 4 * parts || parts == 1 {
            for row in rows * part / parts..rows * (part + 1) / parts {
                work((row % height, row / height), 0..width);
            }
        } else {
            let edge = |part: usize| (width * part / parts).next_multiple_of(4096).min(width);
            (0..rows)
                .for_each(|row| work((row % height, row / height), edge(part)..edge(part + 1)));
        }
    };
    if parts == 1 {
        return run_part(0);
    }
    thread::scope(|scope| {
        for part in 1..parts {
            if thread::Builder::new().spawn_scoped(scope, move || run_part(part)).is_err() {
                run_part(part);
            }
        }
        run_part(0);
    });
}

#[cfg(test)]
mod tests {
    use amd_common::device::Residence;
    use rand::prelude::*;

    use super::*;

    const EXTENTS: [Extent; 4] = [
        Extent { width: 6, height: 3, depth: 2 },
        Extent { width: 0, height: 3, depth: 2 },
        Extent { width: (6 << 20) + 2, height: 2, depth: 1 },
        Extent { width: 1002, height: 4099, depth: 3 },
    ];

    /// A buffer with `padding` bytes after each row and slice, and the region that it holds.
    fn padded(extent: Extent, padding: usize) -> (Vec<u8>, Region) {
        let row_pitch = extent.width + padding;
        let slice_pitch = row_pitch * extent.height + padding;
        let mut buffer = vec![0xee; slice_pitch * extent.depth];
        let address = buffer.as_mut_ptr().expose_provenance() as u64;
        (buffer, Region { address, residence: Residence::Pageable, row_pitch, slice_pitch })
    }

    fn rows(region: Region, extent: Extent) -> impl Iterator<Item = Range<usize>> {
        let starts = region.rows(extent).map(move |row| (row - region.address) as usize);
        starts.map(move |start| start..start + extent.width)
    }

    #[test]
    fn copies_exactly_the_box() {
        for extent in EXTENTS {
            let ((target, to), (mut source, from)) = (padded(extent, 3), padded(extent, 10));
            SmallRng::seed_from_u64(1).fill_bytes(&mut source);
            let mut expected = target.clone();
            for (to, from) in rows(to, extent).zip(rows(from, extent)) {
                expected[to].copy_from_slice(&source[from]);
            }
            // SAFETY: both regions lie in their buffers.
            unsafe { copy(to, from, extent, 3) };
            assert!(target == expected, "{extent:?}");
        }
    }

    #[test]
    fn fills_exactly_the_box() {
        for extent in EXTENTS {
            for (pattern, bytes) in [(Pattern::U8(7), [7, 7]), (Pattern::U16(0x0201), [1, 2])] {
                let (target, to) = padded(extent, 3);
                let mut expected = target.clone();
                rows(to, extent).for_each(|row| expected[row].as_chunks_mut().0.fill(bytes));
                // SAFETY: the region lies in its buffer.
                unsafe { fill(to, pattern, extent, 3) };
                assert!(target == expected, "{extent:?}");
            }
        }
    }
}
