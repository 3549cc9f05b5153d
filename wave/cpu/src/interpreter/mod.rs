//! The interpreter. It starts at once, and each of its steps does a whole wave's work with vector instructions.
//!
//! A wave keeps its values in a frame. Vectors are worked on in chunks of eight lanes, and a uniform value is stored as
//! one such chunk that is read again and again, so one routine serves every mix of operands. A Boolean is a 64-bit mask.

mod alu;
mod lower;
mod steps;

use wave_ir::{Op, Trap};

use crate::group::{AT_START, EXITED, Group, PATIENCE};
use crate::guard::{self, Stop};

const CHUNK_LANES: usize = 8;

/// Where a value is in the frame.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Slot {
    offset: u32,
    /// The distance between its chunks: 0 if it is uniform or a mask.
    stride: u32,
}

type Routine = unsafe fn(&Step, &Wave<'_>);

/// One instruction.
struct Step {
    run: Routine,
    op: Op,
    /// How many chunks the result has.
    chunks: u32,
    result: Slot,
    args: [Slot; 4],
}

/// A wave that is running.
struct Wave<'g> {
    group: &'g Group,
    index: u32,
    frame: *mut u8,
    /// A bit for each lane. Masks may have junk above them.
    all_lanes: u64,
}

/// Where to go after a run of steps. Numbers are those of other runs.
enum Next {
    Jump(u32),
    Branch(Slot, [u32; 2]),
    /// The key, whether it has 64 bits, the cases in ascending order, and the default.
    Switch(Slot, bool, Box<[(u64, u32)]>, u32),
    /// Stops in this state.
    Pause(u32),
    Yield(u32),
    Exit,
    Trap(Trap, u32),
}

struct Run {
    steps: Box<[Step]>,
    next: Next,
}

/// A function, ready to be interpreted.
pub(crate) struct Program {
    /// Run 0 is the start, as in a wave's state.
    runs: Vec<Run>,
    /// The start of every frame.
    constants: Vec<u8>,
    pub(crate) frame_bytes: usize,
    /// Whether each wave needs a frame of its own.
    pauses: bool,
}

impl Program {
    fn frame(&self, group: &Group, wave: u32) -> *mut u8 {
        group.frames.wrapping_add(if self.pauses { wave as usize * self.frame_bytes } else { 0 })
    }

    /// Puts the constants in the first `count` frames.
    ///
    /// # Safety
    ///
    /// The group has that many frames of this program's size.
    pub(crate) unsafe fn prepare_frames(&self, group: &mut Group, count: u32) {
        for wave in 0..count {
            // SAFETY: the constants are part of a frame.
            unsafe {
                self.frame(group, wave)
                    .copy_from_nonoverlapping(self.constants.as_ptr(), self.constants.len())
            };
        }
    }

    /// Runs one round of `group`, and says whether a wave yielded.
    ///
    /// # Safety
    ///
    /// The group's frames have been prepared for this program, and the caller is inside [`guard::catch`].
    pub(crate) unsafe fn round(&self, group: &mut Group) -> bool {
        let mut yielded = false;
        for index in 0..group.waves {
            let state = group.states[index as usize];
            if state < EXITED {
                let wave = Wave {
                    group,
                    index,
                    frame: self.frame(group, index),
                    all_lanes: u64::MAX >> (64 - group.wave_size),
                };
                // SAFETY: passed on from the caller.
                let state = unsafe { self.resume(&wave, state) };
                group.states[index as usize] = state;
                yielded |= state < EXITED;
            }
        }
        yielded
    }

    /// Runs a wave from `state` until it pauses or ends, and gives its new state.
    unsafe fn resume(&self, wave: &Wave<'_>, mut state: u32) -> u32 {
        const { assert!(AT_START == 0) };
        let mut patience = PATIENCE;
        loop {
            let run = &self.runs[state as usize];
            // SAFETY: every slot of this program lies in the wave's frame.
            state = unsafe {
                run.steps.iter().for_each(|step| (step.run)(step, wave));
                match run.next {
                    Next::Jump(next) => next,
                    Next::Branch(condition, targets) => {
                        targets[usize::from(wave.mask(condition) == 0)]
                    }
                    Next::Switch(key, is_wide, ref cases, default) => {
                        let key = wave.lane(key, is_wide, 0);
                        cases
                            .binary_search_by_key(&key, |case| case.0)
                            .map_or(default, |case| cases[case].1)
                    }
                    Next::Pause(state) => return state,
                    Next::Yield(next) if patience == 0 => return next,
                    Next::Yield(next) => {
                        patience -= 1;
                        next
                    }
                    Next::Exit => return EXITED,
                    Next::Trap(trap, pc) => guard::stop(Stop::Trap(trap, pc)),
                }
            };
        }
    }
}

/// Access to the frame. Each method needs a slot of the running program, of the type that it is asked for.
impl Wave<'_> {
    #[inline(always)]
    fn chunk(&self, slot: Slot, chunk: usize) -> *mut u8 {
        self.frame.wrapping_add(slot.offset as usize + chunk * slot.stride as usize)
    }

    #[inline(always)]
    unsafe fn mask(&self, slot: Slot) -> u64 {
        // SAFETY: see the block's comment.
        unsafe { self.chunk(slot, 0).cast::<u64>().read() & self.all_lanes }
    }

    #[inline(always)]
    unsafe fn set_mask(&self, slot: Slot, mask: u64) {
        // SAFETY: see the block's comment.
        unsafe { self.chunk(slot, 0).cast::<u64>().write(mask) }
    }

    #[inline(always)]
    unsafe fn lane(&self, slot: Slot, is_wide: bool, lane: usize) -> u64 {
        let (chunk, lane) = (self.chunk(slot, lane / CHUNK_LANES), lane % CHUNK_LANES);
        // SAFETY: see the block's comment.
        unsafe {
            if is_wide {
                chunk.cast::<u64>().add(lane).read()
            } else {
                chunk.cast::<u32>().add(lane).read().into()
            }
        }
    }

    #[inline(always)]
    unsafe fn set_lane(&self, slot: Slot, is_wide: bool, lane: usize, value: u64) {
        let (chunk, lane) = (self.chunk(slot, lane / CHUNK_LANES), lane % CHUNK_LANES);
        // SAFETY: see the block's comment.
        unsafe {
            if is_wide {
                chunk.cast::<u64>().add(lane).write(value)
            } else {
                chunk.cast::<u32>().add(lane).write(value as u32)
            }
        }
    }
}
