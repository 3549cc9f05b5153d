//! The routines for everything but arithmetic.
//!
//! Each needs a step that was lowered from verified IR for it, and that program's frame.

use std::sync::atomic::{Ordering, fence};

use wave_ir::{Access, Alu, Input, Op, Space, Type, Width};

use super::{CHUNK_LANES, Routine, Step, Wave};
use crate::memory::{Memory, clock, lanes_of};

/// The routine for `op`, which gives a `ty`. A phi stands for a copy.
pub(super) fn routine(op: Op, ty: Type) -> Routine {
    macro_rules! by_width {
        ($routine:ident, $space:expr, $width:expr) => {
            match $width {
                Width::B8 => $routine::<{ $space as usize }, 0>,
                Width::B16 => $routine::<{ $space as usize }, 1>,
                Width::B32 => $routine::<{ $space as usize }, 2>,
                Width::B64 => $routine::<{ $space as usize }, 3>,
            }
        };
    }
    macro_rules! by_access {
        ($routine:ident, $access:expr) => {
            match $access.space {
                Space::Global => by_width!($routine, Space::Global, $access.width),
                Space::Lds => by_width!($routine, Space::Lds, $access.width),
                Space::Private => by_width!($routine, Space::Private, $access.width),
                Space::Flat => by_width!($routine, Space::Flat, $access.width),
            }
        };
    }
    match (op, ty) {
        (Op::Load(access), _) => by_access!(load, access),
        (Op::Store(access), _) => by_access!(store, access),
        (Op::Atomic(..), _) => atomic,
        (Op::Product(_), _) => multiply,
        (Op::Fence, _) => |_, _| fence(Ordering::SeqCst),
        (_, Type::Bool) => mask,
        (Op::Phi, Type::B32) => copy::<[u32; CHUNK_LANES]>,
        (Op::Phi, Type::B64) => copy::<[u64; CHUNK_LANES]>,
        (Op::Input(Input::LaneId | Input::LocalId(_)) | Op::Shuffle | Op::Scatter, _) => words,
        (_, Type::B32) => uniform::<false>,
        (_, Type::B64) => uniform::<true>,
    }
}

unsafe fn copy<Chunk>(step: &Step, wave: &Wave<'_>) {
    for chunk in 0..step.chunks as usize {
        // SAFETY: see the module's comment.
        unsafe {
            wave.chunk(step.result, chunk)
                .cast::<Chunk>()
                .write(wave.chunk(step.args[0], chunk).cast::<Chunk>().read())
        };
    }
}

/// The result's slot is the stage.
unsafe fn multiply(step: &Step, wave: &Wave<'_>) {
    let Op::Product(product) = step.op else { return };
    // SAFETY: see the module's comment.
    unsafe { crate::product::multiply(product, wave.group.wave_size, wave.chunk(step.result, 0)) }
}

unsafe fn mask(step: &Step, wave: &Wave<'_>) {
    // SAFETY: see the module's comment.
    unsafe {
        let arg = |i: usize| wave.mask(step.args[i]);
        let result = match step.op {
            Op::Alu(Alu::And) => arg(0) & arg(1),
            Op::Alu(Alu::Or) => arg(0) | arg(1),
            Op::Alu(_) => arg(0) ^ arg(1),
            Op::Any => u64::from(arg(0) != 0).wrapping_neg(),
            Op::LaneBit => wave.lane(step.args[0], wave.group.wave_size == 64, 0),
            Op::Input(_) => {
                let left =
                    wave.group.size.iter().product::<u32>() - wave.index * wave.group.wave_size;
                u64::MAX >> 64u32.saturating_sub(left)
            }
            _ => arg(0),
        };
        wave.set_mask(step.result, result);
    }
}

#[inline(always)]
unsafe fn set_uniform(step: &Step, wave: &Wave<'_>, is_wide: bool, value: u64) {
    // SAFETY: a uniform slot has one chunk.
    (0..CHUNK_LANES).for_each(|lane| unsafe { wave.set_lane(step.result, is_wide, lane, value) });
}

unsafe fn uniform<const WIDE: bool>(step: &Step, wave: &Wave<'_>) {
    let (group, args) = (wave.group, step.args);
    let last_lane = group.wave_size as usize - 1;
    // SAFETY: see the module's comment. A read-only segment is followed by enough readable memory for any offset.
    unsafe {
        let value = match step.op {
            Op::Input(Input::WorkgroupId(axis)) => group.id[axis as usize].into(),
            Op::Input(Input::WaveId) => wave.index.into(),
            Op::Input(Input::Address(segment)) => group.segments.addresses[segment as usize],
            Op::Input(_) => group.waves.into(),
            Op::Fixed(segment, offset, width) => {
                let address =
                    group.segments.contents[segment as usize] as usize + usize::from(offset);
                std::ptr::with_exposed_provenance::<u64>(address).read_unaligned() & width.ones()
            }
            Op::Ballot => wave.mask(args[0]),
            Op::ReadLane => {
                wave.lane(args[0], false, wave.lane(args[1], false, 0) as usize & last_lane)
            }
            Op::ReadFirst => {
                wave.lane(args[1], false, wave.mask(args[0]).trailing_zeros() as usize & last_lane)
            }
            Op::Shuffle => wave.lane(args[0], false, 0),
            _ => clock(),
        };
        set_uniform(step, wave, WIDE, value);
    }
}

