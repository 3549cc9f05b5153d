//! A cache of allocations. The driver takes tens of microseconds to make one, and waits for the GPU to free one.

use amd_common::device::{DeviceError, MemoryKind, MemoryUsage};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::cuda::{Gpu, Status};

/// What the driver's own results are aligned to.
pub(super) const ALIGN: usize = 256;
/// Of the device's memory, the share that may be kept after it is freed.
const KEPT_SHARE: u64 = 16;
const MAX_KEPT_HOST_BYTES: usize = 256 << 20;
const MEMORY_ATTACH_GLOBAL: u32 = 1;
pub(super) const PORTABLE_AND_MAPPED: u32 = 3;

/// A kind of memory and a size, whose allocations can stand in for each other.
type Class = (MemoryKind, usize);

pub(super) struct Allocator {
    gpu: &'static Gpu,
    total_bytes: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the address that was handed out, the driver's address.
    live: FxHashMap<u64, (u64, Class)>,
    kept: FxHashMap<Class, Vec<u64>>,
    /// By [`MemoryKind`].
    kept_bytes: [usize; 3],
}

/// Rounds up by at most a sixteenth, and by less than 64 MiB.
fn class_size(size: usize) -> Option<usize> {
    size.checked_next_multiple_of((1 << size.max(1).ilog2() >> 4).clamp(ALIGN, 64 << 20))
}

impl Allocator {
    pub(super) fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, total_bytes: driver_usage(gpu).total, state: Mutex::default() }
    }

    pub(super) fn usage(&self) -> MemoryUsage {
        let kept = self.state.lock().kept_bytes[MemoryKind::Device as usize];
        MemoryUsage { free: driver_usage(self.gpu).free + kept as u64, total: self.total_bytes }
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub(super) fn allocate(
        &self,
        kind: MemoryKind,
        size: usize,
        align: usize,
    ) -> Result<u64, DeviceError> {
        let no_memory = || DeviceError::OutOfMemory { requested: size };
        let padded = size.checked_add(align.saturating_sub(ALIGN));
        let class = (kind, padded.and_then(class_size).ok_or_else(no_memory)?);
        let kept = self.state.lock().take(class);
        let start = match kept {
            Some(start) => start,
            None => match self.ask_driver(class)? {
                Some(start) => start,
                None => {
                    self.release(kind);
                    self.ask_driver(class)?.ok_or_else(no_memory)?
                }
            },
        };
        let address = start.next_multiple_of(align as u64);
        self.state.lock().live.insert(address, (start, class));
        Ok(address)
    }

    /// Keeps the allocation for another time. If the GPU `is_idle` and too much is kept, the driver gets it all back.
    pub(super) fn free(&self, address: u64, is_idle: bool) {
        let mut state = self.state.lock();
        let Some((start, (kind, size))) = state.live.remove(&address) else { return };
        state.kept.entry((kind, size)).or_default().push(start);
        state.kept_bytes[kind as usize] += size;
        let limit = match kind {
            MemoryKind::Device => (self.total_bytes / KEPT_SHARE) as usize,
            MemoryKind::Host | MemoryKind::Managed => MAX_KEPT_HOST_BYTES,
        };
        if is_idle && state.kept_bytes[kind as usize] > limit {
            drop(state);
            self.release(kind);
        }
    }

    fn ask_driver(&self, (kind, size): Class) -> Result<Option<u64>, DeviceError> {
        // The driver would promise more, and then thrash.
        if kind == MemoryKind::Managed && size as u64 > driver_usage(self.gpu).free {
            return Ok(None);
        }
        let mut start = 0;
        // SAFETY: each writes only the address.
        let outcome = self.gpu.call(|cuda| unsafe {
            match kind {
                MemoryKind::Device => (cuda.cuMemAlloc_v2)(&mut start, size),
                MemoryKind::Host => (cuda.cuMemHostAlloc)(&mut start, size, PORTABLE_AND_MAPPED),
                MemoryKind::Managed => {
                    (cuda.cuMemAllocManaged)(&mut start, size, MEMORY_ATTACH_GLOBAL)
                }
            }
        });
        match outcome {
            Ok(()) => Ok(Some(start)),
            Err(failure)
                if failure.status == Status::OUT_OF_MEMORY || size as u64 > self.total_bytes =>
            {
                Ok(None)
            }
            Err(failure) => Err(failure.cannot("allocate memory")),
        }
    }

    fn release(&self, kind: MemoryKind) {
        let mut state = self.state.lock();
        state.kept_bytes[kind as usize] = 0;
        let starts: Vec<_> =
            state.kept.extract_if(|class, _| class.0 == kind).flat_map(|it| it.1).collect();
        drop(state);
        for start in starts {
            // SAFETY: nobody has the allocation. Freeing fails only once the GPU is lost.
            let _ = self.gpu.call(|cuda| unsafe {
                if kind == MemoryKind::Host {
                    (cuda.cuMemFreeHost)(start)
                } else {
                    (cuda.cuMemFree_v2)(start)
                }
            });
        }
    }
}

impl State {
    fn take(&mut self, class: Class) -> Option<u64> {
        let start = self.kept.get_mut(&class)?.pop()?;
        self.kept_bytes[class.0 as usize] -= class.1;
        Some(start)
    }
}

fn driver_usage(gpu: &Gpu) -> MemoryUsage {
    let mut usage = MemoryUsage { free: 0, total: 0 };
    // SAFETY: it writes only the two numbers. A GPU that is lost has no memory.
    let _ = gpu.call(|cuda| unsafe { (cuda.cuMemGetInfo_v2)(&mut usage.free, &mut usage.total) });
    usage
}

#[test]
fn classes_waste_little() {
    for size in [1, 256, 257, 5000, (1 << 20) + 1, 3 << 29, (70 << 30) + 1] {
        let waste = class_size(size).unwrap() - size;
        assert!(waste < (size / 16).clamp(ALIGN, 64 << 20), "{size}");
    }
    assert_eq!(class_size(usize::MAX), None);
}
