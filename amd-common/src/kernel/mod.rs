//! Kernels as the compiler describes them, and the packing of their arguments.

mod info;
mod kernarg;
mod occupancy;

pub use info::KernelInfo;
pub use kernarg::{Arguments, ArgumentsError, DeviceServices, Geometry};
pub use occupancy::{Limit, Occupancy};

/// The kernel that runs a code object's constructors: launch it with one work-item after loading.
pub const INIT_KERNEL: &str = "amdgcn.device.init";

/// The kernel that runs a code object's destructors: launch it with one work-item before unloading.
pub const FINI_KERNEL: &str = "amdgcn.device.fini";

/// The largest kernel argument segment that is accepted.
pub const MAX_KERNARG_BYTES: u32 = 1 << 20;

/// One kernel's entry in a code object's metadata.
///
/// Every argument of an entry that was read from a code object lies within the argument segment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelMetadata {
    /// The mangled name.
    pub name: String,
    /// The symbol of the kernel's descriptor.
    pub symbol: String,
    /// The arguments that the caller passes, in order.
    pub arguments: Vec<Argument>,
    /// The arguments that the runtime fills in.
    pub hidden_arguments: Vec<HiddenArgument>,
    /// Bytes of arguments, explicit and hidden.
    pub kernarg_size: u32,
    /// The alignment that the arguments need.
    pub kernarg_align: u32,
    /// LDS bytes per workgroup, before any that the launch adds.
    pub lds_bytes: u32,
    /// Private bytes per work-item, before any dynamic stack.
    pub private_bytes: u32,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// Scalar registers in use.
    pub sgpr_count: u32,
    /// Vector registers in use, with the accumulation registers where they share one file.
    pub vgpr_count: u32,
    /// Accumulation registers in use.
    pub agpr_count: u32,
    /// Scalar registers that the compiler had to keep elsewhere.
    pub sgpr_spills: u32,
    /// Vector registers that the compiler had to keep elsewhere.
    pub vgpr_spills: u32,
    /// The launch bound: the most work-items that a workgroup may have.
    pub max_workgroup_size: u32,
    /// The only workgroup shape that the kernel supports, if it has one.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Whether the stack may grow past `private_bytes`.
    pub uses_dynamic_stack: bool,
    /// Whether the grid must be a whole number of workgroups.
    pub uniform_workgroups: bool,
}

impl KernelMetadata {
    /// Whether the kernel has a hidden argument of this kind.
    pub fn uses(&self, kind: HiddenKind) -> bool {
        self.offset_of(kind).is_some()
    }

    /// Where its hidden argument of this kind is.
    pub fn offset_of(&self, kind: HiddenKind) -> Option<u32> {
        self.hidden_arguments
            .iter()
            .find(|argument| argument.kind == kind)
            .map(|argument| argument.offset)
    }
}

/// An argument that the caller passes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// The name in the source, if the compiler kept it.
    pub name: Option<String>,
    /// What the argument is.
    pub kind: ArgumentKind,
    /// Its place in the argument segment.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

/// What an explicit argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    /// Plain bytes.
    ByValue,
    /// A pointer to global memory.
    GlobalBuffer,
    /// An OpenCL pointer to dynamic LDS.
    DynamicSharedPointer,
    /// An OpenCL image.
    Image,
    /// An OpenCL sampler.
    Sampler,
    /// An OpenCL pipe.
    Pipe,
    /// An OpenCL device queue.
    Queue,
}

impl ArgumentKind {
    /// All of them.
    pub const ALL: [Self; 7] = [
        Self::ByValue,
        Self::GlobalBuffer,
        Self::DynamicSharedPointer,
        Self::Image,
        Self::Sampler,
        Self::Pipe,
        Self::Queue,
    ];

    /// What the metadata calls it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ByValue => "by_value",
            Self::GlobalBuffer => "global_buffer",
            Self::DynamicSharedPointer => "dynamic_shared_pointer",
            Self::Image => "image",
            Self::Sampler => "sampler",
            Self::Pipe => "pipe",
            Self::Queue => "queue",
        }
    }
}

/// An argument that the runtime fills in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HiddenArgument {
    /// What goes there.
    pub kind: HiddenKind,
    /// Its place in the argument segment.
    pub offset: u32,
}

/// The hidden arguments that can be other than zero in HIP. An axis is 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenKind {
    /// Whole workgroups along an axis.
    BlockCount(u8),
    /// The workgroup's size along an axis.
    GroupSize(u8),
    /// The size of the partial last workgroup along an axis, or 0.
    Remainder(u8),
    /// The number of grid dimensions.
    GridDimensions,
    /// The launch's dynamic LDS bytes.
    DynamicLdsSize,
    /// The buffer of `-mprintf-kind=buffered`.
    PrintfBuffer,
    /// The [hostcall](crate::hostcall) buffer.
    HostcallBuffer,
    /// The state of a cooperative launch.
    MultigridSync,
    /// The state of device-side `malloc`.
    Heap,
    /// The upper half of the private aperture.
    PrivateBase,
    /// The upper half of the LDS aperture.
    SharedBase,
    /// The `amd_queue_t`.
    QueuePointer,
}

impl HiddenKind {
    /// The argument's size in bytes.
    pub const fn size(self) -> u32 {
        match self {
            Self::GroupSize(_) | Self::Remainder(_) | Self::GridDimensions => 2,
            Self::BlockCount(_) | Self::DynamicLdsSize | Self::PrivateBase | Self::SharedBase => 4,
            _ => 8,
        }
    }
}
