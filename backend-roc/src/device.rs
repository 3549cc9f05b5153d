//! A device: one GPU, with a fault and a heap of its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use amd_common::code_object::CodeObject;
use amd_common::device::{
    Device, DeviceError, DeviceInfo, MemoryKind, MemoryUsage, Online, OnlineDevice, Program, Queue,
};
use amd_common::image::Image;
use parking_lot::RwLock;

use crate::agent::Gpu;
use crate::backend::System;
use crate::epoch::Epoch;
use crate::program::RocProgram;
use crate::queue::RocQueue;

/// How long a GPU gets to show that it works after a fault.
const PATIENCE: Duration = Duration::from_secs(2);

/// A device's present epoch.
pub(crate) type Present = Arc<RwLock<Arc<Epoch>>>;

/// A device of the ROCr backend.
pub struct RocDevice {
    system: &'static System,
    gpu: &'static Gpu,
    present: Present,
}

impl RocDevice {
    pub(crate) fn new(system: &'static System, gpu: &'static Gpu) -> Self {
        Self { system, gpu, present: Arc::new(RwLock::new(Epoch::new(system, gpu))) }
    }
}

impl Device for RocDevice {
    type Kind = Online;

    fn info(&self) -> &DeviceInfo {
        &self.gpu.info
    }
}

impl OnlineDevice for RocDevice {
    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<u64, DeviceError> {
        self.system.allocate(self.gpu, kind, size)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller makes the same promises.
        unsafe { self.system.release(address) }
    }

    unsafe fn register_host(&self, range: Range<u64>) -> Result<u64, DeviceError> {
        // SAFETY: the caller makes the same promises.
        unsafe { self.system.register(range) }
    }

    fn unregister_host(&self, range: Range<u64>) {
        // SAFETY: a GPU that still uses the memory only faults.
        unsafe { self.system.release(range.start) }
    }

    fn memory_usage(&self) -> MemoryUsage {
        self.system.memory_usage(self.gpu)
    }

    fn can_reach(&self, peer: usize) -> bool {
        self.gpu.can_reach(&self.system.gpus[peer])
    }

    fn reach(&self, peer: usize) -> Result<(), DeviceError> {
        self.system.add_peer(&self.system.gpus[peer], self.gpu)
    }

    fn describe_image(&self, image: &Image) -> Result<[u32; 12], DeviceError> {
        crate::image::describe(self.gpu, image)
    }

    fn load(&self, code: Arc<CodeObject>) -> Result<Arc<dyn Program>, DeviceError> {
        Ok(Arc::new(RocProgram::load(self.system, self.gpu, code)?))
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>, DeviceError> {
        Ok(Box::new(RocQueue::new(self.present.clone())))
    }

    fn status(&self) -> Result<(), DeviceError> {
        self.present.read().status()
    }

    fn reset(&self) {
        let epoch = self.present.read().clone();
        if epoch.status().is_ok() {
            return epoch.listener.release_heap();
        }
        // After a memory fault, the driver may run nothing more for this process. Then the fault stays.
        let next = Epoch::new(self.system, self.gpu);
        if next
            .ring()
            .and_then(|ring| ring.mark(&next))
            .is_ok_and(|mark| mark.wait_until_done(PATIENCE))
        {
            *self.present.write() = next;
        }
    }
}
