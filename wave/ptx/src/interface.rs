//! What passes between a translated kernel and whoever launches it.

use amd_common::aql;
use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;
use wave_ir::Trap;

pub(crate) type Alignments = SmallVec<[u8; 16]>;

/// What a module takes for granted about its launches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variant {
    /// The work-items of a workgroup along each axis.
    pub workgroup: [u32; 3],
    /// The size of the arguments.
    pub kernarg_bytes: u32,
    /// The most private memory that a lane has.
    pub private_bytes: u32,
    /// The least [`Header::lds_bytes`].
    pub lds_bytes: u32,
    /// Whether it must leave registers for a multiprocessor to hold [`Variant::RESIDENT_THREADS`].
    pub is_cooperative: bool,
    /// For each argument that addresses are made from, how many of its lowest bits are clear.
    pub alignments: Alignments,
    /// How its waves share the hostcall buffer, if it has one.
    pub hostcall: Option<Shards>,
}

/// A hostcall argument that points to a table of buffers' control blocks, so that few waves fight over each one's stacks.
/// A warp finds its entry by where on the GPU it runs. The table does not cross a multiple of 4 GiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shards {
    /// The argument's offset.
    pub argument: u32,
    /// How many entries the table has: one, or one for every [`Shards::WARPS`] that the GPU can hold.
    pub count: u32,
    /// How many of those are for each multiprocessor.
    pub per_multiprocessor: u32,
}

impl Shards {
    /// How many warps share an entry.
    pub const WARPS: u32 = 4;
}

impl Variant {
    /// See [`Variant::is_cooperative`].
    pub const RESIDENT_THREADS: u32 = 1024;

    /// Whether the two differ only in what [`Variant::widened`] can bridge.
    pub fn resembles(&self, other: &Variant) -> bool {
        (self.workgroup, self.kernarg_bytes, self.is_cooperative, self.hostcall)
            == (other.workgroup, other.kernarg_bytes, other.is_cooperative, other.hostcall)
    }

    /// Whether a module for this variant is right for the launches of `other` too.
    pub fn covers(&self, other: &Variant) -> bool {
        self.resembles(other)
            && self.private_bytes >= other.private_bytes
            && self.lds_bytes <= other.lds_bytes
            && self.alignments.iter().zip(&other.alignments).all(|(ours, theirs)| ours <= theirs)
    }

    /// A variant that covers both this and one that resembles it. It gives way in large steps, so that a kernel is
    /// compiled only a few times however its launches vary.
    pub fn widened(&self, other: &Variant) -> Variant {
        let alignments = self.alignments.iter().zip(&other.alignments);
        Variant {
            private_bytes: self.private_bytes.max(other.private_bytes),
            lds_bytes: if other.lds_bytes < self.lds_bytes { 0 } else { self.lds_bytes },
            alignments: alignments.map(|(ours, theirs)| *ours.min(theirs)).collect(),
            ..other.clone()
        }
    }
}

/// What comes before the arguments in a module's parameter.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Header {
    /// The dispatch packet.
    pub packet: aql::Dispatch,
    /// The address of the loaded code object.
    pub image: u64,
    /// The address of the [queue segment](wave_ir::Segment::Queue).
    pub queue: u64,
    /// The address of a [`Report`] in host memory.
    pub report: u64,
    /// What names the kernel in a report.
    pub tag: u32,
    /// Where LDS ends. A block needs [`Header::LDS_SLACK`] more dynamic shared memory than this.
    pub lds_bytes: u32,
    /// The workgroup that block (0, 0, 0) stands for.
    pub first_workgroup: [u32; 3],
    /// It means nothing.
    pub padding: u32,
}

impl Header {
    /// An access that starts inside LDS may end this far past it.
    pub const LDS_SLACK: u32 = 16;
}

/// What a kernel writes before it stops the GPU.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Report {
    /// See [`Report::stop`].
    pub(crate) code: u32,
    /// [`Header::tag`].
    pub tag: u32,
    /// The machine instruction's offset in its code object.
    pub offset: u32,
    padding: u32,
    /// Where it happened.
    pub workgroup: [u32; 3],
    more_padding: u32,
}

/// Why a kernel stops the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It reached this trap.
    Trap(Trap),
    /// It went past the end of its private memory.
    StackOverflow,
}

impl Stop {
    pub(crate) fn code(self) -> u32 {
        match self {
            Stop::StackOverflow => 1,
            Stop::Trap(trap) => 2 + trap as u32,
        }
    }
}

impl Report {
    /// Why the kernel stopped, unless this is still all zeroes.
    pub fn stop(&self) -> Option<Stop> {
        let traps = Trap::ALL.iter().copied().map(Stop::Trap);
        traps.chain([Stop::StackOverflow]).find(|stop| stop.code() == self.code)
    }
}
