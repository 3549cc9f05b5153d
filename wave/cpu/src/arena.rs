//! The range of addresses that kernels may touch.
//!
//! Pages of the arena that hold nothing are inaccessible, so a stray access inside it traps. It lies between two
//! inaccessible guards, each larger than any scaled 32-bit index. So an access needs only its 64-bit base tested.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::{Mutex, RwLock};
use rustix::mm::{MprotectFlags, ProtFlags};

use crate::mapping::Mapping;

const GIB: usize = 1 << 30;
const LARGEST_ARENA: usize = 1024 * GIB;
const SMALLEST_ARENA: usize = GIB / 4;
/// How far outside the arena a base may point, as one does whose lower half is added later.
const MARGIN: usize = 8 * GIB;
/// How far from a base in the window an access may be without a test of its own.
pub(crate) const REACH: u64 = 512 * GIB as u64;

/// The size of a block for one dispatch's packet and arguments.
pub(crate) const BLOCK_BYTES: usize = 128 << 10;
/// How many dispatches can run at once.
const BLOCKS: usize = 1024;

static GLOBAL: OnceLock<Result<Arena, ArenaError>> = OnceLock::new();

/// The address space for device memory could not be reserved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot reserve address space for device memory: {0}")]
pub struct ArenaError(rustix::io::Errno);

/// The process-wide range for all memory that kernels may touch. It starts inaccessible; its user allocates in it.
pub struct Arena {
    mapping: Mapping,
    /// The size of each guard: 0 if the process may not have that much address space.
    guard: usize,
    /// Blocks that were used and are free, and how many have been made.
    blocks: Mutex<(Vec<usize>, usize)>,
    /// How often each range is registered, by its start and end.
    host: RwLock<BTreeMap<(usize, usize), usize>>,
}

impl Arena {
    /// The arena, which is reserved on first use.
    pub fn global() -> Result<&'static Arena, ArenaError> {
        GLOBAL.get_or_init(Arena::reserve).as_ref().map_err(Clone::clone)
    }

    /// The arena if it exists. Safe in a signal handler.
    pub(crate) fn existing() -> Option<&'static Arena> {
        GLOBAL.get()?.as_ref().ok()
    }

    fn reserve() -> Result<Arena, ArenaError> {
        let (mut size, mut guard) = (LARGEST_ARENA, REACH as usize + 2 * MARGIN);
        loop {
            match Mapping::new(size + 2 * guard, ProtFlags::empty()) {
                Ok(mapping) => {
                    return Ok(Arena {
                        mapping,
                        guard,
                        blocks: Mutex::default(),
                        host: RwLock::default(),
                    });
                }
                Err(error) if size == SMALLEST_ARENA => return Err(ArenaError(error)),
                Err(_) => (size, guard) = (size / 2, 0),
            }
        }
    }

    /// The addresses that the arena's user may allocate.
    pub fn range(&self) -> Range<usize> {
        let all = self.mapping.addresses();
        (all.start + self.guard + BLOCKS * BLOCK_BYTES).next_multiple_of(2 << 20)
            ..(all.end - self.guard - 1) & !((2 << 20) - 1)
    }

    /// Lets kernels reach host memory outside the arena, more slowly. It must stay mapped until it is unregistered.
    pub fn register_host(&self, range: Range<usize>) {
        *self.host.write().entry((range.start, range.end)).or_default() += 1;
    }

    /// Undoes one [`Arena::register_host`] of the same range.
    pub fn unregister_host(&self, range: Range<usize>) {
        if let Entry::Occupied(mut count) = self.host.write().entry((range.start, range.end)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    /// The arena with its guards. An access that starts here is safe to try.
    pub(crate) fn reservation(&self) -> Range<usize> {
        let all = self.mapping.addresses();
        all.start..all.end - size_of::<u64>()
    }

    /// Whether the process was allowed the address space for guards, which compiled code relies on.
    pub(crate) fn has_guards(&self) -> bool {
        self.guard != 0
    }

    /// The bases from which anything within [`REACH`] is safe to try, if there are guards.
    pub(crate) fn window(&self) -> Range<usize> {
        let all = self.mapping.addresses();
        (all.start + self.guard).saturating_sub(MARGIN)..all.end - self.guard + MARGIN
    }

    /// The reservation or the registered range that holds `address`.
    pub(crate) fn range_around(&self, address: usize) -> Option<Range<usize>> {
        let holds = |range: &Range<usize>| range.contains(&address);
        Some(self.reservation()).filter(holds).or_else(|| {
            self.host
                .read()
                .range(..=(address, usize::MAX))
                .rev()
                .map(|(&(start, end), _)| start..end)
                .find(holds)
        })
    }

    /// Lends [`BLOCK_BYTES`] of writable memory that kernels can reach.
    pub(crate) fn lend_block(&'static self) -> Option<Block> {
        let (free, made) = &mut *self.blocks.lock();
        let offset = free.pop().or_else(|| {
            let offset = (*made < BLOCKS).then_some(self.guard + *made * BLOCK_BYTES)?;
            self.mapping
                .protect(offset..offset + BLOCK_BYTES, MprotectFlags::READ | MprotectFlags::WRITE)
                .ok()?;
            *made += 1;
            Some(offset)
        })?;
        Some(Block { arena: self, offset })
    }
}

/// See [`Arena::lend_block`].
pub(crate) struct Block {
    arena: &'static Arena,
    offset: usize,
}

impl Block {
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the block is mapped for good, and lent to one owner at a time.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.arena.mapping.as_ptr().add(self.offset),
                BLOCK_BYTES,
            )
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.arena.blocks.lock().0.push(self.offset);
    }
}
