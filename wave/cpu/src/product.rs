//! Matrix multiply-adds, for both tiers.
//!
//! The operands lie one after another in a *stage*, each with all its lanes. The results take the place of C.

use std::arch::x86_64::{__m128i, __m256, _mm256_cvtph_ps};
use std::array::from_fn;
use std::mem::{MaybeUninit, transmute};

use wave_ir::{Alu, Element, Function, Op, Product, Type, eval};

use crate::jit::VectorIsa;

/// The size of the stage that is enough for all of a function's products.
pub(crate) fn stage_bytes(function: &Function) -> usize {
    let sizes = function.values().filter_map(|value| match function[value].op {
        Op::Product(product) => {
            Some(operand_offset(product.ty(), function.wave_size(), function[value].args.len()))
        }
        _ => None,
    });
    sizes.max().unwrap_or(0)
}

/// Where operand `index` of type `ty` is in the stage.
pub(crate) fn operand_offset(ty: Type, wave_size: u32, index: usize) -> usize {
    index * (wave_size * ty.bits() / 8) as usize
}

/// Where `item` of the result is in the stage.
pub(crate) fn item_offset(product: Product, wave_size: u32, item: u8) -> usize {
    operand_offset(product.ty(), wave_size, 2 * usize::from(product.words) + usize::from(item))
}

/// Does `product` on its stage.
///
/// # Safety
///
/// The product is from verified IR for this size of wave, and the stage holds its operands and is aligned for them.
pub(crate) unsafe fn multiply(product: Product, wave_size: u32, stage: *mut u8) {
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,fma,f16c")]
    unsafe fn with_avx512(product: Product, wave_size: u32, stage: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe { by_shape::<8, true>(product, wave_size, stage) }
    }
    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn with_avx2(product: Product, wave_size: u32, stage: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe { by_shape::<4, true>(product, wave_size, stage) }
    }
    // SAFETY: passed on from the caller, and the processor has the features.
    unsafe {
        match VectorIsa::of_host() {
            Some(VectorIsa::Avx512) => with_avx512(product, wave_size, stage),
            Some(VectorIsa::Avx2) => with_avx2(product, wave_size, stage),
            None => by_shape::<4, false>(product, wave_size, stage),
        }
    }
}

/// `ROWS` rows of 16 sums fill enough registers to keep the multipliers busy.
#[inline(always)]
unsafe fn by_shape<const ROWS: usize, const F16C: bool>(
    product: Product,
    wave_size: u32,
    stage: *mut u8,
) {
    macro_rules! by_side {
        ($total:ty) => {
            match product.side {
                4 => multiply_as::<$total, 4, 4, F16C>(product, wave_size as usize, stage.cast()),
                16 => {
                    multiply_as::<$total, 16, ROWS, F16C>(product, wave_size as usize, stage.cast())
                }
                _ => multiply_as::<$total, 32, 4, F16C>(product, wave_size as usize, stage.cast()),
            }
        };
    }
    // SAFETY: passed on from the caller.
    unsafe {
        match product.elements[0].total() {
            Element::F32 => by_side!(f32),
            Element::F64 => by_side!(f64),
            _ => by_side!(i32),
        }
    }
}

/// A format in which products are summed.
trait Total: Copy {
    fn add_product(self, x: Self, y: Self) -> Self;

    fn is_hole(self) -> bool {
        false
    }

    /// Element `position` of each of `words`, which are packed.
    fn unpack<const F16C: bool>(
        _element: Element,
        words: [Self; 16],
        _position: usize,
    ) -> [Self; 16] {
        words
    }
}

impl Total for f64 {
    #[inline(always)]
    fn add_product(self, x: f64, y: f64) -> f64 {
        x.mul_add(y, self)
    }
}

impl Total for f32 {
    #[inline(always)]
    fn add_product(self, x: f32, y: f32) -> f32 {
        x.mul_add(y, self)
    }

    #[inline(always)]
    fn is_hole(self) -> bool {
        self.to_bits() == Product::HOLE
    }

