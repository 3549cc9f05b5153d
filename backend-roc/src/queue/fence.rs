//! Fences: a signal, once the work before them has been given to the GPU.

use std::sync::{Arc, OnceLock};

use amd_common::device::{DeviceError, Fence};

use super::lane::Lane;
use crate::device::Present;
use crate::epoch::Epoch;
use crate::signal::Signal;

pub struct RocFence {
    present: Present,
    is_timed: bool,
    /// There is no signal if there was nothing to wait for.
    point: OnceLock<(Arc<Epoch>, Option<Arc<Signal>>)>,
    /// Kept, because ROCr's conversion between clocks drifts.
    time: OnceLock<Option<u64>>,
}

impl RocFence {
    pub fn new(present: Present, is_timed: bool) -> Self {
        Self { present, is_timed, point: OnceLock::new(), time: OnceLock::new() }
    }

    pub fn place(&self, lane: &mut Lane) {
        if self.is_timed {
            lane.or_fail(Lane::mark);
        }
        let _ = self.point.set((lane.epoch.clone(), lane.or_fail(Lane::end).flatten()));
    }

    pub fn is_placed(&self) -> bool {
        self.point.get().is_some()
    }

    /// Waits until the fence is placed, and gives the signal that is still to be waited for.
    pub fn signal(&self) -> Option<Arc<Signal>> {
        let (epoch, signal) = self.point.wait();
        signal.clone().filter(|signal| !epoch.is_past(signal))
    }
}

impl Fence for RocFence {
    fn is_reached(&self) -> bool {
        self.is_placed() && self.signal().is_none()
    }

    fn wait(&self) -> Result<(), DeviceError> {
        let (epoch, signal) = self.point.wait();
        signal.iter().for_each(|signal| epoch.wait_for(signal));
        self.present.read().status()
    }

    fn timestamp(&self) -> Option<u64> {
        let (epoch, signal) = self.point.get().filter(|_| self.is_timed && self.is_reached())?;
        *self.time.get_or_init(|| signal.as_ref()?.end_time(epoch.gpu))
    }
}
