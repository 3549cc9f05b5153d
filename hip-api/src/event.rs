//! Events: points in a stream's work that can be waited for and timed.

use std::sync::Arc;

use amd_common::device::Fence;
use parking_lot::Mutex;

use crate::capture::Mark;
use crate::{CaptureError, Device, Error, Result};

/// The point in a stream where it was last [recorded](crate::Stream::record). Until then it counts
/// as done.
pub struct Event {
    device: Device,
    timed: bool,
    record: Mutex<Record>,
}

#[derive(Clone)]
pub(crate) enum Record {
    Never,
    Queued(Arc<dyn Fence>),
    Captured(Mark),
}

impl Event {
    /// An event for the streams of `device`. Only a `timed` one notes when it happens.
    pub fn new(device: &Device, timed: bool) -> Self {
        Self { device: device.clone(), timed, record: Mutex::new(Record::Never) }
    }

    /// The device whose streams can record the event.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether the event notes when it happens.
    pub fn is_timed(&self) -> bool {
        self.timed
    }

    /// Whether the event has happened.
    pub fn is_done(&self) -> Result<bool> {
        let done = self.fence()?.is_none_or(|fence| fence.is_reached());
        self.device.status().map(|()| done)
    }

    /// Waits until the event has happened.
    pub fn synchronize(&self) -> Result {
        self.fence()?.map_or(Ok(()), |fence| self.device.check(fence.wait()))
    }

    /// Milliseconds from `start` to this event, negative if this one came first. It does not wait.
    pub fn milliseconds_since(&self, start: &Self) -> Result<f64> {
        self.device.owns(start.device.id(), "event")?;
        let timed_fence =
            |event: &Self| event.fence()?.filter(|_| event.timed).ok_or(Error::Untimed);
        let (start, stop) = (timed_fence(start)?, timed_fence(self)?);
        self.device.status()?;
        let (start, stop) = start.timestamp().zip(stop.timestamp()).ok_or(Error::NotReady)?;
        Ok(stop.wrapping_sub(start).cast_signed() as f64 / 1e6)
    }

    pub(crate) fn get(&self) -> Record {
        self.record.lock().clone()
    }

    pub(crate) fn set(&self, record: Record) {
        *self.record.lock() = record;
    }

    fn fence(&self) -> Result<Option<Arc<dyn Fence>>> {
        match self.get() {
            Record::Never => Ok(None),
            Record::Queued(fence) => Ok(Some(fence)),
            Record::Captured(mark) if self.device.shared().captures.is_open(&mark) => {
                Err(CaptureError::CapturedEvent.into())
            }
            Record::Captured(_) => Ok(None),
        }
    }
}
