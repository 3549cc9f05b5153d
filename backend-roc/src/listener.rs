//! Hostcalls. A wave that rings the doorbell interrupts the host, so the listener sleeps until then.

use std::ptr::{self, NonNull};
use std::sync::{Arc, Weak};

use amd_common::device::{DeviceError, FaultKind};
use amd_common::hostcall::{DeviceMemory, HEAP_STATE_BYTES, HostcallBuffer, Services, Stdio};
use parking_lot::Mutex;

use crate::agent::Gpu;
use crate::backend::System;
use crate::epoch::Epoch;
use crate::hsa::hsa;
use crate::memory::Block;
use crate::ring::Ring;
use crate::signal::Signal;

type Result<T> = std::result::Result<T, DeviceError>;

/// One device's listener. Its thread starts when a kernel first might need it.
pub struct Listener {
    epoch: Weak<Epoch>,
    system: &'static System,
    gpu: &'static Gpu,
    doorbell: Mutex<Option<Arc<Signal>>>,
    served: Arc<Mutex<Served>>,
    heap: Mutex<Option<Block>>,
}

struct Served {
    services: Services<HeapMemory>,
    buffers: Vec<(HostcallBuffer, Block)>,
}

struct HeapMemory(&'static Gpu);

impl DeviceMemory for HeapMemory {
    type Block = Block;

    fn allocate(&self, size: usize, align: usize) -> Option<(u64, Block)> {
        let exact = Block::on_gpu(self.0, size)
            .ok()
            .filter(|block| block.address.is_multiple_of(align as u64));
        let block = exact.or_else(|| Block::on_gpu(self.0, size.checked_add(align)?).ok())?;
        Some((block.address.next_multiple_of(align as u64), block))
    }
}

impl Listener {
    pub fn new(epoch: Weak<Epoch>, system: &'static System, gpu: &'static Gpu) -> Self {
        let served = Served {
            // SAFETY: whoever launches a kernel vouches for what it does to the host.
            services: unsafe { Services::new(HeapMemory(gpu), Stdio::default()) },
            buffers: Vec::new(),
        };
        Self {
            epoch,
            system,
            gpu,
            doorbell: Mutex::default(),
            served: Arc::new(Mutex::new(served)),
            heap: Mutex::default(),
        }
    }

    /// The address of a hardware queue's buffer.
    pub fn buffer(&self, ring: &Ring) -> Result<u64> {
        if let Some(&address) = ring.hostcall.get() {
            return Ok(address);
        }
        let mut doorbell = self.doorbell.lock();
        if let Some(&address) = ring.hostcall.get() {
            return Ok(address);
        }
        let doorbell = match &mut *doorbell {
            Some(doorbell) => doorbell,
            none => none.insert(self.start()?),
        };
        let block = Block::on_host(
            self.system,
            self.system.host.pinned,
            HostcallBuffer::size_for(self.gpu.waves),
        )?;
        let memory = NonNull::new(ptr::with_exposed_provenance_mut(block.address as usize))
            .ok_or(DeviceError::OutOfMemory { requested: block.size })?;
        // SAFETY: the block is coherent and of that size, and is kept with the buffer.
        let buffer = unsafe { HostcallBuffer::new(memory, self.gpu.waves, doorbell.handle.0) };
        let address = buffer.address();
        self.served.lock().buffers.push((buffer, block));
        Ok(*ring.hostcall.get_or_init(|| address))
    }

    fn start(&self) -> Result<Arc<Signal>> {
        let doorbell = Arc::new(Signal::new(self.system)?);
        let (ours, epoch, served) = (doorbell.clone(), self.epoch.clone(), self.served.clone());
        // Waves count it up from 1, so 0 can only come from `drop`.
        let mut seen = 1;
        let listen = move || loop {
            seen = ours.wait_for_change(seen);
            let Some(epoch) = epoch.upgrade().filter(|_| seen != 0) else { return };
            let Served { services, buffers } = &mut *served.lock();
            for error in buffers.iter_mut().filter_map(|(buffer, _)| buffer.serve(services).err()) {
                epoch.fail(DeviceError::Fault {
                    kind: FaultKind::Other,
                    message: format!("a kernel {error}").into(),
                });
            }
            services.flush();
        };
        amd_common::thread::spawn("anyhip-hostcall", listen).map(|_| doorbell)
    }

    /// The address of the state that device `malloc` keeps.
    pub fn heap(&self) -> Result<u64> {
        let mut heap = self.heap.lock();
        if let Some(heap) = &*heap {
            return Ok(heap.address);
        }
        let block = Block::on_gpu(self.gpu, HEAP_STATE_BYTES)?;
        // SAFETY: the block has that many words.
        unsafe {
            (hsa().hsa_amd_memory_fill)(block.address, 0, HEAP_STATE_BYTES / size_of::<u32>())
        }
        .or_cannot("clear the heap")?;
        Ok(heap.insert(block).address)
    }

    /// Frees all that kernels have allocated. None is running.
    pub fn release_heap(&self) {
        self.served.lock().services.release_heap();
        *self.heap.lock() = None;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.doorbell.get_mut().iter().for_each(|doorbell| doorbell.set(0));
    }
}
