//! A routine for each primitive operation and type, made from [`eval`] and vectorised by the Rust compiler.

use std::arch::x86_64::{__m128, _mm_movemask_ps};
use std::array::from_fn;

use wave_ir::{Alu, Type, eval};

use super::{CHUNK_LANES, Routine, Slot, Step, Wave};

type Chunk = [u64; CHUNK_LANES];

#[inline(always)]
unsafe fn read(wave: &Wave<'_>, slot: Slot, ty: Option<&Type>, chunk: usize) -> Chunk {
    // SAFETY: the caller gives a slot of this type.
    unsafe {
        match ty {
            None => [0; CHUNK_LANES],
            Some(Type::Bool) => {
                let bits =
                    (wave.chunk(slot, 0).cast::<u64>().read() >> (CHUNK_LANES * chunk)) as u32;
                from_fn(|lane| (bits & 1 << lane).into())
            }
            Some(Type::B32) => {
                let words = wave.chunk(slot, chunk).cast::<[u32; CHUNK_LANES]>().read();
                from_fn(|lane| words[lane].into())
            }
            Some(Type::B64) => wave.chunk(slot, chunk).cast::<Chunk>().read(),
        }
    }
}

#[inline(always)]
fn to_bits(flags: Chunk) -> u64 {
    let spread: [u32; CHUNK_LANES] = from_fn(|lane| (flags[lane] as u32).wrapping_neg());
    // SAFETY: both types are 32 bytes of plain bits, and every x86-64 processor has SSE.
    unsafe {
        let [low, high] = std::mem::transmute::<[u32; CHUNK_LANES], [__m128; 2]>(spread);
        (_mm_movemask_ps(low) | _mm_movemask_ps(high) << 4) as u64
    }
}

#[inline(always)]
unsafe fn operate<const OP: usize, const WIDE: bool>(step: &Step, wave: &Wave<'_>) {
    let (op, ty) = (const { Alu::ALL[OP] }, if WIDE { Type::B64 } else { Type::B32 });
    let Some((operands, result)) =
        (const { Alu::ALL[OP].signature(if WIDE { Type::B64 } else { Type::B32 }) })
    else {
        return;
    };
    // Copies, so that the loop need not fear that its stores change them.
    let (wave, args, out, chunks) =
        (Wave { ..*wave }, step.args, step.result, step.chunks as usize);
    let mut mask = 0;
    // SAFETY: the step was lowered from verified IR, so its slots have the types of the signature.
    unsafe {
        for chunk in 0..chunks {
            let a = read(&wave, args[0], operands.first(), chunk);
            let b = read(&wave, args[1], operands.get(1), chunk);
            let c = read(&wave, args[2], operands.get(2), chunk);
            let mut values = [0; CHUNK_LANES];
            for lane in 0..CHUNK_LANES {
                values[lane] = eval(op, ty, a[lane], b[lane], c[lane]);
            }
            match result {
                Type::Bool => mask |= to_bits(values) << (CHUNK_LANES * chunk),
                Type::B32 => wave
                    .chunk(out, chunk)
                    .cast::<[u32; CHUNK_LANES]>()
                    .write(from_fn(|lane| values[lane] as u32)),
                Type::B64 => wave.chunk(out, chunk).cast::<Chunk>().write(values),
            }
            // Keeps the compiler from vectorising across chunks instead, with gathers.
            std::arch::asm!("", options(nomem, nostack, preserves_flags));
        }
        if result == Type::Bool {
            wave.set_mask(out, if chunks == 1 { (mask & 1).wrapping_neg() } else { mask });
        }
    }
}

unsafe fn baseline<const OP: usize, const WIDE: bool>(step: &Step, wave: &Wave<'_>) {
    // SAFETY: passed on from the caller.
    unsafe { operate::<OP, WIDE>(step, wave) }
}

#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
unsafe fn with_avx2<const OP: usize, const WIDE: bool>(step: &Step, wave: &Wave<'_>) {
    // SAFETY: passed on from the caller.
    unsafe { operate::<OP, WIDE>(step, wave) }
}

macro_rules! routines {
    ($($op:literal)*) => {
        [$([[baseline::<$op, false>, baseline::<$op, true>], [with_avx2::<$op, false>, with_avx2::<$op, true>]]),*]
    };
}

/// By operation, then by whether the processor has AVX2, then by whether the controlling type is wide.
static ROUTINES: [[[Routine; 2]; 2]; Alu::PRIMITIVES] = routines!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29
    30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54
);

/// The routine for the primitive operation `op` under a controlling type that is not `Bool`.
pub(super) fn routine(op: Alu, ty: Type) -> Routine {
    ROUTINES[op as usize][usize::from(crate::jit::VectorIsa::of_host().is_some())]
        [usize::from(ty == Type::B64)]
}
