//! Lifts AMD GPU machine code to the wave IR.
//!
//! An instruction's meaning is written here once, by its name, whatever generation or encoding spells it. A kernel and
//! all that it may call become one [`Function`]; [`wave_ir::passes::optimise`] then tidies up what the lifter leaves
//! literal: masks as integers, 64-bit values as halves, and a merge for each write to a vector register.

#![forbid(unsafe_code)]
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod bits;
mod flow;
mod format;
mod graph;
mod image;
mod kernel;
mod memory;
mod mode;
mod names;
mod registers;
mod rounding;
mod routine;
mod scalar;
mod small_float;
mod start;
mod tails;
mod targets;
mod text;
mod vector;
mod wave;

use std::ops::Range;

use amd_common::code_object::CodeObject;
use amd_common::descriptor::KernelDescriptor;
use amd_common::isa::{Processor, Version};
use wave_decode::{DecodeError, Isa, WaveSize};
use wave_ir::Function;

use crate::text::Text;

/// The most machine instructions that a kernel may reach, counting each inlined copy.
pub const MAX_INSTRUCTIONS: usize = 4_000_000;

/// A kernel in a loaded code object.
#[derive(Clone)]
pub struct Source<'a> {
    /// The kernel's name, for messages.
    pub name: &'a str,
    /// What the code was built for.
    pub processor: &'static Processor,
    /// What the device that runs it claims to be, which decides the layout of image descriptors.
    pub device: &'static Processor,
    /// The loaded and relocated code object.
    pub image: &'a [u8],
    /// The executable part of `image`.
    pub code: Range<usize>,
    /// The offsets inside `code` that relocations point at.
    pub function_pointers: &'a [u64],
    /// The offset of the kernel's descriptor.
    pub descriptor: usize,
    /// The other code objects that a call through a pointer may reach.
    pub libraries: &'a [Library<'a>],
    /// Whether to mark as [coherent](wave_ir::Access::coherent) the stores that may release others. A machine that keeps
    /// stores in order has no need.
    pub marks_releases: bool,
}

impl<'a> Source<'a> {
    /// A kernel of `object`, whose [`CodeObject::load_into`] filled `image` and gave `function_pointers`.
    pub fn new(
        object: &CodeObject,
        image: &'a [u8],
        function_pointers: &'a [u64],
        name: &'a str,
        descriptor: usize,
    ) -> Self {
        let (processor, code) = (object.target().processor, object.code_range());
        Self {
            name,
            processor,
            device: processor,
            image,
            code,
            function_pointers,
            descriptor,
            libraries: &[],
            marks_releases: false,
        }
    }

    /// The functions of its code object that others may be given pointers to. Its descriptor does not matter.
    pub fn exported_functions(&self) -> Vec<u32> {
        let Some(isa) = isa(self.processor) else { return Vec::new() };
        let text = Text::new(self, isa, WaveSize::Wave64);
        text.map_or(Vec::new(), |text| {
            targets::address_taken_functions(&text, self.function_pointers, false)
                .into_iter()
                .collect()
        })
    }
}

/// Another loaded code object, for the same instruction set and size of wave.
#[derive(Clone)]
pub struct Library<'a> {
    /// As in [`Source`].
    pub image: &'a [u8],
    /// As in [`Source`].
    pub code: Range<usize>,
    /// Its address, less that of the kernel's code object.
    pub distance: u64,
    /// See [`Source::exported_functions`].
    pub functions: &'a [u32],
}

/// A lifted kernel.
pub struct Lifted {
    /// What each wave does.
    pub function: Function,
    /// Instructions that could not be lifted, in functions that only a pointer can reach. Each has become a trap.
    pub gaps: Vec<Gap>,
    /// Whether it calls through a pointer, and so may depend on [`Source::libraries`].
    pub calls_pointers: bool,
}

/// An instruction that cannot be lifted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset:#x}, {cause}")]
pub struct Gap {
    /// Where it is in the code object.
    pub offset: u32,
    /// What is wrong with it.
    pub cause: Cause,
}

/// Why an instruction cannot be lifted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// The bytes are no instruction.
    #[error(transparent)]
    Undecodable(DecodeError),
    /// The lifter does not know the instruction, or this form of it, or this form in the current float mode.
    #[error("the instruction `{0}` is not supported")]
    Unsupported(String),
    /// The ways into the instruction disagree about the float mode or about register indexing.
    #[error("the float or indexing mode depends on the path taken, which is not supported")]
    AmbiguousMode,
}

/// Why a kernel cannot be lifted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel {kernel} cannot be translated: {reason}")]
pub struct LiftError {
    /// The kernel's name.
    pub kernel: String,
    /// What stands in the way.
    pub reason: Reason,
}

/// What stands in the way of lifting a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    /// See [`supports`].
    #[error("code for {0} is not supported")]
    Processor(&'static str),
    /// The descriptor is cut short, or its entry point is not in the code.
    #[error("its descriptor is corrupt")]
    Descriptor,
    /// See [`MAX_INSTRUCTIONS`].
    #[error("it reaches more than {MAX_INSTRUCTIONS} instructions")]
    TooLarge,
    /// The kernel reaches an instruction that cannot be lifted.
    #[error(transparent)]
    Instruction(Gap),
}

/// Whether code for `processor` can be lifted.
pub fn supports(processor: &Processor) -> bool {
    isa(processor).is_some()
}

/// The instruction set in which code for `processor` is decoded, if it is [supported](supports).
pub fn isa(processor: &Processor) -> Option<Isa> {
    let Version { major, minor, step } = processor.version;
    Isa::of_version(major, minor, step)
}

/// Lifts a kernel, with every function that it may call.
pub fn lift(source: &Source<'_>) -> Result<Lifted, LiftError> {
    let lifted = Program::new(source).and_then(|program| kernel::lift(&program, false));
    lifted.map_err(|reason| LiftError { kernel: source.name.to_owned(), reason })
}

/// Every instruction that the kernel may reach and that cannot be lifted, in the order of the code.
pub fn survey(source: &Source<'_>) -> Result<Vec<Gap>, Reason> {
    let mut gaps = match kernel::lift(&Program::new(source)?, true) {
        Ok(lifted) => lifted.gaps,
        Err(Reason::Instruction(gap)) => vec![gap],
        Err(other) => return Err(other),
    };
    gaps.sort_by_key(|gap| gap.offset);
    gaps.dedup();
    Ok(gaps)
}

/// A [`Source`] that has been checked.
struct Program<'a> {
    source: &'a Source<'a>,
    isa: Isa,
    descriptor: KernelDescriptor,
    entry: u32,
    text: Text<'a>,
}

impl<'a> Program<'a> {
    fn new(source: &'a Source<'a>) -> Result<Program<'a>, Reason> {
        let isa = isa(source.processor).ok_or(Reason::Processor(source.processor.name))?;
        let checked = || {
            let descriptor = KernelDescriptor::parse(source.image.get(source.descriptor..)?)?;
            let entry =
                source.descriptor.checked_add_signed(descriptor.entry_offset().try_into().ok()?)?;
            let wave_size =
                if descriptor.wave_size() == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
            let text =
                Text::new(source, isa, wave_size).filter(|_| source.code.contains(&entry))?;
            let has_this_wave_size =
                descriptor.wave_size() == 64 || source.processor.version.major >= 10;
            has_this_wave_size.then_some(Program {
                source,
                isa,
                descriptor,
                entry: entry as u32,
                text,
            })
        };
        checked().ok_or(Reason::Descriptor)
    }
}
