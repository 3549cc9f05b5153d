//! Runs the workgroups of one dispatch, on as many threads as join in.
//!
//! A workgroup that keeps yielding is *parked*, and its thread starts another. So workgroups that wait for each other
//! all get to run, even on one thread.

mod compare;
mod float_mode;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use self::float_mode::DefaultFloatMode;
use crate::dispatch::{Dispatch, Segments, View};
use crate::fault::{Fault, FaultKind};
use crate::group::{Needs, Workspace};
use crate::jit::Code;
use crate::tiering::Variant;
use crate::{Engine, Kernel, Tier, guard};

/// Less work than this is done sooner alone.
const WORTH_SHARING: Duration = Duration::from_micros(10);

pub(crate) struct Launch<'a> {
    engine: &'a Engine,
    kernel: &'a Kernel,
    variant: &'a Variant,
    dispatch: &'a Dispatch<'a>,
    view: &'a View<'a>,
    segments: Segments,
    /// Workgroups along each axis, and in all.
    counts: [u32; 3],
    total: u64,
    /// The waves of a whole workgroup.
    waves: u32,
    /// The first workgroup that no thread has claimed.
    next: AtomicU64,
    parked_waves: AtomicU32,
    fault: OnceLock<Fault>,
}

/// A workspace, and the code that it is set up for: compiled, or else the interpreter's.
struct Seat<'a> {
    workspace: Box<Workspace>,
    code: Option<&'a Code>,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        kernel: &'a Kernel,
        variant: &'a Variant,
        dispatch: &'a Dispatch<'a>,
        view: &'a View<'a>,
        segments: Segments,
    ) -> Result<Launch<'a>, Fault> {
        let size = dispatch.workgroup.map(u32::from);
        let counts = std::array::from_fn(|axis| dispatch.grid[axis].div_ceil(size[axis]));
        let total =
            counts.iter().try_fold(1i64, |total, &count: &u32| total.checked_mul(count.into()));
        let total = total.ok_or_else(|| {
            kernel.fault(FaultKind::Unsupported("its grid has 2^63 workgroups or more".into()))
        })? as u64;
        let waves = size.iter().product::<u32>().div_ceil(kernel.function.wave_size());
        let (next, parked_waves, fault) = Default::default();
        Ok(Launch {
            engine,
            kernel,
            variant,
            dispatch,
            view,
            segments,
            counts,
            total,
            waves,
            next,
            parked_waves,
            fault,
        })
    }

    pub(crate) fn run(self) -> Result<(), Fault> {
        if self.total <= 1 {
            self.work(&mut || {});
        } else {
            let start = Instant::now();
            let expected = Duration::from_nanos(
                self.variant.group_ns.load(Relaxed).saturating_mul(self.total),
            );
            let mut is_shared = expected.is_zero() || expected > WORTH_SHARING;
            self.engine.pool.share(&|| self.work(&mut || {}), |invite| {
                self.work(&mut || {
                    is_shared = is_shared || start.elapsed() > 2 * WORTH_SHARING;
                    if is_shared {
                        invite();
                    }
                });
            });
            let threads = if is_shared { self.total.min(self.engine.threads as u64) } else { 1 };
            self.variant
                .group_ns
                .store((start.elapsed().as_nanos() as u64 * threads).div_ceil(self.total), Relaxed);
        }
        self.fault.into_inner().map_or(Ok(()), Err)
    }

    /// One thread's part. It calls `before_claim` each time that it looks for more to do.
    fn work(&self, before_claim: &mut dyn FnMut()) {
        let _floats = DefaultFloatMode::enter();
        let mut worker = Worker { launch: self, free: None, parked: VecDeque::new() };
        if let Err(fault) = worker.work(before_claim) {
            self.fault.get_or_init(|| fault);
        }
        worker.free.into_iter().for_each(|seat| self.engine.return_workspace(seat.workspace));
    }

    /// The next workgroups for this thread. They come in ever smaller runs, so that the threads end together.
    fn claim(&self) -> Option<Range<u64>> {
        const LONGEST_RUN: u64 = 4096;
        let left = self.total.checked_sub(self.next.load(Relaxed)).filter(|&left| left > 0)?;
        // One at a time if they may wait for each other, or may soon be compiled.
        let is_settled = !self.kernel.yields && self.variant.code().is_some();
        let count = if is_settled {
            (left / (4 * self.engine.threads as u64)).clamp(1, LONGEST_RUN)
        } else {
            1
        };
        let first = self.next.fetch_add(count, Relaxed);
        (first < self.total).then(|| first..self.total.min(first + count))
    }

    /// The ids of the workgroups with these numbers.
    fn ids(&self, numbers: Range<u64>) -> impl Iterator<Item = [u32; 3]> + use<> {
        let [columns, rows, _] = self.counts;
        let row = numbers.start / u64::from(columns);
        let first =
            [numbers.start % u64::from(columns), row % u64::from(rows), row / u64::from(rows)]
                .map(|id| id as u32);
        let following = move |&[x, y, z]: &[u32; 3]| {
            Some(if x + 1 < columns {
                [x + 1, y, z]
            } else if y + 1 < rows {
                [0, y + 1, z]
            } else {
                [0, 0, z + 1]
            })
        };
        std::iter::successors(Some(first), following).take(numbers.count())
    }

    /// The size of a workgroup, and the compiled code for it. A partial one is always interpreted.
    fn size_and_code(&self, id: [u32; 3]) -> ([u32; 3], Option<&'a Code>) {
        let whole = self.dispatch.workgroup.map(u32::from);
        let size = std::array::from_fn(|axis| {
            whole[axis].min(self.dispatch.grid[axis] - id[axis] * whole[axis])
        });
        let fits = |code: &&Code| {
            size == whole
                && self.engine.tier != Tier::Interpreter
                && self.view.aliases.is_empty()
                && code.demands.private_bytes <= self.dispatch.private_bytes.into()
        };
        (size, self.variant.code().filter(fits))
    }

    /// `old` if it is set up for `code`, or else a seat that is.
    fn seat(&self, old: Option<Seat<'a>>, code: Option<&'a Code>) -> Result<Seat<'a>, Fault> {
        let workspace = match old {
            Some(old) if old.code.is_some() == code.is_some() => return Ok(old),
            old => old.map(|old| old.workspace).or_else(|| self.engine.take_workspace()),
        };
        let needs = Needs {
            frame_bytes: code.map_or_else(
                || self.kernel.interpreted().frame_bytes,
                |code| code.demands.frame_bytes,
            ),
            stack_bytes: code.map_or(0, |code| code.demands.stack_bytes),
            private_bytes: self.dispatch.private_bytes,
            live_waves: if self.kernel.pauses { self.waves } else { 1 },
            wave_size: self.kernel.function.wave_size(),
        };
        let mut workspace = Workspace::fit(workspace, needs, self.engine.arena)
            .ok_or_else(|| self.kernel.fault(FaultKind::OutOfMemory))?;
        workspace.group.segments = self.segments;
        self.view.aliases.clone_into(&mut workspace.group.aliases);
        if code.is_none() {
            // SAFETY: the workspace has just been fitted to these frames.
            unsafe {
                self.kernel.interpreted().prepare_frames(&mut workspace.group, needs.live_waves)
            };
        }
        Ok(Seat { workspace, code })
    }

    /// Runs the workgroup in `seat` until it is done, which it says, or should be parked.
    fn advance(&self, seat: &mut Seat<'_>) -> Result<bool, Fault> {
        let (stack, group) = (seat.workspace.stack(), &mut seat.workspace.group);
        let outcome = if let Some(code) = seat.code {
            // SAFETY: the seat is set up for this code, which owns nothing.
            unsafe { guard::catch(stack, || group.advance(|group| code.round(group))) }
        } else {
            let (program, start) = (self.kernel.interpreted(), Instant::now());
            // SAFETY: the seat is set up for the interpreter, which owns nothing while it runs.
            let outcome =
                unsafe { guard::catch(stack, || group.advance(|group| program.round(group))) };
            if self.engine.tier == Tier::Auto && self.view.aliases.is_empty() {
                // A workgroup that is not done may only be waiting, which says nothing about the others.
                let left = if matches!(outcome, Ok(true)) {
                    self.total.saturating_sub(self.next.load(Relaxed))
                } else {
                    0
                };
                let spent = start.elapsed();
                let to_come = spent.saturating_mul(
                    (left / self.engine.threads as u64).try_into().unwrap_or(u32::MAX),
                );
                self.variant.charge(self.kernel, &self.engine.compiler, spent, to_come);
            }
            outcome
        };
        outcome.map_err(|stop| self.kernel.explain(stop, group.id, self.view.offset))
    }
}

