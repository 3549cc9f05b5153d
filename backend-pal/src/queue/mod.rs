//! Queues: commands are recorded into one buffer while another is executed.
//!
//! Whoever holds a queue's [`Executor`] runs its commands. Usually that is the queue's own thread,
//! which guarantees progress: a kernel may spin until another queue's work is done. But a thread
//! that waits takes the executor if it is free, so launching and waiting involves no second thread,
//! and the waiter works on the kernel instead of taking a core from it.
//!
//! A remote platform is given a whole run of work before it is waited for, and the run is retired together.

mod executor;
mod fence;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use amd_common::device::{Command, DeviceError, Fence, Queue};
use parking_lot::{Mutex, MutexGuard};

use self::executor::{CommandBuffer, Executor, Step};
use self::fence::PalFence;
use crate::device::DeviceState;
use crate::platform::Platform;
use crate::program::PalKernel;
use crate::signal::Signal;
use amd_common::thread::{Naps, spawn};

/// How long a waiter yields before it sleeps: about what sleeping and being woken would cost.
const PATIENCE: Duration = Duration::from_micros(20);

/// A waiter that meets a wait for another queue helps that one too, but only this many deep.
const MAX_HELP_DEPTH: u8 = 8;

pub(crate) struct PalQueue(Arc<Timeline>);

/// The state of a queue, which its fences and its thread keep alive. Steps are numbered from 1.
struct Timeline {
    device: Arc<DeviceState>,
    inbox: Mutex<Inbox>,
    /// The number of the last step recorded. It changes only under the inbox's lock.
    submitted: AtomicU64,
    /// The number of the last step that has run.
    retired: Signal,
    executor: Mutex<Executor>,
}

#[derive(Default)]
struct Inbox {
    recording: CommandBuffer,
    thread: Option<Thread>,
    /// Whether the thread will look at the queue again only if it is unparked.
    asleep: bool,
    closed: bool,
}

impl Inbox {
    fn rouse(&mut self) {
        self.asleep = false;
        self.thread.iter().for_each(Thread::unpark);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    QueueThread,
    Waiter,
}

impl PalQueue {
    pub fn new(device: Arc<DeviceState>) -> Self {
        let (inbox, submitted, executor) = Default::default();
        Self(Arc::new(Timeline { device, inbox, submitted, retired: Signal::new(), executor }))
    }

    /// Fails now for whatever is known to fail later.
    fn admit(&self, command: &Command) -> Result<(), DeviceError> {
        let device = &self.0.device;
        match command {
            Command::Launch(launch) => launch.kernel_as::<PalKernel>()?.prepare(device, launch)?,
            Command::Callback(_) => return Ok(()),
            _ => {}
        }
        device.status()
    }
}

impl Queue for PalQueue {
    unsafe fn submit(&self, command: Command) -> Result<(), DeviceError> {
        self.admit(&command)?;
        self.0.enqueue([Step::Command(command)]).map(drop)
    }

    unsafe fn submit_and_finish(&self, command: Command) -> Result<(), DeviceError> {
        self.admit(&command)?;
        let (timeline, step) = (&self.0, Step::Command(command));
        let mut inbox = timeline.inbox.lock();
        let alone = timeline.is_idle() && !step.needs_queue_thread();
        if let Some(executor) = alone.then(|| timeline.executor.try_lock()).flatten() {
            // The queue's thread need not hear of this step, or even exist.
            let number = timeline.record(&mut inbox, step);
            drop(inbox);
            timeline.help(executor, number);
        } else {
            drop(inbox);
            let checkpoint = timeline.device.platform.is_remote().then_some(Step::Checkpoint);
            timeline.wait(timeline.enqueue([step].into_iter().chain(checkpoint))?);
        }
        timeline.device.status()
    }

    fn fence(&self, timed: bool) -> Result<Arc<dyn Fence>, DeviceError> {
        Ok(Arc::new(PalFence::new(&self.0, timed)?))
    }

    fn is_idle(&self) -> bool {
        self.0.is_idle()
    }

    fn finish(&self) -> Result<(), DeviceError> {
        self.0.wait(self.0.checkpoint()?);
        self.0.device.status()
    }
}

impl Drop for PalQueue {
    fn drop(&mut self) {
        let mut inbox = self.0.inbox.lock();
        inbox.closed = true;
        inbox.rouse();
    }
}

impl Timeline {
    fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    fn has_retired(&self, number: u64) -> bool {
        self.retired.value() >= number
    }

    fn is_idle(&self) -> bool {
        self.has_retired(self.submitted())
    }

