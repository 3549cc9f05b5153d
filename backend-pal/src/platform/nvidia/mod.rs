//! The NVIDIA platform: kernels become PTX, which the driver compiles and runs.

mod cuda;
mod kernel;
mod memory;
mod stream;
#[cfg(test)]
mod tests;
mod transfer;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};
use std::{ptr, thread};

use amd_common::device::{
    DeviceError, DeviceInfo, Extent, Ipc, MemoryKind, MemoryUsage, Pattern, Region, Residence,
    VirtualMemory,
};
use amd_common::isa::{Processor, TargetId};
use wave_lift::Source;
use wave_ptx::{Header, Variant};

use self::cuda::{Attribute, Gpu};
pub(crate) use self::kernel::Kernel;
use self::memory::Allocator;
pub(crate) use self::stream::Stream;
use super::{Dispatch, Executable, Needs, Pending, Platform};

/// The driver sets this much aside for every thread that the GPU can hold.
const MAX_PRIVATE_BYTES: u32 = 128 << 10;
const MAX_PARAMETER_BYTES: usize = 32_752;

/// The GPU, with what all of a process's backends share.
struct Card {
    gpu: &'static Gpu,
    allocator: Allocator,
    /// While there are any, nothing is done that would wait for the whole GPU: their kernels may be waiting for us.
    busy_streams: AtomicUsize,
    multiprocessors: u32,
    warps_per_multiprocessor: u32,
    max_shared_bytes: u32,
    host_threads: usize,
}

impl Card {
    fn free(&self, address: u64) {
        self.allocator.free(address, self.busy_streams.load(Acquire) == 0);
    }
}

/// An allocation of the platform's own.
struct Scratch {
    card: &'static Card,
    address: u64,
}

impl Scratch {
    fn new(card: &'static Card, kind: MemoryKind, size: usize) -> Result<Scratch, DeviceError> {
        Ok(Scratch { card, address: card.allocator.allocate(kind, size, memory::ALIGN)? })
    }

    fn pointer(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.card.free(self.address);
    }
}

pub(crate) struct Nvidia(&'static Card);

impl Nvidia {
    pub fn new() -> Result<Self, DeviceError> {
        static CARD: OnceLock<Result<Card, DeviceError>> = OnceLock::new();
        let open = || {
            let gpu = &*Box::leak(Box::new(Gpu::open()?));
            let threads = gpu.attribute(Attribute::MaxThreadsPerMultiprocessor);
            Ok(Card {
                gpu,
                allocator: Allocator::new(gpu),
                busy_streams: AtomicUsize::new(0),
                multiprocessors: gpu.attribute(Attribute::Multiprocessors),
                warps_per_multiprocessor: threads / 32,
                max_shared_bytes: gpu.attribute(Attribute::MaxSharedBytes),
                host_threads: thread::available_parallelism().map_or(1, usize::from),
            })
        };
        CARD.get_or_init(open).as_ref().map(Self).map_err(Clone::clone)
    }

    fn stream<'p>(&self, pending: &'p mut Pending) -> Result<&'p mut Stream, DeviceError> {
        match &mut pending.0 {
            Some(stream) => Ok(stream),
            none => Ok(none.insert(Stream::new(self.0)?)),
        }
    }
}

impl Platform for Nvidia {
    fn is_remote(&self) -> bool {
        true
    }

    fn describe(&self, target: TargetId) -> DeviceInfo {
        let (gpu, wave_size) = (self.0.gpu, target.processor.wave_size);
        let (max_lds_bytes, max_private_bytes) = self.max_segment_sizes(target.processor);
        let in_smallest_blocks = gpu.attribute(Attribute::MaxBlocksPerMultiprocessor) * wave_size;
        DeviceInfo {
            name: format!("anyhip on {}", gpu.name()),
            target,
            wave_size,
            compute_units: self.0.multiprocessors,
            max_workitems_per_compute_unit: Variant::RESIDENT_THREADS,
            max_workgroup_size: Processor::MAX_WORKGROUP_SIZE,
            max_lds_bytes,
            max_private_bytes,
            // The driver spills what does not fit.
            registers_per_workgroup: Processor::MAX_WORKGROUP_SIZE * 512,
            total_memory: self.0.allocator.total_bytes(),
            l2_cache_bytes: gpu.attribute(Attribute::L2CacheBytes),
            clock_khz: wave_ir::CYCLE_KHZ,
            wall_clock_khz: wave_ir::CLOCK_KHZ,
            integrated: false,
            host_native_atomics: gpu.attribute(Attribute::HostNativeAtomics) != 0,
            cooperative_launch: gpu.attribute(Attribute::CooperativeLaunch) != 0
                && in_smallest_blocks >= Variant::RESIDENT_THREADS,
            images: target.processor.has_images(),
        }
    }