struct Worker<'l, 'a> {
    launch: &'l Launch<'a>,
    free: Option<Seat<'a>>,
    parked: VecDeque<Seat<'a>>,
}

impl Worker<'_, '_> {
    fn work(&mut self, before_claim: &mut dyn FnMut()) -> Result<(), Fault> {
        let launch = self.launch;
        while launch.fault.get().is_none() {
            before_claim();
            let has_room = self.parked.is_empty()
                || launch.parked_waves.load(Relaxed) < launch.engine.max_parked_waves();
            match has_room.then(|| launch.claim()).flatten() {
                Some(numbers) => launch.ids(numbers).try_for_each(|id| self.start(id))?,
                None if self.parked.is_empty() => break,
                None => {}
            }
            if let Some(mut seat) = self.parked.pop_front() {
                if launch.advance(&mut seat)? {
                    launch.parked_waves.fetch_sub(launch.waves, Relaxed);
                    self.free = Some(seat);
                } else {
                    self.parked.push_back(seat);
                    if launch.view.while_waiting.is_some_and(|go_on| !go_on()) {
                        return Err(launch.kernel.fault(FaultKind::Cancelled));
                    }
                    // What it waits for may need this processor.
                    std::thread::yield_now();
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, id: [u32; 3]) -> Result<(), Fault> {
        let launch = self.launch;
        let (size, code) = launch.size_and_code(id);
        let mut seat = launch.seat(self.free.take(), code)?;
        seat.workspace.group.begin(id, size);
        if launch.advance(&mut seat)? {
            self.free = Some(seat);
        } else {
            launch.parked_waves.fetch_add(launch.waves, Relaxed);
            self.parked.push_back(seat);
        }
        Ok(())
    }
}
