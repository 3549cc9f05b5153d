//! Anonymous memory mappings.

use std::ops::Range;
use std::ptr::{self, NonNull};

use rustix::io::Result;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

/// Pages that are zero at first, take memory only once touched, and are unmapped on drop.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping is only an address range. It gives out raw pointers, whose users answer for what they do.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn new(len: usize, access: ProtFlags) -> Result<Mapping> {
        // SAFETY: with no address given, the kernel picks a range that nothing else uses.
        let start = unsafe {
            mm::mmap_anonymous(
                ptr::null_mut(),
                len,
                access,
                MapFlags::PRIVATE | MapFlags::NORESERVE,
            )
        }?;
        Ok(Mapping { start: NonNull::new(start.cast()).ok_or(rustix::io::Errno::NOMEM)?, len })
    }

    pub(crate) fn writable(len: usize) -> Result<Mapping> {
        Mapping::new(len, ProtFlags::READ | ProtFlags::WRITE)
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        let start = self.start.as_ptr().expose_provenance();
        start..start + self.len
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Changes the access to the pages at `offsets`.
    pub(crate) fn protect(&self, offsets: Range<usize>, access: MprotectFlags) -> Result<()> {
        assert!(offsets.end <= self.len);
        // SAFETY: the pages are this mapping's own, and it has given out no references to them.
        unsafe { mm::mprotect(self.as_ptr().add(offsets.start).cast(), offsets.len(), access) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own. Failure would only leave it mapped.
        let _ = unsafe { mm::munmap(self.as_ptr().cast(), self.len) };
    }
}
