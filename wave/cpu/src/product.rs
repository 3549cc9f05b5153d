//! Matrix multiply-adds, for both tiers.
//!
//! The operands lie one after another in a *stage*, each with all its lanes. The results take the place of C.

use std::arch::x86_64::*;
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
    unsafe fn with_avx512(product: Product, lanes: usize, stage: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe {
            by_shape::<(__m512, __m512d, __m512i), (__m128, __m256d, __m128i), true>(
                product, lanes, stage,
            )
        }
    }
    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn with_avx2(product: Product, lanes: usize, stage: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe {
            by_shape::<(__m256, __m256d, __m256i), (__m128, __m256d, __m128i), true>(
                product, lanes, stage,
            )
        }
    }
    // SAFETY: passed on from the caller, and the processor has the features.
    unsafe {
        match VectorIsa::of_host() {
            Some(VectorIsa::Avx512) => with_avx512(product, wave_size as usize, stage),
            Some(VectorIsa::Avx2) => with_avx2(product, wave_size as usize, stage),
            None => by_shape::<(f32, f64, i32), (f32, f64, i32), false>(
                product,
                wave_size as usize,
                stage,
            ),
        }
    }
}

/// Vectors for each format of sums.
trait Vectors {
    type Singles: Sums<Scalar = f32>;
    type Doubles: Sums<Scalar = f64>;
    type Integers: Sums<Scalar = i32>;
}

impl<S: Sums<Scalar = f32>, D: Sums<Scalar = f64>, I: Sums<Scalar = i32>> Vectors for (S, D, I) {
    type Singles = S;
    type Doubles = D;
    type Integers = I;
}

/// `Narrow` has no more than four lanes.
#[inline(always)]
unsafe fn by_shape<Wide: Vectors, Narrow: Vectors, const F16C: bool>(
    product: Product,
    lanes: usize,
    stage: *mut u8,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match (product.elements[0].total(), product.side) {
            (Element::F32, _) if product.has_holes => {
                multiply_in::<Narrow::Singles, 4, true, F16C>(product, lanes, stage.cast())
            }
            (Element::F32, 4) => {
                multiply_in::<Narrow::Singles, 4, false, F16C>(product, lanes, stage.cast())
            }
            (Element::F32, _) => {
                multiply_in::<Wide::Singles, 8, false, F16C>(product, lanes, stage.cast())
            }
            (Element::F64, 4) => {
                multiply_in::<Narrow::Doubles, 4, false, F16C>(product, lanes, stage.cast())
            }
            (Element::F64, _) => {
                multiply_in::<Wide::Doubles, 8, false, F16C>(product, lanes, stage.cast())
            }
            (_, 4) => multiply_in::<Narrow::Integers, 4, false, F16C>(product, lanes, stage.cast()),
            _ => multiply_in::<Wide::Integers, 8, false, F16C>(product, lanes, stage.cast()),
        }
    }
}

/// Some sums of one row.
trait Sums: Copy {
    type Scalar: Factor;

    /// Adds `x` times each of `y`. The processor must have such vectors.
    unsafe fn add_product(self, x: Self::Scalar, y: Self) -> Self;
}

macro_rules! sums {
    ($($vector:ty, $scalar:ty: |$sum:ident, $x:ident, $y:ident| $body:expr;)*) => {$(
        impl Sums for $vector {
            type Scalar = $scalar;

            #[inline(always)]
            #[allow(unused_unsafe, reason = "plain numbers need none")]
            unsafe fn add_product(self, $x: $scalar, $y: Self) -> Self {
                let $sum = self;
                // SAFETY: the caller vouches for the instructions.
                unsafe { $body }
            }
        }
    )*};
}
sums! {
    f32, f32: |sum, x, y| x.mul_add(y, sum);
    f64, f64: |sum, x, y| x.mul_add(y, sum);
    i32, i32: |sum, x, y| sum.wrapping_add((x >> 16) * (y >> 16) + i32::from(x as i16) * i32::from(y as i16));
    __m128, f32: |sum, x, y| _mm_fmadd_ps(_mm_set1_ps(x), y, sum);
    __m256, f32: |sum, x, y| _mm256_fmadd_ps(_mm256_set1_ps(x), y, sum);
    __m512, f32: |sum, x, y| _mm512_fmadd_ps(_mm512_set1_ps(x), y, sum);
    __m256d, f64: |sum, x, y| _mm256_fmadd_pd(_mm256_set1_pd(x), y, sum);
    __m512d, f64: |sum, x, y| _mm512_fmadd_pd(_mm512_set1_pd(x), y, sum);
    __m128i, i32: |sum, x, y| _mm_add_epi32(_mm_madd_epi16(_mm_set1_epi32(x), y), sum);
    __m256i, i32: |sum, x, y| _mm256_add_epi32(_mm256_madd_epi16(_mm256_set1_epi32(x), y), sum);
    __m512i, i32: |sum, x, y| _mm512_add_epi32(_mm512_madd_epi16(_mm512_set1_epi32(x), y), sum);
}

/// What one multiplication takes. An `i32` is a pair of 16-bit integers, whose products are summed.
trait Factor: Copy {
    /// The two factors that are packed into each of `words`.
    fn unpack<const F16C: bool>(_element: Element, words: [Self; 16]) -> [[Self; 16]; 2] {
        [words; 2]
    }

