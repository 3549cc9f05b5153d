//! The order of work among a device's streams.
//!
//! Work on the null stream waits for what the blocking streams have queued, and the other way
//! round. Each side counts its submissions, and each queue remembers the other side's count as of
//! its last wait. So a queue whose other side is quiet pays one comparison, and takes no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use amd_common::device::{Command, Queue};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::{DeviceError, StreamKind};

/// A backend's queue, with its place in the order.
pub(crate) struct OrderedQueue {
    pub kind: StreamKind,
    pub number: u64,
    queue: Box<dyn Queue>,
    waited_for: AtomicU64,
    retired: AtomicBool,
}

impl OrderedQueue {
    fn new(queue: Box<dyn Queue>, kind: StreamKind) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            kind,
            number: NEXT.fetch_add(1, Relaxed),
            queue,
            waited_for: AtomicU64::new(0),
            retired: AtomicBool::new(false),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    pub fn finish(&self) -> Result<(), DeviceError> {
        self.queue.finish()
    }
}

/// All the queues of one device, including those of dropped streams that still have work.
pub(crate) struct Queues {
    null: Arc<OrderedQueue>,
    all: Mutex<Vec<Arc<OrderedQueue>>>,
    null_submissions: AtomicU64,
    blocking_submissions: AtomicU64,
}

impl Queues {
    pub fn new(null: Box<dyn Queue>) -> Self {
        let null = OrderedQueue::new(null, StreamKind::Null);
        Self {
            all: Mutex::new(vec![null.clone()]),
            null,
            null_submissions: AtomicU64::new(0),
            blocking_submissions: AtomicU64::new(0),
        }
    }

    pub fn null(&self) -> &Arc<OrderedQueue> {
        &self.null
    }

    pub fn add(&self, queue: Box<dyn Queue>, kind: StreamKind) -> Arc<OrderedQueue> {
        let queue = OrderedQueue::new(queue, kind);
        self.all.lock().push(queue.clone());
        queue
    }

    /// Notes that nothing more will be submitted to `queue`, and drops all such queues that are
    /// idle.
    pub fn retire(&self, queue: &OrderedQueue) {
        queue.retired.store(true, Release);
        self.all.lock().retain(|queue| !(queue.retired.load(Acquire) && queue.is_idle()));
    }

    /// The queues of the chosen kinds that have unfinished work.
    pub fn busy(&self, chosen: impl Fn(StreamKind) -> bool) -> SmallVec<[Arc<OrderedQueue>; 8]> {
        let all = self.all.lock();
        all.iter().filter(|queue| chosen(queue.kind) && !queue.is_idle()).cloned().collect()
    }

    /// Waits for the queues of the chosen kinds. The device's status says how their work went.
    pub fn finish(&self, chosen: impl Fn(StreamKind) -> bool) {
        for queue in self.busy(chosen) {
            let _ = queue.finish();
        }
    }

    /// Lets `submit` add work to `queue`, behind whatever that has to wait for.
    #[inline]
    pub fn in_order<T>(
        &self,
        queue: &OrderedQueue,
        submit: impl FnOnce(&dyn Queue) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        let (ours, theirs) = match queue.kind {
            StreamKind::Null => (&self.null_submissions, &self.blocking_submissions),
            StreamKind::Blocking => (&self.blocking_submissions, &self.null_submissions),
            StreamKind::NonBlocking => return submit(&*queue.queue),
        };
        let submissions = theirs.load(Acquire);
        if submissions != queue.waited_for.load(Acquire) {
            self.wait_for_other_side(queue)?;
            // Only now, or another thread could slip its work in ahead of the waits.
            queue.waited_for.store(submissions, Release);
        }
        let result = submit(&*queue.queue);
        ours.fetch_add(1, Release);
        result
    }

    fn wait_for_other_side(&self, queue: &OrderedQueue) -> Result<(), DeviceError> {
        let wait_for = |other: &Arc<OrderedQueue>| {
            // SAFETY: a wait names no memory.
            unsafe { queue.queue.submit(Command::Wait(other.queue.fence(false)?)) }
        };
        match queue.kind {
            StreamKind::Null => {
                self.busy(|kind| kind == StreamKind::Blocking).iter().try_for_each(wait_for)
            }
            _ if self.null.is_idle() => Ok(()),
            _ => wait_for(&self.null),
        }
    }
}
