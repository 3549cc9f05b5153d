//! The capture of streams into graphs.

use hip_api::{CaptureMode, CaptureStatus};

use super::GraphObject;
use crate::params::Out;
use crate::registry::Handle;
use crate::status::{Result, Status};
use crate::streams::StreamArg;

pub fn begin_capture(stream: StreamArg, mode: u32) -> Result {
    let modes = [CaptureMode::OneThread, CaptureMode::OneThread, CaptureMode::Relaxed];
    Ok(stream.begin_capture(*modes.get(mode as usize).ok_or(Status::InvalidValue)?)?)
}

pub fn end_capture(stream: StreamArg, out: Out<Handle>) -> Result {
    out.set(0);
    out.give(GraphObject::add(stream.end_capture()?))
}

pub fn capture_status(stream: StreamArg, out: Out<u32>) -> Result {
    capture_info(stream, out, None)
}

pub fn capture_info(stream: StreamArg, status: Out<u32>, id: Option<Out<u64>>) -> Result {
    status.give(match stream.capture_status() {
        CaptureStatus::None => 0,
        CaptureStatus::Active(capture) => {
            Out::offer(id, capture);
            1
        }
        CaptureStatus::Invalidated => 2,
    })
}