    fn is_hole(self) -> bool {
        false
    }
}

impl Factor for f64 {}

impl Factor for f32 {
    #[inline(always)]
    fn unpack<const F16C: bool>(element: Element, words: [f32; 16]) -> [[f32; 16]; 2] {
        #[inline(always)]
        fn widen<const F16C: bool>(halves: [u16; 16]) -> [f32; 16] {
            if !F16C {
                return halves.map(|half| {
                    f32::from_bits(eval(Alu::F16ToF32, Type::B32, half.into(), 0, 0) as u32)
                });
            }
            // SAFETY: the types are plain bits of the same sizes, and the processor has the instruction.
            unsafe {
                let [low, high] = transmute::<[u16; 16], [__m128i; 2]>(halves);
                transmute::<[__m256; 2], [f32; 16]>([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
            }
        }
        let bits = |lane: usize| words[lane].to_bits();
        match element {
            Element::Bf16 => [
                from_fn(|lane| f32::from_bits(bits(lane) << 16)),
                from_fn(|lane| f32::from_bits(bits(lane) & !0xffff)),
            ],
            _ => [
                widen::<F16C>(from_fn(|lane| bits(lane) as u16)),
                widen::<F16C>(from_fn(|lane| (bits(lane) >> 16) as u16)),
            ],
        }
    }

    #[inline(always)]
    fn is_hole(self) -> bool {
        self.to_bits() == Product::HOLE
    }
}

impl Factor for i32 {
    #[inline(always)]
    fn unpack<const F16C: bool>(element: Element, words: [i32; 16]) -> [[i32; 16]; 2] {
        let kept = if element == Element::U8 { 0xff } else { -1 };
        // SAFETY: the types are plain bits of the same sizes.
        unsafe {
            let halves = transmute::<[i32; 16], [i16; 32]>(words);
            transmute::<[[i16; 32]; 2], _>([
                from_fn(|i| (halves[i] << 8 >> 8) & kept),
                from_fn(|i| (halves[i] >> 8) & kept),
            ])
        }
    }
}

/// Works on `ROWS` rows at a time, to keep the multipliers busy.
#[inline(always)]
unsafe fn multiply_in<S: Sums, const ROWS: usize, const HOLES: bool, const F16C: bool>(
    product: Product,
    lanes: usize,
    stage: *mut S::Scalar,
) {
    #[repr(align(64))]
    struct Room([[u32; 64 * Product::MAX_RUN as usize]; 2]);

    let [side, blocks, parts, words] =
        [product.side, product.blocks, product.parts, product.words].map(usize::from);
    let is_packed = product.elements[0].bits() < 32;
    let (run, mut room) = (words << usize::from(is_packed), MaybeUninit::<Room>::uninit());
    // SAFETY: a factor has `words` operands in the stage, and C follows. A valid product has no more elements than there
    // is room for, and only those that have been unpacked are read.
    unsafe {
        let mut factors = [stage, stage.add(words * lanes)];
        for (which, factor) in factors.iter_mut().enumerate().take(if is_packed { 2 } else { 0 }) {
            let unpacked = (&raw mut (*room.as_mut_ptr()).0[which]).cast::<S::Scalar>();
            for first in (0..side * blocks * parts).step_by(16) {
                for word in 0..words {
                    let packed = factor.add(word * lanes + first).cast::<[S::Scalar; 16]>().read();
                    let [low, high] = Factor::unpack::<F16C>(product.elements[which], packed);
                    unpacked.add(2 * word * lanes + first).cast::<[S::Scalar; 16]>().write(low);
                    unpacked
                        .add((2 * word + 1) * lanes + first)
                        .cast::<[S::Scalar; 16]>()
                        .write(high);
                }
            }
            *factor = unpacked;
        }

        let ([a, b], sums) = (factors, stage.add(2 * words * lanes));
        let (side_bits, turn_bits) = (side.trailing_zeros(), product.turn.trailing_zeros());
        let group_bits = lanes.trailing_zeros() - side_bits;
        for first in (0..blocks * side).step_by(ROWS) {
            // The reverse of `Product::row`.
            let mut places = [sums; ROWS];
            for (row, place) in (first..).zip(&mut places) {
                let (turn, within) = (row >> turn_bits, row & ((1 << turn_bits) - 1));
                let (item, group) =
                    ((turn >> group_bits << turn_bits) + within, turn & ((1 << group_bits) - 1));
                *place = sums.add(item * lanes + (group << side_bits));
            }
            for column in (0..side).step_by(size_of::<S>() / size_of::<S::Scalar>()) {
                let mut tile: [S; ROWS] =
                    from_fn(|row| places[row].add(column).cast::<S>().read_unaligned());
                for part in 0..parts {
                    let (of_a, of_b) = (
                        first + blocks * side * part,
                        (first & !(side - 1)) + blocks * side * part + column,
                    );
                    for k in 0..run {
                        let y = b.add(k * lanes + of_b).cast::<S>().read_unaligned();
                        for (row, sums) in tile.iter_mut().enumerate() {
                            let x = a.add(k * lanes + of_a + row).read();
                            if !(HOLES && x.is_hole()) {
                                *sums = sums.add_product(x, y);
                            }
                        }
                    }
                }
                for row in 0..ROWS {
                    places[row].add(column).cast::<S>().write_unaligned(tile[row]);
                }
            }
        }
    }
}
