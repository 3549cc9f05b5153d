//! Runs one kernel on every contender, turn by turn.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::case::Case;
use crate::contender::{Contender, Venue};
use crate::kernels::Kernel;
use crate::worker::{Burst, Worker};

/// After the first launch: long enough for a tiered runtime to reach its compiled code.
const WARM_UP: Burst = Burst { launches: 2, time: Duration::from_millis(150), depth: 1 };
/// One round's turn. Its first launch wakes the threads and refills the caches, and is not counted.
const TURN: Burst = Burst { launches: 2, time: Duration::from_millis(25), depth: 1 };

/// A contender that is installed.
pub struct Entrant<'v> {
    /// Who it is.
    pub contender: &'static Contender,
    /// What its runtime says of itself.
    pub description: String,
    venue: &'v Venue,
    /// Replaced after a failure, which may have left the runtime unusable.
    worker: Option<Worker>,
}

impl<'v> Entrant<'v> {
    /// Starts the contender's worker, or gives `None` for a peer that is not installed.
    pub fn enter(contender: &'static Contender, venue: &'v Venue) -> Result<Option<Self>> {
        let Some(command) = contender.command(venue)? else { return Ok(None) };
        let mut worker = Worker::start(command)?;
        let description =
            worker.describe().with_context(|| format!("{} did not start", contender.name))?;
        Ok(Some(Self { contender, description, venue, worker: Some(worker) }))
    }

    /// Loads `case`, launches it once and checks the results.
    pub fn verify(&mut self, kernel: &Kernel, case: &Case) -> Result<()> {
        self.with_worker(|worker| {
            worker.load(kernel, case)?;
            worker.verify(case)
        })
    }

    fn with_worker<T>(&mut self, work: impl FnOnce(&mut Worker) -> Result<T>) -> Result<T> {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => Worker::start(
                self.contender.command(self.venue)?.ok_or_else(|| anyhow!("it was uninstalled"))?,
            )?,
        };
        let result = work(&mut worker)?;
        self.worker = Some(worker);
        Ok(result)
    }
}

/// Gives each entrant's launch times, or why it has none. It queues `depth` launches before each wait.
///
/// Results are checked before and after the timed launches, since different tiers may produce them.
pub fn race(
    entrants: &mut [Entrant],
    kernel: &Kernel,
    case: &Case,
    rounds: usize,
    depth: u32,
) -> Vec<Result<Vec<Duration>>> {
    let warm_up = |entrant: &mut Entrant| {
        entrant.verify(kernel, case)?;
        entrant.with_worker(|worker| worker.time(WARM_UP))?;
        Ok(Vec::new())
    };
    let mut outcomes: Vec<Result<Vec<Duration>>> = entrants.iter_mut().map(warm_up).collect();

    let count = entrants.len();
    let mut take_turn = |index: usize, turn: &dyn Fn(&mut Worker) -> Result<Vec<Duration>>| {
        if let Ok(times) = &mut outcomes[index] {
            match entrants[index].with_worker(turn) {
                Ok(more) => times.extend(more),
                Err(error) => outcomes[index] = Err(error),
            }
        }
    };
    for round in 0..rounds {
        for position in 0..count {
            take_turn((round + position) % count, &|worker| {
                Ok(worker.time(Burst { depth, ..TURN })?.split_off(1))
            });
        }
    }
    for index in 0..count {
        take_turn(index, &|worker| {
            worker.verify(case).context("after the timed launches").map(|()| Vec::new())
        });
    }
    outcomes
}
