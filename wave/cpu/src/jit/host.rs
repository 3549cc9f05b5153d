//! What compiled code can count on: the processor's vector instructions, and the engine's services.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use wave_ir::{Access, AtomicOp, Element, Half, Op, Product, Space, Trap, Width};

use crate::group::Group;
use crate::guard::{self, Stop};
use crate::memory::{self, Memory, lanes_of};

/// The vector instructions to compile for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VectorIsa {
    /// AVX2 with FMA and F16C: x86-64-v3.
    Avx2,
    /// AVX-512 F, BW, CD, DQ and VL: x86-64-v4.
    Avx512,
}

impl VectorIsa {
    /// The best that this processor has.
    pub fn of_host() -> Option<VectorIsa> {
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        static BEST: LazyLock<Option<VectorIsa>> = LazyLock::new(|| {
            let has_avx512 = has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl");
            let best = if has_avx512 { VectorIsa::Avx512 } else { VectorIsa::Avx2 };
            has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt", "movbe").then_some(best)
        });
        *BEST
    }
}

impl fmt::Display for VectorIsa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == VectorIsa::Avx512 { "AVX-512" } else { "AVX2" })
    }
}

impl FromStr for VectorIsa {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<VectorIsa, &'static str> {
        match text {
            "avx2" => Ok(VectorIsa::Avx2),
            "avx512" => Ok(VectorIsa::Avx512),
            _ => Err("it is avx2 or avx512"),
        }
    }
}

/// The operands of an access that compiled code leaves to the engine, by lane of the slice. Results replace the data.
#[repr(C)]
pub(super) struct Lanes {
    pub(super) addresses: [u64; 64],
    pub(super) data: [u64; 64],
    pub(super) expected: [u64; 64],
}

/// The functions that compiled code calls.
#[repr(C)]
pub(super) struct Services {
    /// Takes the group, the operands, the [encoded](encode) operation, the mask, the number of the slice's first
    /// work-item in the group, and an offset to add to each address.
    pub(super) access: extern "C" fn(&Group, &mut Lanes, u64, u64, u32, u64),
    pub(super) trap: extern "C" fn(u32, u32) -> !,
    pub(super) clock: extern "C" fn() -> u64,
    /// Takes the [encoded](encode_product) product, the size of the wave, and the stage.
    pub(super) multiply: unsafe extern "C" fn(u64, u32, *mut u8),
}

pub(super) static SERVICES: Services = Services { access, trap, clock, multiply };

/// A memory operation as a number.
pub(super) fn encode(op: Op, access: Access) -> u64 {
    let kind = match op {
        Op::Atomic(op, _) => 2 + op as u64,
        _ => u64::from(!op.has_result()),
    };
    u64::from(access.pc) << 32
        | kind << 6
        | access.half.map_or(0, |half| 1 + half as u64) << 4
        | (access.space as u64) << 2
        | access.width as u64
}

extern "C" fn access(
    group: &Group,
    lanes: &mut Lanes,
    code: u64,
    mask: u64,
    item: u32,
    offset: u64,
) {
    let (space, width) = (Space::ALL[code as usize >> 2 & 3], Width::ALL[code as usize & 3]);
    let half = (code as usize >> 4 & 3).checked_sub(1).map(|half| Half::ALL[half]);
    let access = Access { space, width, coherent: false, half, pc: (code >> 32) as u32 };
    let mut memory = Memory::new(group, item >> group.wave_size.trailing_zeros(), access);
    let first_lane = (item & (group.wave_size - 1)) as usize;
    for i in lanes_of(mask) {
        let (lane, address, data) =
            (first_lane + i, lanes.addresses[i].wrapping_add(offset), &mut lanes.data[i]);
        match code as u32 as usize >> 6 {
            0 => *data = memory.load(lane, address),
            1 => memory.store(lane, address, *data),
            kind => {
                *data =
                    memory.atomic(lane, address, AtomicOp::ALL[kind - 2], *data, lanes.expected[i])
            }
        }
    }
}

extern "C" fn trap(trap: u32, pc: u32) -> ! {
    guard::stop(Stop::Trap(Trap::ALL[trap as usize], pc))
}

extern "C" fn clock() -> u64 {
    memory::clock()
}

pub(super) fn encode_product(
    Product { elements: [a, b], side, blocks, parts, words, turn, has_holes }: Product,
) -> u64 {
    u64::from_le_bytes([a as u8, b as u8, side, blocks, parts, words, turn, has_holes.into()])
}

unsafe extern "C" fn multiply(code: u64, wave_size: u32, stage: *mut u8) {
    let [a, b, side, blocks, parts, words, turn, holes] = code.to_le_bytes();
    let elements = [a, b].map(|element| Element::ALL[usize::from(element)]);
    let product = Product { elements, side, blocks, parts, words, turn, has_holes: holes != 0 };
    // SAFETY: compiled code has staged the operands of a verified product.
    unsafe { crate::product::multiply(product, wave_size, stage) }
}