    fn record(&self, inbox: &mut Inbox, step: Step) -> u64 {
        inbox.recording.push_back(step);
        let number = self.submitted.load(Relaxed) + 1;
        self.submitted.store(number, Release);
        number
    }

    /// Records steps and sees to it that the queue's thread will notice. While that thread is
    /// taking naps, this makes no system call.
    fn enqueue(
        self: &Arc<Self>,
        steps: impl IntoIterator<Item = Step>,
    ) -> Result<u64, DeviceError> {
        let mut inbox = self.inbox.lock();
        if inbox.thread.is_none() {
            let timeline = self.clone();
            inbox.thread = Some(spawn("anyhip-queue", move || timeline.serve())?);
        }
        let number = steps.into_iter().fold(0, |_, step| self.record(&mut inbox, step));
        if inbox.asleep {
            inbox.rouse();
        }
        Ok(number)
    }

    /// The number of a step that will be retired once all so far have run, whatever is submitted later.
    fn checkpoint(self: &Arc<Self>) -> Result<u64, DeviceError> {
        if !self.device.platform.is_remote() {
            return Ok(self.submitted());
        }
        let inbox = self.inbox.lock();
        // A buffer that has been taken out for running ends a run by itself.
        if !inbox.recording.back().is_some_and(Step::is_work) {
            return Ok(self.submitted());
        }
        drop(inbox);
        self.enqueue([Step::Checkpoint])
    }

    /// Returns once step `number` has run, running it here if nobody else is.
    fn wait(&self, number: u64) {
        let mut give_up = None;
        while !self.has_retired(number) {
            if let Some(executor) = self.executor.try_lock() {
                self.help(executor, number);
                break;
            }
            if Instant::now() > *give_up.get_or_insert_with(|| Instant::now() + PATIENCE) {
                break;
            }
            thread::yield_now();
        }
        if !self.has_retired(number) {
            self.inbox.lock().rouse();
            self.retired.wait(number);
        }
    }

    /// Runs steps up to `number` on a thread that waits for them, and hands the rest back.
    fn help(&self, mut executor: MutexGuard<Executor>, number: u64) {
        thread_local!(static DEPTH: Cell<u8> = const { Cell::new(0) });
        let depth = DEPTH.get();
        if depth < MAX_HELP_DEPTH {
            DEPTH.set(depth + 1);
            self.execute(&mut executor, number, Role::Waiter);
            DEPTH.set(depth);
        }
        drop(executor);
        // The queue's thread may have gone to sleep because the executor was taken.
        let mut inbox = self.inbox.lock();
        if !self.is_idle() || inbox.closed {
            inbox.rouse();
        }
    }

    fn execute(&self, executor: &mut Executor, number: u64, role: Role) {
        let (is_remote, mut unretired) = (self.device.platform.is_remote(), 0);
        while !self.has_retired(number) {
            if executor.running.is_empty() {
                std::mem::swap(&mut executor.running, &mut self.inbox.lock().recording);
            }
            let may_run = |step: &mut Step| role == Role::QueueThread || !step.needs_queue_thread();
            let Some(step) = executor.running.pop_front_if(may_run) else { return };
            let run_goes_on = is_remote
                && self.retired.value() + unretired + 1 < number
                && step.is_work()
                && executor.running.front().is_some_and(Step::is_work);
            executor.run(step, &self.device);
            unretired += 1;
            if !run_goes_on {
                executor.settle(&self.device);
                self.retired.add(std::mem::take(&mut unretired));
            }
        }
    }

    /// The body of the queue's thread.
    fn serve(&self) {
        let (mut naps, mut seen) = (Naps::new(), 0);
        loop {
            if !self.is_idle()
                && let Some(mut executor) = self.executor.try_lock()
            {
                self.execute(&mut executor, self.submitted(), Role::QueueThread);
                naps = Naps::new();
                continue;
            }
            let mut inbox = self.inbox.lock();
            let idle = self.is_idle();
            if idle && inbox.closed {
                return;
            }
            let quiet = std::mem::replace(&mut seen, self.submitted()) == seen;
            if quiet && naps.are_longest() && (idle || self.executor.is_locked()) {
                inbox.asleep = true;
                executor::trim(&mut inbox.recording);
                if idle && let Some(mut executor) = self.executor.try_lock() {
                    executor::trim(&mut executor.running);
                }
                drop(inbox);
                thread::park();
                naps = Naps::new();
            } else {
                drop(inbox);
                naps.take();
            }
        }
    }
}
