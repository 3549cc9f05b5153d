//! Translates the wave IR to PTX, for NVIDIA GPUs.
//!
//! A wave of 32 lanes is a warp. A wave of 64 is two independent warps if nothing needs its lanes together, and otherwise
//! one warp with two lanes in each thread. Masks are predicates, and every thread computes uniform values for itself.
//!
//! A [`Kernel`] gives one [`Module`] for each [`Variant`]: what the launches that it serves have in common. Such a module
//! has one entry point, [`ENTRY`], whose one parameter is a [`Header`] followed by the kernel's arguments.

#![forbid(unsafe_code)]
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod emit;
mod interface;
mod legalise;
mod numbers;
mod plan;

use std::ffi::CStr;

use wave_ir::{Function, Input, Op, Segment, passes};

pub use interface::{Header, Report, Shards, Stop, Variant};

/// The name of each module's kernel.
pub const ENTRY: &CStr = c"translated";
/// The oldest compute capability that runs the modules.
pub const LEAST_CAPABILITY: [u32; 2] = [7, 0];
/// The oldest CUDA version that reads them, as the driver numbers it. Before that, parameters had only 4 KiB.
pub const LEAST_DRIVER: u32 = 12_010;

/// A kernel, in the operations that PTX has.
pub struct Kernel {
    function: Function,
    pointers: Vec<u16>,
}

/// A kernel in PTX.
pub struct Module {
    /// The source.
    pub text: String,
    /// The threads of a block, which are all along x.
    pub threads: u32,
}

impl Kernel {
    /// The kernel whose waves each run `function`.
    pub fn new(function: Function) -> Kernel {
        let function = legalise::legalise(function);
        Kernel { pointers: numbers::pointer_arguments(&function), function }
    }

    /// Its IR.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// Whether it needs [`Header::queue`].
    pub fn uses_queue(&self) -> bool {
        self.function.contains(|op| op == Op::Input(Input::Address(Segment::Queue)))
    }

    /// Whether it reads each argument only at a known offset, as [`Shards`] need.
    pub fn has_direct_arguments(&self) -> bool {
        !self.function.contains(|op| op == Op::Input(Input::Address(Segment::Kernarg)))
    }

    /// The value for [`Variant::alignments`], given a launch's arguments.
    pub fn alignments(&self, kernarg: &[u8]) -> interface::Alignments {
        let lowest_byte = |offset: u16| kernarg.get(usize::from(offset)).copied().unwrap_or(0);
        let zeros = |offset| (lowest_byte(offset) | numbers::WIDEST as u8).trailing_zeros() as u8;
        self.pointers.iter().copied().map(zeros).collect()
    }

    /// Writes the PTX of a variant.
    pub fn module(&self, variant: &Variant) -> Module {
        let function = passes::specialise(&self.function, variant.workgroup);
        let promises = self.pointers.iter().copied().zip(variant.alignments.iter().copied());
        let numbers = numbers::Numbers::new(&function, &promises.collect());
        emit::module(&function, &plan::Plan::new(&function), &numbers, variant)
    }
}
