//! One queue's way to the GPU: it keeps packets and copies in order, and alive what they need.
//!
//! Kernels follow each other with no signal between them, and with fences of the GPU's own scope. A
//! *mark* is only placed when the host or a copy engine has to follow.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use amd_common::aql::{Dispatch, Header, Scope};
use amd_common::device::{Kernel, Launch};

use super::Result;
use crate::device::Present;
use crate::epoch::Epoch;
use crate::hsa::{self, Status};
use crate::program::RocKernel;
use crate::ring::Ring;
use crate::signal::Signal;
use crate::staging::Staging;

/// Past this many unfinished marks and copies, the next one waits for the oldest.
const MAX_BATCHES: usize = 2048;

/// A cache line, and more than any argument needs.
const ALIGNMENT: usize = 128;

pub struct Lane {
    pub epoch: Arc<Epoch>,
    /// Given up when the lane is idle, so that another may have it alone.
    ring: Option<Arc<Ring>>,
    last: Last,
    /// Where arguments and small uploads go, and how much of it is used.
    scratch: Option<(Staging, usize)>,
    /// What the work since the last signal needs.
    needed: Needed,
    batches: VecDeque<(Arc<Signal>, Needed)>,
}

/// The work that was queued last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    Kernel,
    /// A barrier that waits for another's signal.
    Wait,
    /// A mark, or nothing.
    Mark,
    /// A copy, which the ring knows nothing of.
    Copy,
}

impl Last {
    fn has_signal(self) -> bool {
        matches!(self, Self::Mark | Self::Copy)
    }
}

#[derive(Default)]
struct Needed {
    kernels: Vec<Arc<dyn Kernel>>,
    signals: Vec<Arc<Signal>>,
    staging: Vec<Staging>,
}

impl Lane {
    pub fn new(epoch: Arc<Epoch>) -> Self {
        Self {
            epoch,
            ring: None,
            last: Last::Mark,
            scratch: None,
            needed: Needed::default(),
            batches: VecDeque::new(),
        }
    }

    /// Starts afresh if the device has been reset after a fault.
    #[inline]
    pub fn catch_up(&mut self, present: &Present) {
        if self.epoch.status().is_err() {
            let present = present.read().clone();
            if present.id != self.epoch.id {
                *self = Self::new(present);
            }
        }
    }

    /// # Safety
    /// As for [`Queue::submit`](amd_common::device::Queue::submit).
    pub unsafe fn launch(&mut self, launch: Launch) -> Result {
        let kernel = launch.kernel_as::<RocKernel>()?;
        let metadata = kernel.info.metadata();
        let size = metadata.kernarg_size as usize;
        self.make_room(size)?;
        // After anything else, memory may have been written behind the GPU's caches.
        let acquire = if self.last == Last::Kernel { Scope::Agent } else { Scope::System };
        let ring = self.ring_in_order()?;

        let mut services = ring.services();
        if kernel.may_call_host {
            services.hostcall_buffer = self.epoch.listener.buffer(&ring)?;
        }
        if kernel.uses_heap {
            services.heap = self.epoch.listener.heap()?;
        }
        let kernarg = self.stage(size, |segment| launch.write_kernarg(segment, services))?;
        let (lds_bytes, private_bytes) = launch.segment_sizes(&kernel.descriptor);
        let packet = Dispatch {
            header: Header::in_order(Header::DISPATCH, acquire, Scope::Agent),
            dimensions: 3,
            workgroup: launch.geometry.workgroup,
            grid: launch.geometry.grid,
            private_bytes,
            lds_bytes,
            descriptor: kernel.object,
            kernarg,
            ..bytemuck::Zeroable::zeroed()
        };
        // SAFETY: the kernel and its arguments are kept, and the caller vouches for the rest.
        unsafe { ring.push(&self.epoch, bytemuck::cast(packet)) }?;
        self.last = Last::Kernel;
        if !self.needed.kernels.last().is_some_and(|last| Arc::ptr_eq(last, &launch.kernel)) {
            self.needed.kernels.push(launch.kernel);
        }
        Ok(())
    }

    /// Holds later work back for a signal whose work a GPU already has.
    pub fn wait_for(&mut self, signal: Arc<Signal>) -> Result {
        // A stream that only ever waits would otherwise keep every signal.
        if self.needed.signals.len() >= 64 {
            self.mark()?;
        }
        let ring = self.ring_in_order()?;
        self.barrier(&ring, signal)
    }

    fn barrier(&mut self, ring: &Ring, signal: Arc<Signal>) -> Result {
        // SAFETY: the signal is kept.
        unsafe { ring.wait_for(&self.epoch, &signal) }?;
        self.needed.signals.push(signal);
        self.last = Last::Wait;
        Ok(())
    }

