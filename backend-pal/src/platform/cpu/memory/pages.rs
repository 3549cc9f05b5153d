//! Turns parts of the reserved range into memory, and back.
//!
//! A span normally gets a mapping of its own with an inaccessible gap after it, so that a pointer
//! which strays from it, or outlives it, faults. That takes two of the process's 65,530 mappings.
//! So past a budget, spans are packed into one growing mapping instead, and lose that protection.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use super::extents::Extents;

pub(super) const PAGE: usize = 4096;
pub(super) const HUGE_PAGE: usize = 2 << 20;

const MAX_GUARDED_SPANS: usize = 8192;

/// Whole pages of memory, which must be given back to [`Pages::release`].
pub(super) struct Span(Range<usize>);

impl Span {
    pub fn start(&self) -> usize {
        self.0.start
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn pointer(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0.start)
    }

    /// Sets the pages' protection, and says whether that worked.
    fn protect(&self, flags: MprotectFlags) -> bool {
        // SAFETY: the pages are in the reserved range and hold no Rust value.
        unsafe { mm::mprotect(self.pointer(), self.len(), flags) }.is_ok()
    }

    fn open(&self) -> bool {
        self.protect(MprotectFlags::READ | MprotectFlags::WRITE)
    }

    fn advise(&self, advice: Advice) -> bool {
        // SAFETY: as in `protect`.
        unsafe { mm::madvise(self.pointer(), self.len(), advice) }.is_ok()
    }

    /// Replaces the pages with fresh, inaccessible ones, which merge with the gaps around them.
    fn unmap(&self) -> bool {
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: as in `protect`.
        unsafe { mm::mmap_anonymous(self.pointer(), self.len(), ProtFlags::empty(), flags) }.is_ok()
    }
}

pub(super) struct Pages {
    guarded: Extents,
    guarded_spans: usize,
    packed: Extents,
    /// The part of the packed zone that has been made accessible.
    opened: Range<usize>,
}

impl Pages {
    /// # Safety
    /// `range` is mapped, inaccessible and untouched, and nothing else will ever use it.
    pub unsafe fn new(range: Range<usize>) -> Self {
        let start = (range.start + 1).next_multiple_of(HUGE_PAGE);
        let border = (range.end - range.len() / 4).next_multiple_of(HUGE_PAGE);
        Self {
            guarded: Extents::new(start..border),
            guarded_spans: 0,
            packed: Extents::new(border..range.end - PAGE),
            opened: border..border,
        }
    }

    /// At least `size` bytes of zeroes, aligned to `align`, which is at most a huge page.
    pub fn acquire(&mut self, size: usize, align: usize) -> Option<Span> {
        let size = size.next_multiple_of(PAGE);
        self.acquire_guarded(size).or_else(|| self.acquire_packed(size, align.max(PAGE)))
    }

    fn acquire_guarded(&mut self, size: usize) -> Option<Span> {
        if self.guarded_spans == MAX_GUARDED_SPANS {
            return None;
        }
        let extent = self.guarded.take(with_gap(size), HUGE_PAGE)?;
        let span = Span(extent.start..extent.start + size);
        if !span.open() {
            self.guarded.give_back(extent);
            return None;
        }
        self.guarded_spans += 1;
        Some(span)
    }

    fn acquire_packed(&mut self, size: usize, align: usize) -> Option<Span> {
        let extent = self.packed.take(size, align)?;
        if extent.end > self.opened.end {
            if !Span(self.opened.end..extent.end).open() {
                self.packed.give_back(extent);
                return None;
            }
            self.opened.end = extent.end;
        }
        Some(Span(extent))
    }

    /// Returns the memory to the system. If the system refuses, the addresses are not used again,
    /// since they would not hold zeroes.
    pub fn release(&mut self, span: Span) {
        if !self.is_guarded(&span) {
            if span.advise(Advice::LinuxDontNeed) {
                self.packed.give_back(span.0);
            }
        } else if span.unmap() {
            self.guarded_spans -= 1;
            self.guarded.give_back(span.start()..span.start() + with_gap(span.len()));
        }
    }

    /// Asks for transparent huge pages, which a system without them ignores.
    pub fn prefer_huge_pages(&self, span: &Span) {
        if self.is_guarded(span) {
            span.advise(Advice::LinuxHugepage);
        }
    }

    /// Makes a span inaccessible, if that takes no further mapping, while keeping its memory.
    pub fn close(&self, span: &Span) {
        if self.is_guarded(span) {
            span.protect(MprotectFlags::empty());
        }
    }

    /// Undoes [`close`](Self::close), and says whether that worked.
    pub fn reopen(&self, span: &Span) -> bool {
        span.open()
    }

    fn is_guarded(&self, span: &Span) -> bool {
        span.start() < self.opened.start
    }
}

fn with_gap(size: usize) -> usize {
    size.next_multiple_of(HUGE_PAGE) + HUGE_PAGE
}
