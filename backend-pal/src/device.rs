//! A device: what its queues, programs and callers share.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use amd_common::code_object::CodeObject;
use amd_common::device::{
    Device, DeviceError, DeviceInfo, Ipc, MemoryKind, MemoryUsage, Online, OnlineDevice, Program,
    Queue, VirtualMemory,
};
use amd_common::isa::{Processor, TargetId, Version};
use parking_lot::Mutex;

use crate::images::Images;
use crate::listener::Listener;
use crate::platform::{AnyPlatform, Platform};
use crate::program::PalProgram;
use crate::queue::PalQueue;

/// A device of the PAL backend.
pub struct PalDevice {
    info: Arc<DeviceInfo>,
    accepted: Vec<TargetId>,
    state: Arc<DeviceState>,
}

/// The part of a device that lives as long as any of its queues has work.
pub(crate) struct DeviceState {
    pub platform: Arc<AnyPlatform>,
    pub target: TargetId,
    pub images: Images,
    pub listener: Listener,
    /// Lets the usual case skip the lock.
    faulted: AtomicBool,
    fault: Mutex<Option<DeviceError>>,
    created: Instant,
}

impl DeviceState {
    pub fn status(&self) -> Result<(), DeviceError> {
        if !self.faulted.load(Acquire) {
            return Ok(());
        }
        self.fault.lock().clone().map_or(Ok(()), Err)
    }

    /// Stops the device. The first fault is the one that is kept.
    pub fn fail(&self, error: DeviceError) {
        let mut fault = self.fault.lock();
        fault.get_or_insert(error);
        self.faulted.store(true, Release);
    }

    /// Nanoseconds on the device's clock.
    pub fn now(&self) -> u64 {
        self.created.elapsed().as_nanos() as u64
    }
}

impl PalDevice {
    pub(crate) fn new(platform: Arc<AnyPlatform>, target: TargetId) -> Self {
        let info = Arc::new(platform.describe(target));
        // Translated code does not mind the chip, but the host's code has been told the size of a wave.
        let (own, is_usable) = (target.processor, |chip: &&Processor| wave_lift::supports(chip));
        let mut others: Vec<_> = Processor::all()
            .iter()
            .filter(is_usable)
            .filter(|chip| chip.wave_size == own.wave_size && *chip != own)
            .collect();
        let distance = |Version { major, minor, step }| {
            [(major, own.version.major), (minor, own.version.minor), (step, own.version.step)]
                .map(|(x, y)| x.abs_diff(y))
        };
        others.sort_by_key(|chip| distance(chip.version));
        let accepted = [target].into_iter().chain(others.into_iter().map(TargetId::new)).collect();
        let state = DeviceState {
            listener: Listener::new(platform.clone()),
            platform,
            target,
            images: Images::default(),
            faulted: false.into(),
            fault: None.into(),
            created: Instant::now(),
        };
        Self { info, accepted, state: Arc::new(state) }
    }
}

impl Device for PalDevice {
    type Kind = Online;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn accepted_targets(&self) -> &[TargetId] {
        &self.accepted
    }
}

impl OnlineDevice for PalDevice {
    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<u64, DeviceError> {
        self.state.platform.allocate(kind, size)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller makes the same promises.
        unsafe { self.state.platform.free(address) }
    }

    unsafe fn register_host(&self, range: Range<u64>) -> Result<u64, DeviceError> {
        // SAFETY: the caller makes the same promises.
        unsafe { self.state.platform.register_host(range) }
    }

    fn unregister_host(&self, range: Range<u64>) {
        self.state.platform.unregister_host(range);
    }

    fn memory_usage(&self) -> MemoryUsage {
        self.state.platform.memory_usage()
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        self.state.platform.virtual_memory()
    }

    fn ipc(&self) -> Option<&dyn Ipc> {
        self.state.platform.ipc()
    }

    fn load(&self, code: Arc<CodeObject>) -> Result<Arc<dyn Program>, DeviceError> {
        Ok(Arc::new(PalProgram::load(&self.state, self.info.clone(), code)?))
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>, DeviceError> {
        Ok(Box::new(PalQueue::new(self.state.clone())))
    }

    fn status(&self) -> Result<(), DeviceError> {
        self.state.status()
    }

    fn reset(&self) {
        self.state.listener.release_heap();
        let mut fault = self.state.fault.lock();
        *fault = None;
        self.state.faulted.store(false, Release);
    }
}