    /// The ring, whose next packet will follow all the work so far.
    fn ring_in_order(&mut self) -> Result<Arc<Ring>> {
        let ring = match &self.ring {
            Some(ring) => ring.clone(),
            None => self.ring.insert(self.epoch.ring()?).clone(),
        };
        if self.last == Last::Copy
            && let Some(copy) = self.newest().filter(|copy| !copy.is_done())
        {
            self.barrier(&ring, copy)?;
        }
        Ok(ring)
    }

    /// Gives a copy engine some work. `start` gets the signal to wait for, and the one to complete.
    pub fn transfer(
        &mut self,
        start: impl FnOnce(Option<&hsa::Signal>, hsa::Signal) -> Status,
    ) -> Result {
        let before = self.end()?.filter(|before| !before.is_done());
        let signal = Signal::new(self.epoch.system)?;
        start(before.as_ref().map(|before| &before.handle), signal.handle)
            .or_cannot("copy")
            .inspect_err(|_| signal.set(0))?;
        self.needed.signals.extend(before);
        self.close_batch(Arc::new(signal), Last::Copy);
        Ok(())
    }

    /// Has `write` fill in some pinned memory for the next launch or transfers, and gives its address.
    pub fn stage(&mut self, size: usize, write: impl FnOnce(&mut [u8])) -> Result<u64> {
        let (staging, used) = self.make_room(size)?;
        let offset = mem::replace(used, (*used + size).next_multiple_of(ALIGNMENT));
        // SAFETY: no part is given out twice.
        write(unsafe { staging.bytes(offset, size) });
        Ok(staging.address + offset as u64)
    }

    fn make_room(&mut self, size: usize) -> Result<&mut (Staging, usize)> {
        if self.scratch.as_ref().is_some_and(|(staging, used)| used + size > staging.size) {
            self.end()?;
            let full = self.scratch.take();
            self.keep(full.map(|(staging, _)| staging));
        }
        Ok(match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert((Staging::new(self.epoch.system, size)?, 0)),
        })
    }

    /// Keeps some memory until the work so far is done.
    pub fn keep(&mut self, staging: impl IntoIterator<Item = Staging>) {
        match self.batches.back_mut() {
            _ if !self.last.has_signal() => self.needed.staging.extend(staging),
            Some((_, needed)) => needed.staging.extend(staging),
            None => {}
        }
    }

    /// Places a mark, which also notes the time.
    pub fn mark(&mut self) -> Result {
        let signal = self.ring_in_order()?.mark(&self.epoch)?;
        self.close_batch(signal, Last::Mark);
        Ok(())
    }

    fn close_batch(&mut self, signal: Arc<Signal>, last: Last) {
        if self.batches.len() >= MAX_BATCHES {
            self.epoch.wait_for(&self.batches[0].0);
        }
        self.drop_finished();
        self.batches.push_back((signal, mem::take(&mut self.needed)));
        self.last = last;
    }

    fn drop_finished(&mut self) {
        while self.batches.pop_front_if(|(signal, _)| self.epoch.is_past(signal)).is_some() {}
    }

    fn newest(&self) -> Option<Arc<Signal>> {
        self.batches.back().map(|(signal, _)| signal.clone())
    }

    /// The signal that is done when all the work so far is, unless that is known to be so.
    pub fn end(&mut self) -> Result<Option<Arc<Signal>>> {
        // After a fault no packet runs any more, but copies may.
        if !self.last.has_signal() && self.epoch.status().is_ok() {
            self.mark()?;
        }
        Ok(self.newest())
    }

    /// Makes an error the device's, for a caller that cannot return it.
    pub fn or_fail<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        action(self).map_err(|error| self.epoch.fail(error)).ok()
    }

    pub fn is_idle(&mut self) -> bool {
        self.or_fail(Self::end);
        self.tidy();
        self.batches.is_empty()
    }

    /// Lets go of what only finished work needed.
    pub fn tidy(&mut self) {
        self.drop_finished();
        if self.batches.is_empty() && self.last.has_signal() {
            (self.ring, self.scratch) = (None, None);
        }
    }

    /// Waits for all the work so far.
    pub fn finish(&mut self) -> Result {
        self.or_fail(Self::end).flatten().iter().for_each(|signal| self.epoch.wait_for(signal));
        self.tidy();
        self.epoch.status()
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if self.is_idle() {
            return;
        }
        let (epoch, rest) = (
            self.epoch.clone(),
            Arc::new((mem::take(&mut self.batches), self.scratch.take(), self.ring.take())),
        );
        let kept = rest.clone();
        let wait = move || kept.0.iter().for_each(|(signal, _)| epoch.wait_for(signal));
        if amd_common::thread::spawn("anyhip-queue", wait).is_err() {
            mem::forget(rest);
        }
    }
}
