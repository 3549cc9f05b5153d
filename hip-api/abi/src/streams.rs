//! Streams, their special handles, and the program's functions that they call.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;

use hip_api::{Event, Operation, OperationView, Stream, StreamKind};

use crate::devices::Context;
use crate::params::{Address, Out, by_value, require};
use crate::process::call_back;
use crate::registry::{Handle, Handled, Ref, handled};
use crate::shim::{Call, Param, Plain};
use crate::status::{Result, Status};

pub(crate) const DEFAULT: Handle = 0;
const LEGACY: Handle = 1;
const PER_THREAD: Handle = 2;

const NON_BLOCKING: u32 = 1;
const LEAST_PRIORITY: i32 = 1;
const GREATEST_PRIORITY: i32 = -1;

/// A stream, with what only the C API keeps about it.
pub struct StreamObject {
    stream: Stream,
    priority: i32,
}

handled!(StreamObject, ContextIsDestroyed, cached);

impl StreamObject {
    pub(crate) fn new(stream: Stream) -> Self {
        Self { stream, priority: 0 }
    }
}

impl Deref for StreamObject {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.stream
    }
}

/// A `hipStream_t` argument, with the stream that it means to the calling thread.
pub struct StreamArg {
    handle: Handle,
    found: Found,
}

enum Found {
    Null(&'static StreamObject),
    Other(Ref<StreamObject>),
}

impl StreamArg {
    #[inline]
    pub(crate) fn resolve(handle: Handle, call: Call) -> Result<Self> {
        let found = match handle {
            DEFAULT | LEGACY if !call.per_thread => Found::Null(&Context::current()?.null_stream),
            DEFAULT | LEGACY | PER_THREAD => per_thread_stream(Context::current()?)?,
            _ => Found::Other(StreamObject::registry().get(handle)?),
        };
        Ok(Self { handle, found })
    }
}

impl Deref for StreamArg {
    type Target = StreamObject;

    fn deref(&self) -> &StreamObject {
        match &self.found {
            Found::Null(stream) => stream,
            Found::Other(stream) => stream,
        }
    }
}

impl Param for StreamArg {
    type C = Handle;

    #[inline]
    unsafe fn from_c(handle: Handle, call: Call) -> Result<Self> {
        Self::resolve(handle, call)
    }
}

fn per_thread_stream(device: &'static Context) -> Result<Found> {
    thread_local! {
        static STREAMS: RefCell<Vec<Ref<StreamObject>>> = const { RefCell::new(Vec::new()) };
    }
    let own = STREAMS.try_with(|streams| {
        let mut streams = streams.borrow_mut();
        if let Some(stream) = streams.iter().find(|s| s.device().ordinal() == device.ordinal()) {
            return Ok(Found::Other(stream.clone()));
        }
        let stream = StreamObject::new(device.create_stream(StreamKind::Blocking)?);
        let stream = Ref::new(Arc::new(stream));
        streams.push(stream.clone());
        Ok(Found::Other(stream))
    });
    // The thread is ending and its stream is gone. The null stream follows whatever that had
    // queued.
    own.unwrap_or(Ok(Found::Null(&device.null_stream)))
}

pub fn create(out: Out<Handle>) -> Result {
    create_with_flags(out, 0)
}

pub fn create_with_flags(out: Out<Handle>, flags: u32) -> Result {
    create_with_priority(out, flags, 0)
}

pub fn create_with_priority(out: Out<Handle>, flags: u32, priority: i32) -> Result {
    require(flags <= NON_BLOCKING)?;
    let kind = if flags == NON_BLOCKING { StreamKind::NonBlocking } else { StreamKind::Blocking };
    let stream = Context::current()?.create_stream(kind)?;
    let priority = priority.clamp(GREATEST_PRIORITY, LEAST_PRIORITY);
    out.give(StreamObject::registry().add(StreamObject { stream, priority }))
}

pub fn destroy(handle: Handle) -> Result {
    match handle {
        DEFAULT | LEGACY | PER_THREAD => Err(Status::InvalidHandle),
        _ => StreamObject::registry().remove(handle).map(drop),
    }
}

pub fn flags(stream: StreamArg, out: Out<u32>) -> Result {
    out.give(if stream.kind() == StreamKind::NonBlocking { NON_BLOCKING } else { 0 })
}

pub fn priority(stream: StreamArg, out: Out<i32>) -> Result {
    out.give(stream.priority)
}

pub fn priority_range(least: Option<Out<i32>>, greatest: Option<Out<i32>>) -> Result {
    Out::offer(least, LEAST_PRIORITY);
    Out::offer(greatest, GREATEST_PRIORITY);
    Ok(())
}

pub fn id(stream: StreamArg, out: Out<u64>) -> Result {
    out.give(stream.number())
}

pub fn device(stream: StreamArg, out: Out<i32>) -> Result {
    out.give(stream.device().ordinal() as i32)
}

pub fn device_or_minus_one(handle: Handle, call: Call) -> Plain<i32> {
    Plain(StreamArg::resolve(handle, call).map_or(-1, |stream| stream.device().ordinal() as i32))
}

pub fn query(stream: StreamArg) -> Result {
    if stream.is_done()? { Ok(()) } else { Err(Status::NotReady) }
}

pub fn synchronize(stream: StreamArg) -> Result {
    Ok(if stream.handle == LEGACY { stream.synchronize_alone() } else { stream.synchronize() }?)
}

pub fn wait_for_event(stream: StreamArg, event: Ref<Event>, flags: u32) -> Result {
    require(flags == 0)?;
    Ok(stream.wait_for(&event)?)
}

/// `hipStreamCallback_t`.
#[repr(transparent)]
pub struct Callback(Option<unsafe extern "C" fn(Handle, Status, Address)>);

/// `hipHostFn_t`.
#[repr(transparent)]
pub struct HostFunction(Option<unsafe extern "C" fn(Address)>);

by_value!(Callback, HostFunction);

impl HostFunction {
    pub(crate) fn operation(self, data: Address) -> Result<Operation> {
        let function = self.0.ok_or(Status::InvalidValue)?;
        // SAFETY: the program asked for this call.
        let operation = Operation::host(move || call_back(|| unsafe { function(data) }));
        Ok(operation.labelled([function as usize as u64, data.0]))
    }

    /// Undoes [`operation`](Self::operation).
    pub(crate) fn of(operation: &Operation) -> Option<(Self, Address)> {
        let [function, data] = operation.label();
        // SAFETY: every host operation of this library is labelled with such a function.
        matches!(operation.view(), OperationView::Host)
            .then(|| (unsafe { std::mem::transmute::<u64, Self>(function) }, Address(data)))
    }
}

pub fn add_callback(stream: StreamArg, callback: Callback, data: Address, flags: u32) -> Result {
    require(flags == 0)?;
    let (callback, handle) = (callback.0.ok_or(Status::InvalidValue)?, stream.handle);
    Ok(stream.call(move |outcome| {
        let status = outcome.err().map_or(Status::Success, Status::from);
        // SAFETY: the program asked for this call.
        call_back(|| unsafe { callback(handle, status, data) });
    })?)
}

pub fn launch_host_function(stream: StreamArg, function: HostFunction, data: Address) -> Result {
    // SAFETY: what the function touches is the program's affair.
    Ok(unsafe { stream.enqueue(function.operation(data)?) }?)
}
