//! What the runtime's own threads have in common.

use std::thread::{self, Thread};
use std::time::Duration;

use crate::device::DeviceError;

/// Host callbacks run on these stacks, and expect as much as a C program's threads get.
const STACK_BYTES: usize = 8 << 20;

/// Starts a thread that nobody joins: it ends when its owner tells it to.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<Thread, DeviceError> {
    match thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(body) {
        Ok(handle) => Ok(handle.thread().clone()),
        Err(error) => Err(DeviceError::System(format!("a thread cannot start: {error}").into())),
    }
}

/// Sleeps that grow while nothing happens.
///
/// Waking a thread costs the waker microseconds, many times what a launch does. So a thread whose
/// work is likely to come soon does not ask to be woken; it naps and looks for itself.
pub struct Naps {
    next: Duration,
}

impl Default for Naps {
    fn default() -> Self {
        Self::new()
    }
}

impl Naps {
    const SHORTEST: Duration = Duration::from_micros(25);
    const LONGEST: Duration = Duration::from_millis(1);

    /// Starts with the shortest.
    pub fn new() -> Self {
        Self { next: Self::SHORTEST }
    }

    /// Sleeps for a while, or until the thread is unparked.
    pub fn take(&mut self) {
        thread::park_timeout(self.next);
        self.next = (2 * self.next).min(Self::LONGEST);
    }

    /// Whether nothing has happened for long enough, about 2 ms, to stop looking.
    pub fn are_longest(&self) -> bool {
        self.next == Self::LONGEST
    }
}
