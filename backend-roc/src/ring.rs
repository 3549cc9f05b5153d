//! A hardware queue, which the streams of a device share.

use std::collections::VecDeque;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, OnceLock};

use amd_common::aql::{Barrier, Header, Packet, Scope};
use amd_common::device::DeviceError;
use amd_common::kernel::DeviceServices;
use amd_common::thread::Naps;
use parking_lot::Mutex;

use crate::epoch::{Epoch, on_queue_error};
use crate::hsa::{self, hsa};
use crate::signal::Signal;

/// As many packets as AMD's runtime lets a program queue before it has to wait.
const PACKETS: u32 = 16384;

pub struct Ring {
    queue: NonNull<hsa::Queue>,
    indices: Mutex<Indices>,
    /// The signals that this queue has yet to complete, oldest first. None once it is abandoned.
    promised: Mutex<Option<VecDeque<Arc<Signal>>>>,
    /// The address of its hostcall buffer.
    pub hostcall: OnceLock<u64>,
}

#[derive(Default)]
struct Indices {
    write: u64,
    /// As last seen, since asking reads memory that the GPU writes.
    read: u64,
}

// SAFETY: ROCr's queues are for any thread, and a lock guards the packets.
unsafe impl Send for Ring {}
// SAFETY: likewise.
unsafe impl Sync for Ring {}

impl Ring {
    pub fn new(epoch: &Epoch) -> Result<Self, DeviceError> {
        const FOR_MANY_WRITERS: u32 = 0;
        const UNKNOWN: u32 = u32::MAX;
        let (gpu, id, mut queue) =
            (epoch.gpu, ptr::without_provenance_mut(epoch.id), ptr::null_mut());
        let size = PACKETS.min(gpu.max_queue_size);
        // SAFETY: the callback's data is only a number. ROCr finds scratch memory when a packet needs it.
        unsafe {
            (hsa().hsa_queue_create)(
                gpu.agent,
                size,
                FOR_MANY_WRITERS,
                on_queue_error,
                id,
                UNKNOWN,
                UNKNOWN,
                &mut queue,
            )
        }
        .or_cannot("create a queue")?;
        let queue = NonNull::new(queue)
            .ok_or_else(|| DeviceError::System("ROCr gave a null queue".into()))?;
        let ring = Self {
            queue,
            indices: Mutex::default(),
            promised: Mutex::new(Some(VecDeque::new())),
            hostcall: OnceLock::new(),
        };
        // SAFETY: the queue is live. Only packets with a signal are timed.
        unsafe { (hsa().hsa_amd_profiling_set_profiler_enabled)(queue.as_ptr(), 1) }
            .or_cannot("time a queue")
            .map(|()| ring)
    }

    /// The hidden arguments that come from the queue.
    pub fn services(&self) -> DeviceServices {
        let queue = self.queue.as_ptr();
        // SAFETY: the queue is live, and these fields do not change.
        let (shared_base, private_base) =
            unsafe { ((*queue).lds_aperture, (*queue).private_aperture) };
        DeviceServices {
            queue: queue.addr() as u64,
            shared_base,
            private_base,
            ..DeviceServices::default()
        }
    }

    /// Queues a packet, once there is room for it.
    ///
    /// # Safety
    /// All that the packet names is valid until it is complete.
    pub unsafe fn push(&self, epoch: &Epoch, packet: Packet) -> Result<(), DeviceError> {
        let (hsa, queue, mut indices) = (hsa(), self.queue.as_ptr(), self.indices.lock());
        // SAFETY: the queue is live, and these fields do not change.
        let (packets, size, doorbell) =
            unsafe { ((*queue).packets, u64::from((*queue).size), (*queue).doorbell) };
        let (index, mut naps) = (indices.write, Naps::new());
        // One slot stays empty, as in AMD's runtime.
        while index - indices.read >= size - 1 {
            epoch.status()?;
            // SAFETY: the queue is live.
            indices.read = unsafe { (hsa.hsa_queue_load_read_index_scacquire)(queue) };
            if index - indices.read >= size - 1 {
                naps.take();
            }
        }
        let [first, rest @ ..]: [u32; 16] = bytemuck::cast(packet);
        // SAFETY: the GPU is done with the slot, and keeps off it until the header is valid.
        unsafe {
            let slot = packets.add((index & (size - 1)) as usize).cast::<u32>();
            slot.add(1).cast::<[u32; 15]>().write(rest);
            AtomicU32::from_ptr(slot).store(first, Release);
            (hsa.hsa_queue_store_write_index_screlease)(queue, index + 1);
            (hsa.hsa_signal_store_screlease)(doorbell, index as i64);
        }
        indices.write += 1;
        Ok(())
    }

    /// Holds later packets back for a signal.
    ///
    /// # Safety
    /// The signal lives until a later packet is complete.
    pub unsafe fn wait_for(&self, epoch: &Epoch, signal: &Signal) -> Result<(), DeviceError> {
        // SAFETY: the caller's promise.
        unsafe { self.push(epoch, barrier(Scope::Agent, signal.handle.0, 0)) }
    }

    /// Gives a signal that is done when all earlier packets are, and all that they wrote can be seen.
    pub fn mark(&self, epoch: &Epoch) -> Result<Arc<Signal>, DeviceError> {
        let signal = Arc::new(Signal::new(epoch.system)?);
        match &mut *self.promised.lock() {
            Some(promised) => {
                while promised.pop_front_if(|oldest| oldest.is_done()).is_some() {}
                promised.push_back(signal.clone());
            }
            None => signal.set(0),
        }
        epoch.status()?;
        // SAFETY: the signal is kept until it is done.
        unsafe { self.push(epoch, barrier(Scope::System, 0, signal.handle.0)) }.map(|()| signal)
    }

    /// Stops the queue, and completes its signals in its place.
    pub fn abandon(&self) {
        // SAFETY: the queue is live.
        let _ = unsafe { (hsa().hsa_queue_inactivate)(self.queue.as_ptr()) };
        self.promised.lock().take().into_iter().flatten().for_each(|signal| signal.set(0));
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the queue is live, and this was its last user.
        let _ = unsafe { (hsa().hsa_queue_destroy)(self.queue.as_ptr()) };
    }
}

fn barrier(release: Scope, dependency: u64, completion: u64) -> Packet {
    let header = Header::in_order(Header::BARRIER_AND, Scope::System, release);
    bytemuck::cast(Barrier {
        header,
        reserved: [0; 3],
        dependencies: [dependency, 0, 0, 0, 0],
        reserved_too: 0,
        completion,
    })
}
