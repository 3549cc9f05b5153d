//! Turns parts of the reserved range into memory, and back.
//!
//! A span normally gets a mapping of its own with an inaccessible gap after it, so that a pointer
//! which strays from it, or outlives it, faults. That takes two of the process's 65,530 mappings.
//! So past a budget, spans are packed into one growing mapping instead, and lose that protection.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::{ptr, slice};

use amd_common::shared_file::{self, FileName};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

use super::extents::Extents;

pub const PAGE: usize = 4096;
pub(super) const HUGE_PAGE: usize = 2 << 20;

const MAX_GUARDED_SPANS: usize = 8192;

/// Whole pages of memory, which must be given back to [`Pages::release`].
pub struct Span(Range<usize>);

/// Memory that can appear at several addresses. Its own mapping is only there to be copied, and is inaccessible.
pub struct SharedPages(Range<usize>);

impl SharedPages {
    /// The start of a file, or else zeroes.
    pub fn new(file: Option<&File>, size: usize) -> io::Result<Self> {
        let (anywhere, none, flags) =
            (ptr::null_mut(), ProtFlags::empty(), MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: the system picks the address.
        let start = unsafe {
            match file {
                Some(file) => mm::mmap(anywhere, size, none, flags, file, 0),
                None => mm::mmap_anonymous(anywhere, size, none, flags),
            }
        }?
        .expose_provenance();
        Ok(Self(start..start + size))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl Drop for SharedPages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and inaccessible.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.0.start), self.len()) };
    }
}

impl Span {
    /// # Safety
    /// The range lies in one that [`Pages::reserve`] gave.
    pub unsafe fn of(range: Range<u64>) -> Self {
        Self(range.start as usize..range.end as usize)
    }

    /// Replaces the pages by some of `pages`, which are inaccessible at first.
    pub fn show(&self, pages: &SharedPages, offset: usize) -> io::Result<()> {
        let from = ptr::with_exposed_provenance_mut(pages.0.start + offset);
        // SAFETY: as in `protect`. With an old size of 0, the original mapping stays.
        unsafe { mm::mremap_fixed(from, 0, self.len(), MremapFlags::MAYMOVE, self.pointer()) }?;
        Ok(())
    }

    pub fn start(&self) -> usize {
        self.0.start
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn pointer(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0.start)
    }

    pub fn protect(&self, flags: MprotectFlags) -> io::Result<()> {
        // SAFETY: the pages are in the reserved range and hold no Rust value.
        Ok(unsafe { mm::mprotect(self.pointer(), self.len(), flags) }?)
    }

    pub fn open(&self) -> bool {
        self.protect(MprotectFlags::READ | MprotectFlags::WRITE).is_ok()
    }

    fn advise(&self, advice: Advice) -> bool {
        // SAFETY: as in `protect`.
        unsafe { mm::madvise(self.pointer(), self.len(), advice) }.is_ok()
    }

    /// Replaces the pages with fresh, inaccessible ones, which merge with the gaps around them.
    pub fn unmap(&self) -> bool {
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: as in `protect`.
        unsafe { mm::mmap_anonymous(self.pointer(), self.len(), ProtFlags::empty(), flags) }.is_ok()
    }
}

pub struct Pages {
    guarded: Extents,
    guarded_spans: usize,
    packed: Extents,
    /// The part of the packed zone that has been made accessible.
    opened: Range<usize>,
    /// The spans that other processes can open, by their starts, with their ends.
    exported: BTreeMap<usize, (usize, FileName, File)>,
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
            exported: BTreeMap::new(),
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

    /// Addresses that stay inaccessible, aligned to `align`.
    pub fn reserve(&mut self, size: usize, align: usize) -> Option<usize> {
        (size < isize::MAX as usize)
            .then(|| self.guarded.take(with_gap(size), align.max(HUGE_PAGE)))?
            .map(|extent| extent.start)
    }

    pub fn unreserve(&mut self, range: Range<usize>) {
        self.guarded.give_back(range.start..range.start + with_gap(range.len()));
    }

    /// The file that holds `address`, with the offset in it.
    pub fn exported(&self, address: usize) -> Option<(FileName, usize)> {
        let (start, (end, name, _)) = self.exported.range(..=address).next_back()?;
        (address < *end).then(|| (*name, address - start))
    }

    /// Moves a span's contents into a file. Nothing may use the span meanwhile.
    pub fn export(&mut self, span: &Span) -> io::Result<()> {
        if self.exported.contains_key(&span.start()) {
            return Ok(());
        }
        let mut file = shared_file::create(span.len())?;
        let name = FileName::of(&file)?;
        // SAFETY: the pages are accessible, and hold plain bytes that nothing is writing.
        unsafe {
            file.write_all(slice::from_raw_parts(span.pointer().cast(), span.len()))?;
            mm::mmap(
                span.pointer(),
                span.len(),
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED | MapFlags::FIXED,
                &file,
                0,
            )?;
        }
        self.exported.insert(span.start(), (span.0.end, name, file));
        Ok(())
    }

    /// A span that shows all of `pages`.
    pub fn import(&mut self, pages: &SharedPages) -> Option<Span> {
        let span = self.acquire_guarded(pages.len())?;
        if span.show(pages, 0).is_ok() && span.open() {
            return Some(span);
        }
        self.release(span);
        None
    }

    /// Returns the memory to the system. If the system refuses, the addresses are not used again,
    /// since they would not hold zeroes.
    pub fn release(&mut self, span: Span) {
        let was_exported = self.exported.remove(&span.start()).is_some();
        if !self.is_guarded(&span) {
            let is_cleared = if was_exported {
                span.unmap() && span.open()
            } else {
                span.advise(Advice::LinuxDontNeed)
            };
            if is_cleared {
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
            let _ = span.protect(MprotectFlags::empty());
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
