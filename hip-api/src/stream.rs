//! Streams: work that runs in the order in which it was queued.

use std::slice;
use std::sync::Arc;

use amd_common::device::{Command, Extent, Fence, Queue, Region, Residence};
use parking_lot::Mutex;

use crate::event::Record;
use crate::operation::{self, Pace, Work};
use crate::order::OrderedQueue;
use crate::pool::Moment;
use crate::{
    Argument, CaptureError, CaptureStatus, Device, DeviceError, Event, Function, LaunchShape,
    Operation, Result,
};

/// How a stream's work is ordered against the other streams of its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// The device's own stream, whose work waits for what the blocking streams have queued.
    Null,
    /// Its work waits for what the null stream has queued.
    Blocking,
    /// Its work waits for no other stream.
    NonBlocking,
}

/// A queue of work on one device. Dropping it does not wait, and lets that work finish.
pub struct Stream {
    device: Device,
    queue: Arc<OrderedQueue>,
    pub(crate) followed: Mutex<Vec<Moment>>,
}

impl Stream {
    pub(crate) fn new(device: Device, queue: Arc<OrderedQueue>) -> Self {
        Self { device, queue, followed: Mutex::default() }
    }

    /// The device that runs the stream's work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// How the stream is ordered against others.
    pub fn kind(&self) -> StreamKind {
        self.queue.kind
    }

    /// A number that no other stream in the process has had.
    pub fn number(&self) -> u64 {
        self.queue.number
    }

    /// Queues a kernel, after checking the number and sizes of its arguments.
    ///
    /// # Safety
    /// The kernel races with nothing on the host, and reaches only buffers that outlive this call
    /// and belong to this device.
    pub unsafe fn launch(
        &self,
        function: &Function,
        shape: LaunchShape,
        arguments: &[&dyn Argument],
    ) -> Result {
        // SAFETY: dropping such a buffer waits for the kernel.
        unsafe { self.enqueue(function.operation(shape, function.pack(arguments)?)?) }
    }

    /// Queues an operation, as HIP's `Async` calls do: the host waits only where it could otherwise
    /// reuse pageable memory too early.
    ///
    /// # Safety
    /// The memory that the operation touches is valid, and the host keeps off it, until it has run.
    /// For pageable memory that is until this returns, unless the stream is being captured.
    #[inline]
    pub unsafe fn enqueue(&self, operation: Operation) -> Result {
        if let Some(captured) =
            self.capture(|graph, after| Ok((graph.add(operation.clone(), after)?, ())))
        {
            return captured;
        }
        if let Work::Copy { to, from, extent, pace: Pace::Staged } = operation.work {
            // SAFETY: the caller makes the same promises.
            return unsafe { self.stage(to, from, extent) };
        }
        let wait = operation.pace() == Pace::AlwaysWaits;
        // SAFETY: the caller makes the same promises.
        unsafe { self.submit(operation, wait) }
    }

    /// Sets the source of a copy aside, and queues the copy from there.
    ///
    /// # Safety
    /// The source is valid now, and the destination until the copy has run.
    unsafe fn stage(&self, to: Region, from: Region, extent: Extent) -> Result {
        let Extent { width, height, depth } = extent;
        let mut data = Vec::with_capacity(width * height * depth);
        from.rows(extent).for_each(|row| {
            // SAFETY: the caller's promise.
            data.extend_from_slice(unsafe { slice::from_raw_parts(row as *const u8, width) })
        });
        if data.len() == width {
            // SAFETY: likewise.
            return self.in_order(|queue| unsafe {
                queue.submit(Command::Upload { to, data: data.into() })
            });
        }
        let from = Region {
            address: data.as_ptr().expose_provenance() as u64,
            row_pitch: width,
            slice_pitch: width * height,
            ..from
        };
        // SAFETY: likewise, and the source is kept.
        self.in_order(|queue| unsafe { queue.submit(Command::Copy { to, from, extent }) })?;
        self.keep_until_now(data)
    }

    /// Runs an operation, as HIP's blocking calls do: the host waits unless it cannot tell.
    ///
    /// # Safety
    /// Device memory that the operation touches is valid until it has run, and any other is valid,
    /// and left alone by the host, until this returns.
    pub unsafe fn run(&self, operation: Operation) -> Result {
        self.device.shared().captures.forbid_all(CaptureError::Implicit)?;
        // SAFETY: the caller makes the same promises.
        unsafe { self.run_alone(operation) }
    }

    /// Like [`run`](Self::run), but leaves the captures of other streams valid.
    pub(crate) unsafe fn run_alone(&self, operation: Operation) -> Result {
        self.forbid_capture()?;
        let wait = operation.pace() != Pace::NeverWaits;
        // SAFETY: the caller makes the promises of `run`.
        unsafe { self.submit(operation, wait) }
    }

    /// Calls `function` on a runtime thread when the work queued so far is done, or has failed.
    /// Later work waits for it, so it must not wait for the device itself.
    pub fn call(&self, function: impl FnOnce(Result) + Send + 'static) -> Result {
        self.forbid_capture()?;
        let device = self.device.clone();
        let command = operation::callback(move |status| function(device.check(status)));
        // SAFETY: a callback names no memory.
        self.in_order(|queue| unsafe { queue.submit(command) })
    }

    /// Makes `event` stand for the work queued so far, in place of whatever it stood for.
    pub fn record(&self, event: &Event) -> Result {
        self.device.owns(event.device().id(), "event")?;
        event.set(match self.capture_mark()? {
            Some(mark) => Record::Captured(mark),
            None => Record::Queued(self.moment(), event.place_in(self)?),
        });
        Ok(())
    }

