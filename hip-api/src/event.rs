//! Events: points in a stream's work that can be waited for and timed.

use std::sync::Arc;

use amd_common::device::Fence;
use parking_lot::Mutex;

use crate::graph::Mark;
use crate::ipc::SharedCounts;
use crate::pool::Moment;
use crate::{CaptureError, Device, Error, Result, SharedEventName, Stream};

/// The point in a stream where it was last [recorded](crate::Stream::record). Until then it counts
/// as done.
pub struct Event {
    device: Device,
    timed: bool,
    record: Mutex<Record>,
    shared: Option<Arc<SharedCounts>>,
}

#[derive(Clone)]
pub(crate) enum Record {
    Never,
    Queued(Moment, Arc<dyn Fence>),
    Captured(Mark),
}

impl Event {
    /// An event for the streams of `device`. Only a `timed` one notes when it happens.
    pub fn new(device: &Device, timed: bool) -> Self {
        Self { device: device.clone(), timed, record: Mutex::new(Record::Never), shared: None }
    }

    /// An untimed event that other processes can [open](Self::open), given its [`shared_name`](Self::shared_name).
    pub fn interprocess(device: &Device) -> Result<Self> {
        Ok(Self { shared: Some(SharedCounts::new()?), ..Self::new(device, false) })
    }

    /// Another process's event. Both can record it and wait for it.
    pub fn open(device: &Device, name: &SharedEventName) -> Result<Self> {
        Ok(Self { shared: Some(SharedCounts::open(name)?), ..Self::new(device, false) })
    }

    /// What names an [`interprocess`](Self::interprocess) event for as long as it lives.
    pub fn shared_name(&self) -> Result<SharedEventName> {
        self.shared.as_ref().ok_or(Error::NotInterprocess)?.name()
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
        match (self.record.lock().clone(), &self.shared) {
            (Record::Never | Record::Queued(..), Some(shared)) => {
                Record::Queued(Moment::default(), shared.fence())
            }
            (record, _) => record,
        }
    }

    /// Gives the present point of a stream, and tells any other processes of it.
    #[inline]
    pub(crate) fn place_in(&self, stream: &Stream) -> Result<Arc<dyn Fence>> {
        self.shared.as_ref().map_or(Ok(()), |shared| shared.record(stream))?;
        stream.fence(self.timed)
    }

    pub(crate) fn set(&self, record: Record) {
        *self.record.lock() = record;
    }

    fn fence(&self) -> Result<Option<Arc<dyn Fence>>> {
        match self.get() {
            Record::Never => Ok(None),
            Record::Queued(_, fence) => Ok(Some(fence)),
            Record::Captured(mark) if self.device.shared().captures.is_open(&mark) => {
                Err(CaptureError::CapturedEvent.into())
            }
            Record::Captured(_) => Ok(None),
        }
    }
}
