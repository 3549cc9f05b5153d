//! The kernel set.
//!
//! Each family is three files of one name: the HIP kernels, the same in OpenCL C, and for each
//! kernel a Rust function that draws its inputs and works out its results.

use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::distr::{Distribution, StandardUniform};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::case::Case;

macro_rules! kernel_set {
    ($($family:ident: $($kernel:ident),+;)+) => {
        $(mod $family;)+

        /// Every kernel, in the order of the report.
        pub const KERNELS: &[Kernel] = &[$($(Kernel {
            name: stringify!($kernel),
            opencl: include_str!(concat!(stringify!($family), ".cl")),
            describe: $family::$kernel,
        },)+)+];

        /// The HIP source of the whole set.
        pub const HIP_SOURCE: &str = concat!(
            "#include <hip/hip_runtime.h>\n",
            $("#line 1 \"", stringify!($family), ".hip\"\n", include_str!(concat!(stringify!($family), ".hip")),)+
        );
    };
}

kernel_set! {
    streaming: saxpy, triad, blend;
    stencils: stencil2d, stencil3d, convolution;
    tiles: gemm, transpose, nbody;
    reductions: reduce, scan, histogram;
    irregular: spmv, mandelbrot;
    arithmetic: black_scholes, murmur;
}

/// One kernel of the set.
pub struct Kernel {
    /// Its name in HIP, in OpenCL C and in Rust.
    pub name: &'static str,
    /// The OpenCL C source of its family.
    pub opencl: &'static str,
    describe: fn(&mut Inputs) -> Case,
}

impl Kernel {
    /// Draws inputs from `seed` and works out what the kernel must make of them.
    pub fn case(&self, scale: Scale, seed: u64) -> Case {
        (self.describe)(&mut Inputs { scale, random: SmallRng::seed_from_u64(seed) })
    }
}

/// How much work a case holds.
#[derive(Clone, Copy)]
pub enum Scale {
    /// A few blocks, the last of them partly outside the data: for checking results.
    Small,
    /// Milliseconds a launch: for timing.
    Full,
}

/// Where a description gets its sizes and random data.
struct Inputs {
    scale: Scale,
    random: SmallRng,
}

impl Inputs {
    fn size<T>(&self, small: T, full: T) -> T {
        match self.scale {
            Scale::Small => small,
            Scale::Full => full,
        }
    }

    fn one<T: SampleUniform>(&mut self, range: impl SampleRange<T>) -> T {
        self.random.random_range(range)
    }

    fn many<T: SampleUniform>(
        &mut self,
        count: usize,
        range: impl SampleRange<T> + Clone,
    ) -> Vec<T> {
        (0..count).map(|_| self.one(range.clone())).collect()
    }

    fn any<T>(&mut self, count: usize) -> Vec<T>
    where
        StandardUniform: Distribution<T>,
    {
        (0..count).map(|_| self.random.random()).collect()
    }
}
