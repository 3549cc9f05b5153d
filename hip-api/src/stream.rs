//! Streams: work that runs in the order in which it was queued.

use std::slice;
use std::sync::Arc;

use amd_common::device::{Command, Fence, Queue};

use crate::capture::{Captures, StreamId};
use crate::event::Record;
use crate::operation::{self, Pace, Work};
use crate::order::OrderedQueue;
use crate::{
    Argument, CaptureError, CaptureMode, CaptureStatus, Device, DeviceError, Event,
    ExecutableGraph, Function, Graph, LaunchShape, Operation, Result,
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
}

impl Stream {
    pub(crate) fn new(device: Device, queue: Arc<OrderedQueue>) -> Self {
        Self { device, queue }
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
        if self.captures().add(self.id(), &operation)? {
            return Ok(());
        }
        if let Work::Copy { to, from, extent, pace: Pace::Staged } = operation.work {
            // SAFETY: the caller promises that the source is valid now.
            let data = unsafe { slice::from_raw_parts(from.address as *const u8, extent.width) };
            // SAFETY: and that the destination stays so.
            return self.in_order(|queue| unsafe {
                queue.submit(Command::Upload { to, data: data.into() })
            });
        }
        let wait = operation.pace() == Pace::AlwaysWaits;
        // SAFETY: the caller makes the same promises.
        unsafe { self.submit(operation, wait) }
    }

    /// Runs an operation, as HIP's blocking calls do: the host waits unless it cannot tell.
    ///
    /// # Safety
    /// Device memory that the operation touches is valid until it has run, and any other is valid,
    /// and left alone by the host, until this returns.
    pub unsafe fn run(&self, operation: Operation) -> Result {
        if let Work::Copy { .. } = operation.work {
            self.captures().forbid_all(CaptureError::Implicit)?;
        }
        // SAFETY: the caller makes the same promises.
        unsafe { self.run_alone(operation) }
    }

    /// Like [`run`](Self::run), but leaves the captures of other streams valid.
    pub(crate) unsafe fn run_alone(&self, operation: Operation) -> Result {
        self.captures().forbid(self.id())?;
        let wait = operation.pace() != Pace::NeverWaits;
        // SAFETY: the caller makes the promises of `run`.
        unsafe { self.submit(operation, wait) }
    }

    /// Queues all of a graph's work.
    ///
    /// # Safety
    /// All memory that the graph touches is valid, and the host keeps off it, until it has run.
    pub unsafe fn launch_graph(&self, graph: &ExecutableGraph) -> Result {
        for operation in graph.operations() {
            if !self.captures().add(self.id(), operation)? {
                // SAFETY: the caller makes the same promises.
                unsafe { self.submit(operation.clone(), false) }?;
            }
        }
        Ok(())
    }

    /// Calls `function` on a runtime thread when the work queued so far is done, or has failed.
    /// Later work waits for it, so it must not wait for the device itself.
    pub fn call(&self, function: impl FnOnce(Result) + Send + 'static) -> Result {
        self.captures().forbid(self.id())?;
        let device = self.device.clone();
        let command = operation::callback(move |status| function(device.check(status)));
        // SAFETY: a callback names no memory.
        self.in_order(|queue| unsafe { queue.submit(command) })
    }

    /// Makes `event` stand for the work queued so far, in place of whatever it stood for.
    pub fn record(&self, event: &Event) -> Result {
        self.device.owns(event.device().id(), "event")?;
        event.set(match self.captures().mark(self.id())? {
            Some(mark) => Record::Captured(mark),
            None => Record::Queued(self.in_order(|queue| queue.fence(event.is_timed()))?),
        });
        Ok(())
    }

    /// Holds later work back until what `event` stands for now is done.
    pub fn wait_for(&self, event: &Event) -> Result {
        match event.get() {
            Record::Never => Ok(()),
            Record::Captured(mark) => Ok(self.captures().join(self.capturable_id()?, &mark)?),
            Record::Queued(fence) => self.wait_for_fence(fence),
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
        self.captures().forbid(self.id())?;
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
        self.captures().forbid(self.id())?;
        let status = self.queue.finish();
        self.device.pools().release_excess(&self.device);
        self.device.check(status)
    }

    /// Starts to gather the stream's work into a graph, in place of running it. Another stream
    /// joins the capture by waiting for an event that was recorded in it.
    pub fn begin_capture(&self, mode: CaptureMode) -> Result {
        Ok(self.captures().begin(self.capturable_id()?, mode)?)
    }

    /// Ends the capture that began on this stream.
    pub fn end_capture(&self) -> Result<Graph> {
        Ok(self.captures().end(self.id())?)
    }

    /// Whether the stream is being captured.
    pub fn capture_status(&self) -> CaptureStatus {
        self.captures().status(self.id())
    }

    /// Queues an operation whatever is being captured, and waits for it if told to.
    ///
    /// # Safety
    /// The memory that it touches is valid until it has run.
    #[inline]
    pub(crate) unsafe fn submit(&self, operation: Operation, wait: bool) -> Result {
        match &operation.work {
            Work::Record(event) => return self.record(event),
            Work::WaitFor(event) => return self.wait_for(event),
            _ => {}
        }
        let Some(command) = operation.into_command(&self.device)? else { return Ok(()) };
        // SAFETY: the operation was checked when it was made, and the caller vouches for the
        // memory.
        self.in_order(|queue| unsafe {
            if wait { queue.submit_and_finish(command) } else { queue.submit(command) }
        })
    }

    pub(crate) fn fence(&self) -> Result<Arc<dyn Fence>> {
        self.in_order(|queue| queue.fence(false))
    }

    pub(crate) fn forbid_graph_memory(&self) -> Result {
        match self.capture_status() {
            CaptureStatus::None => Ok(()),
            _ => Err(crate::Error::Device(DeviceError::Unsupported(
                "a graph cannot yet allocate or free memory".into(),
            ))),
        }
    }

    #[inline]
    fn in_order<T>(&self, submit: impl FnOnce(&dyn Queue) -> Result<T, DeviceError>) -> Result<T> {
        self.device.check(self.device.queues().in_order(&self.queue, submit))
    }

    fn captures(&self) -> &Captures {
        &self.device.shared().captures
    }

    fn id(&self) -> StreamId {
        StreamId(self.number())
    }

    fn capturable_id(&self) -> Result<StreamId, CaptureError> {
        if self.kind() == StreamKind::Null { Err(CaptureError::NullStream) } else { Ok(self.id()) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.kind() != StreamKind::Null {
            self.captures().leave(self.id());
            self.device.queues().retire(&self.queue);
        }
    }
}

fn follows_null_stream(kind: StreamKind) -> bool {
    kind != StreamKind::NonBlocking
}