    /// Holds later work back until what `event` stands for now is done.
    pub fn wait_for(&self, event: &Event) -> Result {
        match event.get() {
            Record::Never => Ok(()),
            Record::Captured(mark) => Ok(self.join_capture(&mark)?),
            Record::Queued(moment, fence) => {
                self.wait_for_fence(fence).map(|()| self.follow(moment))
            }
        }
    }

    fn wait_for_fence(&self, fence: Arc<dyn Fence>) -> Result {
        if fence.is_reached() {
            return Ok(());
        }
        if self.capture_status() != CaptureStatus::None {
            return Err(CaptureError::Isolation.into());
        }
        // SAFETY: a wait names no memory.
        self.in_order(|queue| unsafe { queue.submit(Command::Wait(fence)) })
    }

    /// Whether [`synchronize`](Self::synchronize) would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.forbid_capture()?;
        let done = match self.kind() {
            StreamKind::Null => self.device.queues().busy(follows_null_stream).is_empty(),
            _ => self.queue.is_idle(),
        };
        self.device.status().map(|()| done)
    }

    /// Waits for the stream's work and, if it is the null stream, for the blocking streams' too.
    pub fn synchronize(&self) -> Result {
        if self.kind() == StreamKind::Null {
            self.device.queues().finish(follows_null_stream);
            self.device.pools().release_excess(&self.device);
            return self.device.status();
        }
        self.synchronize_alone()
    }

    /// Waits for this stream's work only, even if it is the null stream.
    pub fn synchronize_alone(&self) -> Result {
        self.forbid_capture()?;
        let status = self.queue.finish();
        self.device.pools().release_excess(&self.device);
        self.device.check(status)
    }

    /// Queues an operation whatever is being captured, and waits for it if told to.
    ///
    /// # Safety
    /// The memory that it touches is valid until it has run.
    #[inline]
    pub(crate) unsafe fn submit(&self, operation: Operation, wait: bool) -> Result {
        let command = match operation.work {
            Work::Launch { device, launch } => {
                self.device.owns(device, "kernel").map(|()| Command::Launch(launch))?
            }
            Work::Copy { extent, .. } | Work::Fill { extent, .. } if extent.is_empty() => {
                return Ok(());
            }
            Work::Copy { to, from, extent, .. } => Command::Copy { to, from, extent },
            Work::Fill { to, pattern, extent, .. } => Command::Fill { to, pattern, extent },
            Work::Write { to, value, size } => {
                Command::Upload { to, data: value.to_le_bytes()[..size].into() }
            }
            Work::Host(function) | Work::Poll(function) => operation::callback(move |status| {
                if status.is_ok() {
                    function();
                }
            }),
            work => {
                // SAFETY: the caller makes the same promises.
                return unsafe { self.arrange(work) }
                    .and_then(|()| if wait { self.synchronize_alone() } else { Ok(()) });
            }
        };
        // SAFETY: the operation was checked when it was made, and the caller vouches for the
        // memory.
        self.in_order(|queue| unsafe {
            if wait { queue.submit_and_finish(command) } else { queue.submit(command) }
        })
    }

    /// Sees to work that is not one command.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit).
    #[inline(never)]
    unsafe fn arrange(&self, work: Work) -> Result {
        match work {
            Work::Record(event) => self.record(&event)?,
            Work::WaitFor(event) => self.wait_for(&event)?,
            Work::Allocate(memory, size) => memory.allocate(size),
            Work::Free(memory) => memory.free()?,
            // SAFETY: the caller makes the same promises.
            Work::Child(graph) => unsafe { self.launch_graph(&graph.instantiate()?) }?,
            // SAFETY: likewise.
            Work::Served(launch) => unsafe { launch.submit(self) }?,
            _ => {}
        }
        Ok(())
    }

    /// Queues an operation of a graph. One that belongs to another device runs there, in this stream's order.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit).
    #[inline]
    pub(crate) unsafe fn submit_anywhere(&self, operation: Operation) -> Result {
        // Programs count on this, since AMD's runtime does such a copy as it meets it.
        let wait =
            matches!(operation.work, Work::Copy { to, .. } if to.residence == Residence::Pageable);
        let elsewhere = operation.device().filter(|&owner| owner != self.device.id());
        let Some(owner) =
            elsewhere.and_then(|owner| self.device.siblings().find(|device| device.id() == owner))
        else {
            // SAFETY: the caller makes the same promises.
            return unsafe { self.submit(operation, wait) };
        };
        let other = owner.create_stream(StreamKind::NonBlocking)?;
        other.wait_for_fence(self.fence(false)?)?;
        // SAFETY: likewise.
        unsafe { other.submit(operation, false) }?;
        self.wait_for_fence(other.fence(false)?)
    }

    pub(crate) fn fence(&self, timed: bool) -> Result<Arc<dyn Fence>> {
        self.in_order(|queue| queue.fence(timed))
    }

    /// Drops `value` when the work queued so far is done.
    pub(crate) fn keep_until_now(&self, value: impl Send + 'static) -> Result {
        self.call(move |_| drop(value))
    }

    #[inline]
    fn in_order<T>(&self, submit: impl FnOnce(&dyn Queue) -> Result<T, DeviceError>) -> Result<T> {
        self.device.check(self.device.queues().in_order(&self.queue, submit))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.kind() != StreamKind::Null {
            self.leave_capture();
            self.device.queues().retire(&self.queue);
        }
    }
}

fn follows_null_stream(kind: StreamKind) -> bool {
    kind != StreamKind::NonBlocking
}
