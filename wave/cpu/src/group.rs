//! A running workgroup: the state that interpreter and compiled code share, and the order in which its waves run.
//!
//! All waves of a workgroup run on one thread, one after another, in *rounds*. In a round each wave that can run goes
//! on until it exits, reaches a barrier or yields.

use std::cell::Cell;
use std::ptr;

use rustix::mm::{MprotectFlags, ProtFlags};

use crate::arena::Arena;
use crate::dispatch::{Alias, Segments};
use crate::journal::Journal;
use crate::mapping::Mapping;

/// The most LDS that a workgroup can have.
pub(crate) const LDS_BYTES: u32 = 160 << 10;
/// How far on either side of LDS there are zeroes that cannot be written, so that compiled loads need no test: room
/// for any signed 32-bit address, and [`MAX_LDS_OFFSET`] more.
const LDS_ZONE: usize = (1 << 31) + 2 * MAX_LDS_OFFSET as usize;
pub(crate) const MAX_LDS_OFFSET: u32 = 1 << 24;
/// An LDS offset whose contents mean nothing, for stores that are out of range and for accesses by no lane.
pub(crate) const LDS_SINK: u32 = 0x7ead_b000;
const PAGE: usize = 4096;
pub(crate) const MAX_WAVES: usize = 32;

/// The state of a wave that has not begun. Other states number the places where a wave can go on.
pub(crate) const AT_START: u32 = 0;
/// Set in the state of a wave that waits at a barrier.
pub(crate) const WAITING: u32 = 1 << 31;
/// The state of a wave that has ended. Code that never pauses need not keep states at all.
pub(crate) const EXITED: u32 = WAITING - 1;

/// How many `yield` instructions a wave passes before it heeds one.
pub(crate) const PATIENCE: u32 = 96;

/// Compiled code reads these fields by their offsets.
#[repr(C, align(64))]
pub(crate) struct Group {
    pub(crate) segments: Segments,
    pub(crate) id: [u32; 3],
    /// Work-items along each axis.
    pub(crate) size: [u32; 3],
    pub(crate) waves: u32,
    pub(crate) wave_size: u32,
    /// [`Arena::window`].
    pub(crate) window_start: u64,
    pub(crate) window_len: u64,
    pub(crate) lds: *mut u8,
    /// Word `w` of lane `l` is word `w * wave_size + l` of its wave's part.
    pub(crate) private: *mut u8,
    /// The distance between the waves' parts. Waves that never pause share one, and it is 0.
    pub(crate) private_stride: u64,
    /// Of one lane; a multiple of 4.
    pub(crate) private_bytes: u32,
    /// Where waves keep their values, each tier in its own way.
    pub(crate) frames: *mut u8,
    pub(crate) arena: &'static Arena,
    /// [`View::aliases`](crate::View::aliases).
    pub(crate) aliases: Vec<Alias>,
    /// Where to note writes to shared memory, when tiers are being compared.
    pub(crate) journal: Option<Box<Journal>>,
    /// For each lane, the half of a 16-byte access that waits for the other.
    pub(crate) halves: [Cell<u64>; 64],
    pub(crate) states: [u32; MAX_WAVES],
}

/// What a kernel needs of a [`Workspace`].
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    /// The bytes of each wave's frame: a multiple of 64.
    pub(crate) frame_bytes: usize,
    /// The host stack that the code's own frame takes.
    pub(crate) stack_bytes: usize,
    pub(crate) private_bytes: u32,
    /// How many waves can be under way at once.
    pub(crate) live_waves: u32,
    pub(crate) wave_size: u32,
}

/// A [`Group`] with the memory that it points to.
pub(crate) struct Workspace {
    pub(crate) group: Group,
    memory: Mapping,
    _lds: Mapping,
}

// SAFETY: the group's pointers lead into the mappings, which move with it.
unsafe impl Send for Workspace {}

impl Workspace {
    /// For frames, private memory and the stack: enough for most kernels. A larger workspace is not worth keeping.
    const USUAL_BYTES: usize = 32 << 20;

