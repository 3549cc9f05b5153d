//! The allocator over the engine's arena.
//!
//! Small allocations share [slabs](slabs); each larger one is a block with [pages](pages) of its
//! own. Freed blocks wait in a small cache, because a program that allocates in a loop would
//! otherwise spend its time having the same pages zeroed.

mod extents;
mod pages;
mod slabs;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use amd_common::shared_file::FileName;
use rustc_hash::FxHashMap;

use self::pages::{HUGE_PAGE, Pages};
pub(super) use self::pages::{PAGE, SharedPages, Span};
use self::slabs::{MAX_SMALL, Slabs};

/// The least alignment of any allocation.
const ALIGN: usize = 256;

const MAX_CACHED_BLOCKS: usize = 32;
const MAX_CACHED_BYTES: usize = 256 << 20;

/// How many different offsets successive blocks get. See [`Allocator::allocate_block`].
const STAGGERS: usize = 16;

pub(super) struct Allocator {
    pages: Pages,
    /// For device memory, then for what the host may write. Only the first can be moved, to be exported.
    slabs: [Slabs; 2],
    /// By the address that was handed out.
    blocks: FxHashMap<usize, Block>,
    /// Oldest first.
    cache: VecDeque<Block>,
    cached_bytes: usize,
    used: usize,
    limit: usize,
    stagger: usize,
}

struct Block {
    span: Span,
    address: usize,
    /// What counts as used: the request, rounded up to [`ALIGN`].
    size: usize,
    cacheable: bool,
}

impl Block {
    /// Whether the block is large enough that the system calls which make it fault while cached
    /// are nothing beside the time to use it.
    fn is_huge(&self) -> bool {
        self.span.len() > HUGE_PAGE
    }

    /// Libraries read a little past their arrays, which GPUs, with their large pages, forgive.
    fn capacity(&self) -> usize {
        self.span.start() + self.span.len() - self.address - ALIGN
    }
}

impl Allocator {
    /// An allocator that hands out at most `limit` bytes at a time.
    ///
    /// # Safety
    /// `range` is mapped, inaccessible and untouched, and nothing else will ever use it.
    pub unsafe fn new(range: Range<usize>, limit: usize) -> Self {
        // SAFETY: the caller makes the same promise.
        let pages = unsafe { Pages::new(range) };
        let (slabs, blocks, cache) = Default::default();
        Self { pages, slabs, blocks, cache, cached_bytes: 0, used: 0, limit, stagger: 0 }
    }

    /// The bytes in live allocations.
    pub fn used(&self) -> usize {
        self.used
    }

    pub fn allocate(&mut self, size: usize) -> Option<usize> {
        self.allocate_aligned(size, ALIGN, false)
    }

    /// Like [`allocate`](Self::allocate), for memory that the host uses. It is aligned to a page if it is as large as one.
    pub fn allocate_pages(&mut self, size: usize) -> Option<usize> {
        self.allocate_aligned(size, if size < PAGE { ALIGN } else { PAGE }, true)
    }

    /// A block of zeroes at the start of its own pages. `align` is at most a huge page.
    pub fn allocate_zeroed(&mut self, size: usize, align: usize) -> Option<usize> {
        let size = self.admit(size)?;
        let span = self.retrying(|this| this.pages.acquire(size + ALIGN, align))?;
        Some(self.hand_out(Block { address: span.start(), span, size, cacheable: false }))
    }

    /// Frees an allocation. Anything else must not be passed.
    pub fn free(&mut self, address: usize) {
        if let Some(slot_size) =
            self.slabs.iter_mut().find_map(|slabs| slabs.free(address, &mut self.pages))
        {
            self.used -= slot_size;
        } else if let Some(block) = self.blocks.remove(&address) {
            self.used -= block.size;
            self.retire(block);
        }
    }

    pub fn pages(&mut self) -> &mut Pages {
        &mut self.pages
    }

    /// Counts memory from elsewhere as used, unless that would pass the limit.
    pub fn charge(&mut self, size: usize) -> Option<()> {
        self.admit(size).map(|size| self.used += size)
    }

    /// Undoes [`charge`](Self::charge).
    pub fn refund(&mut self, size: usize) {
        self.used -= size.next_multiple_of(ALIGN);
    }

