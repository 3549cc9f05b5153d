//! Fences: the number of a step on a queue's timeline.

use std::sync::{Arc, OnceLock};

use amd_common::device::{DeviceError, Fence};

use super::Timeline;
use super::executor::Step;

pub(super) struct PalFence {
    timeline: Arc<Timeline>,
    number: u64,
    time: Time,
}

enum Time {
    Untimed,
    Known(u64),
    /// Set by a step of the queue.
    Awaited(Arc<OnceLock<u64>>),
}

impl PalFence {
    /// A fence after all that has been submitted. On the CPU, only timing one on a busy queue takes a step.
    pub fn new(timeline: &Arc<Timeline>, timed: bool) -> Result<Self, DeviceError> {
        let last = timeline.submitted();
        let (number, time) = if !timed {
            (timeline.checkpoint()?, Time::Untimed)
        } else if timeline.has_retired(last) {
            (last, Time::Known(timeline.device.now()))
        } else {
            let time = Arc::new(OnceLock::new());
            (timeline.enqueue([Step::Timestamp(time.clone())])?, Time::Awaited(time))
        };
        Ok(Self { timeline: timeline.clone(), number, time })
    }
}

impl Fence for PalFence {
    fn is_reached(&self) -> bool {
        self.timeline.has_retired(self.number)
    }

    fn wait(&self) -> Result<(), DeviceError> {
        self.timeline.wait(self.number);
        self.timeline.device.status()
    }

    fn timestamp(&self) -> Option<u64> {
        match &self.time {
            Time::Untimed => None,
            Time::Known(time) => Some(*time),
            Time::Awaited(time) => time.get().copied(),
        }
    }
}
