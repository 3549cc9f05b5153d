//! What differs between the things that the backend can run on.

mod block;
mod cpu;

use std::ops::Range;

use amd_common::device::{
    DeviceError, DeviceInfo, Extent, Ipc, MemoryKind, MemoryUsage, Pattern, Region, VirtualMemory,
};
use amd_common::isa::{Processor, TargetId};
use enum_dispatch::enum_dispatch;
pub(crate) use wave_cpu::Dispatch;
use wave_cpu::Source;

pub(crate) use self::block::Block;
pub(crate) use self::cpu::Cpu;

#[enum_dispatch(Platform)]
pub(crate) enum AnyPlatform {
    Cpu,
}

/// A kernel that a platform has translated.
pub(crate) enum Executable {
    Cpu(wave_cpu::Kernel),
}

impl Executable {
    pub fn calls_pointers(&self) -> bool {
        let Self::Cpu(kernel) = self;
        kernel.calls_pointers()
    }
}

/// Memory, translation and execution. Each operation is done when it returns, and any number may be
/// in progress on different threads. The unsafe ones ask what their namesakes in
/// [`amd_common::device`] ask.
#[enum_dispatch]
pub(crate) trait Platform {
    fn supports(&self, processor: &Processor) -> bool;

    fn describe(&self, target: TargetId) -> DeviceInfo;

    /// The most LDS bytes per workgroup, and private bytes per work-item.
    fn max_segment_sizes(&self, processor: &Processor) -> (u32, u32);

    /// How many waves of one dispatch can be in progress together.
    fn max_resident_waves(&self) -> usize;

    fn memory_usage(&self) -> MemoryUsage;

    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<u64, DeviceError>;

    /// Allocates zeroes that host and kernels both reach at one address. See [`Block`].
    fn allocate_zeroed(&self, size: usize, align: usize) -> Result<u64, DeviceError>;

    unsafe fn free(&self, address: u64);

    unsafe fn register_host(&self, range: Range<u64>) -> Result<u64, DeviceError>;

    fn unregister_host(&self, range: Range<u64>);

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory>;

    fn ipc(&self) -> Option<&dyn Ipc>;

    unsafe fn copy(&self, to: Region, from: Region, extent: Extent) -> Result<(), DeviceError>;

    unsafe fn fill(&self, to: Region, pattern: Pattern, extent: Extent) -> Result<(), DeviceError>;

    fn translate(&self, source: &Source<'_>) -> Result<Executable, DeviceError>;

    /// Runs a kernel, whose image must still be loaded.
    unsafe fn dispatch(&self, kernel: &Executable, dispatch: &Dispatch) -> Result<(), DeviceError>;
}