    /// Lets other processes open a device allocation, which nothing may use meanwhile. Gives its file and its offset there.
    pub fn export(&mut self, address: usize) -> io::Result<(FileName, usize)> {
        let block = self.blocks.get_mut(&address).map(|block| {
            block.cacheable = false;
            &block.span
        });
        self.pages
            .export(block.or(self.slabs[0].span_of(address)).ok_or(io::ErrorKind::NotFound)?)?;
        Ok(self.pages.exported(address).ok_or(io::ErrorKind::NotFound)?)
    }

    /// An allocation that is the part of `pages` from `offset` on.
    pub fn import(&mut self, pages: &SharedPages, offset: usize) -> Option<usize> {
        let span = self.pages.import(pages)?;
        Some(self.hand_out(Block {
            address: span.start() + offset,
            span,
            size: 0,
            cacheable: false,
        }))
    }

    fn allocate_aligned(&mut self, size: usize, align: usize, is_for_host: bool) -> Option<usize> {
        if size > MAX_SMALL {
            let size = self.admit(size)?;
            let block = self.reuse(size, align).or_else(|| self.allocate_block(size, align))?;
            return Some(self.hand_out(block));
        }
        let slot_size = self.admit(slabs::slot_size(size, align == PAGE))?;
        let address = self.retrying(|this| {
            this.slabs[usize::from(is_for_host)].allocate(slot_size, &mut this.pages)
        })?;
        self.used += slot_size;
        Some(address)
    }

    /// Rounds a request up, unless it is over the limit. The cache gives way to it.
    fn admit(&mut self, size: usize) -> Option<usize> {
        let size = size.checked_next_multiple_of(ALIGN)?;
        let spare = (self.limit - self.used).checked_sub(size)?;
        self.shrink_cache(MAX_CACHED_BLOCKS, spare);
        Some(size)
    }

    fn retrying<T>(&mut self, attempt: impl Fn(&mut Self) -> Option<T>) -> Option<T> {
        attempt(self).or_else(|| {
            self.shrink_cache(0, 0);
            attempt(self)
        })
    }

    /// Spans start on huge pages, so element `i` of every array would fall into the same cache
    /// set, and loads would falsely depend on stores to other arrays. So each block starts a
    /// different number of pages, and of lines within a page, into its span.
    fn allocate_block(&mut self, size: usize, align: usize) -> Option<Block> {
        self.stagger = (self.stagger + 7) % STAGGERS;
        let offset = self.stagger * (PAGE + ALIGN) / align * align;
        let span = self.retrying(|this| this.pages.acquire(offset + size + ALIGN, PAGE))?;
        let block = Block { address: span.start() + offset, span, size, cacheable: true };
        if block.is_huge() {
            self.pages.prefer_huge_pages(&block.span);
        }
        Some(block)
    }

    fn hand_out(&mut self, block: Block) -> usize {
        let address = block.address;
        self.used += block.size;
        self.blocks.insert(address, block);
        address
    }

    /// Takes a cached block that is barely larger than needed, so that overruns still fault soon.
    fn reuse(&mut self, size: usize, align: usize) -> Option<Block> {
        let suits = |block: &Block| {
            (size..=size + size / 16).contains(&block.capacity())
                && block.address.is_multiple_of(align)
        };
        let block = self.cache.remove(self.cache.iter().rposition(suits)?)?;
        self.cached_bytes -= block.span.len();
        if block.is_huge() && !self.pages.reopen(&block.span) {
            self.pages.release(block.span);
            return None;
        }
        Some(Block { size, ..block })
    }

    fn retire(&mut self, block: Block) {
        let room = MAX_CACHED_BYTES.min(self.limit / 16).checked_sub(block.span.len());
        let Some(room) = room.filter(|_| block.cacheable) else {
            return self.pages.release(block.span);
        };
        self.shrink_cache(MAX_CACHED_BLOCKS - 1, room);
        if block.is_huge() {
            self.pages.close(&block.span);
        }
        self.cached_bytes += block.span.len();
        self.cache.push_back(block);
    }

    fn shrink_cache(&mut self, blocks: usize, bytes: usize) {
        while (self.cache.len() > blocks || self.cached_bytes > bytes)
            && let Some(oldest) = self.cache.pop_front()
        {
            self.cached_bytes -= oldest.span.len();
            self.pages.release(oldest.span);
        }
    }
}
