//! Queues.
//!
//! A queue's work goes straight to the GPU, through its [`Lane`]. Work that needs the host, such as a
//! callback, takes the lane away to a thread, and what is submitted meanwhile joins a backlog. So no
//! hardware queue ever waits for the host, and streams can share them without deadlock.

mod copy;
mod fence;
mod lane;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use amd_common::device::{Command, DeviceError, Fence, Queue, Residence};
use parking_lot::{Mutex, MutexGuard};

use self::fence::RocFence;
use self::lane::Lane;
use crate::device::Present;
use crate::program::RocKernel;

type Result<T = ()> = std::result::Result<T, DeviceError>;

pub struct RocQueue(Arc<Shared>);

struct Shared {
    present: Present,
    state: Mutex<State>,
}

struct State {
    /// None while a thread has it, which then also sees to the backlog.
    lane: Option<Box<Lane>>,
    backlog: VecDeque<Step>,
}

enum Step {
    Command(Command),
    Place(Arc<RocFence>),
}

impl RocQueue {
    pub fn new(present: Present) -> Self {
        let lane = Box::new(Lane::new(present.read().clone()));
        Self(Arc::new(Shared {
            present,
            state: Mutex::new(State { lane: Some(lane), backlog: VecDeque::new() }),
        }))
    }
}

impl Shared {
    /// The state, with a lane of the present epoch.
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.lane.iter_mut().for_each(|lane| lane.catch_up(&self.present));
        state
    }

    /// Checks all that can be checked before a command is queued.
    fn check(&self, state: &State, command: &Command) -> Result {
        match (command, &state.lane) {
            (Command::Callback(_), _) => return Ok(()),
            (_, Some(lane)) => lane.epoch.status()?,
            (_, None) => self.present.read().status()?,
        }
        if let Command::Launch(launch) = command {
            launch.kernel_as::<RocKernel>()?.check(launch)
        } else {
            Ok(())
        }
    }

    /// Gives the lane to a thread that works through the backlog, unless one has it already.
    fn start_worker(self: &Arc<Self>, state: &mut State) -> Result {
        let Some(lane) = state.lane.take() else { return Ok(()) };
        // So that it is not lost if the thread cannot start.
        let parcel = Arc::new(Mutex::new(Some(lane)));
        let (queue, theirs) = (self.clone(), parcel.clone());
        let work = move || {
            let lane = theirs.lock().take();
            lane.into_iter().for_each(|lane| queue.work_off(lane));
        };
        amd_common::thread::spawn("anyhip-queue", work)
            .map(drop)
            .inspect_err(|_| state.lane = parcel.lock().take())
    }

    fn work_off(&self, mut lane: Box<Lane>) {
        loop {
            let mut state = self.state.lock();
            let Some(step) = state.backlog.pop_front() else { return state.lane = Some(lane) };
            drop(state);
            lane.catch_up(&self.present);
            match step {
                Step::Command(command) => {
                    // SAFETY: whoever submitted it vouched for it.
                    if let Err(error) = unsafe { run(&mut lane, command) } {
                        // Nobody is left to return it to, and later work must not run without this.
                        lane.epoch.fail(error);
                    }
                }
                Step::Place(fence) => {
                    let mut state = self.state.lock();
                    fence.place(&mut lane);
                    // Whoever waited for the fence must find the queue idle.
                    if state.backlog.is_empty() {
                        return state.lane = Some(lane);
                    }
                }
            }
        }
    }
}

impl Queue for RocQueue {
    unsafe fn submit(&self, command: Command) -> Result {
        let mut state = self.0.lock();
        self.0.check(&state, &command)?;
        if let Some(lane) = state.lane.as_mut().filter(|_| !needs_host(&command)) {
            // SAFETY: the caller makes the same promises.
            return unsafe { run(lane, command) };
        }
        self.0.start_worker(&mut state)?;
        state.backlog.push_back(Step::Command(command));
        Ok(())
    }

    unsafe fn submit_and_finish(&self, command: Command) -> Result {
        let mut state = self.0.lock();
        self.0.check(&state, &command)?;
        let can_run_here = needs_host(&command) && !matches!(command, Command::Callback(_));
        let Some(mut lane) = state.lane.take_if(|_| can_run_here) else {
            drop(state);
            // SAFETY: the caller makes the same promises.
            return unsafe { self.submit(command) }.and_then(|()| self.finish());
        };
        let outcome = MutexGuard::unlocked(&mut state, || {
            // SAFETY: likewise.
            unsafe { run(&mut lane, command) }.and_then(|()| lane.finish())
        });
        state.lane = Some(lane);
        if !state.backlog.is_empty()
            && self.0.start_worker(&mut state).is_err()
            && let Some(lane) = state.lane.take()
        {
            drop(state);
            self.0.work_off(lane);
        }
        outcome
    }

    fn fence(&self, timed: bool) -> Result<Arc<dyn Fence>> {
        let (fence, mut state) =
            (Arc::new(RocFence::new(self.0.present.clone(), timed)), self.0.lock());
        match &mut state.lane {
            Some(lane) => fence.place(lane),
            None => state.backlog.push_back(Step::Place(fence.clone())),
        }
        Ok(fence)
    }

    fn is_idle(&self) -> bool {
        self.0.lock().lane.as_mut().is_some_and(|lane| lane.is_idle())
    }

    fn finish(&self) -> Result {
        let status = self.fence(false)?.wait();
        // This lets go of what the work needed.
        self.0.lock().lane.iter_mut().for_each(|lane| lane.tidy());
        status
    }
}

/// Whether [`run`] would wait for the GPU, or call anything of the program's.
fn needs_host(command: &Command) -> bool {
    match command {
        Command::Launch(_) => false,
        Command::Copy { to, from, .. } => {
            let ends = [to.residence, from.residence];
            ends.contains(&Residence::Pageable) || !ends.contains(&Residence::Device)
        }
        Command::Upload { to, .. } | Command::Fill { to, .. } => to.residence != Residence::Device,
        Command::Wait(fence) => !ours(fence).is_some_and(RocFence::is_placed),
        Command::Callback(_) => true,
    }
}

fn ours(fence: &Arc<dyn Fence>) -> Option<&RocFence> {
    (&**fence as &dyn Any).downcast_ref()
}

/// # Safety
/// As for [`Queue::submit`].
unsafe fn run(lane: &mut Lane, command: Command) -> Result {
    // SAFETY: the caller's promise.
    unsafe {
        match command {
            Command::Callback(callback) => callback(lane.finish()),
            _ if lane.epoch.status().is_err() => {}
            Command::Launch(launch) => lane.launch(launch)?,
            Command::Copy { to, from, extent } => lane.copy(to, from, extent)?,
            Command::Upload { to, data } => lane.upload(to, &data)?,
            Command::Fill { to, pattern, extent } => lane.fill(to, pattern, extent)?,
            Command::Wait(fence) => match ours(&fence) {
                Some(fence) => fence.signal().map_or(Ok(()), |signal| lane.wait_for(signal))?,
                // The fault of another device is not ours.
                None => drop(fence.wait()),
            },
        }
    }
    Ok(())
}
