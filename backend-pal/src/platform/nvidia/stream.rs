//! A CUDA stream, with what it takes to say which kernel has failed on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use amd_common::device::{DeviceError, FaultKind, MemoryKind};
use wave_cpu::{Fault, FaultKind as Cause};
use wave_ir::{GRID_BARRIERS, Trap};
use wave_ptx::{Report, Stop};

use super::cuda::{Failure, Functions, Handle, Status};
use super::kernel::Kernel;
use super::{Card, Scratch};
use crate::platform::cpu::device_error;

/// It neither waits for the process's default stream nor holds it up.
const NON_BLOCKING: u32 = 1;

pub(crate) struct Stream {
    pub(super) card: &'static Card,
    handle: Handle,
    /// Whether it may have work that is not done.
    is_busy: bool,
    /// Those launched since it was last idle. A kernel's place here is its tag.
    kernels: Vec<Arc<Kernel>>,
    report: Option<Scratch>,
    queue: Option<Scratch>,
    /// Room to put a kernel's parameter together.
    pub(super) parameter: Vec<u8>,
}

impl Stream {
    pub(super) fn new(card: &'static Card) -> Result<Stream, DeviceError> {
        let mut handle = Handle::default();
        // SAFETY: it writes only the handle.
        let created =
            card.gpu.call(|cuda| unsafe { (cuda.cuStreamCreate)(&mut handle, NON_BLOCKING) });
        created.map_err(|failure| failure.cannot("create a stream"))?;
        let (kernels, report, queue, parameter) = Default::default();
        Ok(Stream { card, handle, is_busy: false, kernels, report, queue, parameter })
    }

    /// Makes a call that gives the stream work. `action` completes the sentence "CUDA cannot ...".
    pub(super) fn submit(
        &mut self,
        action: &str,
        call: impl FnOnce(&Functions, Handle) -> Status,
    ) -> Result<(), DeviceError> {
        if !std::mem::replace(&mut self.is_busy, true) {
            self.card.busy_streams.fetch_add(1, Relaxed);
        }
        // It may only be the first to hear of an earlier kernel's fault.
        self.card.gpu.call(|cuda| call(cuda, self.handle)).or_else(|failure| {
            self.finish()?;
            Err(failure.cannot(action))
        })
    }

    /// Waits until its work is done.
    pub(super) fn finish(&mut self) -> Result<(), DeviceError> {
        if !std::mem::take(&mut self.is_busy) {
            return Ok(());
        }
        // SAFETY: the stream is ours.
        let outcome = self.card.gpu.call(|cuda| unsafe { (cuda.cuStreamSynchronize)(self.handle) });
        self.card.busy_streams.fetch_sub(1, Release);
        let outcome = outcome.map_err(|failure| self.explain(failure));
        self.kernels.clear();
        outcome
    }

    /// Notes that `kernel` is about to be launched, and gives its tag and the address for its report.
    pub(super) fn enlist(&mut self, kernel: &Arc<Kernel>) -> Result<(u32, u64), DeviceError> {
        if !self.kernels.last().is_some_and(|last| Arc::ptr_eq(last, kernel)) {
            self.kernels.push(kernel.clone());
        }
        let report = match &self.report {
            Some(report) => report,
            None => {
                let report = Scratch::new(self.card, MemoryKind::Host, size_of::<Report>())?;
                // SAFETY: the allocation is new, and has room.
                unsafe { report.pointer().write_bytes(0, size_of::<Report>()) };
                self.report.insert(report)
            }
        };
        Ok((self.kernels.len() as u32 - 1, report.address))
    }

    /// The address of a queue segment that will hold zeroes when the next kernel starts.
    pub(super) fn fresh_queue(&mut self) -> Result<u64, DeviceError> {
        let size = GRID_BARRIERS.end as usize;
        let queue = match self.queue.take() {
            Some(queue) => queue,
            None => Scratch::new(self.card, MemoryKind::Device, size)?,
        };
        let address = self.queue.insert(queue).address;
        // SAFETY: only this stream uses the allocation.
        self.submit("fill memory", |cuda, stream| unsafe {
            (cuda.cuMemsetD2D8Async)(address, size, 0, size, 1, stream)
        })?;
        Ok(address)
    }

    fn explain(&self, failure: Failure) -> DeviceError {
        // SAFETY: the allocation holds a report, and the GPU has stopped.
        let report =
            self.report.as_ref().map(|it| unsafe { it.pointer().cast::<Report>().read_volatile() });
        if let Some(report) = report
            && let (Some(stop), Some(kernel)) =
                (report.stop(), self.kernels.get(report.tag as usize))
        {
            let kind = match stop {
                Stop::Trap(Trap::Abort) => Cause::Trap,
                Stop::Trap(Trap::BadJump) => Cause::BadJump,
                Stop::Trap(Trap::Unsupported) => Cause::unsupported_at(&kernel.gaps, report.offset),
                Stop::StackOverflow => {
                    let message = format!("kernel {} went past the end of its stack", kernel.name);
                    return DeviceError::Fault {
                        kind: FaultKind::BadAddress,
                        message: message.into(),
                    };
                }
            };
            let (kernel, offset) = (kernel.name.clone(), Some(report.offset));
            return device_error(&Fault { kind, kernel, workgroup: report.workgroup, offset });
        }
        let kind = match failure.status {
            Status::ILLEGAL_ADDRESS
            | Status::MISALIGNED_ADDRESS
            | Status::INVALID_ADDRESS_SPACE => FaultKind::BadAddress,
            _ => FaultKind::Other,
        };
        let message = match &self.kernels[..] {
            [] => format!("the GPU has stopped: {failure}"),
            [only] => format!("the GPU stopped in kernel {}: {failure}", only.name),
            [.., last] => {
                format!("the GPU stopped in kernel {} or one before it: {failure}", last.name)
            }
        };
        DeviceError::Fault { kind, message: message.into() }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Whoever cared about the outcome has asked already.
        let _ = self.finish();
        // SAFETY: the stream is ours, and idle.
        let _ = self.card.gpu.call(|cuda| unsafe { (cuda.cuStreamDestroy_v2)(self.handle) });
    }
}
