//! Events.

use hip_api::{Event, Operation};

use crate::devices::Context;
use crate::params::{Out, require};
use crate::registry::{Handle, Handled, Ref, handled};
use crate::status::{Result, Status};
use crate::streams::StreamArg;

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// Three flags that exclude each other, and choose how far the event's release reaches.
const RELEASE_SCOPES: u32 = 0xe000_0000;

handled!(Event, InvalidHandle, cached);

pub fn create(out: Out<Handle>) -> Result {
    create_with_flags(out, 0)
}

pub fn create_with_flags(out: Out<Handle>, flags: u32) -> Result {
    let timed = flags & DISABLE_TIMING == 0;
    require(flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | RELEASE_SCOPES) == 0)?;
    require((flags & RELEASE_SCOPES).count_ones() <= 1 && !(timed && flags & INTERPROCESS != 0))?;
    let device = Context::current()?;
    out.give(Event::registry().add(if flags & INTERPROCESS == 0 {
        Event::new(device, timed)
    } else {
        Event::interprocess(device)?
    }))
}

pub fn destroy(handle: Handle) -> Result {
    Event::registry()
        .remove(handle)
        .map(drop)
        .map_err(|null| if handle == 0 { null } else { Status::ContextIsDestroyed })
}

pub fn record(event: Ref<Event>, stream: StreamArg) -> Result {
    Ok(stream.record(&event)?)
}

pub fn record_with_flags(handle: Handle, stream: StreamArg, flags: u32) -> Result {
    const EXTERNAL: u32 = 1;
    require(flags <= EXTERNAL)?;
    let event = Event::registry().get(handle)?;
    if flags != EXTERNAL {
        return record(event, stream);
    }
    // SAFETY: it touches no memory. In a capture it becomes a node.
    Ok(unsafe { stream.enqueue(Operation::record(event.share()).labelled([handle, 0])) }?)
}

pub fn query(event: Ref<Event>) -> Result {
    if event.is_done()? { Ok(()) } else { Err(Status::NotReady) }
}

pub fn synchronize(event: Ref<Event>) -> Result {
    Ok(event.synchronize()?)
}

pub fn elapsed_time(out: Out<f32>, start: Ref<Event>, stop: Ref<Event>) -> Result {
    out.give(stop.milliseconds_since(&start)? as f32)
}