    /// Stack for the interpreter, the engine's services and signal handlers.
    const STACK_SPARE: usize = 1 << 20;

    /// `old` if it is large enough for `needs`, or else a new workspace.
    pub(crate) fn fit(
        old: Option<Box<Workspace>>,
        needs: Needs,
        arena: &'static Arena,
    ) -> Option<Box<Workspace>> {
        let private_bytes = needs.private_bytes.next_multiple_of(4);
        let private_stride = private_bytes as usize * needs.wave_size as usize;
        let private = needs.frame_bytes * needs.live_waves as usize;
        let size = private
            + private_stride * needs.live_waves as usize
            + needs.stack_bytes
            + Workspace::STACK_SPARE;

        let mut this = match old.filter(|old| old.memory.len() >= size) {
            Some(old) => old,
            None => Workspace::new(size.max(Workspace::USUAL_BYTES).next_multiple_of(PAGE), arena)
                .ok()?,
        };
        let group = &mut this.group;
        group.private = group.frames.wrapping_add(private);
        group.private_stride = if needs.live_waves > 1 { private_stride as u64 } else { 0 };
        (group.private_bytes, group.wave_size) = (private_bytes, needs.wave_size);
        Some(this)
    }

    fn new(size: usize, arena: &'static Arena) -> rustix::io::Result<Box<Workspace>> {
        // A store that starts in LDS may end just past it.
        let (zone, lds_bytes) =
            (if arena.has_guards() { LDS_ZONE } else { 0 }, LDS_BYTES as usize + PAGE);
        let (memory, lds) =
            (Mapping::writable(size)?, Mapping::new(2 * zone + lds_bytes, ProtFlags::READ)?);
        let sink = arena.has_guards().then_some((zone + LDS_SINK as usize, PAGE));
        for (start, len) in [(zone, lds_bytes)].into_iter().chain(sink) {
            lds.protect(start..start + len, MprotectFlags::READ | MprotectFlags::WRITE)?;
        }
        let group = Group {
            segments: Segments::default(),
            aliases: Vec::new(),
            id: [0; 3],
            size: [0; 3],
            waves: 0,
            wave_size: 0,
            window_start: arena.window().start as u64,
            window_len: arena.window().len() as u64,
            lds: lds.as_ptr().wrapping_add(zone),
            private: ptr::null_mut(),
            private_stride: 0,
            private_bytes: 0,
            frames: memory.as_ptr(),
            arena,
            journal: None,
            halves: [const { Cell::new(0) }; 64],
            states: [AT_START; MAX_WAVES],
        };
        Ok(Box::new(Workspace { group, memory, _lds: lds }))
    }

    /// The end of the stack to run the group on.
    pub(crate) fn stack(&self) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(self.memory.len())
    }

    pub(crate) fn is_worth_keeping(&self) -> bool {
        self.memory.len() == Workspace::USUAL_BYTES
    }
}

impl Group {
    /// Makes this the workgroup `id`, of `size` work-items, with no wave begun.
    pub(crate) fn begin(&mut self, id: [u32; 3], size: [u32; 3]) {
        let items: u32 = size.iter().product();
        (self.id, self.size) = (id, size);
        self.waves = (items + self.wave_size - 1) >> self.wave_size.trailing_zeros();
        self.states = [AT_START; MAX_WAVES];
    }

    /// Runs rounds until the workgroup is done, which it says, or has yielded for long enough. A round says
    /// whether a wave yielded in it.
    pub(crate) fn advance(&mut self, mut round: impl FnMut(&mut Group) -> bool) -> bool {
        const YIELDING_ROUNDS: u32 = 8;
        let mut yields = 0;
        while yields < YIELDING_ROUNDS {
            if round(self) {
                yields += 1;
            } else if self.release_barrier() {
                return true;
            }
        }
        false
    }

    /// Lets every wave go on. Says whether there is none left.
    fn release_barrier(&mut self) -> bool {
        let waited = self.states.iter().fold(0, |all, state| all | state) & WAITING != 0;
        if waited {
            self.states.iter_mut().for_each(|state| *state &= !WAITING);
        }
        !waited
    }
}
