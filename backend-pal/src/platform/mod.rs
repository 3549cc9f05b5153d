//! What differs between the things that the backend can run on.

mod block;
mod cpu;
mod host_transfer;
mod nvidia;

use std::ops::Range;
use std::sync::Arc;

use amd_common::device::{
    DeviceError, DeviceInfo, Extent, Ipc, MemoryKind, MemoryUsage, Pattern, Region, VirtualMemory,
};
use amd_common::isa::{Processor, TargetId};
use enum_dispatch::enum_dispatch;
pub(crate) use wave_cpu::Dispatch;
use wave_lift::Source;

pub(crate) use self::block::Block;
pub(crate) use self::cpu::Cpu;
pub(crate) use self::nvidia::Nvidia;

#[enum_dispatch(Platform)]
#[expect(clippy::large_enum_variant, reason = "a backend has one")]
pub(crate) enum AnyPlatform {
    Cpu,
    Nvidia,
}

/// A kernel that a platform has translated.
#[expect(clippy::large_enum_variant, reason = "each is made once, and stays in place")]
pub(crate) enum Executable {
    Cpu(wave_cpu::Kernel),
    Nvidia(Arc<nvidia::Kernel>),
}

impl Executable {
    pub fn calls_pointers(&self) -> bool {
        match self {
            Self::Cpu(kernel) => kernel.calls_pointers(),
            Self::Nvidia(kernel) => kernel.calls_pointers,
        }
    }

    fn foreign() -> DeviceError {
        DeviceError::Unsupported("the kernel was loaded by another backend".into())
    }
}

/// What a dispatch asks for, beyond its sizes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// All its workgroups must be resident at once.
    pub is_cooperative: bool,
    /// The offset of its hostcall argument, if it has one.
    pub hostcall_argument: Option<u32>,
}

/// The work that one queue has given a [remote](Platform::is_remote) platform. It is done in order.
#[derive(Default)]
pub(crate) struct Pending(Option<nvidia::Stream>);

/// Memory, translation and execution. Any number of operations may be in progress on different threads.
/// The unsafe ones ask what their namesakes in [`amd_common::device`] ask.
#[enum_dispatch]
pub(crate) trait Platform {
    /// Whether kernels run on another processor. The host then cannot reach device memory or share atomic operations
    /// with kernels, and copies, fills and kernels may still be [`Pending`] when their calls return.
    fn is_remote(&self) -> bool;

    fn describe(&self, target: TargetId) -> DeviceInfo;

    /// The most LDS bytes per workgroup, and private bytes per work-item.
    fn max_segment_sizes(&self, processor: &Processor) -> (u32, u32);

    fn max_kernarg_bytes(&self) -> usize;

    /// How many waves of one dispatch can be in progress together.
    fn max_resident_waves(&self) -> usize;

    /// Among how many pairs of stacks a hostcall buffer's packets are to be dealt for this kernel.
    fn hostcall_shards(&self, _kernel: &Executable) -> u32 {
        1
    }

    fn memory_usage(&self) -> MemoryUsage;

    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<u64, DeviceError>;

    /// Allocates zeroes for a [`Block`].
    fn allocate_zeroed(
        &self,
        kind: MemoryKind,
        size: usize,
        align: usize,
    ) -> Result<u64, DeviceError>;

    unsafe fn free(&self, address: u64);

    unsafe fn register_host(&self, range: Range<u64>) -> Result<u64, DeviceError>;

    fn unregister_host(&self, range: Range<u64>);

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory>;

    fn ipc(&self) -> Option<&dyn Ipc>;

    unsafe fn copy(
        &self,
        pending: &mut Pending,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<(), DeviceError>;

    unsafe fn fill(
        &self,
        pending: &mut Pending,
        to: Region,
        pattern: Pattern,
        extent: Extent,
    ) -> Result<(), DeviceError>;

    /// Translates a kernel whose code object has the address `image` for kernels.
    fn translate(&self, source: &Source<'_>, image: u64) -> Result<Executable, DeviceError>;

    /// Runs a kernel, whose image must still be loaded.
    unsafe fn dispatch(
        &self,
        pending: &mut Pending,
        kernel: &Executable,
        dispatch: &Dispatch,
        needs: Needs,
    ) -> Result<(), DeviceError>;
}
