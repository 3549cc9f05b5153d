//! What the engine's tests share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::mm::{MprotectFlags, mprotect};
use wave_cpu::Arena;

/// Zeroed memory in the arena, for numbers or arrays of them. It is never freed.
pub fn allocate<T: Copy + Default>(count: usize) -> &'static mut [T] {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let bytes = (count * size_of::<T>()).next_multiple_of(4096);
    let address = Arena::global().unwrap().range().start + USED.fetch_add(bytes + 4096, Relaxed);
    let start = std::ptr::with_exposed_provenance_mut::<T>(address);
    // SAFETY: nothing else has these pages of the arena, and zeroes are valid numbers.
    unsafe {
        mprotect(start.cast(), bytes, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
        std::slice::from_raw_parts_mut(start, count)
    }
}
