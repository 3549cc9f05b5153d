//! A record of what the interpreter wrote to shared memory, so that a workgroup can be undone and run again.

use std::cell::RefCell;

use wave_ir::Width;

use crate::memory::{read, write};

/// A place that was written, and what it held at some time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) place: *mut u8,
    width: Width,
    pub(crate) value: u64,
}

/// Each write, with what it replaced.
#[derive(Default)]
pub(crate) struct Journal(RefCell<Vec<Entry>>);

impl Journal {
    /// # Safety
    ///
    /// `place` is safe to try, and is about to be written.
    #[cold]
    pub(crate) unsafe fn note(&self, place: *mut u8, width: Width) {
        // SAFETY: passed on from the caller. A fault comes before the journal is borrowed.
        let value = unsafe { read(place, width) };
        self.0.borrow_mut().push(Entry { place, width, value });
    }

    /// Puts back what each place held at first, and gives what each held just now.
    ///
    /// # Safety
    ///
    /// The places are still mapped.
    pub(crate) unsafe fn undo(&self) -> Vec<Entry> {
        let entries = self.0.borrow();
        // SAFETY: each place has been written before.
        unsafe {
            let outcome = entries
                .iter()
                .map(|entry| Entry { value: read(entry.place, entry.width), ..*entry })
                .collect();
            entries.iter().rev().for_each(|entry| write(entry.place, entry.width, entry.value));
            outcome
        }
    }
}