    fn max_segment_sizes(&self, processor: &Processor) -> (u32, u32) {
        let shared = self.0.max_shared_bytes.saturating_sub(Header::LDS_SLACK) & !1023;
        (processor.max_lds_bytes().min(shared), MAX_PRIVATE_BYTES)
    }

    fn max_resident_waves(&self) -> usize {
        // A warp that is preempted may come back in another's place, so each hostcall shard needs packets to spare.
        (self.0.multiprocessors * self.0.warps_per_multiprocessor) as usize * 7 / 4
    }

    fn hostcall_shards(&self, kernel: &Executable) -> u32 {
        if let Executable::Nvidia(kernel) = kernel { kernel.hostcall_shards(self.0) } else { 1 }
    }

    fn memory_usage(&self) -> MemoryUsage {
        self.0.allocator.usage()
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<u64, DeviceError> {
        // Programs hand the others to the operating system too, and count on their page alignment.
        let align = if kind == MemoryKind::Device { memory::ALIGN } else { super::Block::PAGE };
        self.0.allocator.allocate(kind, size, align)
    }

    fn allocate_zeroed(
        &self,
        kind: MemoryKind,
        size: usize,
        align: usize,
    ) -> Result<u64, DeviceError> {
        let block =
            Scratch { card: self.0, address: self.0.allocator.allocate(kind, size, align)? };
        if kind == MemoryKind::Device {
            // A fill is a kernel, for which waves that are waiting for this block may leave no room.
            let (zeroes, mut stream) = (vec![0u8; size], Stream::new(self.0)?);
            let to = Region::linear(block.address, Residence::Device);
            let from =
                Region::linear(zeroes.as_ptr().expose_provenance() as u64, Residence::Pageable);
            // SAFETY: both are ours, and have that size.
            unsafe { transfer::copy(&mut stream, to, from, Extent::linear(size)) }?;
            stream.finish()?;
        } else {
            // SAFETY: the allocation is new, and the host reaches it.
            unsafe { block.pointer().write_bytes(0, size) };
        }
        Ok(std::mem::ManuallyDrop::new(block).address)
    }

    unsafe fn free(&self, address: u64) {
        self.0.free(address);
    }

    unsafe fn register_host(&self, range: Range<u64>) -> Result<u64, DeviceError> {
        let (gpu, size, mut address) = (self.0.gpu, (range.end - range.start) as usize, 0);
        // SAFETY: the caller keeps the memory mapped.
        let registered = gpu.call(|cuda| unsafe {
            (cuda.cuMemHostRegister_v2)(range.start, size, memory::PORTABLE_AND_MAPPED)
        });
        let mut found = || {
            // SAFETY: it writes only the address.
            gpu.call(|cuda| unsafe {
                (cuda.cuMemHostGetDevicePointer_v2)(&mut address, range.start, 0)
            })
        };
        registered
            .and_then(|()| found())
            .map_err(|failure| failure.cannot("register host memory"))?;
        Ok(address)
    }

    fn unregister_host(&self, range: Range<u64>) {
        // SAFETY: the driver checks the address. It fails only once the GPU is lost.
        let _ = self.0.gpu.call(|cuda| unsafe { (cuda.cuMemHostUnregister)(range.start) });
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    fn ipc(&self) -> Option<&dyn Ipc> {
        None
    }

    unsafe fn copy(
        &self,
        pending: &mut Pending,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<(), DeviceError> {
        // SAFETY: the caller makes the same promises.
        unsafe { transfer::copy(self.stream(pending)?, to, from, extent) }
    }

    unsafe fn fill(
        &self,
        pending: &mut Pending,
        to: Region,
        pattern: Pattern,
        extent: Extent,
    ) -> Result<(), DeviceError> {
        // SAFETY: the caller makes the same promises.
        unsafe { transfer::fill(self.stream(pending)?, to, pattern, extent) }
    }

    fn translate(&self, source: &Source<'_>, image: u64) -> Result<Executable, DeviceError> {
        Ok(Executable::Nvidia(Arc::new(Kernel::translate(source, image)?)))
    }

    fn max_kernarg_bytes(&self) -> usize {
        MAX_PARAMETER_BYTES - size_of::<Header>()
    }

    unsafe fn dispatch(
        &self,
        pending: &mut Pending,
        kernel: &Executable,
        dispatch: &Dispatch,
        needs: Needs,
    ) -> Result<(), DeviceError> {
        let Executable::Nvidia(kernel) = kernel else { return Err(Executable::foreign()) };
        // SAFETY: the caller vouches for the kernel.
        unsafe { kernel.launch(self.stream(pending)?, dispatch, needs) }
    }
}

impl Pending {
    /// Waits until all of it is done.
    pub fn finish(&mut self) -> Result<(), DeviceError> {
        self.0.as_mut().map_or(Ok(()), Stream::finish)
    }
}
