//! The CPU platform: kernels run on `wave_cpu`'s engine, in memory from its arena.

mod host;
mod memory;
mod sharing;

use std::ops::Range;
use std::sync::OnceLock;
use std::thread;

use amd_common::device::{
    DeviceError, DeviceInfo, Extent, FaultKind, Ipc, MemoryKind, MemoryUsage, Pattern, Region,
    VirtualMemory,
};
use amd_common::isa::{Processor, TargetId};
use parking_lot::{Mutex, RwLock};
use wave_cpu::{Arena, ArenaError, Config, Engine, Fault, Source};

use self::host::Host;
use self::memory::Allocator;
use super::{Dispatch, Executable, Needs, Pending, Platform, host_transfer};

const MAX_WORKGROUP_SIZE: u32 = 1024;
/// What AMD's largest scratch allocation gives each lane of a wave32.
const MAX_PRIVATE_BYTES: u32 = 256 << 10;

/// Held for reading by every copy, fill and kernel, so that device memory can be moved between them.
static WORKING: RwLock<()> = RwLock::new(());

pub(crate) struct Cpu {
    engine: Engine,
    threads: usize,
    arena: &'static Arena,
    host: &'static Host,
    allocator: &'static Mutex<Allocator>,
}

impl Cpu {
    pub fn new(mut config: Config) -> Result<Self, DeviceError> {
        // There is one arena in a process, however many backends are made.
        static SHARED: OnceLock<(Host, Mutex<Allocator>)> = OnceLock::new();
        let refused = |error: ArenaError| DeviceError::System(error.to_string().into());
        let arena = Arena::global().map_err(refused)?;
        let (host, allocator) = SHARED.get_or_init(|| {
            let mut host = Host::probe();
            host.memory = host.memory.min(arena.range().len() / 2);
            // SAFETY: the arena is reserved for its user to allocate in, and this runs once.
            let allocator = unsafe { Allocator::new(arena.range(), host.memory) };
            (host, Mutex::new(allocator))
        });
        if config.threads == 0 {
            config.threads = thread::available_parallelism().map_or(1, usize::from);
        }
        let threads = config.threads;
        Ok(Self { engine: Engine::new(config).map_err(refused)?, threads, arena, host, allocator })
    }
}

impl Platform for Cpu {
    fn is_remote(&self) -> bool {
        false
    }

    fn describe(&self, target: TargetId) -> DeviceInfo {
        DeviceInfo {
            name: format!("anyhip CPU ({})", self.host.model),
            target,
            wave_size: target.processor.wave_size,
            compute_units: self.threads as u32,
            max_workitems_per_compute_unit: MAX_WORKGROUP_SIZE,
            max_workgroup_size: MAX_WORKGROUP_SIZE,
            max_lds_bytes: target.processor.max_lds_bytes(),
            max_private_bytes: MAX_PRIVATE_BYTES,
            // Every work-item of the largest workgroup can have all the VGPRs that it can name.
            registers_per_workgroup: MAX_WORKGROUP_SIZE * 512,
            total_memory: self.host.memory as u64,
            l2_cache_bytes: self.host.l2_cache_bytes,
            clock_khz: wave_cpu::CYCLE_KHZ,
            wall_clock_khz: wave_cpu::CLOCK_KHZ,
            integrated: true,
            host_native_atomics: true,
            cooperative_launch: true,
            images: target.processor.has_images(),
        }
    }

    fn max_segment_sizes(&self, processor: &Processor) -> (u32, u32) {
        (processor.max_lds_bytes(), MAX_PRIVATE_BYTES)
    }

    fn max_kernarg_bytes(&self) -> usize {
        Dispatch::MAX_KERNARG_BYTES
    }

    fn max_resident_waves(&self) -> usize {
        self.engine.max_resident_waves()
    }

    fn memory_usage(&self) -> MemoryUsage {
        // Other processes count as they stood at the start, so that only our own calls move this.
        let available = self.host.available_memory.min(self.host.memory);
        let free = available.saturating_sub(self.allocator.lock().used());
        MemoryUsage { free: free as u64, total: self.host.memory as u64 }
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<u64, DeviceError> {
        let mut allocator = self.allocator.lock();
        let address = match kind {
            MemoryKind::Device => allocator.allocate(size),
            // Programs hand these to the operating system too, and count on their page alignment.
            MemoryKind::Host | MemoryKind::Managed => allocator.allocate_pages(size),
        };
        allocated(address, size)
    }

    fn allocate_zeroed(
        &self,
        _: MemoryKind,
        size: usize,
        align: usize,
    ) -> Result<u64, DeviceError> {
        allocated(self.allocator.lock().allocate_zeroed(size, align), size)
    }

    unsafe fn free(&self, address: u64) {
        self.allocator.lock().free(address as usize);
    }

    unsafe fn register_host(&self, range: Range<u64>) -> Result<u64, DeviceError> {
        self.arena.register_host(range.start as usize..range.end as usize);
        Ok(range.start)
    }

    fn unregister_host(&self, range: Range<u64>) {
        self.arena.unregister_host(range.start as usize..range.end as usize);
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        Some(self)
    }

    fn ipc(&self) -> Option<&dyn Ipc> {
        Some(self)
    }

    unsafe fn copy(
        &self,
        _: &mut Pending,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<(), DeviceError> {
        let _working = WORKING.read();
        // SAFETY: the caller vouches for the memory, and the host reaches all kinds of it.
        unsafe { host_transfer::copy(to, from, extent, self.threads) };
        Ok(())
    }

    unsafe fn fill(
        &self,
        _: &mut Pending,
        to: Region,
        pattern: Pattern,
        extent: Extent,
    ) -> Result<(), DeviceError> {
        let _working = WORKING.read();
        // SAFETY: as for `copy`.
        unsafe { host_transfer::fill(to, pattern, extent, self.threads) };
        Ok(())
    }

    fn translate(&self, source: &Source<'_>, _: u64) -> Result<Executable, DeviceError> {
        let kernel = wave_cpu::Kernel::translate(source);
        kernel.map(Executable::Cpu).map_err(|e| DeviceError::Unsupported(e.to_string().into()))
    }

    unsafe fn dispatch(
        &self,
        _: &mut Pending,
        kernel: &Executable,
        dispatch: &Dispatch,
        _: Needs,
    ) -> Result<(), DeviceError> {
        let Executable::Cpu(kernel) = kernel else { return Err(Executable::foreign()) };
        let _working = WORKING.read();
        // SAFETY: the caller keeps the image loaded and vouches for the kernel.
        unsafe { self.engine.run(kernel, dispatch) }.map_err(|fault| device_error(&fault))
    }
}

fn allocated(address: Option<usize>, requested: usize) -> Result<u64, DeviceError> {
    address.map(|address| address as u64).ok_or(DeviceError::OutOfMemory { requested })
}

pub(super) fn device_error(fault: &Fault) -> DeviceError {
    use wave_cpu::FaultKind::*;
    let kind = match fault.kind {
        BadAddress { .. } => FaultKind::BadAddress,
        Trap => FaultKind::Trap,
        Unsupported(_) | BadJump => FaultKind::IllegalInstruction,
        Cancelled | OutOfMemory | TiersDisagree { .. } => FaultKind::Other,
    };
    DeviceError::Fault { kind, message: fault.to_string().into() }
}
