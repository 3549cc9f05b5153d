//! Streams, their special handles, and the program's functions that they call.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use hip_api::{CaptureStatus, Device, Event, Operation, OperationView, Stream, StreamKind};
use parking_lot::Mutex;

use crate::devices::Context;
use crate::params::{Address, In, Out, by_value, require};
use crate::process::{Process, call_back};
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
    priority: AtomicI32,
    /// How the host is asked to wait for it, which is only remembered.
    wait_policy: AtomicI32,
    /// The compute units that it was asked to keep to, which is too. It is empty for all.
    units: Box<[u32]>,
    /// What the program was last told of its capture.
    pub(crate) capture_dependencies: Mutex<Vec<Handle>>,
}

handled!(StreamObject, ContextIsDestroyed, cached);

impl StreamObject {
    pub(crate) fn new(stream: Stream) -> Self {
        Self {
            stream,
            priority: 0.into(),
            wait_policy: 1.into(),
            units: [].into(),
            capture_dependencies: Mutex::default(),
        }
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

/// A [`StreamArg`] of one of the calls that have another status for a bad one.
pub struct StreamHandle(pub(crate) StreamArg);

impl Param for StreamHandle {
    type C = Handle;

    #[inline]
    unsafe fn from_c(handle: Handle, call: Call) -> Result<Self> {
        StreamArg::resolve(handle, call).map(Self).map_err(|status| {
            if status == StreamObject::UNKNOWN { Status::InvalidHandle } else { status }
        })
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
    let priority = priority.clamp(GREATEST_PRIORITY, LEAST_PRIORITY).into();
    out.give(StreamObject::registry().add(StreamObject { priority, ..StreamObject::new(stream) }))
}

/// The mask with a bit for each of a device's compute units.
fn all_units(device: &Device) -> impl Iterator<Item = u32> {
    let count = device.info().compute_units;
    (0..count).step_by(32).map(move |first| u32::MAX >> (32 - (count - first).min(32)))
}

pub fn create_with_units(out: Out<Handle>, words: u32, mask: Address) -> Result {
    require(words != 0)?;
    let device = Context::current()?;
    // SAFETY: the C caller passes that many.
    let mask = unsafe { mask.slice::<u32>(words as usize) }?.iter().chain(std::iter::repeat(&0));
    let units: Box<[u32]> = all_units(device).zip(mask).map(|(all, chosen)| all & chosen).collect();
    let units = if units.iter().all(|&word| word == 0) { [].into() } else { units };
    out.give(StreamObject::registry().add(StreamObject {
        units,
        ..StreamObject::new(device.create_stream(StreamKind::Blocking)?)
    }))
}

pub fn units(stream: StreamArg, words: u32, out: Out<u32>) -> Result {
    let units = if stream.units.is_empty() {
        all_units(stream.device()).collect()
    } else {
        stream.units.clone()
    };
    require(units.len() <= words as usize)?;
    // SAFETY: the C caller gives room for that many.
    unsafe { out.set_each(units) };
    Ok(())
}

const WAIT_POLICY: u32 = 3;
const PRIORITY: u32 = 8;

pub fn attribute(stream: StreamArg, which: u32, out: Out<i32>) -> Result {
    require(matches!(which, WAIT_POLICY | PRIORITY))?;
    out.give(if which == PRIORITY { &stream.priority } else { &stream.wait_policy }.load(Relaxed))
}

pub fn set_attribute(stream: StreamArg, which: u32, In(value): In<i32>) -> Result {
    match (which, value) {
        (WAIT_POLICY, 1..=4) => stream.wait_policy.store(value, Relaxed),
        (PRIORITY, _) => {
            stream.priority.store(value.clamp(GREATEST_PRIORITY, LEAST_PRIORITY), Relaxed)
        }
        _ => return Err(Status::InvalidValue),
    }
    Ok(())
}

pub fn copy_attributes(to: StreamArg, from: StreamArg) -> Result {
    to.priority.store(from.priority.load(Relaxed), Relaxed);
    to.wait_policy.store(from.wait_policy.load(Relaxed), Relaxed);
    Ok(())
}

pub fn destroy(handle: Handle) -> Result {
    match handle {
        DEFAULT | LEGACY | PER_THREAD => Err(Status::InvalidHandle),
        _ => StreamObject::registry().remove(handle).map(drop),
    }
}

pub fn flags(stream: StreamArg, out: Out<u32>, call: Call) -> Result {
    require(stream.handle != DEFAULT || call.per_thread || call.major >= 7)?;
    out.give(if stream.kind() == StreamKind::NonBlocking { NON_BLOCKING } else { 0 })
}

pub fn priority(stream: StreamArg, out: Out<i32>) -> Result {
    out.give(stream.priority.load(Relaxed))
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

/// Looking at any stream but the null one is among the calls that a capture forbids.
fn check_uncaptured(stream: &Stream) -> Result {
    if stream.kind() == StreamKind::Null {
        Ok(())
    } else {
        Ok(Process::get()?.runtime.check_uncaptured()?)
    }
}

pub fn query(stream: StreamArg) -> Result {
    check_uncaptured(&stream)?;
    if stream.is_done()? { Ok(()) } else { Err(Status::NotReady) }
}

pub fn synchronize(stream: StreamArg) -> Result {
    check_uncaptured(&stream)?;
    Ok(if stream.handle == LEGACY { stream.synchronize_alone() } else { stream.synchronize() }?)
}

pub fn wait_for_event(StreamHandle(stream): StreamHandle, handle: Handle, flags: u32) -> Result {
    const EXTERNAL: u32 = 1;
    let event = Event::registry().get(handle)?;
    if flags == EXTERNAL && stream.capture_status() != CaptureStatus::None {
        // SAFETY: it touches no memory.
        return Ok(unsafe {
            stream.enqueue(Operation::wait_for(event.share()).labelled([handle, 0]))
        }?);
    }
    require(flags == 0)?;
    Ok(stream.wait_for(&event)?)
}

/// `hipStreamCallback_t`.
#[repr(transparent)]
pub struct Callback(Option<unsafe extern "C" fn(Handle, Status, Address)>);

/// `hipHostFn_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct HostFunction(Option<unsafe extern "C" fn(Address)>);

by_value!(Callback, HostFunction);

impl HostFunction {
    pub(crate) fn is_some(self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn call(self, data: Address) {
        // SAFETY: the program asked for this call.
        self.0.inspect(|function| unsafe { function(data) });
    }

    pub(crate) fn operation(self, data: Address) -> Result<Operation> {
        let function = self.0.ok_or(Status::InvalidValue)?;
        let operation = Operation::host(move || call_back(|| self.call(data)));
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