/// The operations that give a word for each lane.
unsafe fn words(step: &Step, wave: &Wave<'_>) {
    let (group, args) = (wave.group, step.args);
    let last_lane = group.wave_size as usize - 1;
    // The result may have the slot of an operand.
    let mut all = [0u32; 64];
    let words = &mut all[..step.chunks as usize * CHUNK_LANES];
    // SAFETY: see the module's comment.
    unsafe {
        let arg = |i: usize, lane| wave.lane(args[i], false, lane) as u32;
        match step.op {
            Op::Input(Input::LocalId(axis)) => {
                let (run, extent) = (
                    group.size[..axis as usize].iter().product::<u32>(),
                    group.size[axis as usize],
                );
                let first = wave.index * group.wave_size;
                let (mut within_run, mut id) = (first % run, first / run % extent);
                for word in words.iter_mut() {
                    *word = id;
                    within_run += 1;
                    if within_run == run {
                        (within_run, id) = (0, if id + 1 == extent { 0 } else { id + 1 });
                    }
                }
            }
            Op::Shuffle => words
                .iter_mut()
                .enumerate()
                .for_each(|(lane, word)| *word = arg(0, arg(1, lane) as usize & last_lane)),
            Op::Scatter => lanes_of(wave.mask(args[0]))
                .for_each(|lane| words[arg(2, lane) as usize & last_lane] = arg(1, lane)),
            _ => words.iter_mut().zip(0..).for_each(|(word, lane)| *word = lane),
        }
        wave.chunk(step.result, 0)
            .cast::<u32>()
            .copy_from_nonoverlapping(words.as_ptr(), words.len());
    }
}

/// The step's access, with its space and width as constants; and whether its addresses and its data are wide.
#[inline(always)]
fn known_access<const SPACE: usize, const WIDTH: usize>(step: &Step) -> (Access, bool, bool) {
    let (space, width) = const { (Space::ALL[SPACE], Width::ALL[WIDTH]) };
    let (half, pc) = step.op.access().map_or((None, 0), |access| (access.half, access.pc));
    (
        Access { space, width, coherent: false, half, pc },
        space.address_type() == Type::B64,
        width == Width::B64,
    )
}

unsafe fn load<const SPACE: usize, const WIDTH: usize>(step: &Step, wave: &Wave<'_>) {
    let (access, wide_address, wide_data) = known_access::<SPACE, WIDTH>(step);
    let (wave, address, result) = (Wave { ..*wave }, step.args[1], step.result);
    let mut memory = Memory::new(wave.group, wave.index, access);
    // SAFETY: see the module's comment.
    unsafe {
        let mask = wave.mask(step.args[0]);
        if step.chunks == 1 {
            let value =
                if mask == 0 { 0 } else { memory.load(0, wave.lane(address, wide_address, 0)) };
            return set_uniform(step, &wave, wide_data, value);
        }
        // Lanes that watch one word must agree, however fast another thread changes it.
        let is_watching =
            access.space == Space::Global && access.half.is_none() && step.op.has_effect();
        let mut last = None;
        lanes_of(mask).for_each(|lane| {
            let address = wave.lane(address, wide_address, lane);
            let value = match last {
                Some((known, value)) if is_watching && known == address => value,
                _ => memory.load(lane, address),
            };
            last = Some((address, value));
            wave.set_lane(result, wide_data, lane, value);
        });
        lanes_of(!mask & wave.all_lanes).for_each(|lane| wave.set_lane(result, wide_data, lane, 0));
    }
}

unsafe fn store<const SPACE: usize, const WIDTH: usize>(step: &Step, wave: &Wave<'_>) {
    let (access, wide_address, wide_data) = known_access::<SPACE, WIDTH>(step);
    let (wave, [mask, address, data, _]) = (Wave { ..*wave }, step.args);
    let mut memory = Memory::new(wave.group, wave.index, access);
    // SAFETY: see the module's comment.
    unsafe {
        lanes_of(wave.mask(mask)).for_each(|lane| {
            memory.store(
                lane,
                wave.lane(address, wide_address, lane),
                wave.lane(data, wide_data, lane),
            )
        });
    }
}

unsafe fn atomic(step: &Step, wave: &Wave<'_>) {
    let Op::Atomic(op, access) = step.op else { return };
    let (wide_address, wide_data) =
        (access.space.address_type() == Type::B64, access.width == Width::B64);
    let mut memory = Memory::new(wave.group, wave.index, access);
    // SAFETY: see the module's comment. An operand that is missing has slot 0, which is readable.
    unsafe {
        for lane in lanes_of(wave.mask(step.args[0])) {
            let [data, expected] = [2, 3].map(|i| wave.lane(step.args[i], wide_data, lane));
            let old = memory.atomic(
                lane,
                wave.lane(step.args[1], wide_address, lane),
                op,
                data,
                expected,
            );
            wave.set_lane(step.result, wide_data, lane, old);
        }
    }
}