    #[inline(always)]
    fn unpack<const F16C: bool>(element: Element, words: [f32; 16], position: usize) -> [f32; 16] {
        let halves: [u16; 16] = from_fn(|lane| (words[lane].to_bits() >> (16 * position)) as u16);
        match element {
            Element::Bf16 => from_fn(|lane| f32::from_bits(u32::from(halves[lane]) << 16)),
            // SAFETY: the types are plain bits of the same sizes, and the processor has the instruction.
            _ if F16C => unsafe {
                let [low, high] = transmute::<[u16; 16], [__m128i; 2]>(halves);
                transmute::<[__m256; 2], [f32; 16]>([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
            },
            _ => halves.map(|half| {
                f32::from_bits(eval(Alu::F16ToF32, Type::B32, half.into(), 0, 0) as u32)
            }),
        }
    }
}

impl Total for i32 {
    #[inline(always)]
    fn add_product(self, x: i32, y: i32) -> i32 {
        x.wrapping_mul(y).wrapping_add(self)
    }

    #[inline(always)]
    fn unpack<const F16C: bool>(element: Element, words: [i32; 16], position: usize) -> [i32; 16] {
        let kept = if element == Element::U8 { 0xff } else { -1 };
        from_fn(|lane| (words[lane] << (24 - 8 * position) >> 24) & kept)
    }
}

#[inline(always)]
unsafe fn multiply_as<T: Total, const SIDE: usize, const ROWS: usize, const F16C: bool>(
    product: Product,
    lanes: usize,
    stage: *mut T,
) {
    let [blocks, parts, words] = [product.blocks, product.parts, product.words].map(usize::from);
    let run = product.run() as usize;
    let mut room = MaybeUninit::<[[T; 64 * Product::MAX_RUN as usize]; 2]>::uninit();
    // SAFETY: a factor has `words` operands in the stage, and C follows. A valid product has no more elements than there
    // is room for, and only those that have been unpacked are read.
    unsafe {
        let mut factors = [stage, stage.add(words * lanes)];
        for (which, factor) in factors.iter_mut().enumerate().filter(|_| run != words) {
            let (unpacked, per_word) =
                (room.as_mut_ptr().cast::<T>().add(which * run * lanes), run / words);
            for first in (0..SIDE * blocks * parts).step_by(16) {
                for word in 0..words {
                    let packed = factor.add(word * lanes + first).cast::<[T; 16]>().read();
                    for position in 0..per_word {
                        let place = unpacked.add((word * per_word + position) * lanes + first);
                        place.cast::<[T; 16]>().write(T::unpack::<F16C>(
                            product.elements[which],
                            packed,
                            position,
                        ));
                    }
                }
            }
            *factor = unpacked;
        }

        let ([a, b], sums) = (factors, stage.add(2 * words * lanes));
        let (turn_bits, group_bits) =
            (product.turn.trailing_zeros(), (lanes / SIDE).trailing_zeros());
        // The reverse of `Product::row`.
        let place = |row: usize| {
            let (turn, within) = (row >> turn_bits, row & ((1 << turn_bits) - 1));
            let (item, group) =
                ((turn >> group_bits << turn_bits) + within, turn & ((1 << group_bits) - 1));
            sums.add(item * lanes + group * SIDE).cast::<[T; SIDE]>()
        };
        for first in (0..blocks * SIDE).step_by(ROWS) {
            let mut tile: [[T; SIDE]; ROWS] = from_fn(|row| place(first + row).read());
            for part in 0..parts {
                let group = (first / SIDE + blocks * part) * SIDE;
                for k in 0..run {
                    let (of_a, of_b) =
                        (a.add(k * lanes + group + first % SIDE), b.add(k * lanes + group));
                    let of_b = of_b.cast::<[T; SIDE]>().read();
                    for (row, sums) in tile.iter_mut().enumerate() {
                        let x = of_a.add(row).read();
                        if !(product.has_holes && x.is_hole()) {
                            *sums = from_fn(|column| sums[column].add_product(x, of_b[column]));
                        }
                    }
                }
            }
            tile.into_iter().enumerate().for_each(|(row, sums)| place(first + row).write(sums));
        }
    }
}
