//! Threads that help with dispatches. They start when first wanted, and sleep when there is nothing to do.

use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How long a thread spins before it sleeps. Dispatches tend to come in runs, and waking takes about as long.
const SPIN: Duration = Duration::from_micros(60);

type Work<'a> = dyn Fn() + Sync + 'a;

/// Work that any number of threads can join in, until one of them returns from it.
struct Job {
    work: &'static Work<'static>,
    helpers: AtomicUsize,
}

#[derive(Default)]
struct Board {
    jobs: Vec<Arc<Job>>,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    /// The length of `jobs`, to spin on.
    open: AtomicUsize,
    posted: Condvar,
    left: Condvar,
}

impl Shared {
    fn withdraw(&self, board: &mut Board, job: &Arc<Job>) {
        board.jobs.retain(|other| !Arc::ptr_eq(other, job));
        self.open.store(board.jobs.len(), Relaxed);
    }

    fn help(&self) {
        loop {
            spin_until(|| self.open.load(Relaxed) > 0);
            let mut board = self.board.lock();
            if board.closed {
                return;
            }
            let Some(job) = board.jobs.iter().min_by_key(|job| job.helpers.load(Relaxed)).cloned()
            else {
                self.posted.wait(&mut board);
                continue;
            };
            job.helpers.fetch_add(1, Relaxed);
            drop(board);
            (job.work)();
            let mut board = self.board.lock();
            self.withdraw(&mut board, &job);
            job.helpers.fetch_sub(1, Release);
            self.left.notify_all();
        }
    }
}

fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > SPIN {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

pub(crate) struct Pool {
    helpers: usize,
    started: Once,
    shared: Arc<Shared>,
}

impl Pool {
    pub(crate) fn new(helpers: usize) -> Pool {
        Pool { helpers, started: Once::new(), shared: Arc::default() }
    }

    /// Runs `own` on this thread, giving it a function that invites idle helpers to run `work`. Returns when all are done.
    pub(crate) fn share(&self, work: &Work<'_>, own: impl FnOnce(&mut dyn FnMut())) {
        let mut posting = Posting { shared: &self.shared, job: None };
        own(&mut || {
            if posting.job.is_some() || self.helpers == 0 {
                return;
            }
            self.started.call_once(|| self.start());
            // SAFETY: dropping `posting` waits until no helper is in the work, and none can enter it.
            let work = unsafe { std::mem::transmute::<&Work<'_>, &'static Work<'static>>(work) };
            let job = posting.job.insert(Arc::new(Job { work, helpers: AtomicUsize::new(0) }));
            let mut board = self.shared.board.lock();
            board.jobs.push(job.clone());
            self.shared.open.store(board.jobs.len(), Relaxed);
            drop(board);
            self.shared.posted.notify_all();
        });
    }

    fn start(&self) {
        for _ in 0..self.helpers {
            let shared = self.shared.clone();
            // With fewer helpers, dispatches only take longer.
            let _ = std::thread::Builder::new()
                .name("anyhip-worker".into())
                .stack_size(8 << 20)
                .spawn(move || shared.help());
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.board.lock().closed = true;
        self.shared.posted.notify_all();
    }
}

struct Posting<'p> {
    shared: &'p Shared,
    job: Option<Arc<Job>>,
}

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        let Some(job) = &self.job else { return };
        self.shared.withdraw(&mut self.shared.board.lock(), job);
        let all_left = || job.helpers.load(Acquire) == 0;
        if !spin_until(all_left) {
            self.shared.left.wait_while(&mut self.shared.board.lock(), |_| !all_left());
        }
    }
}
